// Keeps low-risk work on cheap models and efforts, until an attempt at it has failed.
import { currentTask, settings } from "hcx:policy/facts@1.2.0";

const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"];

/**
 * What each role may use for low-risk work. A role that is not listed is left alone.
 * @typedef {Record<string, { models?: string[], max_effort?: string }>} Settings
 */

/** @param {string} effort */
const rank = (effort) => (EFFORTS.includes(effort) ? EFFORTS.indexOf(effort) : EFFORTS.length);

/** @type {typeof import("hcx:policy/effort-gate@1.2.0")} */
export const effortGate = {
  evaluate({ role, model, effort, threadExists }) {
    const task = currentTask();
    const caps = /** @type {Settings} */ (JSON.parse(settings()))[role ?? ""];
    if (!caps || task?.risk !== "low" || task.attempt > 1) {
      return { tag: "allow" };
    }
    // A thread that is already running can only be told.
    const tag = threadExists ? "warn" : "deny";
    if (model && caps.models && !caps.models.includes(model)) {
      const message = `Low-risk ${role} work runs on ${caps.models.join(" or ")}. Use a cheaper role.`;
      return { tag, val: { rule: "cheaper_model", message } };
    }
    if (effort && caps.max_effort && rank(effort) > rank(caps.max_effort)) {
      const message = `Low-risk ${role} work starts at effort ${caps.max_effort} or below.`;
      return { tag, val: { rule: "cheaper_effort", message } };
    }
    return { tag: "allow" };
  },
};
