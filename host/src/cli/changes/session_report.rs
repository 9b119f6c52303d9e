//! A session as Markdown, for a pull request.

use serde::Serialize;

use super::diff::session_changes;
use crate::cli::sessions::list::draw_spent;
use crate::cli::sessions::local::Local;
use crate::cli::terminal::figures::plural;
use crate::cli::terminal::markdown::{self, bullets, code, plain, table};
use crate::cli::terminal::output::with_progress;
use crate::cli::terminal::shell::ask;
use crate::client::checks::verdicts::Verdicts;
use crate::client::history::History;
use crate::conventions::SETTINGS_FILE;
use crate::domain::text::{clip, some_of};
use crate::domain::{CheckOutcome, Digest, Result, SessionId};
use crate::features::evidence::diff::FileRow;
use crate::features::evidence::run_checks;
use crate::features::sessions::views::Figures;

const MAX_PROMPT_BYTES: usize = 600;
const MAX_FILES_SHOWN: usize = 100;

#[derive(Serialize)]
pub struct SessionReport {
    pub session_id: SessionId,
    pub turns: u32,
    /// The prompts, less those of turns that were undone.
    pub asked: Vec<String>,
    pub files: Vec<FileRow>,
    /// What was found on the final files.
    pub checks: Vec<CheckOutcome>,
    /// The checks that have not run on the final files.
    pub unproven: Vec<String>,
    /// In Markdown.
    pub open_points: Vec<String>,
    #[serde(flatten)]
    pub spent: Figures,
}

impl SessionReport {
    pub fn of(session_id: SessionId, turn: Option<u32>) -> Result<Self> {
        Self::with_checks(session_id, turn, None)
    }

    /// `found` stands in for what is on record of the checks: their outcomes, and the names of those that have none.
    pub fn with_checks(
        session_id: SessionId,
        turn: Option<u32>,
        found: Option<(Vec<CheckOutcome>, Vec<String>)>,
    ) -> Result<Self> {
        let local = Local::of(session_id)?;
        let only = turn.map(|number| local.row(number)).transpose()?;
        let rows = only.map_or(local.story.turns.iter().collect(), |row| vec![row]);
        let is_undone = |turn| {
            local.undone.has_visited(turn)
                && local
                    .history
                    .iter()
                    .all(|it| local.undone.count(&it.store, [turn]) == Ok(0))
        };
        let standing = rows
            .iter()
            .filter(|row| only.is_some() || !local.turn(row).is_some_and(is_undone));
        let mut report = Self {
            session_id,
            turns: rows.len() as u32,
            asked: standing
                .filter_map(|row| row.prompt.as_deref())
                .map(|text| clip(text, MAX_PROMPT_BYTES))
                .collect(),
            files: vec![],
            checks: vec![],
            unproven: vec![],
            open_points: vec![],
            spent: only.map_or(local.story.session.spent, |row| row.spent),
        };
        match session_changes(&local, turn, &[]) {
            Ok((tree, _)) => report.files = tree.files,
            Err(error) => report.open_points.push(format!(
                "The changed files are not known. {}",
                plain(&error.message)
            )),
        }
        let verdict = only.map_or(local.story.session.verdict.as_ref(), |row| {
            row.verdict.as_ref()
        });
        let tree = match (only, &local.history) {
            (Some(row), _) => local.turn(row).map(|turn| turn.trees.1),
            (None, Some(history)) => final_tree(&local, history)?,
            (None, None) => None,
        };
        for (name, check) in ask(&run_checks::List { name: None })?.0.checks {
            let past = local
                .history
                .as_ref()
                .map(|it| Verdicts::of(&it.home, &it.store.root).past(check.identity()))
                .transpose()?;
            let recorded = verdict
                .filter(|it| Some(it.tree) == tree)
                .and_then(|it| it.checks.iter().find(|it| it.name == name).cloned());
            match past
                .zip(tree)
                .and_then(|(past, tree)| Some(past.on(tree)?.outcome(&name)))
                .or(recorded)
            {
                Some(outcome) => report.checks.push(outcome),
                None if report.files.is_empty() && tree.is_some()
                    || !check.is_concerned_by(report.files.iter().map(|it| &it.path)) => {}
                None => report.unproven.push(name),
            }
        }
        if let Some(found) = found {
            (report.checks, report.unproven) = found;
        }
        let objection = verdict
            .filter(|_| !report.files.is_empty())
            .and_then(|it| it.objection.as_deref());
        report
            .open_points
            .extend(objection.map(|it| format!("{} That has not been accepted.", plain(it))));
        report.open_points.extend(
            local
                .story
                .session
                .is_running
                .then(|| "The session is still at work.".into()),
        );
        report.note_open_points();
        Ok(report)
    }

