// Uses the dashboard as a person would, while `hcx` changes the ledger under it. The Rust tests set each scene.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { chromium } = require("playwright-core");

const [scene, link, given] = process.argv.slice(2);
const scenes = { ...require("./watching.cjs"), ...require("./settling.cjs"), ...require("./reading.cjs"), ...require("./deciding.cjs"), ...require("./sessions.cjs") };

(async () => {
  const args = ["gpu", "quic", "background-networking", "component-update", "sync"].map((it) => `--disable-${it}`);
  const find = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();
  const browser = await (process.env.TEST_BROWSER === "firefox"
    ? require("playwright-for-firefox").firefox.launch({ channel: "moz-firefox", executablePath: find("firefox-esr") })
    : chromium.launch({ executablePath: find("chromium"), args: [...args, "--no-first-run"] }));
  // The tests make their own certificate.
  const context = await browser.newContext({ ignoreHTTPSErrors: true, viewport: { width: 1440, height: 900 } });
  context.setDefaultTimeout(60_000);
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.message));
  // The browser logs every refused request, and the scenes provoke some.
  page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(page.url() === "about:blank" ? link : page.url()).origin || faults.push(request.url()));
  await page.goto(link);
  try {
    await scenes[scene](page, {
      link,
      given,
      see: (text) => page.getByText(text).locator("visible=true").first().waitFor(),
      press: (name) => page.getByRole("button", { name, exact: true }).click(),
      openMission: () => page.locator(".missions a").first().click(),
      open: (name) => page.locator(".pages a, .tabs a", { hasText: name }).click(),
    });
  } catch (error) {
    console.error(faults, await page.locator("body").innerText().then((text) => text.slice(0, 3000)));
    throw error;
  }
  assert.deepEqual(faults, []);
  await browser.close();
})();
