//! The commands that run a server.

pub mod serve;
pub mod token;
