//! Gives the edits between two snapshots to the tasks that were under way.

use crate::domain::{
    Attribution, ChangeSet, Coverage, Edit, Interval, Party, Phase, Presence, Result, State, Task,
    TaskChanges, TreeRecord, is_by_product,
};
use crate::engine::Context;

pub fn distribute(
    cx: &Context,
    tree: &mut TreeRecord,
    intervals: &[Interval],
    by_hcx: &ChangeSet,
) -> Result<()> {
    // Another request may have brought some of them already.
    let unseen: Vec<_> = intervals
        .iter()
        .filter(|interval| interval.number > tree.latest)
        .collect();
    if !unseen.is_empty() {
        let tasks = tree
            .present
            .keys()
            .map(|&id| cx.tx.task(id))
            .collect::<Result<Vec<_>>>()?;
        let parties = tasks
            .iter()
            .zip(tree.present.values())
            .map(|(task, presence)| party(cx, tree, task, presence));
        let parties = parties.collect::<Result<Vec<_>>>()?;
        let mut records = tasks
            .iter()
            .map(|task| cx.tx.task_changes(task.id))
            .collect::<Result<Vec<_>>>()?;
        for interval in unseen {
            tree.latest = interval.number;
            for edit in &interval.edits {
                if !note_in_tree(tree, edit, &parties) {
                    continue;
                }
                if !interval.during_check {
                    tree.edited_outside_checks_at = interval.number;
                }
                if by_hcx
                    .get(&edit.path)
                    .is_some_and(|change| change.after == edit.after)
                {
                    continue;
                }
                for ((party, record), task) in parties.iter().zip(&mut records).zip(&tasks) {
                    // It was committed from another machine, where no snapshot could mark that moment.
                    if task.state() == State::Committed {
                        continue;
                    }
                    let is_noted = note_for_task(tree, record, party, edit, &parties);
                    if is_noted && party.phase == Phase::Running {
                        record.worked_at = interval.number;
                    }
                    if is_noted && !interval.during_check {
                        record.edited_at = interval.number;
                    }
                }
            }
        }
        for (task, mut record) in tasks.iter().zip(records) {
            if record.workplace() == Some(&tree.series.workplace) {
                record.recompute_net(tree);
            } else {
                record.in_main_tree = tree.standing(&record.in_main_tree);
            }
            cx.tx.save_task_changes(task.id, &record)?;
        }
    }
    update_phases(cx, tree)
}

/// Brings the list of the tasks that are under way up to date. It must follow a snapshot, in the same transaction.
pub fn update_phases(cx: &Context, tree: &mut TreeRecord) -> Result<()> {
    for id in std::mem::take(&mut tree.present).into_keys() {
        let task = cx.tx.task(id)?;
        let is_here = task.workspace.is_some()
            || cx.tx.task_changes(id)?.workplace() == Some(&tree.series.workplace);
        if is_here && let Some(phase) = Phase::of(task.state()) {
            tree.present.insert(
                id,
                Presence {
                    phase,
                    began_unseen: false,
                },
            );
        }
    }
    Ok(())
}

fn party(cx: &Context, tree: &TreeRecord, task: &Task, presence: &Presence) -> Result<Party> {
    let works_here = task
        .workspace
        .as_ref()
        .is_none_or(|workspace| *workspace == tree.series.workplace);
    Ok(Party {
        task: task.id,
        ancestors: cx
            .tx
            .ancestors(task)?
            .iter()
            .map(|ancestor| ancestor.id)
            .collect(),
        scope: if works_here && task.may_edit() {
            Some(task.write_scope()?)
        } else {
            None
        },
        phase: presence.phase,
        ran_throughout: !presence.began_unseen && Phase::of(task.state()) == Some(presence.phase),
    })
}

/// Returns whether the edit may be someone's work, and not just something that the checks leave behind.
fn note_in_tree(tree: &mut TreeRecord, edit: &Edit, parties: &[Party]) -> bool {
    tree.changes
        .add(edit.path.clone(), edit.as_change(Attribution::Own));
    let is_assigned = |party: &Party| {
        party.phase == Phase::Running && party.coverage(&edit.path) == Coverage::Named
    };
    if is_by_product(edit, parties) {
        tree.by_products.insert(edit.path.clone());
    } else if parties.iter().any(is_assigned) {
        tree.by_products.remove(&edit.path);
    }
    let is_work = !tree.by_products.contains(&edit.path);
    if is_work {
        tree.edited_at = tree.latest;
    }
    is_work
}

/// Returns whether the task answers for the edit.
fn note_for_task(
    tree: &TreeRecord,
    record: &mut TaskChanges,
    party: &Party,
    edit: &Edit,
    parties: &[Party],
) -> bool {
    // Once its checks have passed, a task's evidence is bound only to its own files.
    let is_its_file =
        record.net.get(&edit.path).is_some() || party.coverage(&edit.path) == Coverage::Named;
    if party.phase == Phase::Checked && !is_its_file {
        return false;
    }
    let Some(attribution) = party.attribution(edit, parties) else {
        return false;
    };
    let set: &mut ChangeSet = match record.attempts.last_mut() {
        Some(attempt)
            if attempt.workplace == tree.series.workplace && party.phase == Phase::Running =>
        {
            &mut attempt.changes
        }
        Some(attempt) if attempt.workplace == tree.series.workplace => &mut attempt.late,
        _ => &mut record.in_main_tree,
    };
    set.add(edit.path.clone(), edit.as_change(attribution));
    true
}
