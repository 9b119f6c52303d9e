//! A sandbox for a check where no host lends one. It needs Linux, with user namespaces and Landlock.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

pub const IS_SUPPORTED: bool = cfg!(target_os = "linux");

#[cfg(not(target_os = "linux"))]
pub fn run(
    _root: &Path,
    _guarded: &[PathBuf],
    _hidden: &[PathBuf],
    _command: &[OsString],
) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Replaces this process with `command`, which can write only `root` and the temporary folders. Nor can it write `guarded`, or read `hidden`.
#[cfg(target_os = "linux")]
pub fn run(
    root: &Path,
    guarded: &[PathBuf],
    hidden: &[PathBuf],
    command: &[OsString],
) -> io::Result<()> {
    use std::os::unix::process::CommandExt;

    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
    };
    use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive, mount_remount};

    unshare(rustix::thread::UnshareFlags::empty())?;
    for path in guarded.iter().filter(|path| path.exists()) {
        // A namespace may add to a mount's restrictions, and must repeat those that it has.
        let present = MountFlags::from_bits_retain(rustix::fs::statvfs(path)?.f_flag.bits() as u32)
            & (MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC);
        mount_bind_recursive(path, path)?;
        mount_remount(path, present | MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    for path in hidden.iter().filter(|path| path.exists()) {
        match path.is_dir() {
            true => mount("tmpfs", path, "tmpfs", MountFlags::RDONLY, None)?,
            false => mount_bind("/dev/null", path)?,
        }
    }
    // Landlock also keeps the command from undoing those mounts.
    let (writes, temporary) = (AccessFs::from_write(ABI::V3), std::env::temp_dir());
    let devices = [
        "/dev/null",
        "/dev/zero",
        "/dev/full",
        "/dev/tty",
        "/dev/ptmx",
        "/dev/pts",
        "/dev/shm",
        "/tmp",
    ]
    .map(Path::new);
    let rules = path_beneath_rules([root, &temporary].into_iter().chain(devices), writes);
    let restricted = Ruleset::default()
        .handle_access(writes)
        .and_then(Ruleset::create)
        .and_then(|it| it.add_rules(rules))
        .and_then(|it| it.restrict_self());
    if restricted.map_err(io::Error::other)?.ruleset == RulesetStatus::NotEnforced {
        return Err(io::Error::other("this kernel has no Landlock"));
    }
    command
        .split_first()
        .map_or(Ok(()), |(program, arguments)| {
            Err(std::process::Command::new(program).args(arguments).exec())
        })
}

/// Gives this process, which must have one thread, mounts of its own and whatever `more` names. It keeps its user.
#[cfg(target_os = "linux")]
pub(super) fn unshare(more: rustix::thread::UnshareFlags) -> io::Result<()> {
    use rustix::thread::UnshareFlags;
    let (user, group) = (
        rustix::process::geteuid().as_raw(),
        rustix::process::getegid().as_raw(),
    );
    #[expect(unsafe_code, reason = "the system call has no safe wrapper")]
    // SAFETY: only unsharing the table of file descriptors could invalidate those of other threads, and that is not asked for.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS | more) }?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}
