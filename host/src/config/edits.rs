//! Changes to the user's files that either all happen or are all undone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::domain::{Code, Error, Result};
use crate::os::files::{self, read_if_present, write_atomically};

/// The most links that are followed, which is as many as Linux itself follows.
const MAX_LINKS: usize = 40;

#[derive(Clone)]
pub struct Change {
    pub before: Option<String>,
    pub after: Option<String>,
    /// hcx's own bookkeeping, which is not shown.
    private: bool,
}

pub struct Edits {
    dry_run: bool,
    changes: BTreeMap<PathBuf, Change>,
    created: Vec<PathBuf>,
}

impl Edits {
    /// Runs `work`, and returns what it changed. If it fails, every file is put back.
    pub fn apply(
        dry_run: bool,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<BTreeMap<PathBuf, Change>> {
        let mut edits = Self {
            dry_run,
            changes: BTreeMap::new(),
            created: vec![],
        };
        let Err(mut error) = work(&mut edits) else {
            edits
                .changes
                .retain(|_, change| !change.private && change.before != change.after);
            return Ok(edits.changes);
        };
        if dry_run {
            return Err(error);
        }
        for (path, change) in edits.changes.clone() {
            if read_if_present(&path).is_ok_and(|now| now != change.before)
                && let Err(cause) = edits.put(&path, change.before.as_deref())
            {
                error.hint += &format!(" A file could not be put back: {}", cause.message);
            }
        }
        edits.prune(&edits.created);
        Err(error)
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub fn created_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.created.iter()
    }

    pub fn read(&self, path: &Path) -> Result<Option<String>> {
        match self.changes.get(path) {
            Some(change) if self.dry_run => Ok(change.after.clone()),
            _ => read_if_present(path),
        }
    }

    /// Reads a file that is about to change, perhaps by another program's hand.
    pub fn watch(&mut self, path: &Path) -> Result<Option<String>> {
        let text = self.read(path)?;
        self.changes.entry(path.into()).or_insert(Change {
            before: text.clone(),
            after: text.clone(),
            private: false,
        });
        Ok(text)
    }

    /// Writes a file, or removes it if `text` is None.
    pub fn write(&mut self, path: &Path, text: Option<&str>) -> Result<()> {
        if self.watch(path)?.as_deref() != text && !self.dry_run {
            self.put(path, text)?;
        }
        self.changes
            .entry(path.into())
            .and_modify(|change| change.after = text.map(String::from));
        Ok(())
    }

    pub fn write_private(&mut self, path: &Path, text: Option<&str>) -> Result<()> {
        if !self.dry_run && text.is_some() {
            files::create_folder(path.parent().unwrap_or(path))?;
        }
        self.write(path, text)?;
        self.changes
            .entry(path.into())
            .and_modify(|change| change.private = true);
        Ok(())
    }

    /// Removes those of `folders` that are empty.
    pub fn prune(&self, folders: &[PathBuf]) {
        if self.dry_run {
            return;
        }
        let mut folders = folders.to_vec();
        folders.sort();
        folders
            .iter()
            .rev()
            .for_each(|folder| _ = fs::remove_dir(folder));
    }

    fn put(&mut self, path: &Path, text: Option<&str>) -> Result<()> {
        let follow = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
        let target = std::iter::successors(Some(path.to_owned()), follow)
            .take(MAX_LINKS)
            .last()
            .unwrap_or(path.into());
        // A cloned project could otherwise have hcx write into, say, a shell's start-up file.
        if target.extension() != path.extension()
            && path.extension().is_some_and(|kind| kind == "md")
        {
            let message = format!(
                "{} links to {}, which is another kind of file.",
                path.display(),
                target.display()
            );
            return Code::Forbidden.refuse(
                message,
                "Remove the link, and run this again. Nothing was changed.",
            );
        }
        let failed = |cause| Error {
            hint: "Check its permissions and the free space. Nothing was changed.".into(),
            ..Error::storage(path, cause)
        };
        let Some(text) = text else {
            return fs::remove_file(&target).map_err(failed);
        };
        let folder = target.parent().unwrap_or(&target);
        self.created.extend(
            folder
                .ancestors()
                .take_while(|it| !it.exists())
                .map(PathBuf::from),
        );
        fs::create_dir_all(folder)
            .and_then(|()| write_atomically(&target, text.as_bytes()))
            .map_err(failed)
    }
}

pub fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Edits the plain text, and gives the result the file's own byte-order mark and line endings.
pub fn edit_text(
    path: &Path,
    text: &str,
    change: impl FnOnce(&str) -> Result<String, String>,
) -> Result<String> {
    let before = plain(text);
    let after = change(&before).map_err(|cause| {
        Code::InvalidArgument.error(
            format!("{} does not parse: {}", path.display(), cause.trim()),
            "Correct it, and run this again. Nothing was changed.",
        )
    })?;
    if after == before {
        return Ok(text.into());
    }
    let mark = if text.starts_with('\u{feff}') {
        "\u{feff}"
    } else {
        ""
    };
    let written = text[mark.len()..].split_inclusive('\n').collect::<Vec<_>>();
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let [old, new] = [&before, &after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    // A line that stays keeps its own ending, as a file may mix them.
    let steps = similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new);
    let pieces = steps.iter().map(|step| match step.tag() {
        similar::DiffTag::Equal => written[step.old_range()].concat(),
        _ => new[step.new_range()].concat().replace('\n', ending),
    });
    Ok(format!("{mark}{}", pieces.collect::<String>()))
}
