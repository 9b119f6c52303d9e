//! Settles the verdict on a tool call under the write lock, and counts the call.

use super::child::{self};
use super::delegation;
use super::judgement::{Judgement, judge};
use crate::domain::{
    Agent, ApprovedCall, Execution, HookVerdict, Reading, Result, Rewrite, ToolAction, ToolCall,
};
use crate::engine::{Abort, Context};
use crate::features::approvals::edits;
use crate::features::limits::thread::Thread;
use crate::features::limits::{loops, metering, tool_calls};
use crate::protocol::{HookAnswer, HookCall};

/// For a thread that the ledger is not up to date with. If it is due a brief, its call is held back so that it reads that first.
pub fn brief_or_judge(cx: &Context, hook: &HookCall, tool: &ToolCall) -> Result<HookAnswer, Abort> {
    let brief = match child::update(cx, hook)? {
        // The reply to `task_claim` holds the brief too, so that call can go ahead.
        Some(brief) if !hook.event.calls_own_tool("task_claim") => {
            let mut answer = brief.into_answer();
            answer.verdict.refusal = Some("This call was held back so that you read your brief. Repeat it if it still applies.".into());
            return Ok(answer);
        }
        brief => brief.map(|it| it.number),
    };
    let judgement = judge(cx, &Thread::as_stored(cx)?, tool, true)?;
    Ok(HookAnswer {
        brief,
        ..record(cx, hook, tool, &judgement, None)?
    })
}

pub fn record(
    cx: &Context,
    hook: &HookCall,
    tool: &ToolCall,
    judgement: &Judgement,
    reading: Option<&Reading>,
) -> Result<HookAnswer, Abort> {
    let mut me = cx.me()?;
    let was_denied = me.hook_state.was_denied(tool.fingerprint);
    let verdict = if was_denied.is_some() || tool.execution == Execution::DryRun {
        verdict_on_repeat(cx, hook, tool, judgement, was_denied)?
    } else {
        // An approved patch is followed into the worktree, which takes a snapshot from before it.
        let may_be_followed = judgement.in_mission
            && judgement.ask.is_some()
            && tool.execution == Execution::Normal
            && !judgement.edits.is_empty();
        let clean = if may_be_followed {
            cx.attempt(|| edits::clean_files(cx, &judgement.edits))?
                .unwrap_or_default()
        } else {
            vec![]
        };
        let mut verdict = final_verdict(cx, hook, tool, judgement)?;
        if judgement.ask.is_some() || tool.action.delegates() {
            me = cx.me()?;
        }
        me.hook_state.can_be_held = hook.can_hold;
        me.hook_state.running = !hook.event.is_root();
        if tool.execution == Execution::Normal {
            let is_approved = judgement.ask.is_some() && verdict.refusal.is_none();
            if is_approved && !judgement.in_mission {
                me.hook_state.approved_edits.extend(judgement.edits.clone());
            }
            me.hook_state.approved_call = is_approved.then(|| ApprovedCall {
                edits: judgement.edits.clone(),
                clean,
            });
        }
        verdict
            .notices
            .extend(tool_calls::pass_on_warnings(cx, &mut me, &judgement.budget));
        count(cx, me, tool, judgement, reading, verdict.refusal.is_some())?;
        verdict
    };
    Ok(HookAnswer {
        limits: judgement.limits(),
        ..verdict.into()
    })
}

/// A dry run, like a second delivery of one call, is answered and leaves no trace.
fn verdict_on_repeat(
    cx: &Context,
    hook: &HookCall,
    tool: &ToolCall,
    judgement: &Judgement,
    was_denied: Option<bool>,
) -> Result<HookVerdict> {
    let mut verdict = cx
        .tx
        .attempt(|| final_verdict(cx, hook, tool, judgement), |_| false)??;
    let asks = cx.pending.has_requests();
    cx.pending.forget_rulings();
    let passes = match tool.execution {
        // The real call is the one that asks.
        Execution::DryRun => asks,
        // The first delivery may itself have used the last call that a budget allowed, or the person's approval.
        _ => (judgement.is_stop || asks) && was_denied == Some(false),
    };
    verdict.refusal.take_if(|_| passes);
    Ok(verdict)
}

fn count(
    cx: &Context,
    mut me: Agent,
    tool: &ToolCall,
    judgement: &Judgement,
    reading: Option<&Reading>,
    is_denied: bool,
) -> Result<()> {
    me.hook_state.note_call(tool.fingerprint, is_denied);
    judgement.note_on(&mut me.hook_state);
    if matches!(tool.action, ToolAction::Work { .. }) {
        tool_calls::report_overrun(cx, &me)?;
    }
    loops::warn_once(cx, &mut me, judgement.loop_warning.as_ref());
    std::mem::take(&mut me.hook_state.notices)
        .into_iter()
        .for_each(|notice| cx.warn(notice));
    let is_counted = !is_denied && tool.execution == Execution::Normal;
    metering::charge(cx, &mut me, reading, is_counted.into(), true)?;
    if judgement.is_for_a_loop() {
        loops::update(cx, &mut me, |activity| {
            tool.unwritten
                .clone()
                .into_iter()
                .for_each(|call| activity.start_call(call));
            activity.refuse_pending();
        })?;
    } else if !is_denied && !tool.action.edits().is_empty() {
        loops::update(cx, &mut me, |activity| activity.idle_compactions = 0)?;
    }
    Ok(())
}

/// Adds the rules for spawns, wakes and waits, which need the ledger as it is under the lock.
fn final_verdict(
    cx: &Context,
    hook: &HookCall,
    tool: &ToolCall,
    judgement: &Judgement,
) -> Result<HookVerdict> {
    // A refusal that asks the person is worded by this, so it is noted first.
    if judgement.ask.is_some() || tool.action.delegates() {
        let mut me = cx.me()?;
        me.hook_state.can_be_held = hook.can_hold;
        cx.tx.save_agent(&me)?;
    }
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
        _ => Ok(judgement.copy.clone().map(Rewrite::IntoCopy)),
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
