//! Makes the first manifest. It borrows from the user's repository, so that the files which git already has need not be
//! read or copied.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use super::entries::{Entry, Kind};
use super::git::{self, Git};
use super::manifest::{self, Manifest};
use super::names::Name;
use super::objects::{self, MAX_KEPT_BYTES};
use super::repository::{self, Repository};
use super::scan::{self, Step};
use super::walk::Listing;
use crate::domain::{Error, FileVersion, Result};
use crate::os::files::{self, Stamp};

/// These outrank the project's `.gitattributes`, so that a snapshot holds each file's bytes exactly as they are.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding !eol !diff\n";

pub fn create_private_repository(git: &mut Git, users: &Repository) -> Result<()> {
    // A first snapshot that was cut off may have left this behind.
    _ = fs::remove_dir_all(&git.dir);
    git.init(if users.exists() {
        &users.object_format
    } else {
        "sha1"
    })?;
    git.borrowed = users.exists().then(|| users.objects.clone());
    files::store(&git.dir.join("info/attributes"), ATTRIBUTES)
}

pub fn first_manifest(git: &Git, listing: &Listing) -> Result<Manifest> {
    let users = listing.own_repository();
    // There may be no index yet, or one that is split over several files. Every file is then read.
    let unchanged = unchanged_files(git, &users.index).unwrap_or_default();
    let sizes = objects::sizes(git, unchanged.values().map(String::as_str))?;
    let filtered = if unchanged.is_empty() {
        vec![]
    } else {
        git.users(
            &git.root,
            &["ls-files", "-z", "--", ":(exclude,attr:!filter)"],
        )?
    };
    let filtered: HashSet<_> = git::fields(&filtered).collect();
    scan::describe(git, listing, |found| {
        let is_settled = manifest::is_before(found.stamp.changed, listing.taken_at);
        let known = |object: &str| {
            Step::Is(Kind::File {
                object: object.into(),
                is_private: false,
            })
        };
        Ok(match unchanged.get(&found.name).filter(|_| is_settled) {
            // A filter, as for LFS, or a rule for line endings makes git's copy differ from the file.
            Some(object)
                if sizes.get(object) == Some(&found.stamp.size)
                    && !filtered.contains(&found.name[..]) =>
            {
                known(object)
            }
            // Reading every such file would take too long, and its bytes would not be kept anyway.
            Some(_) if found.stamp.size > MAX_KEPT_BYTES => known(FileVersion::UNREAD),
            _ => Step::Read { is_private: false },
        })
    })
}

/// Has each file read again whose borrowed bytes the user's repository has lost.
pub fn doubt_borrowed_objects(git: &Git, last: &mut Manifest, users: &Repository) -> Result<()> {
    if git.borrowed.is_none() || last.packs_changed == users.packs_changed() {
        return Ok(());
    }
    let is_kept = |entry: &Entry| entry.stamp.size <= MAX_KEPT_BYTES;
    let versions: Vec<_> = last
        .entries
        .values()
        .filter(|entry| is_kept(entry))
        .filter_map(Entry::version)
        .collect();
    let sizes = objects::sizes(git, versions.iter().map(|version| version.object.as_str()))?;
    for entry in last.entries.values_mut().filter(|entry| is_kept(entry)) {
        if entry
            .version()
            .is_some_and(|version| !sizes.contains_key(&version.object))
        {
            entry.stamp.changed = 0;
        }
    }
    Ok(())
}

/// The objects of the files that are still as this git index has them.
fn unchanged_files(git: &Git, index: &Path) -> Result<HashMap<Name, String>> {
    // The private repository reads a copy, and so runs none of the user's filters. The copy keeps the index's time, by
    // which git knows the entries that are too recent to be trusted.
    let scratch = git.scratch()?;
    let copy = scratch.path().join("index");
    let copy_with_time = || {
        let (mut from, mut to) = (fs::File::open(index)?, fs::File::create(&copy)?);
        std::io::copy(&mut from, &mut to)?;
        to.set_modified(from.metadata()?.modified()?)
    };
    copy_with_time().map_err(|cause| Error::storage(index, cause))?;
    let git = git.with_index(&copy);
    let (listed, changed) = git::side_by_side(
        || git.borrowing(&["ls-files", "-z", "--stage", "-v"], b""),
        || {
            git.borrowing(
                &["diff-files", "-z", "--name-only", "--ignore-submodules"],
                b"",
            )
        },
    );
    let (listed, changed) = (listed?, changed?);
    let changed: HashSet<_> = git::fields(&changed).collect();
    let entries = git::fields(&listed)
        .filter_map(git::split_name)
        .filter(|(_, name)| !changed.contains(name));
    // Any other tag or stage marks a conflict, or a file that git was told not to look at.
    let plain = entries.filter_map(
        |(about, name)| match about.split(' ').collect::<Vec<_>>()[..] {
            ["H", _, object, "0"] => Some((name.into(), object.into())),
            _ => None,
        },
    );
    Ok(plain.collect())
}

/// Migrates the snapshots of format 1, which kept their latest state as a git tree and a git index.
pub fn manifest_from_tree(
    git: &Git,
    listing: &Listing,
    tree: &str,
    taken_at: i64,
) -> Result<Manifest> {
    let unchanged = unchanged_files(git, &git.dir.join("index")).unwrap_or_default();
    let mut manifest = scan::describe(git, listing, |_| Ok(Step::Is(Kind::LeftOut)))?;
    // What has appeared since is for the next snapshot to find.
    let appeared = listing
        .found
        .iter()
        .filter(|found| !found.is_left_out && !manifest::is_before(found.stamp.changed, taken_at));
    let stamps: HashMap<_, _> = listing
        .found
        .iter()
        .map(|found| (&found.name[..], found.stamp))
        .collect();
    let mut entries: BTreeMap<_, _> = appeared.map(|found| (found.name.clone(), None)).collect();
    for (name, version) in repository::files_in_tree(&git.own(&["ls-tree", "-r", "-z", tree], b"")?)
    {
        let stamp = stamps
            .get(name)
            .copied()
            .filter(|_| unchanged.get(name) == Some(&version.object));
        let stamp = stamp.unwrap_or(Stamp {
            mode: version.mode.bits(),
            ..Stamp::default()
        });
        let kind = Kind::File {
            object: version.object,
            is_private: false,
        };
        entries.insert(name.into(), Some(Entry { stamp, kind }));
    }
    manifest.entries.update(entries);
    Ok(Manifest {
        taken_at,
        ..manifest
    })
}
