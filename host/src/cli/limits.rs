//! `hcx budget` and `hcx release`.

use serde_json::json;

use super::limit_flags::LimitFlags;
use super::output::{Output, YELLOW, excerpt, remark, spending, table};
use super::shell::{Identity, client_despite_broken_settings};
use crate::client::{Client, TypedCall};
use crate::domain::text::printable;
use crate::domain::{HaltAction, Period, Result};
use crate::engine::reply::without_nulls;
use crate::features::limits::holds::{self, Released};
use crate::features::limits::overview::{self, HeldRow, LimitRow, Overview, QuotaRow};

#[derive(clap::Args)]
pub struct Release {
    /// For how long, such as 90s, 30m or 2h; 0 ends a release
    #[arg(long = "for", value_name = "TIME", default_value = "15m", value_parser = seconds)]
    seconds: u32,
}

/// Reads a length of time such as `30m` or `7d`, in seconds. A bare number is in seconds.
pub fn seconds(written: &str) -> Result<u32, &'static str> {
    let written = written.trim().to_lowercase();
    let units = [
        ('s', 1),
        ('m', 60),
        ('h', 3_600),
        ('d', 86_400),
        ('w', 604_800),
    ];
    let (number, unit) = units
        .iter()
        .find_map(|&(suffix, unit)| Some((written.strip_suffix(suffix)?, unit)))
        .unwrap_or((&written, 1));
    number
        .parse::<u32>()
        .ok()
        .and_then(|number| number.checked_mul(unit))
        .ok_or("expected a time such as 90s, 30m, 2h or 7d")
}

impl Release {
    pub fn run(self, output: &Output) -> Result<()> {
        let release = holds::Release {
            seconds: self.seconds,
        };
        let mut replies = on_each_ledger(&release)?;
        let released = replies.iter().map(|it| it.released).sum();
        let it = Released {
            released,
            ..replies.remove(0)
        };
        let reply = json!(it);
        output.show(&reply, || {
            if self.seconds == 0 {
                return "No release is in force. Limits halt threads again.".into();
            }
            format!(
                "Threads released: {}. None is held or interrupted until {}.",
                it.released, it.until
            )
        })
    }
}

/// Runs an operation on the ledger, and in team mode also on the one that keeps the user's own limits.
///
/// The user's own limits must be within their reach when the server is down, or refuses their token. Its error then
/// becomes a warning.
fn on_each_ledger<O: TypedCall>(operation: &O) -> Result<Vec<O::Reply>> {
    let client = client_despite_broken_settings()?;
    let caller = Identity::default().caller()?;
    let mut replies = Vec::new();
    if let Some(personal) = client.personal()? {
        replies.push(personal.ask(caller.clone(), operation)?.0);
    }
    match client.ask(caller, operation) {
        Ok((reply, _)) => replies.push(reply),
        Err(error) if replies.is_empty() => return Err(error),
        Err(error) => remark(
            YELLOW,
            "warning",
            &format!("This covers only your own limits. {error}"),
        ),
    }
    Ok(replies)
}

#[derive(clap::Args)]
pub struct Budget {
    #[command(subcommand)]
    raise: Option<Raise>,
}

#[derive(clap::Subcommand)]
enum Raise {
    /// Change the limits of one session; `none` clears one
    Session {
        /// The start or the end of its id [default: this project's stopped session, or else its latest]
        id: Option<String>,
        #[command(flatten)]
        limits: LimitFlags,
    },
    /// Change the limits of today; `none` clears one
    Day {
        /// On a team's server, whose day [default: your own]
        #[arg(value_name = "TOKEN")]
        id: Option<String>,
        #[command(flatten)]
        limits: LimitFlags,
    },
}

impl Budget {
    pub fn run(self, output: &Output) -> Result<()> {
        let (period, id, limits) = match self.raise {
            None => return list(output),
            Some(Raise::Session { id, limits }) => (Period::Session, id, limits),
            Some(Raise::Day { id, limits }) => (Period::Day, id, limits),
        };
        let client = client_despite_broken_settings()?;
        let names_a_token = period == Period::Day && id.is_some();
        let is_own = |personal: &Client| {
            !names_a_token
                && !personal
                    .machine
                    .settings
                    .session_limits
                    .of(period)
                    .is_unlimited()
        };
        let client = client.personal()?.filter(is_own).unwrap_or(client);
        let raise = overview::Raise {
            period,
            id,
            budget: limits.patch()?,
        };
        let (row, reply) = client.ask(Identity::default().caller()?, &raise)?;
        output.show(&reply, || draw_limits(&[row]))
    }
}

const NO_LIMITS: &str = "No limit is set. Add one under [budget] in hcx's settings, such as session = { tokens = \"2M\" }.\n";

fn list(output: &Output) -> Result<()> {
    let mut all = Overview::default();
    for part in on_each_ledger(&overview::List {})? {
        all.limits.extend(part.limits);
        all.quota.extend(part.quota);
        all.held.extend(part.held);
        all.released_until = all.released_until.or(part.released_until);
    }
    output.show(&without_nulls(json!(all)), || {
        let mut sections = Vec::new();
        if !all.limits.is_empty() {
            sections.push(draw_limits(&all.limits));
        }
        if !all.quota.is_empty() {
            sections.push(draw_quota(&all.quota));
        }
        if sections.is_empty() {
            sections.push(NO_LIMITS.into());
        }
        if !all.held.is_empty() {
            sections.push(draw_held(&all.held));
        }
        sections.extend(
            all.released_until
                .iter()
                .map(|until| format!("`hcx release` is in force until {until}.\n")),
        );
        sections.join("\n")
    })
}

fn draw_limits(limits: &[LimitRow]) -> String {
    let rows = limits.iter().map(|it| {
        format!(
            "{}\t{}\t{}\t{}",
            printable(&it.kind),
            printable(it.id.as_deref().unwrap_or("each session")),
            spending(&it.used, &it.limit),
            excerpt(it.scope.as_deref().unwrap_or_default(), 60)
        )
    });
    table("LIMIT\tOF\tUSED\tPROJECT", rows)
}

pub fn draw_quota(windows: &[QuotaRow]) -> String {
    let rows = windows.iter().map(|it| {
        let used = it
            .used_percent
            .map_or("unknown".into(), |percent| format!("{percent}%"));
        let limit = it
            .limit_percent
            .map_or("none".into(), |percent| format!("{percent}%"));
        format!(
            "{}\t{used}\t{limit}\t{}",
            it.window,
            printable(it.resets_at.as_deref().unwrap_or("-"))
        )
    });
    table("QUOTA\tUSED\tLIMIT\tRESETS", rows)
}

fn draw_held(held: &[HeldRow]) -> String {
    let rows = held.iter().map(|it| {
        let state = match it.action {
            HaltAction::Hold => "held",
            HaltAction::Interrupt => "interrupted",
        };
        let task = it.task_id.map_or("-".into(), |id| id.to_string());
        format!(
            "{}\t{task}\t{state}\t{}\t{}",
            printable(&it.name),
            printable(&it.since),
            excerpt(&it.reason, 120)
        )
    });
    table("THREAD\tTASK\tSTATE\tSINCE\tWHY", rows)
        + "Raise the limit with `hcx budget session|day` or `hcx mission budget`, or run `hcx release`.\n"
}
