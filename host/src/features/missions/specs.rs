//! One task as its parent describes it, and what can be found wrong with it before any task is created.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Settings;
use crate::domain::{BudgetPatch, Digest, MissionId, Risk, TaskId, Text, text};
use crate::engine::{Abort, Call, Problems};
use crate::features::tasks::roles;

const MAX_NAME_CHARS: usize = 64;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    name: Text,
    pub objective: Text,
    pub role: String,
    pub effort: Option<String>,
    pub risk: Option<Risk>,
    pub done_criteria: Option<Vec<String>>,
    pub depends_on: Option<Vec<String>>,
    pub inputs: Option<Vec<Digest>>,
    pub checks: Option<Vec<String>>,
    pub writes: Option<Vec<String>>,
    // These are left out when absent, since ledgers hold the digests of specs that lack them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_patterns: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolate: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub budget: Option<BudgetPatch>,
}

impl Spec {
    pub fn name(&self) -> &str {
        self.name.0.trim()
    }

    pub fn digest(&self) -> Digest {
        Digest::of_json(json!(self))
    }
}

/// Checks the names in the arguments of `task_allocate`, and gives those from the settings their proper letter case.
pub fn check(call: &Call, arguments: &mut Value, problems: &mut Problems) -> Result<(), Abort> {
    let settings = &call.service.settings;
    let parent = TaskId::deserialize(&arguments["parent_task_id"]).ok();
    let Some(Value::Array(specs)) = arguments.get_mut("tasks") else {
        return Ok(());
    };
    let mut names = HashSet::new();
    for (index, spec) in specs.iter_mut().enumerate() {
        check_name(spec, index, &mut names, problems);
        check_checks(settings, spec, index, problems);
        if let Some(role) = respell(spec.get_mut("role"), settings.roles.keys()) {
            let role = settings.role(&role)?;
            respell(spec.get_mut("model"), &role.models);
            respell(spec.get_mut("effort"), &role.efforts);
        }
    }

    let lacks_role = |spec: &Value| {
        settings
            .role(spec["role"].as_str().unwrap_or_default())
            .is_err()
    };
    if problems.is_empty() && !specs.iter().any(lacks_role) {
        return Ok(());
    }
    let parent_role = call.read(|cx| {
        let parent = parent.map(|id| cx.tx.find_task(id)).transpose()?.flatten();
        Ok(parent.map_or_else(|| roles::of_caller(cx), |parent| Ok(parent.role))?)
    })?;
    for (index, spec) in specs
        .iter()
        .enumerate()
        .filter(|(_, spec)| spec.is_object())
    {
        check_role(settings, &parent_role, spec, index, problems);
    }
    Ok(())
}

/// Replaces a word with the known one that differs from it only in case, and returns that.
fn respell<'a>(
    written: Option<&mut Value>,
    known: impl IntoIterator<Item = &'a String>,
) -> Option<String> {
    let written = written?;
    let word = text::in_any_case(written.as_str()?, known.into_iter().map(String::as_str))?;
    *written = word.into();
    Some(word.into())
}

fn check_name(spec: &Value, index: usize, seen: &mut HashSet<String>, problems: &mut Problems) {
    let Some(name) = spec["name"].as_str().map(str::trim) else {
        return;
    };
    let path = format!("tasks[{index}].name");
    let looks_like_id = name.parse::<TaskId>().is_ok() || name.parse::<MissionId>().is_ok();
    if looks_like_id || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        let cause = format!("{:?} cannot name a task", text::clip(name, 100));
        let hint =
            format!("Use up to {MAX_NAME_CHARS} characters on one line, unlike an id such as t3.");
        problems.add(&path, cause, Some(hint));
    } else if !name.is_empty() && !seen.insert(name.into()) {
        let hint = "Give each task its own name.".into();
        problems.add(&path, format!("two tasks are named {name:?}"), Some(hint));
    }
}

fn check_checks(settings: &Settings, spec: &mut Value, index: usize, problems: &mut Problems) {
    let checks = spec.get_mut("checks").and_then(Value::as_array_mut);
    for (position, check) in checks.into_iter().flatten().enumerate() {
        respell(Some(check), settings.checks.keys());
        if let Some(name) = check.as_str()
            && let Err(unknown) = settings.check(name)
        {
            let cause = format!("there is no check {:?}", text::clip(name, 100));
            problems.add(
                &format!("tasks[{index}].checks[{position}]"),
                cause,
                Some(unknown.hint),
            );
        }
    }
}

/// The call is refused in any case. Which roles, models and efforts may be used is for the policies to decide, but they are
/// asked only about a call that can be read. So what the built-in ones would deny next is named here too, which saves a turn.
fn check_role(
    settings: &Settings,
    parent: &str,
    spec: &Value,
    index: usize,
    problems: &mut Problems,
) {
    let offers = roles::offered_to(settings, parent);
    let allowed: Vec<_> = offers.iter().map(|offer| offer.role.as_str()).collect();
    let hint = match allowed[..] {
        [] => format!("{parent} may not delegate. Do the work yourself."),
        _ => format!("You may allocate: {}.", text::join(&allowed)),
    };
    let path = |field| format!("tasks[{index}].{field}");
    let name = spec["role"].as_str().unwrap_or_default();
    let Ok(role) = settings.role(name) else {
        let cause = match &spec["role"] {
            Value::Null => "is missing".into(),
            written => format!("there is no role {}", text::clip(&written.to_string(), 100)),
        };
        return problems.add(&path("role"), cause, Some(hint));
    };
    if settings.enforces("spawn") && !allowed.contains(&name) {
        return problems.add(
            &path("role"),
            format!("you may not allocate {name}"),
            Some(hint),
        );
    }
    for (field, known) in [("model", &role.models), ("effort", &role.efforts)] {
        let is_known = spec[field]
            .as_str()
            .is_none_or(|it| known.iter().any(|word| word == it));
        if settings.enforces("effort") && !is_known {
            problems.add(
                &path(field),
                format!("must be one of {}", text::join(known)),
                None,
            );
        }
    }
}
