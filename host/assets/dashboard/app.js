// The frame around the pages: signing in, the project, the theme and the keys.

const THEMES = ["system", "light", "dark"];
/** A server answers for this scope until one is chosen. */
const NO_SCOPE = "default";

function ThemeButton() {
  const [theme, setTheme] = useState(localStorage.getItem("theme") ?? THEMES[0]);
  useLayoutEffect(() => {
    localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
    refresh();
  }, [theme]);
  return button(`Theme: ${theme}`, () => setTheme(THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]));
}

function SignIn() {
  /** @param {SubmitEvent} event */
  const onSubmit = (event) => {
    event.preventDefault();
    signIn(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")));
  };
  return h("form", { class: "card sign-in", onSubmit }, el("h1", "", "hcx"),
    heldToken() && alarm(new Error("That token is unknown or revoked.")),
    el("p", "dim", "Paste the link that ", code("hcx ui"), " printed, or a token from ", code("hcx token create"), "."),
    h("input", { name: "token", type: "password", "aria-label": "Token", placeholder: "Link or token", required: true, autofocus: true }),
    el("button", "primary", "Open"));
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (document.querySelector("dialog[open]") || (event.target instanceof Element && event.target.matches("input, textarea"))) return;
  if (event.key === "Escape" && currentRoute().task) location.hash = link({ ...currentRoute(), task: "" });
  const filter = event.key === "/" && document.querySelector("input[type=search]");
  if (!(filter instanceof HTMLElement)) return;
  event.preventDefault();
  filter.focus();
}

/** One project. @param {{ route: Route, place: Place, scopes: string[], trouble?: Refusal }} props */
function Dashboard({ route, place, scopes, trouble }) {
  const { limit, shown, more } = usePaging();
  const list = useLive("mission_list", { limit });
  const inbox = useLive("inbox_list", {}, { runsHidden: true });
  const missions = list.data?.missions ?? [];
  const waiting = inbox.data ? inbox.data.items.length + inbox.data.more_candidates : 0;
  // A project with missions and no session opens on the newest. The page goes into the address, so that later work does not take it over.
  const hasSessions = useLive("session_list", { limit: 1 }).data?.sessions.length;
  const first = hasSessions === undefined ? undefined : hasSessions ? "sessions" : missions[0]?.mission_id;
  useLayoutEffect(() => void (!route.page && first && amendRoute({ page: first })), [route.page, first]);
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${route.project ? `${route.project.split("/").at(-1)} · ` : ""}hcx`;
    return () => void (document.title = "hcx");
  }, [waiting]);

  /** @param {string} page @param {Children[]} label */
  const entry = (page, ...label) => h("a", { key: page, href: link({ page }), "aria-current": page === route.page ? "page" : undefined }, ...label);
  /** @param {Event} event */
  const onChange = (event) => (location.hash = link({ project: /** @type {HTMLSelectElement} */ (event.target).value }));
  const access = place.token?.access ?? "operator";
  const [steers, seesAll] = [access === "operator", !place.token?.scope];
  const powers = { writes: access !== "read-only", steers, seesAll, administers: steers && seesAll, hasFiles: access !== "read-only" };
  const project = route.project || place.scope;
  /** @type {Record<string, () => Children>} */
  const pages = {
    sessions: () => h(SessionsPage, { powers, inbox }),
    spending: () => h(SpendingPage, {}),
    inbox: () => h(InboxPage, { inbox, powers, missions }),
    limits: () => h(LimitsPage, { steers: powers.administers }),
    denials: () => h(DenialsPage, {}),
    bus: () => h(BusPage, { token: place.token }),
    memory: () => h(MemoryPage, { route, writes: powers.writes }),
    handoffs: () => h(HandoffsPage, {}),
    "": () => list.data && hasSessions === 0 && !first && pages.sessions(),
  };
  const isOffline = !!trouble?.isOutage;
  return h(Fragment, {},
    h("nav", { class: "side", "aria-label": "Pages" },
      el("div", "brand", el("strong", "", "hcx"), h("span", { class: `badge ${isOffline ? "bad" : "good"}`, role: "status" }, isOffline ? "offline" : "live")),
      h("select", { "aria-label": "Project", title: project, value: project, onChange },
        [...new Set([...scopes, project])].map((scope) => h("option", { key: scope, value: scope }, scope))),
      el("div", "pages",
        entry("sessions", "Sessions"),
        entry("inbox", "Inbox", waiting > 0 && el("span", "badge warn", waiting)),
        seesAll && [entry("spending", "Daily spending"), entry("limits", "Limits")],
        entry("denials", "Policy denials"),
        place.toolsets.includes("bus") && entry("bus", "Bus"),
        place.toolsets.includes("memory") && [entry("memory", "Memory"), entry("handoffs", "Handoffs")]),
      missions.length > 0 && el("h2", "", "Missions"),
      el("div", "missions", shown(missions).map((it) => entry(it.mission_id, el("span", "objective", it.objective), el("span", "id", it.mission_id), badge(it.state))), more(missions)),
      el("div", "account", place.token && el("p", "dim", `${place.token.name}, ${access}`), h(ThemeButton, {}), button("Sign out", signOut))),
    el("main", "", alarm(isOffline ? new Error(`${trouble?.message} This is the last that was seen.`) : trouble),
      Object.hasOwn(pages, route.page) ? pages[route.page]()
        : /^s\d+$/.test(route.page) ? h(SessionPage, { key: route.page, session_id: route.page }) : h(MissionPage, { key: route.page, route, powers })));
}

/** Puts a project into the address before anything is shown, so that every link names one. @param {{ place: Place, trouble?: Refusal }} props */
function Projects({ place, trouble }) {
  const route = useRoute();
  const live = useLive("scope_list", {});
  const scopes = live.data?.scopes ?? [];
  const first = place.scope !== NO_SCOPE || scopes.includes(NO_SCOPE) ? place.scope : scopes[0];
  useLayoutEffect(() => void (!route.project && first && amendRoute({ project: first })), [route.project, first]);
  // A new server has no project until a client has worked in one.
  const isSettled = route.project || (live.data && !first);
  return isSettled ? h(Dashboard, { key: route.project, route, place, scopes, trouble }) : (alarm(trouble) ?? null);
}

function App() {
  const [{ place, trouble }, setState] = useState(/** @type {{ place?: Place, trouble?: Refusal }} */ ({}));
  useEffect(() => void watchLedger((news) => setState((before) => ({ ...before, ...news }))), []);
  if (trouble?.status === 401) return h(SignIn, {});
  if (place) return h(Fragment, {}, h(Projects, { place, trouble }), h(Outcomes, {}));
  // The link may be to a project that this token does not reach.
  return trouble ? el("div", "card sign-in", alarm(trouble), h("a", { href: "#/" }, "Go to your own project"), button("Sign out", signOut)) : null;
}

addEventListener("keydown", onKey);
render(h(App, {}), /** @type {HTMLElement} */ (document.getElementById("app")));
