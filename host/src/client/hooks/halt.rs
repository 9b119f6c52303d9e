//! Carries out a [`Halt`]: it holds the thread by not returning from its hook, or interrupts its turn.

use std::cell::Cell;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::invocation::Invocation;
use crate::config::{Environment, Project, Settings};
use crate::domain::{Halt, HaltAction, HookKind, HookVerdict, Quota, StopCause};
use crate::hosts::Running;
use crate::os::{clock, files, liveness, process};
use crate::protocol::Halting;

/// Set for the Codex of a bus worker. Interrupting that would fail its task and then each of the next, so it is held.
pub const WORKER_VARIABLE: &str = "HCX_WORKER";

/// How often a held hook looks at a few files' times. That costs microseconds, and opens nothing.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How often it renews its lease and its place in the list.
const RENEW_INTERVAL: Duration = Duration::from_secs(20);
/// A team's ledger has no file here to watch, so its server is asked this often.
const SERVER_INTERVAL: Duration = Duration::from_secs(3);
/// Where Codex cannot hold, each tool call is delayed by this long. The hook's timeout is 30 seconds, and a script
/// that runs longer than that is handed back to the model.
const DELAY: Duration = Duration::from_secs(15);
/// A window can reset early, so the host is asked about it now and then. The interval doubles from the first to the second.
const FIRST_QUOTA_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_QUOTA_INTERVAL: Duration = Duration::from_secs(300);
/// How long Codex gets to end the turn, which kills this process.
const INTERRUPT_TIME: Duration = Duration::from_secs(10);

/// Returns false when the thread may go on, or true if the hook's answer is to end its turn. `ask` puts the event to the ledger again, and gives None if that fails.
pub fn carry_out(
    environment: &Environment,
    hook: &Invocation,
    halt: Halt,
    ask: impl Fn(Halting) -> Option<HookVerdict>,
) -> bool {
    let host = hook.host().running();
    let can_hold = matches!(hook.event.kind, HookKind::BeforeRequest);
    let is_held_worker = can_hold && std::env::var_os(WORKER_VARIABLE).is_some();
    let is_unattended = host.as_ref().is_some_and(|host| host.is_unattended()) && !is_held_worker;
    let next_look = Cell::new((Instant::now(), FIRST_QUOTA_INTERVAL));
    let is_for_quota = Cell::new(halt.cause == StopCause::Quota);
    let report = |action, renews| {
        let (due, interval) = next_look.get();
        let looks = can_hold && is_for_quota.get() && Instant::now() >= due;
        let quota = if looks {
            hook.host().ask_for_quota()
        } else {
            Quota::default()
        };
        if looks {
            next_look.set((
                Instant::now() + interval,
                LONGEST_QUOTA_INTERVAL.min(interval * 2),
            ));
        }
        let verdict = ask(Halting {
            action,
            process: liveness::identify(std::process::id()),
            renews,
            quota,
        })?;
        is_for_quota.set(
            verdict
                .halt
                .as_ref()
                .is_some_and(|halt| halt.cause == StopCause::Quota),
        );
        Some(verdict)
    };

    let conventions = crate::conventions::of(hook.event.host);
    let would_strand_its_parent = conventions.waits_by_stopping
        && halt.reach == crate::domain::Reach::Thread
        && halt.cause != StopCause::Approval;
    if conventions.ends_turn_by_answer {
        // A tool call has been denied, and its thread is halted before the request that follows.
        if !can_hold {
            return false;
        }
        if would_strand_its_parent || halt.action(is_unattended, can_hold) == HaltAction::Interrupt
        {
            return report(HaltAction::Interrupt, true)
                .is_none_or(|verdict| verdict.halt.is_some());
        }
    }
    if let Some(host) = &host
        && halt.action(is_unattended, can_hold) == HaltAction::Interrupt
    {
        // It is recorded first, since this process does not survive it.
        let has_ended =
            report(HaltAction::Interrupt, true).is_some_and(|verdict| verdict.halt.is_none());
        if has_ended {
            return false;
        }
        if host.interrupt(&hook.event.thread, hook.event.turn.as_deref()) {
            sleep(INTERRUPT_TIME);
            // If Codex has not ended the turn by now, the thread is held instead.
            if !can_hold {
                return false;
            }
        }
    }
    if can_hold {
        hold(environment, hook, host, halt, |renews| {
            report(HaltAction::Hold, renews)
        });
    } else if host.is_some() {
        sleep(DELAY);
    }
    false
}

fn hold(
    environment: &Environment,
    hook: &Invocation,
    host: Option<Box<dyn Running>>,
    mut halt: Halt,
    ask: impl Fn(bool) -> Option<HookVerdict>,
) {
    // A host that outlives its terminals would go on spending once released, with nobody watching.
    let folder = hook.thread_dir.canonicalize().unwrap_or_default();
    let mut terminals = host
        .as_ref()
        .and_then(|host| Some((host, host.terminals(&folder)?)));
    let owner = host
        .as_ref()
        .map(|host| host.process().clone())
        .or_else(|| liveness::identify(process::parent_id()));
    let watched = watched_files(environment, hook);
    let times = || {
        watched
            .iter()
            .map(|file| Some(files::modified_at(&file.metadata().ok()?)))
            .collect::<Vec<_>>()
    };
    let renew_interval =
        RENEW_INTERVAL.min(Duration::from_secs(environment.default_lease_seconds.into()) / 3);
    let ask_interval = match Settings::server(environment) {
        Ok(None) => renew_interval,
        _ => SERVER_INTERVAL.min(renew_interval),
    };

    let mut renewed: Option<Instant> = None;
    loop {
        let asked = Instant::now();
        let seen = times();
        let renews = renewed.is_none_or(|at| at.elapsed() >= renew_interval);
        if renews {
            renewed = Some(asked);
        }
        match ask(renews) {
            Some(HookVerdict {
                halt: Some(still), ..
            }) => halt = still,
            Some(_) => return,
            // A fault is not permission, so the thread stays held.
            None => {}
        }
        loop {
            sleep(LOOK_INTERVAL);
            // Codex does not end its hooks when it is killed.
            if owner
                .as_ref()
                .is_some_and(|owner| liveness::is_alive(owner) == Some(false))
            {
                return;
            }
            let are_closed = |(_, terminals): &mut (_, Vec<_>)| {
                terminals
                    .iter()
                    .all(|it| liveness::is_alive(it) == Some(false))
            };
            if let Some((server, _)) = terminals.take_if(are_closed) {
                server.interrupt(&hook.event.thread, hook.event.turn.as_deref());
            }
            let has_run_out = halt.until.is_some_and(|until| until <= clock::now());
            if has_run_out || times() != seen || asked.elapsed() >= ask_interval {
                break;
            }
        }
    }
}

/// A change to one of these may end a hold: the ledger's log, and the two settings files.
fn watched_files(environment: &Environment, hook: &Invocation) -> Vec<PathBuf> {
    let home = &environment.home;
    let mut log = home
        .ledger
        .canonicalize()
        .unwrap_or(home.ledger.clone())
        .into_os_string();
    log.push("-wal");
    let project = Project::find(&hook.thread_dir).map(|project| project.settings_file());
    [log.into(), home.settings_file()]
        .into_iter()
        .chain(project)
        .collect()
}
