//! What each event in a thread's life means for its mission.

mod child;
mod delegation;
mod judgement;
mod plan;
mod session;
mod stop;
mod tool_call;

pub use plan::Plan;

use crate::config::{PolicySpec, Toolset};
use crate::domain::{AgentId, Execution, HookKind, Result};
use crate::engine::{Abort, Context};
use crate::features::limits::thread::Thread;
use crate::protocol::{HookAnswer, HookCall};

/// A team's client also sends calls that its records say nothing about, since a mission may have been opened straight on the server.
pub fn is_in_mission(cx: &Context, hook: &HookCall) -> Result<bool> {
    let may_be_unaware = cx.request.token.is_some() && hook.event.tool_call().is_some();
    Ok(hook.marked
        || may_be_unaware
            && cx
                .tx
                .agent(&AgentId::Thread(hook.event.session.clone()))?
                .mission
                .is_some())
}

/// A judgement is also noted on `thread`, in memory.
pub fn plan(
    cx: &Context,
    hook: &HookCall,
    thread: &mut Thread,
    in_mission: bool,
) -> Result<Plan, Abort> {
    let is_guarded = || {
        cx.request.token.is_none()
            || cx
                .settings
                .policies
                .iter()
                .any(PolicySpec::reaches_beyond_missions)
    };
    Ok(match &hook.event.kind {
        HookKind::SessionStart(reason) if cx.settings.has(Toolset::Ledger) => {
            session::plan_start(cx, &thread.me, *reason)?
        }
        HookKind::BeforeTool(tool)
            if in_mission
                && tool.execution != Execution::DryRun
                && child::needs_update(&thread.me, hook) =>
        {
            Plan::Deferred
        }
        HookKind::BeforeTool(tool) if in_mission || is_guarded() => {
            let judgement = judgement::judge(cx, thread, tool, in_mission)?;
            judgement.note_on(&mut thread.me.hook_state);
            Plan::Judged(judgement.into())
        }
        HookKind::SessionStart(_) | HookKind::BeforeTool(_) | HookKind::BeforeRequest => {
            Plan::default()
        }
        HookKind::Compacted if hook.event.is_root() => Plan::default(),
        _ if in_mission => Plan::Deferred,
        _ => Plan::default(),
    })
}

/// Carries the plan out under the write lock.
pub fn record(
    cx: &Context,
    hook: &HookCall,
    thread: &Thread,
    plan: &Plan,
) -> Result<HookAnswer, Abort> {
    let nothing = |()| HookAnswer::default();
    Ok(match (plan, &hook.event.kind) {
        (Plan::Settled(answer), _) => HookAnswer::clone(answer),
        (Plan::Judged(judgement), HookKind::BeforeTool(tool)) => {
            tool_call::record(cx, hook, tool, judgement, thread.own_reading())?
        }
        (_, HookKind::BeforeTool(tool)) => tool_call::brief_or_judge(cx, hook, tool)?,
        (_, HookKind::SessionStart(reason)) => session::start(cx, *reason)?,
        (_, HookKind::RootPrompt) => session::prompt(cx, &hook.event)?,
        (_, HookKind::SessionEnd) => session::end(cx)?,
        (_, HookKind::ChildPrompt { .. } | HookKind::ChildStart) => child::update(cx, hook)?
            .map(child::Brief::into_answer)
            .unwrap_or_default(),
        (_, HookKind::AfterSpawn(request)) => delegation::after_spawn(cx, request).map(nothing)?,
        (_, HookKind::AfterWait) => delegation::after_wait(cx).map(nothing)?,
        (_, HookKind::Compacted) => child::lose_brief(cx).map(nothing)?,
        (_, HookKind::Stop { was_refused }) => stop::judge(cx, hook, *was_refused)?,
        (_, HookKind::BeforeRequest) => HookAnswer::default(),
    })
}
