// A mission's tasks, as a tree that the keyboard can walk.

/**
 * The rows in view. A filter keeps its matches and all above them.
 * @param {TaskRow[]} tasks Parents come before their children. @param {Set<string>} folded @param {string} filter
 */
function flatten(tasks, folded, filter) {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  /** @type {Map<string | undefined, TaskRow[]>} */
  const children = new Map();
  for (const task of tasks.toReversed()) {
    const text = `${task.task_id} ${task.name} ${task.state} ${task.role} ${task.model} ${task.waits ?? ""}`.toLowerCase();
    if (!children.has(task.task_id) && !words.every((word) => text.includes(word))) continue;
    const siblings = children.get(task.parent_task_id) ?? [];
    siblings.push(task);
    children.set(task.parent_task_id, siblings);
  }
  const rows = [];
  const unvisited = (children.get(undefined) ?? []).map((task) => ({ task, depth: 0 }));
  for (let next; (next = unvisited.pop()); ) {
    const below = children.get(next.task.task_id);
    const open = below && (words.length > 0 || !folded.has(next.task.task_id));
    rows.push({ ...next, open });
    if (open) for (const task of below) unvisited.push({ task, depth: next.depth + 1 });
  }
  return rows;
}

/** @param {TaskRow} task */
function remark(task) {
  if (task.waiting_for) return task.waits;
  const after = task.depends_on.length > 0 && `after ${task.depends_on.join(", ")}`;
  return [task.waits, task.attempt > 1 && `attempt ${task.attempt}`, after, task.note ?? (task.holder && who(task.holder))].filter(Boolean).join(" · ");
}

/** How each tree was left, for when Back returns to it. @type {Map<string, { folded: Set<string>, cursor: string }>} */
const treePlaces = new Map();

/** @param {{ tasks: TaskRow[], route: Route }} props */
function TaskTree({ tasks, route }) {
  const { filter } = route;
  const tree = `${route.page} ${route.project}`;
  const [folded, setFolded] = useState(treePlaces.get(tree)?.folded ?? new Set());
  const [cursor, setCursor] = useState(route.task || (treePlaces.get(tree)?.cursor ?? ""));
  treePlaces.set(tree, { folded, cursor });
  useEffect(() => void (route.task && setCursor(route.task)), [route.task]);
  const rows = useMemo(() => flatten(tasks, folded, filter), [tasks, folded, filter]);
  if (tasks.length === 0) return empty("No tasks yet", "They appear here as the director allocates them.");

  const at = rows.findIndex((row) => row.task.task_id === cursor);
  /** @param {string} task */
  const show = (task) => (location.hash = link({ ...route, task }));
  /** @param {string} id */
  const toggle = (id) => setFolded(new Set(folded.delete(id) ? folded : folded.add(id)));
  /** @param {number} index */
  const move = (index) => {
    const id = rows[Math.max(0, Math.min(rows.length - 1, index))]?.task.task_id;
    if (id) setCursor(id);
    if (id && route.task) amendRoute({ task: id });
  };
  /** @type {Record<string, () => unknown>} */
  const keys = {
    ArrowDown: () => move(at + 1), j: () => move(at + 1), ArrowUp: () => move(at - 1), k: () => move(at - 1),
    PageDown: () => move(at + 15), PageUp: () => move(at - 15), Home: () => move(0), End: () => move(Infinity),
    ArrowRight: () => (rows[at]?.open === false ? toggle(cursor) : move(at + 1)),
    ArrowLeft: () => (rows[at]?.open ? toggle(cursor) : setCursor(rows[at]?.task.parent_task_id ?? cursor)),
    Enter: () => at >= 0 && show(cursor),
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };

  /** @param {number} index */
  const row = (index) => {
    const { task, depth, open } = rows[index];
    const id = task.task_id;
    const measure = ALL_MEASURES.find((it) => task.limit[it] !== undefined) ?? "tokens";
    const fold = (/** @type {Event} */ event) => open !== undefined && (event.stopPropagation(), toggle(id));
    const aria = { role: "treeitem", "aria-level": depth + 1, "aria-expanded": open, "aria-selected": index === at };
    return h("div", { key: id, id, class: "row task", onClick: () => show(id), ...aria },
      h("span", { style: { paddingLeft: `${depth * 20}px` } }, h("span", { class: "twist", onClick: fold }), el("span", "id", id), task.name),
      el("span", "", taskBadge(task)),
      el("span", `model ${task.actual_model ? "departs" : "dim"}`, task.actual_model ? `${task.actual_model}, not ${task.model}` : `${task.model} · ${task.effort}`),
      el("span", "use", meter(measure, task.used, task.limit), task.includes_subtasks && h("abbr", { class: "dim", title: "With its subtasks" }, "Σ")),
      h("span", { class: "note dim", title: remark(task) }, remark(task)));
  };
  const attributes = { role: "tree", "aria-label": "Tasks", "aria-activedescendant": at >= 0 ? cursor : undefined, onKeyDown };
  return el("div", "card fill",
    el("div", "row task head",
      h(Filter, { route, label: "Filter tasks" }),
      el("span", "", "State"), el("span", "model", "Model"), el("span", "use", "Used"), el("span", "note", "Note")),
    rows.length ? h(Rows, { count: rows.length, row, reveal: at, attributes }) : empty("No task matches", "The filter looks at ids, names, states, roles, models and what a task waits for."));
}
