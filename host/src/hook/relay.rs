//! Passes an event to the *resident*: an `hcx mcp` of the same host process, which has the ledger open and the policies loaded.
//!
//! This only saves time. Whenever no resident takes the event, the hook decides by itself.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::path::PathBuf;
use std::time::Duration;

use crate::client::hooks::invocation::USUAL_DEADLINE;
use crate::client::remote::HookFault;
use crate::config::{self, Home};
use crate::domain::{Code, HookVerdict};
use crate::os::{process, socket};

/// A larger event is not passed on, so that it cannot make the resident grow.
pub const MAX_BYTES: usize = 128 << 10;
/// How long a resident gets to take an event. It may be stopped, or all of its threads may be waiting for the ledger.
pub const TIME_TO_TAKE: Duration = Duration::from_millis(250);

/// The resident sends this byte once it has taken the event. The outcome follows as JSON, or else `NO_OPINION` does.
pub const TAKEN: u8 = b'+';
pub const NO_OPINION: &[u8] = b"-";

pub type Outcome = Result<HookVerdict, HookFault>;

/// Where a hook and its resident meet.
pub struct Address {
    pub socket: PathBuf,
    /// The resident holds the lock on this file. A hook opens it for writing and passes it along, which an agent's
    /// sandboxed shell cannot do, though it may reach the socket.
    pub lock: PathBuf,
}

impl Address {
    /// Two processes get the same address only if they would decide alike: they have one parent, one host and session folder,
    /// and the same values of the variables that hcx reads.
    pub fn of_this_process(home: &Home) -> Self {
        let (mut hasher, host) = (DefaultHasher::new(), crate::hosts::of_this_process());
        (
            env!("CARGO_PKG_VERSION"),
            process::parent_id(),
            host.name(),
            host.session_folder(),
        )
            .hash(&mut hasher);
        for name in config::variables()
            .iter()
            .map(String::as_str)
            .chain(["HOME", "TZ"])
        {
            std::env::var_os(name).hash(&mut hasher);
        }
        Self::of_lock(
            home.residents()
                .join(format!("{:016x}.lock", hasher.finish())),
        )
    }

    pub fn of_lock(lock: PathBuf) -> Self {
        Self {
            socket: lock.with_extension(""),
            lock,
        }
    }
}

/// None if no resident has decided. `event` is as the host wrote it.
pub fn ask(home: &Home, event: &[u8]) -> Option<Outcome> {
    let address = Address::of_this_process(home);
    let proof = File::options().write(true).open(&address.lock).ok()?;
    let mut stream = socket::connect_passing(&address.socket, &proof, TIME_TO_TAKE).ok()?;

    stream.write_all(event).ok()?;
    stream.shutdown(Shutdown::Write).ok()?;
    // A wait that is cut short only makes the read below fail sooner.
    _ = socket::await_hangup(&stream, TIME_TO_TAKE);
    stream.set_nonblocking(true).ok()?;
    stream.read_exact(&mut [0]).ok()?;
    stream.set_nonblocking(false).ok()?;

    // macOS refuses this once the resident has answered and hung up.
    _ = stream.set_read_timeout(Some(USUAL_DEADLINE));
    let mut reply = Vec::new();
    match stream.read_to_end(&mut reply) {
        Ok(_) if reply == NO_OPINION => Some(Ok(HookVerdict::default())),
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => Some(too_late()),
        // If the resident has died meanwhile, deciding again is safe: the ledger knows a second delivery of a call.
        _ => serde_json::from_slice(&reply).ok(),
    }
}

pub fn too_late() -> Outcome {
    Code::Busy.refuse("It did not finish in time.", "Try again.")
}
