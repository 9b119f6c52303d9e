//! Runs policy components. This is the only module that knows wasmtime.

mod cache;
mod sandbox;
mod set;
pub mod v1;

pub use set::{Policies, Policy, Ruling, Warning};
pub use v1::{Facts, Gate, Request};
