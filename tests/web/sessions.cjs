// Scenes about ordinary sessions.
const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { hcx, freeze } = require("./hcx.cjs");

module.exports = {
  /** No pointer is used. */
  async keyboard(page, { see }) {
    const activate = async (name) => {
      const target = page.locator("a, button, summary").filter({ hasText: new RegExp(`^${name}\\d*$`) }).first();
      const nextKey = () => target.evaluate((it) => it !== document.activeElement
        && (document.activeElement.compareDocumentPosition(it) & Node.DOCUMENT_POSITION_FOLLOWING ? "Tab" : "Shift+Tab"));
      for (let presses = 0, key; (key = await nextKey()); presses++) {
        assert.ok(presses < 60, `Tab does not reach ${name}`);
        await page.keyboard.press(key);
      }
      await page.keyboard.press("Enter");
    };
    const confirm = async () => {
      await page.locator("dialog[open]").waitFor();
      await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      await page.locator("dialog").waitFor({ state: "detached" });
    };
    await see("Cost today");
    await see("Write the answer");
    assert.deepEqual(await page.locator("main h2").allTextContents(), ["Running", "Today"]);
    await activate("s1");
    await see("Check test failed");
    await activate("Diff");
    await see("+wrong");
    await activate("Undo…");
    await confirm();
    assert.equal(readFileSync("answer", "utf8"), "right\n");
    await activate("Redo…");
    await confirm();
    assert.equal(readFileSync("answer", "utf8"), "wrong\n");
    for (const [name, text] of [["Daily spending", "gpt-5.6-sol"], ["Limits", "s1"], ["Inbox", "Nothing needs you"], ["Policy denials", "No policy has objected"]]) {
      await activate(name);
      await see(text);
    }
  },

  async staleUndo(page, { see, press }) {
    await page.getByRole("link", { name: "s1", exact: true }).click();
    await page.getByRole("article", { name: "Turn 2" }).getByRole("button", { name: "Undo…" }).click();
    await freeze(page);
    hcx("undo");
    await press("Undo");
    await see("Turn 2 has changed since you saw it");
    assert.equal(readFileSync("answer", "utf8"), "right\n");
  },

  async everyToken(_page, { see, open }) {
    await open("Limits");
    await see("@laptop");
    await open("Daily spending");
    await see("By token");
    await see("laptop");
  },
};
