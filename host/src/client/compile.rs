//! Has other processes compile components. A large one takes longer than a hook may run, and any would leave a
//! long-lived process larger.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::relaunch;
use crate::config::{Home, Mode, PolicySource, PolicySpec, Settings};
use crate::domain::{Error, Result};
use crate::os::{files, process};
use crate::policy;
use crate::policy::Policy;

/// A component below this size compiles in a fraction of a second, in the process that needs it.
const LARGE_BYTES: u64 = 256 << 10;
const POLL: Duration = Duration::from_millis(25);

/// Has every large component compiled, and marks those that are not done within `timeout`.
pub fn await_components(
    home: &Home,
    settings: &mut Arc<Settings>,
    timeout: Duration,
) -> Result<()> {
    let (deadline, before) = (Instant::now() + timeout, settings.clone());
    for (place, spec) in before
        .policies
        .iter()
        .enumerate()
        .filter(|(_, spec)| spec.mode != Mode::Off)
    {
        let PolicySource::File { path, sha256 } = &spec.source else {
            continue;
        };
        if policy::is_compiled(home, *sha256)
            || !path.metadata().is_ok_and(|file| file.len() > LARGE_BYTES)
        {
            continue;
        }
        files::create_folder(&home.policy_cache())?;
        let lock_path = home.policy_cache().join(format!("{sha256}.lock"));
        // The compiling process inherits this lock. So if the lock is free, nothing is compiling
        // the component.
        let free_lock = || {
            File::create(&lock_path)
                .map(|lock| lock.try_lock().ok().map(|()| lock))
                .map_err(|cause| Error::storage(&lock_path, cause))
        };
        if let Some(lock) = free_lock()? {
            process::detach(
                relaunch::hcx(home)?
                    .arg("compile-policy")
                    .arg(path)
                    .stdin(lock),
            )?;
        }
        while free_lock()?.is_none() {
            if Instant::now() >= deadline {
                Arc::make_mut(settings).policies[place].compiling = true;
                break;
            }
            std::thread::sleep(POLL);
        }
    }
    Ok(())
}

/// Has another process compile those of these built-ins that need it. If that fails, each is compiled where it is first asked.
pub fn built_ins_apart(home: &Home, specs: &[PolicySpec]) {
    let digests = specs
        .iter()
        .filter(|spec| spec.is_built_in() && spec.mode != Mode::Off)
        .map(|spec| spec.source.digest());
    let missing: Vec<_> = digests
        .filter(|&digest| !policy::is_compiled(home, digest))
        .map(|it| it.to_string())
        .collect();
    if !missing.is_empty()
        && let Ok(mut command) = relaunch::hcx(home)
    {
        _ = command.arg("compile-built-ins").args(missing).status();
    }
}

/// Runs in the process that compiles. A failure is ignored here, and is reported by whoever next
/// asks the component.
pub fn compile(home: &Home, path: &Path) {
    process::leave_session();
    _ = Policy::open(home, path);
}
