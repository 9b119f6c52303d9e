//! Everything that knows Codex's formats and how its program is run.

pub mod app_server;
pub mod config_file;
pub mod exec;
mod hook;
pub mod hooks_file;
mod meta;
pub mod patch;
pub mod program;
mod spawn;
pub mod transcript;

pub use hook::{Answer, HookEvent, HookInput, MAX_CONTEXT_BYTES, ToolKind};
pub use meta::{TurnMeta, caller_of_shell, given_bus_name};
pub use spawn::{Protocol, Spawn, SpawnCall, task_named_in};
