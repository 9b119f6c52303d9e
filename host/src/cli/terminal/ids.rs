//! Ids as people type them.

use std::str::FromStr;

use super::shell::ask;
use crate::domain::{Code, MissionId, Result, TaskOrMission, WorkId};
use crate::features::inbox::show_task;

/// Reads `t3`, and also `T3` and the name of its agent, such as `t3_parser`.
pub fn parse<T: FromStr>(typed: &str) -> Result<T, T::Err> {
    let typed = typed.trim().to_lowercase();
    typed.split('_').next().unwrap_or_default().parse()
}

/// For a command that shows a mission. A task stands for the mission that it is in.
pub fn mission_of(id: Option<TaskOrMission>) -> Result<Option<MissionId>> {
    Ok(match id {
        Some(TaskOrMission::Task(task_id)) => Some(ask(&show_task::Show { task_id })?.0.mission_id),
        Some(TaskOrMission::Mission(id)) => Some(id),
        None => None,
    })
}

/// A task or a mission, for a command that has dealt with a session already. Only that has turns.
pub fn planned(id: Option<WorkId>, turn: Option<u32>) -> Result<Option<TaskOrMission>> {
    if turn.is_some() {
        return Code::InvalidArgument.refuse(
            "--turn is for a session.",
            "Name one, such as s12. `hcx sessions` lists them.",
        );
    }
    Ok(match id {
        Some(WorkId::Planned(id)) => Some(id),
        _ => None,
    })
}
