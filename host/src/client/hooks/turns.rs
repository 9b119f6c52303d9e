//! Follows a session's turns for its history. This comes before any verdict, and never changes one.

use std::time::Duration;

use super::invocation::Invocation;
use super::records::Records;
use crate::client::Client;
use crate::client::history::watcher::Watch;
use crate::client::history::{History, Member, Opening, Refreshed, tell_ledger};
use crate::client::process_cache::{self, Found};
use crate::client::thread_record::{CurrentTurn, ThreadRecord};
use crate::config::Environment;
use crate::domain::text::{printable, some_of};
use crate::domain::{
    Code, Error, HookEvent, HookKind, HookVerdict, Notice, Result, Topic, TurnKey, shell,
};
use crate::os::clock;

/// How long a hook waits for a snapshot. With its own deadline, that stays within the timeout that it is installed with.
const SNAPSHOT_TIME: Duration = Duration::from_secs(20);
const LEDGER_TIME: Duration = Duration::from_secs(1);

/// What an event means for the history. Most mean nothing.
#[derive(Default, PartialEq)]
struct Needs {
    begins: bool,
    joins: bool,
    takes_snapshot: bool,
    ends: bool,
}

impl Needs {
    fn of(hook: &Invocation, records: &Records) -> Self {
        let (event, own) = (&hook.event, records.own.turn.as_ref());
        let is_same = own.is_some_and(|it| it.id == event.turn);
        let is_stop = matches!(event.kind, HookKind::Stop { .. });
        // A prompt that steers a running turn has its id. A goal starts turns with no prompt.
        let begins = event.is_root()
            && match event.kind {
                HookKind::RootPrompt => !is_same || own.is_some_and(|it| it.is_over),
                HookKind::BeforeRequest | HookKind::BeforeTool(_) | HookKind::Stop { .. } => {
                    !is_same
                }
                _ => false,
            };
        let has_joined = is_same
            && own.is_some_and(|it| it.has_joined && !it.is_over && Some(it.key) == records.turn);
        Self {
            begins,
            joins: event.tool_call().is_some() && !has_joined && (begins || records.turn.is_some()),
            takes_snapshot: hook.payload.command().is_some_and(shell::may_discard_work),
            ends: is_stop && event.is_root() && is_same && own.is_some_and(|it| it.has_joined),
        }
    }
}

/// Whether [`follow`] has work to do, which is too slow or too large for the resident.
pub fn is_needed(hook: &Invocation, records: &Records) -> bool {
    Needs::of(hook, records) != Needs::default()
}

/// Returns what the agent or the person is to hear.
pub fn follow(environment: &Environment, hook: &Invocation) -> HookVerdict {
    let (home, event) = (&environment.home, &hook.event);
    let Ok(mut records) = Records::read(home, event) else {
        return HookVerdict::default();
    };
    let needs = Needs::of(hook, &records);
    let found = (needs != Needs::default())
        .then(|| process_cache::find_project(environment, &hook.thread_dir));
    // A home that has been lost is not made again here, since that would hide the loss.
    let Some(Ok(found)) = found.filter(|it| {
        it.as_ref()
            .is_ok_and(|it| home.root.exists() || !it.project.has_been_used(home))
    }) else {
        return HookVerdict::default();
    };
    let mut verdict = HookVerdict::default();
    let is_heard =
        event.is_root() && !matches!(event.kind, HookKind::BeforeRequest | HookKind::Stop { .. });
    if is_heard {
        verdict.context.extend(records.change(notice_of_undo));
        verdict
            .notices
            .extend(notice_of_missing_hook(&found, &needs, &mut records));
    }
    if let Err(cause) = carry_out(environment, hook, &found, &needs, &mut records) {
        let lasts = matches!(cause.code, Code::TooLarge | Code::NotFound);
        let text = format!(
            "This {} cannot be undone. {}",
            if lasts { "session" } else { "turn" },
            printable(&cause.to_string())
        );
        let notice = Notice::new(cause.code, text);
        verdict.notices.extend(records.change(|record| {
            record.lacks_history |= lasts;
            record
                .turn
                .iter_mut()
                .for_each(|turn| turn.is_unrecorded = true);
            record.said.news_among(Topic::History, [notice.clone()])
        }));
    }
    verdict
}

