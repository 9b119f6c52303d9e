//! One turn of a host that nobody watches, for a bus worker or for `hcx run`.
//!
//! A supervisor process stands between its starter and the host. Its stdin is a pipe from the starter, which closes
//! however the starter ends, SIGKILL included. It then ends the host's process group.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::client::relaunch;
use crate::config::Home;
use crate::domain::{BusName, Error, Result, Tokens};
use crate::hosts::{self, Host, WorkerEvent as Event};
use crate::os::process::{self, Exit, Group, Tail};
use crate::os::{files, lock};

/// How often the starter is asked whether to go on, while the host prints nothing.
pub const TICK: Duration = Duration::from_millis(200);
const MAX_LINE_BYTES: u64 = 8 << 20;
const STDERR_BYTES: usize = 1_000;

pub struct Launch<'a> {
    pub host: &'static dyn Host,
    pub home: &'a Home,
    /// Names its files in the home.
    pub name: &'a BusName,
    pub folder: &'a Path,
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Ending {
    /// Its last message, or why there is none.
    pub result: Result<String, String>,
    pub usage: Option<Tokens>,
    /// The host got as far as a thread.
    pub began: bool,
    /// Its starter ended it.
    pub is_cut_off: bool,
}

impl Ending {
    pub fn failed(cause: impl ToString) -> Self {
        Self {
            result: Err(cause.to_string()),
            usage: None,
            began: false,
            is_cut_off: false,
        }
    }
}

enum News {
    Printed(Event),
    Exited(Option<ExitStatus>),
}

impl Launch<'_> {
    /// `watch` hears each event, and is also called at each [`TICK`]. It cuts the turn off by breaking. This fails only if `watch` does.
    pub fn take_turn(
        &self,
        prompt: &str,
        mut watch: impl FnMut(Option<&Event>) -> Result<ControlFlow<()>>,
    ) -> Result<Ending> {
        let (sender, news) = mpsc::sync_channel(64);
        let (mut lifeline, stderr) = match self.start(prompt, sender) {
            Ok(started) => started,
            Err(error) => return Ok(Ending::failed(error)),
        };
        let mut ending = Ending::failed("");
        let (mut said, mut failure, mut status) = (None, None, None);
        let mut drained_by: Option<Instant> = None;
        while drained_by.is_none_or(|at| Instant::now() < at) {
            let event = match news.recv_timeout(TICK) {
                Ok(News::Printed(event)) => Some(event),
                // A process that left the group may hold the pipe for ever.
                Ok(News::Exited(exit)) => {
                    (status, drained_by) = (exit, Some(Instant::now() + process::DRAIN));
                    None
                }
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            if watch(event.as_ref())?.is_break() && drained_by.is_none() {
                ending.is_cut_off = true;
                drop(lifeline.take());
            }
            match event {
                Some(Event::Started(_)) => ending.began = true,
                Some(Event::Said(text)) => said = Some(text),
                Some(Event::Completed(usage)) => ending.usage = Some(usage),
                Some(Event::Failed(cause)) => failure = Some(cause),
                _ => {}
            }
        }
        let stderr = String::from_utf8_lossy(&stderr.map(Tail::finish).unwrap_or_default())
            .trim()
            .to_owned();
        let host = self.host.name();
        ending.result = match (failure, status, said.filter(|text| !text.trim().is_empty())) {
            (Some(cause), ..) => Err(format!("{host} failed: {cause}")),
            (_, Some(status), _) if !status.success() => {
                Err(format!("{host} ended with {status}. {stderr}"))
            }
            (.., Some(text)) if ending.usage.is_some() => Ok(text),
            _ => Err(format!("{host} ended without a word.")),
        };
        Ok(ending)
    }

    fn start(
        &self,
        prompt: &str,
        news: mpsc::SyncSender<News>,
    ) -> Result<(Option<impl Sized + use<>>, Option<Tail>)> {
        files::store(&self.home.worker_file(self.name, "prompt"), prompt)?;
        let mut command = relaunch::hcx(self.home)?;
        command
            .args(["supervise", &self.name.to_string(), "--"])
            .arg(self.host.program()?);
        command
            .args(&self.arguments)
            .current_dir(self.folder)
            .envs(self.variables.clone());
        process::in_own_group(&mut command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|cause| process::unstartable(self.folder, cause))?;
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

/// The supervisor. Its lock shows that the worker's host may still be running.
pub fn supervise(
    home: &Home,
    worker: &BusName,
    program: OsString,
    arguments: Vec<OsString>,
) -> Result<ExitCode> {
    let _turn = lock::acquire(&home.worker_file(worker, "lock"), process::GRACE * 3)?;
    let path = home.worker_file(worker, "prompt");
    let mut host = hosts::anonymous(program);
    host.args(arguments)
        .stdin(File::open(&path).map_err(|cause| Error::storage(&path, cause))?);
    _ = std::fs::remove_file(path);
    Ok(match Group::start(host)?.wait_while(std::io::stdin()) {
        Exit::Code(code) => ExitCode::from(code as u8),
        // As a shell reports SIGKILL.
        Exit::Killed | Exit::TimedOut => ExitCode::from(137),
    })
}
