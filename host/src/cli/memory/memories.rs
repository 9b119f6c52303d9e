//! `hcx memory`.

use serde_json::json;

use super::handoff;
use super::model::MemoryModel;
use crate::cli::terminal::names::Names;
use crate::cli::terminal::output::{BOLD, Output, excerpt, indented, paint, print_json, table};
use crate::cli::terminal::shell::{ask, at_least_one};
use crate::domain::text::join;
use crate::domain::{Citation, Code, HandoffId, MemoryId, Result, Text};
use crate::features::memory::inspect::{Entry, List, Show};
use crate::features::memory::{capture, edit, forget, recall};

const EXPORT_PAGE: u32 = 500;

#[derive(clap::Subcommand)]
pub enum Memory {
    /// List the latest memories
    List {
        /// List only the memories in this state
        #[arg(long, default_value = "active", value_parser = ["active", "candidate", "retired", "rejected", "all"])]
        state: String,
        /// How many to list at most
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Search in plain words
    Search {
        /// The words to look for
        #[arg(required = true)]
        query: Vec<String>,
        /// How many to list at most
        #[arg(long, short = 'n', default_value_t = 10)]
        limit: u32,
    },
    /// Store a fact or a rule
    Add {
        /// What to remember, in words that stand alone
        #[arg(required = true)]
        text: Vec<String>,
        /// What kind of memory it is, such as fact, decision or preference
        #[arg(long)]
        kind: Option<String>,
    },
    /// Show a memory with its revisions
    Show {
        /// Its id, such as k12
        #[arg(value_parser = memory_id)]
        memory: MemoryId,
    },
    /// Stop recalling a memory, and keep its history
    Retire {
        /// An id such as k12, or a citation such as k12@2
        memory: String,
    },
    /// Erase a memory with its revisions and the prompts that said it, or a handoff
    Forget {
        /// A memory such as k12, or a handoff such as h2
        #[arg(value_parser = erasable)]
        memory: Erasable,
    },
    /// Manage the local model with which search and recall go by meaning too
    #[command(subcommand)]
    Model(MemoryModel),
    /// Print every memory with its revisions, as JSON Lines
    Export,
    /// Turn "remember…", "always…" and "never…" in your prompts into candidates
    Flush,
    /// List the candidates, or accept and reject them
    Review {
        /// The candidates to keep as memories
        #[arg(long, value_name = "ID", num_args = 1.., value_parser = memory_id)]
        accept: Vec<MemoryId>,
        /// The candidates to turn down
        #[arg(long, value_name = "ID", num_args = 1.., value_parser = memory_id)]
        reject: Vec<MemoryId>,
    },
}

#[derive(Clone)]
pub enum Erasable {
    Memory(MemoryId),
    Handoff(HandoffId),
}

fn erasable(written: &str) -> Result<Erasable, &'static str> {
    let handoff = written.parse().map(Erasable::Handoff);
    let id = handoff.or_else(|_| memory_id(written).map(Erasable::Memory));
    id.map_err(|_| "expected a memory id such as k3, or a handoff id such as h3")
}

/// A citation names its memory too.
fn memory_id(written: &str) -> Result<MemoryId, &'static str> {
    written
        .parse()
        .map(|it: Citation| it.memory)
        .or_else(|_| written.parse())
}

