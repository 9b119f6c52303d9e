//! Drives the built `hcx` as its users do: by command line, MCP, hook events and real Codex.

mod checks;
mod codex;
mod concurrency;
mod hooks;
mod inputs;
mod ledger;
mod mcp;
mod people;
mod policies;
mod setup;
mod support;
mod workshop;
