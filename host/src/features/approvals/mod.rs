//! What follows once a policy has left a request to a person. [`super::gates::asking`] records the request.

pub mod answers;
pub mod edits;
pub mod hooks;
