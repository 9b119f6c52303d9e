//! Starts other processes, and makes sure that they end.

use std::collections::{HashMap, VecDeque};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use super::liveness;
use crate::domain::{Code, Error, ProcessId, Result};

/// How long output may still arrive after its process group has ended.
pub const DRAIN: Duration = Duration::from_millis(500);

/// How long a process gets to clear up after it is asked to end.
pub const GRACE: Duration = Duration::from_secs(3);

pub fn unstartable(program: impl std::fmt::Debug, cause: impl std::fmt::Display) -> Error {
    Code::NotFound.error(
        format!("Cannot start {program:?}: {cause}."),
        "Check that it is installed and on the PATH.",
    )
}

/// Starts a command that will call `leave_session`, and does not wait for it.
pub fn detach(command: &mut Command) -> Result<u32> {
    let mut child = command
        .spawn()
        .map_err(|cause| unstartable(command.get_program(), cause))?;
    let id = child.id();
    // A long-lived server would otherwise collect zombies.
    std::thread::spawn(move || child.wait());
    Ok(id)
}

/// Runs a command on this input and collects its output. Returns None if it had to be killed at the deadline.
pub fn output_by(mut command: Command, input: &[u8], deadline: Instant) -> Result<Option<Output>> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let program = command.get_program().to_owned();
    let mut group = Group::start(command)?;
    let stdin = group.0.stdin.take();
    let stdout = group.0.stdout.take();
    let stderr = group.0.stderr.take();
    std::thread::scope(|scope| {
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        let stdout = scope.spawn(|| read_all(stdout));
        let stderr = scope.spawn(|| read_all(stderr));
        match group.wait(deadline.saturating_duration_since(Instant::now())) {
            Exit::Code(code) => Ok(Some(Output {
                is_success: code == 0,
                stdout: stdout.join().unwrap_or_default(),
                stderr: stderr.join().unwrap_or_default(),
            })),
            Exit::TimedOut => Ok(None),
            Exit::Killed => Err(Code::Busy.error(format!("{program:?} was killed."), "Try again.")),
        }
    })
}

pub struct Output {
    pub is_success: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

fn read_all(stream: Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        _ = stream.read_to_end(&mut bytes);
    }
    bytes
}

/// Starts a new session, so that this process outlives its parent. Codex kills its MCP server's
/// process group on exit, and a terminal that closes ends its session.
pub fn leave_session() {
    _ = rustix::process::setsid();
}

pub enum Exit {
    Code(i32),
    TimedOut,
    Killed,
}

/// A command and everything that it starts.
pub struct Group(Child);

impl Group {
    /// Starts the command in a new process group. It consumes the command, so that this process's
    /// copies of its pipes are closed.
    pub fn start(mut command: Command) -> Result<Self> {
        command
            .process_group(0)
            .spawn()
            .map(Self)
            .map_err(|cause| unstartable(command.get_program(), cause))
    }

    /// Waits for the command, then ends whatever is left of its group.
    pub fn wait(self, timeout: Duration) -> Exit {
        self.wait_unless(timeout, || false)
    }

    /// Like [`Self::wait`], but it also gives up once `is_abandoned`, which it asks several times a second.
    pub fn wait_unless(self, timeout: Duration, is_abandoned: impl Fn() -> bool) -> Exit {
        const POLL: Duration = Duration::from_millis(100);
        let (sender, ended) = mpsc::channel();
        self.watch(sender);
        let started = Instant::now();
        let mut timed_out = false;
        while !timed_out
            && ended
                .recv_timeout(POLL.min(timeout.saturating_sub(started.elapsed())))
                .is_err()
            && !is_abandoned()
        {
            timed_out = started.elapsed() >= timeout;
        }
        let exit = self.end();
        if timed_out { Exit::TimedOut } else { exit }
    }

    /// Waits for the command for as long as `lifeline` is open. When that closes, the group is
    /// asked to end, and is then killed.
    pub fn wait_while(self, mut lifeline: impl Read + Send + 'static) -> Exit {
        let (sender, news) = mpsc::channel();
        self.watch(sender.clone());
        std::thread::spawn(move || {
            _ = std::io::copy(&mut lifeline, &mut std::io::sink());
            sender.send(false)
        });
        if news.recv() == Ok(false) {
            _ = rustix::process::kill_process_group(Pid::from_child(&self.0), Signal::TERM);
            _ = news.recv_timeout(GRACE);
        }
        self.end()
    }

    /// Sends on `ended` when the command exits. It does not reap the command, so its id cannot pass
    /// to another process before the group is signalled.
    fn watch(&self, ended: mpsc::Sender<bool>) {
        let leader = Pid::from_child(&self.0);
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        std::thread::spawn(move || {
            ended.send(rustix::process::waitid(WaitId::Pid(leader), options).is_ok())
        });
    }

    fn end(mut self) -> Exit {
        _ = rustix::process::kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        self.0
            .wait()
            .ok()
            .and_then(|status| status.code())
            .map_or(Exit::Killed, Exit::Code)
    }
}

/// The end of a stream, collected in the background.
pub struct Tail {
    kept: Arc<Mutex<VecDeque<u8>>>,
    closed: mpsc::Receiver<()>,
}

