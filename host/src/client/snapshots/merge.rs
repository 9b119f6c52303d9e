//! Carries changes between a private copy and its original. The original's go into the copy first, where conflicts are resolved and the
//! checks run. What then lands in the original is a plain replacement of files, all or none.

use std::path::PathBuf;

use super::git::{self, Git};
use super::manifest::Manifest;
use super::objects::{self, MAX_KEPT_BYTES};
use super::record::Author;
use super::revert::{Plan, REVERT_TIME};
use super::scan;
use super::store::{Purpose, Snapshots, Taken};
use crate::conventions::SETTINGS_FOLDER;
use crate::domain::text::some_of;
use crate::domain::{
    Attribution, Change, ChangeSet, Code, Digest, FileMode, FileVersion, Merge, ProjectPath,
    Result, Revert, TaskId,
};
use crate::os::files;

/// A sandbox keeps an agent from these folders of a worktree, but not from those of a copy inside it.
const GUARDED_FOLDERS: [&str; 6] = [
    ".git",
    ".hcx",
    ".agents",
    ".claude",
    ".mcp.json",
    SETTINGS_FOLDER,
];
const LABELS: [&str; 3] = ["yours", "base", "theirs"];

pub struct Updated {
    /// The files that both sides have changed in the same place, now or at an earlier merge whose markers are still there.
    pub conflicts: Vec<ProjectPath>,
    pub has_new_conflicts: bool,
}

impl Snapshots {
    fn conflicts_file(&self) -> PathBuf {
        self.folder.join("conflicts.json")
    }

    /// What has changed in the original since the last merge.
    fn incoming(&self, original: &Taken) -> Result<ChangeSet> {
        let base = Manifest::read(&self.base_file())?.ok_or_else(Self::gone)?;
        let mut incoming = ChangeSet::default();
        for edit in scan::differences(&base, &original.manifest) {
            if edit.after.is_some() || !original.manifest.leaves_out(&edit.path.to_bytes()) {
                incoming.add(edit.path.clone(), edit.as_change(Attribution::Own));
            }
        }
        Ok(incoming)
    }

    /// All that the copy has changed since the last merge, less what checks have left behind.
    pub fn outgoing(&self) -> Result<ChangeSet> {
        let now = self.lock(REVERT_TIME)?.take(Purpose::Turn)?;
        let mut is_by_product = std::collections::BTreeMap::new();
        for number in 1..=now.number() {
            for edit in self.record(number)?.interval.edits {
                *is_by_product.entry(edit.path).or_insert(true) &=
                    edit.suspect == Some(crate::domain::Suspect::Check);
            }
        }
        Ok(self
            .incoming(&now)?
            .filtered(|path, _| is_by_product.get(path) == Some(&false)))
    }

    /// Brings this copy up to date. `key` and `task` tell a mission that the edits are not its worker's.
    pub fn update_from(
        &self,
        original: &Self,
        key: Digest,
        task: Option<TaskId>,
    ) -> Result<Updated> {
        let mut own = self.lock(REVERT_TIME)?;
        let now = own.take(Purpose::Mission)?;
        let mut locked = original.lock(REVERT_TIME)?;
        let theirs = locked.take(Purpose::Mission)?;
        let incoming = self.incoming(&theirs)?;
        transfer(&incoming, &locked.git, &theirs.manifest, &own.git)?;
        drop(locked);

        let Plan {
            changes,
            mut conflicts,
            missing,
        } = own.plan(&now, &[incoming.reversed()], false)?;
        require_bytes(&missing)?;
        let mut changes = changes.filtered(|path, _| !conflicts.contains(path));
        let ours = |path: &ProjectPath| now.manifest.version_of(&path.to_bytes());
        // Where a file stands in the way of a folder, or the reverse, the copy stays as it is.
        for (path, change) in incoming
            .iter()
            .filter(|(path, change)| conflicts.contains(path) && ours(path) != change.before)
        {
            changes.add(
                path.clone(),
                Change {
                    before: ours(path),
                    after: with_markers(&own.git, ours(path), change)?,
                    ..*change
                },
            );
        }
        let contested = incoming
            .iter()
            .filter(|(path, change)| ours(path) != change.before);
        let merge = Merge::Update(
            contested
                .map(|(path, change)| (path.clone(), change.after.clone()))
                .collect(),
        );

        let has_new_conflicts = !conflicts.is_empty();
        let markers = [
            format!("<<<<<<< {}", LABELS[0]),
            format!(">>>>>>> {}", LABELS[2]),
        ];
        let is_marked = |path: &ProjectPath| {
            std::fs::read(own.git.locate(&path.to_bytes())).is_ok_and(|bytes| {
                markers
                    .iter()
                    .any(|marker| memchr::memmem::find(&bytes, marker.as_bytes()).is_some())
            })
        };
        let earlier: Vec<ProjectPath> =
            files::read_json(&self.conflicts_file())?.unwrap_or_default();
        conflicts.extend(earlier.into_iter().filter(|path| {
            ours(path).is_some_and(|it| it.mode != FileMode::LINK) && is_marked(path)
        }));
        conflicts.sort();
        conflicts.dedup();
        if !incoming.is_empty() {
            files::store(&self.conflicts_file(), serde_json::to_vec(&conflicts)?)?;
            own.revert(
                now,
                &changes,
                Author::Mission(key),
                task.map(|task| Revert {
                    task,
                    is_undo: false,
                    merge: Some(merge),
                }),
            )?;
            theirs.manifest.write(&self.base_file())?;
        }
        Ok(Updated {
            conflicts,
            has_new_conflicts,
        })
    }

