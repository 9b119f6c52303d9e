// Buttons and dialogs that write.

/** Tells of an outcome whose own place on the page has gone. It stays until it is dismissed. @param {string} subject @param {string | Error} outcome */
const announce = (subject, outcome) => dispatchEvent(new CustomEvent("outcome", { detail: { subject, outcome } }));

function Outcomes() {
  const [all, setAll] = useState(/** @type {{ subject: string, outcome: string | Error }[]} */ ([]));
  useLayoutEffect(() => addEventListener("outcome", (event) => setAll((before) => [...before, /** @type {CustomEvent} */ (event).detail])), []);
  return h("div", { class: "outcomes", role: "log" }, all.map((it) => el("div", "card item", el("strong", "text", it.subject),
    it.outcome instanceof Error ? alarm(it.outcome) : el("p", "text", it.outcome),
    el("div", "actions", button("Dismiss", () => setAll(all.filter((other) => other !== it)))))));
}

/** @param {{ warnings?: string[] }} reply */
const doneWith = (reply) => ["Done.", ...(reply.warnings ?? [])].join(" ");

/** Runs one write at a time, and keeps its refusal to show. @param {string} [subject] Names the write, should its outcome outlast its control. */
function useWrite(subject) {
  const isGone = useRef(false);
  /** What went wrong, or was warned of. */
  const news = useRef(/** @type {string | Error | undefined} */ (undefined));
  useLayoutEffect(() => () => {
    isGone.current = true;
    if (subject && news.current) announce(subject, news.current);
  }, []);
  const [error, setError] = useState(/** @type {Refusal | undefined} */ (undefined));
  const [isBusy, setBusy] = useState(false);
  // State reaches a handler only after the next render, and a second press can come before that.
  const isRunning = useRef(false);
  useEffect(() => {
    const forgetOutage = () => setError((before) => (before?.isOutage ? undefined : before));
    addEventListener("recovered", forgetOutage);
    return () => removeEventListener("recovered", forgetOutage);
  }, []);
  /** @template T @param {() => Promise<T>} work @returns {Promise<T | undefined>} Undefined if it was not done. */
  const write = async (work) => {
    if (isRunning.current) return undefined;
    isRunning.current = true;
    setBusy(true);
    setError(undefined);
    news.current = undefined;
    const reply = await work().catch((/** @type {Refusal} */ refusal) => void setError((news.current = refusal)));
    const { warnings } = Object(reply);
    if (warnings) news.current = doneWith({ warnings });
    if (subject && isGone.current) announce(subject, news.current ?? doneWith({}));
    isRunning.current = false;
    setBusy(false);
    refresh();
    return reply;
  };
  return { write, error, isBusy, isRunning, news };
}

// The first click of a double-click changes the page, and the second would land on whatever took that button's place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
// A key that is held down would press a button again and again.
addEventListener("keydown", (event) => event.repeat && event.target instanceof HTMLButtonElement && event.key === "Enter" && event.preventDefault());

/** @param {string} label @param {() => unknown} onClick */
const button = (label, onClick, className = "", disabled = false) => h("button", { type: "button", class: className || undefined, onClick, disabled }, label);

/**
 * It stays open to show a refusal, or the warnings that came with a success. `seen` names what it decides about: `submit` gets the one
 * that it opened with, and a later one makes it void.
 * @param {{ title: string, action: string, seen?: string, submit: (form: FormData, seen?: string) => Promise<{ warnings?: string[] | null }>,
 *   close: () => void, children?: Children }} props
 */
