//! Changes to files, and how several of them add up.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::domain::{Digest, ProjectPath, TaskId};

/// A file's type and permissions. Unlike git's, this keeps all nine permission bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{_0:o}")]
pub struct FileMode(u32);

impl FileMode {
    pub const LINK: Self = Self(0o120_000);

    /// None for what a snapshot cannot hold, such as a folder or a pipe.
    pub fn of(mode: u32) -> Option<Self> {
        match mode & 0o170_000 {
            0o100_000 => Some(Self(mode & 0o100_777)),
            0o120_000 => Some(Self::LINK),
            _ => None,
        }
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn permissions(self) -> u32 {
        self.0 & 0o777
    }
}

/// One state of one file.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    derive_more::Display,
    SerializeDisplay,
    DeserializeFromStr,
    JsonSchema,
)]
#[display("{mode} {object}")]
#[schemars(with = "String")]
pub struct FileVersion {
    pub mode: FileMode,
    /// Git's digest of its bytes.
    pub object: String,
}

impl FileVersion {
    /// Stands for the bytes of a file that existed, and that hcx has never read.
    pub const UNREAD: &str = "0000000000000000000000000000000000000000";

    pub fn unread(mode: FileMode) -> Self {
        Self {
            mode,
            object: Self::UNREAD.into(),
        }
    }
}

impl FromStr for FileVersion {
    type Err = &'static str;

    /// A version may come from another machine and be handed to git on this one, so it must be plain hex.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid = "expected a file's mode and digest";
        let (mode, object) = text.split_once(' ').ok_or(invalid)?;
        if !matches!(object.len(), 40 | 64) || !object.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Err(invalid);
        }
        Ok(Self {
            mode: u32::from_str_radix(mode, 8)
                .ok()
                .and_then(FileMode::of)
                .ok_or(invalid)?,
            object: object.into(),
        })
    }
}

/// How sure hcx is that a task made a change. Users see both `Shared` and `Uncertain` as uncertain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Attribution {
    /// It lies in the task's scope, and in that of no other task that was running.
    Own,
    /// Someone who had the right to make it may have made it, so it is not held against the task's `writes`.
    Shared,
    /// Someone else may have made it, but the task still answers for it.
    Uncertain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Changed,
    Deleted,
}

/// None stands for a file that does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub before: Option<FileVersion>,
    pub after: Option<FileVersion>,
    pub attribution: Attribution,
    /// Git ignored the file, so it may hold the person's secrets. No diff shows its contents.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

impl Change {
    pub fn kind(&self) -> ChangeKind {
        match (&self.before, &self.after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Changed,
        }
    }

    pub fn is_uncertain(&self) -> bool {
        self.attribution != Attribution::Own
    }

    pub fn followed_by(&self, later: Self) -> Self {
        // The file was put back in between, so nothing is left of the earlier change.
        if later.before == self.before {
            return later;
        }
        let is_unbroken = later.before == self.after;
        let attribution = match (self.attribution, later.attribution) {
            (Attribution::Uncertain, _) | (_, Attribution::Uncertain) => Attribution::Uncertain,
            (Attribution::Own, Attribution::Own) if is_unbroken => Attribution::Own,
            _ => Attribution::Shared,
        };
        Self {
            before: self.before.clone(),
            after: later.after,
            attribution,
            is_private: self.is_private || later.is_private,
        }
    }
}

/// The net change of each file over some time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeSet(BTreeMap<ProjectPath, Change>);

impl ChangeSet {
    /// Adds a change that came after those in the set.
    pub fn add(&mut self, path: ProjectPath, change: Change) {
        let net = match self.0.get(&path) {
            Some(earlier) => earlier.followed_by(change),
            None => change,
        };
        self.0.insert(path, net);
    }

    /// The changes that take these back.
    pub fn reversed(&self) -> Self {
        let reverse = |change: &Change| Change {
            before: change.after.clone(),
            after: change.before.clone(),
            ..*change
        };
        Self(
            self.iter()
                .map(|(path, change)| (path.clone(), reverse(change)))
                .collect(),
        )
    }

    /// The files that ended up different. One that was changed and put back is left out.
    pub fn iter(&self) -> impl Iterator<Item = (&ProjectPath, &Change)> {
        self.0
            .iter()
            .filter(|(_, change)| change.before != change.after)
    }

    pub fn paths(&self) -> impl Iterator<Item = &ProjectPath> {
        self.iter().map(|(path, _)| path)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Unlike [`Self::iter`], this also finds a file that was put back.
    pub fn get(&self, path: &ProjectPath) -> Option<&Change> {
        self.0.get(path)
    }

    pub fn filtered(&self, keeps: impl Fn(&ProjectPath, &Change) -> bool) -> Self {
        Self(
            self.iter()
                .filter(|(path, change)| keeps(path, change))
                .map(|(path, change)| (path.clone(), change.clone()))
                .collect(),
        )
    }

    /// This set, with the deletions in `all` of the files that it adds under another name. Taking out only one half of a
    /// move would leave the file nowhere.
    pub fn with_whole_moves(&self, all: &Self) -> Self {
        let added: HashSet<_> = self
            .iter()
            .filter(|(_, it)| it.before.is_none())
            .filter_map(|(_, it)| Some(&it.after.as_ref()?.object))
            .collect();
        let is_moved = |change: &Change| {
            change.after.is_none()
                && change
                    .before
                    .as_ref()
                    .is_some_and(|it| added.contains(&it.object))
        };
        Self::sum([
            self,
            &all.filtered(|path, change| self.get(path).is_none() && is_moved(change)),
        ])
    }

    /// The net change of several sets, which are given oldest first.
    pub fn sum<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for (path, change) in sets.into_iter().flat_map(Self::iter) {
            sum.add(path.clone(), change.clone());
        }
        sum
    }

    /// It covers the files' versions, and not who is thought to have made them.
    pub fn digest(&self) -> Digest {
        let versions: Vec<_> = self
            .iter()
            .map(|(path, change)| (path, &change.before, &change.after))
            .collect();
        Digest::of(json!(versions).to_string())
    }
}

/// What happened in a worktree between two snapshots.
#[derive(Debug, Serialize, Deserialize)]
pub struct Interval {
    /// The number of the snapshot that ends it.
    pub number: u32,
    pub during_check: bool,
    pub edits: Vec<Edit>,
    /// Present if hcx itself made these edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revert: Option<Revert>,
}

/// Why hcx has changed files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revert {
    pub task: TaskId,
    /// Whether it put back what an earlier revert took out.
    pub is_undo: bool,
    /// Present if it carried changes between the task's private copy and its parent's tree, and took none out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<Merge>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    /// Into the copy. Each file that both sides had changed is listed with the parent's version, where the task's change now starts.
    Update(BTreeMap<ProjectPath, Option<FileVersion>>),
    /// Into the parent's tree.
    Landing,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: ProjectPath,
    pub before: Option<FileVersion>,
    pub after: Option<FileVersion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspect: Option<Suspect>,
    /// See [`Change::is_private`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

/// Something other than an agent that may have made an edit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Suspect {
    /// A pull, a rebase or a checkout touched the file, or hcx could not see it at the snapshot before.
    Git,
    /// A check was running, and git does not track the file.
    Check,
}

impl Edit {
    pub fn as_change(&self, attribution: Attribution) -> Change {
        Change {
            before: self.before.clone(),
            after: self.after.clone(),
            attribution,
            is_private: self.is_private,
        }
    }
}
