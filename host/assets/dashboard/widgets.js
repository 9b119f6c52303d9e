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
  blocked: "warn", paused: "warn", warn: "warn", unread: "warn",
  failed: "bad", deny: "bad",
};
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }).format;
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }).format;

/** @param {number} seconds */
function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  return minutes < 1 ? `${Math.round(seconds)}s` : minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** @param {Measure} measure @param {number} [value] */
function amount(measure, value) {
  if (value === undefined) return "unknown";
  if (measure === "cost_usd") return `$${value.toFixed(value > 0 && value < 0.1 ? 4 : 2)}`;
  return measure === "wall_seconds" ? duration(value) : compact(value);
}

/** Thread ids that start together differ at the end. @param {string} [agent] */
const who = (agent) => agent?.replace(/^codex:(?:[0-9a-f]+-){4}/, "…").replace(/^codex:/, "") ?? "hcx";
/** @param {string} time */
const when = (time) => h("time", { dateTime: time, title: time }, calendar(new Date(time)));
/** @param {string} state */
const badge = (state) => el("span", `badge ${TONES[state] ?? ""}`, state);
/** @param {string} title @param {Children[]} advice */
const empty = (title, ...advice) => el("div", "empty", el("strong", "", title), el("p", "", ...advice));
/** @param {string} text */
const code = (text) => el("code", "", text);
/** @param {string} title @param {Children[]} content */
const section = (title, ...content) => el("section", "", el("h2", "", title), ...content);
/** @param {string[]} [items] */
const bullets = (items) => items && el("ul", "", items.map((item) => el("li", "", item)));
/** @param {Error} [error] */
const alarm = (error) => error && h("p", { class: "notice bad", role: "alert" }, error.message);

/** @param {string[]} heads @param {Children[][]} rows */
function table(heads, rows) {
  const body = rows.map((row) => el("tr", "", row.map((cell) => el("td", "", cell))));
  return el("div", "card", el("table", "", el("thead", "", el("tr", "", heads.map((head) => el("th", "", head)))), el("tbody", "", body)));
}

/**
 * @template T
 * @param {{ data?: T, error?: Error }} live @param {(data: T) => Children} draw
 */
const loaded = ({ data, error }, draw) => (data ? draw(data) : (alarm(error) ?? el("p", "empty", "Loading…")));

/** @param {Measure} measure @param {Budget} used @param {Budget} limit */
function meter(measure, used, limit) {
  const [spent, most] = [used[measure] ?? undefined, limit[measure] ?? undefined];
  const share = most === undefined || spent === undefined ? 0 : most === 0 ? 1 : Math.min(1, spent / most);
  const tone = share >= 1 ? "bad" : share >= 0.8 ? "warn" : "busy";
  const label = { role: "meter", "aria-label": MEASURES[measure], "aria-valuenow": Math.round(share * 100) };
  return el("span", "meter",
    el("span", "", el("b", "", amount(measure, spent)), most !== undefined && ` / ${amount(measure, most)}`),
    most !== undefined && h("span", { class: "bar", ...label }, h("i", { class: tone, style: { width: `${share * 100}%` } })));
}

/** Runs a write, and keeps its refusal to show. @returns {[(write: Promise<unknown>) => Promise<boolean>, Error | undefined]} */
function useWrite() {
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));
  /** @param {Promise<unknown>} write */
  const run = async (write) => {
    const refusal = await write.then(() => undefined, (cause) => cause);
    setError(refusal);
    refresh();
    return !refusal;
  };
  return [run, error];
}

/** @param {{ title: string, action: string, submit: (form: FormData) => Promise<unknown>, close: () => void, children?: Children }} props */
function Dialog({ title, action, submit, close, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const [write, error] = useWrite();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  /** @param {SubmitEvent} event */
  const onSubmit = async (event) => {
    event.preventDefault();
    if (await write(submit(new FormData(/** @type {HTMLFormElement} */ (event.target))))) dialog.current?.close();
  };
  return h("dialog", { ref: dialog, onClose: close, "aria-label": title },
    h("form", { onSubmit }, el("h2", "", title), children, alarm(error),
      el("div", "actions", h("button", { type: "button", onClick: () => dialog.current?.close() }, "Back"), el("button", "primary", action))));
}

/** Sends only the limits that were changed. @param {{ owner: Mission | TaskRow, close: () => void }} props */
function BudgetDialog({ owner, close }) {
  const [before] = useState(owner.limit);
  /** @param {FormData} form */
  const submit = (form) => {
    const typed = ALL_MEASURES.map((it) => /** @type {const} */ ([it, form.get(it) === "" ? null : Number(form.get(it))]));
    const budget = Object.fromEntries(typed.filter(([it, value]) => value !== (before[it] ?? null)));
    return "task_id" in owner
      ? call("task_set_budget", { task_id: owner.task_id, budget })
      : call("mission_set_budget", { mission_id: owner.mission_id, budget });
  };
  /** @type {Partial<Record<Measure, string>>} */
  const units = { cost_usd: " in USD", wall_seconds: " in seconds" };
  return h(Dialog, { title: `Budget of ${"task_id" in owner ? owner.task_id : owner.mission_id}`, action: "Save", submit, close },
    ALL_MEASURES.map((it) => el("label", "field", MEASURES[it] + (units[it] ?? ""),
      h("input", { name: it, type: "number", min: 0, step: it === "cost_usd" ? "any" : 1, placeholder: "no limit", defaultValue: before[it] }),
      el("span", "dim", owner.used[it] == null ? "has no price" : `${amount(it, owner.used[it])} used`))));
}

const ROW_PX = 38;

/** Draws only the rows in view. @param {{ count: number, row: (index: number) => Children, reveal?: number, attributes: object }} props */
function Rows({ count, row, reveal = -1, attributes }) {
  const box = useRef(/** @type {HTMLDivElement | null} */ (null));
  const [top, setTop] = useState(0);
  useLayoutEffect(() => {
    const it = box.current;
    if (it && reveal >= 0) it.scrollTop = Math.min(reveal * ROW_PX, Math.max(it.scrollTop, (reveal + 1) * ROW_PX - it.clientHeight));
  }, [reveal]);
  const first = Math.max(0, Math.min(Math.floor(top / ROW_PX), count) - 8);
  const shown = Math.min(count - first, Math.ceil(screen.height / ROW_PX) + 16);
  return h("div", { class: "rows", ref: box, tabIndex: 0, onScroll: () => setTop(box.current?.scrollTop ?? 0), ...attributes },
    h("div", { role: "none", style: { height: `${count * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` } },
      Array.from({ length: shown }, (_, index) => row(first + index))));
}

/** @param {Route} route */
const link = ({ page, view, task }) => `#/${[page, view, task].filter(Boolean).join("/")}`;
