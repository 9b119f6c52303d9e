//! The verdict when hcx cannot decide. A fault is never permission, and the person hears of it once.
//!
//! `docs/security.md` has the table of outcomes that this follows.

use super::invocation::Invocation;
use super::records::Records;
use super::server_rules::KnownRules;
use super::uncounted::Uncounted;
use crate::client::remote::HookFault;
use crate::config::{Environment, Home, OnOutage, Project, Settings};
use crate::domain::text::printable;
use crate::domain::{
    Code, Error, Execution, HookEvent, HookKind, HookVerdict, Notice, ToolAction, Topic,
};
use crate::protocol::ServerRules;

/// Reports a failure by its code alone, for a prompt's hook, where an error's message could quote
/// the prompt.
pub fn report(step: &str, code: Code) {
    eprintln!(
        "hcx: {} failed with {code}. `hcx doctor` says more.",
        printable(step)
    );
}

pub fn verdict(home: Option<&Home>, hook: &Invocation, fault: &HookFault) -> HookVerdict {
    let event = &hook.event;
    let cause = fault.cause();
    if matches!(
        event.kind,
        HookKind::RootPrompt | HookKind::ChildPrompt { .. }
    ) {
        report("The prompt's hook", cause.code);
        return HookVerdict::default();
    }
    eprintln!("hcx: {}", printable(&cause.to_string()));
    // Codex ignores this event's answer. The tool call that follows is denied if it must be, and tells the person.
    if matches!(event.kind, HookKind::BeforeRequest) {
        return HookVerdict::default();
    }
    let Some(home) = home else {
        return HookVerdict::default();
    };
    let mut records = Records::read(home, event).unwrap_or_else(|_| Records::unknown(home, event));
    let known = Known::gather(home, hook, &records);
    let mut verdict = HookVerdict::default();
    if let Some(tool) = event.tool_call() {
        if known.denies(&tool.action, fault) {
            verdict = refusal(cause);
        } else if let Some(objection) = matches!(fault, HookFault::Outage(_))
            .then(|| objection_of_server(home, hook))
            .flatten()
        {
            verdict = HookVerdict::refuse(objection);
        } else if let (Some(stop), ToolAction::Work { .. }) = (known.stop, &tool.action) {
            verdict = HookVerdict::refuse(stop);
        } else if known.in_mission && !keep_count(home, event) && known.is_limited {
            verdict = refusal_unless_own(event, cause);
        }
    }
    let is_of_no_consequence = matches!(fault, HookFault::Local(_) | HookFault::Unreadable(_))
        && !known.in_mission
        && verdict.refusal.is_none()
        && cause.code != Code::InvalidArgument;
    if !is_of_no_consequence {
        let consequence = match fault {
            HookFault::Unreadable(_) => {
                "A tool call could not be read, so it was denied if a limit or policy applied."
            }
            HookFault::Outage(_) if known.rules.on_outage == OnOutage::Deny => {
                "Tool calls are denied for now."
            }
            HookFault::Outage(_) => {
                "For now a mission's spawns are denied, and other calls are judged by the server's last [[rules]] alone."
            }
            HookFault::Local(_) | HookFault::Refused(_) if known.guards_anything() => {
                "For now, calls under a limit or a policy are denied."
            }
            HookFault::Local(_) | HookFault::Refused(_) => {
                "For now, no limit or policy is applied."
            }
        };
        verdict
            .notices
            .extend(tell_once(&mut records, cause, consequence));
    }
    verdict
}

fn objection_of_server(home: &Home, hook: &Invocation) -> Option<String> {
    let project = project_of(hook)?;
    let (settings, _) =
        Settings::for_client_or_last_good(&Environment::load().ok()?, &project).ok()?;
    KnownRules::read(home, settings.server.as_ref()?, &project).objection(
        home,
        &project,
        settings.history.enabled,
        hook,
    )
}

fn project_of(hook: &Invocation) -> Option<Project> {
    hook.thread_dir
        .ancestors()
        .find_map(|existing| Project::find(existing).ok())
}

/// Tells the person of a fault, unless they have been told of its kind since the ledger last answered.
pub fn tell_once(records: &mut Records, cause: &Error, consequence: &str) -> Vec<String> {
    let notice = Notice::new(
        consequence,
        format!("{consequence} {}", printable(&cause.to_string())),
    );
    records.change(|record| record.said.news_among(Topic::Fault, [notice.clone()]))
}

