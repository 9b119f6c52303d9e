//! Reads the settings files that apply, and merges them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::built_in::{BUILT_IN, LOOP_BREAKER};
use super::file::{ADMINISTRATORS_FILE, File, parse_toml};
use super::server::Server;
use super::settings::Settings;
use super::{Environment, Home, Project, layers, merge, packs};
use crate::domain::{Digest, Result, Scope};
use crate::os::files::read_if_present;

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
            File::read(home.settings_file())?.within(project),
            File::read(project.settings_file())?,
        )
    }

    /// The team's server, whatever the project.
    pub fn server(environment: &Environment) -> Result<Option<Server>> {
        File::read(environment.home.settings_file())?.server(environment)
    }

    /// What a server applies to a project: its own file, with the scope's if it names one.
    pub fn for_scope(home: &Home, scope: &Scope) -> Result<Self> {
        let user = File::read(home.settings_file())?;
        let named = user.scopes.get(&scope.0);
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

    /// A digest of all that a server's files say, whatever their comments and layout. The packs and components that they
    /// name are pinned in them.
    pub fn digest_of_servers_files(home: &Home) -> Result<Digest> {
        let of_scopes = Self::scope_files(home)?
            .into_values()
            .map(|path| home.root.join(path));
        let mut contents = Vec::new();
        for path in [ADMINISTRATORS_FILE.into(), home.settings_file()]
            .into_iter()
            .chain(of_scopes)
        {
            let text = read_if_present(&path)?.unwrap_or_default();
            contents.push(parse_toml::<serde_json::Value>(&path, &text)?);
        }
        Ok(Digest::of_json(contents.into()))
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
