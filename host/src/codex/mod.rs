//! Everything that knows Codex's formats and how its program is run.

pub mod app_server;
pub mod catalogue;
pub mod config_file;
pub mod doctor;
pub mod exec;
mod hook;
pub mod hooks_file;
pub mod install;
mod meta;
mod patch;
mod permissions;
pub mod program;
pub mod running;
mod spawn;
pub mod stand_in;
pub mod transcript;

pub use hook::HookInput;
pub use meta::{TurnMeta, caller_of_shell, given_bus_name};
