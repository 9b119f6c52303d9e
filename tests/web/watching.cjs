// Scenes in which someone watches and steers a mission.
const assert = require("node:assert/strict");
const { hcx, call } = require("./hcx.cjs");

module.exports = {
  async steer(page, { see, press, openMission, given: markup }) {
    await see("Needs you");
    assert.ok(!page.url().includes("token"));
    call("sol", "mission_create", { objective: markup, budget: { tokens: 1000 } });
    await openMission();
    await see("No tasks yet");
    call("sol", "task_allocate", { tasks: [{ name: "api", role: "terra", objective: markup }, { name: "docs", role: "terra", objective: "x", depends_on: ["api"] }] });
    await see("waits for t1");
    call("worker", "task_claim", { task_id: "t1" });
    call("worker", "budget_report", { task_id: "t1", usage: { tokens: 1200 } });
    await see("the limit is reached, but with hooks off nothing stops the agents");

    await press("Change budget");
    await page.locator("[name=tokens]").fill("50000");
    await page.locator("[name=wall_seconds]").fill("30m");
    await page.keyboard.press("Enter");
    await see("/ 50K");
    assert.deepEqual(hcx("mission", "budget").limit, { tokens: 50000, wall_seconds: 1800 });
    assert.equal(hcx("mission", "budget", "--wall-seconds", "2h").limit.wall_seconds, 7200);
    await press("Pause");
    await press("Resume");
    await page.getByRole("button", { name: "Pause" }).waitFor();

    const { sha256 } = call("worker", "artifact_put", { text: `stored ${markup}` });
    call("worker", "result_submit_candidate", { task_id: "t1", summary: `said ${markup}`, artifacts: [sha256] });
    await page.getByRole("tree").focus();
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await page.locator("aside summary", { hasText: sha256.slice(0, 12) }).click();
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
    await press("Accept");
    await see("k1@2");

    await page.reload();
    await page.locator(".missions a").click();
    await press("Cancel…");
    await press("Cancel the mission");
    await page.locator("header .badge", { hasText: "cancelled" }).waitFor();
    assert.notEqual(await page.title(), "ran");
  },

  async large(page, { see, open }) {
    await see("/ 5000 tasks");
    await page.getByRole("tree").focus();
    await page.keyboard.press("End");
    await see("copy-4999");
    assert.ok((await page.getByRole("treeitem").count()) < 100);
    await page.getByRole("tree").evaluate((it) => it.scrollTo(0, 38 * 2000));
    await see("copy-2005");
    await open("Inbox");
    await see("Nothing needs you");
    await page.goBack();
    await see("copy-2005");
    await page.keyboard.press("/");
    await page.keyboard.type("copy-2345");
    await page.waitForFunction(() => document.querySelectorAll("[role=treeitem]").length === 1);
  },

  async visit(page, { see, given: token }) {
    await page.getByLabel("Token").fill("wrong");
    await page.keyboard.press("Enter");
    await see("unknown or revoked");
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
    await see("A mission");
    await page.getByRole("tree").waitFor();
    assert.equal(await page.getByRole("button", { name: "Pause" }).count(), 0);
    hcx("token", "revoke", "reader");
    await see("unknown or revoked");
  },
};
