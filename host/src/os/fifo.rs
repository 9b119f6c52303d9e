//! Named pipes, by which one process wakes another. No call here blocks, except `wait`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};

pub fn open(path: &Path, access: OFlags) -> rustix::io::Result<File> {
    rustix::fs::open(
        path,
        access | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .map(File::from)
}

#[cfg(not(target_os = "macos"))]
pub fn make_pipe(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mkfifoat(
        rustix::fs::CWD,
        path,
        Mode::RUSR | Mode::WUSR,
    )?)
}

/// macOS has `mkfifoat` only from version 13.
#[cfg(target_os = "macos")]
fn make_pipe(path: &Path) -> io::Result<()> {
    use nix::sys::stat::Mode;
    Ok(nix::unistd::mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?)
}

/// Makes a pipe at `path`, and opens it to listen.
pub fn create(path: &Path) -> io::Result<File> {
    make_pipe(path)?;
    // It is opened for writing too, or it would read as closed once the first sender had gone.
    Ok(open(path, OFlags::RDWR)?)
}

/// Returns when the pipe has been written to since the last wait, or when the time is up.
pub fn wait(mut pipe: &File, timeout: Duration) {
    _ = rustix::event::poll(
        &mut [PollFd::new(pipe, PollFlags::IN)],
        timeout.try_into().ok().as_ref(),
    );
    _ = pipe.read(&mut [0; 512]);
}

/// Waits on a pipe without holding a thread.
pub struct Receiver(tokio::net::unix::pipe::Receiver);

impl Receiver {
    pub fn of(pipe: &File) -> io::Result<Self> {
        tokio::net::unix::pipe::Receiver::from_file(pipe.try_clone()?).map(Self)
    }

    /// Ends when the pipe has been written to since the last wait.
    pub async fn wait(&mut self) {
        _ = tokio::io::AsyncReadExt::read(&mut self.0, &mut [0; 512]).await;
    }
}

/// Wakes the pipe's listener. It does nothing if the listener has gone.
pub fn notify(path: &Path) {
    if let Ok(mut pipe) = open(path, OFlags::WRONLY) {
        _ = pipe.write(b"!");
    }
}
