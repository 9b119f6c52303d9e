//! `hcx usage`: where the tokens went.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::budget::{draw_quota, seconds};
use crate::cli::sessions::{local, show};
use crate::cli::terminal::ids;
use crate::cli::terminal::output::{Output, dollars, table};
use crate::cli::terminal::shell::{ask, client_despite_broken_settings};
use crate::domain::text::printable;
use crate::domain::{Code, Error, Result, Timestamp, WorkId};
use crate::engine::reply::without_nulls;
use crate::features::limits::usage;
use crate::features::limits::usage::Share;
use crate::maintenance::sessions;
use crate::maintenance::sessions::{Figures, History, Report};
use crate::os::clock;

const ROWS_PER_GROUP: usize = 10;
const NO_PRICES: &str = "A cost is unknown where hcx's settings have no [prices] for the model.\n";

#[derive(clap::Args)]
pub struct Usage {
    /// A session, a mission, or one of its tasks [default: the latest work here]
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: Option<WorkId>,
    /// Only this one turn of the session
    #[arg(long, value_name = "N", conflicts_with = "sessions")]
    turn: Option<u32>,
    /// Read Codex's own transcripts, and show all sessions, with or without a mission
    #[arg(long, conflicts_with = "id")]
    sessions: bool,
    /// Only this far back, such as 12h or 7d
    #[arg(long, value_name = "TIME", requires = "sessions", value_parser = seconds)]
    since: Option<u32>,
}

impl Usage {
    pub fn run(self, output: &Output) -> Result<()> {
        if self.sessions {
            return show_sessions(self.since, output);
        }
        let id = local::or_latest(self.id, false)?;
        if let Some(WorkId::Session(id)) = id {
            return show::usage(id, self.turn, output);
        }
        let (usage, reply) = ask(&usage::Usage {
            mission_id: ids::mission_of(ids::planned(id, self.turn)?)?,
        })
        .map_err(|error| match error.code {
            Code::NotFound if id.is_none() => Error {
                hint: "`hcx usage --sessions` shows all sessions, with or without one.".into(),
                ..error
            },
            _ => error,
        })?;
        let row = |label: &str, it: &Share| {
            let cost = it.cost_usd.map_or("unknown".into(), dollars);
            format!(
                "{label}\t{}\t{}\t{}\t{}\t{cost}",
                printable(&it.name),
                it.tokens,
                it.cached_tokens,
                it.tool_calls
            )
        };
        let groups = [
            ("task", &usage.by_task),
            ("role", &usage.by_role),
            ("model", &usage.by_model),
        ];
        let rows = groups
            .iter()
            .flat_map(|(label, shares)| shares.iter().map(|share| row(label, share)));
        let mut text = table(
            "BY\tNAME\tTOKENS\tCACHED\tTOOL CALLS\tCOST",
            rows.chain([row(&usage.mission_id.to_string(), &usage.total)]),
        );
        if usage.total.cost_usd.is_none() {
            text += NO_PRICES;
        }
        if !usage.metered {
            text += "Hooks were off, so this is only what the agents reported.\n";
        }
        output.show(&reply, || text)
    }
}

fn show_sessions(since_seconds: Option<u32>, output: &Output) -> Result<()> {
    let machine = client_despite_broken_settings()?.machine;
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    if let Ok(style) =
        ProgressStyle::with_template("Reading transcripts {bar:30} {bytes}/{total_bytes}")
    {
        bar.set_style(style);
    }
    let history = History::read(&machine.environment.home, |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })?;
    drop(bar);
    let since = since_seconds.map(|seconds| Timestamp(clock::now().0 - i64::from(seconds) * 1000));
    let mut report = history.report(since, &machine.settings.prices);
    for row in &mut report.quota {
        row.limit_percent = machine
            .settings
            .session_limits
            .quota
            .get(&row.window)
            .copied();
    }
    output.show(&without_nulls(json!(report)), || draw_sessions(&report))
}

fn draw_sessions(report: &Report) -> String {
    if report.transcripts == 0 {
        return "Codex has no transcripts here yet. If its home is elsewhere, set CODEX_HOME."
            .into();
    }
    let row = |label: &str, name: &str, it: &Figures, within: &str| {
        let cost = it.cost_usd.map_or("unknown".into(), dollars);
        format!(
            "{label}\t{}\t{}\t{}\t{}\t{cost}\t{}",
            printable(name),
            it.tokens,
            it.cached_tokens,
            it.responses,
            printable(within)
        )
    };
    let latest_days = &report.by_day[report.by_day.len().saturating_sub(ROWS_PER_GROUP)..];
    let groups: [(&str, &[sessions::Share], usize); 5] = [
        ("day", latest_days, report.by_day.len()),
        ("project", &report.by_project, report.by_project.len()),
        ("session", &report.by_session, report.by_session.len()),
        ("sub-agent", &report.by_subagent, report.by_subagent.len()),
        ("model", &report.by_model, report.by_model.len()),
    ];
    let mut rows = Vec::new();
    for (label, shares, count) in groups {
        for share in shares.iter().take(ROWS_PER_GROUP) {
            rows.push(row(
                label,
                &share.name,
                &share.figures,
                share.within.as_deref().unwrap_or_default(),
            ));
        }
        if count > ROWS_PER_GROUP {
            rows.push(format!(
                "{label}\t({} more in --json)\t\t\t\t\t",
                count - ROWS_PER_GROUP
            ));
        }
    }
    let span = report
        .since
        .as_ref()
        .map_or("all time".into(), |since| format!("since {since}"));
    rows.push(row("total", &span, &report.total, ""));
    let mut text = table("BY\tNAME\tTOKENS\tCACHED\tRESPONSES\tCOST\tIN", rows);
    if report.total.cost_usd.is_none() {
        text += NO_PRICES;
    }
    if !report.quota.is_empty() {
        text += &format!("\n{}", draw_quota(&report.quota));
    }
    text
}
