//! Puts hcx into Codex's files and takes it out again, by any of three routes.

mod parts;
mod route;
mod starter;

use std::collections::BTreeMap;
use std::path::PathBuf;

use parts::{Part, Record};
pub use route::{SKILLS, Site};
use serde::{Deserialize, Serialize};
pub use starter::Starter;

use super::app_server::{AppServer, Hook};
use super::{hooks_file, program};
use crate::config::edits::{Edits, edit_text};
use crate::domain::{Code, Error, Result};
use crate::hosts::setup::Route;
use crate::os::files::read_if_present;

/// What one route has done, so that it can be undone exactly.
#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    route: Option<Route>,
    files: BTreeMap<PathBuf, Record>,
    folders: Vec<PathBuf>,
    /// Whether this install registered the plugin with Codex.
    registered: bool,
}

/// How far Codex trusts an install. Each step includes the one before.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Nothing,
    /// Codex loads the hooks, but skips them.
    Project,
    Hooks,
}

pub struct Installer<'a> {
    site: &'a Site,
    route: Route,
    manifest: Manifest,
    /// Files left as the user has them.
    pub kept: Vec<PathBuf>,
    /// Whether Codex is to block tool calls while hcx cannot run.
    pub fails_closed: bool,
    /// What goes into the project's own settings.
    pub starter: Option<Starter>,
}

impl<'a> Installer<'a> {
    pub fn new(site: &'a Site, route: Route) -> Result<Self> {
        let resolved = |folder: &PathBuf| folder.canonicalize().unwrap_or(folder.clone());
        if route == Route::Project
            && resolved(&site.project.root.join(".codex")) == resolved(&site.codex_home)
        {
            let hint = "Run this inside a project, or use `hcx install --user` and `hcx uninstall --user`.";
            return Code::InvalidArgument.refuse("This folder's .codex is Codex's own home.", hint);
        }
        let path = site.manifest(&route);
        let manifest = read_if_present(&path)?
            .map(|text| serde_json::from_str(&text))
            .transpose()
            .map_err(|cause| Error::storage(&path, cause))?;
        Ok(Self {
            site,
            route,
            manifest: manifest.unwrap_or_default(),
            kept: vec![],
            fails_closed: false,
            starter: None,
        })
    }

    /// An installer for the route as its manifest recorded it. For a plugin, that gives the name
    /// and the folder that were used.
    pub fn as_installed(site: &'a Site, route: Route) -> Result<Self> {
        let installer = Self::new(site, route)?;
        Ok(Self {
            route: installer.manifest.route.clone().unwrap_or(installer.route),
            ..installer
        })
    }

    pub fn install(&mut self, edits: &mut Edits) -> Result<()> {
        if self
            .manifest
            .route
            .as_ref()
            .is_some_and(|installed| *installed != self.route)
        {
            return Code::Conflict.refuse(
                "The plugin is installed under another name or folder.",
                "Run `hcx uninstall --plugin` first.",
            );
        }
        let mut parts = self
            .site
            .parts(&self.route, &self.site.settings(&self.route)?)?;
        if let Some(starter) = self.starter.clone() {
            parts.push((self.site.project.settings_file(), Part::Settings(starter)));
        }
        let mut planned = Vec::new();
        // An `AGENTS.md` that holds nothing but hcx's block, and hides the project's own instructions.
        let mut hiding = None;
        // Every file is parsed before any is written.
        for (path, part) in parts {
            let before = edits.read(&path)?;
            let record = self.manifest.files.get(&path);
            if matches!(part, Part::Block)
                && self.site.has_fallback_instructions()
                && part.uninstall(&path, before.as_deref(), record)?.is_none()
            {
                hiding = before.is_some().then_some(path);
                continue;
            }
            match part.install(&path, before.as_deref(), record)? {
                Some(after) if self.fails_closed && matches!(part, Part::Hooks(_)) => {
                    let after = edit_text(&path, &after, hooks_file::fail_closed)?;
                    planned.push((path, part, before, after));
                }
                Some(after) => planned.push((path, part, before, after)),
                None => self.kept.push(path),
            }
        }
        if let Some(path) = hiding {
            edits.write(&path, None)?;
            self.manifest.files.remove(&path);
        }
        for (path, part, before, after) in planned {
            edits.write(&path, Some(&after))?;
            self.remember(path, &part, before, after)?;
        }
        self.save(edits)
    }

    fn remember(
        &mut self,
        path: PathBuf,
        part: &Part,
        before: Option<String>,
        after: String,
    ) -> Result<()> {
        if before.as_ref() != Some(&after) {
            let original = match self.manifest.files.get(&path) {
                Some(record) => part.uninstall(&path, before.as_deref(), Some(record))?,
                None => before,
            };
            self.manifest.files.insert(
                path,
                Record {
                    original,
                    installed: after,
                },
            );
        }
        Ok(())
    }

    fn save(&mut self, edits: &mut Edits) -> Result<()> {
        self.manifest.route = Some(self.route.clone());
        self.manifest.folders.extend(
            edits
                .created_folders()
                .filter(|it| !self.manifest.folders.contains(it))
                .cloned()
                .collect::<Vec<_>>(),
        );
        edits.write_private(
            &self.site.manifest(&self.route),
            Some(&serde_json::to_string(&self.manifest)?),
        )
    }