impl Tail {
    pub fn follow(mut stream: impl Read + Send + 'static, max_bytes: usize) -> Self {
        let kept = Arc::<Mutex<VecDeque<u8>>>::default();
        let (open, closed) = mpsc::channel();
        let shared = kept.clone();
        std::thread::spawn(move || {
            let _open = open;
            let mut buffer = [0; 16 << 10];
            while let Ok(read @ 1..) = stream.read(&mut buffer) {
                let mut kept = shared.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&buffer[..read]);
                let excess = kept.len().saturating_sub(max_bytes);
                kept.drain(..excess);
            }
        });
        Self { kept, closed }
    }

    /// Returns what was collected. It waits only briefly for a process that left the group and
    /// still holds the stream open.
    pub fn finish(self) -> Vec<u8> {
        _ = self.closed.recv_timeout(DRAIN);
        self.kept
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .drain(..)
            .collect()
    }
}

#[cfg(target_os = "linux")]
pub fn program_of(pid: u32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/exe")).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn program_of(pid: u32) -> Option<PathBuf> {
    let listed = Command::new("/bin/ps")
        .args(["-o", "comm=", "-p", &pid.to_string()])
        .output()
        .ok()?;
    which::which(String::from_utf8_lossy(&listed.stdout).trim()).ok()
}

pub fn parent_id() -> u32 {
    std::os::unix::process::parent_id()
}

/// The path of this program. After an upgrade has replaced it, that is the path of the new one.
pub fn own_program() -> Result<PathBuf> {
    let own = std::env::current_exe().map_err(|cause| unstartable("hcx", cause))?;
    // Linux adds this mark to the path of a running program that has been replaced.
    let replaced = own
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"));
    Ok(replaced.map_or(own.clone(), Into::into))
}

/// Gives the command a process group of its own, so that signals to this one's group do not reach it.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Replaces this process with the command. It returns only if that fails.
pub fn exec(command: &mut Command) -> std::io::Error {
    command.exec()
}

/// Asks a process and its group to end, and kills them if they have not after [`GRACE`].
pub fn terminate(process: &ProcessId) {
    let is_alive = || liveness::is_alive(process) == Some(true);
    let Some(pid) = i32::try_from(process.pid)
        .ok()
        .filter(|&pid| pid > 1)
        .and_then(Pid::from_raw)
    else {
        return;
    };
    for signal in [Signal::TERM, Signal::KILL] {
        if !is_alive() {
            return;
        }
        // A process that a script runs in the foreground leads no group, so it is signalled alone.
        _ = rustix::process::kill_process_group(pid, signal)
            .or_else(|_| rustix::process::kill_process(pid, signal));
        let deadline = Instant::now() + GRACE;
        while is_alive() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Sends SIGINT, as Ctrl-C would, to this one process. Returns whether it was sent.
pub fn interrupt(process: &ProcessId) -> bool {
    let pid = i32::try_from(process.pid).ok().and_then(Pid::from_raw);
    liveness::is_alive(process) == Some(true)
        && pid.is_some_and(|pid| rustix::process::kill_process(pid, Signal::INT).is_ok())
}

/// A process's arguments, without its program.
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "each platform makes only one kind")
)]
pub enum Arguments {
    Exact(Vec<String>),
    /// As `ps` prints them, joined by spaces. Where one ends and the next begins is lost.
    Joined(String),
}

impl Arguments {
    /// `line` is what `ps -o args=` has printed, and `program` what `ps -o comm=` has. Both may hold spaces.
    #[cfg(any(test, not(target_os = "linux")))]
    pub fn of_ps(line: &str, program: &str) -> Self {
        let after_first_word = || line.split_once(' ').map_or("", |(_, rest)| rest);
        Self::Joined(
            line.strip_prefix(program)
                .unwrap_or_else(after_first_word)
                .trim()
                .into(),
        )
    }
}

#[cfg(target_os = "linux")]
pub fn arguments_of(pid: u32) -> Arguments {
    Arguments::Exact(fields_of(pid, "cmdline").into_iter().skip(1).collect())
}

#[cfg(not(target_os = "linux"))]
pub fn arguments_of(pid: u32) -> Arguments {
    let ps = |column| liveness::printed("/bin/ps", &["-ww", "-o", column, "-p", &pid.to_string()]);
    Arguments::of_ps(&ps("args="), &ps("comm="))
}

fn fields_of(pid: u32, file: &str) -> Vec<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

/// The variables that a process started with. None where the system does not tell.
pub fn environment_of(pid: u32) -> Option<HashMap<String, String>> {
    let entries = fields_of(pid, "environ");
    let pairs = entries.iter().filter_map(|entry| entry.split_once('='));
    (!entries.is_empty()).then(|| {
        pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    })
}

/// None where the system does not tell.
pub fn folder_of(pid: u32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// The processes whose program's name starts with `name`.
#[cfg(target_os = "linux")]
pub fn named(name: &str) -> Vec<u32> {
    let ids = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&pid| {
        program_of(pid).is_some_and(|it| {
            it.file_name()
                .is_some_and(|it| it.to_string_lossy().starts_with(name))
        })
    })
    .collect()
}

#[cfg(not(target_os = "linux"))]
pub fn named(name: &str) -> Vec<u32> {
    liveness::printed("/usr/bin/pgrep", &["-a", &format!("^{name}")])
        .lines()
        .flat_map(str::parse)
        .collect()
}

/// Ends this process with success, and runs no library's clean-up. Nothing may be waiting to be printed.
pub fn exit_at_once() -> ! {
    // SAFETY: This is the function's signature in POSIX, and it has no precondition.
    #[expect(unsafe_code, reason = "`std` has no such call")]
    unsafe extern "C" {
        safe fn _exit(status: std::ffi::c_int) -> !;
    }
    _exit(0)
}