    /// A command's text cannot be told from its paths, so the copy's path may have got into a file in place of the project's.
    fn without_own_path(&self, git: &Git, changes: &ChangeSet) -> Result<ChangeSet> {
        let suffix = format!(
            "/{}/{}",
            crate::domain::COPIES_FOLDER,
            self.root.file_name().unwrap_or_default().to_string_lossy()
        );
        let sizes = objects::sizes(
            git,
            changes
                .iter()
                .filter_map(|(_, change)| Some(change.after.as_ref()?.object.as_str())),
        )?;
        let small: Vec<_> = sizes
            .iter()
            .filter(|(_, size)| **size <= MAX_KEPT_BYTES)
            .map(|(object, _)| object.as_str())
            .collect();
        let mut mended = std::collections::HashMap::new();
        for batch in small.chunks(32) {
            for (object, bytes) in batch.iter().zip(objects::read(git, batch)?) {
                if let Some(text) = str::from_utf8(&bytes)
                    .ok()
                    .filter(|text| text.contains(&suffix))
                {
                    mended.insert(
                        *object,
                        git::line(&git.own(
                            &["hash-object", "-w", "--stdin"],
                            text.replace(&suffix, "").as_bytes(),
                        )?),
                    );
                }
            }
        }
        let mut all = ChangeSet::default();
        for (path, change) in changes.iter() {
            let after = change.after.as_ref().map(|it| FileVersion {
                object: mended.get(it.object.as_str()).unwrap_or(&it.object).clone(),
                mode: it.mode,
            });
            all.add(
                path.clone(),
                Change {
                    after,
                    ..change.clone()
                },
            );
        }
        Ok(all)
    }

