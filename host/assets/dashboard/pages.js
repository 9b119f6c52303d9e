// The project's records that belong to no one mission.

/** What the denied agent was trying to do. @param {Replies["policy_log"]["decisions"][number]} decision */
function attempted({ gate, request }) {
  const { tool, command, input, paths = [], changes = [], step, role, model, effort } = /** @type {PolicyRequest} */ (request);
  const files = [...paths, ...changes.map((it) => it.path)];
  const detail = [...files, ...(command ? [command] : [])].join("\n") || input;
  const what = tool ?? [gate, step !== gate && step?.replaceAll("_", " "), role, model, effort].filter(Boolean).join(" · ");
  return [what, detail && el("code", "text clipped", detail)];
}

const OUTCOMES = { pending: "waiting", approved: "approved", used: "approved", rejected: "rejected", withdrawn: "never answered" };

function DenialsPage() {
  const { limit, shown, more } = usePaging();
  return page("Policy denials", loaded(useLive("policy_log", { limit }), ({ decisions }) => {
    if (decisions.length === 0) return empty("No policy has objected", "Denials and warnings appear here. ", code("hcx policy list"), " shows what is in force.");
    const rows = shown(decisions.toReversed());
    return [table(["When", "Verdict", "Agent", "Tried", "Message"], rows.map((it) => [
      when(it.at), [badge(it.verdict), el("div", "dim", it.policy), el("div", "dim", it.rule), !it.enforced && el("div", "dim", "only monitored"),
        it.outcome && el("div", "", badge(OUTCOMES[it.outcome]))],
      [who(it.caller), it.mission_id && el("div", "", h("a", { href: link({ page: it.mission_id, task: it.task_id }) }, it.task_id ?? it.mission_id))],
      attempted(it), el("span", "text", it.message),
    ]), rows.map((it) => it.id)), more(decisions)];
  }));
}

/** A list holds only the start of a long message. @param {{ message_id: string, start: string }} props */
function MessageText({ message_id, start }) {
  const [whole, setWhole] = useState(/** @type {string | undefined} */ (undefined));
  const { write, error } = useWrite();
  const load = () => write(async () => setWhole((await call("message_get", { message_id })).text));
  return h(Fragment, {}, el("span", "text", whole ?? start), whole === undefined && start.endsWith("…") && button("Show all", load), alarm(error));
}

/** @param {{ token: Place["token"] }} props */
function BusPage({ token }) {
  const { limit, shown, more } = usePaging();
  const [members, mail] = [useLive("agent_list", {}), useLive("bus_activity", { show: "messages", limit })];
  const isNarrow = token?.access === "agent";
  return page("Bus",
    isNarrow && el("p", "notice warn", "An agent's token sees only the mail of the name ", code(token.name),
      " and its workers. To see all mail, sign in with an operator's or a read-only token."),
    section("Agents", loaded(members, ({ agents }) => agents.length === 0
      ? empty("Nobody is on the bus", "Type ", code("$cli-bus"), " in Codex, or run ", code("hcx bus register --agent NAME"), ".")
      : table(["Agent", "Presence", "Unread", "Working on", "Last seen"], agents.map((it) => [
        [it.name, el("div", "dim text", it.label ?? it.mode)], [badge(it.online ? "online" : "offline"), el("div", "dim", it.ended)],
        it.unread, it.working_on?.join(", "), when(it.last_seen),
      ])))),
    section("Mail", loaded(mail, ({ messages = [] }) => messages.length === 0
      ? empty(isNarrow ? "No mail that this token may read" : "No mail yet", "Tasks, messages and replies between Codex processes appear here.")
      : [table(["When", "Message", "From → to", "State", "Text"], shown(messages).map((it) => [
        when(it.sent_at), [el("span", "id", it.message_id), it.type], [el("div", "name", it.from), el("div", "name", `→ ${it.to}`)], badge(it.state),
        [h(MessageText, { message_id: it.message_id, start: it.text }), it.result && el("p", "text reply", el("span", "dim", "Reply: "), it.result)],
      ]), messages.map((it) => it.message_id)), more(messages)])));
}

/** @param {{ query?: string, writes: boolean }} props */
function Candidates({ query, writes }) {
  const { limit, shown, more } = usePaging();
  const found = useLive("memory_list", { state: "candidate", limit, query }).data?.memories ?? [];
  const rows = useSteadyOrder(shown(found), (it) => it.memory_id);
  return rows.length > 0 ? section("Candidates, from your prompts", table(["Id", "Statement", "When", ""], rows.map((it, at) => [
    el("span", "id", it.memory_id), el("span", "text", it.text), when(it.at), writes && h(CandidateButtons, { memory_id: it.memory_id, place: String(at) }),
  ]), rows.map((it) => it.memory_id)), more(found)) : null;
}

/** @param {{ query?: string }} props */
function Memories({ query }) {
  const { limit, shown, more } = usePaging();
  const none = query
    ? empty("No memory matches", "The search looks for every word, in the text and the citation.")
    : empty("Nothing is remembered yet", "Ask your agent to remember something, or run ", code("hcx memory add"), ".");
  return section("Memories", loaded(useLive("memory_list", { state: "active", limit, query }), ({ memories }) => memories.length === 0
    ? none
    : [table(["Citation", "Text", "Kind", "By", "When"], shown(memories).map((it) => [
      el("span", "id", it.citation), el("span", "text", it.text), it.kind, el("span", "name", who(it.by)), when(it.at),
    ])), more(memories)]));
}

/** @param {{ route: Route, writes: boolean }} props */
function MemoryPage({ route, writes }) {
  const query = route.filter || undefined;
  return page("Memory", h(Filter, { route, label: "Search memories" }), h(Candidates, { query, writes }), h(Memories, { query }));
}

function HandoffsPage() {
  const { limit, shown, more } = usePaging(20);
  /** @param {string} title @param {string[]} [items] */
  const list = (title, items) => !!items?.length && el("div", "", el("span", "dim", title), bullets(items));
  return page("Handoffs", loaded(useLive("handoff_list", { limit }), ({ handoffs }) => handoffs.length === 0
    ? empty("No handoff yet", "Say “handoff this work” in Codex before you leave a session.")
    : [el("div", "items", shown(handoffs).map((it) => h("article", { key: it.handoff_id, class: "card item" },
      el("header", "", el("span", "id", `revision ${it.revision}`), el("strong", "text", it.objective)),
      el("p", "text", it.state),
      list("Next steps", it.next_steps), list("Decisions", it.decisions), list("Open questions", it.open_questions),
      el("p", "dim text", `From ${who(it.by)}${it.branch ? ` on ${it.branch}` : ""}, `, when(it.at), `. Taken by ${it.acknowledged_by?.map(who).join(", ") ?? "nobody yet"}.`)))),
    more(handoffs)]));
}
