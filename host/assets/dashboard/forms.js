// Buttons and dialogs that write.

/** Runs one write at a time, and keeps its refusal to show. */
function useWrite() {
  const [error, setError] = useState(/** @type {Refusal | undefined} */ (undefined));
  const [isBusy, setBusy] = useState(false);
  // State reaches a handler only after the next render, and a second press can come before that.
  const isRunning = useRef(false);
  useEffect(() => {
    const forgetOutage = () => setError((before) => (before?.isOutage ? undefined : before));
    addEventListener("recovered", forgetOutage);
    return () => removeEventListener("recovered", forgetOutage);
  }, []);
  /** @template T @param {() => Promise<T>} work @returns {Promise<T | undefined>} Undefined if it was not done. */
  const write = async (work) => {
    if (isRunning.current) return undefined;
    isRunning.current = true;
    setBusy(true);
    setError(undefined);
    const reply = await work().catch((/** @type {Refusal} */ refusal) => void setError(refusal));
    isRunning.current = false;
    setBusy(false);
    refresh();
    return reply;
  };
  return { write, error, isBusy };
}

// The first click of a double-click changes the page, and the second would land on whatever took that button's place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
// A key that is held down would press a button again and again.
addEventListener("keydown", (event) => event.repeat && event.target instanceof HTMLButtonElement && event.key === "Enter" && event.preventDefault());

/** @param {string} label @param {() => unknown} onClick */
const button = (label, onClick, className = "") => h("button", { type: "button", class: className || undefined, onClick }, label);

/**
 * It stays open to show a refusal, or the warnings that came with a success.
 * @param {{ title: string, action: string, submit: (form: FormData) => Promise<{ warnings?: string[] }>, close: () => void, children?: Children }} props
 */
function Dialog({ title, action, submit, close, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const { write, error, isBusy } = useWrite();
  const [warnings, setWarnings] = useState(/** @type {string[]} */ ([]));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  /** @param {SubmitEvent} event */
  const onSubmit = async (event) => {
    event.preventDefault();
    const reply = await write(() => submit(new FormData(/** @type {HTMLFormElement} */ (event.target))));
    setWarnings(reply?.warnings ?? []);
    if (reply && !reply.warnings) dialog.current?.close();
  };
  return h("dialog", { ref: dialog, onClose: close, "aria-label": title },
    h("form", { onSubmit }, el("h2", "", title), children, alarm(error),
      warnings.length > 0 && h("p", { class: "notice warn text", role: "status" }, `Done. ${warnings.join(" ")}`),
      el("div", "actions", button(warnings.length ? "Close" : "Back", () => dialog.current?.close()),
        h("button", { class: "primary", "aria-busy": isBusy }, isBusy ? "Working…" : action))));
}

/** A button, and the dialog that it opens. @param {{ label: string, primary?: boolean, dialog: (close: () => void) => Children }} props */
function Opener({ label, primary, dialog }) {
  const [isOpen, setOpen] = useState(false);
  return h(Fragment, {}, button(label, () => setOpen(true), primary ? "primary" : ""), isOpen && dialog(() => setOpen(false)));
}

/** @param {Limit} limit @param {Partial<Record<Measure, string | null>>} budget */
function setBudget({ kind, id }, budget) {
  if (kind === "task") return call("task_set_budget", { task_id: id, budget });
  if (kind === "mission") return call("mission_set_budget", { mission_id: id, budget });
  // A day is named by the token whose day it is.
  return call("limit_raise", { period: kind, id: kind === "day" ? id?.split("@")[1] : id, budget });
}

/** Sends only the limits that were changed, as they were typed. @param {{ of: Limit, suggested: Item["suggested"], close: () => void }} props */
function BudgetDialog({ of, suggested, close }) {
  const isOfWork = ["mission", "task"].includes(of.kind);
  const measures = ALL_MEASURES.filter((it) => isOfWork || !["wall_seconds", "tool_calls"].includes(it));
  const [first] = useState(() => Object.fromEntries(measures.map((it) => [it, String(of.limit[it] ?? "")])));
  const saved = useRef(first);
  /** @param {FormData} form */
  const submit = async (form) => {
    // The page writes large numbers with commas, so a person may do the same.
    const typed = measures.map((it) => [it, String(form.get(it)).trim().replace(/,(?=\d{3}\b)/g, "")]);
    const changed = typed.filter(([it, text]) => text !== saved.current[it]);
    if (changed.length === 0) return {};
    const reply = await setBudget(of, Object.fromEntries(changed.map(([it, text]) => [it, text || null])));
    saved.current = Object.fromEntries(typed);
    return reply;
  };
  /** @type {Partial<Record<Measure, string>>} */
  const labels = { cost_usd: "Cost in USD", wall_seconds: "Time in seconds", children: isOfWork ? "Tasks" : "Sub-agents" };
  return h(Dialog, { title: `Budget of ${limitName(of)}`, action: "Save", submit, close },
    measures.map((it) => el("label", "field", labels[it] ?? MEASURES[it],
      h("input", { name: it, autocomplete: "off", placeholder: "no limit", defaultValue: suggested?.[it] ?? first[it] }),
      el("span", "dim", of.used[it] == null ? "has no price" : `${exactly(it, of.used[it])} used`))),
    el("p", "dim", "An amount may be written 5M or 500K."));
}

/** @param {string} label @param {Limit} of @param {Item["suggested"]} [suggested] */
const budgetButton = (label, of, suggested) =>
  h(Opener, { label, primary: !!suggested, dialog: (close) => h(BudgetDialog, { of, suggested, close }) });