    /// Makes these changes of the copy in the original. Returns false, and changes nothing, if the original has changed since the last
    /// merge in one of these files, or with `is_checked` in any. Only an `accepted` change may put a file back as it is committed.
    pub fn land_in(
        &self,
        original: &Self,
        changes: &ChangeSet,
        is_checked: bool,
        accepted: &[ProjectPath],
        key: Digest,
        task: Option<TaskId>,
    ) -> Result<bool> {
        let mut own = self.lock(REVERT_TIME)?;
        let result = own.take(Purpose::Mission)?;
        let mut locked = original.lock(REVERT_TIME)?;
        let now = locked.take(Purpose::Mission)?;
        let is_guarded = |path: &&ProjectPath| {
            now.denies(path)
                || GUARDED_FOLDERS.iter().any(|folder| {
                    path.as_str()
                        .split('/')
                        .next()
                        .is_some_and(|top| top.eq_ignore_ascii_case(folder))
                })
        };
        let guarded = some_of(changes.paths().filter(is_guarded));
        if !guarded.is_empty() {
            return Code::Forbidden.refuse(
                format!("No agent may change {guarded}, so nothing was merged."),
                "Reject the result, and have that put back.",
            );
        }
        if self
            .incoming(&now)?
            .paths()
            .any(|path| is_checked || changes.get(path).is_some())
        {
            return Ok(false);
        }

        // In a copy, other people's uncommitted work looks like the worker's own, and `git checkout .` or `git stash` takes it too.
        let committed = now
            .head()
            .commit
            .map(|commit| now.listing.own_repository().files_of(&locked.git, &commit))
            .unwrap_or_default();
        let is_put_back = |path: &ProjectPath, change: &Change| {
            let [before, after] = [&change.before, &change.after]
                .map(|it| it.as_ref().map(|version| &version.object));
            before != after
                && after.is_some()
                && after
                    == committed
                        .get(&path.to_bytes())
                        .map(|version| &version.object)
        };
        let discarded = some_of(
            changes
                .filtered(|path, change| is_put_back(path, change) && !accepted.contains(path))
                .paths(),
        );
        if !discarded.is_empty() {
            return Code::StaleEvidence.refuse(format!("This would discard others' uncommitted work in {discarded}, so nothing was merged."), "Reject it, or approve it with accept:[paths].");
        }

        let changes = &self.without_own_path(&own.git, changes)?;
        transfer(changes, &own.git, &result.manifest, &locked.git)?;
        let plan = locked.plan(&now, &[changes.reversed()], false)?;
        require_bytes(&plan.missing)?;
        if !plan.conflicts.is_empty() {
            return Code::Conflict.refuse(
                format!(
                    "Other files are in the way of {}, so nothing was merged.",
                    some_of(plan.conflicts)
                ),
                "Reject the result, or have the user move them.",
            );
        }
        locked.revert(
            now,
            &plan.changes,
            Author::Mission(key),
            task.map(|task| Revert {
                task,
                is_undo: false,
                merge: Some(Merge::Landing),
            }),
        )?;
        Ok(true)
    }
}

/// Gives another store the bytes of these changes, with those of the large files that no snapshot keeps.
fn transfer(changes: &ChangeSet, from: &Git, manifest: &Manifest, to: &Git) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let entries = changes
        .paths()
        .filter_map(|path| manifest.entries.get_key_value(&path.to_bytes()));
    let large: Vec<_> = entries
        .filter(|(_, entry)| entry.is_file() && entry.stamp.size > MAX_KEPT_BYTES)
        .map(|(name, _)| &name[..])
        .collect();
    objects::hash(from, &large, &[])?;
    let versions = changes
        .iter()
        .flat_map(|(_, change)| change.before.iter().chain(&change.after));
    objects::import(to, from, versions.map(|version| version.object.as_str()))
}

fn require_bytes(missing: &[ProjectPath]) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    Code::TooLarge.refuse(
        format!(
            "{} is too large to merge, or cannot be read.",
            some_of(missing)
        ),
        "Do this work without isolation.",
    )
}

/// The file that the worker is given to resolve. A deletion gives way to an edit, and what is not text becomes the version that has landed.
fn with_markers(
    git: &Git,
    ours: Option<FileVersion>,
    incoming: &Change,
) -> Result<Option<FileVersion>> {
    let (Some(ours), Some(theirs)) = (&ours, &incoming.after) else {
        return Ok(ours.or(incoming.after.clone()));
    };
    if [ours, theirs]
        .iter()
        .any(|version| version.mode == FileMode::LINK)
    {
        return Ok(Some(theirs.clone()));
    }
    let scratch = git.scratch()?;
    let sides = LABELS.map(|name| scratch.path().join(name));
    for (file, version) in sides
        .iter()
        .zip([Some(ours), incoming.before.as_ref(), Some(theirs)])
    {
        let bytes = version.and_then(|it| objects::read(git, &[&it.object]).ok()?.pop());
        files::store(file, bytes.unwrap_or_default())?;
    }
    let [own, base, other] = sides.each_ref().map(|file| file.to_string_lossy());
    // It fails when it has written markers, and for a binary file, which it leaves alone.
    _ = git.own(
        &[
            &["merge-file"],
            LABELS.map(|label| ["-L", label]).as_flattened(),
            &[&own, &base, &other],
        ]
        .concat(),
        b"",
    );
    let object = git::line(&git.own(&["hash-object", "-w", "--no-filters", "--", &own], b"")?);
    Ok(Some(if object == ours.object {
        theirs.clone()
    } else {
        FileVersion {
            object,
            ..ours.clone()
        }
    }))
}
