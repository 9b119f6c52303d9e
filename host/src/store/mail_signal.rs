//! Wakes those who wait for mail. Each sleeps on a named pipe of its own, which a sender writes to.

use std::fs;
use std::time::Duration;

use crate::config::Home;
use crate::domain::{BusName, Error, Result};
use crate::os::{fifo, files};

pub struct MailSignal(tempfile::NamedTempFile);

fn prefix(name: &BusName) -> String {
    format!("{name}+")
}

impl MailSignal {
    pub fn listen(home: &Home, name: &BusName) -> Result<Self> {
        let folder = home.mail_signals();
        files::create_folder(&folder)?;

        let pipe = tempfile::Builder::new()
            .prefix(&prefix(name))
            .make_in(&folder, fifo::create);
        pipe.map(Self)
            .map_err(|cause| Error::storage(&folder, cause))
    }

    /// Returns when a signal arrives, or has arrived since the last wait, or the time is up.
    pub fn wait(&self, timeout: Duration) {
        fifo::wait(self.0.as_file(), timeout);
    }

    /// The same pipe, for a task to wait on.
    pub fn for_a_task(&self) -> Result<fifo::Receiver> {
        fifo::Receiver::of(self.0.as_file()).map_err(|cause| Error::storage(self.0.path(), cause))
    }

    /// Wakes everyone who waits for this name's mail. A pipe whose listener has died is left for `hcx gc`.
    pub fn send(home: &Home, name: &BusName) {
        let prefix = prefix(name);
        for pipe in fs::read_dir(home.mail_signals())
            .into_iter()
            .flatten()
            .flatten()
        {
            if pipe
                .file_name()
                .as_encoded_bytes()
                .starts_with(prefix.as_bytes())
            {
                fifo::notify(&pipe.path());
            }
        }
    }
}
