//! Removes a worktree's old turns, and the snapshots that nothing else needs.

use std::fs;
use std::time::Duration;

use super::journal::History;
use crate::client::snapshots::{Lease, Snapshots};
use crate::config::Home;
use crate::domain::{Error, Result, Timestamp};
use crate::os::files;

const TIME: Duration = Duration::from_secs(600);

impl History {
    /// For pruning, which needs no worktree.
    pub fn in_folder(home: &Home, folder: std::path::PathBuf) -> Self {
        Self {
            home: home.clone(),
            store: Snapshots::at(home, folder.clone(), &folder),
            is_watcher: false,
        }
    }

    /// Removes the turns that began before `before`, and the leases that are not `is_in_use`. Returns how many of both that was.
    pub fn prune(
        &self,
        before: Timestamp,
        is_in_use: impl Fn(&Lease) -> bool,
        is_dry_run: bool,
    ) -> Result<u64> {
        let locked = self.store.lock(TIME)?;
        let (leases, old_leases): (Vec<_>, Vec<_>) = self
            .store
            .leases()?
            .into_iter()
            .partition(|(_, lease)| is_in_use(lease));
        let (turns, old_turns): (Vec<_>, Vec<_>) =
            self.turns(None)?.into_iter().partition(|turn| {
                turn.key.began_at() >= before
                    || self.open_file(turn.key).exists() && turn.is_host_alive() == Some(true)
            });
        let count = (old_leases.len() + old_turns.len()) as u64;
        if is_dry_run {
            return Ok(count);
        }
        if leases.is_empty() && turns.is_empty() && self.store.last_changed() < before {
            fs::remove_dir_all(&self.store.folder)
                .map_err(|cause| Error::storage(&self.store.folder, cause))?;
            return Ok(count);
        }
        let of_turns = old_turns.iter().flat_map(|turn| {
            [
                self.open_file(turn.key),
                self.closed_file(&turn.session, turn.key),
            ]
        });
        of_turns
            .chain(old_leases.into_iter().map(|(file, _)| file))
            .for_each(|file| _ = fs::remove_file(file));
        files::entries(&self.store.folder.join("turns"))
            .for_each(|folder| _ = fs::remove_dir(folder));
        let needs = turns
            .iter()
            .map(|turn| turn.began_at)
            .chain(leases.iter().map(|(_, lease)| lease.since));
        locked
            .prune(needs.min().unwrap_or(u32::MAX), leases.is_empty())
            .map(|()| count)
    }
}
