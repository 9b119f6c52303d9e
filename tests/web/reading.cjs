// Scenes about finding one's way: addresses, signing in, outages and long lists.
const assert = require("node:assert/strict");
const { call } = require("./hcx.cjs");

module.exports = {
  async navigate(page, { see, press, link }) {
    await see("of-first");
    await press("Change budget");
    call("another", "mission_create", { objective: "A later mission" });
    await see("A later mission");
    await see("Budget of m1");
    await press("Back");

    await page.getByLabel("Project").first().selectOption("second");
    await see("of-second");
    await page.getByLabel("Filter tasks").pressSequentially("of-sec");
    await page.getByRole("treeitem", { name: "other" }).waitFor({ state: "detached" });
    await page.reload();
    await see("of-second");
    assert.equal(await page.getByLabel("Filter tasks").inputValue(), "of-sec");

    const tab = await page.context().newPage();
    await tab.goto(page.url());
    await tab.getByText("of-second").waitFor();
    await page.bringToFront();
    await page.goBack();
    await see("of-first");

    await press("Sign out");
    await tab.getByLabel("Token").waitFor();
    await page.getByLabel("Token").waitFor();
    await page.getByLabel("Token").fill(link);
    await page.keyboard.press("Enter");
    await see("of-first");
  },

  async outage(page, { see, press, given: server }) {
    const status = (text) => page.locator(".brand [role=status]", { hasText: text }).waitFor();
    await see("A mission");
    process.kill(Number(server), "SIGSTOP");
    await status("offline");
    process.kill(Number(server), "SIGCONT");
    await status("live");

    await page.route("**/api/{status,mission_set_paused}", (route) => route.abort());
    await press("Pause");
    await see("The server does not answer");
    await status("offline");
    await page.unrouteAll();
    await status("live");
    await page.getByRole("alert").waitFor({ state: "detached" });
  },

  async lists(page, { see, press, open, given: agentsLink }) {
    await open("Memory");
    await see("These are the newest 100.");
    await page.getByRole("button", { name: "Show older ones" }).scrollIntoViewIfNeeded();
    const place = () => page.locator(".scroll").evaluate((it) => it.scrollTop);
    const before = await place();
    await press("Show older ones");
    await see("module number0");
    assert.ok(before > 0 && (await place()) >= before);
    await page.keyboard.press("/");
    await page.keyboard.type("NUMBER77");
    await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);

    await open("Handoffs");
    await see("How large is a page?");
    await see("Use a cursor");
    await press("Show older ones");
    await see("Handoff 1.");

    await open("Bus");
    await press("Show all");
    await see("its end");
    const visitor = await page.context().newPage();
    await visitor.goto(`${agentsLink}#/bus`);
    await visitor.getByText("An agent's token sees only").waitFor();
  },
};
