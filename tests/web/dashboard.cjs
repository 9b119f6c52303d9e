// Uses the dashboard as an operator would, while `hcx` changes the ledger under it. `dashboard.rs` sets the scene.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { chromium } = require("playwright-core");

const [scene, link, markup] = process.argv.slice(2);
const hcx = (...words) => JSON.parse(execFileSync("hcx", [...words, "--json"], { maxBuffer: 1 << 26 }));
const call = (agent, tool, args) => hcx("call", tool, JSON.stringify(args), "--as", agent);

const scenes = {
  async steer(page, { see, press }) {
    await see("No missions in this project yet");
    assert.ok(!page.url().includes("token"));
    call("sol", "mission_create", { objective: markup, budget: { tokens: 1000 } });
    await see("No tasks yet");
    call("sol", "task_allocate", { tasks: [{ name: "api", role: "terra", objective: markup }, { name: "docs", role: "terra", objective: "x", depends_on: ["api"] }] });
    await see("waits for t1");
    call("worker", "task_claim", { task_id: "t1" });
    call("worker", "budget_report", { task_id: "t1", usage: { tokens: 1200 } });
    await see("the limit is reached");

    await press("Change budget");
    await page.locator("[name=tokens]").fill("50000");
    await page.keyboard.press("Enter");
    await see("/ 50K");
    assert.deepEqual(hcx("mission", "budget").limit, { tokens: 50000 });
    await press("Pause");
    await press("Resume");
    await page.getByRole("button", { name: "Pause" }).waitFor();

    const { sha256 } = call("worker", "artifact_put", { text: `stored ${markup}` });
    call("worker", "result_submit_candidate", { task_id: "t1", summary: `said ${markup}`, artifacts: [sha256] });
    await page.getByRole("tree").focus();
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await page.locator("aside summary").click();
    await see(`stored ${markup}`);
    await press("Change its budget");
    await page.locator("[name=tokens]").fill("9000");
    await press("Save");
    await see("/ 9K");
    await page.locator("dialog").waitFor({ state: "detached" });
    await page.keyboard.press("Escape");
    await page.locator("aside").waitFor({ state: "detached" });

    hcx("bus", "register", "--agent", "cli-a", "--label", markup);
    hcx("bus", "send", "--from", "cli-a", "--to", "cli-a", "--type", "message", "--text", `mailed ${markup}`);
    assert.throws(() => call("sol", "task_allocate", { tasks: [{ name: "x", role: "luna", objective: "x" }] }));
    for (const [name, text] of [["timeline", "worker"], ["spending", "By model"], ["Bus", `mailed ${markup}`], ["Policy denials", "may_spawn"], ["Memory", "Never use tabs"]]) {
      await page.getByRole("link", { name, exact: true }).click();
      await see(text);
      assert.equal(await page.locator("#app img, #app script").count(), 0);
    }
    await press("accept");
    await see("k1@2");

    await page.reload();
    await page.locator(".missions a").click();
    await press("Cancel…");
    await press("Cancel the mission");
    await page.locator("header .badge", { hasText: "cancelled" }).waitFor();
    assert.equal(await page.title(), "hcx");
  },

  async large(page, { see }) {
    await see("/ 5000 tasks");
    await page.getByRole("tree").focus();
    await page.keyboard.press("End");
    await see("copy-4999");
    assert.ok((await page.getByRole("treeitem").count()) < 100);
    await page.keyboard.press("/");
    await page.keyboard.type("copy-2345");
    await page.waitForFunction(() => document.querySelectorAll("[role=treeitem]").length === 1);
  },

  async visit(page, { see }) {
    await page.getByLabel("Token").fill("wrong");
    await page.keyboard.press("Enter");
    await see("unknown or revoked");
    await page.getByLabel("Token").fill(markup);
    await page.keyboard.press("Enter");
    await see("A mission");
    await page.getByRole("tree").waitFor();
    assert.equal(await page.getByRole("button", { name: "Pause" }).count(), 0);
    hcx("token", "revoke", "reader");
    await see("unknown or revoked");
  },
};

(async () => {
  const args = ["gpu", "quic", "background-networking", "component-update", "sync"].map((it) => `--disable-${it}`);
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: [...args, "--no-first-run"] });
  const [page, faults] = [await browser.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && !message.text().includes("401") && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(link).origin || faults.push(request.url()));
  await page.goto(link);
  await scenes[scene](page, {
    see: (text) => page.getByText(text).first().waitFor(),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
  });
  assert.deepEqual(faults, []);
  await browser.close();
})();
