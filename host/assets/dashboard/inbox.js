// Whatever needs the person, and the ways to settle it.

/** Unsent answers, which are kept while the person looks at other pages. @type {Map<string, string>} */
const drafts = new Map();

/** @param {{ task_id: string, version?: number, label: string }} props */
function AnswerForm({ task_id, version, label }) {
  const { write, error } = useWrite();
  const draft = `${task_id} ${currentRoute().project}`;
  /** @param {Event} event */
  const onInput = (event) => drafts.set(draft, /** @type {HTMLTextAreaElement} */ (event.target).value);
  /** @param {SubmitEvent} event */
  const onSubmit = async (event) => {
    event.preventDefault();
    if (await write(() => call("inbox_settle", { id: task_id, verb: "answer", text: drafts.get(draft), expected_version: version }))) drafts.delete(draft);
  };
  return h("form", { class: "answer", onSubmit },
    h("textarea", { rows: 2, required: true, defaultValue: drafts.get(draft), onInput, "aria-label": `${label} for ${task_id}`, placeholder: label }),
    el("button", "primary", "Send"), alarm(error));
}

/** @param {{ task_id: string, version?: number, guarded?: string[], close: () => void }} props */
function ApproveDialog({ task_id, version, guarded = [], close }) {
  const attempts = useLive("task_show", { task_id }).data?.attempts ?? [];
  const others = new Set(attempts.flatMap((it) => it.files.map((file) => file.path)).filter((path) => !guarded.includes(path)));
  /** @param {FormData} form */
  const submit = async (form) => {
    const args = { id: task_id, verb: "approve", text: String(form.get("notes")).trim() || null, accept: form.getAll("accept"), expected_version: version };
    for (;;) {
      // The server waits only so long for the checks, and the same call then waits again.
      const reply = await call("inbox_settle", args).catch((/** @type {Refusal} */ it) => (it.code === "check_running" ? null : Promise.reject(it)));
      if (reply) return reply;
    }
  };
  /** @param {string} path */
  const choice = (path) => h("label", { key: path, class: "text" }, h("input", { type: "checkbox", name: "accept", value: path }), " ", code(path));
  return h(Dialog, { title: `Approve ${task_id}?`, action: "Approve", submit, close },
    el("p", "", "Its checks run, and it is committed if they pass."),
    guarded.length > 0 && el("div", "choices", el("p", "notice warn", "These files define a check, and changed while it was under way. Tick each that may stand."), guarded.map(choice)),
    others.size > 0 && el("details", "", el("summary", "", "Accept files outside its writes"), el("div", "choices", [...others].map(choice))),
    h("textarea", { name: "notes", rows: 2, "aria-label": "Notes", placeholder: "Notes, if any" }));
}

/** @param {string} task_id @param {number} [version] @param {string[]} [guarded] */
function verdictButtons(task_id, version, guarded) {
  /** @param {FormData} form */
  const submit = (form) => call("inbox_settle", { id: task_id, verb: "reject", text: form.get("reason"), expected_version: version });
  /** @param {() => void} close */
  const rejecting = (close) => h(Dialog, { title: `Reject ${task_id}?`, action: "Reject", submit, close },
    h("textarea", { name: "reason", rows: 4, required: true, "aria-label": "Reason", placeholder: "What the next attempt must do differently" }));
  return [
    h(Opener, { label: "Approve…", primary: true, dialog: (close) => h(ApproveDialog, { task_id, version, guarded, close }) }),
    h(Opener, { label: "Reject…", dialog: rejecting }),
  ];
}

