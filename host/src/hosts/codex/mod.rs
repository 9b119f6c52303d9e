//! Everything that knows Codex's formats and how its program is run.

mod account;
mod app_server;
mod catalogue;
mod config_file;
pub mod doctor;
mod equip;
mod exec;
mod hook;
mod hooks_file;
mod host;
mod install;
mod meta;
mod patch;
mod permissions;
mod program;
mod running;
mod setup;
mod spawn;
pub mod stand_in;
mod transcript;
mod user_config;

pub use host::Codex;
