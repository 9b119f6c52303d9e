//! Finds out whether hcx is really on, by asking Codex and by trying it.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use serde::Serialize;
use serde_json::{Value, json};

use super::route::SKILLS;
use super::{Site, team};
use crate::codex::app_server::{AppServer, Hook, Peer};
use crate::codex::program::{self, Server, StdioServer};
use crate::codex::{HookInput, hooks_file};
use crate::config::{Environment, Home, Mode, Settings, variables};
use crate::domain::text::join;
use crate::domain::{AgentId, Code, Error, Result, Scope};
use crate::ops::operator::audit;
use crate::ops::{Client, Operation};
use crate::os::files::{self, read_if_present};
use crate::policy::Policy;

const REINSTALL: &str = "Run `hcx init`, or `hcx install --user` for all projects.";
/// A director's coordinator, two workers and a reviewer.
const MIN_THREADS: u64 = 4;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Enforcement is on, but something is wasteful or out of date.
    Warn,
    Fail,
}

#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub status: Health,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

struct Doctor<'a> {
    site: &'a Site,
    cwd: &'a Path,
    findings: Vec<Finding>,
}

pub(super) fn problem<T>(detail: impl std::fmt::Display, fix: impl Into<String>) -> Result<T> {
    Code::InvalidState.refuse(detail, fix)
}

