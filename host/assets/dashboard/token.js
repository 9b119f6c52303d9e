// The token. It is kept only while a tab is open, and open tabs share it.

const tabs = new BroadcastChannel("token");
/** Empty after a sign-out. */
const heldToken = () => sessionStorage.getItem("token");

/** @param {string | null} token Null signs out. */
function keepToken(token) {
  if (token === null) sessionStorage.clear();
  sessionStorage.setItem("token", token ?? "");
}

/** @param {string} typed A token, or the link that holds one. */
function signIn(typed) {
  const token = /[?&]token=([^&#\s]+)/.exec(typed)?.[1] ?? typed.trim();
  keepToken(token);
  location.reload();
}

function signOut() {
  keepToken(null);
  tabs.postMessage({ is: "signed out" });
  location.reload();
}

tabs.onmessage = (/** @type {MessageEvent<{ is: string, token?: string }>} */ { data }) => {
  if (data.is === "asking" && heldToken()) tabs.postMessage({ is: "sharing", token: heldToken() });
  if (data.is === "sharing" && !heldToken()) keepToken(data.token ?? null);
  if (data.is === "signed out") keepToken(null);
};

// A page that Back brings out of the browser's cache still shows what it was given before the sign-out.
addEventListener("pageshow", (event) => event.persisted && location.reload());

/** Takes the token out of the address bar, or else gives another tab a moment to share its own. */
async function findToken() {
  const linked = new URLSearchParams(location.search).get("token");
  // Back can lead to the link again, and must not undo a sign-out.
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (linked && (heldToken() !== "" || arrival?.type === "navigate")) keepToken(linked);
  history.replaceState(null, "", location.pathname + location.hash);
  if (heldToken()) return;
  tabs.postMessage({ is: "asking" });
  await new Promise((resume) => setTimeout(resume, 250));
}
