//! Has the host take turns until the job is done, or something stops it that waiting will not end.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::account::{Account, Outcome};
use super::orders::{CARRY_ON, Orders};
use super::progress::Progress;
use crate::cli::terminal::figures::duration;
use crate::cli::terminal::shell::ask;
use crate::client::checks::variables;
use crate::client::history::History;
use crate::client::{Client, history};
use crate::config::{Check, RUN_VARIABLE};
use crate::domain::{
    AgentId, BusName, Code, Error, Result, Sandbox, StopCause, ThreadId, Timestamp, WorkerKind,
    WorkerSpec,
};
use crate::features::evidence::run_checks;
use crate::features::inbox::obstacles::{Find, Obstacles};
use crate::hosts::setup::Place;
use crate::hosts::{Equipment, Host, WorkerEvent};
use crate::os::{clock, daemon, random};
use crate::worker::turn::{Ending, Launch, TICK};
use crate::worker::usage_limit::Retries;

const INBOX_INTERVAL: Duration = Duration::from_secs(1);
const ANSWERED: &str = "The user has answered. Repeat any call that waited for them, and carry on.";

pub struct Runner<'a> {
    pub client: &'a Client,
    host: &'static dyn Host,
    pub orders: Orders,
    equipment: Equipment,
    /// As they were before the agent could change any.
    pub checks: Vec<(String, Check)>,
    pub history: History,
    pub began_at: Timestamp,
    pub progress: Progress,
    is_signalled: Arc<AtomicBool>,
}

/// What may lift a stop, with nobody starting the run again.
enum Relief {
    Reset(Option<Timestamp>),
    Answer,
}

/// Why a turn has not finished the job.
struct Obstacle {
    outcome: Outcome,
    why: Error,
    relief: Option<Relief>,
}

impl Obstacle {
    fn new(outcome: Outcome, message: impl std::fmt::Display, hint: impl Into<String>) -> Self {
        Self {
            outcome,
            why: Code::InvalidState.error(message, hint),
            relief: None,
        }
    }
}

fn equip(host: &dyn Host, client: &Client, orders: &Orders) -> Result<Equipment> {
    let machine = &client.machine;
    let place = Place {
        home: machine.environment.home.clone(),
        project: machine.project.clone(),
    };
    host.equip(&place, &machine.settings, &orders.flags)
}

impl<'a> Runner<'a> {
    pub fn new(client: &'a Client, orders: Orders) -> Result<Self> {
        let host = crate::hosts::of(orders.host);
        let is_signalled = daemon::termination_flag()
            .map_err(|cause| Code::InvalidState.error(cause, "Try again."))?;
        let (machine, progress) = (&client.machine, Progress::start());
        let home = &machine.environment.home;
        let equipment = equip(host, client, &orders)?;
        let mut checks = ask(&run_checks::List { name: None })?.0.checks;
        checks.extend(orders.settings.checks.clone());
        Ok(Self {
            client,
            host,
            orders,
            equipment,
            checks,
            history: History::of(home, &machine.project.root),
            began_at: clock::now(),
            progress,
            is_signalled,
        })
    }

    /// Has the host work in the worktree of another client, where it may load other files.
    pub fn move_to(&mut self, client: &'a Client) -> Result<()> {
        let (machine, home) = (&client.machine, &client.machine.environment.home);
        (self.client, self.history) = (client, History::of(home, &machine.project.root));
        self.equipment = equip(self.host, client, &self.orders)?;
        Ok(())
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_signalled.load(Ordering::Relaxed)
    }

    fn must_end(&self) -> Option<Obstacle> {
        if self.is_interrupted() {
            return Some(Obstacle::new(
                Outcome::Interrupted,
                "The run was interrupted.",
                "`hcx run --resume` carries on.",
            ));
        }
        let seconds = self
            .orders
            .seconds
            .map(u64::from)
            .filter(|&seconds| self.progress.began.elapsed().as_secs() >= seconds)?;
        Some(Obstacle::new(
            Outcome::Stopped,
            format!("The run reached its time limit of {}.", duration(seconds)),
            "`hcx run --resume` carries on.",
        ))
    }

    /// The account's outcome stays `Done` if the agent has finished.
    pub fn take_turns(&mut self, waits: bool, account: &mut Account) -> Result<()> {
        let mut prompt = self.equipment.with_skills(&self.orders.prompt);
        let mut retries = Retries::default();
        loop {
            let ending = self.take_turn(&prompt)?;
            account.answer = ending.result.clone().ok();
            let Some(obstacle) = self.obstacle(ending, account)? else {
                return Ok(());
            };
            let Some(relief) = obstacle.relief.as_ref().filter(|_| waits) else {
                account.end(obstacle.outcome, obstacle.why);
                return Ok(());
            };
            self.progress.say(&obstacle.why.message);
            prompt = match relief {
                Relief::Reset(at) => {
                    self.await_time(retries.after(*at));
                    CARRY_ON
                }
                Relief::Answer => {
                    self.await_answers(&obstacle.why.hint);
                    ANSWERED
                }
            }
            .into();
            if let Some(obstacle) = self.must_end() {
                account.end(obstacle.outcome, obstacle.why);
                return Ok(());
            }
        }
    }

