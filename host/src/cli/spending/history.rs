//! What all sessions have used, by the hosts' own transcripts.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::cli::terminal::figures::{count, from_now};
use crate::cli::terminal::output::{Output, cost, dollars, excerpt, table};
use crate::cli::terminal::shell::{ask, client_despite_broken_settings};
use crate::domain::text::printable;
use crate::domain::time::seconds;
use crate::domain::{Result, Timestamp};
use crate::engine::reply::without_nulls;
use crate::features::limits::overview;
use crate::features::limits::overview::QuotaRow;
use crate::maintenance::sessions::{Figures, History, Report, Share};
use crate::os::clock;

const ROWS_PER_GROUP: usize = 10;
const USUAL_DAYS: u32 = 7;
const DEAREST_SESSIONS: usize = 5;
pub const ESTIMATES: &str =
    "~ marks an estimate: a model with no known price is charged as the dearest of its kind.\n";
const NO_TRANSCRIPTS: &str = "There are no transcripts here yet. If they are elsewhere, set CODEX_HOME or CLAUDE_CONFIG_DIR.";

/// The local midnight that began the day so many days before today.
pub fn days_ago(days: u32) -> Timestamp {
    let today: jiff::civil::Date = clock::local_day(clock::now()).0.parse().unwrap_or_default();
    clock::midnight_before(today.saturating_sub(jiff::Span::new().days(days))).unwrap_or_default()
}

pub fn since(written: &str) -> Result<Timestamp, &'static str> {
    let time = match written.trim().to_lowercase().as_str() {
        "today" => Some(days_ago(0)),
        "yesterday" => Some(days_ago(1)),
        other => other
            .parse()
            .ok()
            .and_then(clock::midnight_before)
            .or_else(|| {
                Some(Timestamp(
                    clock::now().0 - i64::from(seconds(other).ok()?) * 1000,
                ))
            }),
    };
    time.ok_or("expected today, yesterday, a date such as 2026-12-24, or a time such as 12h or 7d")
}

pub fn read(since: Option<Timestamp>) -> Result<Report> {
    let machine = client_despite_broken_settings()?.machine;
    let limits = &machine
        .settings
        .personal
        .as_deref()
        .unwrap_or(&machine.settings)
        .session_limits;
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    if let Ok(style) =
        ProgressStyle::with_template("Reading transcripts {bar:30} {bytes}/{total_bytes}")
    {
        bar.set_style(style);
    }
    let history = History::read(&machine.environment.home, &limits.prices, |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })?;
    Ok(history.report(since, limits))
}

/// Only the hooks follow a thread's calls, so this comes from the ledger. It goes by whole days.
fn wasted_on_loops(since: Timestamp) -> Option<(u64, f64)> {
    let machine = client_despite_broken_settings().ok()?.machine;
    let has_ledger = machine.remote.is_some() || machine.environment.home.ledger.exists();
    let days = has_ledger
        .then(|| ask(&overview::Days { since }).ok())??
        .0
        .days;
    let shares = days.iter().flat_map(|day| &day.shares);
    Some((
        shares.clone().map(|it| it.wasted_tokens).sum(),
        shares.map(|it| it.wasted_micro_usd as f64).sum::<f64>() / 1e6,
    ))
}

fn cells(it: &Figures) -> String {
    format!(
        "{}\t{}\t{}\t{}",
        count(it.tokens),
        count(it.cached_tokens),
        it.responses,
        cost(it.cost_usd, it.is_estimate)
    )
}

