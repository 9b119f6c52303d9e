//! The commands that show, accept and take out what the agents have changed.

use std::io::IsTerminal;
use std::path::Path;
use std::str::FromStr;

use serde_json::{Value, json};

use crate::cli::missions::inspect::download;
use crate::cli::sessions::local::{self, Local};
use crate::cli::sessions::undo::{self, Direction};
use crate::cli::terminal::output::{
    DIM, GREEN, Output, RED, YELLOW, paint, paragraph, print, remark, table, with_progress, write,
};
use crate::cli::terminal::shell::ask;
use crate::cli::terminal::{ids, paths};
use crate::client::snapshots;
use crate::config::Environment;
use crate::domain::text::{printable, some_of};
use crate::domain::{Code, ProjectPath, Result, SessionId, TaskOrMission, WorkId, Workplace};
use crate::engine::reply::without_nulls;
use crate::features::evidence::diff::{FileRow, Refresh, Show, Shown, TreeChanges};
use crate::features::evidence::{accept, revert};
use crate::features::sessions::review::{self, Changed};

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
    /// A session such as s12, a mission such as m1 or a task such as t3 [default: the latest work here]
    #[arg(value_parser = id_or_path)]
    id: Option<IdOrPath>,
    /// Only these files or folders of a session
    paths: Vec<String>,
    /// Only what this one turn of the session changed
    #[arg(long, value_name = "N", conflicts_with = "attempt")]
    turn: Option<u32>,
    /// List only the files, with the lines added and removed
    #[arg(long)]
    stat: bool,
    /// Only what this one attempt of the task changed
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
}

/// The id may be left out before a path, as a commit may be for `git diff`.
#[derive(Clone)]
enum IdOrPath {
    Id(WorkId),
    Path(String),
}

fn id_or_path(typed: &str) -> Result<IdOrPath, <WorkId as FromStr>::Err> {
    if typed.parse::<WorkId>().is_err() && Path::new(typed).exists() {
        return Ok(IdOrPath::Path(typed.into()));
    }
    ids::parse(typed).map(IdOrPath::Id)
}

impl Diff {
    pub fn run(mut self, output: &Output) -> Result<()> {
        let mut id = None;
        match self.id.take() {
            Some(IdOrPath::Id(given)) => id = Some(given),
            Some(IdOrPath::Path(path)) => self.paths.push(path),
            None => {}
        }
        if self.attempt.is_none() {
            id = local::or_latest(id, true)?;
        }
        if let Some(WorkId::Session(id)) = id {
            return self.show_session(id, output);
        }
        if !self.paths.is_empty() {
            return Code::InvalidArgument.refuse(
                "Only a session's diff takes paths.",
                "Name one first, such as s12. `hcx sessions` lists them.",
            );
        }
        let id = ids::planned(id, self.turn)?;
        refresh(id);
        let (shown, reply) = ask(&Show { id }).map_err(|error| match error.code {
            Code::NotFound if id.is_none() => Code::NotFound.error(
                "No session or mission has run here yet.",
                "`hcx doctor` checks the hooks.",
            ),
            _ => error,
        })?;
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

    fn show_session(self, id: SessionId, output: &Output) -> Result<()> {
        if self.attempt.is_some() {
            return Code::InvalidArgument
                .refuse("--attempt is for a task.", "A session has --turn.");
        }
        let (tree, patch) =
            session_changes(&Local::of(id)?, self.turn, &paths::inside(&self.paths)?)?;
        let reply = without_nulls(json!({ "id": id, "turn": self.turn, "worktrees": [tree] }));
        if self.stat {
            return output.show(&reply, || {
                if tree.files.is_empty() {
                    "No changes.".into()
                } else {
                    draw_stat(&tree, false)
                }
            });
        }
        print_patch(&[&tree], &patch, reply, output)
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
        print_patch(&changed, &patch, reply, output)
    }
}

/// The files that a session or one of its turns has changed, and the patch. With no `paths`, all of them.
pub fn session_changes(
    local: &Local,
    turn: Option<u32>,
    paths: &[ProjectPath],
) -> Result<(TreeChanges, Vec<u8>)> {
    let (history, changes) = local.changes(turn)?;
    let changes = changes.filtered(|path, _| paths.is_empty() || path.is_in_any(paths));
    let patch = snapshots::make_patch(&history.store, &changes)?;
    let mut tree = TreeChanges::of(
        &Workplace {
            machine: None,
            root: history.store.root.clone(),
        },
        &changes,
        None,
    );
    tree.files
        .iter_mut()
        .for_each(|file| file.lines = patch.lines.get(&file.path).copied());
    Ok((tree, patch.text))
}

fn print_patch(
    changed: &[&TreeChanges],
    patch: &[u8],
    mut reply: Value,
    output: &Output,
) -> Result<()> {
    if output.json {
        reply["text"] = String::from_utf8_lossy(patch).into();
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
        print(coloured(&String::from_utf8_lossy(patch)))
    } else {
        write(std::io::stdout(), patch)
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

#[derive(clap::Args)]
pub struct Accept {
    /// The session, task or mission whose review named them
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: WorkId,
    /// Files or folders
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Accept {
    pub fn run(self, output: &Output) -> Result<()> {
        let (it, reply) = match self.id {
            WorkId::Planned(id) => ask(&accept::Accept {
                id,
                paths: paths::from_root(&self.paths)?,
            })?,
            WorkId::Session(session_id) => {
                let changes = Changed::of(&Local::of(session_id)?.changes(None)?.1);
                ask(&review::Accept {
                    session_id,
                    changes,
                    paths: paths::inside(&self.paths)?,
                })?
            }
        };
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
    /// A session such as s12, or a task such as t3
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: WorkId,
    #[command(flatten)]
    flags: undo::Flags,
    /// Only this one turn of the session
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
    /// Put back what an earlier revert took out
    #[arg(long)]
    undo: bool,
}

impl Revert {
    pub fn run(self, output: &Output) -> Result<()> {
        let Self {
            id,
            flags,
            turn,
            undo,
        } = self;
        if let WorkId::Session(id) = id {
            return flags.revert(
                id,
                turn,
                if undo {
                    Direction::Redo
                } else {
                    Direction::Undo
                },
                output,
            );
        }
        let Some(TaskOrMission::Task(task_id)) = ids::planned(Some(id), turn)? else {
            return Code::InvalidArgument.refuse(
                "A mission is reverted task by task.",
                "Name a task, or the session that ran it.",
            );
        };
        if flags.dry_run || flags.force {
            return Code::InvalidArgument.refuse(
                "--dry-run and --force are for a session.",
                format!("`hcx diff {task_id}` shows what would be taken out."),
            );
        }
        let paths = paths::inside(&flags.paths)?;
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
