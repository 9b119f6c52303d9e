//! Reads a shell line into the simple commands that it would run.
//!
//! It runs nothing, and so does not guess. Whatever only the shell can know is marked as unknown, and so is any part
//! that cannot be read.

mod discards;
mod script;
#[cfg(test)]
mod tests;
mod words;
mod wrappers;

pub use discards::may_discard_work;
pub use script::{Command, parse};
pub use words::Word;
