//! The commands that watch and steer missions.

pub mod inbox;
pub mod inspect;
pub mod mission;
pub mod show;
