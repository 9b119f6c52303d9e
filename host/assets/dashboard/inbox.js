// Whatever needs the person, and the ways to settle it.

/** An unsent answer is kept with its own question, across pages and reloads. @param {{ task_id: string, question?: string, seen?: string, label: string }} props */
function AnswerForm({ task_id, question, seen, label }) {
  const { write, error } = useWrite(`Your answer for ${task_id}`);
  const draft = JSON.stringify(["draft", currentRoute().project, task_id, question]);
  /** @param {Event} event */
  const onInput = (event) => sessionStorage.setItem(draft, /** @type {HTMLTextAreaElement} */ (event.target).value);
  /** @param {SubmitEvent} event */
  const onSubmit = async (event) => {
    event.preventDefault();
    if (await write(() => call("inbox_settle", { id: task_id, verb: "answer", text: sessionStorage.getItem(draft), seen }))) sessionStorage.removeItem(draft);
  };
  return h("form", { class: "answer", onSubmit },
    h("textarea", { key: draft, rows: 2, required: true, defaultValue: sessionStorage.getItem(draft) ?? "", onInput, "aria-label": `${label} for ${task_id}`, placeholder: label }),
    el("button", "primary", "Send"), alarm(error));
}

/** @param {{ task_id: string, seen?: string, guarded?: string[], close: () => void }} props */
function ApproveDialog({ task_id, seen, guarded = [], close }) {
  const story = useLive("task_show", { task_id }).data;
  const files = Object.entries(story?.files ?? {}).filter(([path]) => !guarded.includes(path));
  const [outside, others] = [true, false].map((wanted) => files.filter(([, isOutside]) => isOutside === wanted).map(([path]) => path));
  /** @param {FormData} form @param {string} [seen] */
  const submit = async (form, seen) => {
    const args = { id: task_id, verb: "approve", text: String(form.get("notes")).trim() || null, accept: form.getAll("accept"), seen };
    for (;;) {
      // The server waits only so long for the checks, and the same call then waits again.
      const reply = await call("inbox_settle", args).catch((/** @type {Refusal} */ it) => (it.code === "check_running" ? null : Promise.reject(it)));
      if (reply) return reply;
    }
  };
  /** @param {string} path */
  const choice = (path) => h("label", { key: path, class: "text" }, h("input", { type: "checkbox", name: "accept", value: path }), " ", code(path));
  return h(Dialog, { title: `Approve ${task_id}?`, action: "Approve", seen, submit, close },
    el("p", "text clipped", story?.result?.summary),
    el("p", "dim", "Its checks run, and it is committed if they pass. That means accepted: hcx makes no git commit."),
    guarded.length > 0 && el("div", "choices", el("p", "notice warn", "These files define a check, and changed while it was under way. Tick each that may stand."), guarded.map(choice)),
    outside.length > 0 && el("div", "choices", el("p", "notice warn", "These files are outside its writes. Tick each that may stand."), outside.map(choice)),
    others.length > 0 && el("details", "", el("summary", "", `Its other files (${others.length}), should a rule object to one`), el("div", "choices", others.map(choice))),
    h("textarea", { name: "notes", rows: 2, "aria-label": "Notes", placeholder: "Notes, if any" }));
}

/** @param {string} id @param {string | undefined} seen @param {string} title @param {string} placeholder */
function rejectButton(id, seen, title, placeholder) {
  /** @param {FormData} form @param {string} [seen] */
  const submit = (form, seen) => call("inbox_settle", { id, verb: "reject", text: form.get("reason"), seen });
  /** @param {() => void} close */
  const dialog = (close) => h(Dialog, { title, action: "Reject", seen, submit, close },
    h("textarea", { name: "reason", rows: 4, required: true, "aria-label": "Reason", placeholder }));
  return h(Opener, { label: "Reject…", dialog });
}

/** @param {string} task_id @param {string} [seen] @param {string[]} [guarded] */
const verdictButtons = (task_id, seen, guarded) => [
  h(Opener, { label: "Approve…", primary: true, dialog: (close) => h(ApproveDialog, { task_id, seen, guarded, close }) }),
  rejectButton(task_id, seen, `Reject ${task_id}?`, "What the next attempt must do differently"),
];

