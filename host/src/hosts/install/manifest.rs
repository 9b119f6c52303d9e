//! What one install has done, so that it can be undone exactly.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Entries, Part, Record};
use crate::config::edits::Edits;
use crate::domain::Result;
use crate::hosts::setup::{Place, Route, Uninstall};
use crate::os::files;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub route: Option<Route>,
    files: BTreeMap<PathBuf, Record>,
    folders: Vec<PathBuf>,
    /// Whether this install registered a plugin with its host.
    pub registered: bool,
}

#[derive(Default)]
pub struct Removal {
    /// What each file is to hold. None removes it.
    pub texts: Vec<(PathBuf, Option<String>)>,
    kept: Vec<PathBuf>,
}

impl Manifest {
    pub fn load(file: &Path) -> Result<Self> {
        Ok(files::read_json(file)?.unwrap_or_default())
    }

    pub fn save(&mut self, edits: &mut Edits, route: &Route, file: &Path) -> Result<()> {
        self.route = Some(route.clone());
        let created = Vec::from_iter(
            edits
                .created_folders()
                .filter(|it| !self.folders.contains(it))
                .cloned(),
        );
        self.folders.extend(created);
        edits.write_private(file, Some(&serde_json::to_string(self)?))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    pub fn forget(&mut self, path: &Path) {
        self.files.remove(path);
    }

    /// Writes each part, once every file has been parsed. Returns the files that were left as the user has them.
    pub fn put<E: Entries>(
        &mut self,
        edits: &mut Edits,
        parts: Vec<(PathBuf, Part<E>)>,
    ) -> Result<Vec<PathBuf>> {
        let (mut planned, mut kept) = (Vec::new(), Vec::new());
        for (path, part) in parts {
            let before = edits.read(&path)?;
            match part.install(&path, before.as_deref(), self.files.get(&path))? {
                Some(after) => planned.push((path, part, before, after)),
                None => kept.push(path),
            }
        }
        for (path, part, before, after) in planned {
            edits.write(&path, Some(&after))?;
            self.remember(path, &part, before, after)?;
        }
        Ok(kept)
    }

    pub fn remember<E: Entries>(
        &mut self,
        path: PathBuf,
        part: &Part<E>,
        before: Option<String>,
        after: String,
    ) -> Result<()> {
        if before.as_ref() != Some(&after) {
            let original = match self.files.get(&path) {
                Some(record) => part.uninstall(&path, before.as_deref(), Some(record))?,
                None => before,
            };
            self.files.insert(
                path,
                Record {
                    original,
                    installed: after,
                },
            );
        }
        Ok(())
    }

    /// The file's text without this part. None if nothing would be left.
    pub fn without<E: Entries>(
        &self,
        edits: &mut Edits,
        path: &Path,
        part: &Part<E>,
    ) -> Result<Option<String>> {
        part.uninstall(path, edits.read(path)?.as_deref(), self.files.get(path))
    }

    /// Any other file that the install wrote, such as the profile of a role that has since gone, counts as hcx's alone.
    pub fn plan_removal<E: Entries>(
        &self,
        edits: &mut Edits,
        mut parts: Vec<(PathBuf, Part<E>)>,
        place: &Place,
        uninstall: &Uninstall,
    ) -> Result<Removal> {
        let shared = uninstall
            .leaves_a_host
            .then(|| place.project.settings_file());
        let is_unnamed = |path: &&PathBuf| {
            parts.iter().all(|(known, _)| known != *path) && shared.as_ref() != Some(path)
        };
        let others = Vec::from_iter(self.files.keys().filter(is_unnamed).cloned());
        parts.extend(
            others
                .into_iter()
                .map(|path| (path, Part::Whole(String::new()))),
        );
        let mut removal = Removal::default();
        for (path, part) in parts {
            let after = self.without(edits, &path, &part)?;
            if matches!(part, Part::Whole(_)) && after.is_some() && after == edits.read(&path)? {
                removal.kept.push(path.clone());
            }
            removal.texts.push((path, after));
        }
        Ok(removal)
    }

    /// Returns the files that were left as the user has them. `file` is the manifest's own.
    pub fn remove(&self, edits: &mut Edits, removal: Removal, file: &Path) -> Result<Vec<PathBuf>> {
        for (path, text) in &removal.texts {
            edits.write(path, text.as_deref())?;
        }
        edits.write_private(file, None)?;
        edits.prune(&self.folders);
        Ok(removal.kept)
    }
}
