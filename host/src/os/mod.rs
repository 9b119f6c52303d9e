//! Every call that depends on the platform. No other module names `rustix`, `std::os` or a target system.

pub mod clock;
pub mod confinement;
pub mod daemon;
pub mod desktop;
pub mod fifo;
pub mod file_cache;
pub mod files;
pub mod git;
pub mod liveness;
pub mod lock;
pub mod loopback;
pub mod panics;
pub mod process;
pub mod random;
pub mod socket;
