// The pages that belong to no one mission.

const PAGE_ROWS = 100;

/** @param {string} title @param {Children[]} content */
const page = (title, ...content) => el("div", "page", el("header", "", el("h1", "", title)), el("div", "scroll", ...content));

/** How many rows to ask for, and a button for more once that many have come. @returns {[number, (count: number) => Children]} */
function useLimit() {
  const [limit, setLimit] = useState(PAGE_ROWS);
  return [limit, (count) => count >= limit && h("button", { onClick: () => setLimit(limit * 4) }, "Show older ones")];
}

function DenialsPage() {
  const [limit, more] = useLimit();
  return page("Policy denials", loaded(useLive("policy_log", { limit }), ({ decisions }) => decisions.length === 0
    ? empty("No policy has objected", "Denials and warnings appear here. ", code("hcx policy list"), " shows what is in force.")
    : [table(["When", "Verdict", "Policy", "Agent", "About", "Message"], decisions.toReversed().map((it) => [
      when(it.at), [badge(it.verdict), !it.enforced && el("div", "dim", "only monitored")], [it.policy, el("div", "dim", it.rule)], who(it.caller),
      it.mission_id && h("a", { href: link({ page: it.mission_id, view: "tasks", task: it.task_id ?? "" }) }, it.task_id ?? it.mission_id),
      el("span", "text", it.message),
    ])), more(decisions.length)]));
}

function BusPage() {
  const [limit, more] = useLimit();
  const [members, mail] = [useLive("agent_list", {}), useLive("bus_activity", { show: "messages", limit })];
  return page("Bus",
    section("Agents", loaded(members, ({ agents }) => agents.length === 0
      ? empty("Nobody is on the bus", "Type ", code("$cli-bus"), " in Codex, or run ", code("hcx bus register --agent NAME"), ".")
      : table(["Agent", "Presence", "Unread", "Working on", "Last seen"], agents.map((it) => [
        [it.name, el("div", "dim text", it.label ?? it.mode)], [badge(it.online ? "online" : "offline"), el("div", "dim", it.ended)],
        it.unread, it.working_on?.join(", "), when(it.last_seen),
      ])))),
    section("Mail", loaded(mail, ({ messages = [] }) => messages.length === 0
      ? empty("No mail yet", "Tasks, messages and replies between Codex processes appear here.")
      : [table(["When", "Message", "From → to", "State", "Text"], messages.map((it) => [
        when(it.sent_at), [el("span", "id", it.message_id), it.type], `${it.from} → ${it.to}`, badge(it.state), el("span", "text", it.text),
      ])), more(messages.length)])));
}

/** @param {{ writes: boolean }} props */
function MemoryPage({ writes }) {
  const [[limit, more], [write, error]] = [useLimit(), useWrite()];
  const candidates = useLive("memory_list", { state: "candidate", limit }).data?.memories ?? [];
  const [active, history] = [useLive("memory_list", { state: "active", limit }), useLive("handoff_list", { limit: 20 })];
  /** @param {Memory} it @param {"accept" | "reject"} verdict */
  const review = (it, verdict) => h("button", { class: "capital", onClick: () => write(call("review_memory", { [verdict]: [it.memory_id] })) }, verdict);
  return page("Memory", alarm(error),
    candidates.length > 0 && section("Candidates, from your prompts", table(["Id", "Statement", "When", ""], candidates.map((it) => [
      el("span", "id", it.memory_id), el("span", "text", it.text), when(it.at), writes && el("div", "actions", review(it, "accept"), review(it, "reject")),
    ]))),
    section("Memories", loaded(active, ({ memories }) => memories.length === 0
      ? empty("Nothing is remembered yet", "Ask Codex to remember something, or run ", code("hcx memory add"), ".")
      : [table(["Citation", "Text", "Kind", "By", "When"], memories.map((it) => [
        el("span", "id", it.citation), el("span", "text", it.text), it.kind, who(it.by), when(it.at),
      ])), more(memories.length)])),
    section("Handoffs", loaded(history, ({ handoffs }) => handoffs.length === 0
      ? empty("No handoff yet", "Say “handoff this work” in Codex before you leave a session.")
      : table(["Revision", "Work", "Next steps", "From", "Taken by"], handoffs.map((it) => [
        it.revision, [el("div", "text", it.objective), el("div", "dim text", it.state)], bullets(it.next_steps),
        [who(it.by), it.branch && ` on ${it.branch}`, el("div", "dim", when(it.at))], it.acknowledged_by?.map(who).join(", ") ?? "nobody yet",
      ])))));
}
