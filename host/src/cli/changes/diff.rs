//! The commands that show, accept and take out what the agents have changed.

use std::io::IsTerminal;

use serde_json::{Value, json};

use crate::cli::missions::inspect::download;
use crate::cli::terminal::ids;
use crate::cli::terminal::output::{
    DIM, GREEN, Output, RED, YELLOW, paint, paragraph, print, remark, table, with_progress, write,
};
use crate::cli::terminal::shell::ask;
use crate::client::snapshots;
use crate::config::{Environment, Project};
use crate::domain::text::{printable, some_of};
use crate::domain::{Code, ProjectPath, Result, TaskId, TaskOrMission};
use crate::engine::reply::without_nulls;
use crate::features::evidence::diff::{FileRow, Refresh, Show, Shown, TreeChanges};
use crate::features::evidence::{accept, revert};

/// Has the ledger look at the worktree again. From a sandboxed shell or with a read-only token that fails, and what was
/// recorded last is shown.
pub fn refresh(id: Option<TaskOrMission>) {
    if let Err(error) = with_progress("Looking at the worktree", || ask(&Refresh { id }))
        && error.code != Code::NotFound
    {
        remark(
            YELLOW,
            "warning",
            &printable(&format!(
                "This is as of the last snapshot, since none can be taken now. {}",
                error.message
            )),
        );
    }
}

#[derive(clap::Args)]
pub struct Diff {
    /// A task such as t3, or a mission such as m1 [default: the open mission, or else the latest]
    #[arg(value_parser = ids::parse::<TaskOrMission>)]
    id: Option<TaskOrMission>,
    /// List only the files, with the lines added and removed
    #[arg(long)]
    stat: bool,
    /// Only what this one attempt of the task changed
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
}

impl Diff {
    pub fn run(self, output: &Output) -> Result<()> {
        refresh(self.id);
        let (shown, reply) = ask(&Show { id: self.id })?;
        let Some(cause) = shown.worktrees.iter().find_map(|tree| tree.failure.clone()) else {
            return self.print(shown, reply, output);
        };
        if !output.json && shown.worktrees.iter().any(|tree| !tree.files.is_empty()) {
            self.print(shown, reply, output)?;
        }
        Code::StaleEvidence.refuse(
            format!("hcx cannot see what has changed since its last snapshot. {cause}"),
            "Put that right, or use `git status`.",
        )
    }

    fn print(self, mut shown: Shown, mut reply: Value, output: &Output) -> Result<()> {
        if let Some(number) = self.attempt {
            let attempts = shown.attempts.take().unwrap_or_default().into_iter();
            shown.worktrees = attempts
                .filter(|it| it.attempt == number)
                .map(|it| it.changes)
                .collect();
            reply["worktrees"] = without_nulls(json!(shown.worktrees));
            if shown.worktrees.is_empty() {
                return Code::NotFound.refuse(
                    format!(
                        "hcx has no snapshots of an attempt {number} of {}.",
                        shown.id
                    ),
                    "`hcx show` lists a task's attempts.",
                );
            }
        }
        if shown.worktrees.is_empty() {
            return Code::NotFound.refuse(
                format!("hcx has no snapshots of {}.", shown.id),
                "It has not started, or its client or its worktree allowed none. `hcx report` \
                 lists the files that were named.",
            );
        }
        let changed: Vec<_> = shown
            .worktrees
            .iter()
            .filter(|tree| !tree.files.is_empty())
            .collect();
        if self.stat {
            let tables = changed
                .iter()
                .map(|tree| draw_stat(tree, changed.len() > 1));
            return output.show(&reply, || {
                if changed.is_empty() {
                    "No changes.".into()
                } else {
                    tables.collect()
                }
            });
        }
        let mut patch = Vec::new();
        for tree in &changed {
            let Some(diff) = tree.diff else {
                return Code::NotFound.refuse(
                    format!("No diff of {} is stored yet.", shown.id),
                    "Run this in your own terminal, on the machine where the work was done. \
                     --stat works anywhere.",
                );
            };
            if changed.len() > 1 {
                patch.extend(format!("# In {}\n", printable(&tree.root)).bytes());
            }
            let text = snapshots::true_patch(&Environment::home()?, diff)
                .map_or_else(|| download(diff), Ok)?;
            if text.starts_with(snapshots::INCOMPLETE_MARK.as_bytes()) {
                remark(
                    YELLOW,
                    "warning",
                    "This diff is redacted or cut off, and cannot be applied.",
                );
            }
            patch.extend(text);
        }
        if output.json {
            reply["text"] = String::from_utf8_lossy(&patch).into();
            return output.show(&reply, String::new);
        }
        output.warn(&reply);
        let uncertain = some_of(
            changed
                .iter()
                .flat_map(|tree| &tree.files)
                .filter(|file| file.uncertain)
                .map(|file| &file.path),
        );
        if !uncertain.is_empty() {
            remark(
                YELLOW,
                "uncertain",
                &printable(&format!("someone else may have edited {uncertain}.")),
            );
        }
        if patch.is_empty() {
            remark(DIM, "note", "No changes.");
            Ok(())
        } else if std::io::stdout().is_terminal() {
            print(coloured(&String::from_utf8_lossy(&patch)))
        } else {
            write(std::io::stdout(), &patch)
        }
    }
}

