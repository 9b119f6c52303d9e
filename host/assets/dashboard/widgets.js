// The pieces that every page is made of. Text only ever becomes text nodes.

/** @param {string} tag @param {string} className @param {Children[]} children */
const el = (tag, className, ...children) => h(tag, { class: className || undefined }, ...children);

/** @type {Record<Measure, string>} */
const MEASURES = { tokens: "Tokens", cost_usd: "Cost", wall_seconds: "Time", tool_calls: "Tool calls", children: "Tasks" };
const ALL_MEASURES = /** @type {Measure[]} */ (Object.keys(MEASURES));
/** @type {Record<string, string>} */
const TONES = {
  committed: "good", completed: "good", online: "good", passed: "good",
  active: "busy", leased: "busy", running: "busy", claimed: "busy",
  candidate: "review", checked: "review", verified: "review",
  blocked: "warn", approval: "warn", ask: "warn", paused: "warn", warn: "warn", unread: "warn",
  question: "warn", result: "review", held: "warn", interrupted: "warn", halted: "warn", pending: "", undone: "past", approved: "good", rejected: "bad", waiting: "warn",
  failed: "bad", deny: "bad", limit: "bad", "check failed": "bad", "out of budget": "bad",
};
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const exact = new Intl.NumberFormat("en").format;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }).format;
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }).format;

/** @param {number} seconds */
function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  return minutes < 1 ? `${Math.round(seconds)}s` : minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** @param {Measure} measure @param {number | null} [value] */
function amount(measure, value) {
  if (value == null) return "unknown";
  if (measure === "cost_usd") return `$${value.toFixed(value > 0 && value < 0.1 ? 4 : 2)}`;
  return measure === "wall_seconds" ? duration(value) : compact(value);
}

/** As `amount`, with nothing rounded away. @param {Measure} measure @param {number | null} [value] */
function exactly(measure, value) {
  if (value == null || measure === "cost_usd") return amount(measure, value);
  return exact(value) + (measure === "wall_seconds" ? " s" : "");
}

/** @param {string} [agent] */
const who = (agent) => (agent ? (threadNames.get(agent) ?? agent) : "hcx");
/** @param {string} time */
const when = (time) => h("time", { dateTime: time, title: time }, calendar(new Date(time)));
/** @param {string} state */
const badge = (state) => el("span", `badge ${TONES[state] ?? ""}`, state);
/** Its state, unless that would hide why it is not moving. @param {TaskRow} task */
function taskBadge({ state, failed_check, is_out_of_budget, is_halted }) {
  const isStopped = is_out_of_budget && ["ready", "leased", "running", "blocked"].includes(state);
  return badge(failed_check ? "check failed" : isStopped ? "out of budget" : is_halted ? "halted" : state);
}
/** @param {string} title @param {Children[]} advice */
const empty = (title, ...advice) => el("div", "empty", el("strong", "", title), el("p", "", ...advice));
/** @param {string} text */
const code = (text) => el("code", "", text);
/** @param {string} title @param {Children[]} content */
const section = (title, ...content) => el("section", "", el("h2", "", title), ...content);
/** @param {string[]} [items] */
const bullets = (items) => items && el("ul", "", items.map((item) => el("li", "text", item)));
/** @param {Error} [error] */
function alarm(error) {
  const [message, log] = error?.message.split(/ The end of its output, as data:\n([^]*)/) ?? [];
  return error && h("div", { class: "notice bad", role: "alert" }, message, log && h(Log, { text: log }));
}

const projectName = () => h("p", { class: "project dim", title: "Project" }, currentRoute().project);
/** @param {string} title @param {Children[]} content */
const page = (title, ...content) => el("div", "page", el("header", "", projectName(), el("h1", "", title)), el("div", "scroll", ...content));

/**
 * In a narrow window each row becomes a block, and each cell is labelled with its head.
 * @param {string[]} heads @param {Children[][]} rows
 * @param {(string | number)[]} [keys] Rows with controls need these, so that the focus stays with its row when others arrive.
 */
function table(heads, rows, keys = []) {
  const body = rows.map((row, at) => h("tr", { key: keys[at] }, row.map((cell, column) => h("td", { "data-head": heads[column] }, el("div", "", cell)))));
  return el("div", "card", el("table", "", el("thead", "", el("tr", "", heads.map((head) => el("th", "", head)))), el("tbody", "", body)));
}

/**
 * @template T
 * @param {Live<T>} live @param {(data: T) => Children} draw
 */
const loaded = ({ data, error }, draw) => (data ? draw(data) : (alarm(error) ?? el("p", "empty", "Loading…")));