pub fn examine(site: &Site) -> Vec<Finding> {
    let mut doctor = Doctor {
        site,
        cwd: &site.project.root,
        findings: vec![],
    };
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
    if let Ok(settings) = &settings {
        match &settings.server {
            None => doctor.note("ledger", Health::Fail, doctor.ledger()),
            Some(_) => team::examine(&site.project)
                .into_iter()
                .for_each(|(name, if_bad, outcome)| doctor.note(name, if_bad, outcome)),
        }
        for policy in settings
            .policies
            .iter()
            .filter(|spec| spec.mode != Mode::Off)
            .map(|spec| Policy::load(&site.home, spec))
        {
            let (name, mode) = (&policy.spec.name, policy.spec.mode);
            let fault = policy.fault().map(|fault| {
                problem(
                    format!("{name} fails: {fault}."),
                    "Add it again with `hcx policy add`, or remove it.",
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
    if let Err(error) = doctor.ask_codex(settings.ok().as_ref()) {
        doctor.note("codex", Health::Fail, Err(error));
    }
    doctor.findings
}

impl Doctor<'_> {
    fn note(&mut self, name: &'static str, if_bad: Health, outcome: Result<String>) {
        self.findings.push(match outcome {
            Ok(detail) => Finding {
                name,
                status: Health::Ok,
                detail,
                fix: None,
            },
            Err(error) => Finding {
                name,
                status: if_bad,
                detail: error.message,
                fix: Some(error.hint),
            },
        });
    }

    fn ledger(&self) -> Result<String> {
        let home = &self.site.home;
        files::create_folder(&home.root)?;
        tempfile::tempfile_in(&home.root).map_err(|cause| Error::storage(&home.root, cause))?;
        Client::new(Environment::load()?, self.cwd)?.call(
            AgentId::Operator.into(),
            audit::Verify::NAME,
            json!({}),
        )?;
        Ok("It opens, and its audit log is whole.".into())
    }

    fn ask_codex(&mut self, settings: Option<&Settings>) -> Result<()> {
        let (version, mut codex) = (
            program::output(self.cwd, &["--version"])?,
            AppServer::start(self.cwd)?,
        );
        let (config, (hooks, complaints)) = (codex.config(self.cwd)?, codex.hooks(self.cwd)?);
        self.note("codex", Health::Fail, Ok(version.trim().into()));
        if hooks.is_empty() && codex.allows_managed_hooks_only()? {
            let cause = problem(
                "Codex's requirements set allow_managed_hooks_only, so it drops hcx's hooks.",
                "Ask your administrator to add hcx's hooks to the managed ones.",
            );
            self.note("hook trust", Health::Fail, cause);
        } else {
            let if_untrusted = if hooks.is_empty() {
                Health::Fail
            } else {
                Health::Warn
            };
            self.note(
                "project trust",
                if_untrusted,
                self.project_trust(&hooks, &complaints),
            );
            self.note("hook trust", Health::Fail, hook_trust(&hooks, &config));
        }
        for command in hooks
            .iter()
            .map(|hook| &hook.command)
            .collect::<BTreeSet<_>>()
        {
            self.note("enforcement", Health::Fail, forbidden_spawn(command));
        }
        let server = Server::of_hcx(self.cwd);
        self.note(
            "mcp server",
            Health::Fail,
            server
                .as_ref()
                .map_err(Error::clone)
                .and_then(|server| self.handshake(server)),
        );
        if let (Ok(server), Some(hook)) = (&server, hooks.first()) {
            let outcome = match server {
                Server::Stdio(program) => self.same_ledger(program, hook),
                Server::Http(endpoint) => team::same_server(endpoint, &self.site.project),
            };
            self.note("same ledger", Health::Fail, outcome);
        }
        self.note("installs", Health::Warn, self.installs(&hooks));
        let skills = codex.skills(self.cwd)?;
        let missing: Vec<_> = SKILLS
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !skills.iter().any(|it| it == *name))
            .collect();
        let skills = if missing.is_empty() {
            Ok("Codex lists them.".into())
        } else {
            problem(format!("Missing: {}.", join(missing)), REINSTALL)
        };
        self.note("skills", Health::Warn, skills);
        self.note("thread limit", Health::Warn, thread_limit(&config));
        if let Some(settings) = settings {
            self.note("profiles", Health::Fail, self.profiles(settings));
            self.note("models", Health::Fail, models(settings, &codex.models()?));
        }
        Ok(())
    }

    fn project_trust(&self, hooks: &[Hook], complaints: &[String]) -> Result<String> {
        let file = self.cwd.join(".codex/hooks.json");
        if !read_if_present(&file)?.is_some_and(|text| text.contains("hcx hook")) {
            return Ok("Not needed: hcx is not installed in this folder's own files.".into());
        }
        // A linked worktree is given its main checkout's hooks.
        if hooks.iter().any(|hook| {
            hook.plugin_id.is_none() && !hook.source_path.starts_with(&self.site.codex_home)
        }) {
            return Ok("Codex loads this project's files.".into());
        }
        match complaints
            .iter()
            .find(|complaint| complaint.contains("hooks.json"))
        {
            Some(complaint) => problem(complaint, "Correct that file."),
            None => problem(
                "The project is not trusted, so Codex ignores its .codex folder.",
                "Start `codex` here, and accept when it asks.",
            ),
        }
    }

    fn handshake(&self, server: &Server) -> Result<String> {
        let Server::Stdio(server) = server else {
            return Ok("Codex reaches it over HTTP.".into());
        };
        let missing = |error| Error {
            hint: format!(
                "Put {} on the PATH that Codex has. Or: {REINSTALL}",
                server.command
            ),
            ..error
        };
        let mut peer = Peer::start(&server.command, server.program(self.cwd).args(&server.args))
            .map_err(missing)?;
        let client = json!({ "name": "hcx doctor", "version": env!("CARGO_PKG_VERSION") });
        peer.call(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        )?;
        peer.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        Ok(format!(
            "It offers {} tools.",
            peer.call("tools/list", json!({}))?["tools"]
                .as_array()
                .map_or(0, Vec::len)
        ))
    }

    /// Runs the program of a hook with other arguments.
    fn hook_program(&self, hook: &Hook, arguments: &[&str]) -> Result<String> {
        let program = shlex::split(&hook.command)
            .unwrap_or_default()
            .into_iter()
            .next()
            .unwrap_or_default();
        stdout_of(Command::new(program).args(arguments).current_dir(self.cwd))
    }

    fn same_ledger(&self, server: &StdioServer, hook: &Hook) -> Result<String> {
        let place = |text: String| {
            let it: Value = serde_json::from_str(&text).unwrap_or_default();
            let [scope, ledger, home] =
                ["scope", "ledger", "home"].map(|key| it[key].as_str().unwrap_or("?"));
            let token = it["token"]
                .as_str()
                .map(|digest| format!(", token {digest}"))
                .unwrap_or_default();
            format!("{scope} in {ledger} (home {home}{token})")
        };
        let of_hooks = place(self.hook_program(hook, &["scope", "--json"])?);
        let of_server = place(stdout_of(
            server.program(self.cwd).args(["scope", "--json"]),
        )?);
        if of_hooks == of_server {
            return Ok(format!("Both use {of_hooks}."));
        }
        let fix = "Remove the difference from [mcp_servers.hcx]: its `env` must match your shell's, and installing again completes `env_vars`.";
        problem(
            format!("Hooks use {of_hooks}, but the MCP server uses {of_server}."),
            fix,
        )
    }

    fn installs(&self, hooks: &[Hook]) -> Result<String> {
        let sources: BTreeSet<_> = hooks
            .iter()
            .map(|hook| hook.source_path.display().to_string())
            .collect();
        if sources.len() > 1 {
            return problem(
                format!(
                    "hcx is installed more than once, so every hook runs again: {}.",
                    join(sources)
                ),
                "Keep one: see `hcx uninstall --help`.",
            );
        }
        let Some(hook) = hooks.first() else {
            return problem("hcx is not installed here.", REINSTALL);
        };
        let (theirs, ours) = (
            self.hook_program(hook, &["--version"])?,
            concat!("hcx ", env!("CARGO_PKG_VERSION")),
        );
        if theirs.trim() != ours {
            return problem(
                format!("Codex runs {}, and this is {ours}.", theirs.trim()),
                REINSTALL,
            );
        }
        Ok(format!("One, in {}.", join(sources)))
    }

    fn profiles(&self, settings: &Settings) -> Result<String> {
        let folders = [
            self.cwd.join(".codex/agents"),
            self.site.codex_home.join("agents"),
        ];
        let files = folders.iter().flat_map(|folder| {
            folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        });
        let parse = |path: &Path| {
            read_if_present(path)
                .ok()??
                .parse::<toml_edit::DocumentMut>()
                .ok()
        };
        let found: Vec<_> = files
            .filter_map(|path| Some((parse(&path)?, path)))
            .collect();
        let names: Vec<_> = Site::profiles(settings)
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        for name in &names {
            let is_it = |it: &toml_edit::DocumentMut| {
                it.get("name").and_then(|it| it.as_str()) == Some(name)
                    && it.contains_key("developer_instructions")
            };
            let Some((profile, path)) = found.iter().find(|(profile, _)| is_it(profile)) else {
                return problem(
                    format!("There is no valid profile {name}, so its spawns fail."),
                    REINSTALL,
                );
            };
            if let Some(key) = ["model", "model_reasoning_effort"]
                .into_iter()
                .find(|key| profile.contains_key(key))
            {
                return problem(
                    format!(
                        "{} sets {key}, which overrides every task's.",
                        path.display()
                    ),
                    "Move it to [roles] in hcx.toml.",
                );
            }
        }
        Ok(format!("{}.", join(names)))
    }
}

fn stdout_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let failed = |cause: String| {
        problem(
            format!("{name} failed: {}.", cause.trim()),
            format!("Put hcx on the PATH that Codex has. Or: {REINSTALL}"),
        )
    };
    match command.output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(output) => {
            failed(String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into())
        }
        Err(cause) => failed(cause.to_string()),
    }
}

fn hook_trust(hooks: &[Hook], config: &Value) -> Result<String> {
    if ["hooks", "codex_hooks"]
        .iter()
        .any(|feature| config["features"][feature] == false)
    {
        return problem(
            "Codex's hooks feature is switched off.",
            "Remove `hooks = false` from [features] in Codex's config.toml.",
        );
    }
    if hooks.is_empty() {
        return problem("Codex loads none of hcx's hooks.", REINSTALL);
    }
    let trust = "Review it with /hooks in Codex, or install again with --trust-hooks.";
    let events = hooks_file::groups("");
    for (event, group) in &events {
        let is_current = |hook: &Hook| {
            json!(hook.matcher) == group["matcher"]
                && Some(hook.timeout_sec) >= group["hooks"][0]["timeout"].as_u64()
        };
        let is_trusted = |hook: &Hook| ["trusted", "managed"].contains(&hook.trust_status.as_str());
        let candidates = hooks
            .iter()
            .filter(|hook| hook.event_name.eq_ignore_ascii_case(event));
        match candidates.max_by_key(|hook| (hook.enabled, is_trusted(hook), is_current(hook))) {
            None => problem(format!("The {event} hook is missing."), REINSTALL),
            Some(hook) if !hook.enabled => problem(
                format!("The {event} hook is disabled."),
                "Switch it on with /hooks in Codex.",
            ),
            Some(hook) if hook.trust_status == "modified" => problem(
                format!("The {event} hook was modified after it was trusted, so Codex skips it."),
                trust,
            ),
            Some(hook) if !is_trusted(hook) => problem(
                format!("The {event} hook is untrusted, so Codex skips it."),
                trust,
            ),
            Some(hook) if !is_current(hook) => problem(
                format!(
                    "The {event} hook has another matcher, or a shorter timeout, than hcx needs."
                ),
                "Run `hcx uninstall`, and install again.",
            ),
            Some(_) => Ok(()),
        }?;
    }
    Ok(format!("All {} are trusted.", events.len()))
}

/// Opens a mission in a scratch home, and has the installed command judge a spawn that names no task.
fn forbidden_spawn(command: &str) -> Result<String> {
    let failed = |cause| Error::storage(&std::env::temp_dir(), cause);
    let (scratch, mut stdin) = (
        tempfile::tempdir().map_err(failed)?,
        tempfile::tempfile().map_err(failed)?,
    );
    let environment = Environment {
        scope: Some(Scope("doctor".into())),
        ..Environment::at(Home::at(scratch.path().into()))
    };
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "doctor", "cwd": scratch.path(),
        "tool_name": "collaborationspawn_agent", "tool_input": { "task_name": "stray" },
    });
    let caller = serde_json::from_value::<HookInput>(event.clone())?.caller();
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
    match answer.contains(r#""permissionDecision":"deny""#) && answer.contains("task ids") {
        true => Ok(format!("`{command}` denied a forbidden spawn.")),
        false => problem(
            format!("`{command}` did not deny a forbidden spawn as it should. It said: {answer:?}"),
            REINSTALL,
        ),
    }
}

