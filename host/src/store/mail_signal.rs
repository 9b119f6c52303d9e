//! Wakes those who wait for mail. Each sleeps on a named pipe of its own, which a sender writes to.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};

use crate::config::Home;
use crate::domain::{BusName, Error, Result};

pub struct MailSignal(tempfile::NamedTempFile);

fn open(path: &Path, access: OFlags) -> rustix::io::Result<File> {
    rustix::fs::open(
        path,
        access | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .map(File::from)
}

#[cfg(not(target_os = "macos"))]
fn make_pipe(path: &Path) -> io::Result<()> {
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

fn prefix(name: &BusName) -> String {
    format!("{name}+")
}

impl MailSignal {
    pub fn listen(home: &Home, name: &BusName) -> Result<Self> {
        let folder = home.mail_signals();
        Home::create_folder(&folder)?;
        let make = |path: &Path| {
            make_pipe(path)?;
            // Open for writing too, or the pipe would read as closed after the first ring.
            io::Result::Ok(open(path, OFlags::RDWR)?)
        };
        let pipe = tempfile::Builder::new()
            .prefix(&prefix(name))
            .make_in(&folder, make);
        pipe.map(Self)
            .map_err(|cause| Error::storage(&folder, cause))
    }

    /// Returns when it rings, or has rung since the last wait, or the time is up.
    pub fn wait(&self, time: Duration) {
        let mut pipe = self.0.as_file();
        _ = rustix::event::poll(
            &mut [PollFd::new(pipe, PollFlags::IN)],
            time.try_into().ok().as_ref(),
        );
        _ = pipe.read(&mut [0; 512]);
    }

    /// A signal that nobody holds is skipped; `hcx gc` removes it.
    pub fn send(home: &Home, name: &BusName) {
        let (mail_signals, prefix) = (
            fs::read_dir(home.mail_signals())
                .into_iter()
                .flatten()
                .flatten(),
            prefix(name),
        );
        for signal in mail_signals.filter(|signal| {
            signal
                .file_name()
                .as_encoded_bytes()
                .starts_with(prefix.as_bytes())
        }) {
            if let Ok(mut pipe) = open(&signal.path(), OFlags::WRONLY) {
                _ = pipe.write(b"!");
            }
        }
    }
}
