//! A manifest's list of files and folders.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::names::{Name, join};
use crate::domain::{FileMode, FileVersion};
use crate::os::files::Stamp;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub stamp: Stamp,
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// A file of the snapshot, with the digest of its bytes. See [`crate::domain::Change::is_private`].
    File {
        object: String,
        is_private: bool,
    },
    Folder,
    /// A file or a whole folder that is there, and is no part of the snapshot.
    LeftOut,
}

impl Entry {
    pub fn version(&self) -> Option<FileVersion> {
        let Kind::File { object, .. } = &self.kind else {
            return None;
        };
        Some(FileVersion {
            mode: FileMode::of(self.stamp.mode)?,
            object: object.clone(),
        })
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File { .. })
    }

    pub fn is_private(&self) -> bool {
        matches!(
            self.kind,
            Kind::File {
                is_private: true,
                ..
            }
        )
    }
}

/// Sorted by name. Each snapshot reads, builds and writes a whole one, and a list is quicker at that than a tree. A `ByteBuf`
/// is stored as a [`Name`] is, but in one piece and not byte by byte.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Entries(Vec<(ByteBuf, Entry)>);

impl Entries {
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Entry)> {
        Part(&self.0).iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().map(|(_, entry)| entry)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.0.iter_mut().map(|(_, entry)| entry)
    }

    pub fn get(&self, name: &[u8]) -> Option<&Entry> {
        Part(&self.0).get(name)
    }

    pub fn get_key_value(&self, name: &[u8]) -> Option<(&Name, &Entry)> {
        Part(&self.0).get_key_value(name)
    }

    /// Everything under a folder, at any depth.
    pub fn inside(&self, folder: &[u8]) -> Part<'_> {
        let prefix = join(folder, b"");
        let rest = &self.0[self.0.partition_point(|(name, _)| **name < prefix)..];
        Part(&rest[..rest.partition_point(|(name, _)| name.starts_with(&prefix))])
    }

    /// Adds or replaces each entry, or removes it if it is None.
    pub fn update(&mut self, changes: BTreeMap<Name, Option<Entry>>) {
        let old = self
            .0
            .drain(..)
            .map(|(name, entry)| (name.into_vec(), entry));
        let mut entries: Vec<_> = old
            .filter(|(name, _)| !changes.contains_key(name))
            .collect();
        for (name, entry) in changes {
            entries.extend(entry.map(|entry| (name, entry)));
        }
        *self = entries.into();
    }
}

/// A slice of [`Entries`], such as one folder's. Searching it is quicker than searching them all.
#[derive(Clone, Copy)]
pub struct Part<'a>(&'a [(ByteBuf, Entry)]);

impl<'a> Part<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a Name, &'a Entry)> {
        self.0.iter().map(|(name, entry)| (&**name, entry))
    }

    pub fn get(self, name: &[u8]) -> Option<&'a Entry> {
        self.get_key_value(name).map(|(_, entry)| entry)
    }

    fn get_key_value(self, name: &[u8]) -> Option<(&'a Name, &'a Entry)> {
        let (name, entry) = &self.0[self.0.binary_search_by(|(it, _)| it[..].cmp(name)).ok()?];
        Some((name, entry))
    }
}

/// No name may come twice.
impl From<Vec<(Name, Entry)>> for Entries {
    fn from(entries: Vec<(Name, Entry)>) -> Self {
        let named = entries
            .into_iter()
            .map(|(name, entry)| (ByteBuf::from(name), entry));
        let mut entries = Vec::from_iter(named);
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        Self(entries)
    }
}
