//! The time of a transaction, and what a jump of the wall clock means for leases.

use crate::domain::Timestamp;
use crate::os::clock;

pub enum Clock {
    Real,
    Scripted(Box<dyn Fn() -> Timestamp>),
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::Real => clock::now(),
            Self::Scripted(now) => now(),
        }
    }
}
