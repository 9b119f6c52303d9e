//! `hcx doctor`: finds out whether hcx is really on, by trying each part of it and by asking Codex.

mod checks;
mod team;

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::json;

use crate::client::Client;
use crate::config::{Environment, Home, Mode, Settings, variables};
use crate::domain::{AgentId, Error, Result, Scope};
use crate::embedding::Installed;
use crate::features::admin::audit;
use crate::hosts;
use crate::hosts::codex::doctor::stdout_of;
use crate::hosts::codex::stand_in::{Act, HookOutput, StandIn};
use crate::hosts::finding::{Finding, Findings, Health, REINSTALL, problem};
use crate::hosts::setup::{Place, Trials};
use crate::os::{files, git};
use crate::policy::Policy;

pub fn examine(site: &Place) -> Vec<Finding> {
    let mut doctor = Findings::default();
    let settings = Environment::load()
        .and_then(|environment| Settings::for_client(&environment, &site.project));
    doctor.note(
        "settings",
        Health::Fail,
        settings
            .as_ref()
            .map(|_| "They are valid.".into())
            .map_err(Error::clone),
    );
    doctor.note("git", Health::Fail, git());
    if let Ok(settings) = &settings {
        match &settings.server {
            None => doctor.note("ledger", Health::Fail, ledger(site)),
            Some(_) => team::examine(&site.project)
                .into_iter()
                .for_each(|(name, if_bad, outcome)| doctor.note(name, if_bad, outcome)),
        }
        if settings.server.is_none()
            && let Some(outcome) = embedding_model(&site.home)
        {
            doctor.note("memory model", Health::Warn, outcome);
        }
        if let Some(program) = settings.notify.first() {
            doctor.note("notify", Health::Warn, notify(&site.home, program));
        }
        for (if_bad, outcome) in checks::examine(&site.project) {
            doctor.note("check", if_bad, outcome);
        }
        for policy in settings
            .policies
            .iter()
            .filter(|spec| spec.mode != Mode::Off)
            .map(|spec| Policy::load(&site.home, spec))
        {
            let name = &policy.spec.name;
            let mode = policy.spec.mode;
            let fault = policy.fault().map(|fault| {
                problem(
                    format!("{name} fails: {fault}."),
                    "Fetch a pack with `hcx policy fetch`. Add a component again with `hcx policy \
                     add`, or remove it.",
                )
            });
            let outcome = fault.unwrap_or_else(|| Ok(format!("{name} loads, in mode {mode}.")));
            doctor.note(
                "policy",
                if mode == Mode::Enforce {
                    Health::Fail
                } else {
                    Health::Warn
                },
                outcome,
            );
        }
    }
    let trials = Trials {
        enforcement: forbidden_spawn,
        same_server: team::same_server,
    };
    let set_up = Vec::from_iter(hosts::ALL.into_iter().filter(|host| host.is_set_up(site)));
    for host in if set_up.is_empty() {
        hosts::installed()
    } else {
        set_up
    } {
        host.diagnose(site, settings.as_ref().ok(), &trials, &mut doctor);
    }
    doctor.0
}

/// Opens a mission in a scratch home, and has the installed command judge a spawn that names no task.
pub fn forbidden_spawn(command: &str) -> Result<String> {
    let failed = |cause| Error::storage(&std::env::temp_dir(), cause);
    let scratch = tempfile::tempdir().map_err(failed)?;
    let mut stdin = tempfile::tempfile().map_err(failed)?;
    let environment = Environment {
        scope: Some(Scope("doctor".into())),
        ..Environment::at(Home::at(scratch.path().into()))
    };
    let thread = StandIn {
        session: "doctor",
        thread: "doctor",
        model: String::new(),
        cwd: scratch.path().into(),
        transcript: scratch.path().join("transcript"),
    };
    let event = thread.payload(Act::Spawn(json!({ "task_name": "stray" })));
    let caller = StandIn::decoded(&event)?.caller();
    Client::new(environment, scratch.path())?.call(
        caller,
        "mission_create",
        json!({ "objective": "Prove that hcx is on" }),
    )?;
    write!(stdin, "{event}")
        .and_then(|()| stdin.rewind())
        .map_err(failed)?;
    let mut shell = Command::new("/bin/sh");
    variables()
        .iter()
        .for_each(|variable| _ = shell.env_remove(variable));
    let answer = stdout_of(
        shell
            .args(["-c", command])
            .env("HCX_HOME", scratch.path())
            .stdin(stdin),
    )?;
    let output = HookOutput(serde_json::from_str(&answer).unwrap_or_default());
    match output
        .refusal()
        .is_some_and(|reason| reason.contains("task ids"))
    {
        true => Ok(format!("`{command}` denied a forbidden spawn.")),
        false => problem(
            format!("`{command}` did not deny a forbidden spawn as it should. It said: {answer:?}"),
            REINSTALL,
        ),
    }
}

fn git() -> Result<String> {
    let needed = format!("{}.{}", git::OLDEST_VERSION.0, git::OLDEST_VERSION.1);
    let fix = format!("Install git {needed} or later.");
    match git::version() {
        Some((major, minor)) if (major, minor) >= git::OLDEST_VERSION => {
            Ok(format!("git {major}.{minor}"))
        }
        Some((major, minor)) => problem(
            format!("git {major}.{minor} is too old for snapshots and packs."),
            fix,
        ),
        None => problem(
            "There is no git on the PATH, so hcx cannot see what changes.",
            fix,
        ),
    }
}

fn ledger(site: &Place) -> Result<String> {
    let home = &site.home;
    files::create_folder(&home.root)?;
    tempfile::tempfile_in(&home.root).map_err(|cause| Error::storage(&home.root, cause))?;
    Client::new(Environment::load()?, &site.project.root)?
        .ask(AgentId::Operator.into(), &audit::Verify { heads: None })?;
    Ok("It opens, and its audit log is whole.".into())
}

/// None if no model is installed.
fn embedding_model(home: &Home) -> Option<Result<String>> {
    let installed = Installed::find(home).transpose()?;
    Some(installed.and_then(|installed| {
        installed.load(home)?.embed("Does it work?")?;
        Ok(format!("{} runs.", installed.name))
    }))
}

fn notify(home: &Home, program: &str) -> Result<String> {
    let fix = "Correct `notify` in hcx's settings.";
    if which::which_in(program, std::env::var_os("PATH"), &home.root).is_err() {
        return problem(format!("There is no program {program:?}."), fix);
    }
    match files::read_if_present(&home.notify_failure())? {
        Some(failure) => problem(failure, fix),
        None => Ok(format!("{program:?} is given each piece of news.")),
    }
}
