//! Groups and prices the summaries of transcripts.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Serialize;

use super::History;
use crate::config::{Project, SessionLimits};
use crate::domain::text::clip;
use crate::domain::{PRICE_LIST, Quota, Spending, Timestamp, secrets};
use crate::features::limits::overview::QuotaRow;
use crate::hosts::history::{PERIOD_MS, Period, Thread};
use crate::os::clock;

const UNKNOWN: &str = "unknown";
const MAX_PROMPT_BYTES: usize = 300;
/// Ends the search for a thread's root, should damaged files name each other as parents.
const MAX_DEPTH: usize = 64;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub total: Figures,
    /// The same again, under the name that a mission's and a session's have.
    #[serde(rename = "total")]
    again: Figures,
    /// The date and the source of the prices that come with hcx.
    pub prices: String,
    /// Whether any of it was on a subscription, where nobody pays these dollars.
    pub has_subscription: bool,
    pub since: Option<String>,
    /// Oldest first. The other lists have the dearest first.
    pub by_day: Vec<Share>,
    pub by_project: Vec<Share>,
    pub by_session: Vec<Share>,
    pub by_subagent: Vec<Share>,
    pub by_model: Vec<Share>,
    pub by_host: Vec<Share>,
    /// The windows that have not reset since Codex last reported them.
    pub quota: Vec<QuotaRow>,
    pub transcripts: usize,
    pub bytes_read: u64,
    pub warnings: Vec<String>,
}

impl Report {
    pub const PROMPTS: usize = 10;
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    /// Uncached input and output, as a budget counts them.
    pub tokens: u64,
    pub cached_tokens: u64,
    pub responses: u64,
    pub cost_usd: f64,
    /// Whether a model with no known price is part of it.
    pub is_estimate: bool,
}

#[derive(Serialize)]
pub struct Share {
    pub name: String,
    /// The project of a session, or the session of a sub-agent.
    pub within: Option<String>,
    /// For a session, the program that ran it.
    pub host: Option<crate::domain::HostId>,
    /// The first prompt, for the dearest sessions.
    pub prompt: Option<String>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Default)]
struct Sum {
    spent: Spending,
    responses: u64,
}

impl Sum {
    fn add(&mut self, period: &Period) {
        self.spent.add(period.spent);
        self.responses += period.responses;
    }

    fn figures(&self) -> Figures {
        let Self { spent, responses } = *self;
        Figures {
            tokens: spent.tokens.counted(),
            cached_tokens: spent.tokens.cached_input,
            responses,
            cost_usd: spent.cost() as f64 / 1e6,
            is_estimate: spent.unpriced_tokens() > 0,
        }
    }
}

fn model_of(period: &Period) -> &str {
    period.model.as_deref().unwrap_or(UNKNOWN)
}

/// Sums by name, and by what the name is within.
#[derive(Default)]
struct Groups(BTreeMap<(String, Option<String>), Sum>);

impl Groups {
    fn add(&mut self, name: &str, within: Option<&str>, period: &Period) {
        self.0
            .entry((name.into(), within.map(String::from)))
            .or_default()
            .add(period);
    }

    fn by_name(self) -> Vec<Share> {
        self.0
            .into_iter()
            .map(|((name, within), sum)| Share {
                name,
                within,
                host: None,
                prompt: None,
                figures: sum.figures(),
            })
            .collect()
    }

    fn dearest_first(self) -> Vec<Share> {
        let mut shares = self.by_name();
        shares.sort_by(|a, b| {
            b.figures
                .cost_usd
                .total_cmp(&a.figures.cost_usd)
                .then(b.figures.tokens.cmp(&a.figures.tokens))
        });
        shares
    }
}

impl History {
    /// Read from the transcript each time, so that hcx stores no prompt for this.
    fn first_prompt(&self, session: &str) -> Option<String> {
        let (file, _) = self
            .summaries
            .iter()
            .find(|(_, summary)| summary.thread.id == session)?;
        let (host, path) = self.files.get(file)?;
        Some(clip(
            &secrets::redacted(&host.first_prompt(path)?),
            MAX_PROMPT_BYTES,
        ))
    }

    /// `since` is rounded down to the quarter hour.
    pub fn report(self, since: Option<Timestamp>, limits: &SessionLimits) -> Report {
        let since = since.map(|at| Timestamp(at.0 - at.0.rem_euclid(PERIOD_MS)));
        let threads: HashMap<_, _> = self
            .summaries
            .values()
            .map(|it| (it.thread.id.as_str(), &it.thread))
            .collect();
        let mut projects = HashMap::new();
        let mut quota = Quota::default();
        let mut total = Sum::default();
        let [
            mut days,
            mut by_project,
            mut sessions,
            mut subagents,
            mut models,
            mut hosts,
        ] = <[Groups; 6]>::default();
        let mut host_of = HashMap::new();
        for (file, summary) in &self.summaries {
            quota.merge(&summary.quota);
            let thread = &summary.thread;
            let session = if thread.id.is_empty() {
                file
            } else {
                session_of(thread, &threads)
            };
            let cwd = threads.get(session).unwrap_or(&thread).cwd.as_deref();
            for period in summary
                .periods
                .iter()
                .filter(|period| Some(period.start) >= since)
            {
                let project = projects.entry(cwd).or_insert_with(|| project_of(cwd));
                total.add(period);
                days.add(&clock::local_day(period.start).0, None, period);
                by_project.add(project, None, period);
                sessions.add(session, Some(project), period);
                models.add(model_of(period), None, period);
                if let Some((host, _)) = self.files.get(file) {
                    hosts.add(host.name(), None, period);
                    host_of.insert(session, host.id());
                }
                if session != thread.id && !thread.id.is_empty() {
                    subagents.add(
                        thread.agent_path.as_ref().unwrap_or(&thread.id),
                        Some(session),
                        period,
                    );
                }
            }
        }
        let mut by_session = sessions.dearest_first();
        by_session
            .iter_mut()
            .take(Report::PROMPTS)
            .for_each(|session| session.prompt = self.first_prompt(&session.name));
        by_session
            .iter_mut()
            .for_each(|it| it.host = host_of.get(it.name.as_str()).copied());
        Report {
            by_host: hosts.dearest_first(),
            total: total.figures(),
            again: total.figures(),
            prices: format!("{}, {}", PRICE_LIST.date, PRICE_LIST.source),
            has_subscription: !quota.is_empty(),
            since: since.map(|at| at.to_string()),
            by_day: days.by_name(),
            by_project: by_project.dearest_first(),
            by_session,
            by_subagent: subagents.dearest_first(),
            by_model: models.dearest_first(),
            quota: QuotaRow::all(&quota, &limits.quota, clock::now()),
            transcripts: self.summaries.len(),
            bytes_read: self.bytes_read,
            warnings: self.warnings,
        }
    }
}

fn session_of<'a>(mut thread: &'a Thread, threads: &HashMap<&str, &'a Thread>) -> &'a str {
    for _ in 0..MAX_DEPTH {
        match (&thread.session, &thread.parent) {
            (Some(session), _) => return session,
            (None, Some(parent)) => match threads.get(parent.as_str()) {
                Some(known) => thread = known,
                None => return parent,
            },
            (None, None) => break,
        }
    }
    &thread.id
}

/// A folder that is gone stands for itself.
fn project_of(cwd: Option<&Path>) -> String {
    match cwd.map(|cwd| (cwd, Project::find(cwd))) {
        Some((_, Ok(project))) => project.main_root().display().to_string(),
        Some((cwd, Err(_))) => cwd.display().to_string(),
        None => UNKNOWN.into(),
    }
}
