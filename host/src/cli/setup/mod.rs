//! The commands that set hcx up, and show how it is set up.

pub mod config;
pub mod doctor;
mod first_check;
pub mod install;
pub mod scope;