/// The daily question: what today and the last days have cost, and how the quota stands.
pub fn show_days(since: Option<Timestamp>, output: &Output) -> Result<()> {
    let since = since.unwrap_or_else(|| days_ago(USUAL_DAYS - 1));
    let report = read(Some(since))?;
    let wasted = wasted_on_loops(since);
    let mut reply = json!(report);
    reply["wasted_on_loops"] =
        json!(wasted.map(|(tokens, usd)| json!({ "tokens": tokens, "cost_usd": usd })));
    output.show(&without_nulls(reply), || {
        if report.transcripts == 0 {
            return NO_TRANSCRIPTS.into();
        }
        let [today, yesterday] = [0, 1].map(|days| clock::local_day(days_ago(days)).0);
        let name = |day: &Share| {
            if day.name == today {
                "today".into()
            } else if day.name == yesterday {
                "yesterday".into()
            } else {
                day.name.clone()
            }
        };
        let idle_today = report
            .by_day
            .iter()
            .all(|day| day.name != today)
            .then(|| format!("today\t{}", cells(&Figures::default())));
        let days = report
            .by_day
            .iter()
            .rev()
            .map(|day| format!("{}\t{}", name(day), cells(&day.figures)));
        let mut text = table(
            "DAY\tTOKENS\tCACHED\tRESPONSES\tCOST",
            idle_today
                .into_iter()
                .chain(days)
                .chain([format!("total\t{}", cells(&report.total))]),
        );
        let session = |it: &Share| {
            let project = it
                .within
                .as_deref()
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or_default();
            format!(
                "{}\t{}\t{}\t{}",
                cost(it.figures.cost_usd, it.figures.is_estimate),
                count(it.figures.tokens),
                excerpt(project, 30),
                excerpt(it.prompt.as_ref().unwrap_or(&it.name), 70)
            )
        };
        if !report.by_session.is_empty() {
            text += &format!(
                "\n{}",
                table(
                    "COST\tTOKENS\tPROJECT\tDEAREST SESSIONS",
                    report.by_session.iter().take(DEAREST_SESSIONS).map(session)
                )
            );
        }
        text.extend(
            wasted
                .filter(|(tokens, _)| *tokens > 0)
                .map(|(tokens, usd)| {
                    format!(
                        "\nWasted on loops: {} tokens, {}.\n",
                        count(tokens),
                        dollars(usd)
                    )
                }),
        );
        text + &draw_end(&report)
    })
}

pub fn show_sessions(since: Option<Timestamp>, output: &Output) -> Result<()> {
    let report = read(since)?;
    output.show(&without_nulls(json!(report)), || draw_sessions(&report))
}

fn draw_sessions(report: &Report) -> String {
    if report.transcripts == 0 {
        return NO_TRANSCRIPTS.into();
    }
    let latest_days = &report.by_day[report.by_day.len().saturating_sub(ROWS_PER_GROUP)..];
    let groups: [(&str, &[Share], usize); 6] = [
        ("host", &report.by_host, report.by_host.len()),
        ("day", latest_days, report.by_day.len()),
        ("project", &report.by_project, report.by_project.len()),
        ("session", &report.by_session, report.by_session.len()),
        ("sub-agent", &report.by_subagent, report.by_subagent.len()),
        ("model", &report.by_model, report.by_model.len()),
    ];
    let mut rows = Vec::new();
    for (label, shares, count) in groups {
        let row = |it: &Share| {
            format!(
                "{label}\t{}\t{}\t{}\t{}\t{}",
                printable(&it.name),
                cells(&it.figures),
                it.host.map(|host| host.to_string()).unwrap_or_default(),
                printable(it.within.as_deref().unwrap_or_default()),
                excerpt(it.prompt.as_deref().unwrap_or_default(), 40)
            )
        };
        rows.extend(shares.iter().take(ROWS_PER_GROUP).map(row));
        if count > ROWS_PER_GROUP {
            rows.push(format!(
                "{label}\t({} more in --json)\t\t\t\t\t\t\t",
                count - ROWS_PER_GROUP
            ));
        }
    }
    let span = report
        .since
        .as_ref()
        .map_or("all time".into(), |since| format!("since {since}"));
    rows.push(format!("total\t{span}\t{}\t\t\t", cells(&report.total)));
    table(
        "BY\tNAME\tTOKENS\tCACHED\tRESPONSES\tCOST\tHOST\tIN\tPROMPT",
        rows,
    ) + &draw_end(report)
}

fn draw_end(report: &Report) -> String {
    let quota = (!report.quota.is_empty()).then(|| format!("\n{}", draw_quota(&report.quota)));
    let notes = [
        (report.total.is_estimate, ESTIMATES),
        (
            report.has_subscription,
            "Dollars are the API's list price, which a subscription does not pay.\n",
        ),
    ];
    let notes: String = notes
        .into_iter()
        .filter_map(|(applies, note)| applies.then_some(note))
        .collect();
    format!("{}\n{notes}", quota.unwrap_or_default())
}

pub fn draw_quota(windows: &[QuotaRow]) -> String {
    let rows = windows.iter().map(|it| {
        let used = it
            .used_percent
            .map_or("unknown".into(), |percent| format!("{percent}%"));
        let limit = it
            .limit_percent
            .map_or("none".into(), |percent| format!("{percent}%"));
        let [resets, runs_out] = [&it.resets_at, &it.runs_out_at]
            .map(|time| time.as_deref().map_or("-".into(), from_now));
        format!(
            "{}\t{used}\t{limit}\t{resets}\t{runs_out}",
            printable(&it.name())
        )
    });
    table("QUOTA\tUSED\tLIMIT\tRESETS\tRUNS OUT", rows)
}
