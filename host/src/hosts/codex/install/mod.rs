//! Puts hcx into Codex's files and takes it out again, by any of three routes.

mod entries;
mod route;

use std::path::PathBuf;

use entries::{CodexEntries, LIMITS};
pub use route::Site;

use super::app_server::{AppServer, Hook};
use super::program;
use crate::config::edits::Edits;
use crate::domain::{Code, Result};
use crate::hosts::install::{Manifest, Part, Starter};
use crate::hosts::setup::{Route, Uninstall};
use crate::os::files::read_if_present;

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
        Ok(Self {
            site,
            manifest: Manifest::load(&site.manifest(&route))?,
            route,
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
        let settings = self.site.place().settings(&self.route)?;
        let mut parts = self.site.parts(&self.route, &settings, self.fails_closed)?;
        if let Some(starter) = self.starter.clone() {
            parts.push((
                self.site.project.settings_file(),
                Part::Settings(starter.into()),
            ));
        }
        // An `AGENTS.md` that held nothing but hcx's block would hide the project's own instructions.
        let block = parts
            .iter()
            .position(|(_, part)| matches!(part, Part::Entries(CodexEntries::Block)));
        if let Some(place) = block.filter(|_| self.site.has_fallback_instructions()) {
            let (path, part) = &parts[place];
            if self.manifest.without(edits, path, part)?.is_none() {
                edits.write(path, None)?;
                self.manifest.forget(path);
                parts.remove(place);
            }
        }
        self.kept.extend(self.manifest.put(edits, parts)?);
        self.save(edits)
    }

    fn save(&mut self, edits: &mut Edits) -> Result<()> {
        self.manifest
            .save(edits, &self.route, &self.site.manifest(&self.route))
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
        self.manifest.remember(path, &LIMITS, before, after)?;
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
    pub fn trust_hooks(
        &mut self,
        edits: &mut Edits,
        flags: &[String],
        show: impl FnOnce(&[Hook]),
    ) -> Result<()> {
        let mut codex = AppServer::with_flags(&self.site.project.root, flags)?;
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

    pub fn uninstall(&mut self, edits: &mut Edits, uninstall: &Uninstall) -> Result<()> {
        let place = self.site.place();
        let config = self.site.codex_home.join("config.toml");
        let mut parts = self.site.parts(
            &self.route,
            &place.settings_or_defaults(&self.route)?,
            false,
        )?;
        if self.manifest.has(&config) && parts.iter().all(|(path, _)| *path != config) {
            parts.push((config.clone(), LIMITS));
        }
        let mut removal = self
            .manifest
            .plan_removal(edits, parts, &place, uninstall)?;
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
                let after = self.manifest.without(edits, &config, &LIMITS)?;
                removal.texts.push((config, after));
            }
        }
        self.kept = self
            .manifest
            .remove(edits, removal, &self.site.manifest(&self.route))?;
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
