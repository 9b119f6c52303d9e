//! The bytes of files, as git's objects.

use std::collections::HashMap;
use std::path::PathBuf;

use super::git::{self, Git};
use super::names::Name;
use crate::domain::{Error, FileVersion, ProjectPath, Result};
use crate::os::files;

/// A snapshot knows a larger file only by its digest.
pub const MAX_KEPT_BYTES: u64 = 8 << 20;
/// From this many files on, one pack is written much faster than an object for each.
const PACK_FROM_FILES: usize = 500;

/// Reads files of the worktree, and returns the digest of each that could be read. Those in `kept` are stored too.
pub fn hash(git: &Git, kept: &[&[u8]], only_hashed: &[&[u8]]) -> Result<HashMap<Name, String>> {
    if kept.is_empty() && only_hashed.is_empty() {
        return Ok(HashMap::new());
    }
    let scratch = git.scratch()?;
    let git = git.with_index(&scratch.path().join("index"));
    let packing: &[&str] = if kept.len() >= PACK_FROM_FILES {
        &["-c", "core.bigFileThreshold=1"]
    } else {
        &[]
    };
    for (settings, flags, names) in [
        (packing, &[][..], kept),
        (&[], &["--info-only"], only_hashed),
    ] {
        // Git gives up on all files at the first that it cannot open.
        let is_readable = |name: &&[u8]| {
            git.locate(name).is_symlink() || std::fs::File::open(git.locate(name)).is_ok()
        };
        let names: Vec<_> = names.iter().copied().filter(is_readable).collect();
        if !names.is_empty() {
            let arguments = [
                settings,
                &["update-index", "--add", "--remove", "--replace"],
                flags,
                &["-z", "--stdin"],
            ];
            git.own(&arguments.concat(), &git::name_list(&names))?;
        }
    }
    let listed = git.own(&["ls-files", "-z", "--stage"], b"")?;
    let entries = git::fields(&listed).filter_map(git::split_name);
    Ok(entries
        .filter_map(|(about, name)| Some((name.into(), about.split(' ').nth(1)?.into())))
        .collect())
}

fn one_to_a_line<'a>(objects: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
    objects
        .into_iter()
        .flat_map(|object| [object.as_bytes(), b"\n"])
        .flatten()
        .copied()
        .collect()
}

/// The sizes of those objects that can be read, from either repository.
pub fn sizes<'a>(
    git: &Git,
    objects: impl IntoIterator<Item = &'a str>,
) -> Result<HashMap<String, u64>> {
    let asked = one_to_a_line(objects);
    if asked.is_empty() {
        return Ok(HashMap::new());
    }
    let answers = git.borrowing(
        &[
            "cat-file",
            "--buffer",
            "--batch-check=%(objectname) %(objectsize)",
        ],
        &asked,
    )?;
    let read = |answer: &str| {
        let (object, size) = answer.split_once(' ')?;
        Some((object.into(), size.parse().ok()?))
    };
    Ok(git::line(&answers).lines().filter_map(read).collect())
}

/// The bytes of these objects, in their order.
pub fn read(git: &Git, objects: &[&str]) -> Result<Vec<Vec<u8>>> {
    let printed = git.borrowing(
        &["cat-file", "--buffer", "--batch=%(objectsize)"],
        &one_to_a_line(objects.iter().copied()),
    )?;
    let mut rest = &printed[..];
    let mut next = || {
        let (size, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        let (bytes, after) = after.split_at_checked(git::line(size).parse().ok()?)?;
        rest = after.get(1..)?;
        Some(bytes.to_vec())
    };
    objects
        .iter()
        .map(|object| {
            next().ok_or_else(|| Error::storage(&git.dir, format!("it lacks the object {object}")))
        })
        .collect()
}

/// The same, for the objects that the private repository has itself.
fn own_sizes<'a>(
    git: &Git,
    objects: impl IntoIterator<Item = &'a str>,
) -> Result<HashMap<String, u64>> {
    sizes(
        &Git {
            borrowed: None,
            ..git.clone()
        },
        objects,
    )
}

