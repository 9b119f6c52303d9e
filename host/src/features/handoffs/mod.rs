//! Handoffs: leaving work for another session, with the contracts and workstreams that it belongs to.

pub mod contracts;
pub mod hooks;
pub mod inspect;
pub mod notes;
pub mod workstreams;