/// Keeps aside the count of a call that is about to run. Returns false if it is lost.
pub fn keep_count(home: &Home, event: &HookEvent) -> bool {
    event
        .tool_call()
        .is_none_or(|tool| tool.execution != Execution::Normal)
        || Uncounted::add(home, event)
}

fn refusal(cause: &Error) -> HookVerdict {
    HookVerdict::refuse(format!(
        "This call is denied because hcx could not decide. {cause} If that does not help, tell the user."
    ))
}

/// hcx's own tools always pass, so that work can be wound up.
pub fn refusal_unless_own(event: &HookEvent, cause: &Error) -> HookVerdict {
    let is_own = event
        .tool_call()
        .is_some_and(|tool| matches!(tool.action, ToolAction::Own { .. }));
    if is_own {
        HookVerdict::default()
    } else {
        refusal(cause)
    }
}

/// What this machine knows of the rules, without the ledger.
struct Known<'a> {
    in_mission: bool,
    is_limited: bool,
    stop: Option<&'a String>,
    /// The rules as a team's server last gave them, or else as the settings on this machine give
    /// them.
    rules: ServerRules,
    /// Whether there is a team's server that has never said what it enforces.
    are_rules_unknown: bool,
}

impl<'a> Known<'a> {
    /// Reads only small files. It compiles no component, since that may be what ran out of time.
    fn gather(home: &Home, hook: &Invocation, records: &'a Records) -> Self {
        let in_mission = records.mission.is_some();
        let limits = records.own.limits.as_ref().filter(|_| in_mission);
        let rules = rules_here(home, hook);
        Self {
            in_mission,
            is_limited: in_mission && limits.is_none_or(|it| it.is_limited),
            stop: limits.and_then(|it| it.stop.as_ref()),
            rules: rules.unwrap_or_default(),
            are_rules_unknown: rules.is_none(),
        }
    }

    fn guards_anything(&self) -> bool {
        self.in_mission || self.rules.guards_spawns || self.rules.guards_tools
    }

    fn denies(&self, action: &ToolAction, fault: &HookFault) -> bool {
        let is_guarded = match action {
            ToolAction::Own { .. } => return false,
            ToolAction::Spawn(_) if self.in_mission => return true,
            ToolAction::Spawn(_) => self.rules.guards_spawns,
            ToolAction::Wake { .. } => false,
            ToolAction::Work { .. } | ToolAction::Wait | ToolAction::Oversee => {
                self.rules.guards_tools
            }
        };
        // No limit stands in the way of waiting for children, or of interrupting them.
        let spends =
            self.in_mission && matches!(action, ToolAction::Work { .. } | ToolAction::Wake { .. });
        match fault {
            HookFault::Unreadable(_) => is_guarded || spends || self.are_rules_unknown,
            HookFault::Refused(_) => is_guarded || spends,
            HookFault::Local(_) => {
                is_guarded || spends && (self.is_limited || !action.edits().is_empty())
            }
            HookFault::Outage(_) => self.rules.on_outage == OnOutage::Deny,
        }
    }
}

/// The rules as far as this machine knows them. None in team mode, until the server has answered
/// once for this project.
fn rules_here(home: &Home, hook: &Invocation) -> Option<ServerRules> {
    let Some(project) = project_of(hook) else {
        let settings = Settings::of_user(home);
        return Some(
            settings
                .map(|settings| ServerRules::of(home, &settings))
                .unwrap_or_default(),
        );
    };
    let environment = Environment::load().unwrap_or_else(|_| Environment::at(home.clone()));
    let Ok((settings, _)) = Settings::for_client_or_last_good(&environment, &project) else {
        let may_guard = Settings::may_name_a_component(home, &project);
        return Some(ServerRules {
            guards_spawns: may_guard,
            guards_tools: may_guard,
            ..ServerRules::default()
        });
    };
    let Some(server) = &settings.server else {
        return Some(ServerRules::of(home, &settings));
    };
    let rules = KnownRules::read(home, server, &project).rules;
    if settings.personal.is_none() {
        return rules;
    }
    // The user's own limits are enforced on this machine, whatever the server does.
    Some(ServerRules {
        guards_spawns: true,
        guards_tools: true,
        ..rules.unwrap_or_default()
    })
}
