//! The hook that runs before every tool call of every agent. The call is judged on a snapshot, and
//! then recorded.

use super::child::{self, Brief};
use super::delegation;
use super::judgement::{Judgement, concerns_children, judge, learn_effort};
use crate::config::PolicySpec;
use crate::domain::{
    Activity, AgentId, ApprovedCall, Execution, HookVerdict, Result, ToolAction, ToolCall,
};
use crate::engine::{Abort, Call, CommitMode, Context, catch};
use crate::features::approvals::edits;
use crate::features::limits::{self, loops, metering};
use crate::protocol::{HookAnswer, HookCall};

pub fn before(call: &Call, hook: &HookCall, tool: &ToolCall) -> Result<HookAnswer, Abort> {
    if hook.marked || call.request.token.is_none() {
        return govern(call, hook, tool, hook.marked);
    }
    // A team's client sends calls that its markers say nothing about. Codex may have opened a
    // mission straight on the server, and the server may have policies that apply outside missions.
    if call
        .read(|cx| Ok(cx.tx.agent(&AgentId::Thread(hook.event.session.clone()))?))?
        .mission
        .is_some()
    {
        return govern(call, hook, tool, true).map(|answer| HookAnswer {
            in_mission: Some(true),
            ..answer
        });
    }
    let is_watched = call
        .service
        .settings
        .policies
        .iter()
        .any(PolicySpec::reaches_beyond_missions);
    if is_watched {
        govern(call, hook, tool, false)
    } else {
        Ok(HookAnswer::default())
    }
}

fn govern(
    call: &Call,
    hook: &HookCall,
    tool: &ToolCall,
    in_mission: bool,
) -> Result<HookAnswer, Abort> {
    let may_attend = in_mission && tool.execution != Execution::DryRun;
    // Most calls come from a thread that the ledger is up to date with, and are judged on this one snapshot.
    let judged = call.read(|cx| {
        let me = cx.me()?;
        if may_attend && child::needs_attention(&me, hook) {
            return Ok(None);
        }
        judge(cx, me, hook, tool).map(Some)
    })?;
    let judgement = match judged {
        Some(judgement) => judgement,
        None => match call.write(|cx| child::attend(cx, hook))? {
            Some(brief) => return deliver(call, hook, tool, brief),
            None => call.read(|cx| judge(cx, cx.me()?, hook, tool))?,
        },
    };
    // An approved patch is followed into the worktree, which takes a snapshot from before it.
    let may_be_followed = may_attend
        && judgement.ask.is_some()
        && tool.execution == Execution::Normal
        && !judgement.edits.is_empty();
    let clean = if may_be_followed {
        catch(call.record(|cx| edits::clean_files(cx, &judgement.edits)))?.unwrap_or_default()
    } else {
        vec![]
    };
    let answer = record(call, hook, tool, &judgement, &clean)?;
    Ok(HookAnswer {
        limits: hook.marked.then(|| judgement.limits()),
        ..answer
    })
}

/// Holds a call back, so that the thread reads its brief before it acts.
fn deliver(
    call: &Call,
    hook: &HookCall,
    tool: &ToolCall,
    brief: Brief,
) -> Result<HookAnswer, Abort> {
    // The reply to `task_claim` holds the brief too, so that call can go ahead.
    if hook.event.calls_own_tool("task_claim") {
        return Ok(HookAnswer {
            brief: Some(brief.number),
            ..govern(call, hook, tool, false)?
        });
    }
    let mut answer = brief.into_answer();
    answer.verdict.refusal = Some(
        "This call was held back so that you read your brief. Repeat it if it still applies."
            .into(),
    );
    Ok(answer)
}

fn record(
    call: &Call,
    hook: &HookCall,
    tool: &ToolCall,
    judgement: &Judgement,
    clean: &[String],
) -> Result<HookAnswer, Abort> {
    let conclude = |cx: &Context| Ok(conclude(cx, hook, tool, judgement, clean)?);
    // A spawn or a wake is decided under the lock, so without the write there is no verdict.
    if tool.action.delegates() {
        return call.write(conclude);
    }
    // Any other verdict holds even if it cannot be recorded now. The client keeps the count, and a later hook charges
    // the tokens.
    Ok(catch(call.record(conclude))?.unwrap_or_else(|error| {
        let verdict = judgement
            .refusal
            .as_ref()
            .map(HookVerdict::refuse)
            .unwrap_or_default();
        HookAnswer {
            unrecorded: error.is_fault().then_some(error),
            ..verdict.into()
        }
    }))
}

