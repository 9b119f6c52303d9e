//! The settings on an agent's machine, and the last good copy of each file, which stands in for it while it is broken.

use std::path::{Path, PathBuf};

use super::file::{ADMINISTRATORS_FILE, File};

use super::settings::{SessionLimits, Settings, Toolset};
use super::{Environment, Home, Project};
use crate::domain::{Error, Result};
use crate::os::files::{self, read_if_present};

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

    /// The files that may be used while this one is broken: its last good copy, and an empty file.
    /// Neither is used if that would leave out a component that this file may name.
    fn stand_ins(&self) -> Vec<File> {
        let mut texts = Vec::from_iter(self.last_good_text());
        texts.push(String::new());
        texts.retain(|text| names_a_component(text) || !self.may_name_a_component());
        texts
            .iter()
            .filter_map(|text| File::parse(self.path.clone(), text).ok())
            .collect()
    }

    fn may_name_a_component(&self) -> bool {
        match &self.text {
            Ok(text) => names_a_component(text),
            // It may only be in another encoding.
            Err(_) => super::PolicySource::read_file(&self.path)
                .is_ok_and(|bytes| names_a_component(&String::from_utf8_lossy(&bytes))),
        }
    }
}

/// Guesses whether a file names a policy component, or has rules or packs. It works on a file that does not parse.
fn names_a_component(text: &str) -> bool {
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    // A file in UTF-16 has a NUL beside each of these letters.
    text.replace('\0', "").lines().any(|line| {
        !is_comment(line)
            && ["sha256", ".wasm", "[rule", "rules =", "[packs", "packs."]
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
        spec.is_built_in() && spec.name == "budget" || spec.applies_everywhere || spec.is_personal
    });
    personal
}

fn combine(environment: &Environment, user: &File, project: &File) -> Result<Settings> {
    let mut settings = Settings::of_files(&environment.home, user.clone(), project.clone())?;
    settings.server = user.server(environment)?;
    if settings.server.is_some() {
        let is_needed =
            settings.watches_sessions() || settings.policies.iter().any(|spec| spec.is_personal);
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
        let [user, project] = sources(&environment.home, project);
        let settings = combine(environment, &user.parse()?, &project.parse()?)?;
        user.remember();
        project.remember();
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
        let [user, project] = sources(&environment.home, project);
        // Nothing can be assumed of the user's own limits, so only a real copy stands in for that file.
        let users_copy = user
            .last_good_text()
            .and_then(|text| File::parse(user.path.clone(), &text).ok());
        let project_files: Vec<_> = project
            .parse()
            .into_iter()
            .chain(project.stand_ins())
            .collect();
        let settings = user.parse().into_iter().chain(users_copy).find_map(|user| {
            project_files
                .iter()
                .find_map(|project| combine(environment, &user, project).ok())
        });
        match settings {
            Some(settings) => Ok((settings, Some(fault))),
            None => Err(fault),
        }
    }

    /// For when no settings can be had: whether a file may have been meant to enforce a team's component.
    pub fn may_name_a_component(home: &Home, project: &Project) -> bool {
        Path::new(ADMINISTRATORS_FILE).exists()
            || sources(home, project)
                .iter()
                .any(Source::may_name_a_component)
    }
}
