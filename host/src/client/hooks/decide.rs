//! The first steps of every hook: whether the event concerns hcx at all, and which ledgers are asked about it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::invocation::Invocation;
use super::ledger::{self, Question};
use super::prompt;
use super::records::Records;
use super::server_rules::KnownRules;
use crate::client::remote::HookFault;
use crate::client::{Client, compile, process_cache};
use crate::config::{Environment, Home, PolicySpec, Project, Settings, Toolset};
use crate::conventions;
use crate::domain::text::printable;
use crate::domain::{
    AtLimit, Caller, Error, HookEvent, HookKind, HookVerdict, Notice, Scope, ToolAction, Topic,
};
use crate::hosts::given_bus_name;
use crate::os::files;
use crate::policy::Policies;
use crate::protocol::Prompt;

/// What an event can lead to, which decides how much a hook must do for it.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// A tool call in which a policy may have a say, in a mission or not.
    JudgedCall,
    /// A session's start or a person's prompt, to which memory or a handoff may have something to add.
    Opening,
    /// The moment before a model request. The thread can be held here, but nobody is shown what the hook says.
    BeforeRequest,
    Other,
}

impl Occasion {
    fn of(event: &HookEvent) -> Self {
        match &event.kind {
            HookKind::BeforeTool(tool) if !matches!(tool.action, ToolAction::Own { .. }) => {
                Self::JudgedCall
            }
            HookKind::SessionStart(_) | HookKind::RootPrompt => Self::Opening,
            HookKind::BeforeRequest => Self::BeforeRequest,
            _ => Self::Other,
        }
    }
}

/// `records` spares reading those again, if the caller has just done so.
pub fn decide(
    environment: &Environment,
    hook: &Invocation,
    records: Option<Records>,
) -> Result<HookVerdict, HookFault> {
    let verdict = decide_event(environment, hook, records)?;
    match hook.next_request() {
        Some(request) => Ok(verdict.and(decide_event(environment, &request, None)?)),
        None => Ok(verdict),
    }
}

/// Most events concern no mission, limit or policy, and are answered from a few small files.
fn decide_event(
    environment: &Environment,
    hook: &Invocation,
    records: Option<Records>,
) -> Result<HookVerdict, HookFault> {
    let hook = &*super::stand_in::applied(&environment.home, hook);
    let (home, event, occasion) = (&environment.home, &hook.event, Occasion::of(&hook.event));
    let mut records = records.map_or_else(|| Records::read(home, event), Ok)?;
    let loss = match lost_file(environment, hook, &records) {
        // The notice is left for an event that can show it.
        Some(_) if occasion == Occasion::BeforeRequest => return Ok(HookVerdict::default()),
        lost => lost.and_then(|lost| notice_of_loss(home, &mut records, lost)),
    };
    records.note_event(event);
    hook.payload.note(home)?;
    if let Some(refusal) = hook.payload.trespass(home) {
        return Ok(HookVerdict::refuse(refusal));
    }
    if let (Occasion::JudgedCall, Some(cause)) = (occasion, hook.payload.unreadable()) {
        return Err(HookFault::Unreadable(cause.clone()));
    }

    let found = process_cache::find_project(environment, &hook.thread_dir)?;
    let mut settings = found.settings.clone();
    records.mission.take_if(|_| !settings.has(Toolset::Ledger));
    let (caller, on_bus) = identify_caller(hook, &records, &settings);
    let is_watched = match occasion {
        Occasion::BeforeRequest => settings.limits_sessions() || records.own.may_be_stopped,
        _ => settings.watches_sessions(),
    };
    let is_followed = records.mission.is_some() || on_bus || is_watched;
    // An event that asks no policy starts any compiling that is needed, and does not wait for it.
    let may_ask_a_policy =
        occasion == Occasion::JudgedCall || is_followed && occasion != Occasion::Opening;
    compile::await_components(
        home,
        &mut settings,
        if may_ask_a_policy {
            hook.deadline() / 4
        } else {
            Duration::ZERO
        },
    )?;
    let prompt = prompt::of_person(environment, &settings, hook, &mut records);

    let may_be_waiting = occasion == Occasion::BeforeRequest && records.own.was_refused;
    let has_room = occasion == Occasion::BeforeRequest
        && hook.halting.is_none()
        && super::room::take(hook, &settings, &mut records);
    let asks_ledger = ledger::turn_to_tell(&records.own, event).is_some()
        || may_be_waiting
        || !has_room
            && (is_followed
                || concerns_ledger(home, &found.project, event, &settings, prompt.as_ref()));
    let asks_personal = settings.personal.as_ref().is_some_and(|it| {
        it.limits_sessions() || occasion == Occasion::JudgedCall || may_be_waiting
    });
    let has_rules = settings.server.is_some()
        || settings
            .policies
            .iter()
            .any(PolicySpec::reaches_beyond_missions);
    // Such a host has a hook after every tool call, so the first call need not wait to see one.
    let is_sure_of_requests =
        conventions::of(event.host).ends_turn_by_answer && event.tool_call().is_some();
    if (occasion == Occasion::BeforeRequest || is_sure_of_requests)
        && (asks_ledger || has_rules)
        && !records.own.sees_requests(event)
    {
        let waits = waits_for_person(hook, settings.stopping.at_limit);
        records.change(|record| {
            (record.sees_requests_in, record.waits_for_person) = (event.turn.clone(), waits)
        });
    }

    let question = Question {
        hook,
        caller,
        on_bus,
        prompt,
    };
    let client = |settings: &Arc<Settings>, mission: &Option<Scope>| {
        let scope = mission.clone().filter(|scope| *scope != Scope::NONE);
        let scope = scope.map_or_else(
            || found.project.scope(environment).map(|(scope, _)| scope),
            Ok,
        )?;
        Client::of(
            environment.clone(),
            found.project.clone(),
            settings.clone(),
            scope,
        )
    };
    let mut verdict = match settings.personal.as_ref().filter(|_| asks_personal) {
        Some(personal) => {
            ledger::ask_personal(client(personal, &records.mission)?, &question, &records)?
        }
        None => HookVerdict::default(),
    };
    if asks_ledger && verdict.refusal.is_none() {
        let has_prompt = question.prompt.is_some();
        let answer = ledger::ask(client(&settings, &records.mission)?, question, &mut records);
        if has_prompt {
            prompt::finish(&mut records);
        }
        verdict = match answer {
            Ok(teams) => teams.and(verdict),
            // The user's own limit holds while the server is down.
            Err(_) if verdict.halt.is_some() => verdict,
            Err(fault) => return Err(fault),
        };
    }

    if occasion == Occasion::BeforeRequest {
        records.change(|record| record.was_refused &= verdict.halt.is_some());
    } else if hook.halting.is_none() && (asks_ledger || occasion != Occasion::Other) {
        if has_rules && event.tool_call().is_some() && verdict.refusal.is_some() {
            records.change(|record| record.was_refused = record.can_hold(event));
        }
        let broken = found.fault.as_ref().map(notice_of_broken_settings);
        verdict.notices.extend(
            records.change(|record| record.said.news_among(Topic::Settings, broken.clone())),
        );
    }
    verdict.notices.extend(loss);
    // Compiling now spares the session's first tool call the wait.
    if matches!(event.kind, HookKind::SessionStart(_)) {
        Policies::new(home, &settings.policies).warm();
    }
    Ok(verdict)
}

