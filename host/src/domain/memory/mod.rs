//! What a project remembers, and how it is found again.

pub mod fact;
pub mod handoff;
pub mod prompt;
pub mod vector;
pub mod words;
