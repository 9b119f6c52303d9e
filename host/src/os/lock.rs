//! The lock that writers queue on. SQLite's own busy handler starves some of them under load.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use crate::domain::{Code, Error, Result};

/// Holds the lock on `path` until the file is dropped.
pub fn acquire(path: &Path, timeout: Duration) -> Result<File> {
    let failed = |cause| Error::storage(path, cause);
    let file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .map_err(failed)?;
    match file.try_lock() {
        Ok(()) => return Ok(file),
        Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        Err(TryLockError::WouldBlock) => {}
    }
    let idle = idle_waiters().pop();
    let waiter = idle.map_or_else(Waiter::start, Ok).map_err(failed)?;
    _ = waiter.files.send(file);
    let locked = waiter.locked.recv_timeout(timeout).map_err(|_| busy())?;
    idle_waiters().push(waiter);
    locked.map_err(failed)
}

/// A thread that waits for locks, since a blocking lock has no timeout. One that comes too late has been dropped, so
/// nobody receives the file, and dropping that unlocks it.
struct Waiter {
    files: mpsc::Sender<File>,
    locked: mpsc::Receiver<io::Result<File>>,
}

impl Waiter {
    fn start() -> io::Result<Self> {
        let ((files, wanted), (sender, locked)) = (mpsc::channel::<File>(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            for file in wanted {
                _ = sender.send(file.lock().map(|()| file));
            }
        })?;
        Ok(Self { files, locked })
    }
}

/// They are kept, because starting and ending a thread takes longer than most writes.
fn idle_waiters() -> MutexGuard<'static, Vec<Waiter>> {
    static IDLE: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn busy() -> Error {
    Code::Busy.error(
        "The ledger is locked by another process.",
        "Nothing was written. Try again.",
    )
}

/// Lines a process's own threads up ahead of a file's lock, so that they need no extra thread each to wait for it.
#[derive(Default)]
pub struct Queue {
    is_taken: Mutex<bool>,
    freed: Condvar,
}

/// The head of a [`Queue`], until it is dropped.
pub struct Head(Arc<Queue>);

impl Queue {
    pub fn wait(self: &Arc<Self>, timeout: Duration) -> Result<Head> {
        let is_taken = self.is_taken.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut is_taken, _) = self
            .freed
            .wait_timeout_while(is_taken, timeout, |is_taken| *is_taken)
            .unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut *is_taken, true) {
            return Err(busy());
        }
        Ok(Head(self.clone()))
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        *self
            .0
            .is_taken
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = false;
        self.0.freed.notify_one();
    }
}