/// Copies those objects of up to `max_bytes` that only the user's repository has. Their `git gc` may prune them.
pub fn keep_borrowed<'a>(
    git: &Git,
    versions: impl IntoIterator<Item = &'a FileVersion>,
    max_bytes: u64,
) -> Result<()> {
    if git.borrowed.is_none() {
        return Ok(());
    }
    let mut objects: Vec<_> = versions
        .into_iter()
        .map(|version| version.object.as_str())
        .collect();
    let own = own_sizes(git, objects.iter().copied())?;
    objects.retain(|object| !own.contains_key(*object));
    keep(git, objects, max_bytes)
}

/// Copies objects of up to `max_bytes` into a pack of the private repository, and flushes that to the disk.
pub fn keep<'a>(
    git: &Git,
    objects: impl IntoIterator<Item = &'a str>,
    max_bytes: u64,
) -> Result<()> {
    let sizes = sizes(git, objects)?;
    pack(
        git,
        sizes
            .iter()
            .filter(|&(_, &size)| size <= max_bytes)
            .map(|(object, _)| object.as_str()),
    )
    .map(drop)
}

/// Copies those of these objects that another store has of its own.
pub fn import<'a>(git: &Git, from: &Git, objects: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let listed = git::line(&from.own(
        &[
            "cat-file",
            "--batch-all-objects",
            "--unordered",
            "--batch-check=%(objectname)",
        ],
        b"",
    )?);
    let theirs: std::collections::HashSet<_> = listed.lines().collect();
    let lender = Git {
        borrowed: Some(from.dir.join("objects")),
        ..git.clone()
    };
    pack(
        &lender,
        objects.into_iter().filter(|object| theirs.contains(object)),
    )
    .map(drop)
}

/// Returns the name of the pack. None if there was nothing to put in it.
fn pack<'a>(git: &Git, objects: impl IntoIterator<Item = &'a str>) -> Result<Option<String>> {
    let wanted = one_to_a_line(objects);
    if wanted.is_empty() {
        return Ok(None);
    }
    let prefix = git.dir.join("objects/pack/pack");
    let arguments = [
        "-c",
        "core.fsync=pack,pack-metadata",
        "pack-objects",
        "--quiet",
        "--window=0",
        &prefix.to_string_lossy(),
    ];
    Ok(Some(format!(
        "pack-{}",
        git::line(&git.borrowing(&arguments, &wanted)?)
    )))
}

/// Removes every other object from the private repository.
pub fn keep_only<'a>(git: &Git, objects: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let folder = git.dir.join("objects");
    // A diff stores its trees with no lock held, so whatever appears from now on is left alone.
    let present: Vec<_> = files::entries(&folder)
        .flat_map(|inner| files::entries(&inner))
        .collect();
    let kept = pack(git, own_sizes(git, objects)?.keys().map(String::as_str))?;
    let is_kept = |file: &PathBuf| {
        kept.as_ref()
            .is_some_and(|name| file.file_stem().is_some_and(|stem| stem == name.as_str()))
    };
    present
        .into_iter()
        .filter(|file| !is_kept(file))
        .for_each(|file| _ = std::fs::remove_file(file));
    Ok(())
}

/// Stores a tree of these versions, without looking at the worktree, and returns its digest.
pub fn write_tree<'a>(
    git: &Git,
    files: impl IntoIterator<Item = (&'a ProjectPath, &'a FileVersion)>,
) -> Result<String> {
    let scratch = git.scratch()?;
    let git = git.with_index(&scratch.path().join("index"));
    let entries: Vec<_> = files
        .into_iter()
        .map(|(path, version)| [format!("{version}\t").into_bytes(), path.to_bytes()].concat())
        .collect();
    git.own(
        &["update-index", "-z", "--index-info"],
        &git::name_list(&entries),
    )?;
    Ok(git::line(&git.own(&["write-tree", "--missing-ok"], b"")?))
}
