//! The limits that have been reached, and the threads that are halted.

use std::collections::BTreeMap;

use super::items::{Item, ItemKind};
use crate::domain::{Account, HaltAction, Hold, Measure, Mission, Period, Result, StopCause, Task};
use crate::engine::Context;
use crate::engine::reply::listed;
use crate::features::limits::holds;
use crate::features::limits::overview::{self, LimitRow};

const RELEASE: &str = "hcx release --for 15m";

/// The halted threads that no item names yet. Each is named once, under its cause.
struct Unexplained(Vec<Hold>);

impl Unexplained {
    fn take(&mut self, is_explained: impl Fn(&Hold) -> bool) -> Option<Vec<String>> {
        listed(
            self.0
                .extract_if(.., |hold| is_explained(hold))
                .map(|hold| hold.name),
        )
    }
}

/// `tasks` are those of `missions` that have been taken up.
pub fn items(cx: &Context, missions: &[Mission], tasks: &[Task]) -> Result<Vec<Item>> {
    let mut halted = holds::current(cx)?;
    halted.retain(|hold| {
        hold.scope == cx.request.scope && overview::is_visible(cx, &hold.thread.to_string())
    });
    let mut halted = Unexplained(halted);
    let mut items = of_sessions(cx, &mut halted)?;
    for mission in missions {
        let id = mission.id;
        let row = LimitRow::of(cx, "mission", Some(id.to_string()), &mission.account);
        if let Some(item) = of_account(cx, &mission.account, row, &id.to_string(), &id.to_string())
        {
            items.push(Item {
                mission_id: Some(id),
                threads: halted
                    .take(|hold| hold.cause == StopCause::MissionLimit && hold.mission == Some(id)),
                ..item
            });
        }
    }
    for task in tasks
        .iter()
        .filter(|task| task.state().is_live() && !task.state().awaits_review())
    {
        let id = task.id;
        let row = LimitRow::of(cx, "task", Some(id.to_string()), &task.account);
        if let Some(item) = of_account(
            cx,
            &task.account,
            row,
            &format!("{id} {}", task.name),
            &id.to_string(),
        ) {
            items.push(Item {
                mission_id: Some(task.mission),
                task_id: Some(id),
                threads: halted
                    .take(|hold| hold.cause == StopCause::TaskLimit && hold.task == Some(id)),
                ..item
            });
        }
    }
    // A thread that waits for an approval is in the inbox with its request.
    halted.take(|hold| hold.cause == StopCause::Approval);
    items.extend(of_other_holds(halted.0));
    Ok(items)
}

fn of_sessions(cx: &Context, halted: &mut Unexplained) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for tally in overview::tallies_here(cx)? {
        let account = tally.in_force();
        let (owner, argument) = match (tally.period, tally.id.split_once('@')) {
            (Period::Session, _) => {
                let known = tally
                    .id
                    .parse()
                    .ok()
                    .map(|root| cx.tx.session_of(&root))
                    .transpose()?
                    .flatten();
                (
                    "A session".into(),
                    known.map_or_else(|| format!("session {}", tally.id), |it| it.id.to_string()),
                )
            }
            (period, Some((_, token))) => {
                (format!("{token}'s {period}"), format!("{period} {token}"))
            }
            (Period::Day, None) => ("Today".into(), "day".into()),
            (period, None) => (format!("This {period}"), period.to_string()),
        };
        let covers = |hold: &Hold| match tally.period {
            Period::Session => {
                hold.cause == StopCause::SessionLimit && hold.session.to_string() == tally.id
            }
            period => {
                hold.cause == period.cause()
                    && hold
                        .thread
                        .token()
                        .is_none_or(|token| tally.id.ends_with(&format!("@{token}")))
            }
        };
        if let Some(item) = of_account(
            cx,
            &account,
            LimitRow::of_tally(cx, tally.clone()),
            &owner,
            &argument,
        ) {
            items.push(Item {
                threads: halted.take(covers),
                ..item
            });
        }
    }
    for row in overview::quota_rows(cx)? {
        let (Some(used), Some(limit)) = (row.used_percent, row.limit_percent) else {
            continue;
        };
        if used >= limit.into() {
            let (name, reset) = (row.name(), row.resets_at.unwrap_or_default());
            let title = format!(
                "The subscription's {name} window is at {used}%, and your limit is {limit}%"
            );
            items.push(Item {
                text: (!reset.is_empty()).then(|| format!("Work carries on by itself at {reset}.")),
                threads: halted.take(|hold| hold.cause == StopCause::Quota),
                ..Item::new(
                    ItemKind::Limit,
                    format!("quota {name} {reset}"),
                    title,
                    RELEASE.into(),
                )
            });
        }
    }
    Ok(items)
}

