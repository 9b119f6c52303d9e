//! Tells whether a process still runs, without mistaking a later one with its number for it.

use std::sync::LazyLock;

use crate::domain::ProcessId;

/// None if there is no such process.
pub fn identify(pid: u32) -> Option<ProcessId> {
    Some(ProcessId { host: HOST.clone(), pid, started: start_time(pid)? })
}

/// None where that cannot be seen: on another machine, or from inside a sandbox.
pub fn is_alive(process: &ProcessId) -> Option<bool> {
    (process.host == *HOST).then(|| start_time(process.pid).as_ref() == Some(&process.started))
}

#[cfg(target_os = "linux")]
static HOST: LazyLock<String> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
});

/// In ticks since boot, which no change of the clock moves.
#[cfg(target_os = "linux")]
fn start_time(pid: u32) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    fields.nth(18).map(String::from)
}

#[cfg(not(target_os = "linux"))]
static HOST: LazyLock<String> =
    LazyLock::new(|| printed("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"]));

#[cfg(not(target_os = "linux"))]
fn start_time(pid: u32) -> Option<String> {
    let listed = printed("/bin/ps", &["-o", "state=,lstart=", "-p", &pid.to_string()]);
    listed
        .split_once(' ')
        .filter(|(state, _)| !state.starts_with('Z'))
        .map(|(_, started)| started.trim().into())
}

#[cfg(not(target_os = "linux"))]
fn printed(program: &str, arguments: &[&str]) -> String {
    let output = std::process::Command::new(program).args(arguments).env_clear().env("TZ", "UTC").output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).trim().into()).unwrap_or_default()
}
