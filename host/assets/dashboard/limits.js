// Every limit with its use, the subscription's quota, and who is held.

/** @param {Limit} limit */
function limitName({ kind, id, session_id }) {
  if (session_id) return session_id;
  if (!id) return kind === "ceiling" ? "each session's missions" : "each session";
  // Sessions that start together differ at the end of their ids.
  return kind === "session" ? `session_${id.replace(/^[^@]*([^@]{6})/, "$1")}` : id;
}

/** @param {Limit} it */
const limitMeters = (it) => el("div", "meters", ALL_MEASURES.filter((measure) => it.limit[measure] != null).map((measure) =>
  el("div", "", el("span", "dim", measure === "children" && !["mission", "task"].includes(it.kind) ? "Sub-agents" : MEASURES[measure]), meter(measure, it.used, it.limit, exactly))));

function releaseButton() {
  /** @param {FormData} form */
  const submit = (form) => call("hold_release", { seconds: Number(form.get("seconds")) });
  /** @param {() => void} close */
  const dialog = (close) => h(Dialog, { title: "Release the held threads?", action: "Release", submit, close },
    el("p", "", "No thread is held or interrupted for this long, in any project. Spending goes on meanwhile."),
    h("select", { name: "seconds", "aria-label": "For how long" }, [900, 3600, 14_400].map((it) => h("option", { value: it }, duration(it)))));
  return h(Opener, { label: "Release…", dialog });
}

/** @param {{ until: string, steers: boolean }} props */
function ReleaseNotice({ until, steers }) {
  const { write, error } = useWrite();
  return el("div", "notice warn actions", el("span", "", "No thread is halted until ", when(until), "."), alarm(error),
    steers && button("End the release", () => write(() => call("hold_release", { seconds: 0 }))));
}

/** @param {{ steers: boolean }} props */
function LimitsPage({ steers }) {
  const live = useLive("limit_list", {});
  // A session with no limit belongs on the page of sessions.
  const limits = useSteadyOrder((live.data?.limits ?? []).filter((it) => it.kind !== "session" || Object.keys(it.limit).length > 0), (it) => `${it.kind} ${it.id}`);
  return page("Limits", loaded(live, ({ quota, held, released_until, warnings }) => [
    warnings?.map((text) => el("p", "notice warn", text)),
    released_until && h(ReleaseNotice, { until: released_until, steers }),
    held.length > 0 && section("Halted threads",
      table(["Thread", "State", "Since", "Why"], held.map((it) => [
        el("span", "text", it.name), badge(it.action === "hold" ? "held" : "interrupted"), when(it.since), el("span", "text", it.reason),
      ]), held.map((it) => it.thread)),
      held.some((it) => it.action === "interrupt") && el("p", "dim", "A held thread goes on by itself. An interrupted one waits until you resume its session in Codex."),
      steers && el("div", "actions", releaseButton())),
    section("Limits", limits.length === 0
      ? empty("No limit is set", "Add one under ", code("[budget]"), " in hcx's settings, such as ", code('session = { tokens = "2M" }'), ".")
      : table(["Limit", "Of", "Used", ""], limits.map((it) => [
        it.kind, [it.session_id ? h("a", { href: link({ page: it.session_id }) }, it.session_id) : limitName(it), it.scope && el("div", "dim text", it.scope)], limitMeters(it), steers && it.id && el("div", "actions", budgetButton("Change…", it)),
      ]), limits.map((it) => `${it.kind} ${it.id}`))),
    quota.length > 0 && section("The subscription's quota", table(["Window", "Used", "Your limit", "Resets"], quota.map((it) => [
      it.window, it.used_percent === undefined ? "unknown" : `${it.used_percent}%`, it.limit_percent === undefined ? "none" : `${it.limit_percent}%`,
      it.resets_at && when(it.resets_at),
    ]))),
  ]));
}