/// The caller, and whether it is on the bus. If it is, its host's process shows the bus that it is alive.
fn identify_caller(hook: &Invocation, records: &Records, settings: &Settings) -> (Caller, bool) {
    let mut caller = Caller {
        bus_name: given_bus_name().unwrap_or_default(),
        ..hook.payload.caller()
    };
    let on_bus = settings.has(Toolset::Bus)
        && (records.own.on_bus || caller.bus_name.is_some() && hook.event.is_root());
    if on_bus {
        caller.process = hook.host().running().map(|host| host.process().clone());
    }
    (caller, on_bus)
}

/// The home or its ledger, if that has vanished while it was in use.
fn lost_file<'a>(
    environment: &'a Environment,
    hook: &Invocation,
    records: &Records,
) -> Option<&'a Path> {
    let home = &environment.home;
    let lost = match records.mission {
        Some(_) if !home.ledger.exists() => &home.ledger,
        None if !home.root.exists()
            && Project::find(&hook.thread_dir).ok()?.has_been_used(home) =>
        {
            &home.root
        }
        _ => return None,
    };
    matches!(Settings::server(environment), Ok(None)).then_some(lost)
}

/// With the home or its ledger gone there is nothing left to enforce by, so calls pass, and the person is told.
fn notice_of_loss(home: &Home, records: &mut Records, lost: &Path) -> Option<String> {
    // Each of these keeps the next hook from saying it again.
    records.set_mission(None);
    files::create_folder(&home.root).ok()?;
    Some(format!(
        "{} is gone, so no mission that it held is enforced. Put it back with `hcx restore`, or check HCX_HOME.",
        printable(&lost.to_string_lossy())
    ))
}

fn waits_for_person(hook: &Invocation, at_limit: AtLimit) -> bool {
    match at_limit {
        AtLimit::Hold => true,
        AtLimit::Deny => false,
        AtLimit::Auto | AtLimit::Interrupt => !hook
            .host()
            .running()
            .is_some_and(|host| host.is_unattended()),
    }
}

fn notice_of_broken_settings(fault: &Error) -> Notice {
    let problem = printable(&fault.to_string());
    Notice::new(
        &problem,
        format!(
            "The other settings, and the last good ones, apply until this is corrected: {problem}"
        ),
    )
}

/// Whether the ledger may have something to say to a session that is in no mission, not on the bus, and not metered here.
fn concerns_ledger(
    home: &Home,
    project: &Project,
    event: &HookEvent,
    settings: &Settings,
    prompt: Option<&Prompt>,
) -> bool {
    match (Occasion::of(event), &settings.server) {
        (Occasion::JudgedCall | Occasion::Opening, Some(_)) => true,
        (_, Some(server)) => KnownRules::read(home, server, project)
            .rules
            .is_some_and(|it| {
                if Occasion::of(event) == Occasion::BeforeRequest {
                    it.limits_sessions
                } else {
                    it.watches_sessions
                }
            }),
        (Occasion::JudgedCall, None) => settings
            .policies
            .iter()
            .any(PolicySpec::reaches_beyond_missions),
        (Occasion::Opening, None) if matches!(event.kind, HookKind::RootPrompt) => {
            prompt.is_some_and(|it| it.capture || home.ledger.exists())
        }
        (Occasion::Opening, None) => home.ledger.exists(),
        (_, None) => false,
    }
}
