//! Requests as people write them: only the fields that matter, the rest by default.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::panel::Panel;
use crate::config::{Settings, parse_toml};
use crate::domain::{Code, PolicyVerdict, Result, text};
use crate::os::files::read_if_present;
use crate::policy::{Facts, Gate, Opinion, Policy, Request};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// The gate to ask. It is needed only if the component has several.
    pub gate: Option<String>,
    pub request: Map<String, Value>,
    pub settings: Map<String, Value>,
    pub facts: Map<String, Value>,
    pub expect: Option<PolicyVerdict>,
    pub rule: Option<String>,
    /// Text that the verdict's message must contain.
    pub message: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    case: Vec<Case>,
}

pub fn read(path: &Path) -> Result<Vec<Case>> {
    let cases = parse_toml::<File>(path, &read_if_present(path)?.unwrap_or_default())?.case;
    if cases.is_empty() || cases.iter().any(|case| case.expect.is_none()) {
        let hint = "Each [[case]] needs `request` and `expect`, which is allow, warn, ask, deny or failed.";
        return Code::InvalidArgument.refuse(
            format!(
                "{} has no cases, or one that expects nothing.",
                path.display()
            ),
            hint,
        );
    }
    Ok(cases)
}

impl Case {
    pub fn run(&self, panel: &Panel, settings: &Settings) -> Result<Opinion> {
        let gates = panel.gates();
        let no_gate = || {
            Code::InvalidArgument.error(
                "The gate is not named, or is not the component's.",
                format!(
                    "Name one of: {}.",
                    text::join(gates.iter().map(|gate| gate.name()))
                ),
            )
        };
        let gate = match (&self.gate, &gates[..]) {
            (None, [only]) => Some(*only),
            // Most cases are about tool calls, and need not say so.
            (None, [Gate::Tool, Gate::Change]) => Some(Gate::Tool),
            (None, _) if panel.0.len() > 1 => Some(Gate::Tool),
            (named, gates) => gates
                .iter()
                .copied()
                .find(|gate| Some(gate.name()) == named.as_deref()),
        };
        let gate = gate.ok_or_else(no_gate)?;
        let invalid = |cause: serde_path_to_error::Error<serde_json::Error>| {
            Code::InvalidArgument.error(format!("{cause}."), "See wit/policy.wit for its type.")
        };
        let request = Request::parse(
            gate,
            filled("request", &default_request(gate), &json!(self.request))?,
        )
        .map_err(invalid)?;
        let mut facts = filled("facts", &default_facts(), &json!(self.facts))?;
        if facts["roles"].is_null() {
            facts["roles"] = json!(Facts::roles_of(settings));
        }
        if !self.facts.contains_key("repetition") {
            facts["repetition"] = Value::Null;
        }
        // A task is always in a mission.
        for key in ["task", "mission"]
            .into_iter()
            .filter(|&key| !self.facts.contains_key(key) && !self.facts.contains_key("task"))
        {
            facts[key] = Value::Null;
        }
        let facts = serde_path_to_error::deserialize::<_, Facts>(facts).map_err(invalid)?;
        let configured = |policy: &Policy| {
            policy.with_settings(
                if self.settings.is_empty() {
                    &policy.spec.settings
                } else {
                    &self.settings
                }
                .clone(),
            )
        };
        Panel(panel.0.iter().map(configured).collect())
            .opinion(&request, facts)
            .ok_or_else(no_gate)
    }

    /// How the opinion departs from what the case expects.
    pub fn mismatch(&self, opinion: &Opinion) -> Option<String> {
        let message = opinion.message.as_deref().unwrap_or_default();
        match (self.expect, &self.rule, &self.message) {
            (Some(verdict), ..) if verdict != opinion.verdict => {
                Some(format!("expected {verdict}"))
            }
            (_, Some(rule), _) if opinion.rule.as_ref() != Some(rule) => {
                Some(format!("expected rule {rule}"))
            }
            (.., Some(part)) if !message.contains(part) => {
                Some(format!("expected {part:?} in the message"))
            }
            _ => None,
        }
    }
}

/// The template that a test case's request is laid over, with a default for every field. Each list here holds one
/// item, which gives the defaults for a case's own items. A list that a case leaves out is empty.
fn default_request(gate: Gate) -> Value {
    let amounts = json!({ "tokens": null, "cost_micro_usd": null, "wall_seconds": null, "tool_calls": null, "children": null });
    match gate {
        Gate::Spawn => {
            json!({ "step": "spawn", "parent_role": null, "role": null, "depth": 1, "siblings": 0 })
        }
        Gate::Effort => {
            json!({ "step": "allocate", "role": null, "model": null, "effort": null, "thread_exists": false })
        }
        Gate::Budget => {
            let account =
                json!({ "owner": "m1", "limit": amounts, "used": amounts, "reserved": amounts });
            json!({ "step": "allocate", "requested": amounts, "accounts": [account], "winds_up": false })
        }
        Gate::Review => {
            json!({ "step": "verify", "approved": true, "relation": "parent", "producers": [], "checker": null, "verifier": null })
        }
        Gate::Tool => json!({ "tool": "Bash", "input": "{}", "command": null, "paths": [] }),
        Gate::Change => {
            let change = json!({ "path": "", "kind": "changed", "uncertain": false, "shared": false, "protected_by": null, "accepted_by": null, "approved": false });
            json!({ "step": "verify", "changes": [change] })
        }
    }
}

fn default_facts() -> Value {
    json!({
        "caller": { "id": "codex:caller", "kind": "thread", "role": null, "spawned_by": [], "lineage_known": true },
        "mission": { "id": "m1", "objective": "", "risk": "low" },
        "task": {
            "id": "t1", "name": "task", "objective": "", "role": "luna", "model": "gpt-5.6-luna", "effort": "high",
            "risk": "low", "attempt": 1, "checks": [], "writes": [], "files": [],
        },
        "repetition": {
            "repeats": 0, "is_repeated_call": true, "wasted_tokens": 0, "waited_ms": 0, "idle_compactions": 0,
        },
        "quota_windows": [{ "name": "5h", "used_percent": 0, "limit_percent": 100 }],
        "write_patterns": [""], "unsaved_paths": [""], "place": null,
        "roles": null,
        "asked_at": 0,
    })
}

fn filled(place: &str, default: &Value, given: &Value) -> Result<Value> {
    match (default, given) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            let known = || fields.keys().map(String::as_str);
            if let Some(unknown) = given
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .find(|key| !fields.contains_key(*key))
            {
                let hint = text::suggest(unknown, known())
                    .unwrap_or_else(|| format!("It has: {}.", text::join(known())));
                return Code::InvalidArgument
                    .refuse(format!("{place} has no field {unknown:?}."), hint);
            }
            fields
                .iter()
                .map(|(key, field)| Ok((key.clone(), filled(key, field, &given[key])?)))
                .collect()
        }
        (Value::Array(_), Value::Null) => Ok(json!([])),
        (Value::Array(_), Value::Array(items)) => items
            .iter()
            .map(|item| filled(place, &default[0], item))
            .collect(),
        (_, Value::Null) => Ok(default.clone()),
        _ => Ok(given.clone()),
    }
}
