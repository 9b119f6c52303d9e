//! The settings on an agent's machine, and what stands in for a file while it is broken.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::file::{ADMINISTRATORS_FILE, File, parse_toml};
use super::salvage::Salvaged;
use super::settings::{Extent, SessionLimits, Settings, Toolset};
use super::{Environment, Home, Project, layers, merge, salvage};
use crate::domain::{Error, Result};
use crate::os::files;
use crate::os::files::read_if_present;

/// A settings file as it is now.
struct Source {
    path: PathBuf,
    text: Result<String>,
    last_good_copy: PathBuf,
}

impl Source {
    fn read(home: &Home, path: PathBuf) -> Self {
        let text = read_if_present(&path).map(Option::unwrap_or_default);
        Self {
            last_good_copy: home.last_good_settings(&path),
            text,
            path,
        }
    }

    fn parse(&self) -> Result<File> {
        File::parse(self.path.clone(), self.text.as_ref().map_err(Error::clone)?)
    }

    fn last_good_text(&self) -> Option<String> {
        read_if_present(&self.last_good_copy).ok()?
    }

    /// A failure is left alone: from a sandboxed shell the home is read-only, and the next hook makes the copy.
    fn remember(&self) {
        match self.text.as_deref() {
            Ok("") => _ = std::fs::remove_file(&self.last_good_copy),
            Ok(text) if self.last_good_text().as_deref() != Some(text) => {
                _ = files::store(&self.last_good_copy, text)
            }
            _ => {}
        }
    }

    /// The file itself if `is_valid` takes it. Otherwise all that can be read of it, over its last good copy. None if that
    /// would leave out a rule or a component of which there is no good copy.
    fn or_stand_in(&self, is_valid: &dyn Fn(&File) -> bool) -> Option<File> {
        if let Some(file) = self.parse().ok().filter(is_valid) {
            return Some(file);
        }
        let file_of = |value: &Value| File::of_value(&self.path, value).filter(is_valid);
        let Salvaged { settings, lost } =
            salvage::salvage(&self.readable_text(), &|value| file_of(value).is_some());
        let last_good = self.last_good_text().unwrap_or_default();
        let is_known = |quoted: &str| quoted.len() < 2 || last_good.contains(quoted);
        let has_good_copy = names_a_component(&last_good)
            && lost.split(['"', '\'']).skip(1).step_by(2).all(is_known);
        if names_a_component(&lost) && !has_good_copy {
            return None;
        }
        let older: Value = parse_toml(&self.path, &last_good).ok()?;
        let mut both = older.clone();
        salvage::overlay(&mut both, settings.clone());
        let mut file = [both, older, settings].iter().find_map(file_of)?;
        // The line that is lost may be the one that forbids this.
        file.memory.capture_prompts = Some(false);
        Some(file)
    }

    /// The text, even if some of it is in another encoding.
    fn readable_text(&self) -> String {
        let lossy = |_| {
            String::from_utf8_lossy(&super::PolicySource::read_file(&self.path).unwrap_or_default())
                .into()
        };
        self.text.clone().unwrap_or_else(lossy)
    }
}

/// Guesses whether a file names a policy component, or has rules, packs or a team's server. It works on a file that does not parse.
fn names_a_component(text: &str) -> bool {
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    // A file in UTF-16 has a NUL beside each of these letters.
    text.replace('\0', "").to_lowercase().lines().any(|line| {
        !is_comment(line)
            && [
                "sha256", ".wasm", "[rule", "rules =", "commands", "presets", "paths", "[packs",
                "packs.", "://",
            ]
            .iter()
            .any(|sign| line.contains(sign))
    })
}

fn sources(home: &Home, project: &Project) -> [Source; 2] {
    [home.settings_file(), project.settings_file()].map(|path| Source::read(home, path))
}

/// Only what this machine enforces beside a team's server: the session limits, the loop breaker and the personal policies.
fn personal(settings: &Settings) -> Settings {
    let mut personal = Settings {
        server: None,
        toolsets: vec![],
        ..settings.clone()
    };
    personal.policies.retain(|spec| {
        spec.is_built_in() && spec.name == "budget"
            || spec.extent == Extent::Everywhere
            || spec.is_personal
    });
    personal
}

fn combine(environment: &Environment, user: &File, project: &File) -> Result<Settings> {
    let mut layers = layers::stack(&environment.home, user.clone(), project.clone())?;
    if let Some(run) = &environment.run {
        layers::add_run(&mut layers, run);
    }
    let mut settings = merge::merge(&layers)?;
    settings.server = user.server(environment)?;
    if settings.server.is_some() {
        let is_needed =
            settings.limits_sessions() || settings.policies.iter().any(|spec| spec.is_personal);
        settings.personal = is_needed.then(|| personal(&settings).into());
        settings.session_limits = SessionLimits::default();
        settings.policies.clear();
        settings.toolsets = Toolset::ALL
            .into_iter()
            .filter(|&set| set == Toolset::Ledger || settings.has(set))
            .collect();
    }
    Ok(settings)
}

impl Settings {
    /// Like `load`, but also finds the team's server. With a server, its policies decide, and this
    /// machine's files can only switch the bus and memory off.
    pub fn for_client(environment: &Environment, project: &Project) -> Result<Self> {
        let [users, projects] = sources(&environment.home, project);
        let settings = combine(
            environment,
            &users.parse()?.within(project),
            &projects.parse()?,
        )?;
        users.remember();
        projects.remember();
        Ok(settings)
    }

    /// As `for_client`, for work that must stay governed while a file is broken. Also returns what is wrong with it.
    pub fn for_client_or_last_good(
        environment: &Environment,
        project: &Project,
    ) -> Result<(Self, Option<Error>)> {
        let fault = match Self::for_client(environment, project) {
            Ok(settings) => return Ok((settings, None)),
            Err(fault) => fault,
        };
        let [user, projects] = sources(&environment.home, project);
        let are_valid = |user: &File, project: &File| {
            Self::of_files(&environment.home, user.clone(), project.clone()).is_ok()
        };
        let user = user
            .or_stand_in(&|user| are_valid(user, &File::default()))
            .ok_or(fault.clone())?
            .within(project);
        let project = projects
            .or_stand_in(&|project| are_valid(&user, project))
            .ok_or(fault.clone())?;
        Ok((
            combine(environment, &user, &project).map_err(|_| fault.clone())?,
            Some(fault),
        ))
    }

    /// For when no settings can be had: whether a file may have been meant to enforce a team's component.
    pub fn may_name_a_component(home: &Home, project: &Project) -> bool {
        Path::new(ADMINISTRATORS_FILE).exists()
            || sources(home, project)
                .iter()
                .any(|source| names_a_component(&source.readable_text()))
    }
}
