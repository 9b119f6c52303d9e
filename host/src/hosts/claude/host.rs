//! Claude Code as a [`Host`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value};

use super::hook::HookInput;
use super::program::RunningClaude;
use super::{doctor, install, notes, print, program, settings, transcript};
use crate::config::{Home, Project, Settings};
use crate::domain::{
    AgentId, Caller, Code, HostId, Meter, Origin, Quota, Reading, Result, ThreadId, ThreadInfo,
    Timestamp, UsageLimit, WorkerSpec,
};
use crate::hosts::finding::Findings;
use crate::hosts::history::{Summary, Transcript};
use crate::hosts::setup::{Install, Installed, Place, Trials, Uninstall};
use crate::hosts::{CallOrigin, Equipment, Host, Payload, Running, ToolRun, WorkerEvent};
use crate::os::files;

pub struct Claude;

impl Host for Claude {
    fn id(&self) -> HostId {
        HostId::Claude
    }

    fn is_set_up(&self, place: &Place) -> bool {
        settings::files_of(&place.project.root).iter().any(|file| {
            std::fs::read_to_string(file).is_ok_and(|text| text.contains("HCX_HOST=claude"))
        })
    }

    fn session_folder(&self) -> Option<PathBuf> {
        program::project_folder()
    }

    fn decode(&self, stdin: &mut dyn Read) -> Result<Box<dyn Payload>> {
        if let Some(file) = std::env::var_os(doctor::PROBE_VARIABLE) {
            files::store(file.as_ref(), "")?;
            return Code::InvalidState.refuse(
                "This hook was only being tried.",
                format!("Unset {}.", doctor::PROBE_VARIABLE),
            );
        }
        Ok(Box::new(HookInput::read(stdin)?))
    }

    fn origin_of_call(&self, meta: &Map<String, Value>) -> Result<Option<CallOrigin>> {
        notes::origin_of_call(meta)
    }

    /// A child's shell is just like the root's.
    fn caller_of_shell(&self) -> Result<Option<Caller>> {
        let Some(id) = std::env::var("CLAUDE_CODE_SESSION_ID")
            .ok()
            .filter(|id| !id.is_empty())
        else {
            return Ok(None);
        };
        let session: ThreadId = id.parse().map_err(|cause| {
            Code::InvalidArgument.error(
                format!("CLAUDE_CODE_SESSION_ID: {cause}."),
                "Unset it; Claude Code sets it for its own shells.",
            )
        })?;
        let thread_info = ThreadInfo {
            host: Some(HostId::Claude),
            session: Some(session.clone()),
            ..ThreadInfo::default()
        };
        Ok(Some(Caller {
            thread_info,
            ..AgentId::Thread(session).into()
        }))
    }

    fn read_usage(&self, meter: &Meter) -> io::Result<Reading> {
        transcript::read(meter)
    }

    fn meter_from_now(&self, path: &Path) -> Meter {
        transcript::meter_from_now(path)
    }

    fn origin(&self, path: &Path) -> Option<Origin> {
        transcript::origin(path)
    }

    fn find_transcript(&self, thread: &ThreadId) -> Option<PathBuf> {
        transcript::find(thread)
    }

    /// It cancels an interrupted turn's calls itself.
    fn has_ended(&self, _: &ThreadId, _: &str) -> bool {
        false
    }

    fn tool_runs(&self, path: &Path, offset: u64, first_call_at: Timestamp) -> Vec<ToolRun> {
        transcript::tool_runs(path, offset, first_call_at)
    }

    fn is_idle(&self, path: &Path, offset: u64) -> bool {
        transcript::is_idle(path, offset)
    }

    fn usage_limit(&self, thread: &ThreadId) -> Option<UsageLimit> {
        transcript::usage_limit(thread)
    }

    /// It shows its quota to no hook.
    fn ask_for_quota(&self) -> Quota {
        Quota::default()
    }

    fn first_prompt(&self, path: &Path) -> Option<String> {
        transcript::first_prompt(path)
    }

    fn transcripts(&self, _: &Home) -> Result<BTreeMap<OsString, Transcript>> {
        Ok(transcript::list())
    }

    fn summarise(&self, transcript: &Transcript, summary: &mut Summary) -> io::Result<u64> {
        transcript::summarise(transcript, summary)
    }

    fn running(&self) -> Option<Box<dyn Running>> {
        Some(Box::new(RunningClaude::find()?))
    }

    fn program(&self) -> Result<PathBuf> {
        program::find()
    }

    fn sandboxed(&self, _: &Path, _: &Path, _: bool, _: &[String]) -> Option<Command> {
        None
    }

    fn denied_paths(&self, root: &Path) -> Vec<String> {
        let line = |path: PathBuf| {
            Some(if path.is_absolute() {
                format!("/{}", path.strip_prefix(root).ok()?.display())
            } else {
                path.display().to_string()
            })
        };
        settings::denied(root)
            .into_iter()
            .filter_map(line)
            .collect()
    }

    fn denied_places(&self, root: &Path) -> Vec<PathBuf> {
        settings::denied(root)
            .into_iter()
            .map(|path| root.join(path))
            .collect()
    }

    /// Wherever it runs hcx's hooks it runs the project's own too, outside any sandbox.
    fn trusts(&self, _: &Project) -> bool {
        true
    }

    fn turn_arguments(
        &self,
        spec: &WorkerSpec,
        flags: &[String],
        resumed: Option<&ThreadId>,
    ) -> Result<Vec<String>> {
        print::turn_arguments(spec, flags, resumed)
    }

    fn equip(&self, place: &Place, settings: &Settings, flags: &[String]) -> Result<Equipment> {
        print::equip(place, settings, flags)
    }

    fn escaping_flag<'a>(&self, flags: &'a [String]) -> Option<&'a str> {
        print::escaping_flag(flags)
    }

    fn interactive_arguments(
        &self,
        spec: &WorkerSpec,
        prompt: Option<&str>,
    ) -> Result<Vec<OsString>> {
        print::interactive_arguments(spec, prompt)
    }

    fn worker_event(&self, line: &[u8]) -> Option<WorkerEvent> {
        print::event(line)
    }

    fn install(&self, place: &Place, install: &Install) -> Result<Installed> {
        install::install(place, install)
    }

    fn uninstall(&self, place: &Place, uninstall: &Uninstall) -> Result<Installed> {
        install::uninstall(place, uninstall)
    }

    fn diagnose(&self, place: &Place, _: Option<&Settings>, _: &Trials, findings: &mut Findings) {
        doctor::diagnose(place, findings)
    }
}
