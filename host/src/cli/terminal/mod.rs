//! What every command shares: who is at the shell, what they type, and what they are shown.

pub mod figures;
pub mod ids;
pub mod keyboard;
pub mod markdown;
pub mod names;
pub mod output;
pub mod paths;
pub mod shell;
