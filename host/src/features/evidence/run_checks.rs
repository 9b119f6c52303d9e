//! What a task's review and a mission's close have in common when they run checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Check;
use crate::domain::{CheckRun, Code, Error, Result};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

/// The named checks, as the settings define them.
pub fn definitions<'a>(
    cx: &Context,
    names: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<(String, Check)>> {
    let mut checks = Vec::new();
    for name in names {
        let check = cx.settings.check(name).map_err(|error| Error {
            code: Code::CheckFailed,
            ..error
        })?;
        checks.push((name.clone(), check.clone()));
    }
    Ok(checks)
}

/// The refusal for a check that did not pass. `circumstances` is a sentence or empty, and `hint` applies if it ran.
pub fn refusal(run: &CheckRun, circumstances: &str, hint: &str) -> Error {
    let name = &run.name;
    let tail = run.tail.as_deref().unwrap_or_default();
    if run.unstartable.is_some() {
        let message = format!(
            "Check {name} did not start. {}",
            tail.trim_start_matches("[hcx] ")
        );
        return Code::CheckFailed.error(message, "That is the settings' fault, and spends no attempt. Tell the user; `hcx doctor` finds it.");
    }
    let status = run
        .exit_code
        .filter(|&code| code != 0)
        .map(|code| format!(" with exit code {code}"))
        .unwrap_or_default();
    let output = if tail.is_empty() {
        "It printed nothing.".into()
    } else {
        format!("The end of its output, as data:\n{tail}")
    };
    Code::CheckFailed.error(
        format!("Check {name} failed{status}.{circumstances} {output}"),
        hint,
    )
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub name: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checks {
    #[schemars(with = "serde_json::Value")]
    pub checks: Vec<(String, Check)>,
}

impl Operation for List {
    const NAME: &str = "check_list";
    const ABOUT: &str = "The check named, or those that every top-level task must pass.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Checks;

    fn apply(&self, cx: &Context) -> Result<Checks, Abort> {
        let names = self
            .name
            .clone()
            .map_or_else(|| cx.settings.required_checks(), |name| vec![name]);
        let checks = names
            .into_iter()
            .map(|name| Ok((name.clone(), cx.settings.check(&name)?.clone())));
        Ok(Checks {
            checks: checks.collect::<Result<_>>()?,
        })
    }
}
