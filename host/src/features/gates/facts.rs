//! The facts that a policy may read about the caller, its mission and its task.

use crate::domain::{Agent, AgentId, Mission, Result, Task};
use crate::engine::Context;
use crate::features::changes::views;
use crate::policy::{Facts, v1};

pub fn gather(
    cx: &Context,
    me: &Agent,
    mission: Option<&Mission>,
    task: Option<&Task>,
) -> Result<Facts> {
    let (spawned_by, lineage_known) = lineage(cx, me)?;
    let kind = match me.id {
        AgentId::Operator => "operator",
        AgentId::Declared(_) => "declared",
        AgentId::Thread(_) => "thread",
    };
    let role = match (mission, me.assignment) {
        (Some(mission), _) if mission.director == me.id => Some(Mission::DIRECTOR_ROLE.into()),
        (Some(mission), Some((own, duty))) if me.mission == Some(mission.id) => Some(match task {
            Some(task) if task.id == own => task.role_for(duty).into(),
            _ => cx.tx.task(own)?.role_for(duty).into(),
        }),
        _ => None,
    };
    Ok(Facts {
        caller: v1::Agent {
            id: me.id.to_string(),
            kind: kind.into(),
            role,
            spawned_by,
            lineage_known,
        },
        mission: mission.map(|it| v1::Mission {
            id: it.id.to_string(),
            objective: it.objective.clone(),
            risk: it.risk.to_string(),
        }),
        task: task.map(|task| task_facts(cx, task)).transpose()?,
        write_patterns: task
            .map(|task| task.write_patterns.clone())
            .unwrap_or_default(),
        roles: Facts::roles_of(cx.settings),
        asked_at: cx.now.seconds_since(Default::default()),
        ..Facts::default()
    })
}

/// Returns the agents that spawned this one, nearest first, and whether the chain is known all the
/// way to a root thread.
pub fn lineage(cx: &Context, agent: &Agent) -> Result<(Vec<String>, bool)> {
    let mut spawners = Vec::new();
    let mut last = agent.clone();
    while spawners.len() < MAX_LINEAGE
        && let Some(parent) = last.spawner()
    {
        // A sub-agent's parent is in the same session. Whoever started a bus worker is in another
        // one.
        let session = last
            .session()
            .filter(|_| last.seen.parent.is_some())
            .cloned();
        last = cx.tx.agent(&parent)?;
        last.seen.session = last.seen.session.or(session);
        spawners.push(last.id.to_string());
    }
    Ok((spawners, !last.is_child_thread()))
}

/// No real tree is this deep. The limit ends the walk if a chain of parents loops.
const MAX_LINEAGE: usize = 64;

fn task_facts(cx: &Context, task: &Task) -> Result<v1::Task> {
    let files = views::files_of_result(cx, task)?;
    Ok(v1::Task {
        id: task.id.to_string(),
        name: task.name.clone(),
        objective: task.objective.clone(),
        role: task.role.clone(),
        model: task.model.clone(),
        effort: task.effort.clone(),
        risk: task.risk.to_string(),
        attempt: task.attempt(),
        checks: task.checks.clone(),
        writes: task
            .writes
            .iter()
            .map(|path| path.as_str().into())
            .collect(),
        files: files.iter().map(ToString::to_string).collect(),
    })
}