fn thread_limit(config: &Value) -> Result<String> {
    let key = "max_concurrent_threads_per_session";
    let of_feature = config["features"]["multi_agent_v2"][key]
        .as_u64()
        .map(|with_root| with_root.saturating_sub(1));
    match of_feature.or(config["agents"][key].as_u64()).unwrap_or(3) {
        limit @ MIN_THREADS.. => Ok(format!("{limit} sub-agents may run at once.")),
        limit => problem(
            format!("Only {limit} sub-agents may run at once, coordinators included."),
            format!("Raise agents.{key} in Codex's config.toml."),
        ),
    }
}

fn models(settings: &Settings, catalogue: &[(String, Vec<String>)]) -> Result<String> {
    for (name, role) in &settings.roles {
        for model in &role.models {
            let Some((_, efforts)) = catalogue.iter().find(|(known, _)| known == model) else {
                let fix = format!(
                    "Set roles.{name}.models in hcx.toml to one of: {}.",
                    join(catalogue.iter().map(|(known, _)| known))
                );
                return problem(
                    format!("Role {name} uses {model}, which is not in Codex's catalogue."),
                    fix,
                );
            };
            if let Some(effort) = role.efforts.iter().find(|effort| !efforts.contains(effort)) {
                return problem(
                    format!("Role {name} allows effort {effort}, which {model} lacks."),
                    format!("Choose roles.{name}.efforts from: {}.", join(efforts)),
                );
            }
        }
    }
    Ok("Codex knows every role's models and efforts.".into())
}
