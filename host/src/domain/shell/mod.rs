//! Reads a shell line into the simple commands that it would run.
//!
//! It runs nothing, and so does not guess. Whatever only the shell can know is marked as unknown, and so is any part
//! that cannot be read.

mod script;
#[cfg(test)]
mod tests;
mod words;
mod wrappers;

pub use script::{Command, parse};
pub use words::Word;
