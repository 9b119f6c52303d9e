//! One run of `codex exec`.
//!
//! A supervisor process stands between the worker and Codex. Its stdin is a pipe from the worker, which closes
//! however the worker ends, SIGKILL included. It then ends Codex's process group.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Worker;
use crate::client::hooks::halt::WORKER_VARIABLE;
use crate::client::relaunch;
use crate::config::Home;
use crate::conventions::BUS_NAME_VARIABLE;
use crate::domain::{BusName, Error, Result, Tokens};
use crate::features::bus::worker_calls::WorkOrder;
use crate::hosts;
use crate::hosts::WorkerEvent as Event;
use crate::os::process::{self, Exit, Group, Tail};
use crate::os::{files, lock};

const HEARTBEAT: Duration = Duration::from_secs(20);
const MAX_LINE_BYTES: u64 = 8 << 20;
const STDERR_BYTES: usize = 1_000;

pub struct Ending {
    /// Its last message, or why there is none.
    pub result: Result<String, String>,
    pub usage: Option<Tokens>,
    /// Codex got as far as a thread.
    pub began: bool,
    pub timed_out: bool,
}

enum News {
    Printed(Event),
    Exited(Option<ExitStatus>),
}

impl Worker {
    /// Fails only if the worker is to end.
    pub(super) fn take_turn(&mut self, order: &WorkOrder, prompt: &str) -> Result<Ending> {
        let (sender, news) = mpsc::sync_channel(64);
        let mut ending = Ending {
            result: Err(String::new()),
            usage: None,
            began: false,
            timed_out: false,
        };
        let (mut lifeline, stderr) = match self.start_host(order, prompt, sender) {
            Ok(started) => started,
            Err(error) => {
                return Ok(Ending {
                    result: Err(error.to_string()),
                    ..ending
                });
            }
        };
        let deadline = Instant::now() + Duration::from_secs(order.timeout_seconds.into());
        let mut said = None;
        let mut failure = None;
        let mut status = None;
        let mut beat = Instant::now() + HEARTBEAT;
        let mut drained_by: Option<Instant> = None;
        loop {
            let until = drained_by.unwrap_or(if ending.timed_out {
                beat
            } else {
                beat.min(deadline)
            });
            match news.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(News::Printed(Event::Started(thread))) => {
                    (ending.began, self.thread, beat) = (true, Some(thread), Instant::now())
                }
                Ok(News::Printed(Event::Said(text))) => self.log.write(said.insert(text)),
                Ok(News::Printed(Event::Did(text))) => self.log.write(&text),
                Ok(News::Printed(Event::Completed(usage))) => ending.usage = Some(usage),
                Ok(News::Printed(Event::Failed(cause))) => failure = Some(cause),
                // A process that left the group may hold the pipe for ever.
                Ok(News::Exited(exit)) => {
                    (status, drained_by) = (exit, Some(Instant::now() + process::DRAIN))
                }
                Err(RecvTimeoutError::Timeout) if drained_by.is_none() => {}
                Err(_) => break,
            }
            if drained_by.is_none() && Instant::now() >= deadline {
                ending.timed_out = true;
                drop(lifeline.take());
            }
            if Instant::now() >= beat {
                self.show_progress(None)?;
                beat = Instant::now() + HEARTBEAT;
            }
        }
        let stderr = String::from_utf8_lossy(&stderr.map(Tail::finish).unwrap_or_default())
            .trim()
            .to_owned();
        ending.result = match (failure, status, said.filter(|text| !text.trim().is_empty())) {
            _ if ending.timed_out => Err(format!(
                "Codex timed out after {} s.",
                order.timeout_seconds
            )),
            (Some(cause), ..) => Err(format!("Codex failed: {cause}")),
            (_, Some(status), _) if !status.success() => {
                Err(format!("Codex ended with {status}. {stderr}"))
            }
            (.., Some(text)) if ending.usage.is_some() => Ok(text),
            _ => Err("Codex ended without a word.".into()),
        };
        Ok(ending)
    }

    fn start_host(
        &self,
        order: &WorkOrder,
        prompt: &str,
        news: mpsc::SyncSender<News>,
    ) -> Result<(Option<impl Sized + use<>>, Option<Tail>)> {
        let home = &self.client.machine.environment.home;
        let spec = &order.spec;
        files::store(&home.worker_file(&self.name, "prompt"), prompt)?;
        let mut command = relaunch::hcx(home)?;
        command
            .args(["supervise", &self.name.to_string(), "--"])
            .arg(self.host.program()?);
        command
            .args(self.host.turn_arguments(spec, self.thread.as_ref())?)
            .current_dir(&spec.workspace);
        command
            .env(BUS_NAME_VARIABLE, self.name.to_string())
            .env(WORKER_VARIABLE, "1")
            .envs(spec.assignment.map(|_| ("HCX_SCOPE", &spec.scope.0)));
        process::in_own_group(&mut command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|cause| process::unstartable(&spec.workspace, cause))?;
        let lifeline = child.stdin.take();
        let stderr = child.stderr.take().map(|it| Tail::follow(it, STDERR_BYTES));
        let host = self.host;
        if let (Some(mut output), news) = (child.stdout.take().map(BufReader::new), news.clone()) {
            std::thread::spawn(move || {
                let mut line = Vec::new();
                while let Ok(1..) = output
                    .by_ref()
                    .take(MAX_LINE_BYTES)
                    .read_until(b'\n', &mut line)
                {
                    _ = host
                        .worker_event(&std::mem::take(&mut line))
                        .map(|event| news.send(News::Printed(event)));
                }
            });
        }
        std::thread::spawn(move || news.send(News::Exited(child.wait().ok())).is_ok());
        Ok((lifeline, stderr))
    }
}

/// The supervisor. Its lock shows that the worker's Codex may still be running.
pub fn supervise(
    home: &Home,
    worker: &BusName,
    program: OsString,
    arguments: Vec<OsString>,
) -> Result<ExitCode> {
    let _turn = lock::acquire(&home.worker_file(worker, "lock"), process::GRACE * 3)?;
    let path = home.worker_file(worker, "prompt");
    let mut codex = hosts::anonymous(program);
    codex
        .args(arguments)
        .stdin(File::open(&path).map_err(|cause| Error::storage(&path, cause))?);
    _ = std::fs::remove_file(path);
    Ok(match Group::start(codex)?.wait_while(std::io::stdin()) {
        Exit::Code(code) => ExitCode::from(code as u8),
        // As a shell reports SIGKILL.
        Exit::Killed | Exit::TimedOut => ExitCode::from(137),
    })
}
