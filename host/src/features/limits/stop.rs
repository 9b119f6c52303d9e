//! The one place that turns a thread's standing into a denial, a halt and a notice, whatever the cause.

use super::standing::{Standing, Stop};
use super::thread::Thread;
use super::{holds, metering, session_limits, work_limits};
use crate::domain::{
    Agent, AtLimit, Decision, EventKind, Execution, Grace, Halt, HookEvent, HookKind, HookVerdict,
    Notice, Reach, Result, Said, StopCause, Timing, ToolAction, Topic,
};
use crate::engine::Context;
use crate::features::gates::pending_requests;
use crate::protocol::HookCall;

/// Each of these starts a thread's grace again. They can happen only so often while no new work is allowed, so a thread cannot
/// earn grace for ever.
const WINDING_UP: [EventKind; 10] = [
    EventKind::ResultSubmitted,
    EventKind::ResultChecked,
    EventKind::ResultVerified,
    EventKind::ResultRejected,
    EventKind::TaskCommitted,
    EventKind::TaskReleased,
    EventKind::TaskFailed,
    EventKind::TaskCancelled,
    EventKind::TaskSuperseded,
    EventKind::MissionClosed,
];

/// What is to happen to a thread, as decided on a snapshot.
#[derive(Default)]
pub struct Assessment {
    /// Its refusal comes before any other feature's. The notices that are said once are not in it.
    pub verdict: HookVerdict,
    /// What applies now, for each topic that this event can tell the person of.
    notices: Vec<(Topic, Option<Notice>)>,
    /// They are stored along with a new notice, and so once and not at each call.
    decisions: Vec<Decision>,
    /// Present if it has changed.
    grace: Option<Option<Grace>>,
    notice_for_parent: Option<String>,
}

/// Asks each source of stops in turn. The first halt stands. `has_passed` is set for a call for work that its mission has just
/// allowed, which needs no second look.
pub fn assess(
    cx: &Context,
    hook: &HookCall,
    thread: &Thread,
    has_passed: bool,
) -> Result<Assessment> {
    let (event, me) = (&hook.event, &thread.me);
    let is_before_request = matches!(event.kind, HookKind::BeforeRequest);
    let is_a_chance = is_before_request || event.tool_call().is_some();
    let is_roots_pause =
        event.is_root() && matches!(event.kind, HookKind::RootPrompt | HookKind::AfterWait);
    let is_roots_end = event.is_root() && matches!(event.kind, HookKind::Stop { .. });
    let mut assessment = Assessment::default();

    if let Some(tallies) = thread
        .accounts
        .tallies
        .as_ref()
        .filter(|_| is_a_chance || is_roots_pause || is_roots_end)
    {
        if !holds::is_released(cx)? {
            let (standing, decisions) = session_limits::standing(cx, hook, me, tallies)?;
            assessment.decisions = decisions;
            // The person sees only what a root thread's hooks say.
            let topic = (event.is_root() && !is_before_request).then_some(Topic::SessionLimit);
            assessment.follow(cx, hook, me, standing, topic)?;
        }
        // A release ends halts. The limit on sub-agents halts nobody, so it stands.
        let is_spawn = event
            .tool_call()
            .is_some_and(|tool| matches!(tool.action, ToolAction::Spawn(_)));
        if is_spawn && assessment.verdict.refusal.is_none() {
            assessment.verdict = assessment
                .verdict
                .and(session_limits::judge_spawn(cx, tallies)?);
        }
        if assessment.verdict.refusal.is_some() {
            return Ok(assessment);
        }
    }
    if is_a_chance && !has_passed || is_roots_pause && hook.marked {
        let standing = work_limits::standing(cx, me, thread.accounts.chain.as_ref())?;
        if !matches!(standing, Standing::Stop(_)) && me.hook_state.grace.is_some() {
            assessment.grace = Some(None);
        }
        assessment.follow(
            cx,
            hook,
            me,
            standing,
            (!is_before_request).then_some(Topic::WorkLimit),
        )?;
    }
    if is_before_request && let Some(request) = pending_requests::of_caller(cx, event)?.last() {
        let stop = Stop::new(
            StopCause::Approval,
            format!("It waits for your answer to {}.", request.id),
        );
        assessment.follow(cx, hook, me, Standing::Stop(stop), None)?;
    }
    Ok(assessment)
}

