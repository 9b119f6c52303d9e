//! A thread's standing with its own work: a pause, the limits of its mission and its tasks, a lost task, and a loop.

use super::standing::{Standing, Stop, first_sentence, notice_of_warning};
use super::{accounts, loops};
use crate::domain::{AccountChain, Agent, Code, MissionState, Result, Step, StopCause};
use crate::engine::Context;
use crate::features::gates;

pub fn standing(cx: &Context, me: &Agent, chain: Option<&AccountChain>) -> Result<Standing> {
    let by_budget = match chain {
        Some(chain) if chain.mission.state == MissionState::Paused => Standing::Stop(Stop::new(
            StopCause::Paused,
            format!("{} is paused.", chain.mission.id),
        )),
        Some(chain) => standing_by_budget(cx, me, chain)?,
        None => Standing::Go,
    };
    Ok(match (by_budget, &me.hook_state.refused_for) {
        (stop @ Standing::Stop(_), _) | (stop, None) => stop,
        // A new turn forgets the loop, and a thread that has its task back is no longer without it.
        (other, Some((StopCause::Loop, _))) if loops::repetition(me, None).is_none() => other,
        (other, Some((StopCause::LostTask, _))) if me.hook_state.woken => other,
        (_, Some((cause, reason))) => Standing::Stop(Stop::new(*cause, reason)),
    })
}

/// Asks the budget policies what they would say to a tool call now. Nothing is stored, since no call was made.
fn standing_by_budget(cx: &Context, me: &Agent, chain: &AccountChain) -> Result<Standing> {
    let mission = &chain.mission;
    let is_bound = match chain.task() {
        Some(task) => task.state().is_live() && task.reviewer() != Some(&me.id),
        None => mission.is_open() || mission.closed_exhausted,
    };
    if !is_bound || !chain.has_a_limit() {
        return Ok(Standing::Go);
    }
    let ask = |accounts: &AccountChain| {
        let request = accounts::spending_request(accounts, Step::ToolCall, false, cx.now);
        gates::rule_unrecorded(cx, &request, me, Some(mission), chain.task())
    };
    let ruling = ask(chain)?;
    // A policy that has failed denies each call as it is judged, and halts nothing.
    let Some(denial) = ruling
        .denial
        .filter(|denial| denial.code == Code::PolicyDenied)
    else {
        return Ok(ruling
            .warnings
            .first()
            .map(notice_of_warning)
            .map_or(Standing::Go, Standing::Warn));
    };
    let of_mission = ask(&AccountChain {
        mission: mission.clone(),
        tasks: vec![],
    })?
    .denial;
    let cause = match of_mission {
        Some(_) if mission.is_open() => StopCause::MissionLimit,
        Some(_) => StopCause::ClosedMission,
        None => StopCause::TaskLimit,
    };
    Ok(Standing::Stop(Stop::new(
        cause,
        first_sentence(&of_mission.unwrap_or(denial).message),
    )))
}
