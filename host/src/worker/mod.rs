//! A worker's process: it takes task after task from the bus, and has Codex do each.

mod log;
pub mod turn;
pub mod usage_limit;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use log::Log;
pub use turn::supervise;
use turn::{Ending, Launch};

use crate::client::hooks::halt::WORKER_VARIABLE;
use crate::client::{Client, TypedCall};
use crate::conventions::BUS_NAME_VARIABLE;
use crate::domain::text::clip;
use crate::domain::{
    AgentId, BusName, Caller, Code, HostId, MessageId, Result, ThreadId, WorkerKind,
};
use crate::features::bus::worker_calls::{Next, Progress, Report, WorkOrder};
use crate::features::bus::{MAX_TEXT_BYTES, MAX_WAIT_SECONDS};
use crate::hosts::{self, Host, WorkerEvent as Event};
use crate::os::{liveness, process};

/// How long it waits for a team's server to come back.
const OUTAGE: Duration = Duration::from_secs(3_600);
/// How long it waits for its starter's transaction, or for a ledger that has failed.
const TIMEOUT: Duration = Duration::from_secs(60);

const HEARTBEAT: Duration = Duration::from_secs(20);

pub struct Worker {
    host: &'static dyn Host,
    client: Client,
    name: BusName,
    ticket: String,
    thread: Option<ThreadId>,
    log: Log,
}

impl Worker {
    /// With `echo`, its log also goes to stderr.
    pub fn new(client: Client, name: BusName, ticket: String, echo: bool) -> Self {
        let log = Log::new(
            client.machine.environment.home.worker_file(&name, "log"),
            echo,
        );
        Self {
            host: hosts::of(HostId::default()),
            client,
            name,
            ticket,
            thread: None,
            log,
        }
    }

    /// Returns when it is stopped or replaced, or has done its one task.
    pub fn run(mut self) -> Result<()> {
        let outcome = self.serve();
        let Err(error) = &outcome else { return outcome };
        self.log.note(&error.message);
        if matches!(error.code, Code::InvalidState | Code::NotFound) && !self.log.is_shown() {
            Ok(())
        } else {
            outcome
        }
    }

    fn serve(&mut self) -> Result<()> {
        let mut order = self.ask_with_retries(&self.next(None), true)?;
        self.host = hosts::of(order.spec.host);
        if order.spec.kind == WorkerKind::Interactive {
            return self.become_host(&order);
        }
        self.log.note(&format!(
            "{} is at work in {}.",
            self.name,
            order.spec.workspace.display()
        ));
        loop {
            self.thread = order.thread.clone();
            if let Some((id, prompt)) = &order.task {
                self.work(&order, *id, prompt)?;
            }
            order = self.ask_with_retries(&self.next(Some(MAX_WAIT_SECONDS)), false)?;
        }
    }

    fn work(&mut self, order: &WorkOrder, id: MessageId, prompt: &str) -> Result<()> {
        self.log.note(&format!("Task {id} begins."));
        let resumes = self.thread.is_some();
        let mut ending = self.take_turn(order, prompt)?;
        if resumes && !ending.began && !ending.is_cut_off {
            self.log
                .note("Its thread could not be resumed, so it starts a new one.");
            self.thread = None;
            ending = self.take_turn(order, prompt)?;
            ending.result = ending.result.map(|text| {
                format!("(hcx: this ran on a new thread, without its earlier tasks.)\n{text}")
            });
        }
        let ending = self.outlast_usage_limit(order, id, ending)?;
        let failed = ending.result.is_err();
        let text = ending
            .result
            .unwrap_or_else(|cause| format!("No result: {cause}"));
        self.log.note(&if failed {
            format!("Task {id} failed. {text}")
        } else {
            format!("Task {id} is done.")
        });
        let text = clip(&text, MAX_TEXT_BYTES - "…".len());

        let report = Report {
            ticket: self.ticket.clone(),
            message_id: id,
            text,
            failed,
            usage: ending.usage,
            transcript: self.transcript(),
        };
        self.ask_with_retries(&report, false).map(drop)
    }

