//! Runs a program with a network of its own, which has only loopback.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Replaces this process, which must have one thread, with `command`. With no command it only tries, and returns.
pub fn run_isolated(command: &[OsString]) -> io::Result<()> {
    isolate()?;
    command
        .split_first()
        .map_or(Ok(()), |(program, arguments)| {
            Err(Command::new(program).args(arguments).exec())
        })
}

#[cfg(not(target_os = "linux"))]
fn isolate() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(target_os = "linux")]
fn isolate() -> io::Result<()> {
    let sockets = existing_sockets();
    super::confinement::unshare(rustix::thread::UnshareFlags::NEWNET)?;
    // A socket in the file system, such as Docker's, is reached from any network.
    for socket in sockets {
        match rustix::mount::mount_bind("/dev/null", &socket) {
            Err(rustix::io::Errno::NOENT | rustix::io::Errno::ACCESS) => {}
            outcome => outcome?,
        }
    }
    bring_up_loopback()
}

/// Those that this network knows of, and those in the usual folders, which a container may have been lent.
#[cfg(target_os = "linux")]
fn existing_sockets() -> std::collections::BTreeSet<std::path::PathBuf> {
    use std::os::unix::fs::FileTypeExt;

    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let bound = table
        .lines()
        .filter_map(|line| Some(line[line.find(" /")? + 1..].into()));
    let mut walk = ignore::WalkBuilder::new("/run");
    let walk = walk
        .add("/tmp")
        .standard_filters(false)
        .same_file_system(true)
        .max_depth(Some(3))
        .build();
    let lent = walk
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(ignore::DirEntry::into_path);
    let is_socket = |path: &std::path::PathBuf| {
        path.symlink_metadata()
            .is_ok_and(|it| it.file_type().is_socket())
    };
    let is_hidden_anyway = |path: &std::path::PathBuf| {
        let folder = path
            .parent()
            .and_then(|folder| folder.file_name()?.to_str());
        folder.is_some_and(|name| name.starts_with(crate::conventions::SOCKET_FOLDER_PREFIX))
    };
    bound
        .chain(lent)
        .filter(|path| is_socket(path) && !is_hidden_anyway(path))
        .collect()
}

/// Sends the one netlink message that `ip link set lo up` does.
#[cfg(target_os = "linux")]
fn bring_up_loopback() -> io::Result<()> {
    use rustix::net::{AddressFamily, SocketType};

    const SET_LINK: u16 = 16;
    const REQUEST_AND_ACKNOWLEDGE: u16 = 5;
    const LOOPBACK: u32 = 1;
    const UP: u32 = 1;
    let header = [
        &32u32.to_ne_bytes()[..],
        &SET_LINK.to_ne_bytes(),
        &REQUEST_AND_ACKNOWLEDGE.to_ne_bytes(),
        &[0; 8],
    ];
    let link = [0, LOOPBACK, UP, UP].map(u32::to_ne_bytes);
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::io::write(&socket, &[header.concat(), link.concat()].concat())?;
    let mut answer = [0; 128];
    rustix::io::read(&socket, &mut answer)?;
    match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(-code)),
    }
}
