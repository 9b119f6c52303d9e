//! The tools, over the Model Context Protocol.

mod framing;
mod handler;
mod stdio;

pub use handler::{Backend, IsCancelled, Reply, Server, blocking};
pub use stdio::serve_stdio;
