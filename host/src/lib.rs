//! A control plane for coding agents. The interfaces are the `hcx` command, its MCP tools and the
//! `hcx:policy` WIT package; this library only runs the command.

#![deny(unsafe_code)]

mod cli;
mod client;
mod config;
mod conventions;
mod domain;
mod embedding;
mod engine;
mod features;
mod hook;
mod hosts;
mod maintenance;
mod mcp;
mod os;
mod policy;
mod policy_dev;
mod protocol;
mod server;
mod store;
mod worker;

pub use cli::run;
pub use hook::exit_if_silent;
