//! What has been taken back for good: revoked tokens, and erased memories and handoffs. No restore may bring them back.
//!
//! A ledger is most often restored because it is damaged or gone, so a file in the home lists them too.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Ledger, Tx};
use crate::config::Home;
use crate::domain::{Digest, Error, EventKind, Result, Scope, Timestamp};
use crate::os::files;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    /// By the digest of its secret.
    Token(String),
    /// A memory or a handoff. After a restore its id may be given to another, so the time of its making is part of its name.
    Record {
        scope: String,
        id: String,
        made_at: Timestamp,
    },
}

impl Withdrawal {
    pub fn of_token(digest: Digest) -> Self {
        Self::Token(digest.to_string())
    }
}

impl Tx<'_> {
    /// Each memory and handoff that the scope has ever had, by its id, as it would be withdrawn.
    pub fn withdrawable(&self, scope: &Scope) -> Result<HashMap<String, Withdrawal>> {
        let mut all = HashMap::new();
        for kind in [
            EventKind::MemoryProposed,
            EventKind::MemoryAdded,
            EventKind::HandoffPrepared,
        ] {
            for (made_at, data) in self.events_of_kind(kind)? {
                let id = id_in(&data);
                all.entry(id.clone()).or_insert(Withdrawal::Record {
                    scope: scope.0.clone(),
                    id,
                    made_at,
                });
            }
        }
        Ok(all)
    }
}

/// An event names a memory by its id or by a citation, such as `k3@1`.
fn id_in(data: &serde_json::Value) -> String {
    data["text"]
        .as_str()
        .and_then(|text| text.split('@').next())
        .unwrap_or_default()
        .into()
}

impl Ledger {
    /// What this ledger knows to be withdrawn: the tokens, and the records of these scopes.
    pub fn withdrawals(&self, scopes: &[Scope]) -> Result<BTreeSet<Withdrawal>> {
        let tokens = self.read(&Scope::NONE, |tx| tx.tokens())?.into_iter();
        let revoked = tokens.filter(|(_, token)| token.revoked_at.is_some());
        let mut withdrawn: BTreeSet<_> = revoked
            .map(|(digest, _)| Withdrawal::of_token(digest))
            .collect();
        for scope in scopes {
            self.read(scope, |tx| {
                let erased = [
                    tx.events_of_kind(EventKind::MemoryForgotten)?,
                    tx.events_of_kind(EventKind::HandoffForgotten)?,
                ]
                .concat();
                let mut made = if erased.is_empty() {
                    HashMap::new()
                } else {
                    tx.withdrawable(scope)?
                };
                withdrawn.extend(
                    erased
                        .iter()
                        .filter_map(|(_, data)| made.remove(&id_in(data))),
                );
                Ok(())
            })?;
        }
        Ok(withdrawn)
    }

    /// Adds [`Self::withdrawals`] to the home's list.
    pub fn list_withdrawals_in(&self, home: &Home, scopes: &[Scope]) -> Result<()> {
        let path = home.withdrawals();
        let mut lines = String::new();
        for new in self.withdrawals(scopes)?.difference(&listed_in(home)?) {
            // The line break comes first, in case the line before was cut off.
            lines += &format!("\n{}", serde_json::to_string(new)?);
        }
        std::io::Write::write_all(&mut files::open_to_append(&path)?, lines.as_bytes())
            .map_err(|cause| Error::storage(&path, cause))
    }
}

pub fn listed_in(home: &Home) -> Result<BTreeSet<Withdrawal>> {
    Ok(files::read_if_present(&home.withdrawals())?
        .unwrap_or_default()
        .lines()
        .flat_map(serde_json::from_str)
        .collect())
}
