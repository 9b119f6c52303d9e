//! Combines the sandbox that a worker was given with its user's permission profile.
//!
//! Codex's `sandbox_mode` setting replaces the profile named by `default_permissions`, and with it the paths that the
//! user has denied. So where there is a profile, the worker gets a narrowed copy of it and no `sandbox_mode`.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::domain::{Code, Result, Sandbox};

const NARROWED_PROFILE: &str = "hcx-worker";
pub const WORKSPACE: &str = ":workspace_roots";
/// The places that `workspace-write` may write.
const WRITABLE: [&str; 3] = [WORKSPACE, ":tmpdir", ":slash_tmp"];

/// The `-c` settings that allow no more than `sandbox` does, and no more than the profile in Codex's `config` does.
pub fn settings(sandbox: Sandbox, config: &Value) -> Result<Vec<String>> {
    let mode = |sandbox: Sandbox| vec![format!("sandbox_mode={}", json!(sandbox))];
    let Some(name) = config["default_permissions"].as_str() else {
        return Ok(mode(sandbox));
    };
    if let Some(built_in) = built_in(name) {
        return Ok(mode(sandbox.min(built_in)));
    }
    if sandbox == Sandbox::DangerFullAccess {
        return Ok(vec![]);
    }
    let profile = narrow(flatten(name, &config["permissions"]), sandbox);
    let profile = profile
        .serialize(toml_edit::ser::ValueSerializer::new())
        .map_err(|cause| {
            let message =
                format!("Codex's permission profile {name} cannot be passed to a worker: {cause}.");
            Code::InvalidState.error(message, "Correct it in Codex's config.toml.")
        })?;
    Ok(vec![
        format!("default_permissions={}", json!(NARROWED_PROFILE)),
        format!("permissions.{NARROWED_PROFILE}={profile}"),
    ])
}

/// The entries of the default profile's `filesystem` table that deny.
pub fn denials(config: &Value) -> Value {
    fn kept(access: &Value) -> Option<Value> {
        match access {
            Value::Object(paths) => {
                let denied = Map::from_iter(
                    paths
                        .iter()
                        .filter_map(|(path, access)| Some((path.clone(), kept(access)?))),
                );
                (!denied.is_empty()).then(|| denied.into())
            }
            _ => (access == "deny" || access == "none").then(|| "deny".into()),
        }
    }
    let profile = flatten(
        config["default_permissions"].as_str().unwrap_or_default(),
        &config["permissions"],
    );
    kept(&profile["filesystem"]).unwrap_or_default()
}

fn built_in(profile: &str) -> Option<Sandbox> {
    match profile {
        ":read-only" => Some(Sandbox::ReadOnly),
        ":workspace" => Some(Sandbox::WorkspaceWrite),
        ":danger-full-access" => Some(Sandbox::DangerFullAccess),
        _ => None,
    }
}

/// A profile with all that it inherits from the user's other profiles. At most a built-in one is left in `extends`.
fn flatten<'a>(mut name: &'a str, profiles: &'a Value) -> Value {
    let mut chain = vec![];
    while profiles[name].is_object() && !chain.contains(&name) {
        chain.push(name);
        name = profiles[name]["extends"].as_str().unwrap_or_default();
    }
    let mut flat = json!({});
    for link in chain.into_iter().rev() {
        overlay(&mut flat, &profiles[link]);
    }
    flat["extends"] = json!(built_in(name).map(|_| name));
    flat
}

/// Codex reports a key that is not set as null, which overrides nothing.
pub fn overlay(base: &mut Value, over: &Value) {
    match over {
        Value::Null => {}
        Value::Object(entries) => {
            if !base.is_object() {
                *base = json!({});
            }
            for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
                overlay(&mut base[key], value);
            }
        }
        _ => *base = over.clone(),
    }
}

/// Keeps every denial. It drops the network, and each write that `sandbox` does not allow.
fn narrow(profile: Value, sandbox: Sandbox) -> Map<String, Value> {
    let mut filesystem = profile["filesystem"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    // The profile's further workspace roots stop being writable, but the rules for paths inside them still apply.
    if let Some(rules) = filesystem.get(WORKSPACE).cloned() {
        let roots = profile["workspace_roots"].as_object().into_iter().flatten();
        for (root, _) in roots.filter(|(_, is_on)| **is_on == true) {
            filesystem.entry(root).or_insert(rules.clone());
        }
    }
    for (place, access) in &mut filesystem {
        if sandbox == Sandbox::ReadOnly || !WRITABLE.contains(&place.as_str()) {
            forbid_writes(access);
        }
    }
    let mut narrowed = Map::from_iter([("filesystem".into(), filesystem.into())]);
    if let Some(base) = profile["extends"].as_str().and_then(built_in) {
        let base = if base.min(sandbox) == Sandbox::ReadOnly {
            ":read-only"
        } else {
            ":workspace"
        };
        narrowed.insert("extends".into(), base.into());
    }
    narrowed
}

fn forbid_writes(access: &mut Value) {
    match access {
        Value::Object(paths) => paths.values_mut().for_each(forbid_writes),
        _ if access == "write" => *access = "read".into(),
        _ => {}
    }
}
