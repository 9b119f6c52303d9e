//! `hcx usage`: where the tokens went.

use super::history;
use crate::cli::sessions::{local, show};
use crate::cli::terminal::figures::count;
use crate::cli::terminal::ids;
use crate::cli::terminal::output::{Output, cost, table};
use crate::cli::terminal::shell::ask;
use crate::domain::text::printable;
use crate::domain::{Result, Timestamp, WorkId};
use crate::features::limits::usage;
use crate::features::limits::usage::Share;
use crate::features::missions::control;

#[derive(clap::Args)]
pub struct Usage {
    /// A session, a mission, or one of its tasks [default: the open mission, or else the last days]
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: Option<WorkId>,
    /// Only this one turn of the session
    #[arg(long, value_name = "N", conflicts_with = "sessions")]
    turn: Option<u32>,
    /// Break all time down by day, project, session, sub-agent and model
    #[arg(long, conflicts_with = "id")]
    sessions: bool,
    /// From today, yesterday, a date such as 2026-12-24, or this far back, such as 12h or 7d
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["id", "turn"], value_parser = history::since)]
    since: Option<Timestamp>,
}

impl Usage {
    pub fn run(self, output: &Output) -> Result<()> {
        if self.sessions {
            return history::show_sessions(self.since, output);
        }
        if self.since.is_some() || self.id.is_none() && self.turn.is_none() && !has_open_mission()?
        {
            return history::show_days(self.since, output);
        }
        let id = if self.turn.is_some() {
            local::or_latest(self.id, false)?
        } else {
            self.id
        };
        if let Some(WorkId::Session(id)) = id {
            return show::usage(id, self.turn, output);
        }
        let (usage, mut reply) = ask(&usage::Usage {
            mission_id: ids::mission_of(ids::planned(id, self.turn)?)?,
        })?;
        reply["cost_usd"] = usage.total.cost_usd.into();
        let row = |label: &str, it: &Share| {
            format!(
                "{label}\t{}\t{}\t{}\t{}\t{}",
                printable(&it.name),
                count(it.tokens),
                count(it.cached_tokens),
                it.tool_calls,
                cost(it.cost_usd, it.is_estimate)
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
        if usage.total.is_estimate && usage.metered {
            text += history::ESTIMATES;
        }
        if !usage.metered {
            text += "Hooks were off, so this is only what the agents reported.\n";
        }
        output.show(&reply, || text)
    }
}

fn has_open_mission() -> Result<bool> {
    Ok(!ask(&control::InUse {
        since: Timestamp(i64::MAX),
    })?
    .0
    .in_use
    .is_empty())
}
