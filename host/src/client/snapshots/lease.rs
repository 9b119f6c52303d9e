//! A mission's claim on a worktree's snapshots, which keeps them from being pruned.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::store::{Snapshots, Taken};
use crate::config::Home;
use crate::domain::{Digest, MissionId, Result, Scope, Series, Timestamp};
use crate::os::clock;
use crate::os::files::{self, read_json};

/// A mission that has taken no snapshot for this long no longer keeps ignored files in view.
const IDLE_MS: u64 = 86_400_000;

#[derive(Serialize, Deserialize)]
pub struct Lease {
    pub scope: Scope,
    pub mission: MissionId,
    /// It needs the records after this one.
    pub since: u32,
    pub renewed_at: Timestamp,
    has_ended: bool,
}

/// The snapshots of a worktree, as one mission uses them.
pub struct Leased {
    pub store: Snapshots,
    /// Tells this mission from any other, in any ledger.
    pub key: Digest,
    owner: (Scope, MissionId),
}

impl Snapshots {
    fn lease_folder(&self) -> PathBuf {
        self.folder.join("missions")
    }

    pub fn leases(&self) -> Result<Vec<(PathBuf, Lease)>> {
        files::read_all_json(&self.lease_folder())
    }

    pub fn has_mission_under_way(&self) -> Result<bool> {
        let is_under_way = |lease: &Lease| {
            !lease.has_ended && clock::now().milliseconds_since(lease.renewed_at) < IDLE_MS
        };
        Ok(self.leases()?.iter().any(|(_, lease)| is_under_way(lease)))
    }

    /// The scope and the mission, if this is a store that one mission has to itself. Format 1 had only those.
    pub fn owner(&self) -> Option<(Scope, MissionId)> {
        read_json(&self.folder.join("owner.json")).ok()?
    }
}

impl Leased {
    pub fn of(home: &Home, scope: &Scope, series: &Series) -> Self {
        let root = &series.workplace.root;
        let key = Digest::of(
            json!([scope, series.mission, series.key, root.to_string_lossy()]).to_string(),
        );
        let own = Snapshots::at(home, home.snapshots().join(key.to_string()), root);
        Self {
            store: if own.exist() {
                own
            } else {
                Snapshots::of(home, root)
            },
            key,
            owner: (scope.clone(), series.mission),
        }
    }

    fn file(&self) -> PathBuf {
        self.store.lease_folder().join(format!("{}.json", self.key))
    }

    pub fn require_held(&self) -> Result<()> {
        let is_held = self.file().exists() || self.store.owner().is_some();
        if is_held {
            Ok(())
        } else {
            Err(Snapshots::gone())
        }
    }

    pub fn renew(&self, taken: &Taken) -> Result<()> {
        let now = clock::now();
        let earlier = read_json::<Lease>(&self.file())?;
        if earlier
            .as_ref()
            .is_some_and(|it| now.milliseconds_since(it.renewed_at) < IDLE_MS / 24)
        {
            return Ok(());
        }
        let (scope, mission) = self.owner.clone();
        let since = earlier.map_or(taken.number(), |it| it.since);
        self.write(&Lease {
            scope,
            mission,
            since,
            renewed_at: now,
            has_ended: false,
        })
    }

    /// Its snapshots stay, for `hcx revert`, until they are pruned.
    pub fn end(&self) -> Result<()> {
        read_json(&self.file())?.map_or(Ok(()), |lease| {
            self.write(&Lease {
                has_ended: true,
                ..lease
            })
        })
    }

    fn write(&self, lease: &Lease) -> Result<()> {
        files::store(&self.file(), serde_json::to_vec(lease)?)
    }

    pub fn keep_true_patch(&self, stored_as: Digest, patch: &[u8]) -> Result<()> {
        files::store(
            &self.store.folder.join(format!("patches/{stored_as}")),
            patch,
        )
    }
}

/// The patch that a redacted or shortened diff was made from, if this machine made it.
pub fn true_patch(home: &Home, stored_as: Digest) -> Option<Vec<u8>> {
    files::entries(&home.snapshots())
        .find_map(|folder| fs::read(folder.join(format!("patches/{stored_as}"))).ok())
}