/** `place` changes when the buttons move. @param {{ approval_id: string, seen?: string, place: string }} props */
function RequestButtons({ approval_id, seen, place }) {
  const { write, error } = useWrite(`Approve ${approval_id}`);
  const hasJustMoved = useHasJustMoved(place);
  /** @param {string} label @param {boolean} for_task */
  const approve = (label, for_task) => button(label, () => write(() => call("inbox_settle", { id: approval_id, verb: "approve", for_task, seen })), "", hasJustMoved);
  return el("div", "actions", alarm(error), approve("Approve once", false), approve("Approve for the task", true),
    rejectButton(approval_id, seen, "Reject this request?", "What the agent should do instead"));
}

/** `place` changes when the buttons move. @param {{ memory_id: string, place: string }} props */
function CandidateButtons({ memory_id, place }) {
  const { write, error } = useWrite(`Review ${memory_id}`);
  const hasJustMoved = useHasJustMoved(place);
  /** @param {string} label @param {"accept" | "reject"} verdict */
  const review = (label, verdict) => button(label, () => write(() => call("review_memory", { [verdict]: [memory_id] })), "", hasJustMoved);
  return el("div", "actions", alarm(error), review("Accept", "accept"), review("Reject", "reject"));
}

/** @param {{ mission_id: string, paused: boolean }} props */
function PauseButton({ mission_id, paused }) {
  const { write, error } = useWrite();
  return h(Fragment, {}, alarm(error), button(paused ? "Resume" : "Pause", () => write(() => call("mission_set_paused", { mission_id, paused: !paused }))));
}

/** Null if it takes more than this token may do. @param {Item} item @param {Powers} powers @param {string} place */
function itemActions(item, powers, place) {
  const { kind, task_id = "", mission_id = "", memory_id = "", seen, limit } = item;
  if (kind === "memory") return powers.writes ? h(CandidateButtons, { memory_id, place }) : null;
  if (kind === "check") return el("p", "dim text", "In the project, run ", code(item.command), ", or take it back with ", code(item.other_command ?? ""));
  if (!powers.steers) return null;
  if (kind === "approval") return h(RequestButtons, { approval_id: item.id ?? "", seen, place });
  if (kind === "question") return h(AnswerForm, { task_id, question: item.text, seen, label: "Your answer" });
  if (kind === "failed") return h(AnswerForm, { task_id, seen, label: "What the director should do" });
  if (kind === "result") return el("div", "actions", verdictButtons(task_id, seen, item.protected));
  const buttons = [
    limit && (powers.administers || item.mission_id) && budgetButton("Raise…", limit, item.suggested),
    item.command.startsWith("hcx mission resume") ? h(PauseButton, { mission_id, paused: true }) : powers.administers && (item.threads || !limit) && releaseButton(),
  ];
  return buttons.some(Boolean) ? el("div", "actions", buttons) : null;
}

/** @param {Item} item @param {Powers} powers @param {string} above The keys of the items above it. */
function itemCard(item, powers, above) {
  const place = item.kind === "check" ? link({ page: item.id }) : item.mission_id && link({ page: item.mission_id, task: item.task_id });
  return h("article", { key: item.key, class: "card item", "aria-label": item.title },
    el("header", "", badge(item.kind), el("strong", "text", item.title), place && h("a", { href: place }, `Open ${item.task_id ?? item.mission_id ?? item.id}`)),
    item.text && (item.kind === "check" ? h(Log, { text: item.text }) : item.kind === "approval" ? el("pre", "text whole", item.text) : el("p", "text", item.text)),
    item.reason && el("p", "notice warn text", item.reason),
    item.limit && limitMeters(item.limit),
    item.threads && el("p", "dim text", `Halted: ${item.threads.join(", ")}`),
    itemActions(item, powers, above) ?? el("p", "dim text", "An operator settles it with ", code(item.command)));
}

/** @param {{ inbox: Live<Replies["inbox_list"]>, powers: Powers, missions: Mission[] }} props */
function InboxPage({ inbox, powers, missions }) {
  const items = useSteadyOrder(inbox.data?.items ?? [], (item) => item.key);
  return page("Inbox", loaded(inbox, ({ more_candidates, warnings }) => [
    warnings?.map((text) => el("p", "notice warn", text)),
    missions.filter((it) => it.needs_resume).map(resumeNotice),
    items.length === 0
      ? empty("Nothing needs you", "Requests to approve, questions, results to judge, spent limits, failed tasks and proposed memories appear here.")
      : el("div", "items", items.map((item, at) => itemCard(item, powers, items.slice(0, at).map((it) => it.key).join()))),
    more_candidates > 0 && el("p", "", h("a", { href: link({ page: "memory" }) }, `Older memory candidates: ${more_candidates}`)),
  ]));
}
