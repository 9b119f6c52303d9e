// The first page, with today's figures and the sessions, and one session's turns.

/** @param {{ cost_usd: number, is_estimate: boolean }} spent */
const costOf = ({ cost_usd, is_estimate }) => (is_estimate ? "~" : "") + amount("cost_usd", cost_usd);

/** @param {Session["verdict"]} verdict @param {number} files */
function verdictBadge(verdict, files) {
  if (verdict?.checks.some((it) => !it.passed)) return badge("check failed");
  if (verdict?.objection) return el("span", "badge warn", "needs consent");
  return verdict?.checks.length ? badge("passed") : files > 0 && badge("unchecked");
}

/** @param {string} title @param {Children[]} content */
const tile = (title, ...content) => el("div", "card tile", el("span", "dim", title), ...content);

/** These cover every project. On a team's server, each token's day is added in. */
function TodaysTiles() {
  const { limits = [], quota = [] } = useLive("limit_list", {}).data ?? {};
  const days = limits.filter((it) => it.kind === "day");
  /** @param {Measure} measure */
  const today = (measure) => meter(measure, { [measure]: days.reduce((sum, it) => sum + (it.used[measure] ?? 0), 0) }, days.length === 1 ? days[0].limit : {});
  return h(Fragment, {}, tile("Cost today", today("cost_usd"), days.some((it) => it.is_estimate) && el("small", "dim", "in part an estimate")), tile("Tokens today", today("tokens")),
    quota.filter((it) => it.used_percent !== undefined).map((it) => tile(`Quota, ${it.window}`,
      el("span", "meter", el("span", "", el("b", "", `${it.used_percent}%`), it.limit_percent !== undefined && ` / ${it.limit_percent}%`)),
      it.resets_at && el("small", "dim", "resets ", when(it.resets_at)))));
}

/** @param {Session} session */
const groupOf = ({ is_running, updated_at }) => (is_running ? "Running" : new Date(updated_at).toDateString() === new Date().toDateString() ? "Today" : "Earlier");

/** @param {{ powers: Powers, inbox: Live<Replies["inbox_list"]> }} props */
function SessionsPage({ powers, inbox }) {
  const { limit, shown, more } = usePaging(50);
  const items = inbox.data?.items ?? [];
  /** @param {string} title @param {Session[]} sessions Their order is that of their ids, so that a new turn moves no row. */
  const group = (title, sessions) => sessions.length > 0 && section(title, table(["Session", "Asked", "Latest turn", "Turns", "Files", "Checks", "Cost"], sessions.map((it) => [
    h("a", { href: link({ page: it.id }) }, it.id), el("span", "text prompt", it.prompt ?? el("span", "dim", "No prompt was kept")), when(it.updated_at),
    it.turns, it.files, verdictBadge(it.verdict, it.files), costOf(it),
  ]), sessions.map((it) => it.id)));
  return page("Sessions",
    el("div", "tiles", powers.seesAll && h(TodaysTiles, {}),
      tile("Needs you", el("span", "meter", el("b", "", items.length)), items[0] && h("a", { class: "objective", href: link({ page: "inbox" }) }, items[0].title))),
    loaded(useLive("session_list", { limit }), ({ sessions }) => {
      if (sessions.length === 0) return empty("No sessions in this project yet", "Start Codex here after ", code("hcx init"), ", or try ", code("hcx demo --ui"), ".");
      const sorted = shown(sessions).toSorted((a, b) => Number(b.id.slice(1)) - Number(a.id.slice(1)));
      return [["Running", "Today", "Earlier"].map((title) => group(title, sorted.filter((it) => groupOf(it) === title))), more(sessions)];
    }));
}

/** @param {{ session_id: string, files: TurnFiles }} props */
function TurnDiff({ session_id, files: { turn, seen } }) {
  const [diff, setDiff] = useState(/** @type {string | undefined} */ (undefined));
  const [isOpen, setOpen] = useState(false);
  const { write, error } = useWrite();
  useEffect(() => void (isOpen && write(async () => setDiff((await call("session_files", { session_id, action: { verb: "diff", turn, seen } })).diff ?? ""))), [isOpen, seen]);
  const drawn = useMemo(() => diff && drawDiff(diff), [diff]);
  return h("details", { onToggle: () => setOpen(true) }, el("summary", "", "Diff"), alarm(error), diff !== undefined && h("pre", { tabIndex: 0 }, drawn || "(no change)"),
    diff?.endsWith("…") && el("p", "dim", "This is its start. ", code(`hcx diff ${session_id} --turn ${turn}`), " prints all of it."));
}

/** @param {string} session_id @param {TurnFiles} files */
function undoButton(session_id, { turn, is_undone, seen }) {
  const action = is_undone ? "Redo" : "Undo";
  /** @param {FormData} _ @param {string} [seen] */
  const submit = (_, seen) => call("session_files", { session_id, action: { verb: action.toLowerCase(), turn, seen } });
  /** @param {() => void} close */
  const dialog = (close) => h(Dialog, { title: `${action} turn ${turn} of ${session_id}?`, action, seen, submit, close },
    el("p", "", is_undone ? "Its changes are made again." : "Its changes are taken out of the files.", " Your own edits stay, and this can be taken back."));
  return h(Opener, { label: `${action}…`, dialog });
}

/** @param {string} session_id @param {Turn} turn @param {TurnFiles} [files] */
const turnCard = (session_id, turn, files) => h("article", { key: turn.turn, class: "card item", "aria-label": `Turn ${turn.turn}` },
  el("header", "", el("strong", "", `Turn ${turn.turn}`), files?.is_undone ? badge("undone") : verdictBadge(turn.verdict, turn.files),
    el("span", "dim", when(turn.started_at), turn.seconds !== undefined && ` · ${duration(turn.seconds)}`, ` · ${costOf(turn)} · ${compact(turn.tokens)} tokens`,
      turn.files > 0 && ` · ${turn.files} ${turn.files === 1 ? "file" : "files"}`),
    turn.mission_id && h("a", { href: link({ page: turn.mission_id }) }, `Open ${turn.mission_id}`)),
  turn.prompt && el("p", "text clipped", turn.prompt),
  turn.verdict?.objection && el("p", "notice warn text", turn.verdict.objection),
  turn.verdict?.checks.filter((it) => it.tail).map((it) => el("div", "", el("span", "dim", `Check ${it.name} failed:`), h(Log, { text: it.tail ?? "" }))),
  files && [h(TurnDiff, { session_id, files }), el("div", "actions", undoButton(session_id, files))]);

/** @param {{ session_id: string }} props */
function SessionPage({ session_id }) {
  const { shown, more } = usePaging(50);
  const onDisk = useLive("session_files", { session_id });
  return loaded(useLive("session_show", { session_id }), ({ session, turns }) => page(`Session ${session_id}`,
    el("p", "dim text", session.is_running && [badge("running"), " "], `${costOf(session)} · ${compact(session.tokens)} tokens`, session.worktree && ` · ${session.worktree}`),
    alarm(onDisk.error),
    session.files > 0 && onDisk.data?.turns.length === 0 && el("p", "dim", "Its diffs and undo need ", code("hcx ui"), " on the machine that has its snapshots."),
    el("div", "items", shown(turns.toReversed()).map((turn) => turnCard(session_id, turn, onDisk.data?.turns.find((it) => it.turn === turn.turn)))), more(turns)));
}
