//! All that hcx asks of a program that runs agents.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value};

use super::finding::Findings;
use super::history::{Summary, Transcript};
use super::setup::{Install, Installed, Place, Trials, Uninstall};
use crate::config::{Home, Project, Settings};
use crate::domain::{
    Caller, Error, HookEvent, HookVerdict, HostId, Meter, Origin, ProcessId, Quota, Reading,
    Result, ThreadId, Timestamp, Tokens, ToolInput, UsageLimit, WorkerSpec,
};

pub trait Host: Sync {
    fn id(&self) -> HostId;
    fn name(&self) -> &'static str {
        crate::conventions::of(self.id()).name
    }
    /// Whether its files name hcx's hooks, for this project or for all.
    fn is_set_up(&self, place: &Place) -> bool;
    /// The files and folders anywhere that the user keeps from agents, as far as they are named without a wildcard.
    fn denied_places(&self, _root: &Path) -> Vec<PathBuf> {
        vec![]
    }
    /// Where the session that runs this hook or MCP server began.
    fn session_folder(&self) -> Option<PathBuf> {
        std::env::current_dir().ok()
    }
    /// Reads one hook event. Fails only if the input is no event at all.
    fn decode(&self, stdin: &mut dyn Read) -> Result<Box<dyn Payload>>;
    /// Who is behind an MCP call, by its `_meta`. None if this host did not send it.
    fn origin_of_call(&self, meta: &Map<String, Value>) -> Result<Option<CallOrigin>>;
    /// The thread whose shell is running this process, if it is one of this host's.
    fn caller_of_shell(&self) -> Result<Option<Caller>>;

    /// Everything beyond the meter's cursor.
    fn read_usage(&self, meter: &Meter) -> io::Result<Reading>;
    /// A meter that leaves out every response before the one now being acted on.
    fn meter_from_now(&self, transcript: &Path) -> Meter;
    /// Where a child came from. None for a root thread.
    fn origin(&self, transcript: &Path) -> Option<Origin>;
    fn find_transcript(&self, thread: &ThreadId) -> Option<PathBuf>;
    /// Whether the thread's transcript shows that this turn is over.
    fn has_ended(&self, thread: &ThreadId, turn: &str) -> bool;
    /// When a thread's tools ran, from its call at `first_call_at` on. Its transcript was `offset` bytes long then.
    fn tool_runs(&self, transcript: &Path, offset: u64, first_call_at: Timestamp) -> Vec<ToolRun>;

    /// Whether the transcript, beyond `offset`, shows a turn's end and no later turn.
    fn is_idle(&self, transcript: &Path, offset: u64) -> bool;

    /// Present if the thread's last turn failed because the subscription is used up.
    fn usage_limit(&self, thread: &ThreadId) -> Option<UsageLimit>;
    /// Asks the service for the subscription's windows. There are none if that fails.
    fn ask_for_quota(&self) -> Quota;

    /// The file in which hcx keeps the usage of a thread that has no transcript.
    fn stand_in_transcript(&self, home: &Home, thread: &ThreadId) -> PathBuf {
        home.stand_in_transcripts()
            .join(format!("{}.jsonl", thread.local()))
    }

    fn first_prompt(&self, transcript: &Path) -> Option<String>;

    /// All of this user's transcripts, each by a name that lasts as long as it does.
    fn transcripts(&self, home: &Home) -> Result<BTreeMap<OsString, Transcript>>;
    /// Adds what is new in a transcript to its summary, and returns how many bytes of text that was.
    fn summarise(&self, transcript: &Transcript, summary: &mut Summary) -> io::Result<u64>;

    /// The host's process that is running this hook.
    fn running(&self) -> Option<Box<dyn Running>>;

    fn program(&self) -> Result<PathBuf>;
    /// Has `program` run `argv`, able to write only the worktree and the temporary folder, and not to read what the user denies. None if it lends no sandbox.
    fn sandboxed(
        &self,
        program: &Path,
        root: &Path,
        has_network: bool,
        argv: &[String],
    ) -> Option<Command>;

    /// The paths in this worktree that the user keeps from agents, as the lines of a `.gitignore` file.
    fn denied_paths(&self, root: &Path) -> Vec<String>;

    /// Whether the person has told the host that they trust this project.
    fn trusts(&self, project: &Project) -> bool;
    /// The arguments for one turn of a worker, which gets its prompt on stdin.
    fn turn_arguments(
        &self,
        spec: &WorkerSpec,
        flags: &[String],
        resumed: Option<&ThreadId>,
    ) -> Result<Vec<String>>;
    /// Puts one run under hcx, whether or not hcx is installed, and changes none of the host's files. `flags` are the person's own.
    /// Fails if hcx would enforce nothing.
    fn equip(&self, place: &Place, settings: &Settings, flags: &[String]) -> Result<Equipment>;
    /// The first of these flags that would take a run out of its sandbox, its folder or hcx's sight.
    fn escaping_flag<'a>(&self, flags: &'a [String]) -> Option<&'a str>;
    fn interactive_arguments(
        &self,
        spec: &WorkerSpec,
        prompt: Option<&str>,
    ) -> Result<Vec<OsString>>;
    /// Reads one line that such a turn has printed.
    fn worker_event(&self, line: &[u8]) -> Option<WorkerEvent>;

    fn install(&self, place: &Place, install: &Install) -> Result<Installed>;
    fn uninstall(&self, place: &Place, uninstall: &Uninstall) -> Result<Installed>;
    /// Finds out whether the host really runs hcx here.
    fn diagnose(
        &self,
        place: &Place,
        settings: Option<&Settings>,
        trials: &Trials,
        findings: &mut Findings,
    );
}

