//! Gives one `codex exec` hcx's hooks, server and profiles on its command line.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::app_server::{AppServer, Hook};
use super::doctor::hook_trust;
use super::install::Site;
use super::{config_file, hooks_file};
use crate::config::Settings;
use crate::domain::{Code, Digest, Result};
use crate::hosts::Equipment;
use crate::hosts::install::{SKILLS, profiles};
use crate::hosts::setup::Route;
use crate::os::files;

/// Each is refused with anything that follows it in the same word.
const ESCAPING_FLAGS: [&str; 13] = [
    "-s",
    "--sandbox",
    "--dangerously-",
    "--yolo",
    "-C",
    "--cd",
    "--worktree",
    "--cloud",
    "--remote",
    "--trust",
    "--ephemeral",
    "--ignore-user-config",
    "--permission",
];
/// These change Codex's settings, so they count when Codex is asked what it will load.
const SETTING_FLAGS: [&str; 4] = ["-c", "--config", "--enable", "--disable"];
/// How the key of a hook that was given on the command line begins.
const SESSION_FLAGS: &str = "/<session-flags>/";

pub fn escaping_flag(flags: &[String]) -> Option<&str> {
    flags
        .iter()
        .map(String::as_str)
        .find(|flag| ESCAPING_FLAGS.iter().any(|it| flag.starts_with(it)))
}

pub fn equip(site: &Site, settings: &Settings, persons_flags: &[String]) -> Result<Equipment> {
    let cwd = &site.project.cwd;
    let persons_settings = settings_among(persons_flags);
    let ask = |own: &[String]| AppServer::with_flags(cwd, &[&persons_settings, own].concat());

    let mut own = hook_flags(site)?;
    let mut codex = ask(&own)?;
    let config = codex.config(cwd)?;
    let (given, installed): (Vec<_>, Vec<_>) = codex
        .hooks(cwd)?
        .0
        .into_iter()
        .partition(|hook| hook.key.starts_with(SESSION_FLAGS));
    // An administrator's hooks cannot be switched off, so then they do the work.
    let is_managed = installed.iter().any(|hook| hook.trust_status == "managed");
    if is_managed {
        own.clear();
    }
    own.extend(hook_states(
        if is_managed { &[] } else { &given },
        &installed,
    ));
    own.extend(server_flags(site, &config)?);
    if installed.is_empty() {
        own.extend(profile_flags(site, settings)?);
    }

    let mut running = ask(&own)?.hooks(cwd)?.0;
    running.retain(|hook| hook.enabled);
    if running.is_empty() && codex.allows_managed_hooks_only()? {
        return Code::InvalidState.refuse(
            "Codex's requirements set allow_managed_hooks_only, so hcx could enforce nothing.",
            "Ask your administrator to add hcx's hooks to the managed ones.",
        );
    }
    hook_trust(&running, &config).map_err(|cause| {
        Code::InvalidState.error(
            format!("hcx could enforce nothing. {}", cause.message),
            cause.hint,
        )
    })?;
    // A `--profile` is not seen above, and gives way to this.
    own.extend(flag("features.hooks", &json!(true)));

    let known = codex.skills(cwd)?;
    let lacking = SKILLS
        .iter()
        .filter(|(name, _)| !known.iter().any(|it| it == name));
    Ok(Equipment {
        flags: [persons_flags, &own].concat(),
        skills: lacking
            .map(|(name, text)| (*name, text.to_string()))
            .collect(),
    })
}

fn settings_among(flags: &[String]) -> Vec<String> {
    let follows_one = std::iter::once(false).chain(
        flags
            .iter()
            .map(|flag| SETTING_FLAGS.contains(&flag.as_str())),
    );
    let is_one = |flag: &str| SETTING_FLAGS.iter().any(|it| flag.starts_with(it));
    flags
        .iter()
        .zip(follows_one)
        .filter(|(flag, is_value)| *is_value || is_one(flag))
        .map(|(flag, _)| flag.clone())
        .collect()
}

pub(super) fn flag(key: &str, value: &Value) -> [String; 2] {
    let value = value
        .serialize(toml_edit::ser::ValueSerializer::new())
        .map(|it| it.to_string());
    ["-c".into(), format!("{key}={}", value.unwrap_or_default())]
}

fn hook_flags(site: &Site) -> Result<Vec<String>> {
    let file: Value =
        serde_json::from_str(&hooks_file::template(&site.hook_command(&Route::User)?))?;
    let events = file["hooks"].as_object().into_iter().flatten();
    Ok(events
        .flat_map(|(event, groups)| flag(&format!("hooks.{event}"), groups))
        .collect())
}

/// Trusts the hooks that were given, and switches off the installed ones, which may be older or not trusted.
fn hook_states(given: &[Hook], installed: &[Hook]) -> [String; 2] {
    let trusted = given.iter().map(|hook| {
        (
            hook.key.clone(),
            json!({ "trusted_hash": hook.current_hash, "enabled": true }),
        )
    });
    let idle = installed
        .iter()
        .filter(|hook| hook.trust_status != "managed")
        .map(|hook| (hook.key.clone(), json!({ "enabled": false })));
    flag("hooks.state", &Map::from_iter(trusted.chain(idle)).into())
}

/// What an install would add to the settings in force.
fn server_flags(site: &Site, config: &Value) -> Result<Vec<String>> {
    let mut in_force = json!({});
    super::permissions::overlay(
        &mut in_force,
        &json!({ "agents": config["agents"], "features": config["features"], "mcp_servers": config["mcp_servers"] }),
    );
    let underneath = toml_edit::ser::to_string(&in_force).unwrap_or_default();
    let added = config_file::install("", Some(&site.program(&Route::User)?), &underneath).and_then(
        |text| {
            toml_edit::de::from_str::<Map<String, Value>>(&text).map_err(|cause| cause.to_string())
        },
    );
    let added =
        added.map_err(|cause| Code::InvalidState.error(cause, "Correct Codex's config.toml."))?;
    let entries = added.iter().flat_map(|(table, entries)| {
        entries
            .as_object()
            .into_iter()
            .flatten()
            .map(move |(key, value)| (format!("{table}.{key}"), value))
    });
    Ok(entries.flat_map(|(key, value)| flag(&key, value)).collect())
}

fn profile_flags(site: &Site, settings: &Settings) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    for (name, text) in profiles(settings) {
        let file = site
            .home
            .root
            .join("profiles")
            .join(format!("{}.toml", Digest::of(&text)));
        files::store(&file, &text)?;
        let profile: Value = crate::config::parse_toml(&file, &text)?;
        flags.extend(flag(&format!("agents.{name}"), &json!({ "description": profile["description"], "config_file": file.to_string_lossy() })));
    }
    Ok(flags)
}
