// Scenes in which the person settles what needs them.
const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { hcx, hook } = require("./hcx.cjs");

const hasTitle = (page, pattern) => page.waitForFunction((source) => new RegExp(source).test(document.title), pattern.source);

module.exports = {
  async request(_page, { see, press, open }) {
    await open("Inbox");
    await see("t1_api wants to edit migrations/2.sql");
    await see("+one");
    await press("Approve once");
    await see("+two");
  },

  async approve(page, { see, press, open }) {
    await hasTitle(page, /^\(1\) /);
    assert.equal(await page.locator(".pages a .badge").innerText(), "1");
    await open("Inbox");
    await see("migrations/2.sql needs a person.");
    await page.getByRole("link", { name: "Open t1" }).click();
    await see("Result, from t1_api");
    await page.locator("summary", { hasText: "Diff" }).click();
    await see("+DROP TABLE users");
    await open("Inbox");
    await press("Approve…");
    await press("Approve");
    await see("Nothing needs you");
    await hasTitle(page, /^[^(]/);
  },

  async answer(page, { see, press, open, openMission }) {
    await openMission();
    await press("Resume");
    await page.getByRole("button", { name: "Pause" }).waitFor();
    await open("Inbox");
    await see("It goes on only once you resume its session");
    await page.getByLabel("Your answer for t1").fill("Use a cursor");
    await press("Send");
    await see("Nothing needs you");
  },

async raise(page, { see, press, open, given: token }) {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
    await open("Limits");
    await see("Halted threads");
    await see("t1_api");
    await open("Inbox");
    await see("Halted: t1_api");
    await press("Raise…");
    assert.notEqual(await page.locator("[name=tokens]").inputValue(), "4000");
    await page.locator("[name=tokens]").fill("5M");
    await press("Save");
    await see("Nothing needs you");
    await page.locator(".missions .badge", { hasText: "completed" }).waitFor();

    await open("Limits");
    await see("/ 5,000,000");
    hcx("release");
    await press("End the release");
    await page.getByText("No thread is halted until").waitFor({ state: "detached" });
  },

  async press(page, { see, press, open, openMission, given: laterPrompt }) {
    await openMission();
    await see("1,234,567 used");
    await press("Change budget");
    for (const [name, typed, said] of [["tokens", "lots", "must be a whole number, such as"], ["tokens", "5", "so the work stops"], ["cost_usd", "3", "so the work stops"]]) {
      await page.locator(`[name=${name}]`).fill(typed);
      await page.keyboard.press("Enter");
      await see(said);
    }
    await page.locator("[name=cost_usd]").fill("");
    await page.locator("[name=tokens]").fill("5M");
    await page.keyboard.press("Enter");
    await page.locator("dialog").waitFor({ state: "detached" });
    assert.deepEqual(hcx("mission", "budget").limit, { tokens: 5_000_000 });

    // The second click of each pair comes after the page has changed under the pointer.
    const slowDoubleClick = async (target, changed) => {
      await target.click();
      await changed();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
    };
    await slowDoubleClick(page.getByRole("button", { name: "Pause" }), () => see("Resume"));
    await open("Memory");
    const accept = (text) => page.getByRole("row", { name: text }).getByRole("button", { name: "Accept" });
    await slowDoubleClick(accept("goto"), () => see("k3@2"));

    await accept("eval").click({ trial: true });
    await accept("eval").focus();
    const before = await accept("eval").boundingBox();
    hook(laterPrompt);
    await see("Never use sudo");
    assert.equal((await accept("eval").boundingBox()).y, before.y);
    await page.keyboard.press("Enter");
    await see("k2@2");
  },

  async truth(page, { see, press, open, openMission, given: markup }) {
    await openMission();
    await see("check failed");
    await see("out of budget");
    await open("timeline");
    const spans = (task) => page.locator(".lane", { hasText: task }).locator(".span").evaluateAll((all) => all.map((it) => /: (.*),/.exec(it.title)[1]));
    await see("t1_asks");
    assert.deepEqual([await spans("asks"), await spans("fails")], [["worked", "blocked"], ["rejected", "submitted"]]);

    await page.locator(".lane", { hasText: "fails" }).click();
    const attempt = page.locator("section", { hasText: "Attempt 1 changed" });
    await attempt.locator("summary").click();
    await see("+the first try");
    assert.ok(!(await attempt.innerText()).includes("second try"));
    const check = page.locator("details", { hasText: "failed test" });
    await check.locator("summary").click();
    const lastLine = check.locator("pre .bad.bold", { hasText: "the last line" });
    await lastLine.waitFor();
    assert.ok(await check.locator("pre").evaluate((it) => it.scrollTop > 0 && !it.textContent.includes("\x1b")));
    const [download] = await Promise.all([page.waitForEvent("download"), check.getByRole("button", { name: "Download" }).click()]);
    assert.ok(readFileSync(await download.path(), "utf8").startsWith("1\n2\n"));
    await press("Reject…");
    await page.getByLabel("Reason").fill("Fix the test");
    await press("Reject");
    await see("Attempt 2, rejected by operator");

    await open("Inbox");
    await see(markup);
    await page.getByLabel("Your answer for t1").fill("A cursor");
    await page.getByRole("link", { name: "Open t1" }).click();
    await page.goBack();
    await press("Send");
    await page.getByText("has a question").waitFor({ state: "detached" });

    for (const width of [390, 1024]) {
      await page.setViewportSize({ width, height: 800 });
      await open("Policy denials");
      const path = page.locator("code", { hasText: "a-long-folder/end" });
      assert.ok((await path.boundingBox()).width > 140);
      await page.locator(".missions a").click();
      await see("has reached its limit on tokens");
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    }
  },
};
