//! Sessions and their turns: the list of them, and the review when a turn ends.

pub mod review;
pub mod turns;
pub mod views;
