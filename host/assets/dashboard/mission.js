// One mission, and the operator's hold on it.

/** @param {{ mission: Mission }} props */
function Controls({ mission }) {
  const [dialog, setDialog] = useState("");
  const [write, error] = useWrite();
  const { mission_id } = mission;
  const [paused, close] = [mission.state === "paused", () => setDialog("")];
  const cancel = () => call("mission_close", { mission_id, outcome: "cancelled" });
  return el("div", "actions", alarm(error),
    h("button", { onClick: () => setDialog("budget") }, "Change budget"),
    h("button", { onClick: () => write(call("mission_set_paused", { mission_id, paused: !paused })) }, paused ? "Resume" : "Pause"),
    h("button", { onClick: () => setDialog("cancel") }, "Cancel…"),
    dialog === "budget" && h(BudgetDialog, { owner: mission, close }),
    dialog === "cancel" && h(Dialog, { title: `Cancel ${mission_id}?`, action: "Cancel the mission", submit: cancel, close },
      el("p", "", "Its open tasks are cancelled, and committed work stays. This cannot be undone; a pause can.")));
}

/** @param {{ route: Route, steers: boolean }} props */
function MissionPage({ route, steers }) {
  return loaded(useLive("status", { mission_id: route.page }), ({ missions: [mission] }) => {
    const { tasks, used, limit, counts } = mission;
    const [view, isOpen] = [route.view, ["active", "paused"].includes(mission.state)];
    const measures = ALL_MEASURES.filter((it) => limit[it] !== undefined || (it !== "children" && (it === "tokens" || used[it])));
    const spent = ALL_MEASURES.find((it) => it !== "children" && (used[it] ?? 0) >= (limit[it] ?? Infinity));
    const tab = (/** @type {string} */ name) => h("a", { href: link({ ...route, view: name }), "aria-current": name === view ? "page" : undefined }, name);
    return el("div", "split",
      el("div", "page",
        el("header", "", h("h1", { title: mission.objective }, el("span", "dim", mission.mission_id), " ", mission.objective),
          badge(mission.state), steers && isOpen && h(Controls, { mission })),
        isOpen && !mission.hooks && el("p", "notice warn", "Hooks are off: spawns are not enforced or metered. ", code("hcx doctor"), " says why."),
        isOpen && spent && el("p", "notice bad", `${MEASURES[spent]}: the limit is reached, so the agents are stopped. Their work is kept until the budget is raised.`),
        el("div", "tiles",
          el("div", "card tile", el("span", "dim", "Committed"),
            el("span", "meter", el("span", "", el("b", "", counts.committed ?? 0), ` / ${tasks.length} tasks`),
              el("span", "bar", Object.entries(counts).reverse().map(([state, count]) =>
                h("i", { class: TONES[state] ?? "idle", title: `${count} ${state}`, style: { flex: String(count) } }))))),
          measures.map((it) => el("div", "card tile", el("span", "dim", MEASURES[it]), meter(it, used, limit)))),
        h("nav", { class: "tabs", "aria-label": "Views" }, ["tasks", "timeline", "spending"].map(tab)),
        view === "timeline" ? h(TimelineView, { mission, tasks, route })
          : view === "spending" ? h(SpendingView, { mission }) : h(TaskTree, { tasks, route })),
      route.task && h(TaskDetail, { route, key: route.task, row: tasks.find((it) => it.task_id === route.task), steers }));
  });
}
