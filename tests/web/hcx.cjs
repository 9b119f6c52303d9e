// Changes the ledger from outside the browser.
const { execFileSync } = require("node:child_process");

const hcx = (...words) => JSON.parse(execFileSync("hcx", [...words, "--json"], { maxBuffer: 1 << 26 }));
const call = (agent, tool, args) => hcx("call", tool, JSON.stringify(args), "--as", agent);
const hook = (payload) => execFileSync("hcx", ["hook"], { input: payload });

/** Keeps the page from hearing of any change, as a slow network would. */
const freeze = (page) => page.route(/api\/(inbox_list|task_show|task_get|session_files)/, (route) => (route.request().postData().includes('"verb"') ? route.continue() : route.abort()));

module.exports = { hcx, call, hook, freeze };
