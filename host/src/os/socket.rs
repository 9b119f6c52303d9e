//! Sockets in the file system.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
pub use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::FdFlags;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketType,
};

/// A hook may send before Rust's start-up has had SIGPIPE ignored.
#[cfg(target_os = "linux")]
const NO_SIGNAL: SendFlags = SendFlags::NOSIGNAL;
#[cfg(not(target_os = "linux"))]
const NO_SIGNAL: SendFlags = SendFlags::empty();

/// Connects to a socket. Each read and write on it then fails after `timeout`.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<impl Read + Write + use<>> {
    let stream = UnixStream::connect(path)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}

/// Connects, and passes an open file along with the first byte. Connecting, and each write, fails after `timeout`.
pub fn connect_passing(path: &Path, file: &File, timeout: Duration) -> io::Result<UnixStream> {
    let stream = UnixStream::from(net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?);
    rustix::io::fcntl_setfd(&stream, FdFlags::CLOEXEC)?;
    // Linux applies this to the wait for a place in a listener's queue, too.
    stream.set_write_timeout(Some(timeout))?;
    net::connect(&stream, &SocketAddrUnix::new(path)?)?;

    let files = [file.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    net::sendmsg(&stream, &[IoSlice::new(&[0])], &mut control, NO_SIGNAL)?;
    Ok(stream)
}

/// Waits until the other end has hung up, or `timeout` has passed. Its writes wake nobody meanwhile, which saves both ends time.
pub fn await_hangup(stream: &UnixStream, timeout: Duration) -> io::Result<()> {
    // macOS reports a hangup only to those who ask for something.
    let events = if cfg!(target_os = "linux") {
        PollFlags::empty()
    } else {
        PollFlags::IN
    };
    let timeout = timeout.try_into().map_err(io::Error::other)?;
    rustix::event::poll(&mut [PollFd::new(stream, events)], Some(&timeout))?;
    Ok(())
}

/// Reads what [`connect_passing`] has sent. Returns whether that is `expected`, opened for writing.
pub fn receives_writable(stream: &UnixStream, expected: &File) -> io::Result<bool> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(
        stream,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::empty(),
    )?;
    let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
        return Ok(false);
    };
    let Some(passed) = files.next().map(File::from) else {
        return Ok(false);
    };
    let is_writable = rustix::fs::fcntl_getfl(&passed)? & OFlags::ACCMODE == OFlags::WRONLY;
    let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
    Ok(is_writable && identity(&passed)? == identity(expected)?)
}
