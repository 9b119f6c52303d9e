//! A control plane for Codex's sub-agents. The interfaces are the `hcx` command, its MCP tools and the
//! `hcx:policy` WIT package; this library only runs the command.

#![deny(unsafe_code)]

mod cli;
mod codex;
mod config;
mod domain;
mod hook;
mod install;
mod mcp;
mod ops;
mod os;
mod policy;
mod store;
mod web;
mod worker;
mod workshop;

pub use cli::run;
