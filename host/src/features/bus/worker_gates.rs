//! Asks the gates whether a worker may be started outside a mission, or be given a task.

use crate::domain::{Code, Limits, Member, Result, Step, ThreadInfo, Worker, WorkerSpec};
use crate::engine::Context;
use crate::features::gates;
use crate::features::limits::accounts::{self, budget_request, shown};
use crate::features::limits::spending;
use crate::features::missions::spawn_gates;
use crate::features::tasks::authority;

pub fn ask_out_of_mission(cx: &Context, spec: &WorkerSpec) -> Result<()> {
    let me = cx.me()?;
    let ceiling = accounts::ceiling(cx)?;
    spending::require_no_lasting_stop(cx, &me)?;
    let asked = ThreadInfo {
        model: spec.model.clone(),
        effort: spec.effort.clone(),
        ..ThreadInfo::default()
    };
    spawn_gates::ask_out_of_mission(cx, &me, None, &asked)?;
    let payer = shown("ceiling".into(), ceiling.limit, ceiling.used, None);
    gates::ask(
        cx,
        budget_request(Step::Spawn, Limits::default(), vec![payer], false),
        None,
        None,
    )
}

/// Judges the sending of a task to a worker, which spends money. From inside a mission, the worker
/// must belong to that mission.
pub fn ask_to_employ(cx: &Context, member: &Member) -> Result<()> {
    let (me, Some(Worker { spec, .. })) = (cx.me()?, &member.worker) else {
        return Ok(());
    };
    // The task will run on its owner's machine.
    authority::require_owner_or_guest(cx, &member.name, member.token.as_ref())?;
    let Some(mission) = spawn_gates::governing_mission(cx, &me)? else {
        return spending::require_no_lasting_stop(cx, &me);
    };
    mission.require_active()?;
    let is_here = spec.scope == cx.request.scope;
    let assignment = if is_here { spec.assignment } else { None };
    match assignment
        .map(|(id, duty)| cx.tx.task(id).map(|task| (task, duty)))
        .transpose()?
    {
        Some((task, duty)) if task.mission == mission.id => {
            spending::ask_to_spend(cx, &mission, Some(&task), duty)
        }
        _ => Code::Forbidden.refuse(
            format!(
                "{} has no task in {}, so its work would go unmetered.",
                member.name, mission.id
            ),
            "Call task_allocate, then agent_start with its task_id.",
        ),
    }
}
