//! Puts one event to the ledger, and remembers what the answer says for later hooks.

use std::time::Duration;

use super::fault;
use super::invocation::{Invocation, place_edits};
use super::records::Records;
use super::server_rules::KnownRules;
use super::uncounted::Uncounted;
use crate::client::Client;
use crate::client::remote::HookFault;
use crate::client::thread_record::ThreadRecord;
use crate::domain::{Caller, HookEvent, HookKind, HookVerdict, ToolAction, Topic, TurnKey};
use crate::protocol::{HookAnswer, HookCall, Prompt, ServerRules, ThreadLimits};

/// How long a tool call waits for the ledger's lock once an earlier one has waited in vain.
const SHORT_WAIT: Duration = Duration::from_millis(100);

pub struct Question<'a> {
    pub hook: &'a Invocation,
    pub caller: Caller,
    pub on_bus: bool,
    pub prompt: Option<Prompt>,
}

impl Question<'_> {
    /// The call for a ledger that has only limits and rules.
    fn plain_call(&self, record: &ThreadRecord) -> HookCall {
        let event = &self.hook.event;
        HookCall {
            event: event.clone(),
            marked: false,
            on_bus: false,
            prompt: None,
            brief_received: record.brief,
            uncounted: vec![],
            sees_requests: record.sees_requests(event),
            can_hold: record.can_hold(event),
            halting: self.hook.halting.clone(),
            read_ahead: None,
            known_rules: None,
            turn: None,
        }
    }
}

/// In team mode, puts the event to this machine's own ledger too, which enforces the user's own limits.
pub fn ask_personal(
    mut client: Client,
    question: &Question,
    records: &Records,
) -> Result<HookVerdict, HookFault> {
    client.timeout = question.hook.deadline() / 4;
    Ok(send(
        &client,
        question,
        question.plain_call(&records.own),
        records,
    )?
    .verdict)
}

pub fn ask(
    mut client: Client,
    mut question: Question,
    records: &mut Records,
) -> Result<HookVerdict, HookFault> {
    let (home, hook) = (client.machine.environment.home.clone(), question.hook);
    let event = &hook.event;
    let mut uncounted = Uncounted::of_session(&home, &event.session);
    let settings = &client.machine.settings;
    let is_unguarded = records.mission.is_none()
        && settings.server.is_none()
        && !settings.limits_sessions()
        && !question.on_bus
        && event.tool_call().is_some()
        && !ServerRules::of(&home, settings).guards_tools;
    client.timeout = match &event.kind {
        HookKind::RootPrompt => hook.deadline() / 5,
        HookKind::BeforeTool(tool) if !uncounted.is_empty() && !tool.action.delegates() => {
            SHORT_WAIT
        }
        // Nothing is at stake that would be worth the person's wait.
        _ if is_unguarded => hook.deadline() / 16,
        _ => hook.deadline() / 2,
    };
    let in_mission = records.mission.is_some();
    let call = HookCall {
        marked: in_mission,
        on_bus: question.on_bus,
        prompt: question.prompt.take(),
        uncounted: uncounted.calls(),
        turn: turn_to_tell(&records.own, event),
        ..question.plain_call(&records.own)
    };
    let turn = call.turn;
    let answer = send(&client, &question, call, records)?;
    if turn.is_some() && answer.unrecorded.is_none() && answer.faults.is_empty() {
        records.change(|record| {
            record
                .turn
                .iter_mut()
                .filter(|it| Some(it.key) == turn)
                .for_each(|it| it.is_announced = true)
        });
    }

    answer
        .faults
        .iter()
        .for_each(|(step, code)| fault::report(step, *code));
    uncounted.remove(&answer.caught_up);
    if let Some(in_mission) = answer.in_mission {
        records.set_mission(in_mission.then_some(&client.machine.scope));
    }
    records.change(|record| remember(record, event, &answer));

    let mut verdict = answer.verdict;
    let Some(cause) = answer.unrecorded else {
        return Ok(verdict);
    };
    let is_counted = verdict.refusal.is_none() && in_mission;
    if is_counted
        && !fault::keep_count(&home, event)
        && answer.limits.is_some_and(|it| it.is_limited)
    {
        verdict = fault::refusal_unless_own(event, &cause);
    }
    // On a full disk there may be no record to show that the person was told. Calls that are already kept aside show it instead.
    if uncounted.is_empty() {
        verdict.notices.extend(fault::tell_once(
            records,
            &cause,
            "Limits still hold, and calls will be counted later.",
        ));
    }
    Ok(verdict)
}

