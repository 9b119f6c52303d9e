//! Tells whether a process still runs, without mistaking a later one with its number for it.

use std::sync::LazyLock;

use crate::domain::ProcessId;

/// Identifies a running process by its id and its start time. None if there is no such process.
pub fn identify(pid: u32) -> Option<ProcessId> {
    Some(ProcessId {
        host: HOST.clone(),
        pid,
        started: start_time(pid)?,
    })
}

/// Whether the process still runs. None if that cannot be seen from here: on another machine, or
/// from inside a sandbox.
pub fn is_alive(process: &ProcessId) -> Option<bool> {
    (process.host == *HOST).then(|| start_time(process.pid).as_ref() == Some(&process.started))
}

static HOST: LazyLock<String> = LazyLock::new(|| {
    format!(
        "{} {}",
        boot(),
        std::fs::read_link("/proc/self/ns/pid")
            .unwrap_or_default()
            .display()
    )
});

/// An id that differs for each boot of each machine.
#[cfg(target_os = "linux")]
pub fn boot() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .unwrap_or_default()
        .trim()
        .into()
}

/// When the process started, in ticks since boot, which setting the clock does not change.
#[cfg(target_os = "linux")]
fn start_time(pid: u32) -> Option<String> {
    stat_field(pid, 22)
}

/// The process that leads this one's session. It is read from `/proc`, since `getsid` cannot report
/// a leader outside this process's namespace.
#[cfg(target_os = "linux")]
pub fn session_leader() -> Option<u32> {
    stat_field(std::process::id(), 6)?.parse().ok()
}

/// A field of `/proc/PID/stat`, numbered as in proc(5). None for a process that has ended.
#[cfg(target_os = "linux")]
fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    fields.nth(number - 4).map(String::from)
}

#[cfg(not(target_os = "linux"))]
pub fn session_leader() -> Option<u32> {
    rustix::process::getsid(None)
        .ok()
        .map(|leader| leader.as_raw_pid().unsigned_abs())
}

#[cfg(not(target_os = "linux"))]
pub fn boot() -> String {
    printed("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"])
}

#[cfg(not(target_os = "linux"))]
fn start_time(pid: u32) -> Option<String> {
    let listed = printed("/bin/ps", &["-o", "state=,lstart=", "-p", &pid.to_string()]);
    listed
        .split_once(' ')
        .filter(|(state, _)| !state.starts_with('Z'))
        .map(|(_, started)| started.trim().into())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn printed(program: &str, arguments: &[&str]) -> String {
    let output = std::process::Command::new(program)
        .args(arguments)
        .env_clear()
        .env("TZ", "UTC")
        .output();
    output
        .map(|output| String::from_utf8_lossy(&output.stdout).trim().into())
        .unwrap_or_default()
}

#[cfg(target_os = "linux")]
pub fn parent_of(pid: u32) -> Option<u32> {
    stat_field(pid, 4)?.parse().ok()
}

#[cfg(not(target_os = "linux"))]
pub fn parent_of(pid: u32) -> Option<u32> {
    printed("/bin/ps", &["-o", "ppid=", "-p", &pid.to_string()])
        .parse()
        .ok()
}
