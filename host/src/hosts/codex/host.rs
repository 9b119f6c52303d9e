//! Codex as a [`Host`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value};

use super::doctor::Doctor;
use super::hook::HookInput;
use super::install::Site;
use super::running::RunningCodex;
use super::{equip, exec, meta, program, setup, transcript, user_config};
use crate::config::{Home, Project, Settings};
use crate::domain::{
    Caller, HostId, Meter, Origin, Quota, Reading, Result, ThreadId, Timestamp, UsageLimit,
    WorkerSpec,
};
use crate::hosts::finding::{Findings, Health};
use crate::hosts::history::{Summary, Transcript};
use crate::hosts::host::{CallOrigin, Host, Payload, Running, WorkerEvent};
use crate::hosts::setup::{Install, Installed, Place, Trials, Uninstall};
use crate::hosts::{Equipment, ToolRun};

pub struct Codex;

impl Host for Codex {
    fn id(&self) -> HostId {
        HostId::Codex
    }

    fn is_set_up(&self, place: &Place) -> bool {
        let folders = [
            Some(place.project.root.join(".codex")),
            program::home().ok(),
        ]
        .into_iter()
        .flatten();
        let mut files =
            folders.flat_map(|folder| ["hooks.json", "config.toml"].map(|name| folder.join(name)));
        files.any(|file| {
            std::fs::read_to_string(file)
                .is_ok_and(|text| text.contains("hcx hook") || text.contains("\"hcx@"))
        })
    }

    fn decode(&self, stdin: &mut dyn Read) -> Result<Box<dyn Payload>> {
        Ok(Box::new(HookInput::read(stdin)?))
    }

    fn origin_of_call(&self, meta: &Map<String, Value>) -> Result<Option<CallOrigin>> {
        meta::origin_of_call(meta)
    }

    fn caller_of_shell(&self) -> Result<Option<Caller>> {
        meta::caller_of_shell()
    }

    fn read_usage(&self, meter: &Meter) -> io::Result<Reading> {
        transcript::read(meter)
    }

    fn meter_from_now(&self, transcript: &Path) -> Meter {
        transcript::meter_from_now(transcript)
    }

    fn origin(&self, transcript: &Path) -> Option<Origin> {
        transcript::origin(transcript)
    }

    fn find_transcript(&self, thread: &ThreadId) -> Option<PathBuf> {
        transcript::find(thread)
    }

    fn has_ended(&self, thread: &ThreadId, turn: &str) -> bool {
        transcript::has_ended(thread, turn)
    }

    fn usage_limit(&self, thread: &ThreadId) -> Option<UsageLimit> {
        transcript::usage_limit(thread)
    }

    fn transcripts(&self, home: &Home) -> Result<BTreeMap<OsString, Transcript>> {
        Ok(transcript::history::list(
            transcript::folders()?
                .into_iter()
                .chain([home.stand_in_transcripts()]),
        ))
    }

    fn ask_for_quota(&self) -> Quota {
        super::account::ask_for_quota()
            .inspect_err(|error| tracing::debug!("{error}"))
            .unwrap_or_default()
    }

    fn first_prompt(&self, transcript: &Path) -> Option<String> {
        transcript::history::first_prompt(transcript)
    }

    fn summarise(&self, transcript: &Transcript, summary: &mut Summary) -> io::Result<u64> {
        transcript::history::summarise(transcript, summary)
    }

    fn running(&self) -> Option<Box<dyn Running>> {
        Some(Box::new(RunningCodex::find()?))
    }

    fn program(&self) -> Result<PathBuf> {
        program::find()
    }

    fn sandboxed(
        &self,
        program: &Path,
        root: &Path,
        has_network: bool,
        argv: &[String],
    ) -> Option<Command> {
        Some(program::sandboxed(
            program,
            user_config::denials(root),
            has_network,
            argv,
        ))
    }

    fn denied_paths(&self, root: &Path) -> Vec<String> {
        user_config::denied_paths(root)
    }

    fn trusts(&self, project: &Project) -> bool {
        user_config::trusts(project)
    }

    fn tool_runs(&self, transcript: &Path, offset: u64, first_call_at: Timestamp) -> Vec<ToolRun> {
        transcript::runs::tool_runs(transcript, offset, first_call_at)
    }

    fn is_idle(&self, transcript: &Path, offset: u64) -> bool {
        transcript::runs::is_idle(transcript, offset)
    }

    fn turn_arguments(
        &self,
        spec: &WorkerSpec,
        flags: &[String],
        resumed: Option<&ThreadId>,
    ) -> Result<Vec<String>> {
        exec::turn_arguments(spec, flags, resumed)
    }

    fn equip(&self, place: &Place, settings: &Settings, flags: &[String]) -> Result<Equipment> {
        equip::equip(&Site::at(place)?, settings, flags)
    }

    fn escaping_flag<'a>(&self, flags: &'a [String]) -> Option<&'a str> {
        equip::escaping_flag(flags)
    }

    fn interactive_arguments(
        &self,
        spec: &WorkerSpec,
        prompt: Option<&str>,
    ) -> Result<Vec<OsString>> {
        exec::interactive_arguments(spec, prompt)
    }

    fn worker_event(&self, line: &[u8]) -> Option<WorkerEvent> {
        exec::event(line)
    }

    fn install(&self, place: &Place, install: &Install) -> Result<Installed> {
        setup::install(&Site::at(place)?, install)
    }

    fn uninstall(&self, place: &Place, uninstall: &Uninstall) -> Result<Installed> {
        setup::uninstall(&Site::at(place)?, uninstall)
    }

    fn diagnose(
        &self,
        place: &Place,
        settings: Option<&Settings>,
        trials: &Trials,
        findings: &mut Findings,
    ) {
        if let Err(error) = Site::at(place)
            .and_then(|site| Doctor::new(&site).ask_codex(settings, trials, findings))
        {
            findings.note("codex", Health::Fail, Err(error));
        }
    }
}
