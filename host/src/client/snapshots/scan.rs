//! Brings the private index up to date with the worktree.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use super::git::{self, Git};
use super::ignored::IgnoredAtFirst;
use super::objects::MAX_KEPT_BYTES;
use crate::domain::{Code, Result};
use crate::os::files;

pub const MAX_FILES: usize = 200_000;
/// How much one snapshot may have to read.
const MAX_READ_BYTES: u64 = 1 << 30;
/// How deep repositories may be nested in each other.
const MAX_NESTING: usize = 8;
/// From this many files on, one pack is written much faster than an object for each.
const PACK_FROM_FILES: usize = 500;
pub const TOO_LARGE_HINT: &str = "Add what is generated to .gitignore.";

type Name = Vec<u8>;

/// Where the worktree may differ from the index.
#[derive(Default)]
pub struct Differences {
    deleted: Vec<Name>,
    touched: BTreeSet<Name>,
    new: BTreeSet<Name>,
}

impl Differences {
    pub fn find(git: &Git) -> Result<Self> {
        // The two walks take about as long as each other, so they run side by side.
        let (known, new) = git::side_by_side(
            || git.own(&["diff-files", "-z", "--name-status"], b""),
            || new_files(git),
        );
        let (new, placeholders) = new?;
        let mut differences = Self {
            new,
            touched: BTreeSet::new(),
            deleted: placeholders,
        };
        let known = known?;
        let mut fields = git::fields(&known);
        while let (Some(status), Some(name)) = (fields.next(), fields.next()) {
            if status == b"D" {
                differences.deleted.push(name.into());
            } else {
                differences.touched.insert(name.into());
            }
        }
        Ok(differences)
    }

    /// Leaves out the files that are not in the index only because they were ignored, and that nobody has touched.
    pub fn leave_out(&mut self, git: &Git, ignored: &IgnoredAtFirst) {
        self.new.retain(|name| !ignored.is_untouched(git, name));
    }

    pub fn new_files(&self) -> usize {
        self.new.len()
    }

    /// Has these read too, even if they are ignored.
    pub fn include(&mut self, git: &Git, names: Vec<Name>) {
        let is_reachable = |name: &Name| {
            let path = git.root.join(files::path_of_bytes(name));
            path.parent()
                .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
        };
        self.touched.extend(names.into_iter().filter(is_reachable));
    }

    pub fn is_empty(&self) -> bool {
        self.deleted.is_empty() && self.touched.is_empty() && self.new.is_empty()
    }

    pub fn stage(mut self, git: &Git) -> Result<()> {
        self.touched.append(&mut self.new);
        let mut gone = self.deleted;
        let mut small = Vec::new();
        let mut large = Vec::new();
        let mut bytes = 0;
        for name in self.touched {
            let Some(size) = readable_size(&git.root.join(files::path_of_bytes(&name))) else {
                gone.push(name);
                continue;
            };
            bytes += size;
            if size > MAX_KEPT_BYTES {
                large.push(name)
            } else {
                small.push(name)
            }
        }
        if bytes > MAX_READ_BYTES {
            return Code::TooLarge.refuse(
                format!(
                    "It has over {} GiB of new or changed files.",
                    MAX_READ_BYTES >> 30
                ),
                TOO_LARGE_HINT,
            );
        }
        let update = |settings: &[&str], flags: &[&str], names: &[Name]| {
            if names.is_empty() {
                return Ok(());
            }
            let arguments = [
                settings,
                &["update-index", "--add", "--remove", "--replace"],
                flags,
                &["-z", "--stdin"],
            ]
            .concat();
            git.own(&arguments, &git::name_list(names)).map(drop)
        };
        let packing: &[&str] = if small.len() >= PACK_FROM_FILES {
            &["-c", "core.bigFileThreshold=1"]
        } else {
            &[]
        };
        update(&[], &["--force-remove"], &gone)?;
        update(packing, &[], &small)?;
        update(&[], &["--info-only"], &large)
    }
}

/// None for what a snapshot cannot hold, such as a pipe or a file that cannot be opened.
fn readable_size(path: &Path) -> Option<u64> {
    let file = path.symlink_metadata().ok()?;
    let is_readable = file.is_symlink() || file.is_file() && File::open(path).is_ok();
    is_readable.then_some(file.len())
}

/// The files that are neither in the index nor ignored, and the placeholders that were put in the index to find them.
///
/// Git lists a nested repository as one folder, and looks inside only once the index has an entry there.
fn new_files(git: &Git) -> Result<(BTreeSet<Name>, Vec<Name>)> {
    let mut placeholders = Vec::new();
    let mut depth = 0;
    loop {
        let listed = git.own(&["ls-files", "-z", "--others", "--exclude-standard"], b"")?;
        let (mut nested, names): (Vec<_>, Vec<_>) =
            git::fields(&listed).partition(|name| name.ends_with(b"/"));
        nested.retain(|folder| is_part_of_this_tree(&git.root.join(files::path_of_bytes(folder))));
        depth += 1;
        if nested.is_empty() || depth > MAX_NESTING {
            return Ok((names.into_iter().map(Vec::from).collect(), placeholders));
        }
        let empty = git::line(&git.own(&["hash-object", "--stdin"], b"")?);
        let added: Vec<_> = nested
            .iter()
            .map(|folder| [folder, &b".hcx-placeholder"[..]].concat())
            .collect();
        let entries: Vec<_> = added
            .iter()
            .map(|name| [format!("100644 {empty}\t").as_bytes(), name].concat())
            .collect();
        git.own(
            &["update-index", "-z", "--index-info"],
            &git::name_list(&entries),
        )?;
        placeholders.extend(added);
    }
}

/// A linked worktree is a tree of its own, even where it lies inside the project.
fn is_part_of_this_tree(folder: &Path) -> bool {
    let git_dir = gix_discover::path::from_gitdir_file(&folder.join(".git"));
    !git_dir.is_ok_and(|git_dir| git_dir.join("commondir").exists())
}
