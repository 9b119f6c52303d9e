//! Gives the edits between two snapshots to the tasks that were under way.

use serde_json::json;

use crate::conventions::SETTINGS_FOLDER;
use crate::domain::{
    AgentId, Attribution, ChangeSet, Coverage, Edit, EventKind, Interval, Merge, Mission, Party,
    Phase, Presence, Result, Revert, State, Task, TaskChanges, TreeRecord, is_by_product, text,
};
use crate::engine::Context;
use crate::protocol::queries::{Moment, Observed};

pub fn distribute(
    cx: &Context,
    mission: &Mission,
    tree: &mut TreeRecord,
    observed: &Observed,
    moment: Moment,
) -> Result<()> {
    // Another request may have brought some of them already.
    let is_new_series = observed.origin != tree.origin;
    let unseen: Vec<_> = observed
        .intervals
        .iter()
        .filter(|interval| is_new_series || interval.number > tree.latest)
        .collect();
    if mission.is_open() {
        give_to_tasks(cx, tree, &unseen)?;
        tree.origin.clone_from(&observed.origin);
    } else if is_new_series {
        return Ok(());
    }
    tree.latest = if is_new_series {
        observed.latest
    } else {
        observed.latest.max(tree.latest)
    };
    // Only the request that asked for a revert knows who that was.
    let actor = (moment == Moment::AfterRevert).then_some(&cx.caller.id);
    unseen
        .iter()
        .try_for_each(|interval| note_revert(cx, tree, interval, actor))?;
    update_phases(cx, tree)
}

/// Records on a task that hcx has taken its changes out, or put them back.
fn note_revert(
    cx: &Context,
    tree: &TreeRecord,
    interval: &Interval,
    actor: Option<&AgentId>,
) -> Result<()> {
    let Some(Revert {
        task,
        is_undo,
        ref merge,
    }) = interval.revert
    else {
        return Ok(());
    };
    let task = cx.tx.task(task)?;
    if task.mission != tree.series.mission {
        return Ok(());
    }
    let mut done = ChangeSet::default();
    interval
        .edits
        .iter()
        .for_each(|edit| done.add(edit.path.clone(), edit.as_change(Attribution::Own)));
    let mut record = cx.tx.task_changes(task.id)?;
    match merge {
        Some(Merge::Update(_)) => return Ok(()),
        Some(Merge::Landing) => {
            record.land(tree, done);
            return cx.tx.save_task_changes(task.id, &record);
        }
        None => {}
    }
    let reverted = record.reverted_in(&tree.series.workplace);
    *reverted = if is_undo {
        reverted.filtered(|path, _| done.get(path).is_none())
    } else {
        ChangeSet::sum([&*reverted, &done])
    };
    // Only a task that can still be reviewed has its changes recomputed. An ended one keeps its history.
    if task.state().is_live() && record.workplace() == Some(&tree.series.workplace) {
        record.recompute_net(tree);
        record.edited_at = tree.latest;
    }
    cx.tx.save_task_changes(task.id, &record)?;
    let kind = if is_undo {
        EventKind::RevertUndone
    } else {
        EventKind::ChangesReverted
    };
    cx.log_as(
        actor,
        &task,
        kind,
        json!({ "text": text::some_of(done.paths()) }),
    )
}

fn give_to_tasks(cx: &Context, tree: &mut TreeRecord, unseen: &[&Interval]) -> Result<()> {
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
            let merge = interval
                .revert
                .as_ref()
                .and_then(|revert| Some((revert.task, revert.merge.as_ref()?)));
            if let Some((task, Merge::Update(bases))) = merge
                && let Some(index) = tasks.iter().position(|it| it.id == task)
            {
                records[index].rebase(tree, bases, &interval.edits);
            }
            let heirs = match merge {
                Some((task, Merge::Landing)) => cx.tx.ancestors(&cx.tx.task(task)?)?,
                _ => vec![],
            };
            for edit in &interval.edits {
                if !note_in_tree(tree, edit, &parties) {
                    continue;
                }
                if !interval.during_check {
                    tree.edited_outside_checks_at = interval.number;
                }
                // No task answers for what hcx itself has done, except that a child's work becomes its parents' when it lands.
                if interval.revert.is_some() {
                    for (party, record) in parties.iter().zip(&mut records) {
                        if party.scope.is_some()
                            && heirs.iter().any(|heir| heir.id == party.task)
                            && note_for_task(tree, record, party, edit, &[])
                        {
                            (record.worked_at, record.edited_at) =
                                (interval.number, interval.number);
                        }
                    }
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
    Ok(())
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
        guarded_folder: SETTINGS_FOLDER,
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
