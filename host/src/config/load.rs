//! Reads the settings files that apply, and merges them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::built_in::{BUILT_IN, LOOP_BREAKER};
use super::file::{ADMINISTRATORS_FILE, File};
use super::server::Server;
use super::settings::Settings;
use super::{Environment, Home, Project, layers, merge, packs};
use crate::domain::{Result, Scope};

impl Settings {
    /// Whether no other component may have this name.
    pub fn is_built_in(policy: &str) -> bool {
        BUILT_IN
            .iter()
            .any(|(name, _)| *name == policy && policy != LOOP_BREAKER[0])
    }

    pub fn defaults() -> Result<Self> {
        merge::merge(&[])
    }

    pub fn load(home: &Home, project: &Project) -> Result<Self> {
        Self::of_files(
            home,
            File::read(home.settings_file())?,
            File::read(project.settings_file())?,
        )
    }

    /// The team's server, whatever the project.
    pub fn server(environment: &Environment) -> Result<Option<Server>> {
        File::read(environment.home.settings_file())?.server(environment)
    }

    /// What a server applies to a project: its own file, with that of the first of `scopes` to have one.
    pub fn for_scopes<'a>(
        home: &Home,
        scopes: impl IntoIterator<Item = &'a Scope>,
    ) -> Result<Self> {
        let user = File::read(home.settings_file())?;
        let named = scopes
            .into_iter()
            .find_map(|scope| user.scopes.get(&scope.0));
        let Some(path) = named.map(|path| home.root.join(path)) else {
            return Self::of_files(home, user, File::default());
        };
        if !path.is_file() {
            return Err(user.invalid(
                format!("[scopes] names {}, which is no file", path.display()),
                "Correct the path.",
            ));
        }
        Self::of_files(home, user, File::read(path)?)
    }

    /// The scopes that have a file of their own on a server, each with that file.
    pub fn scope_files(home: &Home) -> Result<BTreeMap<String, PathBuf>> {
        Ok(File::read(home.settings_file())?.scopes)
    }

    /// Whether a project's file says something that a team's server would decide instead.
    pub fn project_governs(project: &Project) -> bool {
        File::read(project.settings_file()).is_ok_and(|file| file.governs())
    }

    pub fn of_user(home: &Home) -> Result<Self> {
        Self::of_files(home, File::read(home.settings_file())?, File::default())
    }

    /// A pack's settings by themselves.
    pub fn of_pack(folder: &Path, text: &str) -> Result<Self> {
        merge::merge(&[packs::parse(folder.join(packs::PACK_FILE), text)?])
    }

    /// Fails if this file, with its packs, could not be put in force on this machine.
    pub fn check_file(home: &Home, path: &Path) -> Result<()> {
        if path == ADMINISTRATORS_FILE || path == home.settings_file() {
            return Self::of_user(home).map(drop);
        }
        Self::of_files(
            home,
            File::read(home.settings_file())?,
            File::read(path.into())?,
        )
        .map(drop)
    }

    pub(super) fn of_files(home: &Home, user: File, project: File) -> Result<Self> {
        merge::merge(&layers::stack(home, user, project)?)
    }
}