    /// Runs something that makes Codex edit its own config, and counts that edit as part of this install.
    fn through_codex(
        &mut self,
        edits: &mut Edits,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let path = self.site.codex_home.join("config.toml");
        let before = edits.watch(&path)?;
        work()?;
        let after = read_if_present(&path)?.unwrap_or_default();
        self.remember(path, &Part::LIMITS, before, after)?;
        self.save(edits)
    }

    pub fn register_plugin(&mut self, edits: &mut Edits) -> Result<()> {
        let Route::Plugin { name, root } = self.route.clone() else {
            return Ok(());
        };
        self.manifest.registered = true;
        let cwd = &self.site.project.root;
        self.through_codex(edits, || {
            program::output(
                cwd,
                &["plugin", "marketplace", "add", &root.to_string_lossy()],
            )?;
            program::output(cwd, &["plugin", "add", &format!("hcx@{name}")]).map(drop)
        })
    }

    /// Records Codex's trust in this route's hooks, and in no others. They are passed to `show`
    /// first.
    pub fn trust_hooks(&mut self, edits: &mut Edits, show: impl FnOnce(&[Hook])) -> Result<()> {
        let mut codex = AppServer::start(&self.site.project.root)?;
        let hooks = self.own_hooks(&mut codex)?;
        if hooks.is_empty() {
            let hint = "Codex loads a project's hooks only once it trusts the project: start `codex` here and accept, then run this again.";
            return Code::InvalidState.refuse(
                "Codex lists none of these hooks, so nothing was changed.",
                hint,
            );
        }
        show(&hooks);
        self.through_codex(edits, || codex.trust(&hooks))
    }

    /// This route's hooks, as far as Codex loads them.
    fn own_hooks(&self, codex: &mut AppServer) -> Result<Vec<Hook>> {
        let command = self.site.hook_command(&self.route)?;
        let (mut hooks, _) = codex.hooks(&self.site.project.root)?;
        let groups = crate::hosts::codex::hooks_file::groups(&command);
        let is_written = |hook: &Hook| {
            groups
                .iter()
                .any(|(_, group)| group["hooks"][0]["command"] == hook.command)
        };
        hooks.retain(|hook| is_written(hook) && self.site.owns(&self.route, hook));
        Ok(hooks)
    }

    /// Asks Codex how far it trusts this install. Where it cannot be asked, every step is taken to remain.
    pub fn trust(&self) -> Trust {
        // Codex records all trust in this file. Without one there is nothing to ask, and no reason to make Codex set up a home.
        if !self.site.codex_home.join("config.toml").exists() {
            return Trust::Nothing;
        }
        let hooks = AppServer::start(&self.site.project.root)
            .and_then(|mut codex| self.own_hooks(&mut codex));
        match hooks.unwrap_or_default() {
            hooks if hooks.is_empty() => Trust::Nothing,
            hooks if hooks.iter().all(Hook::is_trusted) => Trust::Hooks,
            _ => Trust::Project,
        }
    }

    pub fn uninstall(&mut self, edits: &mut Edits) -> Result<()> {
        // The manifest names the profiles of any further roles, so broken settings need not stand in the way.
        let settings = self
            .site
            .settings(&self.route)
            .or_else(|_| crate::config::Settings::defaults())?;
        let config = self.site.codex_home.join("config.toml");
        let mut parts = self.site.parts(&self.route, &settings)?;
        for path in self
            .manifest
            .files
            .keys()
            .filter(|path| parts.iter().all(|(known, _)| known != *path))
            .collect::<Vec<_>>()
        {
            parts.push((
                path.clone(),
                if *path == config {
                    Part::LIMITS
                } else {
                    Part::Whole(String::new())
                },
            ));
        }
        let mut planned = Vec::new();
        for (path, part) in parts {
            let before = edits.read(&path)?;
            let after = part.uninstall(&path, before.as_deref(), self.manifest.files.get(&path))?;
            if matches!(part, Part::Whole(_)) && after.is_some() && after == before {
                self.kept.push(path.clone());
            }
            planned.push((path, after));
        }
        if let Route::Plugin { name, .. } = &self.route
            && !edits.is_dry_run()
            && edits
                .watch(&config)?
                .is_some_and(|text| text.contains(&format!("hcx@{name}")))
        {
            let cwd = &self.site.project.root;
            program::output(cwd, &["plugin", "remove", &format!("hcx@{name}")])?;
            program::output(cwd, &["plugin", "marketplace", "remove", name])?;
            // If hcx did not register the plugin, the manifest cannot undo that. Codex has just
            // removed it, so the file is read again.
            if !self.manifest.registered {
                let after = Part::LIMITS.uninstall(
                    &config,
                    edits.read(&config)?.as_deref(),
                    self.manifest.files.get(&config),
                )?;
                planned.push((config, after));
            }
        }
        planned
            .iter()
            .try_for_each(|(path, after)| edits.write(path, after.as_deref()))?;
        edits.write_private(&self.site.manifest(&self.route), None)?;
        edits.prune(&self.manifest.folders);
        self.restore_shared(edits)
    }

    /// The user route and the plugin route share the profiles and the limits. After one is removed,
    /// the other is installed again to put them back.
    fn restore_shared(&self, edits: &mut Edits) -> Result<()> {
        let other = match self.route {
            Route::Project => return Ok(()),
            Route::User => Route::default_plugin(&self.site.home),
            Route::Plugin { .. } => Route::User,
        };
        let mut other = Self::as_installed(self.site, other)?;
        if other.manifest.route.is_some() {
            other.install(edits)
        } else {
            Ok(())
        }
    }
}
