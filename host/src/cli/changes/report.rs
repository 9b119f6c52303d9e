//! `hcx report`: a mission or a session as Markdown, for a pull request.

use super::diff;
use super::session_report::SessionReport;
use crate::cli::sessions::local;
use crate::cli::terminal::ids;
use crate::cli::terminal::markdown::{self, bullets, code, plain, table};
use crate::cli::terminal::names::Names;
use crate::cli::terminal::output::{Output, spending};
use crate::cli::terminal::shell::ask;
use crate::domain::text::join;
use crate::domain::{AgentId, Result, State, TaskOrMission, WorkId};
use crate::features::evidence::diff::{FileRow, TreeChanges};
use crate::features::missions::report;
use crate::features::missions::report::TaskReport;

#[derive(clap::Args)]
pub struct Report {
    /// A session, a mission, or one of its tasks [default: the latest work here]
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: Option<WorkId>,
    /// Only this one turn of the session
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
}

impl Report {
    pub fn run(self, output: &Output) -> Result<()> {
        let id = local::or_latest(self.id, true)?;
        if let Some(WorkId::Session(id)) = id {
            let report = SessionReport::of(id, self.turn)?;
            return output.show(&serde_json::json!(report), || report.markdown());
        }
        let mission_id = ids::mission_of(ids::planned(id, self.turn)?)?;
        diff::refresh(mission_id.map(TaskOrMission::Mission));
        let (report, reply) = ask(&report::Get { mission_id })?;
        output.show(&reply, || markdown(&report, Names::in_reply(&reply)))
    }
}

fn markdown(report: &report::Report, names: Names) -> String {
    let mission = &report.mission;
    let criteria = bullets(report.success_criteria.iter().map(|it| plain(it)));
    let metering = if mission.hooks {
        ""
    } else {
        " Hooks were off, so not all of it was metered."
    };
    let sections = [
        (
            "Objective",
            format!(
                "{}\n\n{criteria}\nMission {} is {}.",
                plain(&mission.objective),
                mission.mission_id,
                mission.state
            ),
        ),
        (
            "Tasks",
            table(
                ["Task", "State", "Result"],
                report.tasks.iter().map(task_row),
            ),
        ),
        ("Files", files(report)),
        (
            "Checks",
            table(
                ["Task", "Check", "Outcome"],
                report.tasks.iter().flat_map(check_rows),
            ),
        ),
        (
            "Reviews",
            bullets(report.tasks.iter().flat_map(|task| reviews(task, names))),
        ),
        ("Open points", bullets(open_points(report))),
        (
            "Cost",
            format!("{}.{metering}", spending(&mission.used, &mission.limit)),
        ),
    ];
    markdown::sections(sections)
}

fn title(task: &TaskReport) -> String {
    format!("{} {}", task.task_id, plain(&task.name))
}

fn task_row(task: &TaskReport) -> [String; 3] {
    let result = task
        .summary
        .as_ref()
        .or(task.reason.as_ref())
        .map(|it| plain(it));
    [
        title(task),
        task.state.to_string(),
        result.unwrap_or_default(),
    ]
}

fn files(report: &report::Report) -> String {
    if report.worktrees.is_empty() {
        let named = bullets(report.tasks.iter().flat_map(|task| &task.files).map(code));
        return format!(
            "No snapshots were taken, so these are only the files that the agents named.\n\n{named}"
        );
    }
    let changed: Vec<_> = report
        .worktrees
        .iter()
        .filter(|tree| !tree.files.is_empty())
        .collect();
    let part = |tree: &&TreeChanges| {
        let rows = tree.files.iter().map(|file| file_row(report, tree, file));
        let table = table(["File", "Change", "Lines", "Tasks"], rows);
        if report.worktrees.len() == 1 {
            return table;
        }
        // A pull request has no use for where on this machine the folder is.
        let folder = tree.root.rsplit('/').next().unwrap_or_default();
        format!("In the worktree {}:\n\n{table}\n", plain(folder))
    };
    changed.iter().map(part).collect()
}

fn file_row(report: &report::Report, tree: &TreeChanges, file: &FileRow) -> [String; 4] {
    let is_owner = |task: &&TaskReport| {
        let is_here = task.worktree.as_ref().is_none_or(|root| *root == tree.root);
        task.state == State::Committed && is_here && task.files.contains(&file.path)
    };
    let lines = file
        .lines
        .map(|(added, removed)| format!("+{added} -{removed}"));
    let owners = report
        .tasks
        .iter()
        .filter(is_owner)
        .map(|task| task.task_id);
    [
        code(&file.path),
        file.kind.to_string(),
        lines.unwrap_or_default(),
        join(owners),
    ]
}

fn check_rows(task: &TaskReport) -> impl Iterator<Item = [String; 3]> {
    task.checks.iter().map(move |run| {
        let outcome = if run.passed { "passed" } else { "failed" };
        [
            title(task),
            plain(&run.name),
            format!("{outcome} in {} s", run.seconds),
        ]
    })
}

fn reviews(task: &TaskReport, names: Names) -> Vec<String> {
    let who = |agent: &AgentId| plain(&names.of(agent));
    let rejections = task.rejections.iter().map(|it| {
        format!(
            "attempt {} rejected by {}: {}",
            it.attempt,
            who(&it.by),
            plain(&it.notes)
        )
    });
    let approval = task.verified.iter().map(|it| {
        format!(
            "approved by {}: {}",
            who(&it.by),
            plain(it.notes.as_deref().unwrap_or_default())
        )
    });
    let accepted = (!task.accepted.is_empty())
        .then(|| format!("accepted by name: {}", join(task.accepted.iter().map(code))));
    rejections
        .chain(approval)
        .chain(accepted)
        .map(|line| format!("{}, {line}", title(task)))
        .collect()
}

fn open_points(report: &report::Report) -> Vec<String> {
    let mut points = Vec::new();
    for task in &report.tasks {
        if !matches!(task.state, State::Committed | State::Superseded) {
            points.push(format!("{} is {}.", title(task), task.state));
        }
        if !task.reverted.is_empty() {
            points.push(format!(
                "{} was reverted in {}.",
                title(task),
                join(task.reverted.iter().map(code))
            ));
        }
        points.extend(
            task.unresolved
                .iter()
                .map(|point| format!("{}: {}", title(task), plain(point))),
        );
    }
    let mut files = report.worktrees.iter().flat_map(|tree| &tree.files);
    if files.any(|file| file.path.as_str() == ".codex/hcx.toml") {
        points.push("hcx's settings, which define the checks, changed during the mission.".into());
    }
    if !report.unowned.is_empty() {
        points.push(format!(
            "Changed by no accepted task: {}.",
            join(report.unowned.iter().map(code))
        ));
    }
    if !report.wiped_out.is_empty() {
        points.push(format!(
            "The accepted changes to {} are no longer there.",
            join(report.wiped_out.iter().map(code))
        ));
    }
    let failures = report
        .worktrees
        .iter()
        .filter_map(|tree| tree.failure.as_ref());
    points.extend(failures.map(|cause| {
        format!(
            "The latest snapshot failed, so more may have changed. {}",
            plain(cause)
        )
    }));
    points.extend(
        report
            .unproven
            .iter()
            .map(|name| format!("Check {} has not passed on the final tree.", plain(name))),
    );
    points
}
