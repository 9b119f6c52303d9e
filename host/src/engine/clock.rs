//! Where a transaction gets its time from. The demo and the simulation supply their own.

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
