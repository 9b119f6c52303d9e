// The frame around the pages: signing in, the project, the theme and the keys.

const THEMES = ["system", "light", "dark"];
/** A server answers for this scope until one is chosen. */
const NO_SCOPE = "default";

/** @returns {Route} */
function currentRoute() {
  const [, page = "", view = "tasks", task = ""] = location.hash.split("/");
  return { page, view, task };
}

/** @param {string} scope */
function enter(scope) {
  sessionStorage.setItem("scope", scope);
  location.reload();
}

function ThemeButton() {
  const [theme, setTheme] = useState(localStorage.getItem("theme") ?? THEMES[0]);
  useLayoutEffect(() => {
    localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
    refresh();
  }, [theme]);
  return h("button", { onClick: () => setTheme(THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]) }, `Theme: ${theme}`);
}

function SignIn() {
  /** @param {SubmitEvent} event */
  const onSubmit = (event) => {
    event.preventDefault();
    sessionStorage.clear();
    sessionStorage.setItem("token", String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")).trim());
    location.reload();
  };
  return h("form", { class: "card sign-in", onSubmit }, el("h1", "", "hcx"),
    sessionStorage.getItem("token") && alarm(new Error("That token is unknown or revoked.")),
    el("p", "dim", "Open the link that ", code("hcx ui"), " printed, or give a token from ", code("hcx token create"), "."),
    h("input", { name: "token", type: "password", "aria-label": "Token", placeholder: "Token", required: true, autofocus: true }),
    el("button", "primary", "Open"));
}

/** @param {{ place: Place, trouble?: Refusal }} props */
function Dashboard({ place, trouble }) {
  const [asked, setRoute] = useState(currentRoute);
  const [limit, more] = useLimit();
  const [list, scopes] = [useLive("mission_list", { limit }), useLive("scope_list", {}).data?.scopes ?? []];
  const missions = list.data?.missions ?? [];
  const route = { ...asked, page: asked.page || (missions[0]?.mission_id ?? "") };
  useEffect(() => {
    addEventListener("hashchange", () => setRoute(currentRoute()));
    addEventListener("keydown", (event) => {
      if (document.querySelector("dialog[open]") || event.target instanceof HTMLInputElement) return;
      if (event.key === "Escape" && currentRoute().task) location.hash = link({ ...currentRoute(), task: "" });
      const filter = event.key === "/" && document.querySelector("input");
      if (!filter) return;
      event.preventDefault();
      filter.focus();
    });
  }, []);
  useEffect(() => void (place.scope === NO_SCOPE && scopes[0] && !scopes.includes(NO_SCOPE) && enter(scopes[0])), [scopes[0]]);

  /** @param {string} page @param {Children[]} label */
  const entry = (page, ...label) => h("a", { key: page, href: `#/${page}`, "aria-current": page === route.page ? "page" : undefined }, ...label);
  /** @param {Event} event */
  const onChange = (event) => {
    location.hash = "";
    enter(/** @type {HTMLSelectElement} */ (event.target).value);
  };
  const access = place.token?.access ?? "operator";
  /** @type {Record<string, () => Children>} */
  const pages = {
    denials: () => h(DenialsPage, {}),
    bus: () => h(BusPage, {}),
    memory: () => h(MemoryPage, { writes: access !== "read-only" }),
    "": () => loaded(list, () => empty("No missions in this project yet", "Type ", code("$prism <mission>"), " in Codex, or try ", code("hcx demo --ui"), ".")),
  };
  return h(Fragment, {},
    h("nav", { class: "side", "aria-label": "Pages" },
      el("div", "brand", el("strong", "", "hcx"), h("span", { class: `badge ${trouble ? "bad" : "good"}`, role: "status" }, trouble ? "offline" : "live")),
      h("select", { "aria-label": "Project", title: place.scope, onChange },
        [...new Set([place.scope, ...scopes])].map((scope) => h("option", { key: scope, value: scope }, scope))),
      entry("denials", "Policy denials"),
      place.toolsets.includes("bus") && entry("bus", "Bus"),
      place.toolsets.includes("memory") && entry("memory", "Memory"),
      el("h2", "", "Missions"),
      el("div", "missions", missions.map((it) => entry(it.mission_id, el("span", "objective", it.objective), el("span", "id", it.mission_id), badge(it.state))), more(missions.length)),
      place.token && el("p", "dim", `${place.token.name}, ${access}`),
      h(ThemeButton, {})),
    el("main", "", alarm(trouble && new Error(`${trouble.message} This is the last that was seen.`)),
      Object.hasOwn(pages, route.page) ? pages[route.page]() : h(MissionPage, { key: route.page, route, steers: access === "operator" })));
}

function App() {
  const [{ place, trouble }, setState] = useState(/** @type {{ place?: Place, trouble?: Refusal }} */ ({}));
  useEffect(() => void watchLedger((news) => setState((before) => (news instanceof Refusal ? { ...before, trouble: news } : { place: news }))), []);
  // A new link may be for a token that does not reach the project last chosen.
  if (trouble?.status === 403 && sessionStorage.getItem("scope")) sessionStorage.removeItem("scope");
  if (trouble?.status === 401) return h(SignIn, {});
  return place ? h(Dashboard, { place, trouble }) : alarm(trouble);
}

render(h(App, {}), /** @type {HTMLElement} */ (document.getElementById("app")));