    /// Fails only if the worker is to end.
    fn take_turn(&mut self, order: &WorkOrder, prompt: &str) -> Result<Ending> {
        let (spec, name) = (&order.spec, self.name.clone());
        let home = self.client.machine.environment.home.clone();
        let arguments = match self.host.turn_arguments(spec, &[], self.thread.as_ref()) {
            Ok(arguments) => arguments,
            Err(error) => return Ok(Ending::failed(error)),
        };
        let mut variables = vec![
            (BUS_NAME_VARIABLE, name.to_string()),
            (WORKER_VARIABLE, "1".into()),
        ];
        variables.extend(spec.assignment.map(|_| ("HCX_SCOPE", spec.scope.0.clone())));
        let launch = Launch {
            host: self.host,
            home: &home,
            name: &name,
            folder: &spec.workspace,
            arguments,
            variables,
        };

        let deadline = Instant::now() + Duration::from_secs(order.timeout_seconds.into());
        let mut beat = Instant::now() + HEARTBEAT;
        let mut ending = launch.take_turn(prompt, |event| {
            match event {
                Some(Event::Started(thread)) => {
                    (self.thread, beat) = (Some(thread.clone()), Instant::now())
                }
                Some(Event::Said(text) | Event::Doing(text) | Event::Did(text)) => {
                    self.log.write(text)
                }
                _ => {}
            }
            if Instant::now() >= beat {
                self.show_progress(None)?;
                beat = Instant::now() + HEARTBEAT;
            }
            Ok(if Instant::now() < deadline {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        if ending.is_cut_off {
            ending.result = Err(format!(
                "{} timed out after {} s.",
                self.host.name(),
                order.timeout_seconds
            ));
        }
        Ok(ending)
    }

    /// A path that is not UTF-8 cannot be sent, and a turn is then charged by its total.
    fn transcript(&self) -> Option<PathBuf> {
        self.thread
            .as_ref()
            .and_then(|thread| self.host.find_transcript(thread))
            .filter(|path| path.to_str().is_some())
    }

    fn become_host(&self, order: &WorkOrder) -> Result<()> {
        let mut codex = hosts::anonymous(self.host.program()?);
        codex.args(self.host.interactive_arguments(
            &order.spec,
            order.task.as_ref().map(|(_, prompt)| prompt.as_str()),
        )?);
        Err(process::unstartable(
            self.host.name(),
            process::exec(codex.env(BUS_NAME_VARIABLE, self.name.to_string())),
        ))
    }

    /// Fails only if the worker is to end. A heartbeat that did not arrive is made up for by the next.
    fn show_progress(&self, transcript: Option<PathBuf>) -> Result<()> {
        self.ask(&Progress {
            transcript,
            ticket: self.ticket.clone(),
        })
        .map(drop)
        .or_else(|error| if error.is_fault() { Ok(()) } else { Err(error) })
    }

    fn next(&self, wait_seconds: Option<f64>) -> Next {
        Next {
            ticket: self.ticket.clone(),
            wait_seconds,
        }
    }

    fn ask<O: TypedCall>(&self, operation: &O) -> Result<O::Reply> {
        let id = self
            .thread
            .clone()
            .map_or(AgentId::Declared(self.name.to_string()), AgentId::Thread);
        let thread_info = crate::domain::ThreadInfo {
            host: self.thread.as_ref().map(|_| self.host.id()),
            ..Default::default()
        };
        let caller = Caller {
            thread_info,
            bus_name: Some(self.name.clone()),
            process: liveness::identify(std::process::id()),
            ..id.into()
        };

        Ok(self.client.ask(caller, operation)?.0)
    }

    fn ask_with_retries<O: TypedCall>(&self, operation: &O, is_first: bool) -> Result<O::Reply> {
        let timeout = if self.client.machine.remote.is_some() && !is_first {
            OUTAGE
        } else {
            TIMEOUT
        };
        let deadline = Instant::now() + timeout;
        let mut pause = Duration::from_millis(5);
        loop {
            match self.ask(operation) {
                Err(error)
                    if (error.is_fault() || is_first && error.code == Code::NotFound)
                        && Instant::now() < deadline =>
                {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_secs(2));
                }
                outcome => return outcome,
            }
        }
    }
}
