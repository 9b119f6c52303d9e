// The server's operations, and how each view stays live.
const { h, render, Fragment } = preact;
const { useEffect, useLayoutEffect, useMemo, useRef, useState } = preactHooks;

const POLL_MS = 500;
/** A hidden tab only keeps the count in its title current. */
const HIDDEN_POLL_MS = 5000;
/** Clocks and presence move without a write. */
const REFRESH_MS = 5000;
/** After this long with no answer, the page no longer claims to be live. */
const SILENCE_MS = 5000;
/** An approval waits for checks, which is the longest that any operation takes. */
const GIVE_UP_MS = 120_000;

class Refusal extends Error {
  /** @param {number} status @param {string} message @param {string} [code] @param {string} [hint] */
  constructor(status, message, code, hint) {
    // The hint after a failed check tells an agent which tool to call.
    super(hint && code !== "check_failed" ? `${message} ${hint}` : message);
    this.status = status;
    this.code = code;
    /** Whether the server failed, as opposed to turning the request down. */
    this.isOutage = status === 0 || status >= 500;
  }
}

/** The readable name of each thread that a reply has mentioned. @type {Map<string, string>} */
const threadNames = new Map();

/**
 * @template {keyof Replies} Name
 * @param {Name} name @param {object} args @returns {Promise<Replies[Name]>}
 */
async function call(name, args, timeout = GIVE_UP_MS) {
  const token = heldToken();
  if (!token) throw new Refusal(401, "You are signed out.");
  const silent = () => Promise.reject(new Refusal(0, "The server does not answer."));
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { authorization: `Bearer ${encodeURIComponent(token)}` },
    body: JSON.stringify({ scope: currentRoute().project || null, arguments: args }),
    signal: AbortSignal.timeout(timeout),
  }).catch(silent);
  const reply = await response.json().catch(() => Promise.reject(new Refusal(0, `The server answered ${response.status}, with no reply.`)));
  if (reply.error) throw new Refusal(response.status, reply.error.message, reply.error.code, reply.error.hint);
  for (const [id, readable] of Object.entries(reply.names ?? {})) threadNames.set(id, readable);
  return reply;
}

/** One read that is repeated whenever the ledger changes. It never overlaps itself. */
class Watcher {
  isDue = true;
  hasFailed = false;
  /** Zero while no read is under way. */
  startedAt = 0;
  restsUntil = 0;

  /** @param {() => Promise<Refusal | undefined>} read @param {boolean} runsHidden */
  constructor(read, runsHidden) {
    this.read = read;
    this.runsHidden = runsHidden;
  }

  async run() {
    if (this.startedAt) return;
    this.isDue = false;
    this.startedAt = Date.now();
    this.hasFailed = (await this.read())?.isOutage ?? false;
    // A slow read rests for as long as it took, so that watching a large mission never crowds out the agents.
    this.restsUntil = 2 * Date.now() - this.startedAt;
    this.startedAt = 0;
  }

  poll() {
    const isWanted = (this.isDue || this.hasFailed) && (this.runsHidden || !document.hidden);
    if (isWanted && Date.now() >= this.restsUntil) this.run();
  }

  get isBehind() {
    return this.hasFailed || (this.startedAt > 0 && Date.now() - this.startedAt > SILENCE_MS);
  }
}

/** @type {Set<Watcher>} */
const watchers = new Set();

function refresh() {
  for (const watcher of watchers) {
    watcher.isDue = true;
    watcher.run();
  }
}

/**
 * The reply to an operation, asked again whenever the ledger changes. While a longer or a narrower list is fetched, the
 * last one stays, so that the page keeps its place.
 * @template {keyof Replies} Name
 * @param {Name} name @param {object} args @returns {Live<Replies[Name]>}
 */
function useLive(name, args, { runsHidden = false } = {}) {
  const subject = JSON.stringify([name, { ...args, limit: undefined, query: undefined }]);
  const [state, setState] = useState(/** @type {{ subject: string } & Live<Replies[Name]>} */ ({ subject }));
  useEffect(() => {
    const watcher = new Watcher(async () => {
      const next = await call(name, args).then((data) => ({ data, error: undefined }), (/** @type {Refusal} */ error) => ({ error }));
      if (watchers.has(watcher)) setState((before) => ({ ...(before.subject === subject && before), subject, ...next }));
      return next.error;
    }, runsHidden);
    watchers.add(watcher);
    watcher.run();
    return () => void watchers.delete(watcher);
  }, [name, JSON.stringify(args)]);
  return state.subject === subject ? state : {};
}

/** Never ends. @param {(news: { place?: Place, trouble?: Refusal }) => void} tell It is called when either changes. */
async function watchLedger(tell) {
  await findToken();
  let [stamp, refreshedAt, told, wasInTrouble] = ["", 0, "", false];
  for (;;) {
    const { place, refusal } = await call("about", {}, SILENCE_MS).then(
      (place) => ({ place, refusal: undefined }),
      (/** @type {Refusal} */ refusal) => ({ place: undefined, refusal }),
    );
    if (place && (place.stamp !== stamp || Date.now() - refreshedAt > REFRESH_MS)) {
      [stamp, refreshedAt] = [place.stamp, Date.now()];
      for (const watcher of watchers) watcher.isDue = true;
    }
    if (place) for (const watcher of watchers) watcher.poll();

    const isBehind = [...watchers].some((watcher) => watcher.isBehind);
    const trouble = refusal ?? (isBehind ? new Refusal(0, "Part of this page cannot be read.") : undefined);
    const news = JSON.stringify([{ ...place, stamp: "" }, trouble?.message]);
    if (news !== told) tell({ ...(place && { place }), trouble });
    if (wasInTrouble && !trouble) dispatchEvent(new Event("recovered"));
    [told, wasInTrouble] = [news, !!trouble];

    await new Promise((resume) => {
      setTimeout(resume, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
      document.onvisibilitychange = resume;
    });
  }
}
