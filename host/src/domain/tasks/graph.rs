//! Finds tasks that wait for each other.

use std::collections::HashSet;

use crate::domain::{Result, TaskId};

/// A cycle reachable from `starts`, with its first task repeated at the end.
pub fn find_cycle(
    starts: impl IntoIterator<Item = TaskId>,
    mut waits_for: impl FnMut(TaskId) -> Result<Vec<TaskId>>,
) -> Result<Option<Vec<TaskId>>> {
    // An explicit stack, since a chain of dependencies may be longer than the call stack is deep.
    let mut unvisited = vec![starts.into_iter().collect::<Vec<_>>()];
    let mut path = Vec::new();
    let mut entered = HashSet::new();
    let mut cleared = HashSet::new();
    while let Some(candidates) = unvisited.last_mut() {
        match candidates.pop() {
            Some(task) if cleared.contains(&task) => {}
            Some(task) if !entered.insert(task) => {
                return Ok(Some(
                    path.into_iter()
                        .skip_while(|&step| step != task)
                        .chain([task])
                        .collect(),
                ));
            }
            Some(task) => {
                path.push(task);
                unvisited.push(waits_for(task)?);
            }
            None => {
                unvisited.pop();
                cleared.extend(path.pop());
            }
        }
    }
    Ok(None)
}