/** @param {{ approval_id: string }} props */
function RequestButtons({ approval_id }) {
  const { write, error } = useWrite();
  /** @param {boolean} for_task */
  const approve = (for_task) => () => write(() => call("inbox_settle", { id: approval_id, verb: "approve", for_task }));
  /** @param {FormData} form */
  const submit = (form) => call("inbox_settle", { id: approval_id, verb: "reject", text: form.get("reason") });
  /** @param {() => void} close */
  const rejecting = (close) => h(Dialog, { title: "Reject this request?", action: "Reject", submit, close },
    h("textarea", { name: "reason", rows: 4, required: true, "aria-label": "Reason", placeholder: "What the agent should do instead" }));
  return el("div", "actions", alarm(error), button("Approve once", approve(false)), button("Approve for the task", approve(true)),
    h(Opener, { label: "Reject…", dialog: rejecting }));
}

/** @param {{ memory_id: string }} props */
function CandidateButtons({ memory_id }) {
  const { write, error } = useWrite();
  /** @param {"accept" | "reject"} verdict */
  const review = (verdict) => () => write(() => call("review_memory", { [verdict]: [memory_id] }));
  return el("div", "actions", alarm(error), button("Accept", review("accept")), button("Reject", review("reject")));
}

/** @param {{ mission_id: string, paused: boolean }} props */
function PauseButton({ mission_id, paused }) {
  const { write, error } = useWrite();
  return h(Fragment, {}, alarm(error), button(paused ? "Resume" : "Pause", () => write(() => call("mission_set_paused", { mission_id, paused: !paused }))));
}

/** @param {Item} item */
function itemActions(item) {
  const { kind, task_id = "", mission_id = "", memory_id = "", version } = item;
  if (kind === "approval") return h(RequestButtons, { approval_id: item.id ?? "" });
  if (kind === "question") return h(AnswerForm, { task_id, version, label: "Your answer" });
  if (kind === "failed") return h(AnswerForm, { task_id, version, label: "What the director should do" });
  if (kind === "check") return el("p", "dim text", "In the project, run ", code(item.command), ", or take it back with ", code(item.other_command ?? ""));
  if (kind === "memory") return h(CandidateButtons, { memory_id });
  if (kind === "result") return el("div", "actions", verdictButtons(task_id, version, item.protected));
  const isPaused = item.command.startsWith("hcx mission resume");
  return el("div", "actions", item.limit && budgetButton("Raise…", item.limit, item.suggested),
    isPaused ? h(PauseButton, { mission_id, paused: true }) : (item.threads || !item.limit) && releaseButton());
}

/** @param {Item} item @param {Access} access */
function itemCard(item, access) {
  const mayAct = access === "operator" || (item.kind === "memory" && access === "agent");
  const place = item.mission_id && link({ page: item.mission_id, task: item.task_id });
  return h("article", { key: item.key, class: "card item", "aria-label": item.title },
    el("header", "", badge(item.kind), el("strong", "text", item.title), place && h("a", { href: place }, `Open ${item.task_id ?? item.mission_id}`)),
    item.text && el(["approval", "check"].includes(item.kind) ? "pre" : "p", "text", item.text),
    item.reason && el("p", "notice warn text", item.reason),
    item.limit && limitMeters(item.limit),
    item.threads && el("p", "dim text", `Halted: ${item.threads.join(", ")}`),
    mayAct ? itemActions(item) : el("p", "dim text", "An operator settles it with ", code(item.command)));
}

/** @param {{ inbox: Live<Replies["inbox_list"]>, access: Access }} props */
function InboxPage({ inbox, access }) {
  const items = useSteadyOrder(inbox.data?.items ?? [], (item) => item.key);
  return page("Inbox", loaded(inbox, ({ more_candidates, warnings }) => [
    warnings?.map((text) => el("p", "notice warn", text)),
    items.length === 0
      ? empty("Nothing needs you", "Requests to approve, questions, results to judge, spent limits, failed tasks and proposed memories appear here.")
      : el("div", "items", items.map((item) => itemCard(item, access))),
    more_candidates > 0 && el("p", "", h("a", { href: link({ page: "memory" }) }, `Older memory candidates: ${more_candidates}`)),
  ]));
}