impl Assessment {
    /// Acts on one standing. The person hears of it under `topic`, if there is one.
    fn follow(
        &mut self,
        cx: &Context,
        hook: &HookCall,
        me: &Agent,
        standing: Standing,
        topic: Option<Topic>,
    ) -> Result<()> {
        let notice = match standing {
            Standing::Go => None,
            Standing::Warn(notice) => Some(notice),
            Standing::Deny(stop) => {
                self.deny(&hook.event, &stop);
                Some(notice_for_person(me, &stop))
            }
            Standing::Stop(stop) => {
                self.stop(cx, hook, me, &stop)?;
                Some(notice_for_person(me, &stop))
            }
        };
        // A hook that is asking again has had its say.
        self.notices.extend(
            topic
                .filter(|_| hook.halting.is_none())
                .map(|topic| (topic, notice)),
        );
        Ok(())
    }

    fn deny(&mut self, event: &HookEvent, stop: &Stop) {
        if event.tool_call().is_some_and(|tool| {
            tool.action.delegates() || matches!(tool.action, ToolAction::Work { .. })
        }) {
            self.verdict.refusal =
                Some(format!("{} Tell the user, and end your turn.", stop.reason));
        }
    }

    fn stop(&mut self, cx: &Context, hook: &HookCall, me: &Agent, stop: &Stop) -> Result<()> {
        let (event, at_limit) = (&hook.event, cx.settings.stopping.at_limit);
        let is_before_request = matches!(event.kind, HookKind::BeforeRequest);
        // Without a hook before each request, a tool call is the only chance.
        let last_chance = event.tool_call().filter(|_| !hook.sees_requests);
        let mut grace = None;
        let is_due = match stop.cause.timing() {
            Timing::AtOnce => {
                if at_limit == AtLimit::Deny || !hook.sees_requests {
                    self.deny(event, stop);
                }
                is_before_request
                    || last_chance.is_some_and(|tool| tool.execution != Execution::DryRun)
            }
            Timing::AfterGrace => {
                let used = responses(me)
                    .saturating_sub(grace.insert(grace_now(cx, event, me, stop.cause)?).since);
                // A call to hcx may be the one that winds the work up, so it gets one response more.
                let extra =
                    last_chance.is_some_and(|tool| matches!(tool.action, ToolAction::Own { .. }));
                (is_before_request || last_chance.is_some())
                    && used >= u64::from(cx.settings.stopping.grace_responses) + u64::from(extra)
            }
            Timing::IfAttended => is_before_request && hook.can_hold,
        };
        if is_due && at_limit != AtLimit::Deny && !holds::is_released(cx)? {
            let is_lone_root = event.is_root()
                && me.starter.is_none()
                && !cx.tx.has_running_children(&event.session)?;
            let reach = stop.cause.reach(is_lone_root);
            if let Some(grace) = &mut grace
                && reach == Reach::Thread
                && !std::mem::replace(&mut grace.is_parent_told, true)
            {
                self.notice_for_parent = Some(notice_for_parent(cx, me, stop));
            }
            self.verdict.halt.get_or_insert(Halt {
                cause: stop.cause,
                reason: stop.reason.clone(),
                reach,
                at_limit,
                until: stop.until,
            });
        }
        if grace.is_some() && grace != me.hook_state.grace {
            self.grace = Some(grace);
        }
        Ok(())
    }

    /// The notices that the person has not had.
    fn unsaid_notices(&self, said: &mut Said) -> Vec<String> {
        self.notices
            .iter()
            .flat_map(|(topic, notice)| said.news_among(*topic, notice.clone()))
            .collect()
    }

    /// A hook that holds asks often, and must not write each time.
    pub fn has_news(&self, me: &Agent) -> bool {
        let mut said = me.hook_state.said.clone();
        self.unsaid_notices(&mut said);
        self.grace.is_some() || said != me.hook_state.said
    }

