//! Merges the `[policies]` tables. A policy that one file has set keeps binding whatever a less trusted one says.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::config::built_in::{BUILT_IN, LOOP_BREAKER, RULES_NAMES};
use crate::config::file::{File, Owner, PolicyEntry};
use crate::config::rules::Preset;
use crate::config::settings::{Extent, Mode, PolicySource, PolicySpec};
use crate::domain::{Digest, Result, text};

/// The built-in policies in their fixed order, then the others by name.
pub(super) fn policies(files: &[File]) -> Result<Vec<PolicySpec>> {
    let built_in = BUILT_IN.map(|(name, _)| {
        if name == LOOP_BREAKER[0] {
            free_name(files, LOOP_BREAKER)
        } else {
            name
        }
    });
    let named = files
        .iter()
        .flat_map(|file| file.policies.keys())
        .map(String::as_str);
    let rules = free_name(files, RULES_NAMES);
    let others: BTreeSet<_> = named
        .filter(|name| !built_in.contains(name) && *name != rules)
        .collect();
    let mut specs = Vec::new();
    for name in built_in.into_iter().chain(others) {
        let embedded = built_in
            .iter()
            .position(|it| *it == name)
            .map(|index| &BUILT_IN[index].1);
        let written = files
            .iter()
            .map(|file| Written::read(file, name, embedded))
            .collect::<Result<Vec<_>>>()?;
        let source = written
            .iter()
            .find_map(|it| it.source.clone())
            .or(embedded.cloned());
        let Some(source) = source else {
            let file = files
                .iter()
                .find(|file| file.policies.contains_key(name))
                .cloned()
                .unwrap_or_default();
            let hint = text::suggest(name, built_in)
                .unwrap_or_else(|| "Give it `path` and `sha256`.".into());
            return Err(file.invalid(
                format!("policies.{name} is not built in and has no path"),
                hint,
            ));
        };
        let mut binding = binding_spec(name, source, &written);
        if binding.is_loop_breaker() {
            binding.extent = loop_breakers_extent(files);
        }
        let mut of_this_name = vec![binding.clone()];
        for end in 1..written.len() {
            let own = own_spec(&binding, &written[..end], &written[end]);
            of_this_name.extend(own.filter(|own| !of_this_name.contains(own)));
        }
        specs.extend(of_this_name);
    }
    let mut in_force = Vec::new();
    for file in files {
        specs.extend(rules_spec(file, rules, &mut in_force)?);
        specs.extend(missing_pack_spec(file));
    }
    Ok(specs)
}

fn loop_breakers_extent(files: &[File]) -> Extent {
    if files.iter().any(File::breaks_loops_everywhere) {
        Extent::Everywhere
    } else if files.iter().any(|file| file.budget.loop_breaker.is_some()) {
        Extent::Missions
    } else {
        Extent::EverywhereByDefault
    }
}

/// Each file's rules are a policy of their own, in the mode that this file gives them. So they add up, and no file can
/// weaken another's. A preset that a more trusted file enforces is not asked again.
fn rules_spec(file: &File, name: &str, in_force: &mut Vec<Preset>) -> Result<Option<PolicySpec>> {
    let entry = file.policies.get(name).cloned().unwrap_or_default();
    if !entry.settings.is_empty() || entry.sha256.is_some() {
        return Err(file.invalid(
            format!("policies.{name} takes only a mode"),
            "Write each rule under [[rules]].",
        ));
    }
    let mode = if file.is_monitored {
        Mode::Monitor
    } else {
        entry.mode.unwrap_or_default()
    };
    let presets: BTreeSet<_> = file
        .presets
        .iter()
        .copied()
        .filter(|preset| !in_force.contains(preset))
        .collect();
    in_force.extend(presets.iter().filter(|_| mode == Mode::Enforce));
    let rules: Vec<_> = file
        .rules
        .iter()
        .chain(presets.iter().flat_map(|preset| preset.rules()))
        .collect();
    Ok((!rules.is_empty()).then(|| PolicySpec {
        mode,
        is_administrators: file.owner == Owner::Administrator,
        rules_file: Some(file.path.clone()),
        ..PolicySpec::of_rules(name, json!(rules))
    }))
}

