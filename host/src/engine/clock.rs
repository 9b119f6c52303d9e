//! Where a transaction gets its time from. The demo and the simulation supply their own.

use crate::domain::Timestamp;
use crate::os::clock;
use crate::store::Tx;

pub enum Clock {
    Real,
    Scripted(Box<dyn Fn() -> Timestamp>),
}

impl Clock {
    /// Servers that share a database go by its clock, so that they agree on when a lease ends.
    pub fn now(&self, tx: &Tx) -> Timestamp {
        match self {
            Self::Real => tx.now.unwrap_or_else(clock::now),
            Self::Scripted(now) => now(),
        }
    }
}
