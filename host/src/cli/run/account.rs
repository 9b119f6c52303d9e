//! How a run ended: for the terminal, for programs and for a pull request.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use crate::cli::changes::session_report::SessionReport;
use crate::cli::sessions::list::draw_spent;
use crate::cli::terminal::markdown::{self, plain};
use crate::cli::terminal::output::{Output, table};
use crate::domain::text::{join, paragraph, printable, some_of};
use crate::domain::{Error, Result, SessionId, secrets};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Done,
    Error,
    Interrupted,
    BadArguments,
    CheckFails,
    Stopped,
    NeedsPerson,
}

impl Outcome {
    fn exit_status(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Error | Self::Interrupted => 1,
            Self::BadArguments => 2,
            Self::CheckFails => 3,
            Self::Stopped => 4,
            Self::NeedsPerson => 5,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Account {
    pub outcome: Outcome,
    reason: Option<String>,
    pub next_step: Option<String>,
    pub answer: Option<String>,
    /// Whether its changes have been taken back.
    pub undone: bool,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub session_id: Option<SessionId>,
    #[serde(flatten)]
    pub session: Option<SessionReport>,
}

impl Account {
    pub fn end(&mut self, outcome: Outcome, why: Error) {
        (self.outcome, self.reason, self.next_step) = (
            outcome,
            Some(secrets::redacted(why.message.trim())),
            Some(why.hint),
        );
    }

    /// `passed`, `failed` or `unchecked`.
    fn verdict(&self) -> &'static str {
        match &self.session {
            Some(it) if it.checks.iter().any(|check| !check.passed) => "failed",
            Some(it) if !it.checks.is_empty() && it.unproven.is_empty() => "passed",
            _ => "unchecked",
        }
    }

    fn headline(&self) -> String {
        let done = if self.verdict() == "passed" {
            "Done, and every check passes."
        } else {
            "Done, but unchecked."
        };
        let undone = self
            .undone
            .then(|| "Its changes were undone, and `hcx redo` puts them back.".to_owned());
        let parts = [self.reason.clone().unwrap_or(done.into())]
            .into_iter()
            .chain(undone)
            .chain(self.notes.clone());
        parts.collect::<Vec<_>>().join(" ")
    }

    fn markdown(&self) -> String {
        let answer = self.answer.iter().flat_map(|text| {
            secrets::redacted(text)
                .lines()
                .map(|line| format!("> {}\n", plain(line)))
                .collect::<Vec<_>>()
        });
        let own = markdown::sections([
            ("Outcome", plain(&self.headline())),
            ("Answer", answer.collect()),
        ]);
        self.session
            .iter()
            .fold(own, |own, session| format!("{own}\n{}", session.markdown()))
    }

    fn summary(&self) -> String {
        let rows = self.session.iter().flat_map(|it| {
            let files = if it.files.is_empty() {
                "none changed".into()
            } else {
                some_of(it.files.iter().map(|file| &file.path))
            };
            let ran = it.checks.iter().map(|check| {
                format!(
                    "{} {}",
                    check.name,
                    if check.passed { "passed" } else { "FAILED" }
                )
            });
            let checks = Some(join(
                ran.chain(it.unproven.iter().map(|name| format!("{name} not run"))),
            ))
            .filter(|all| !all.is_empty());
            [
                ("session", it.session_id.to_string()),
                ("files", files),
                ("checks", checks.unwrap_or("unchecked".into())),
                ("cost", draw_spent(it.spent)),
            ]
        });
        let rows = table(
            "",
            rows.map(|(name, value)| format!("  {name}\t{}", printable(&value))),
        );
        let next_step = self
            .next_step
            .iter()
            .map(|step| format!(" {step}"))
            .collect::<String>();
        format!(
            "hcx: {}\n{rows}",
            printable(&(self.headline() + &next_step))
        )
    }

    /// A closed stdout changes neither the report nor the exit status.
    pub fn deliver(self, report: Option<&Path>, output: &Output) -> Result<ExitCode> {
        let status = self.outcome.exit_status();
        let written = report
            .filter(|_| self.outcome != Outcome::BadArguments)
            .map(|file| {
                std::fs::write(file, self.markdown()).map_err(|cause| Error::storage(file, cause))
            });
        let mut reply = json!(self);
        (reply["exit_status"], reply["verdict"]) = (status.into(), self.verdict().into());
        _ = output.show(&reply, || {
            self.answer
                .iter()
                .map(|text| paragraph(text.trim_end()) + "\n")
                .collect()
        });
        _ = std::io::stderr().write_all(self.summary().as_bytes());
        written.transpose().map(|_| status.into())
    }
}