/// Nobody knows what a missing pack would forbid, so it stands as a policy that fails at every gate.
fn missing_pack_spec(file: &File) -> Option<PolicySpec> {
    Some(PolicySpec {
        name: file.pack.clone().filter(|_| file.is_missing)?,
        source: PolicySource::MissingPack,
        is_administrators: file.owner == Owner::Administrator,
        rules_file: None,
        mode: if file.is_monitored {
            Mode::Monitor
        } else {
            Mode::Enforce
        },
        mode_for_operators_limits: None,
        settings: Default::default(),
        compiling: false,
        extent: Extent::Missions,
        is_personal: true,
    })
}

/// This built-in gives its usual name up to a user's own component.
fn free_name(files: &[File], [usual, other]: [&'static str; 2]) -> &'static str {
    let is_taken = files.iter().any(|file| {
        file.policies
            .get(usual)
            .is_some_and(|entry| entry.path.is_some())
    });
    if is_taken { other } else { usual }
}

/// What one file says of one policy.
struct Written {
    owner: Owner,
    entry: PolicyEntry,
    source: Option<PolicySource>,
    /// Whoever names a component, configures one, or sets what only it enforces means it to be enforced, unless they
    /// say otherwise.
    mode: Option<Mode>,
    /// Whether no later file may reconfigure it, even by adding a key.
    is_sealed: bool,
}

impl Written {
    fn read(file: &File, name: &str, built_in: Option<&PolicySource>) -> Result<Self> {
        let entry = file.policies.get(name).cloned().unwrap_or_default();
        let is_trusted = file.owner < Owner::Project;
        let is_wanted = entry.path.is_some()
            || !entry.settings.is_empty()
            || is_trusted && built_in.is_some() && file.relies_on(name);
        Ok(Self {
            owner: file.owner,
            source: source(file, name, &entry, built_in.cloned())?,
            mode: entry.mode.or(is_wanted.then_some(Mode::Enforce)),
            is_sealed: entry.path.is_some() || is_trusted && file.relies_everywhere_on(name),
            entry,
        })
    }
}

/// The settings of these files together. The first that has a key decides it.
fn settings_of(written: &[Written]) -> Map<String, Value> {
    written
        .iter()
        .rev()
        .flat_map(|it| it.entry.settings.clone())
        .collect()
}

/// The policy as the most trusted files have it. A later one can raise its mode, and add settings that were left open.
fn binding_spec(name: &str, source: PolicySource, written: &[Written]) -> PolicySpec {
    let heard = written
        .iter()
        .position(|it| it.is_sealed)
        .map_or(written, |last| &written[..=last]);
    let trusted = written.iter().filter(|it| it.owner < Owner::Project);
    PolicySpec {
        name: name.into(),
        source,
        mode: written
            .iter()
            .filter_map(|it| it.mode)
            .max()
            .unwrap_or_default(),
        mode_for_operators_limits: (name == "budget")
            .then(|| trusted.filter_map(|it| it.mode).max().unwrap_or_default()),
        settings: settings_of(heard).into(),
        is_administrators: written.iter().any(|it| {
            it.owner == Owner::Administrator && (it.entry.path.is_some() || it.mode.is_some())
        }),
        rules_file: None,
        compiling: false,
        extent: Extent::Missions,
        is_personal: written
            .iter()
            .any(|it| it.owner == Owner::Administrator && it.entry.path.is_some()),
    }
}

/// The policy as a later file has it, if that contradicts the `earlier` ones.
///
/// hcx cannot tell which of two settings or components is the stricter, so both are asked, and either can deny.
fn own_spec(binding: &PolicySpec, earlier: &[Written], own: &Written) -> Option<PolicySpec> {
    let speaks = |it: &Written| it.is_sealed || !it.entry.settings.is_empty();
    if !earlier.iter().any(speaks) || !speaks(own) || own.entry.mode == Some(Mode::Off) {
        return None;
    }
    let source = own.source.clone().unwrap_or(binding.source.clone());
    let mut settings = if source == binding.source {
        settings_of(earlier)
    } else {
        Map::new()
    };
    settings.extend(own.entry.settings.clone());
    let spec = PolicySpec {
        settings: settings.into(),
        source,
        ..binding.clone()
    };
    (spec != *binding).then(|| PolicySpec {
        mode: own.entry.mode.unwrap_or(binding.mode),
        is_personal: false,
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
