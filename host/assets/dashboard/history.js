// Who ran when, and what it cost.

/** The tone of each kind of span. */
const SPAN_TONES = { "at work": "busy", worked: "past", submitted: "good", reviewing: "review", blocked: "warn", rejected: "bad", "ended without a result": "" };
const PALETTE = ["#4c7ef3", "#e08a1e", "#22a37a", "#b364d9", "#d9536b", "#3aa9c4", "#8a8f3c"];
const MAX_POINTS = 400;

/** @param {Span} span @returns {keyof typeof SPAN_TONES} */
function spanKind({ duty, ending, is_blocked, is_rejected }) {
  if (duty === "review") return "reviewing";
  if (is_rejected) return "rejected";
  if (is_blocked) return "blocked";
  if (!ending) return "at work";
  return ending === "result_submitted" ? "submitted" : ending === "task_blocked" ? "worked" : "ended without a result";
}

/** @param {{ mission: Mission, tasks: TaskRow[], route: Route }} props */
function TimelineView({ mission, tasks, route }) {
  const live = useLive("mission_timeline", { mission_id: mission.mission_id });
  const lanes = useMemo(() => {
    /** @type {Map<string, Span[]>} */
    const byTask = new Map();
    for (const span of live.data?.spans ?? []) byTask.set(span.task_id, [...(byTask.get(span.task_id) ?? []), span]);
    return flatten(tasks, new Set(), "").map((row) => ({ ...row, spans: byTask.get(row.task.task_id) ?? [] })).filter((lane) => lane.spans.length);
  }, [live.data, tasks]);

  return loaded(live, ({ from, to }) => {
    if (lanes.length === 0) return empty("Nobody has run yet", "Each agent gets a bar from the moment that it takes a task.");
    const percent = (/** @type {number} */ time) => `${(100 * time) / Math.max(1, to - from)}%`;
    /** @param {Span} span */
    const bar = (span) => {
      const length = (span.to ?? to) - span.from;
      const tone = SPAN_TONES[spanKind(span)];
      const title = `${who(span.agent)}: ${spanKind(span)}, ${duration(length / 1000)}`;
      return h("span", { class: `span ${tone}`, title, style: { left: percent(span.from - from), width: percent(length) } }, who(span.agent));
    };
    /** @param {number} index */
    const row = (index) => {
      const { task, depth, spans } = lanes[index];
      return h("a", { key: task.task_id, class: "row lane", href: link({ ...route, task: task.task_id }) },
        h("span", { style: { paddingLeft: `${depth * 20}px` } }, el("span", "id", task.task_id), task.name), el("span", "track", spans.map(bar)));
    };
    return el("div", "card fill",
      el("div", "row lane head", el("span", "", "Task"), el("span", "axis", [0, 1, 2, 3].map((quarter) => el("span", "", clock(from + ((to - from) * quarter) / 4))))),
      h(Rows, { count: lanes.length, row, attributes: { "aria-label": "Timeline", role: "group" } }),
      el("div", "legend", Object.entries(SPAN_TONES).map(([label, tone]) => el("span", `badge ${tone}`, label))));
  });
}

/**
 * Running totals, one series per role or model.
 * @param {Timeline} timeline @param {"role" | "model"} by @param {Measure} measure
 */
function runningTotals({ from, to, spending }, by, measure) {
  const names = [...new Set(spending.map((it) => it[by]))].sort();
  const end = Math.max(to, spending.at(-1)?.at ?? to, from + 1000);
  const times = Array.from({ length: MAX_POINTS + 1 }, (_, index) => (from + ((end - from) * index) / MAX_POINTS) / 1000);
  const series = names.map(() => times.map(() => 0));
  for (const it of spending) {
    const index = Math.max(1, Math.ceil(((it.at - from) / (end - from)) * MAX_POINTS));
    series[names.indexOf(it[by])][index] += measure === "tokens" ? it.tokens : it.cost_micro_usd / 1e6;
  }
  for (const values of series) for (let index = 1; index < values.length; index++) values[index] += values[index - 1];
  return { names, times, series };
}

/** @param {{ timeline: Timeline, by: "role" | "model", measure: Measure }} props */
function Chart({ timeline, by, measure }) {
  const box = useRef(/** @type {HTMLDivElement | null} */ (null));
  const plot = useRef(/** @type {import("uplot") | null} */ (null));
  const { names, times, series } = runningTotals(timeline, by, measure);
  useLayoutEffect(() => {
    const holder = box.current;
    if (!holder) return;
    const line = { stroke: "#8884", width: 1 };
    const axis = { stroke: () => getComputedStyle(holder).color, grid: line, ticks: line };
    const size = () => ({ width: holder.clientWidth, height: 240 });
    const chart = (plot.current = new uPlot({
      ...size(),
      cursor: { drag: { x: false } },
      axes: [{ ...axis, space: 90 }, { ...axis, size: 60, values: (_, ticks) => ticks.map((tick) => amount(measure, tick)) }],
      series: [{}, ...names.map((label, index) => ({
        label, stroke: PALETTE[index % PALETTE.length], width: 2, points: { show: false },
        value: (/** @type {unknown} */ _, /** @type {number | null} */ value) => (value === null ? "" : amount(measure, value)),
      }))],
    }, [times, ...series], holder));
    const resizing = new ResizeObserver(() => chart.setSize(size()));
    resizing.observe(holder);
    return () => (resizing.disconnect(), chart.destroy());
  }, [names.join("\n"), measure]);
  useEffect(() => plot.current?.setData([times, ...series]), [timeline]);
  return el("div", "card padded", h("div", { class: "chart dim", ref: box, role: "img", "aria-label": `${MEASURES[measure]} over time, by ${by}` }));
}

/** @param {{ mission: Mission }} props */
function SpendingView({ mission }) {
  const live = useLive("mission_timeline", { mission_id: mission.mission_id });
  const usage = useLive("usage", { mission_id: mission.mission_id }).data;
  const [measure, setMeasure] = useState(/** @type {Measure} */ ("tokens"));
  /** @param {string} title @param {Share[]} shares */
  const totals = (title, shares = []) => table([title, "Tokens", "Cached", "Tool calls", "Cost"],
    shares.map((it) => [it.name, exact(it.tokens), exact(it.cached_tokens), it.tool_calls, (it.is_estimate ? "~" : "") + amount("cost_usd", it.cost_usd)]));
  const choice = (/** @type {Measure} */ it) => h("button", { "aria-pressed": it === measure, onClick: () => setMeasure(it) }, MEASURES[it]);

  return loaded(live, (timeline) => timeline.spending.length === 0
    ? empty("Nothing has been spent", "Tokens are metered by hcx's hooks. If agents are at work, run ", code("hcx doctor"), ".")
    : el("div", "scroll",
      el("div", "actions", choice("tokens"), choice("cost_usd")),
      el("div", "columns",
        section("By role", h(Chart, { timeline, by: "role", measure }), totals("Role", usage?.by_role)),
        section("By model", h(Chart, { timeline, by: "model", measure }), totals("Model", usage?.by_model)))));
}