fn coloured(patch: &str) -> String {
    let colour = |line: &str| match line.chars().next() {
        Some('+') => paint(GREEN, line),
        Some('-') => paint(RED, line),
        Some(' ') => line.into(),
        _ => paint(DIM, line),
    };
    paragraph(patch)
        .lines()
        .map(|line| colour(line) + "\n")
        .collect()
}

pub fn draw_stat(tree: &TreeChanges, names_its_root: bool) -> String {
    let row = |file: &FileRow| {
        let lines = file
            .lines
            .map(|(added, removed)| format!("+{added} -{removed}"))
            .or(tree.diff.map(|_| "binary or large".into()))
            .unwrap_or_default();
        let note = if file.uncertain {
            paint(YELLOW, "uncertain")
        } else {
            String::new()
        };
        format!(
            "{}\t{}\t{lines}\t{note}",
            file.kind,
            printable(file.path.as_str())
        )
    };
    table(
        &if names_its_root {
            printable(&tree.root)
        } else {
            String::new()
        },
        tree.files.iter().map(row),
    )
}

/// The paths that a person typed, from the project's root. A link is meant itself, so none is followed.
pub fn from_root(typed: &[String]) -> Result<Vec<String>> {
    let project = Project::find(".".as_ref())?;
    let place = |path: &String| {
        ProjectPath::within(&project.root, &project.cwd.join(path))
            .map_or(path.clone(), |inside| inside.to_string())
    };
    Ok(typed.iter().map(place).collect())
}

#[derive(clap::Args)]
pub struct Accept {
    /// The task or the mission whose review named them
    #[arg(value_parser = ids::parse::<TaskOrMission>)]
    id: TaskOrMission,
    /// Files or folders
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Accept {
    pub fn run(self, output: &Output) -> Result<()> {
        let (it, reply) = ask(&accept::Accept {
            id: self.id,
            paths: from_root(&self.paths)?,
        })?;
        output.show(&reply, || {
            printable(&format!(
                "Accepted {}. A later edit will be judged again.",
                some_of(&it.accepted)
            ))
        })
    }
}

#[derive(clap::Args)]
pub struct Revert {
    /// The task, such as t3
    #[arg(value_parser = ids::parse::<TaskId>)]
    task: TaskId,
    /// Only these files or folders, uncertain changes included [default: all that are surely the task's own]
    paths: Vec<String>,
    /// Put back what an earlier revert of this task took out
    #[arg(long)]
    undo: bool,
}

impl Revert {
    pub fn run(self, output: &Output) -> Result<()> {
        let Self {
            task: task_id,
            undo,
            ..
        } = self;

        let inside = |path: String| {
            ProjectPath::try_from(path.clone()).map_err(|_| {
                Code::InvalidArgument.error(
                    format!("{path} is outside the project."),
                    "Name it as `hcx diff --stat` does.",
                )
            })
        };
        let paths = from_root(&self.paths)?
            .into_iter()
            .map(inside)
            .collect::<Result<_>>()?;
        let (
            revert::Reverted {
                files, uncertain, ..
            },
            reply,
        ) = with_progress("Reverting", || {
            ask(&revert::Revert {
                task_id,
                paths,
                undo,
            })
        })?;
        output.show(&reply, || {
            let mut text = match (files.is_empty(), undo) {
                (true, _) => "No file needed changing.".into(),
                (false, true) => format!("Put back {task_id}'s changes to {}.", some_of(&files)),
                (false, false) => format!(
                    "Reverted {}. `hcx revert {task_id} --undo` puts it back.",
                    some_of(&files)
                ),
            };
            if !uncertain.is_empty() {
                text += &format!(
                    " Left alone, as someone else may have edited it: {}. Name a file to revert \
                     it too.",
                    some_of(&uncertain)
                );
            }
            printable(&text)
        })
    }
}
