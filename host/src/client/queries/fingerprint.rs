//! The state of a task's files, to which its evidence is bound.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rayon::iter::{ParallelBridge, ParallelIterator};
use serde_json::json;

use crate::client::machine::Machine;
use crate::client::snapshots::CACHES;
use crate::domain::{Code, Digest, Patterns, ProjectPath, Result, Timestamp, Workplace};
use crate::os::files;
use crate::protocol::queries::Fingerprint;
use crate::store::copy_hashing;

/// File times come from a coarser clock than the ledger's.
const FILE_CLOCK_LAG_MS: i64 = 20;

pub fn digest(query: &Fingerprint, machine: &Machine) -> Result<Digest> {
    machine.require_own(&query.workplace)?;
    Ok(snapshot(query).digest())
}

/// The mode and the content's digest of each file.
pub struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    pub fn digest(&self) -> Digest {
        let entries: Vec<_> = self
            .0
            .iter()
            .map(|(path, content)| (path.to_string_lossy(), content))
            .collect();
        Digest::of(json!(entries).to_string())
    }

    /// The files of this snapshot that are different or missing in `later`.
    pub fn altered_in(&self, later: &Self) -> Vec<String> {
        let altered = self
            .0
            .iter()
            .filter(|&(path, content)| later.0.get(path) != Some(content));
        altered
            .map(|(path, _)| path.to_string_lossy().into())
            .collect()
    }
}

impl Machine {
    /// Refuses to read or run anything in a worktree that is not this client's to serve.
    pub fn require_own(&self, workplace: &Workplace) -> Result<()> {
        let root = &workplace.root;
        if workplace.machine != self.workplace().machine {
            return Err(Workplace::elsewhere());
        }
        if !root.is_dir() {
            let message = format!(
                "The worktree that holds this result, {}, is gone.",
                root.display()
            );
            return Code::StaleEvidence.refuse(
                message,
                "Restore it, or reject the result so that it is done again.",
            );
        }
        // The path comes from a team's server, and so in the end from whoever submitted the result.
        if self.remote.is_some() && !self.project.shares_repository_with(root) {
            let message = format!(
                "This result's files are in {}, outside this repository.",
                root.display()
            );
            return Code::Forbidden.refuse(message, "Review it from that folder.");
        }
        Ok(())
    }
}

/// Whether anything at or under `paths` has changed since then. Folders count too, since deleting a
/// file changes its folder.
pub fn changed_since(root: &Path, paths: &[ProjectPath], since: Timestamp) -> bool {
    entries(root, paths).any(|(_, it)| files::changed_at(&it).0 + FILE_CLOCK_LAG_MS >= since.0)
}

/// Everything at or under `paths`, less what git ignores inside a folder, such as build output. Links are not followed.
fn entries(root: &Path, paths: &[ProjectPath]) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    let walks = paths
        .iter()
        .map(|path| root.join(path.as_str()))
        .flat_map(|start| {
            let is_folder = start.symlink_metadata().is_ok_and(|it| it.is_dir());
            let walk = is_folder.then(|| {
                let mut walk = ignore::WalkBuilder::new(&start);
                // The user's global ignore file is not read, since the MCP server and a shell might
                // not find the same one.
                walk.hidden(false)
                    .ignore(false)
                    .git_global(false)
                    .require_git(false)
                    .filter_entry(|it| it.file_name() != ".git" && !is_a_cache(it));
                walk.build().flatten().map(ignore::DirEntry::into_path)
            });
            walk.into_iter().flatten().chain([start])
        });
    walks
        .filter_map(|path| Some((path.symlink_metadata().ok()?, path)))
        .map(|(metadata, path)| (path, metadata))
}

pub fn snapshot(fingerprint: &Fingerprint) -> Snapshot {
    let root = &fingerprint.workplace.root;
    let files = entries(root, &fingerprint.paths)
        .par_bridge()
        .filter(|(_, metadata)| !metadata.is_dir())
        .map(|(path, metadata)| {
            let content = match metadata.is_file() {
                true => File::open(&path)
                    .and_then(|file| copy_hashing(file, io::sink()))
                    .map(|(digest, _)| digest.to_string()),
                false => fs::read_link(&path).map(|target| target.to_string_lossy().into()),
            };
            let content = format!(
                "{:o} {}",
                files::tracked_mode(&metadata),
                content.unwrap_or_default()
            );
            (path.strip_prefix(root).unwrap_or(&path).into(), content)
        });
    Snapshot(files.collect())
}

/// A check rewrites its caches on every run, which must not make its own evidence stale.
fn is_a_cache(entry: &ignore::DirEntry) -> bool {
    static PATTERNS: LazyLock<Option<Patterns>> =
        LazyLock::new(|| Patterns::new(&CACHES.map(|line| line.trim_end_matches('/').into())).ok());
    PATTERNS
        .as_ref()
        .is_some_and(|caches| caches.matches(&entry.file_name().to_string_lossy()))
}