impl Memory {
    pub fn run(self, output: &Output) -> Result<()> {
        let (written, reply) = match self {
            Self::Add { text, kind } => ask(&edit::Remember {
                text: Text(text.join(" ")),
                kind,
            })?,
            Self::Forget {
                memory: Erasable::Memory(id),
            } => ask(&forget::Forget::of(id))?,
            Self::Forget {
                memory: Erasable::Handoff(id),
            } => return handoff::forget(id, output),
            Self::Model(model) => return model.run(output),
            Self::Retire { memory } => ask(&edit::Retire {
                citation: present_citation(&memory)?,
            })?,
            Self::List { state, limit } => {
                // `all` is the one choice that names no state.

                let (page, reply) = ask(&List {
                    query: None,
                    state: serde_json::from_value(state.into()).ok(),
                    before: None,
                    limit,
                    history: None,
                })?;
                let rows = page.memories.iter().map(|it| {
                    format!(
                        "{}\t{}\t{}\t{}",
                        it.citation,
                        it.state,
                        it.at,
                        excerpt(&it.text, 100)
                    )
                });
                let none =
                    "No memories. Ask your agent to remember something, or use `hcx memory add`.";
                return output.show(&reply, || {
                    if page.memories.is_empty() {
                        none.into()
                    } else {
                        table("MEMORY\tSTATE\tTIME\tTEXT", rows)
                    }
                });
            }
            Self::Search { query, limit } => {
                let (found, reply) = ask(&recall::Search {
                    query: query.join(" "),
                    limit: Some(at_least_one(limit)?),
                })?;
                return output.show(&reply, || {
                    draw_cited(&found.results).unwrap_or("Nothing matches.".into())
                });
            }
            Self::Show { memory } => {
                let (entry, reply) = ask(&Show { memory_id: memory })?;
                let names = Names::in_reply(&reply);
                let source = entry
                    .source
                    .as_ref()
                    .map(|it| format!("From a prompt to {} at {}.", names.of(&it.thread), it.at));
                return output.show(&reply, || {
                    [&entry]
                        .into_iter()
                        .chain(entry.revisions.iter().flatten().rev())
                        .map(|it| draw_revision(it, names))
                        .chain(source)
                        .collect()
                });
            }
            Self::Review { accept, reject } => {
                let (it, reply) = ask(&edit::Review {
                    accept: Some(accept),
                    reject: Some(reject),
                })?;
                let verdicts = it.reviewed.map(|all| {
                    all.iter()
                        .map(|it| format!("{} is {}.\n", it.citation, it.state))
                        .collect()
                });
                let candidates = draw_cited(&it.candidates.unwrap_or_default());
                return output.show(&reply, || {
                    verdicts.or(candidates).unwrap_or("No candidates.".into())
                });
            }
            Self::Export => return export(),
            Self::Flush => return flush(output),
        };
        output.show(&reply, || {
            format!("{} is {}.", written.citation, written.state)
        })
    }
}

fn draw_cited(memories: &[recall::Cited]) -> Option<String> {
    memories
        .iter()
        .map(|it| format!("{}\n{}", paint(BOLD, it.citation), indented(&it.text)))
        .reduce(|a, b| a + &b)
}

fn draw_revision(it: &Entry, names: Names) -> String {
    format!(
        "{} {}, by {} at {}\n{}",
        paint(BOLD, it.citation),
        it.state,
        names.of(&it.by),
        it.at,
        indented(&it.text)
    )
}

fn export() -> Result<()> {
    let mut before = None;
    loop {
        let (page, reply) = ask(&List {
            query: None,
            state: None,
            before,
            limit: EXPORT_PAGE,
            history: Some(true),
        })?;
        reply["memories"]
            .as_array()
            .into_iter()
            .flatten()
            .try_for_each(print_json)?;
        let Some(last) = page.memories.last() else {
            return Ok(());
        };
        before = Some(last.memory_id);
    }
}

fn flush(output: &Output) -> Result<()> {
    let mut all = capture::Flushed::default();
    while let Some(batch) = Some(ask(&capture::Flush {})?.0).filter(|batch| batch.sources > 0) {
        all.sources += batch.sources;
        all.candidates.extend(batch.candidates);
    }
    output.show(&json!(all), || match all.candidates.is_empty() {
        true => format!("New prompts: {}. No new candidates.", all.sources),
        false => format!(
            "New prompts: {}. New candidates: {}. See `hcx memory review`.",
            all.sources,
            join(&all.candidates)
        ),
    })
}

/// The citation as it was typed, or for a bare id that of the memory's present revision.
fn present_citation(written: &str) -> Result<Citation> {
    let invalid = |rule| {
        Code::InvalidArgument.error(format!("{written:?}: {rule}."), "See `hcx memory list`.")
    };
    if written.contains('@') {
        return written.parse().map_err(invalid);
    }
    let (entry, _) = ask(&Show {
        memory_id: written.parse().map_err(invalid)?,
    })?;
    Ok(entry.citation)
}
