// The address says what is shown, so that a link, Back and a reload all lead to the same place.

/** Reads an address such as `#/m1/tasks/t3?project=app&filter=blocked`. @returns {Route} */
function currentRoute() {
  const [path, query] = location.hash.split("?");
  const [, page = "", view = "tasks", task = ""] = path.split("/");
  const fields = new URLSearchParams(query);
  return { page, view, task, project: fields.get("project") ?? "", filter: fields.get("filter") ?? "" };
}

/** @param {Partial<Route>} route It is in the present project, unless it names another. */
function link({ page, view, task, filter, project = currentRoute().project }) {
  const path = [page, page && (task ? (view ?? "tasks") : view), task].filter(Boolean).join("/");
  const query = new URLSearchParams({ ...(project && { project }), ...(filter && { filter }) }).toString();
  return `#/${path}${query && `?${query}`}`;
}

/** Changes the address without adding a step to the history. @param {Partial<Route>} change */
const amendRoute = (change) => location.replace(link({ ...currentRoute(), ...change }));

function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useLayoutEffect(() => addEventListener("hashchange", () => setRoute(currentRoute())), []);
  return route;
}
