// One mission, and the operator's hold on it.

/** @param {Mission} mission */
function controls({ mission_id, state, counts, limit, used }) {
  const hasEnded = (/** @type {string} */ state) => ["committed", "failed", "cancelled", "superseded"].includes(state);
  const complete = () => call("mission_close", { mission_id, outcome: "completed", accept_failed: !!counts.failed });
  const cancel = () => call("mission_close", { mission_id, outcome: "cancelled" });
  /** @param {() => void} close */
  const completing = (close) => h(Dialog, { title: `Complete ${mission_id}?`, action: "Complete the mission", submit: complete, close },
    el("p", "", "Its checks are not run again.", counts.failed && ` Tasks that have failed: ${counts.failed}.`));
  /** @param {() => void} close */
  const cancelling = (close) => h(Dialog, { title: `Cancel ${mission_id}?`, action: "Cancel the mission", submit: cancel, close },
    el("p", "", "Its open tasks are cancelled, and accepted work stays. This cannot be undone; a pause can."));
  return el("div", "actions",
    budgetButton("Change budget", { kind: "mission", id: mission_id, limit, used }),
    h(PauseButton, { mission_id, paused: state === "paused" }),
    !!counts.committed && Object.keys(counts).every(hasEnded) && h(Opener, { label: "Complete…", dialog: completing }),
    h(Opener, { label: "Cancel…", dialog: cancelling }));
}

/** @param {Mission} mission */
const resumeNotice = ({ mission_id }) => el("p", "notice warn", `Codex has stopped working on ${mission_id}. It goes on only once you resume its session, and tell it to.`);

/** @param {Mission} mission */
function notices(mission) {
  const { hooks, used, limit, usage_limit } = mission;
  const spent = ALL_MEASURES.find((it) => it !== "children" && (used[it] ?? 0) >= (limit[it] ?? Infinity));
  const effect = hooks ? "so the agents are told to stop. Their work is kept until the budget is raised" : "but with hooks off nothing stops the agents";
  return [
    mission.needs_resume && resumeNotice(mission),
    !hooks && el("p", "notice warn", "Hooks are off: spawns are not enforced or metered. ", code("hcx doctor"), " says why."),
    spent && el("p", "notice bad", `${MEASURES[spent]}: the limit is reached, ${effect}.`),
    usage_limit && el("p", "notice warn", "It waits for the subscription's usage limit to lift", usage_limit.resets_at && [", at ", when(usage_limit.resets_at)], "."),
  ];
}

/** @param {Mission} mission @param {number} total */
function tiles({ used, limit, counts }, total) {
  const measures = ALL_MEASURES.filter((it) => limit[it] !== undefined || (it !== "children" && (it === "tokens" || used[it])));
  return el("div", "tiles",
    el("div", "card tile", el("span", "dim", "Committed (accepted, not a git commit)"),
      el("span", "meter", el("span", "", el("b", "", counts.committed ?? 0), ` / ${total} tasks`),
        el("span", "bar", Object.entries(counts).reverse().map(([state, count]) =>
          h("i", { class: TONES[state] ?? "idle", title: `${count} ${state}`, style: { flex: String(count) } }))))),
    measures.map((it) => el("div", "card tile", el("span", "dim", MEASURES[it]), meter(it, used, limit),
      it === "tokens" && (used.tokens ?? 0) >= 1000 && el("small", "dim", `${exactly(it, used.tokens)} used`))));
}

/** @param {{ route: Route, powers: Powers }} props */
function MissionPage({ route, powers: { steers, hasFiles } }) {
  return loaded(useLive("status", { mission_id: route.page }), ({ missions: [mission] }) => {
    const { tasks } = mission;
    const [view, isOpen] = [route.view, ["active", "paused"].includes(mission.state)];
    const tab = (/** @type {string} */ name) => h("a", { href: link({ ...route, view: name }), "aria-current": name === view ? "page" : undefined }, name);
    return el("div", "split",
      el("div", "page",
        el("header", "", projectName(), h("h1", { title: mission.objective }, el("span", "dim", mission.mission_id), " ", mission.objective),
          badge(mission.state), steers && isOpen && controls(mission)),
        isOpen && notices(mission),
        tiles(mission, tasks.length),
        h("nav", { class: "tabs", "aria-label": "Views" }, ["tasks", "timeline", "spending"].map(tab)),
        view === "timeline" ? h(TimelineView, { mission, tasks, route })
          : view === "spending" ? h(SpendingView, { mission }) : h(TaskTree, { tasks, route })),
      route.task && h(TaskDetail, { route, key: route.task, steers: steers && isOpen, hasFiles }));
  });
}
