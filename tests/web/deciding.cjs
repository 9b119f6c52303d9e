// Scenes in which things change while the person decides.
const assert = require("node:assert/strict");
const { writeFileSync, rmSync } = require("node:fs");
const { hcx, call, freeze } = require("./hcx.cjs");

const task = (task_id) => call("sol", "task_get", { task_id });
function produce(task_id, summary, files) {
  call(`worker-${task_id}`, "task_claim", { task_id });
  for (const [path, text] of Object.entries(files)) writeFileSync(path, text);
  call(`worker-${task_id}`, "result_submit_candidate", { task_id, summary });
}


module.exports = {
  async stale(page, { see, press, link }) {
    const show = (id) => page.goto(`${link.split("/?")[0]}/#/m1/tasks/${id}`);
    const seeResult = (text) => page.locator("aside section").getByText(text).waitFor();
    await see("A mission");
    produce("t1", "The first result", { a: "1" });
    await show("t1");
    await press("Approve…");
    hcx("reject", "t1", "Again");
    await see("It has changed since you opened this");
    await press("Dismiss");

    produce("t1", "The second result", { a: "2" });
    await seeResult("The second result");
    await press("Approve…");
    await page.locator("dialog").getByText("The second result").waitFor();
    await freeze(page);
    hcx("reject", "t1", "Once more");
    produce("t1", "The third result", { a: "3", outside: "x" });
    await press("Approve");
    await see("t1 has changed since you saw it");
    await page.unrouteAll();
    await press("Back");

    // An edit that no snapshot has seen yet counts too.
    await seeResult("The third result");
    await press("Approve…");
    await see("These files are outside its writes");
    writeFileSync("a", "4");
    await page.getByRole("checkbox", { name: "outside" }).check();
    await press("Approve");
    await see("t1 has changed since you saw it");
    assert.equal(task("t1").state, "candidate");
    await press("Back");

    // Its replacement inherits the file, and the check is slow and fails.
    call("sol", "task_cancel", { task_id: "t1", reason: "Replaced" });
    call("sol", "task_allocate", { tasks: [{ name: "again", role: "terra", objective: "x", writes: ["a"] }] });
    call("sol", "task_supersede", { task_id: "t1", replacement_task_id: "t3", reason: "Replaced" });
    produce("t3", "The replacement", { a: "broken" });
    await show("t3");
    await see("Whole diff");
    await press("Approve…");
    await press("Approve");
    const log = page.locator("dialog pre");
    await log.locator(".bad", { hasText: "FAILED here" }).waitFor();
    const shown = await page.locator("dialog").textContent();
    assert.deepEqual(["\u001b", "result_verify", "as data"].filter((it) => shown.includes(it)), []);
    assert.ok(await log.evaluate((it) => it.scrollTop > 0 && it.scrollTop + it.clientHeight < it.scrollHeight));
    await press("Back");
    hcx("reject", "t3", "Mend it");
    produce("t3", "Mended", { a: "slow" });
    await seeResult("Mended");
    await press("Approve…");
    await page.getByRole("checkbox", { name: "outside" }).check();
    writeFileSync("../busy", "");
    await press("Approve");
    await see("Working…");
    await page.goBack();
    await page.locator("dialog").waitFor({ state: "detached" });
    rmSync("../busy");
    await page.getByRole("log").getByText("Done.").waitFor();
    assert.equal(task("t3").state, "committed");

    call("worker-t2", "task_claim", { task_id: "t2" });
    writeFileSync("b", "unfinished");
    call("sol", "task_cancel", { task_id: "t2", reason: "Dropped" });
    await show("t2");
    await page.locator("summary", { hasText: "Diff" }).click();
    await see("+unfinished");
  },

  async requests(page, { see, press, open, openMission }) {
    await openMission();
    await page.getByRole("treeitem", { name: "asks" }).getByText("waits for your approval").waitFor();
    await open("Inbox");
    await see("wants to edit patched and run 5 lines: `make deploy-1");
    await see("wants to run 2 lines: `echo harmless ⏎ make deploy-2`");
    const pending = () => hcx("inbox").items.filter((it) => it.kind === "approval");
    await page.getByRole("button", { name: "Approve once" }).first().click();
    await page.getByText("make deploy-1").first().waitFor({ state: "detached" });
    const next = await page.getByRole("button", { name: "Approve once" }).first().boundingBox();
    await page.mouse.click(next.x + 5, next.y + 5);
    await page.getByRole("button", { name: "Approve once" }).first().click({ trial: true });
    assert.equal(pending().length, 2);

    await freeze(page);
    hcx("reject", pending()[0].id, "No");
    await page.getByRole("button", { name: "Approve once" }).first().click();
    await see("someone else has settled it");
    await page.unrouteAll();
    await press("Dismiss");
    await open("Policy denials");
    for (const [number, outcome] of [[1, "approved"], [2, "rejected"], [3, "waiting"]]) {
      await page.getByRole("row", { name: `deploy-${number}` }).getByText(outcome, { exact: true }).waitFor();
    }
  },

  async drafts(page, { see, open }) {
    const ask = (reason) => call("worker", "task_block", { task_id: "t1", reason });
    call("worker", "task_claim", { task_id: "t1" });
    ask("Which port?");
    await open("Inbox");
    const answer = page.getByLabel("Your answer for t1");
    await answer.fill("Half of an ans");
    await page.reload();
    assert.equal(await answer.inputValue(), "Half of an ans");
    ask("Which host?");
    await see("Which host?");
    assert.equal(await answer.inputValue(), "");

    hcx("bus", "register", "--agent", "a");
    hcx("bus", "register", "--agent", "b");
    const { message_id } = hcx("bus", "send", "--from", "a", "--to", "b", "--type", "task", "--text", "Count them");
    hcx("bus", "poll", "--agent", "b", "--claim");
    hcx("bus", "reply", "--from", "b", "--message", message_id, "--text", "Seven");
    await open("Bus");
    await page.getByRole("row", { name: "Count them" }).getByText("Seven").waitFor();
  },

  async back(page, { see, press, link }) {
    await see("A mission");
    // The link is in the history once, behind a page that it did not replace.
    await page.evaluate((link) => (history.pushState(null, "", link), history.pushState(null, "", "/?later#/inbox")), link);
    await press("Sign out");
    await page.getByLabel("Token").waitFor();
    await page.goBack();
    await page.reload();
    await page.getByLabel("Token").waitFor();
  },

  async elsewhere(page, { see, press }) {
    await page.getByLabel("Project").first().selectOption("other");
    await page.getByRole("treeitem", { name: "theirs" }).click();
    await press("Approve…");
    await press("Approve");
    await see("the other project's check");
  },

  async scoped(page, { see, open, openMission }) {
    await openMission();
    await page.getByRole("treeitem").getByText("halted", { exact: true }).waitFor();
    await open("Inbox");
    await see("An operator settles it with");
    assert.equal(await page.getByRole("button", { name: /Raise|Release/ }).or(page.getByRole("link", { name: /Limits|spending$/ })).count(), 0);
  },
};
