//! Drives the built `hcx` as its users do: by command line, MCP, hook events and real Codex.

mod access;
mod bounds;
mod bus;
mod checks;
mod codex;
mod concurrency;
mod dashboard;
mod durability;
mod faults;
mod handoffs;
mod hooks;
mod inputs;
mod ledger;
mod mcp;
mod memory;
mod metering;
mod people;
mod policies;
mod released;
mod retrieval;
mod setup;
mod support;
mod team;
mod team_faults;
mod upkeep;
mod workshop;
