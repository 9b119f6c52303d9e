//! Claude Code: its hooks, transcripts, files and command line.

mod doctor;
mod entries;
mod guard;
mod hook;
mod host;
mod install;
mod notes;
mod print;
mod program;
mod settings;
mod transcript;
mod unlisted;

pub use host::Claude;
