//! What follows once a policy has left a request to a person. [`super::gates::ask_person`] records the request.

pub mod answers;
pub mod edits;
pub mod hooks;
