//! Starts the person's own git.

use std::path::Path;
use std::process::Command;

/// The oldest git that hcx works with, which is Ubuntu 22.04's.
pub const OLDEST_VERSION: (u32, u32) = (2, 34);

/// Older versions take `false` for the name of a program to run. All take an empty value for none.
pub const NO_FSMONITOR: [&str; 2] = ["-c", "core.fsmonitor="];

/// How many settings hcx passes on from `GIT_CONFIG_KEY_n` and `GIT_CONFIG_VALUE_n`.
const MAX_NUMBERED_SETTINGS: usize = 8;

/// The variables by which a person configures git. In a container, `safe.directory` is often set only there.
pub fn variables() -> impl Iterator<Item = String> {
    let numbered = (0..MAX_NUMBERED_SETTINGS).flat_map(|n| {
        [
            format!("GIT_CONFIG_KEY_{n}"),
            format!("GIT_CONFIG_VALUE_{n}"),
        ]
    });
    let named = [
        "GIT_CONFIG_GLOBAL",
        "GIT_CONFIG_SYSTEM",
        "GIT_CONFIG_NOSYSTEM",
        "GIT_CONFIG_PARAMETERS",
        "GIT_CONFIG_COUNT",
        "SUDO_UID",
        "XDG_CONFIG_HOME",
    ];
    named.map(String::from).into_iter().chain(numbered)
}

/// Git, with no variable but `PATH`. It is named by its whole path: otherwise `std` starts it with a fork, which is slow while a
/// snapshot fills this process's memory.
pub fn with_clean_environment() -> Command {
    let mut command = Command::new(which::which("git").unwrap_or_else(|_| "git".into()));
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// Git with the person's settings, for a command that reads the repository in `folder`. It writes nothing there, fetches
/// nothing, and follows no variable that would point it at another repository.
pub fn reading(folder: &Path) -> Command {
    let mut command = with_clean_environment();
    let names = variables().chain(["HOME".into()]);
    command.envs(names.filter_map(|name| std::env::var_os(&name).map(|value| (name, value))));
    if let Some(count) = std::env::var("GIT_CONFIG_COUNT")
        .ok()
        .and_then(|it| it.parse::<usize>().ok())
    {
        command.env(
            "GIT_CONFIG_COUNT",
            count.min(MAX_NUMBERED_SETTINGS).to_string(),
        );
    }
    command
        .current_dir(folder)
        .env("GIT_NO_LAZY_FETCH", "1")
        .arg("--no-optional-locks")
        .args(NO_FSMONITOR);
    command
}

/// The major and minor version of the git on the `PATH`. None if there is none.
pub fn version() -> Option<(u32, u32)> {
    let printed = Command::new("git").arg("version").output().ok()?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let mut numbers = printed
        .strip_prefix("git version ")?
        .trim()
        .split('.')
        .map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
