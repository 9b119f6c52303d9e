//! What a long-running server needs of the system.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// Allows this process as many open files as it may have, and returns how many that is. The usual soft limit is about a
/// thousand.
pub fn raise_open_file_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    // macOS reports no hard limit, and yet refuses a soft one above this.
    let current = limit.maximum.or(Some(10_240));
    _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Catches SIGTERM and SIGINT from now on. The future ends when one of them arrives.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// As [`termination`], for a program that has no runtime. The flag is raised when a signal arrives.
pub fn termination_flag() -> io::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let signalled = {
        let _inside = runtime.enter();
        termination()?
    };
    let flag = Arc::<AtomicBool>::default();
    let raised = flag.clone();
    std::thread::spawn(move || {
        runtime.block_on(signalled);
        raised.store(true, Ordering::Relaxed);
    });
    Ok(flag)
}
