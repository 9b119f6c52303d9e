//! Claude Code: its hooks, transcripts, files and command line.

mod doctor;
mod entries;
mod install;
mod print;
mod program;
mod settings;