/// Settles the verdict under the write lock, and charges the call.
fn conclude(
    cx: &Context,
    hook: &HookCall,
    tool: &ToolCall,
    judgement: &Judgement,
    clean: &[String],
) -> Result<HookAnswer> {
    if concerns_children(tool) {
        metering::charge_readings(cx, &judgement.readings)?;
    }
    // A refusal that asks the person is worded by this, so it is noted first.
    if judgement.ask.is_some() || tool.action.delegates() {
        let mut me = cx.me()?;
        me.hook_state.can_be_held = hook.can_hold;
        cx.tx.save_agent(&me)?;
    }
    let mut verdict = final_verdict(cx, tool, judgement)?;
    let is_denied = verdict.refusal.is_some();
    let mut me = cx.me()?;
    me.hook_state.can_be_held = hook.can_hold;

    // A dry run, like a second delivery of one call, is answered and leaves no trace.
    let earlier_denial = match tool.execution {
        Execution::DryRun => Some(is_denied),
        _ => tool
            .fingerprint
            .and_then(|call| me.hook_state.note_call(call, is_denied)),
    };
    if let Some(was_denied) = earlier_denial {
        cx.set_commit_mode(CommitMode::Never);
        cx.pending.take_warnings();
        // The first delivery may itself have used the last call that a budget allowed, or the person's approval.
        // After a dry run, the real call is the one that asks.
        let asks = cx.pending.has_requests();
        if (judgement.is_stop || asks) && !was_denied || asks && tool.execution == Execution::DryRun
        {
            verdict.refusal = None;
        }
        return Ok(verdict.into());
    }

    verdict.notices.extend(limits::hooks::pass_on_warnings(
        cx,
        &mut me,
        &judgement.budget,
    ));
    if !is_denied {
        me.hook_state.refused_for = None;
    }
    if tool.execution == Execution::Normal {
        let is_approved = judgement.ask.is_some() && !is_denied;
        me.hook_state.approved_call = is_approved.then(|| ApprovedCall {
            edits: judgement.edits.clone(),
            clean: clean.to_vec(),
        });
    }
    if matches!(tool.action, ToolAction::Work { .. }) {
        limits::hooks::count_overrun(cx, &mut me, judgement.is_stop)?;
        me.hook_state.refused_for = judgement.lasting_refusal();
    }
    loops::warn_once(cx, &mut me, judgement.loop_warning.as_ref());
    for notice in std::mem::take(&mut me.hook_state.notices) {
        cx.warn(notice);
    }
    me.hook_state.running = !hook.event.is_root();
    let reading = judgement.readings.of(&me.id);
    learn_effort(&mut me, reading);
    let is_counted = !is_denied && tool.execution == Execution::Normal;
    metering::charge(cx, &mut me, reading, is_counted.into(), true)?;
    if judgement.is_for_a_loop() {
        loops::update(cx, &mut me, Activity::refuse_pending)?;
    } else if !is_denied && !tool.action.edits().is_empty() {
        loops::update(cx, &mut me, |activity| activity.idle_compactions = 0)?;
    }
    Ok(verdict.into())
}

/// Adds the rules for spawns, wakes and waits, which need the ledger as it is under the lock.
fn final_verdict(cx: &Context, tool: &ToolCall, judgement: &Judgement) -> Result<HookVerdict> {
    let refusal = match &judgement.ask {
        Some(_) if is_part_of_approved_call(cx, tool, judgement)? => None,
        Some(ask) => ask.settle(cx).err(),
        None => judgement.refusal.clone(),
    };
    let decided = match (&tool.action, refusal) {
        (_, Some(refusal)) => Err(refusal),
        (ToolAction::Spawn(request), _) => delegation::spawn(cx, request),
        (ToolAction::Wake { target }, _) => delegation::wake(cx, target.as_ref()).map(|()| None),
        (ToolAction::Wait, _) => delegation::bounded_wait(cx),
        _ => Ok(None),
    };
    match decided {
        Ok(rewrite) => Ok(HookVerdict {
            rewrite,
            ..HookVerdict::default()
        }),
        Err(fault) if fault.is_fault() => Err(fault),
        Err(refusal) => Ok(HookVerdict::refuse(refusal)),
    }
}

/// Codex puts a patch in a shell call to the hook a second time, by itself. The person has seen it already.
fn is_part_of_approved_call(cx: &Context, tool: &ToolCall, judgement: &Judgement) -> Result<bool> {
    let covers = |call: ApprovedCall| {
        !call.edits.is_empty() && judgement.edits.iter().all(|edit| call.edits.contains(edit))
    };
    Ok(tool.execution == Execution::PartOfEarlierCall
        && cx.me()?.hook_state.approved_call.is_some_and(covers))
}
