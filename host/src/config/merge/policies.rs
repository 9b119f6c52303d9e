//! Merges the `[policies]` tables. A policy that the user has set keeps binding whatever the project says.

use std::collections::BTreeSet;

use serde_json::Map;

use crate::config::built_in::{BUILT_IN, LOOP_BREAKER};
use crate::config::file::{File, PolicyEntry};
use crate::config::settings::{Mode, PolicySource, PolicySpec};
use crate::domain::{Digest, Result, text};

/// The built-in policies in their fixed order, then the others by name.
pub(super) fn policies(user: &File, project: &File) -> Result<Vec<PolicySpec>> {
    let built_in = built_in_names(user, project);
    let named = user
        .policies
        .keys()
        .chain(project.policies.keys())
        .map(String::as_str);
    let others: BTreeSet<_> = named.filter(|name| !built_in.contains(name)).collect();

    let mut specs = Vec::new();
    for name in built_in.into_iter().chain(others) {
        let embedded = built_in
            .iter()
            .position(|it| *it == name)
            .map(|index| &BUILT_IN[index].1);
        let users = Written::read(user, name, embedded)?;
        let projects = Written::read(project, name, embedded)?;
        let Some(source) = users.source.clone().or(projects.source.clone()) else {
            let file = if user.policies.contains_key(name) {
                user
            } else {
                project
            };
            let hint = text::suggest(name, built_in)
                .unwrap_or_else(|| "Give it `path` and `sha256`.".into());
            return Err(file.invalid(
                format!("policies.{name} is not built in and has no path"),
                hint,
            ));
        };
        // A user who sets a ceiling or roles has asked for the policy that enforces them.
        let users_mode = users
            .mode()
            .or((embedded.is_some() && user.relies_on(name)).then_some(Mode::Enforce));
        // A project may not reconfigure a component that the user brought, or relies on everywhere, even by adding a key.
        let is_sealed = users.entry.path.is_some() || user.relies_everywhere_on(name);
        let mut binding = binding_spec(name, source, users_mode, &users, &projects);
        if is_sealed {
            binding.settings = users.entry.settings.clone();
        }
        binding.applies_everywhere = binding.is_loop_breaker()
            && [user, project]
                .iter()
                .any(|file| file.breaks_loops_everywhere());
        let second = projects_spec(&binding, users, projects);
        specs.push(binding);
        specs.extend(second);
    }
    Ok(specs)
}

/// The first release had no loop breaker, so a user's own component may have its name, and keeps it.
fn built_in_names(user: &File, project: &File) -> [&'static str; BUILT_IN.len()] {
    let [usual, other] = LOOP_BREAKER;
    let is_taken = [user, project].iter().any(|file| {
        file.policies
            .get(usual)
            .is_some_and(|entry| entry.path.is_some())
    });
    BUILT_IN.map(|(name, _)| {
        if is_taken && name == usual {
            other
        } else {
            name
        }
    })
}

/// What one file says of one policy.
struct Written {
    entry: PolicyEntry,
    source: Option<PolicySource>,
}

impl Written {
    fn read(file: &File, name: &str, built_in: Option<&PolicySource>) -> Result<Self> {
        let entry = file.policies.get(name).cloned().unwrap_or_default();
        let source = source(file, name, &entry, built_in.cloned())?;
        Ok(Self { entry, source })
    }

    /// Whoever names a component or configures one means it to be enforced, unless they say otherwise.
    fn mode(&self) -> Option<Mode> {
        let is_configured = self.entry.path.is_some() || !self.entry.settings.is_empty();
        self.entry.mode.or(is_configured.then_some(Mode::Enforce))
    }
}

/// The policy as the user has it. The project can raise its mode, and add settings that the user has left open.
fn binding_spec(
    name: &str,
    source: PolicySource,
    users_mode: Option<Mode>,
    users: &Written,
    projects: &Written,
) -> PolicySpec {
    let mut settings = projects.entry.settings.clone();
    settings.extend(users.entry.settings.clone());
    PolicySpec {
        name: name.into(),
        source,
        mode: users_mode.max(projects.mode()).unwrap_or_default(),
        mode_for_operators_limits: (name == "budget").then(|| users_mode.unwrap_or_default()),
        settings,
        compiling: false,
        applies_everywhere: false,
    }
}

/// The policy as the project has it, if that differs from `binding`.
///
/// hcx cannot tell which of two settings or components is the stricter, so both are asked, and either can deny.
fn projects_spec(binding: &PolicySpec, users: Written, projects: Written) -> Option<PolicySpec> {
    let source = projects.source.unwrap_or(binding.source.clone());
    let mut settings = if source == binding.source {
        users.entry.settings
    } else {
        Map::new()
    };
    settings.extend(projects.entry.settings);
    let spec = PolicySpec {
        settings,
        source,
        ..binding.clone()
    };
    if spec == *binding || projects.entry.mode == Some(Mode::Off) {
        return None;
    }
    Some(PolicySpec {
        mode: projects.entry.mode.unwrap_or(binding.mode),
        ..spec
    })
}

fn source(
    file: &File,
    name: &str,
    entry: &PolicyEntry,
    built_in: Option<PolicySource>,
) -> Result<Option<PolicySource>> {
    let path = entry
        .path
        .as_ref()
        .map(|path| file.path.with_file_name("").join(path));
    match (built_in, path, entry.sha256) {
        (built_in, None, None) => Ok(built_in),
        (Some(_), ..) => {
            let hint = "Give your component another name, and set this one's mode to \"off\".";
            Err(file.invalid(
                format!("policies.{name} is built in, so it takes no path or sha256"),
                hint,
            ))
        }
        (None, Some(path), Some(sha256)) => Ok(Some(PolicySource::File { path, sha256 })),
        (None, None, Some(_)) => {
            Err(file.invalid(format!("policies.{name} has no path"), "Add `path`."))
        }
        (None, Some(path), None) => {
            let digest = PolicySource::read_file(&path).map_or("<its SHA-256>".into(), |bytes| {
                Digest::of(bytes).to_string()
            });
            Err(file.invalid(
                format!("policies.{name} is not pinned"),
                format!("Add sha256 = \"{digest}\"."),
            ))
        }
    }
}
