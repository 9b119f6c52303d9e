//! Removes old records from a store, and the bytes that only they name.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::entries::Entry;
use super::manifest::Manifest;
use super::objects;
use super::store::{Locked, Snapshots};
use crate::domain::{Result, Timestamp};
use crate::os::files;
use crate::os::files::Stamp;

impl Snapshots {
    /// While a revert that was cut off waits to be rolled back, the store counts as new.
    pub fn last_changed(&self) -> Timestamp {
        let written = Stamp::at(&self.manifest_file())
            .unwrap_or_default()
            .modified
            / 1_000_000;
        Timestamp(if self.journal().exists() {
            i64::MAX
        } else {
            written
        })
    }
}

impl Locked<'_> {
    /// Keeps the worktree's latest state, and the records after the number `since`.
    pub fn prune(&self, since: u32, has_no_mission: bool) -> Result<()> {
        let store = self.store;
        if has_no_mission {
            _ = fs::remove_dir_all(store.folder.join("patches"));
        }
        // A revert that was cut off may still need its objects.
        let Some(mut manifest) =
            Manifest::read(&store.manifest_file())?.filter(|_| !store.journal().exists())
        else {
            return Ok(());
        };
        let number = |file: &Path| file.file_stem()?.to_str()?.parse::<u32>().ok();
        let records =
            files::entries(&store.records()).filter_map(|file| Some((number(&file)?, file)));
        let (old, kept): (Vec<_>, Vec<_>) = records.partition(|&(number, _)| number <= since);
        if old.is_empty() {
            return Ok(());
        }
        manifest.reverts.retain(|&number| number > since);
        manifest.write(&store.manifest_file())?;

        let present = manifest
            .entries
            .values()
            .chain(manifest.ignored.values())
            .filter_map(Entry::version);
        let mut wanted: HashSet<_> = present.map(|version| version.object).collect();
        for (number, _) in kept {
            let record = store.record(number)?;
            let edits = record.interval.edits.into_iter().chain(record.ignored);
            wanted.extend(
                edits
                    .flat_map(|edit| [edit.before, edit.after])
                    .flatten()
                    .map(|version| version.object),
            );
        }
        objects::keep_only(&self.git, wanted.iter().map(String::as_str))?;
        old.into_iter()
            .for_each(|(_, file)| _ = fs::remove_file(file));
        Ok(())
    }
}
