//! Sockets in the file system.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

/// Connects to a socket. Each read and write on it then fails after `timeout`.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<impl Read + Write + use<>> {
    let stream = UnixStream::connect(path)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}