/// None if the account has not reached a limit. `argument` is what `hcx budget` calls it.
fn of_account(
    cx: &Context,
    account: &Account,
    row: LimitRow,
    owner: &str,
    argument: &str,
) -> Option<Item> {
    let measure = account.spent_measure(cx.now)?;
    let key = format!(
        "limit {} {} {measure} {}",
        row.kind,
        row.id.as_deref()?,
        account.limit[measure]?
    );
    let flag = measure.to_string().replace('_', "-");
    let amount = roomier(measure, account.used(cx.now)[measure]);
    let command = format!("hcx budget {argument} --{flag} {amount}");
    Some(Item {
        limit: Some(row),
        suggested: Some([(measure.to_string(), amount)].into()),
        ..Item::new(
            ItemKind::Limit,
            key,
            format!("{owner} has reached its limit on {measure}"),
            command,
        )
    })
}

/// A limit with room for half as much again, rounded up to two digits, as a person would type it.
fn roomier(measure: Measure, used: u64) -> String {
    let wanted = used.saturating_add(used / 2).saturating_add(1);
    let step = 10u64.pow(wanted.ilog10().saturating_sub(1));
    let amount = wanted.div_ceil(step).saturating_mul(step);
    match measure {
        Measure::CostUsd => (amount as f64 / 1e6).to_string(),
        Measure::Tokens if amount >= 1_000_000 => format!("{}M", amount as f64 / 1e6),
        Measure::Tokens if amount >= 10_000 => format!("{}K", amount / 1_000),
        _ => amount.to_string(),
    }
}

/// Threads that are held for a pause, a loop or a lost task. One that was interrupted for those needs no command.
fn of_other_holds(halted: Vec<Hold>) -> impl Iterator<Item = Item> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for hold in halted
        .into_iter()
        .filter(|hold| hold.action == HaltAction::Hold)
    {
        by_cause
            .entry((hold.mission, hold.cause, hold.reason.clone()))
            .or_default()
            .push(hold);
    }
    by_cause
        .into_iter()
        .map(|((mission_id, cause, reason), holds)| {
            let command = match (cause, mission_id) {
                (StopCause::Paused, Some(mission)) => format!("hcx mission resume {mission}"),
                _ => RELEASE.into(),
            };
            let since = holds
                .iter()
                .map(|hold| hold.since)
                .min()
                .unwrap_or_default();
            Item {
                mission_id,
                threads: listed(holds.into_iter().map(|hold| hold.name)),
                text: Some(reason),
                ..Item::new(
                    ItemKind::Held,
                    format!("held {}", since.0),
                    "Work is on hold".into(),
                    command,
                )
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_limit_is_round_and_above_what_is_used() {
        for (measure, used, expected) in [
            (Measure::Tokens, 0, "1"),
            (Measure::Tokens, 1_200, "1900"),
            (Measure::Tokens, 20_400, "31K"),
            (Measure::Tokens, 2_050_000, "3.1M"),
            (Measure::CostUsd, 10_020_000, "16"),
            (Measure::CostUsd, 50_000, "0.076"),
            (Measure::ToolCalls, 3, "5"),
        ] {
            assert_eq!(roomier(measure, used), expected, "{used} {measure}");
        }
    }
}