    /// Returns the notices for the person.
    pub fn record(&self, cx: &Context) -> Result<Vec<String>> {
        let mut me = cx.me()?;
        let news = self.unsaid_notices(&mut me.hook_state.said);
        if !news.is_empty() {
            cx.pending.note_decisions(self.decisions.clone());
        }
        if let Some(grace) = self.grace.clone() {
            me.hook_state.grace = grace;
        }
        if let Some(notice) = self.notice_for_parent.clone() {
            metering::notify_parent(cx, &me, notice)?;
        }
        cx.tx.save_agent(&me).map(|()| news)
    }
}

/// With no transcript to count responses in, the thread's denied calls stand in for them.
fn responses(me: &Agent) -> u64 {
    me.meter
        .as_ref()
        .map_or(me.hook_state.overruns.into(), |meter| meter.responses)
}

fn grace_now(cx: &Context, event: &HookEvent, me: &Agent, cause: StopCause) -> Result<Grace> {
    let latest_event = cx.tx.latest_event()?;
    let is_a_persons_prompt = matches!(event.kind, HookKind::RootPrompt);
    let mut grace = match me.hook_state.grace.clone() {
        Some(grace) if grace.cause == cause && grace.turn == event.turn && !is_a_persons_prompt => {
            grace
        }
        _ => Grace {
            cause,
            turn: event.turn.clone(),
            since: responses(me),
            searched_to: latest_event,
            has_blocked: false,
            is_parent_told: false,
        },
    };
    for kind in cx.tx.event_kinds_by(&me.id, grace.searched_to)? {
        let is_first_block =
            kind == EventKind::TaskBlocked && !std::mem::replace(&mut grace.has_blocked, true);
        if is_first_block || WINDING_UP.contains(&kind) {
            grace.since = responses(me);
        }
        grace.searched_to = latest_event;
    }
    Ok(grace)
}

fn notice_for_parent(cx: &Context, me: &Agent, stop: &Stop) -> String {
    // Nothing would wake such a parent while its child is held, so the child's turn is ended instead.
    if cx.conventions().waits_by_stopping {
        let way_out = match (stop.cause, me.task()) {
            (StopCause::TaskLimit, Some(task)) => {
                format!(" Call task_set_budget for {task} and wake it, or call task_cancel.")
            }
            (StopCause::Loop, _) => " Wake it with new instructions or give up its work.".into(),
            _ => String::new(),
        };
        return format!(
            "{} was stopped. {}{way_out}",
            me.name_for_parent(),
            stop.reason
        );
    }
    let way_out = match (stop.cause, me.task()) {
        (StopCause::TaskLimit, Some(task)) => format!(
            "Call task_set_budget for {task} and it carries on, or interrupt it, or call task_cancel."
        ),
        (StopCause::Loop, _) => {
            "Interrupt it, and wake it with new instructions or give up its work.".into()
        }
        _ => "Interrupt it.".into(),
    };
    format!(
        "{} is held. {} {way_out}",
        me.name_for_parent(),
        stop.reason
    )
}

fn notice_for_person(me: &Agent, stop: &Stop) -> Notice {
    let reset = stop
        .until
        .map(|until| format!(" It resets at {until}."))
        .unwrap_or_default();
    let see = |command| format!("Work is stopped.{reset} To go on, see `hcx {command} --help`.");
    let mission = me.mission.map(|id| id.to_string()).unwrap_or_default();
    let way_out = match stop.cause {
        StopCause::SessionLimit => see("budget session"),
        StopCause::DayLimit => see("budget day"),
        StopCause::WeekLimit => see("budget week"),
        StopCause::MonthLimit => see("budget month"),
        StopCause::Quota => see("release"),
        StopCause::Paused => format!("`hcx mission resume {mission}` lets it carry on."),
        StopCause::MissionLimit => format!(
            "Its agents are being stopped. `hcx mission budget {mission} --tokens N` raises it."
        ),
        StopCause::ClosedMission => "Your next prompt lifts the stop.".into(),
        StopCause::Approval => "See `hcx inbox`.".into(),
        StopCause::TaskLimit | StopCause::LostTask | StopCause::Loop => {
            "This agent is being stopped.".into()
        }
    };
    Notice::new(stop.cause, format!("{} {way_out}", stop.reason))
}