function Dialog({ title, action, seen, submit, close, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const subject = title.replace("?", "");
  const { write, error, isBusy, isRunning, news } = useWrite(subject);
  const [warnings, setWarnings] = useState(/** @type {string[]} */ ([]));
  const [seenAtFirst] = useState(seen);
  const isVoid = seen !== seenAtFirst && !isBusy && warnings.length === 0;
  /** Whether its outcome is known, or the person has closed it. */
  const isOver = useRef(false);
  const voidNotice = "It has changed since you opened this, so nothing was decided. Look at it again.";
  useLayoutEffect(() => {
    const address = location.hash;
    dialog.current?.showModal();
    return () => void (seen && !isOver.current && !isRunning.current && address === location.hash && announce(subject, voidNotice));
  }, []);
  /** @param {SubmitEvent} event */
  const onSubmit = async (event) => {
    event.preventDefault();
    const reply = await write(() => submit(new FormData(/** @type {HTMLFormElement} */ (event.target)), seenAtFirst));
    isOver.current = true;
    setWarnings(reply?.warnings ?? []);
    if (reply && !reply.warnings) dialog.current?.close();
  };
  const onClose = () => {
    [isOver.current, news.current] = [true, undefined];
    close();
  };
  return h("dialog", { ref: dialog, onClose, "aria-label": title },
    h("form", { onSubmit }, el("h2", "", title), children, alarm(error),
      isVoid && !error && h("p", { class: "notice warn", role: "alert" }, voidNotice),
      warnings.length > 0 && h("p", { class: "notice warn text", role: "status" }, doneWith({ warnings })),
      el("div", "actions", button(warnings.length ? "Close" : "Back", () => dialog.current?.close()),
        h("button", { class: "primary", "aria-busy": isBusy, disabled: isVoid }, isBusy ? "Working…" : action))));
}

/** A button, and the dialog that it opens. @param {{ label: string, primary?: boolean, dialog: (close: () => void) => Children }} props */
function Opener({ label, primary, dialog }) {
  const [isOpen, setOpen] = useState(false);
  return h(Fragment, {}, button(label, () => setOpen(true), primary ? "primary" : ""), isOpen && dialog(() => setOpen(false)));
}

/** @param {Limit} limit @param {Partial<Record<Measure, string | null>>} budget */
function setBudget({ kind, id }, budget) {
  if (kind === "task") return call("task_set_budget", { task_id: id, budget });
  if (kind === "mission") return call("mission_set_budget", { mission_id: id, budget });
  // A day, a week or a month is named by the token whose it is.
  return call("limit_raise", { period: kind, id: kind === "session" ? id : id?.split("@")[1], budget });
}

/** Sends only the limits that were changed, as they were typed. @param {{ of: Limit, suggested: Item["suggested"], close: () => void }} props */
function BudgetDialog({ of, suggested, close }) {
  const isOfWork = ["mission", "task"].includes(of.kind);
  const measures = ALL_MEASURES.filter((it) => isOfWork || !["wall_seconds", "tool_calls"].includes(it));
  const [first] = useState(() => Object.fromEntries(measures.map((it) => [it, String(of.limit[it] ?? "")])));
  const saved = useRef(first);
  /** @param {FormData} form */
  const submit = async (form) => {
    // The page writes large numbers with commas, so a person may do the same.
    const typed = measures.map((it) => [it, String(form.get(it)).trim().replace(/,(?=\d{3}\b)/g, "")]);
    const changed = typed.filter(([it, text]) => text !== saved.current[it]);
    if (changed.length === 0) return {};
    const reply = await setBudget(of, Object.fromEntries(changed.map(([it, text]) => [it, text || null])));
    saved.current = Object.fromEntries(typed);
    return reply;
  };
  /** @type {Partial<Record<Measure, string>>} */
  const labels = { cost_usd: "Cost in USD", wall_seconds: "Time", children: isOfWork ? "Tasks" : "Sub-agents" };
  return h(Dialog, { title: `Budget of ${limitName(of)}`, action: "Save", submit, close },
    measures.map((it) => el("label", "field", labels[it] ?? MEASURES[it],
      h("input", { name: it, autocomplete: "off", placeholder: "no limit", defaultValue: suggested?.[it] ?? first[it] }),
      el("span", "dim", of.used[it] == null ? "has no price" : `${exactly(it, of.used[it])} used`))),
    el("p", "dim", "An amount may be written 5M or 500K", isOfWork ? ", and a time 90s, 30m or 2h." : "."));
}

/** @param {string} label @param {Limit} of @param {Item["suggested"]} [suggested] */
const budgetButton = (label, of, suggested) =>
  h(Opener, { label, primary: !!suggested, dialog: (close) => h(BudgetDialog, { of, suggested, close }) });
