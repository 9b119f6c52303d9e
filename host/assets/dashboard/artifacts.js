// Stored files, diffs and the output of checks.

/** Drawing more than this makes the page slow. The download has all of it. */
const SHOWN_BYTES = 256 << 10;
/** The terminal's colours 0 to 7, as tones of the theme. */
const ANSI_TONES = ["dim", "bad", "good", "warn", "busy", "review", "busy", ""];
const ESCAPES = /\x1b\[([0-9;:?]*)([@-~])|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[()]?./g;

/** @param {string} sha256 */
async function fetchArtifact(sha256) {
  const pieces = [];
  for (let /** @type {number | undefined} */ offset = 0; offset !== undefined; ) {
    /** @type {Replies["artifact_download"]} */
    const piece = await call("artifact_download", { sha256, offset });
    pieces.push(Uint8Array.from(atob(piece.base64 ?? ""), (char) => char.charCodeAt(0)));
    offset = piece.next_offset;
  }
  return new Blob(pieces);
}

/** Draws a terminal's colours, and drops its other escapes. @param {string} log */
function drawLog(log) {
  // A progress bar redraws its line, and only the last drawing stays.
  const text = log.split("\n").map((line) => line.replace(/\r+$/, "").split("\r").at(-1)).join("\n");
  const parts = [];
  let [from, tone, weight] = [0, "", ""];
  for (const match of text.matchAll(ESCAPES)) {
    parts.push(el("span", `${tone} ${weight}`, text.slice(from, match.index)));
    from = match.index + match[0].length;
    const codes = match[2] === "m" ? match[1].split(";").map(Number) : [];
    for (let code; (code = codes.shift()) !== undefined; ) {
      if (code === 0 || code === 39) tone = "";
      if (code === 0 || code === 22) weight = "";
      if (code === 1) weight = "bold";
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) tone = ANSI_TONES[code % 10];
      if (code !== 38 && code !== 48) continue;
      // An extended colour is an index, or three channels. The first sixteen indexes are the usual colours.
      const [index] = codes.shift() === 5 ? codes.splice(0, 1) : codes.splice(0, 3).map(() => Infinity);
      if (code === 38) tone = index < 16 ? ANSI_TONES[index % 8] : "";
    }
  }
  return [...parts, el("span", `${tone} ${weight}`, text.slice(from))];
}

/** A check's output, scrolled to its first failure, or else to its end. @param {{ text: string }} props */
function Log({ text }) {
  const box = useRef(/** @type {HTMLPreElement | null} */ (null));
  const drawn = useMemo(() => drawLog(text), [text]);
  useLayoutEffect(() => {
    const lines = box.current?.textContent?.split("\n") ?? [];
    const failure = lines.findIndex((line) => /\b(FAIL(ED|URES?)?|ERROR|\w*Error:|error(\[\w+\])?:|panicked|not ok|Traceback)|[✕✖✗]/.test(line));
    box.current?.scrollTo(0, box.current.scrollHeight * (failure < 0 ? 1 : Math.max(0, failure - 2) / lines.length));
  }, [text]);
  return h("pre", { tabIndex: 0, ref: box }, text ? drawn : "(empty)");
}

/** @param {string} diff */
function drawDiff(diff) {
  /** @type {Record<string, string>} */
  const tones = { "+": "good", "-": "bad", "@": "busy", " ": "" };
  return diff.split(/^/m).map((line) => el("span", /^(\+\+\+|---) /.test(line) ? "dim" : (tones[line[0]] ?? "dim"), line));
}

/** @param {Blob} blob @param {string} name */
function saveAs(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** Fetched when it is opened. Of a long log, only the end is shown. @param {{ sha256: string, label: Children, kind: ArtifactKind }} props */
function Artifact({ sha256, label, kind }) {
  const [content, setContent] = useState(/** @type {{ blob: Blob, text: string } | undefined} */ (undefined));
  const { write, error } = useWrite();
  const load = async () => {
    const blob = await fetchArtifact(sha256);
    setContent({ blob, text: await (kind === "log" ? blob.slice(-SHOWN_BYTES) : blob.slice(0, SHOWN_BYTES)).text() });
  };
  const drawn = useMemo(() => content?.text && (kind === "diff" ? drawDiff(content.text) : content.text), [content]);
  const isBinary = kind === "file" && content?.text.includes("\0");
  const shown = isBinary ? ", not text" : (content?.blob.size ?? 0) > SHOWN_BYTES ? `, of which the ${kind === "log" ? "end" : "start"} is shown` : "";
  return h("details", { onToggle: () => content ?? write(load) }, el("summary", "", label), alarm(error),
    content && !isBinary && (kind === "log" ? h(Log, { text: content.text }) : h("pre", { tabIndex: 0 }, drawn || "(empty)")),
    content
      ? el("div", "actions", el("span", "dim", `${exact(content.blob.size)} bytes${shown}`),
        button("Download", () => saveAs(content.blob, `${sha256.slice(0, 12)}${kind === "file" ? "" : `.${kind}`}`)))
      : button("Load it", () => write(load)));
}

/** @param {string} sha256 @param {Children} [label] @param {ArtifactKind} [kind] */
const artifact = (sha256, label = code(sha256.slice(0, 12)), kind = "file") => h(Artifact, { key: sha256, sha256, label, kind });