fn carry_out(
    environment: &Environment,
    hook: &Invocation,
    found: &Found,
    needs: &Needs,
    records: &mut Records,
) -> Result<()> {
    let (home, event) = (&environment.home, &hook.event);
    if needs.begins {
        let turn = CurrentTurn::new(TurnKey(clock::now_microseconds()), event.turn.clone());
        // Of two hooks that race, the first names the turn.
        let earlier = records.own.turn.as_ref().map(|it| it.key);
        records.change(|record| {
            if record.turn.as_ref().map(|it| it.key) == earlier {
                record.turn = Some(turn.clone());
            }
        });
        records.turn = records.own.turn.as_ref().map(|it| it.key);
    }
    let Some(key) = records.turn else {
        return Ok(());
    };
    let keeps_history = found.settings.history.enabled && !records.lacks_history;
    let history = History::of(home, &found.project.root);
    let opening = || Opening {
        session: event.session.clone(),
        key,
        host: event.host,
        process: hook.host().running().map(|host| host.process().clone()),
    };
    let tell = |refreshed| tell(environment, found, &history, refreshed);

    if needs.joins {
        let change = |records: &mut Records, has_joined| {
            records.change(|record| {
                let known = record
                    .turn
                    .take()
                    .filter(|it| it.key == key)
                    .unwrap_or_else(|| CurrentTurn::new(key, None));
                record.turn = Some(CurrentTurn {
                    id: event.turn.clone(),
                    has_joined,
                    has_tools: true,
                    is_over: false,
                    ..known
                });
            })
        };
        // The turn must not look over while it is being opened, and a parallel call must not run before it is.
        change(records, false);
        let joined = keeps_history
            .then(|| history.join(opening(), member(event, true), SNAPSHOT_TIME))
            .transpose();
        change(records, true);
        if let Some(refreshed) = joined?.flatten() {
            tell(refreshed);
            return Watch {
                opening: opening(),
                root: None,
            }
            .start(home, &found.project);
        }
    } else if needs.begins {
        // With no history the process only prunes the home.
        let root = keeps_history.then(|| member(event, false));
        return Watch {
            opening: opening(),
            root,
        }
        .start(home, &found.project);
    }
    if needs.ends {
        records.change(|record| record.end_turn());
    }
    if keeps_history && (needs.ends || needs.takes_snapshot) {
        history.refresh_if_open(key, SNAPSHOT_TIME)?.map(tell);
    }
    Ok(())
}

fn member(event: &HookEvent, calls_a_tool: bool) -> Member {
    Member {
        thread: event.thread.clone(),
        transcript: event.transcript.clone(),
        offset: event
            .transcript
            .as_ref()
            .and_then(|path| path.metadata().ok())
            .map_or(0, |file| file.len()),
        first_call_at: calls_a_tool.then(clock::now),
    }
}

/// A failure only leaves a count of files out of date.
pub fn tell(
    environment: &Environment,
    found: &Found,
    history: &History,
    Refreshed { taken, mut turns }: Refreshed,
) {
    turns.retain(|(turn, _)| turn.has_worked());
    let told = || {
        let (scope, _) = found.project.scope(environment)?;
        let client = Client::of(
            environment.clone(),
            found.project.clone(),
            found.settings.clone(),
            scope,
        )?;
        tell_ledger(
            &Client {
                timeout: LEDGER_TIME,
                ..client
            },
            history,
            taken.reverts(),
            &turns,
        )
    };
    _ = told()
        .inspect_err(|error: &Error| tracing::debug!("the ledger was not told of a turn: {error}"));
}

fn notice_of_undo(record: &mut ThreadRecord) -> Option<String> {
    let files = std::mem::take(&mut record.undone);
    let parts = [(true, "undid"), (false, "restored")]
        .into_iter()
        .filter_map(|(is_undone, verb)| {
            let named = some_of(
                files
                    .iter()
                    .filter(|(_, it)| **it == is_undone)
                    .map(|(path, _)| path),
            );
            (!named.is_empty()).then(|| format!("{verb} your changes to {}", printable(&named)))
        });
    (!files.is_empty()).then(|| {
        format!(
            "hcx: The user {}.",
            parts.collect::<Vec<_>>().join(", and ")
        )
    })
}

/// Codex skips a hook that is not trusted without a word, and an earlier install lacks this one.
fn notice_of_missing_hook(found: &Found, needs: &Needs, records: &mut Records) -> Option<String> {
    let has_stopped = needs.begins
        && records
            .own
            .turn
            .as_ref()
            .is_some_and(|it| it.is_over && it.has_tools);
    let has_checks = found
        .settings
        .checks
        .values()
        .any(|check| !check.optional && !check.missions_only);
    let is_missing = has_stopped && has_checks && !records.own.has_check_hook;
    let text = "No check ran when the last turn ended: the hook for that is missing or untrusted. See `hcx doctor`.";
    (is_missing && records.change(|record| record.said.is_news(Topic::UnrunChecks, "hook")))
        .then(|| text.into())
}
