//! Reads a shell line into the simple commands that it would run.
//!
//! It runs nothing, and so does not guess. Whatever only the shell can know is marked as unknown, and so is any part
//! that cannot be read.

mod discards;
mod place;
mod quoting;
mod script;
mod syntax;
#[cfg(test)]
mod tests;
mod variables;
mod words;
mod wrappers;

pub use discards::{deleted_recursively, may_discard_work};
pub use place::Place;
pub use script::{Command, parse};
pub use words::Word;