    fn take_turn(&mut self, prompt: &str) -> Result<Ending> {
        let machine = &self.client.machine;
        let (home, folder) = (&machine.environment.home, &machine.project.cwd);
        let spec = WorkerSpec {
            host: self.orders.host,
            kind: WorkerKind::Persistent,
            workspace: folder.clone(),
            sandbox: Some(Sandbox::WorkspaceWrite),
            model: None,
            effort: None,
            assignment: None,
            scope: machine.scope.clone(),
        };
        let name: BusName = format!("run-{}", random::number()?)
            .parse()
            .map_err(|cause| Code::InvalidState.error(cause, "Try again."))?;
        let launch = Launch {
            host: self.host,
            home,
            name: &name,
            folder,
            arguments: self.host.turn_arguments(
                &spec,
                &self.equipment.flags,
                self.orders.thread.as_ref(),
            )?,
            variables: [
                vec![(RUN_VARIABLE, serde_json::to_string(&self.orders.settings)?)],
                variables::with_values(&machine.project.root, |name| std::env::var(name).ok()),
            ]
            .concat(),
        };
        let ending = launch.take_turn(prompt, |event| {
            match event {
                Some(WorkerEvent::Started(thread)) => {
                    self.orders.store(home, thread)?;
                    self.orders.thread = Some(thread.clone());
                }
                Some(WorkerEvent::Doing(text)) => self.show(text),
                _ if self.progress.is_quiet() => self.show("working"),
                _ => {}
            }
            Ok(self
                .must_end()
                .map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(())))
        });
        _ = std::fs::remove_file(home.worker_file(&name, "lock"));
        ending
    }

    fn show(&self, text: &str) {
        _ = self.orders.thread.as_ref().map(|thread| self.look(thread));
        self.progress.say(text);
    }

    pub fn look(&self, thread: &ThreadId) -> Result<Obstacles> {
        let (found, _) = self.client.ask(
            AgentId::Operator.into(),
            &Find {
                session: thread.clone(),
            },
        )?;
        self.progress.set_spent(found.session.spent);
        Ok(found)
    }

    fn obstacle(&self, ending: Ending, account: &mut Account) -> Result<Option<Obstacle>> {
        let failure = ending
            .result
            .err()
            .map(|cause| Obstacle::new(Outcome::Error, cause, "Mend that, and run it again."));
        let cut_off = self.must_end().filter(|_| ending.is_cut_off);
        let Some(thread) = self.orders.thread.as_ref().filter(|_| ending.began) else {
            return Ok(cut_off.or(failure));
        };
        _ = history::catch_up(self.client, &self.history);
        let Obstacles {
            session,
            stop,
            items,
            open_mission,
        } = match self.look(thread) {
            Err(error)
                if error.code == Code::NotFound && (cut_off.is_some() || failure.is_some()) =>
            {
                return Ok(cut_off.or(failure));
            }
            found => found?,
        };
        account.session_id = Some(session.id);
        let resume = format!("`hcx run --resume {}`", session.id);

        let stopped = stop.map(|stop| {
            let (outcome, name, hint) = match stop.cause {
                StopCause::Loop => (Outcome::Stopped, "The agent went round in a loop.", format!("Say what to try instead, after {resume}.")),
                StopCause::Quota => (Outcome::Stopped, "The quota's limit was reached.", format!("{resume} --wait carries on after the reset.")),
                StopCause::Paused | StopCause::Approval | StopCause::LostTask => (Outcome::NeedsPerson, "The work was stopped.", format!("See `hcx inbox`, then {resume}.")),
                _ => (Outcome::Stopped, "A limit was reached.", format!("Raise it with --cost-usd or --tokens, or see `hcx budget`. {resume} carries on.")),
            };
            let relief = (stop.cause == StopCause::Quota).then_some(Relief::Reset(stop.until.map(Timestamp)));
            Obstacle { relief, ..Obstacle::new(outcome, stop.reason.as_deref().unwrap_or(name), hint) }
        });
        let refused = failure
            .as_ref()
            .and_then(|_| self.host.usage_limit(thread))
            .map(|limit| Obstacle {
                relief: Some(Relief::Reset(limit.resets_at)),
                ..Obstacle::new(
                    Outcome::Stopped,
                    "The subscription's usage limit was reached.",
                    format!("{resume} --wait carries on after the reset."),
                )
            });
        let asked = items.first().map(|item| Obstacle {
            relief: Some(Relief::Answer),
            ..Obstacle::new(
                Outcome::NeedsPerson,
                format!("{}.", item.title),
                format!("`{}` settles it, and {resume} carries on.", item.command),
            )
        });
        let unfinished = open_mission.map(|id| {
            Obstacle::new(
                Outcome::NeedsPerson,
                format!("Mission {id} is still open."),
                format!("See `hcx status`, then {resume}."),
            )
        });
        Ok(cut_off
            .or(stopped)
            .or(refused)
            .or(failure)
            .or(asked)
            .or(unfinished))
    }

    fn await_time(&self, until: Timestamp) {
        self.progress.say(&format!("waiting until {until}"));
        while clock::now() < until && self.must_end().is_none() {
            std::thread::sleep(TICK);
        }
    }

    /// A ledger that cannot be reached is no answer.
    fn await_answers(&self, hint: &str) {
        self.progress.say(&format!(
            "waiting: {}",
            hint.split(',').next().unwrap_or_default()
        ));
        let is_answered = || {
            self.orders
                .thread
                .as_ref()
                .is_some_and(|thread| self.look(thread).is_ok_and(|found| found.items.is_empty()))
        };
        let mut asked = Instant::now();
        while self.must_end().is_none() {
            if asked.elapsed() >= INBOX_INTERVAL {
                if is_answered() {
                    return;
                }
                asked = Instant::now();
            }
            std::thread::sleep(TICK);
        }
    }
}
