// Changes the ledger from outside the browser.
const { execFileSync } = require("node:child_process");

const hcx = (...words) => JSON.parse(execFileSync("hcx", [...words, "--json"], { maxBuffer: 1 << 26 }));
const call = (agent, tool, args) => hcx("call", tool, JSON.stringify(args), "--as", agent);
const hook = (payload) => execFileSync("hcx", ["hook"], { input: payload });

module.exports = { hcx, call, hook };
