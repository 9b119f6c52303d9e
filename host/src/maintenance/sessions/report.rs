//! Groups and prices the summaries of transcripts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Serialize;

use super::History;
use crate::config::Project;
use crate::domain::{Price, Quota, Spending, Timestamp};
use crate::features::limits::overview::QuotaRow;
use crate::hosts::history::{PERIOD_MS, Period, Thread};
use crate::os::clock;

const UNKNOWN: &str = "unknown";
/// Ends the search for a thread's root, should damaged files name each other as parents.
const MAX_DEPTH: usize = 64;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub total: Figures,
    pub since: Option<String>,
    /// Oldest first. The other lists have the largest first.
    pub by_day: Vec<Share>,
    pub by_project: Vec<Share>,
    pub by_session: Vec<Share>,
    pub by_subagent: Vec<Share>,
    pub by_model: Vec<Share>,
    /// The windows that have not reset since Codex last reported them.
    pub quota: Vec<QuotaRow>,
    pub transcripts: usize,
    pub bytes_read: u64,
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Figures {
    /// Uncached input and output, as a budget counts them.
    pub tokens: u64,
    pub cached_tokens: u64,
    pub responses: u64,
    /// Absent when some of the tokens have no price.
    pub cost_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct Share {
    pub name: String,
    /// The project of a session, or the session of a sub-agent.
    pub within: Option<String>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// Tokens are kept by model until the end, so that a cost is rounded only once.
#[derive(Default)]
struct Sum<'a> {
    by_model: BTreeMap<&'a str, Spending>,
    responses: u64,
}

impl<'a> Sum<'a> {
    fn add(&mut self, period: &'a Period) {
        self.by_model
            .entry(model_of(period))
            .or_default()
            .add_tokens_of(period.spent);
        self.responses += period.responses;
    }

    fn figures(&self, prices: &BTreeMap<String, Price>) -> Figures {
        let mut all = Spending::default();
        self.by_model
            .values()
            .for_each(|spent| all.add_tokens_of(*spent));
        let mut costs = self
            .by_model
            .iter()
            .map(|(model, spent)| Some(prices.get(*model)?.micro_usd(*spent) as f64));
        Figures {
            tokens: all.tokens.counted(),
            cached_tokens: all.tokens.cached_input,
            responses: self.responses,
            cost_usd: costs
                .try_fold(0.0, |sum, cost| Some(sum + cost?))
                .map(|micro_usd| micro_usd / 1e6),
        }
    }
}

fn model_of(period: &Period) -> &str {
    period.model.as_deref().unwrap_or(UNKNOWN)
}

/// Sums by name, and by what the name is within.
#[derive(Default)]
struct Groups<'a>(BTreeMap<(String, Option<String>), Sum<'a>>);

impl<'a> Groups<'a> {
    fn add(&mut self, name: &str, within: Option<&str>, period: &'a Period) {
        self.0
            .entry((name.into(), within.map(String::from)))
            .or_default()
            .add(period);
    }

    fn by_name(self, prices: &BTreeMap<String, Price>) -> Vec<Share> {
        self.0
            .into_iter()
            .map(|((name, within), sum)| Share {
                name,
                within,
                figures: sum.figures(prices),
            })
            .collect()
    }

    fn largest_first(self, prices: &BTreeMap<String, Price>) -> Vec<Share> {
        let mut shares = self.by_name(prices);
        shares.sort_by_key(|share| Reverse(share.figures.tokens));
        shares
    }
}

impl History {
    /// `since` is rounded down to the quarter hour.
    pub fn report(self, since: Option<Timestamp>, prices: &BTreeMap<String, Price>) -> Report {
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
        ] = <[Groups; 5]>::default();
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
                if session != thread.id && !thread.id.is_empty() {
                    subagents.add(
                        thread.agent_path.as_ref().unwrap_or(&thread.id),
                        Some(session),
                        period,
                    );
                }
            }
        }
        Report {
            total: total.figures(prices),
            since: since.map(|at| at.to_string()),
            by_day: days.by_name(prices),
            by_project: by_project.largest_first(prices),
            by_session: sessions.largest_first(prices),
            by_subagent: subagents.largest_first(prices),
            by_model: models.largest_first(prices),
            quota: quota
                .current(clock::now())
                .map(|window| QuotaRow::of(window, None))
                .collect(),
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