    fn note_open_points(&mut self) {
        let points = &mut self.open_points;
        for check in &self.checks {
            points.extend((!check.passed).then(|| format!("Check {} fails.", plain(&check.name))));
            points.extend(check.notice_of_fewer_tests().as_deref().map(plain));
        }
        points.extend(
            self.unproven
                .iter()
                .map(|name| format!("Check {} has not run on the final files.", plain(name))),
        );
        if self
            .files
            .iter()
            .any(|file| file.path.as_str() == SETTINGS_FILE)
        {
            points.push(
                "hcx's settings, which define the checks, changed during the session.".into(),
            );
        }
        let uncertain = some_of(
            self.files
                .iter()
                .filter(|file| file.uncertain)
                .map(|file| code(&file.path)),
        );
        points.extend(
            (!uncertain.is_empty()).then(|| format!("Someone else may have edited {uncertain}.")),
        );
    }

    pub fn markdown(&self) -> String {
        let file = |it: &FileRow| {
            [
                code(&it.path),
                it.kind.to_string(),
                it.lines
                    .map(|(added, removed)| format!("+{added} -{removed}"))
                    .unwrap_or_default(),
            ]
        };
        let mut files = table(
            ["File", "Change", "Lines"],
            self.files.iter().take(MAX_FILES_SHOWN).map(file),
        );
        files.extend(
            (self.files.len() > MAX_FILES_SHOWN)
                .then(|| format!("\nAnd {} more.", self.files.len() - MAX_FILES_SHOWN)),
        );
        let check = |it: &CheckOutcome| {
            let tests = it
                .tests
                .map(|count| format!(" ({})", plural(count, "test")))
                .unwrap_or_default();
            format!(
                "{} {} on the final files{tests}.",
                plain(&it.name),
                if it.passed { "passed" } else { "failed" }
            )
        };
        let checks = if self.checks.is_empty() {
            "The work is unchecked.".into()
        } else {
            bullets(self.checks.iter().map(check))
        };
        let asked = if self.asked.is_empty() {
            "No prompt was kept.".into()
        } else {
            bullets(self.asked.iter().map(|it| plain(it)))
        };
        markdown::sections([
            ("Asked", asked),
            ("Files", files),
            ("Checks", checks),
            ("Open points", bullets(self.open_points.clone())),
            (
                "Cost",
                format!(
                    "{}, in {}.",
                    draw_spent(self.spent),
                    plural(self.turns, "turn")
                ),
            ),
        ])
    }
}

/// The worktree as it is now, unless another session has worked in it since. Then it is as this one left it.
fn final_tree(local: &Local, history: &History) -> Result<Option<Digest>> {
    let Some(last) = local.turns.last() else {
        return Ok(history.store.exist().then(Digest::default));
    };
    let is_overtaken = history
        .turns(None)?
        .iter()
        .any(|turn| turn.key > last.key && turn.has_worked());
    let now = (!is_overtaken)
        .then(|| {
            with_progress("Looking at the worktree", || {
                history.refresh(crate::client::history::COMMAND_TIME).ok()
            })
        })
        .flatten();
    Ok(Some(now.map_or(last.trees.1, |it| it.taken.tree())))
}
