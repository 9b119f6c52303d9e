//! Drives the built `hcx` as its users do: by command line, MCP, hook events and real Codex.

mod bus;
mod checks;
mod codex;
mod concurrency;
mod handoffs;
mod hooks;
mod inputs;
mod ledger;
mod mcp;
mod memory;
mod people;
mod policies;
mod retrieval;
mod setup;
mod support;
mod workshop;
