//! The answer when hcx cannot decide: closed for what someone asked it to govern, open for all else.

use super::Invocation;
use crate::config::Environment;
use crate::config::{Home, Mode, Project, Settings};
use crate::domain::{Code, Error, HookKind, HookVerdict, ToolAction, text::printable};
use crate::policy::{Gate, Policies};

/// For a prompt, whose words an error's message could quote.
pub fn report(step: &str, code: Code) {
    eprintln!("hcx: {} failed with {code}. `hcx doctor` says more.", printable(step));
}

pub fn answer(home: Option<&Home>, hook: &Invocation, cause: &Error) -> HookVerdict {
    match hook.event.kind {
        HookKind::RootPrompt | HookKind::ChildPrompt { .. } => report("The prompt's hook", cause.code),
        _ => eprintln!("hcx: {}", printable(&cause.to_string())),
    }
    let action = hook.event.tool_call().map(|tool| &tool.action);
    let gates: &[Gate] = match action {
        Some(ToolAction::Spawn(_)) => &[Gate::Spawn, Gate::Effort],
        Some(ToolAction::Work { .. } | ToolAction::Wait | ToolAction::Oversee) => &[Gate::Tool],
        Some(ToolAction::Wake { .. }) => &[],
        _ => return HookVerdict::default(),
    };
    let Some(home) = home else { return HookVerdict::default() };
    let in_mission = home.mission_marker(&hook.event.session).is_ok_and(|marker| marker.is_some());
    let is_spawn = matches!(action, Some(ToolAction::Spawn(_)));
    let gates = [gates, if in_mission { &[Gate::Budget] } else { &[] }].concat();
    if in_mission && is_spawn || a_team_enforces(home, hook, &gates) {
        HookVerdict::refuse(format!(
            "This call is denied because hcx could not decide. {cause} If that does not help, tell the user."
        ))
    } else {
        HookVerdict::default()
    }
}

/// Compiles nothing, since that may be what ran out of time.
fn a_team_enforces(home: &Home, hook: &Invocation, gates: &[Gate]) -> bool {
    let cwd = &hook.thread_dir;
    let Some(project) = cwd.ancestors().find_map(|existing| Project::find(existing).ok()) else {
        return false;
    };
    // A team's server has its policies, and while it is down nobody can know what they would have seen.
    let environment = Environment::load().unwrap_or_else(|_| Environment::at(home.clone()));
    let Ok(mut settings) = Settings::for_client(&environment, &project) else {
        return !gates.is_empty()
            && [home.settings_file(), project.settings_file()]
                .iter()
                .any(|file| Settings::may_name_a_component(file));
    };
    settings.policies.retain(|spec| spec.mode == Mode::Enforce && spec.reaches_beyond_missions());
    settings.policies.iter().any(|spec| gates.iter().any(|&gate| Policies::may_guard(home, spec, gate)))
}
