//! Asks Codex what it has loaded and trusts, and compares that with what hcx needs.

mod reach;
mod roles;
mod trust;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use roles::{models, prices, successors, thread_limit};
use serde_json::{Value, json};
pub use trust::hook_trust;

use super::app_server::{AppServer, Hook, Peer};
use super::hooks_file;
use super::install::Site;
use super::program::{self, Server, StdioServer};
use crate::config::Settings;
use crate::domain::text::join;
use crate::domain::{Error, Result};
use crate::hosts::finding::{Findings, Health, REINSTALL, WORKTREES, problem};
use crate::hosts::install::{SKILLS, profiles};
use crate::hosts::setup::Trials;
use crate::os::files::read_if_present;

pub struct Doctor<'a> {
    site: &'a Site,
    cwd: &'a Path,
}

impl<'a> Doctor<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self {
            site,
            cwd: &site.project.root,
        }
    }

    pub fn ask_codex(
        &self,
        settings: Option<&Settings>,
        trials: &Trials,
        findings: &mut Findings,
    ) -> Result<()> {
        let version = program::output(self.cwd, &["--version"])?;
        let mut codex = AppServer::start(self.cwd)?;
        let config = codex.config(self.cwd)?;
        let (mut hooks, complaints) = codex.hooks(self.cwd)?;
        // The other checks run a hook's program, and the command of this one does not start with it.
        hooks.sort_by_key(|hook| hooks_file::runs_checks(&hook.command));
        findings.note("codex", Health::Fail, Ok(version.trim().into()));
        if hooks.is_empty() && codex.allows_managed_hooks_only()? {
            let cause = problem(
                "Codex's requirements set allow_managed_hooks_only, so it drops hcx's hooks.",
                "Ask your administrator to add hcx's hooks to the managed ones.",
            );
            findings.note("hook trust", Health::Fail, cause);
        } else {
            let project_trust = self.project_trust(&hooks, &complaints);
            // Codex has loaded nothing of hcx's, so every later check would fail too, and name the wrong fix.
            if hooks.is_empty() && project_trust.is_err() {
                findings.note("project trust", Health::Fail, project_trust);
                return Ok(());
            }
            findings.note("project trust", Health::Warn, project_trust);
            findings.note("hook trust", Health::Fail, hook_trust(&hooks, &config));
            if !hooks.is_empty() {
                findings.note("holding", Health::Warn, trust::holding(&hooks));
                findings.note("counting", Health::Warn, trust::counting(&hooks));
                let has_checks = settings.is_some_and(|it| !it.required_checks().is_empty());
                findings.note(
                    "checks at stop",
                    if has_checks {
                        Health::Fail
                    } else {
                        Health::Warn
                    },
                    trust::checks_at_stop(&hooks),
                );
                findings.note(WORKTREES, Health::Warn, reach::worktrees(self.site, &hooks));
            }
        }
        for command in hooks
            .iter()
            .map(|hook| &hook.command)
            .filter(|command| !hooks_file::runs_checks(command))
            .collect::<BTreeSet<_>>()
        {
            findings.note("enforcement", Health::Fail, (trials.enforcement)(command));
        }
        let server = Server::of_hcx(self.cwd);
        findings.note(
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
                Server::Http(endpoint) => (trials.same_server)(endpoint, &self.site.project),
            };
            findings.note("same ledger", Health::Fail, outcome);
        }
        if let Some(outcome) = reach::shared_server(&self.site.codex_home) {
            findings.note("shared server", Health::Fail, outcome);
        }
        findings.note("installs", Health::Warn, self.installs(&hooks));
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
        findings.note("skills", Health::Warn, skills);
        findings.note("thread limit", Health::Warn, thread_limit(&config));
        if let Some(settings) = settings {
            findings.note("profiles", Health::Fail, self.profiles(settings));
            let catalogue = codex.catalogue()?;
            findings.note("models", Health::Fail, models(settings, &catalogue));
            findings.note(
                "newer models",
                Health::Warn,
                successors(settings, &catalogue),
            );
            if let Some(outcome) = prices(settings, &config, &catalogue) {
                findings.note("prices", Health::Warn, outcome);
            }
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
                "Start `codex` here, and accept when it asks. Then run this again.",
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
        let theirs = self.hook_program(hook, &["--version"])?;
        let ours = concat!("hcx ", env!("CARGO_PKG_VERSION"));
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
        let names: Vec<_> = profiles(settings)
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

pub fn stdout_of(command: &mut Command) -> Result<String> {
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
