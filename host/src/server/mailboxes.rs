//! Lets a poll sleep until its mail comes, with no thread.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use crate::config::Home;
use crate::domain::{BusName, Result};
use crate::os::fifo;
use crate::store::MailSignal;

/// The names that polls on this server wait for, where the ledger is in a database.
#[derive(Default)]
pub struct Mailboxes(Mutex<HashMap<String, watch::Sender<()>>>);

pub enum Mailbox {
    /// Any process on this machine can write to a SQLite ledger, and signals through the home.
    InHome {
        _signal: MailSignal,
        pipe: fifo::Receiver,
    },
    InDatabase(watch::Receiver<()>),
}

impl Mailboxes {
    fn names(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn listen(&self, name: &BusName) -> Mailbox {
        let mut names = self.names();
        names.retain(|_, sender| !sender.is_closed());
        Mailbox::InDatabase(names.entry(name.to_string()).or_default().subscribe())
    }

    pub fn wake(&self, name: &BusName) {
        if let Some(sender) = self.names().get(&name.to_string()) {
            sender.send_replace(());
        }
    }

    pub fn wake_all(&self) {
        self.names()
            .values()
            .for_each(|sender| sender.send_replace(()));
    }
}

impl Mailbox {
    pub fn in_home(home: &Home, name: &BusName) -> Result<Self> {
        let signal = MailSignal::listen(home, name)?;
        Ok(Self::InHome {
            pipe: signal.for_a_task()?,
            _signal: signal,
        })
    }

    /// Ends when a signal arrives, or has arrived since the last wait, or the time is up.
    pub async fn wait(&mut self, at_most: Duration) {
        let signalled = async {
            match self {
                Self::InHome { pipe, .. } => pipe.wait().await,
                Self::InDatabase(receiver) => _ = receiver.changed().await,
            }
        };
        _ = tokio::time::timeout(at_most, signalled).await;
    }
}
