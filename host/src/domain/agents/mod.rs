//! Who is calling, what they do and ask, and what they are told.

pub mod access;
pub mod agent;
pub mod approval;
pub mod bus;
pub mod decision;
pub mod hook;
pub mod said;
pub mod turns;