/// One hook event, as its host sent it.
pub trait Payload: Send + Sync {
    /// The event as hcx knows it, without the input of a tool call. None for one that hcx ignores.
    fn event(&self) -> Option<HookEvent>;
    fn caller(&self) -> Caller;
    /// The thread's working directory, from which its project is found. None if that is where the hook was started.
    fn thread_dir(&self) -> Option<&Path>;
    fn prompt(&self) -> Option<&str>;
    fn tool_input(&self) -> ToolInput;

    /// For a response of a thread that keeps no transcript, its thread, and the lines that a transcript would begin with and would have.
    fn unrecorded_response(&self) -> Option<(ThreadId, [Value; 2])>;

    /// The command line of a shell call.
    fn command(&self) -> Option<&str>;
    /// Why the parts that a model or a person wrote are missing, if they could not be read.
    fn unreadable(&self) -> Option<&Error>;
    /// Writes down what later hooks and tool calls will need, and their host will not tell them.
    fn note(&self, _home: &Home) -> Result<()> {
        Ok(())
    }
    /// Why this call must be refused, where no sandbox keeps an agent from hcx's own files.
    fn trespass(&self, _home: &Home) -> Option<String> {
        None
    }
    /// Whether this is the last hook before a model request, although it is about something else.
    fn precedes_request(&self) -> bool {
        false
    }
    /// Whether the thread ends its turn only to wait for its children.
    fn is_waiting(&self) -> bool {
        false
    }
    /// What the hook is to print. None is no opinion.
    fn encode(&self, verdict: &HookVerdict) -> Option<Value>;
}

#[derive(Clone, Copy)]
pub struct ToolRun {
    pub from: Timestamp,
    /// None while its end has not been seen.
    pub to: Option<Timestamp>,
    /// Whether it is a process that a call has left running. Nobody says when that ends.
    pub is_background: bool,
}

impl From<Timestamp> for ToolRun {
    fn from(from: Timestamp) -> Self {
        Self {
            from,
            to: None,
            is_background: false,
        }
    }
}

pub struct CallOrigin {
    pub caller: Caller,
    pub turn: Option<String>,
}

/// A host's process, as a hook that halts one of its threads sees it.
pub trait Running {
    fn process(&self) -> &ProcessId;
    /// Whether it runs one session, with no person watching.
    fn is_unattended(&self) -> bool;
    /// Asks for the turn to be ended, and returns whether that was accepted.
    fn interrupt(&self, thread: &ThreadId, turn: Option<&str>) -> bool;
    /// For a process that outlives its terminals, those that may be showing a thread in this folder.
    fn terminals(&self, folder: &Path) -> Option<Vec<ProcessId>>;
}

pub enum WorkerEvent {
    Started(ThreadId),
    Said(String),
    /// With the thread's running total.
    Completed(Tokens),
    Failed(String),
    /// Something that the agent has begun, in a few words.
    Doing(String),
    /// Anything else that is worth a line in the log.
    Did(String),
}

pub struct Equipment {
    /// For [`Host::turn_arguments`].
    pub flags: Vec<String>,
    /// The skills that the host lacks, each with its name.
    pub skills: Vec<(&'static str, String)>,
}

impl Equipment {
    /// The prompt, followed by each skill that it calls for in any host's way.
    pub fn with_skills(&self, prompt: &str) -> String {
        self.skills
            .iter()
            .fold(prompt.into(), |prompt, (name, text)| {
                let call = format!("${name}");
                // A host would take this for a command that it does not have.
                let prompt = prompt
                    .strip_prefix(&format!("/{name} "))
                    .map_or(prompt.clone(), |rest| format!("{call} {rest}"));
                if prompt.contains(&call) {
                    format!("{prompt}\n\n{text}")
                } else {
                    prompt
                }
            })
    }
}