/** For a list that is newest first. One row more than is shown is asked for, which tells whether there are older ones. */
function usePaging(rows = 100) {
  const [count, setCount] = useState(rows);
  return {
    limit: count + 1,
    /** @template T @param {T[]} all */
    shown: (all) => all.slice(0, count),
    /** @param {unknown[]} all */
    more: (all) => all.length > count && el("p", "dim", `These are the newest ${exact(count)}. `, button("Show older ones", () => setCount(count * 2))),
  };
}

/**
 * Keeps rows in the order in which they were first seen, so that a new one never moves the one that is about to be pressed.
 * @template T
 * @param {T[]} rows @param {(row: T) => string} keyOf
 */
function useSteadyOrder(rows, keyOf) {
  const [places] = useState(() => /** @type {Map<string, number>} */ (new Map()));
  for (const key of rows.map(keyOf)) if (!places.has(key)) places.set(key, places.size);
  return rows.toSorted((a, b) => (places.get(keyOf(a)) ?? 0) - (places.get(keyOf(b)) ?? 0));
}

/** Whether something has just come to where it is, so that a click may be meant for what was there before. @param {string} place */
function useHasJustMoved(place) {
  const [restingAt, setRestingAt] = useState(/** @type {string | undefined} */ (undefined));
  useEffect(() => {
    const timer = setTimeout(() => setRestingAt(place), 700);
    return () => clearTimeout(timer);
  }, [place]);
  return restingAt !== place;
}

/** A search box whose text is kept in the address. @param {{ route: Route, label: string }} props */
function Filter({ route, label }) {
  const box = useRef(/** @type {HTMLInputElement | null} */ (null));
  // The address lags behind the keys, so it is not copied into a box that is being typed in.
  useLayoutEffect(() => void (box.current && box.current !== document.activeElement && (box.current.value = route.filter)), [route.filter]);
  const onInput = () => amendRoute({ filter: box.current?.value });
  return h("input", { type: "search", ref: box, placeholder: `${label}  ( / )`, "aria-label": label, onInput });
}

/** @param {Measure} measure @param {Budget} used @param {Budget} limit */
function meter(measure, used, limit, write = amount) {
  const [spent, most] = [used[measure] ?? undefined, limit[measure] ?? undefined];
  const share = most === undefined || spent === undefined ? 0 : most === 0 ? 1 : Math.min(1, spent / most);
  const tone = share >= 1 ? "bad" : share >= 0.8 ? "warn" : "busy";
  const label = { role: "meter", "aria-label": MEASURES[measure], "aria-valuenow": Math.round(share * 100) };
  const title = exactly(measure, spent) + (most === undefined ? "" : ` of ${exactly(measure, most)}`);
  return h("span", { class: "meter", title },
    el("span", "", el("b", "", write(measure, spent)), most !== undefined && ` / ${write(measure, most)}`),
    most !== undefined && h("span", { class: "bar", ...label }, h("i", { class: tone, style: { width: `${share * 100}%` } })));
}

const ROW_PX = 38;

/** How far each list was scrolled, for when Back returns to it. @type {Map<string, number>} */
const scrolledTo = new Map();

/** Draws only the rows in view. @param {{ count: number, row: (index: number) => Children, reveal?: number, attributes: object }} props */
function Rows({ count, row, reveal = -1, attributes }) {
  const box = useRef(/** @type {HTMLDivElement | null} */ (null));
  const place = link({ ...currentRoute(), task: "" });
  const [top, setTop] = useState(scrolledTo.get(place) ?? 0);
  const revealed = useRef(scrolledTo.has(place) && !currentRoute().task ? reveal : -1);
  scrolledTo.set(place, top);
  useLayoutEffect(() => box.current?.scrollTo(0, top), []);
  useLayoutEffect(() => {
    const it = box.current;
    if (it && reveal >= 0 && reveal !== revealed.current) it.scrollTop = Math.min(reveal * ROW_PX, Math.max(it.scrollTop, (reveal + 1) * ROW_PX - it.clientHeight));
    revealed.current = reveal;
  }, [reveal]);
  const first = Math.max(0, Math.min(Math.floor(top / ROW_PX), count) - 8);
  const shown = Math.min(count - first, Math.ceil(screen.height / ROW_PX) + 16);
  return h("div", { class: "rows", ref: box, tabIndex: 0, onScroll: () => setTop(box.current?.scrollTop ?? 0), ...attributes },
    h("div", { role: "none", style: { height: `${count * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` } },
      Array.from({ length: shown }, (_, index) => row(first + index))));
}
