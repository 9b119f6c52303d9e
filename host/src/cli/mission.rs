//! The operator's commands for missions and their spending.

use super::limit_flags::LimitFlags;
use super::output::{Output, dollars, excerpt, spending, table};
use super::shell::ask;
use crate::domain::text::{join, printable};
use crate::domain::{MissionId, Result};
use crate::features::limits::usage::{self, Share};
use crate::features::missions::control::{List, MissionRow, SetBudget, SetPaused};
use crate::features::missions::directing::{Close, Ending};

#[derive(clap::Subcommand)]
pub enum Mission {
    /// List the latest missions
    List {
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: u32,
    },
    /// Show or change a mission's limits; `none` clears one
    Budget {
        mission: Option<MissionId>,
        #[command(flatten)]
        limits: LimitFlags,
    },
    /// Deny its agents' tool calls and stop its clock, keeping all work
    Pause { mission: Option<MissionId> },
    /// Let a paused mission carry on
    Resume { mission: Option<MissionId> },
    /// End a mission, and cancel its open tasks
    Cancel { mission: Option<MissionId> },
}

impl Mission {
    pub fn run(self, output: &Output) -> Result<()> {
        let (row, reply) = match self {
            Self::List { limit } => {
                let (list, reply) = ask(&List { limit })?;
                return output.show(&reply, || {
                    if list.missions.is_empty() {
                        "No missions yet.".into()
                    } else {
                        draw(&list.missions)
                    }
                });
            }
            Self::Budget { mission, limits } => {
                let budget = limits.patch()?;
                ask(&SetBudget {
                    mission_id: mission,
                    budget,
                })?
            }
            Self::Pause { mission } => ask(&SetPaused {
                mission_id: mission,
                paused: true,
            })?,
            Self::Resume { mission } => ask(&SetPaused {
                mission_id: mission,
                paused: false,
            })?,
            Self::Cancel { mission } => {
                let (closed, reply) = ask(&Close {
                    mission_id: mission,
                    outcome: Ending::Cancelled,
                    accept_failed: None,
                })?;
                return output.show(&reply, || {
                    format!("{} is {}.", closed.mission_id, closed.state)
                });
            }
        };
        output.show(&reply, || draw(&[row]))
    }
}

fn draw(missions: &[MissionRow]) -> String {
    let rows = missions.iter().map(|it| {
        let tasks = Some(join(
            it.counts
                .iter()
                .map(|(state, count)| format!("{count} {state}")),
        ))
        .filter(|text| !text.is_empty());
        let tasks = tasks.unwrap_or("none".into());
        let used = spending(&it.used, &it.limit);
        format!(
            "{}\t{}\t{tasks}\t{used}\t{}",
            it.mission_id,
            it.state,
            excerpt(&it.objective, 60)
        )
    });
    table("MISSION\tSTATE\tTASKS\tUSED\tOBJECTIVE", rows)
}

#[derive(clap::Args)]
pub struct Usage {
    /// [default: the open mission, or else the latest]
    mission: Option<MissionId>,
}

impl Usage {
    pub fn run(self, output: &Output) -> Result<()> {
        let (usage, reply) = ask(&usage::Usage {
            mission_id: self.mission,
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
            text += "A cost is unknown where hcx's settings have no [prices] for the model.\n";
        }
        if !usage.metered {
            text += "Hooks were off, so this is only what the agents reported.\n";
        }
        output.show(&reply, || text)
    }
}
