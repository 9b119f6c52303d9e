//! Runs policy components. This is the only module that knows wasmtime.

mod cache;
mod component;
mod sandbox;
mod set;
pub mod v1;

pub use cache::{compile_built_ins, is_compiled, preload};
pub use component::{Opinion, Policy};
pub use set::{Occasion, Policies, Ruling, Warning};
pub use v1::{Facts, Gate, Request};
