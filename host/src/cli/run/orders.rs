//! What a run has been told to do: its flags, over those of the run that it resumes.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::flags::Run;
use crate::cli::terminal::ids;
use crate::cli::terminal::shell::{ask, read_text};
use crate::client::Client;
use crate::config::{Check, Home, RunSettings};
use crate::domain::{BudgetPatch, Code, Measure, Result, SessionId, ThreadId};
use crate::features::sessions::views;
use crate::hosts;
use crate::os::files;

const MAX_PROMPT_BYTES: u64 = 1 << 20;
/// How many of the latest sessions are searched for a run to resume.
const SEARCHED: u32 = 200;
pub const CARRY_ON: &str = "Carry on.";

/// What is stored of it lets a resume keep the cap.
#[derive(Default, Serialize, Deserialize)]
pub struct Orders {
    pub settings: RunSettings,
    pub seconds: Option<u32>,
    #[serde(skip)]
    pub host: crate::domain::HostId,
    pub flags: Vec<String>,
    /// For a resume, the private copy that the session works in.
    #[serde(skip)]
    pub copy: Option<PathBuf>,
    #[serde(skip)]
    pub prompt: String,
    #[serde(skip)]
    pub thread: Option<ThreadId>,
}

fn file(home: &Home, thread: &ThreadId) -> PathBuf {
    home.thread_record(thread).with_extension("run")
}

impl Orders {
    pub fn of(run: &Run, client: &Client) -> Result<Self> {
        if run.isolate && run.resume.is_some() {
            return Code::InvalidArgument.refuse(
                "A session is resumed where it has worked.",
                "Leave --isolate out.",
            );
        }
        if let Some(report) = run.report.as_deref().filter(|file| {
            file.is_dir() || !Path::new(".").join(file).parent().is_some_and(Path::is_dir)
        }) {
            return Code::InvalidArgument.refuse(
                format!("The report cannot be written to {}.", report.display()),
                "Name a file in a folder that exists.",
            );
        }

        // In `--resume "Try again"`, the word after the flag is the prompt.
        let named = run.resume.clone().flatten();
        let (session, prompt) = match named.as_deref().map(ids::parse::<SessionId>) {
            Some(Ok(id)) => (Some(id), run.prompt.as_deref()),
            Some(Err(_)) if run.prompt.is_none() => (None, named.as_deref()),
            Some(Err(cause)) => {
                return Code::InvalidArgument
                    .refuse(format!("--resume: {cause}."), "`hcx sessions` lists them.");
            }
            None => (None, run.prompt.as_deref()),
        };
        let mut orders = if run.resume.is_some() {
            Self::resumed(session, client)?
        } else {
            Self::default()
        };
        if run.resume.is_none() {
            orders.host = run.host.unwrap_or(hosts::installed()[0].id());
        }
        if let Some(flag) = hosts::of(orders.host).escaping_flag(&run.flags) {
            return Code::InvalidArgument.refuse(
                format!(
                    "{flag} would take the agent out of its sandbox, its folder or hcx's sight."
                ),
                "Leave it out.",
            );
        }
        orders.prompt = match prompt {
            None if run.resume.is_some() => CARRY_ON.into(),
            None if std::io::stdin().is_terminal() => String::new(),
            None | Some("-") => read_text("-".as_ref(), MAX_PROMPT_BYTES)?,
            Some(text) => text.into(),
        };
        if orders.prompt.trim().is_empty() {
            return Code::InvalidArgument.refuse(
                "There is no prompt.",
                "Give it as an argument, or on stdin.",
            );
        }

        let given = [
            (Measure::CostUsd, run.cost_usd),
            (Measure::Tokens, run.tokens),
        ]
        .into_iter()
        .filter_map(|(measure, amount)| Some((measure, Some(amount?))));
        let given = BudgetPatch::try_from(BTreeMap::from_iter(given)).map_err(|rule| {
            Code::InvalidArgument.error(format!("{rule}."), "Correct that flag.")
        })?;
        orders.settings.limits.overlay(given);
        let project = &client.machine.project;
        let folder = crate::domain::ProjectPath::within(&project.root, &project.cwd)
            .filter(|_| project.cwd != project.root);
        for command in &run.check {
            if command.trim().is_empty() {
                return Code::InvalidArgument.refuse(
                    "A --check is empty, and would always pass.",
                    "Give a command.",
                );
            }
            let check = Check {
                run: vec!["sh".into(), "-c".into(), command.clone()],
                cwd: folder.clone(),
                ..Check::default()
            };
            orders.settings.checks.insert(format!("`{command}`"), check);
        }
        orders.seconds = run.time.or(orders.seconds);
        if !run.flags.is_empty() {
            orders.flags.clone_from(&run.flags);
        }
        Ok(orders)
    }

    fn resumed(named: Option<SessionId>, client: &Client) -> Result<Self> {
        let (home, root) = (
            &client.machine.environment.home,
            &client.machine.project.root,
        );
        let copy_of = |session: &views::SessionRow| {
            session
                .worktree
                .clone()
                .map(PathBuf::from)
                .filter(|it| crate::domain::around_copy(it) == Some(root))
        };
        let is_here = |session: &views::SessionRow| {
            session.worktree.as_deref().map(Path::new) == Some(root) || copy_of(session).is_some()
        };
        let session = match named {
            Some(session_id) => ask(&views::Show { session_id })?.0.session,
            None => {
                let mut latest = ask(&views::List { limit: SEARCHED })?
                    .0
                    .sessions
                    .into_iter();
                latest
                    .find(|it| is_here(it) && file(home, &it.thread).exists())
                    .ok_or_else(|| {
                        Code::NotFound.error(
                            "There is no run to resume here.",
                            "Name a session from `hcx sessions`, or leave --resume out.",
                        )
                    })?
            }
        };
        if !is_here(&session) {
            return Code::InvalidArgument.refuse(
                format!("{} worked in another folder.", session.id),
                format!("Run this in {}.", session.worktree.unwrap_or_default()),
            );
        }
        if copy_of(&session).is_some_and(|copy| !copy.exists()) {
            return Code::InvalidArgument.refuse(
                format!("{} worked in a private copy, which is gone.", session.id),
                "Start a new run.",
            );
        }
        let stored = files::read_json(&file(home, &session.thread))?;
        Ok(Self {
            copy: copy_of(&session),
            host: session.host,
            thread: Some(session.thread),
            ..stored.unwrap_or_default()
        })
    }

    pub fn store(&self, home: &Home, thread: &ThreadId) -> Result<()> {
        files::store(&file(home, thread), serde_json::to_vec(self)?)
    }
}
