// The server's operations, and how each view stays live.
const { h, render, Fragment } = preact;
const { useEffect, useLayoutEffect, useMemo, useRef, useState } = preactHooks;

const POLL_MS = 500;
/** Clocks and presence move without a write. */
const REFRESH_MS = 5000;

// The token leaves the address bar at once, and lasts as long as the tab.
const linked = new URLSearchParams(location.search).get("token");
if (linked) {
  sessionStorage.setItem("token", linked);
  history.replaceState(null, "", location.pathname + location.hash);
}

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @template {keyof Replies} Name
 * @param {Name} name @param {object} args @returns {Promise<Replies[Name]>}
 */
async function call(name, args) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token") ?? "")}` },
    body: JSON.stringify({ scope: sessionStorage.getItem("scope"), arguments: args }),
  }).catch(() => Promise.reject(new Refusal(0, "The server does not answer.")));
  const reply = await response.json().catch(() => ({ error: { message: `The server answered ${response.status}.`, hint: "" } }));
  if (reply.error) throw new Refusal(response.status, `${reply.error.message} ${reply.error.hint}`);
  return reply;
}

/** @type {Set<() => Promise<void>>} */
const watchers = new Set();
const refresh = () => Promise.all([...watchers].map((load) => load()));

/**
 * The reply to an operation, asked again whenever the ledger changes.
 * @template {keyof Replies} Name
 * @param {Name} name @param {object} args @returns {{ data?: Replies[Name], error?: Error }}
 */
function useLive(name, args) {
  const key = JSON.stringify([name, args]);
  const [state, setState] = useState(/** @type {{ key: string, data?: Replies[Name], error?: Error }} */ ({ key }));
  useEffect(() => {
    let latest = 0;
    const load = async () => {
      const own = ++latest;
      const next = await call(name, args).then((data) => ({ data, error: undefined }), (error) => ({ error }));
      if (own === latest) setState((before) => ({ ...(before.key === key && before), key, ...next }));
    };
    watchers.add(load);
    load();
    return () => {
      latest = NaN;
      watchers.delete(load);
    };
  }, [key]);
  return state.key === key ? state : {};
}

/** Never ends. @param {(place: Place | Refusal) => void} tell */
async function watchLedger(tell) {
  for (let seen = "", refreshed = Date.now(); ; ) {
    const started = Date.now();
    if (!document.hidden) {
      const place = await call("about", {}).catch((/** @type {Refusal} */ refusal) => refusal);
      if (place instanceof Refusal || place.stamp !== seen || started - refreshed > REFRESH_MS) {
        tell(place);
        [seen, refreshed] = [place instanceof Refusal ? "" : place.stamp, started];
        if (!(place instanceof Refusal)) await refresh();
      }
    }
    // A large mission is asked for less often, so that watching never crowds out the agents.
    await new Promise((resume) => setTimeout(resume, Math.max(POLL_MS, Date.now() - started)));
  }
}
