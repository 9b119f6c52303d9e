//! The operator's commands for missions.

use crate::cli::spending::limit_flags::LimitFlags;
use crate::cli::terminal::output::{Output, excerpt, spending, table};
use crate::cli::terminal::shell::ask;
use crate::domain::text::{join, printable, some_of};
use crate::domain::{MissionId, Result};
use crate::features::missions::control::{List, MissionRow, SetBudget, SetPaused};
use crate::features::missions::direct::{Close, Ending};

#[derive(clap::Subcommand)]
pub enum Mission {
    /// List the latest missions
    List {
        /// How many to list at most
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: u32,
    },
    /// Show or change a mission's limits; `none` clears one
    Budget {
        /// The mission, such as m1 [default: the open mission, or else the latest]
        mission: Option<MissionId>,
        #[command(flatten)]
        limits: LimitFlags,
    },
    /// Deny its agents' tool calls and stop its clock, keeping all work
    Pause {
        /// The mission, such as m1 [default: the open mission, or else the latest]
        mission: Option<MissionId>,
    },
    /// Let a paused mission carry on
    Resume {
        /// The mission, such as m1 [default: the open mission, or else the latest]
        mission: Option<MissionId>,
    },
    /// Close a mission as completed, whatever its checks say
    Close {
        /// The mission, such as m1 [default: the open mission, or else the latest]
        mission: Option<MissionId>,
        /// Even though tasks have failed
        #[arg(long)]
        accept_failed: bool,
    },
    /// End a mission, and cancel its open tasks
    Cancel {
        /// The mission, such as m1 [default: the open mission, or else the latest]
        mission: Option<MissionId>,
    },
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
            Self::Close {
                mission,
                accept_failed,
            } => return close(output, mission, Ending::Completed, accept_failed),
            Self::Cancel { mission } => return close(output, mission, Ending::Cancelled, false),
        };
        output.show(&reply, || draw(&[row]))
    }
}

fn close(
    output: &Output,
    mission_id: Option<MissionId>,
    outcome: Ending,
    accept_failed: bool,
) -> Result<()> {
    let (closed, reply) = ask(&Close {
        mission_id,
        outcome,
        accept_failed: accept_failed.then_some(true),
    })?;
    output.show(&reply, || {
        let mut text = format!("{} is {}.", closed.mission.mission_id, closed.mission.state);
        if let Some(files) = &closed.unowned {
            let paths = [&files.added, &files.changed, &files.deleted]
                .into_iter()
                .flatten()
                .flatten();
            text += &printable(&format!(
                " Changed by no accepted task: {}.",
                some_of(paths)
            ));
        }
        text
    })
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
