// What each day has cost, across projects.

const DAY_MS = 86_400_000;
const DAYS_SHOWN = 30;

/** One bar for each day, made of its shares. @param {Day[]} days @param {string} by @param {(day: Day, share: Day["shares"][number]) => string} nameOf */
function dayChart(days, by, nameOf) {
  const shares = days.flatMap((day) => day.shares.map((it) => ({ date: day.date, name: nameOf(day, it), cost: it.cost_micro_usd / 1e6, tokens: it.tokens })));
  /** @param {typeof shares} some @param {"cost" | "tokens"} field */
  const sum = (some = [], field = "cost") => some.reduce((total, it) => total + it[field], 0);
  const [byDate, byName] = [Map.groupBy(shares, (it) => it.date), Map.groupBy(shares, (it) => it.name)];
  const names = [...byName.keys()].sort((a, b) => sum(byName.get(b)) - sum(byName.get(a)));
  const colour = (/** @type {string} */ name) => PALETTE[names.indexOf(name)] ?? "#888";
  // The server's day may be ahead of the browser's.
  const last = [new Date().toLocaleDateString("sv"), ...byDate.keys()].sort().at(-1) ?? "";
  const dates = Array.from({ length: DAYS_SHOWN }, (_, index) => new Date(Date.parse(last) - (DAYS_SHOWN - 1 - index) * DAY_MS).toISOString().slice(0, 10));
  const highest = Math.max(0.01, ...dates.map((date) => sum(byDate.get(date))));
  /** @param {string} date */
  const bar = (date) => h("div", { title: `${date}: ${amount("cost_usd", sum(byDate.get(date)))}` }, names.map((name) =>
    h("i", { style: { height: `${(100 * sum(byDate.get(date)?.filter((it) => it.name === name))) / highest}%`, background: colour(name) } })));
  return section(`By ${by.toLowerCase()}`,
    el("div", "card padded", el("small", "dim", amount("cost_usd", highest)), h("div", { class: "days", role: "img", "aria-label": `Cost of each day, by ${by.toLowerCase()}` }, dates.map(bar)),
      el("div", "ends dim", el("small", "", dates[0]), el("small", "", last))),
    table([by, "Tokens", "Cost"], names.map((name) => [
      el("span", "text", h("i", { class: "swatch", style: { background: colour(name) } }), name), compact(sum(byName.get(name), "tokens")), amount("cost_usd", sum(byName.get(name))),
    ])));
}

function SpendingPage() {
  const [since] = useState(() => Date.now() - (DAYS_SHOWN - 1) * DAY_MS);
  return page("Daily spending", loaded(useLive("spending_days", { since }), ({ days }) => days.every((day) => day.shares.length === 0)
    ? empty("Nothing has been spent", `This shows the last ${DAYS_SHOWN} days, for every project.`)
    : el("div", "columns", dayChart(days, "Project", (_, it) => it.scope), dayChart(days, "Model", (_, it) => it.model),
      days.some((day) => day.token) && dayChart(days, "Token", (day) => day.token ?? "this machine"))));
}
