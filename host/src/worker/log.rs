//! What a worker has done, for people to read.

use std::io::Write;
use std::path::PathBuf;

use crate::domain::text::{clip, paragraph};
use crate::os::{clock, files};

/// A longer log is put aside, in place of the one before it.
const MAX_LOG_BYTES: u64 = 8 << 20;
const MAX_ENTRY_BYTES: usize = 16 << 10;

pub struct Log {
    path: PathBuf,
    echo: bool,
}

impl Log {
    pub fn new(path: PathBuf, echo: bool) -> Self {
        Self { path, echo }
    }

    pub fn is_shown(&self) -> bool {
        self.echo
    }

    /// Something that hcx says.
    pub fn note(&self, text: &str) {
        self.write(&format!("[{}] {text}", clock::now()));
    }

    /// A log that cannot be written stops no work.
    pub fn write(&self, text: &str) {
        let entry = format!("{}\n", paragraph(&clip(text.trim_end(), MAX_ENTRY_BYTES)));
        if self
            .path
            .metadata()
            .is_ok_and(|file| file.len() > MAX_LOG_BYTES)
        {
            _ = std::fs::rename(&self.path, self.path.with_extension("old"));
        }
        _ = files::open_to_append(&self.path).map(|mut file| file.write_all(entry.as_bytes()));
        if self.echo {
            _ = std::io::stderr().write_all(entry.as_bytes());
        }
    }
}
