//! The answer when hcx cannot decide: closed for what someone asked it to govern, open for all else.

use crate::codex::{Answer, HookEvent, HookInput, ToolKind};
use crate::config::Environment;
use crate::config::{Home, Mode, Project, Settings};
use crate::domain::{Code, Error, text::printable};
use crate::policy::{Gate, Policies};

/// For a prompt, whose words an error's message could quote.
pub fn report(step: &str, code: Code) {
    eprintln!("hcx: {} failed with {code}. `hcx doctor` says more.", printable(step));
}

pub fn answer(home: Option<&Home>, input: &HookInput, cause: &Error) -> Answer {
    match input.event {
        HookEvent::UserPromptSubmit => report("The prompt's hook", cause.code),
        _ => eprintln!("hcx: {}", printable(&cause.to_string())),
    }
    let gates: &[Gate] = match (input.event, input.tool_kind()) {
        (HookEvent::PreToolUse, ToolKind::Spawn(_)) => &[Gate::Spawn, Gate::Effort],
        (HookEvent::PreToolUse, ToolKind::Other | ToolKind::Wait | ToolKind::Oversee) => &[Gate::Tool],
        (HookEvent::PreToolUse, ToolKind::Wake) => &[],
        _ => return Answer::default(),
    };
    let Some(home) = home else { return Answer::default() };
    let in_mission = home.mission_marker(&input.session).is_ok_and(|marker| marker.is_some());
    let is_spawn = matches!(input.tool_kind(), ToolKind::Spawn(_));
    let gates = [gates, if in_mission { &[Gate::Budget] } else { &[] }].concat();
    if in_mission && is_spawn || a_team_enforces(home, input, &gates) {
        Answer::refuse(format!(
            "This call is denied because hcx could not decide. {cause} If that does not help, tell the user."
        ))
    } else {
        Answer::default()
    }
}

/// Compiles nothing, since that may be what ran out of time.
fn a_team_enforces(home: &Home, input: &HookInput, gates: &[Gate]) -> bool {
    let cwd = input.cwd.as_deref().unwrap_or(".".as_ref());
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