/// The ledger hears of a turn at its first event, and at its end.
pub fn turn_to_tell(record: &ThreadRecord, event: &HookEvent) -> Option<TurnKey> {
    let turn = record
        .turn
        .as_ref()
        .filter(|turn| event.is_root() && turn.id == event.turn)?;
    (!turn.is_announced || matches!(event.kind, HookKind::Stop { .. })).then_some(turn.key)
}

/// A tool call's arguments leave this machine only if the team's server has a policy that reads them.
fn send(
    client: &Client,
    question: &Question,
    mut call: HookCall,
    records: &Records,
) -> Result<HookAnswer, HookFault> {
    let (machine, hook, record) = (&client.machine, question.hook, &records.own);
    let settings = &machine.settings;
    let read_input = || {
        let mut input = hook.payload.tool_input();
        if settings.server.is_some()
            || settings
                .policies
                .iter()
                .any(|spec| spec.is_rules() || !spec.is_built_in())
        {
            super::deletions::add_to(
                &mut input,
                &machine.environment.home,
                &machine.project,
                settings.history.enabled && !records.lacks_history,
            );
        }
        input
    };
    let add_input = |call: &mut HookCall, with_secrets: bool| {
        if let HookKind::BeforeTool(tool) = &mut call.event.kind {
            let input = tool.action.meets_tool_gate().then(read_input);
            tool.input = input.map(|input| {
                if with_secrets {
                    input
                } else {
                    input.redacted()
                }
            });
        }
    };
    place_edits(&mut call.event, &machine.project);
    let Some(server) = &machine.settings.server else {
        add_input(&mut call, true);
        return client.hook(question.caller.clone(), call);
    };

    // The server uses this only if it began exactly where the ledger's meter stands. A stale one just costs a second request.
    call.read_ahead = record
        .meter
        .as_ref()
        .and_then(|meter| Some((meter.position(), hook.host().read_usage(meter).ok()?)));
    let mut ask_under = |rules: ServerRules| {
        call.known_rules = rules.written;
        if rules.lack_input_of(&call.event) {
            add_input(&mut call, rules.reads_secrets);
        }
        let answer = client.hook(question.caller.clone(), call.clone())?;
        let needs_more = answer.rules.unwrap_or_default().lack_input_of(&call.event);
        Ok::<_, HookFault>((answer, needs_more))
    };
    let mut known = KnownRules::read(&machine.environment.home, server, &machine.project);
    let (answer, needs_more) = ask_under(known.rules.unwrap_or_default())?;
    let rules = answer.rules.unwrap_or_default();
    known.update(rules, answer.written_rules.as_ref());
    Ok(if needs_more {
        ask_under(rules)?.0
    } else {
        answer
    })
}

fn remember(record: &mut ThreadRecord, event: &HookEvent, answer: &HookAnswer) {
    record.brief = answer.brief.unwrap_or(record.brief);
    record.meter = answer.meter.clone();
    record.room = answer.room.map(|room| (room, crate::os::clock::now()));
    record.may_be_stopped = answer.may_be_stopped;
    record.limits.take_if(|_| answer.in_mission == Some(false));
    if let Some(limits) = answer.limits.clone() {
        // Only ordinary work is ever stopped, so the verdict on another call says nothing of that.
        let is_work = event
            .tool_call()
            .is_some_and(|tool| matches!(tool.action, ToolAction::Work { .. }));
        let stop = if is_work {
            limits.stop
        } else {
            record.limits.take().and_then(|it| it.stop)
        };
        record.limits = Some(ThreadLimits { stop, ..limits });
    }
    // Reading still works when writing does not, so only an event that writes shows that a fault is over.
    if answer.unrecorded.is_none() && !matches!(event.kind, HookKind::BeforeRequest) {
        record.said.forget(Topic::Fault);
    }
}
