// One task: its brief, attempts, checks and artifacts.

/** Fetched when it is opened, a piece at a time. @param {{ sha256: string, label: Children }} props */
function Artifact({ sha256, label }) {
  const [read, setRead] = useState(/** @type {Replies["artifact_get"] | undefined} */ (undefined));
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));
  const more = () =>
    call("artifact_get", { sha256, offset: read?.next_offset }).then(
      (piece) => setRead(piece.text === undefined ? { size: piece.size } : { ...piece, text: (read?.text ?? "") + piece.text }),
      setError,
    );
  return h("details", { onToggle: () => read ?? more() }, el("summary", "", label), alarm(error),
    read?.text !== undefined && h("pre", { tabIndex: 0 }, read.text || "(empty)"),
    read && read.text === undefined && el("p", "dim", `${read.size} bytes that are not text. Save them with `, code(`hcx artifact get ${sha256}`)),
    read?.next_offset !== undefined && h("button", { onClick: more }, `Show more of ${compact(read.size)}B`));
}

/** @param {string} sha256 @param {Children} [label] */
const artifact = (sha256, label = code(sha256.slice(0, 12))) => h(Artifact, { key: sha256, sha256, label });
/** @param {CheckRun} run */
const checkRun = (run) => artifact(run.output, [badge(run.passed ? "passed" : "failed"), ` ${run.name} `, el("span", "dim", duration(run.seconds))]);

/** @param {Task} task @param {Route} route */
function briefOf(task, route) {
  /** @type {[string, Children][]} */
  const facts = [
    ["Runs on", `${task.model} at ${task.effort}${task.actual_model ? `, but ran on ${task.actual_model}` : ""}`],
    ["Role", `${task.role}, ${task.risk} risk`],
    ["Attempt", `${task.attempt} of ${task.max_attempts}`],
    ["Holder", task.holder && who(task.holder)],
    ["May write", task.writes?.join(", ")],
    ["Checks", task.checks?.join(", ")],
    ["Needs", task.dependencies?.map((it) => el("div", "", h("a", { href: link({ ...route, task: it.task_id }) }, `${it.task_id} ${it.name}`), " ", badge(it.state)))],
  ];
  return section("Brief", el("p", "text", task.objective), bullets(task.done_criteria),
    el("dl", "", facts.filter(([, value]) => value).map(([name, value]) => [el("dt", "", name), el("dd", "", value)])),
    task.inputs?.map((sha256) => artifact(sha256)));
}

/** @param {{ row: TaskRow, steers: boolean }} props */
function TaskBudget({ row, steers }) {
  const [editing, setEditing] = useState(false);
  const measures = ALL_MEASURES.filter((it) => it === "tokens" || row.limit[it] !== undefined);
  const isLive = !["committed", "failed", "cancelled", "superseded"].includes(row.state);
  return section("Budget", el("dl", "", measures.map((it) => [el("dt", "", MEASURES[it]), el("dd", "", meter(it, row.used, row.limit))])),
    steers && isLive && h("button", { onClick: () => setEditing(true) }, "Change its budget"),
    editing && h(BudgetDialog, { owner: row, close: () => setEditing(false) }));
}

/** @param {{ route: Route, row?: TaskRow, steers: boolean }} props */
function TaskDetail({ route, row, steers }) {
  const live = useLive("task_get", { task_id: route.task });
  const events = useLive("log", { task_id: route.task, limit: 100 }).data?.events ?? [];
  return h("aside", { class: "detail", "aria-label": `Task ${route.task}`, tabIndex: -1 },
    el("header", "", el("h1", "", el("span", "dim", route.task), " ", live.data?.name), live.data && badge(live.data.state),
      h("a", { class: "button", href: link({ ...route, task: "" }), title: "Esc" }, "Close")),
    loaded(live, (task) => [
      task.reason && el("p", "notice warn text", task.reason),
      briefOf(task, route),
      row && h(TaskBudget, { row, steers }),
      task.candidate && section(`Result, from ${who(task.candidate.producer)}`, el("p", "text", task.candidate.summary),
        task.candidate.unresolved && [el("p", "dim", "Left unresolved:"), bullets(task.candidate.unresolved)],
        task.candidate.files?.map((file) => el("div", "", artifact(file.sha256, code(file.path)))),
        task.candidate.artifacts?.map((sha256) => artifact(sha256))),
      !!task.evidence?.checks.length && section("Checks", task.evidence.checks.map((run) => el("div", "", checkRun(run)))),
      task.verified && section(`Verified by ${who(task.verified.by)}`, el("p", "text", task.verified.notes)),
      task.rejections?.map((it) =>
        section(`Attempt ${it.attempt}, rejected by ${who(it.by)}`, el("p", "text", it.notes), it.failed_check && checkRun(it.failed_check))),
      section("History", el("ol", "events", events.map((it) =>
        h("li", { key: it.seq, title: it.data.text }, el("span", "dim", clock(new Date(it.at))), it.kind.replaceAll("_", " "), el("span", "dim", who(it.actor)))))),
    ]));
}
