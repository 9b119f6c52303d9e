// One task: its brief, questions, attempts, checks and artifacts.

/** @param {CheckRun} run */
const checkRun = (run) => artifact(run.output, [badge(run.passed ? "passed" : "failed"), ` ${run.name} `, el("span", "dim", duration(run.seconds))], "log");

/** @param {Task} task @param {Route} route */
function briefOf(task, route) {
  /** @type {[string, Children][]} */
  const facts = [
    ["Runs on", `${task.model} at ${task.effort}${task.actual_model ? `, but ran on ${task.actual_model}` : ""}`],
    ["Role", `${task.role}, ${task.risk} risk`],
    ["Attempt", `${task.attempt} of ${task.max_attempts}`],
    ["Holder", task.holder && who(task.holder)],
    ["May write", [...(task.writes ?? []), ...(task.write_patterns ?? [])].join(", ")],
    ["Checks", task.checks?.join(", ")],
    ["Needs", task.dependencies?.map((it) => el("div", "", h("a", { href: link({ ...route, task: it.task_id }) }, `${it.task_id} ${it.name}`), " ", badge(it.state)))],
  ];
  return section("Brief", el("p", "text", task.objective), bullets(task.done_criteria),
    el("dl", "", facts.filter(([, value]) => value).map(([name, value]) => [el("dt", "", name), el("dd", "", value)])),
    task.inputs?.map((sha256) => artifact(sha256)));
}

/** @param {Story} story @param {boolean} steers */
function budgetOf({ task_id, state, limit, used, includes_subtasks }, steers) {
  const measures = ALL_MEASURES.filter((it) => it === "tokens" || limit[it] !== undefined);
  const isLive = !["committed", "failed", "cancelled", "superseded"].includes(state);
  return section(includes_subtasks ? "Budget, with its subtasks" : "Budget",
    el("dl", "", measures.map((it) => [el("dt", "", MEASURES[it]), el("dd", "", meter(it, used, limit, exactly))])),
    steers && isLive && budgetButton("Change its budget", { kind: "task", id: task_id, limit, used }));
}

/** @param {{ task_id: string }} props */
function DiffButton({ task_id }) {
  const { write, error } = useWrite();
  return el("div", "actions", alarm(error), button("Make its diff", () => write(() => call("changes_refresh", { id: task_id }))));
}

/** @param {Story["attempts"][number]} attempt @param {string} task_id @param {boolean} hasFiles */
const changesOf = ({ attempt, files, diff }, task_id, hasFiles) => files.length > 0 && section(`Attempt ${attempt} changed`,
  el("ul", "files", files.map((it) => el("li", "", el("span", "dim", it.kind), code(it.path),
    el("span", "dim", it.lines && `+${it.lines[0]} −${it.lines[1]}`, it.uncertain && " uncertain")))),
  diff ? artifact(diff, "Diff", "diff") : hasFiles ? h(DiffButton, { task_id }) : el("p", "dim", "Its diff is stored when it is submitted or ended."));

/** What the person can do about the task now. @param {Story} story */
function actionsOn(story) {
  const { task_id, seen, question } = story;
  const item = story.items.find((it) => it.kind !== "limit");
  if (["candidate", "checked", "verified"].includes(story.state)) {
    return h("div", { class: "actions" }, verdictButtons(task_id, seen, item?.protected));
  }
  const label = story.question ? "Your answer" : item?.kind === "failed" && "What the director should do";
  return label && h(AnswerForm, { task_id, question, seen, label });
}

/** @param {{ task_id: string }} props */
function TaskHistory({ task_id }) {
  const { limit, shown, more } = usePaging();
  return section("History, newest first", loaded(useLive("log", { task_id, limit }), ({ events }) => [
    el("ol", "events", shown(events.toReversed()).map((it) =>
      h("li", { key: it.seq, title: it.data.text }, el("span", "dim", clock(new Date(it.at))), it.kind.replaceAll("_", " "), el("span", "dim", who(it.actor))))),
    more(events),
  ]));
}

/** @param {{ route: Route, steers: boolean, hasFiles: boolean }} props */
function TaskDetail({ route, steers, hasFiles }) {
  const live = useLive("task_get", { task_id: route.task });
  const story = useLive("task_show", { task_id: route.task }).data;
  const denial = story?.items.find((it) => it.reason)?.reason;
  return h("aside", { class: "detail", "aria-label": `Task ${route.task}`, tabIndex: -1 },
    el("header", "", el("h1", "", el("span", "dim", route.task), " ", live.data?.name), story && taskBadge(story),
      h("a", { class: "button", href: link({ ...route, task: "" }), title: "Esc" }, "Close")),
    loaded(live, (task) => [
      story?.waits && el("p", "dim", `It ${story.failed_check ? "waits for a verdict" : story.waits}.`),
      (story?.question ?? denial ?? task.reason) && el("p", "notice warn text", story?.question ?? denial ?? task.reason),
      el("div", "", steers && story && actionsOn(story)),
      briefOf(task, route),
      task.questions?.filter((it) => it.answer).map((it) => section(it.question ? "Answered" : "Your instruction", el("p", "dim text", it.question), el("p", "text", it.answer))),
      story && budgetOf(story, steers),
      // The summary comes with `seen`, so that a verdict is on the one that is shown.
      task.candidate && story?.result && section(`Result, from ${who(story.result.producer)}`, el("p", "text", story.result.summary),
        task.candidate.unresolved && [el("p", "dim", "Left unresolved:"), bullets(task.candidate.unresolved)],
        task.candidate.files?.map((file) => el("div", "", artifact(file.sha256, code(file.path)))),
        task.candidate.artifacts?.map((sha256) => artifact(sha256))),
      !!task.evidence?.checks.length && section("Checks", task.evidence.checks.map((run) => el("div", "", checkRun(run)))),
      task.verified && section(`Verified by ${who(task.verified.by)}`, el("p", "text", task.verified.notes)),
      story?.attempts.map((it) => changesOf(it, story.task_id, hasFiles)).reverse(),
      task.inherited && task.diff && section("With what it has inherited", artifact(task.diff.sha256, "Whole diff", "diff")),
      task.rejections?.map((it) =>
        section(`Attempt ${it.attempt}, rejected by ${who(it.by)}`, el("p", "text", it.notes), it.failed_check && checkRun(it.failed_check))),
      h(TaskHistory, { task_id: route.task }),
    ]));
}
