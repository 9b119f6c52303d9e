//! Finds out what a shell call would delete for good, which only the agent's machine can tell.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ignore::WalkBuilder;

use crate::client::snapshots::{CACHES, MAX_IGNORED_BYTES, MAX_KEPT_BYTES};
use crate::config::{Home, Project};
use crate::domain::ToolInput;
use crate::domain::shell::{Place, deleted_recursively};
use crate::os::files;

const TIME: Duration = Duration::from_millis(500);
const MAX_PATHS: usize = 2_000;

/// Adds where a shell call runs, and what it would delete that no snapshot holds.
pub fn add_to(input: &mut ToolInput, home: &Home, project: &Project, has_history: bool) {
    let Some(line) = &input.command else {
        return;
    };
    let folder = input
        .folder
        .as_ref()
        .map_or(project.cwd.clone(), PathBuf::from);
    let folder = if folder.starts_with(&project.root) {
        folder
    } else {
        folder.canonicalize().unwrap_or(folder)
    };
    let place = Place {
        root: project.root.clone(),
        folder,
        home: std::env::home_dir().unwrap_or_default(),
        hcx_home: home.root.clone(),
    };
    let deadline = Instant::now() + TIME;
    for pattern in deleted_recursively(line, &place) {
        for target in matching(&pattern, &place.root) {
            let is_held_inside =
                has_history && target.starts_with(&place.root) && Instant::now() < deadline;
            let lost = is_held_inside
                .then(|| unsaved_under(&target, &place.root, deadline))
                .flatten()
                .unwrap_or(vec![target]);
            input.unsaved.extend(
                lost.iter()
                    .map(|path| place.spell(path))
                    .take(MAX_PATHS.saturating_sub(input.unsaved.len())),
            );
        }
    }
    input.place = Some(place);
}

/// What the shell makes of a path in the project, with the links above it followed. Elsewhere, nothing is looked into.
fn matching(pattern: &Path, root: &Path) -> Vec<PathBuf> {
    let real = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let Ok(inside) = pattern.strip_prefix(root) else {
        return vec![
            real(pattern)
                .filter(|it| it.starts_with(root))
                .unwrap_or(pattern.into()),
        ];
    };
    let mut found = vec![root.to_owned()];
    for part in inside.iter().map(|part| part.to_string_lossy()) {
        let glob = part
            .contains(['*', '?', '['])
            .then(|| gix_ignore::glob::Pattern::from_bytes_without_negation(part.as_bytes()))
            .flatten();
        let fits = |glob: &gix_ignore::glob::Pattern, name: &[u8]| {
            glob.matches(name.into(), gix_ignore::glob::wildmatch::Mode::empty())
                && (!name.starts_with(b".") || part.starts_with('.'))
        };
        let within = |folder: &PathBuf| match &glob {
            Some(glob) => files::entries(folder)
                .filter(|it| fits(glob, it.file_name().unwrap_or_default().as_encoded_bytes()))
                .collect(),
            None => vec![folder.join(&*part)],
        };
        found = found.iter().flat_map(within).take(MAX_PATHS).collect();
    }
    let follows_link = pattern.as_os_str().as_encoded_bytes().ends_with(b"/");
    found
        .iter()
        .filter(|path| path.symlink_metadata().is_ok())
        .filter_map(|path| {
            if follows_link {
                path.canonicalize().ok()
            } else {
                real(path)
            }
        })
        .collect()
}

/// The ignored folders, repositories and large files at or under a path of the project. None if there was no time to look.
fn unsaved_under(target: &Path, root: &Path, deadline: Instant) -> Option<Vec<PathBuf>> {
    let is_cache = |path: &Path| {
        path.file_name()
            .and_then(|name| name.to_str())
            .is_some_and(|name| {
                CACHES
                    .iter()
                    .any(|cache| cache.strip_suffix('/') == Some(name))
            })
    };
    let wanted = target.to_owned();
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false)
        .ignore(false)
        .require_git(false)
        .parents(false)
        .filter_entry(move |entry| {
            let path = entry.path();
            (path.starts_with(&wanted) || wanted.starts_with(path))
                && entry.file_name() != ".git"
                && !is_cache(path)
        });
    let mut seen = HashSet::new();
    for entry in walk.build().flatten() {
        if Instant::now() > deadline {
            return None;
        }
        seen.insert(entry.into_path());
    }
    if !target
        .parent()
        .is_some_and(|folder| target == root || seen.contains(folder))
    {
        return Some(vec![target.to_owned()]);
    }

    let folders = seen
        .iter()
        .filter(|path| path.starts_with(target) && !path.is_symlink());
    let is_lost = |path: &PathBuf| {
        path.symlink_metadata()
            .is_ok_and(|it| match (it.is_dir(), seen.contains(path)) {
                (true, is_seen) => {
                    !is_seen && !is_cache(path) && files::entries(path).next().is_some()
                }
                (false, true) => it.len() > MAX_KEPT_BYTES,
                (false, false) => it.len() > MAX_IGNORED_BYTES,
            })
    };
    let mut lost: Vec<_> = folders
        .flat_map(|folder| files::entries(folder))
        .chain([target.to_owned()])
        .filter(is_lost)
        .collect();
    lost.sort();
    Some(lost)
}
