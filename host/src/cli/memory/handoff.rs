//! `hcx handoff`.

use crate::cli::terminal::ids;
use crate::cli::terminal::names::Names;
use crate::cli::terminal::output::{BOLD, Output, excerpt, indented, paint, table};
use crate::cli::terminal::shell::ask;
use crate::domain::text::{join, printable};
use crate::domain::{HandoffId, Result};
use crate::features::handoffs::inspect::{Forget, List, Show};
use crate::features::handoffs::notes::Record;

const DEFAULT_LIMIT: u32 = 20;

#[derive(clap::Args)]
pub struct Handoff {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the latest handoffs; this is the default
    List {
        /// How many to list at most
        #[arg(long, short = 'n', default_value_t = DEFAULT_LIMIT)]
        limit: u32,
    },
    /// Show one handoff
    Show {
        /// Its id, such as h2 [default: the latest]
        #[arg(value_parser = ids::parse::<HandoffId>)]
        handoff: Option<HandoffId>,
    },
    /// Erase a handoff for good
    Forget {
        /// Its id, such as h2
        #[arg(value_parser = ids::parse::<HandoffId>)]
        handoff: HandoffId,
    },
}

impl Handoff {
    pub fn run(self, output: &Output) -> Result<()> {
        match self.action {
            None => list(DEFAULT_LIMIT, output),
            Some(Action::List { limit }) => list(limit, output),
            Some(Action::Show { handoff }) => {
                let (record, reply) = ask(&Show {
                    handoff_id: handoff,
                })?;
                output.show(&reply, || draw(&record, Names::in_reply(&reply)))
            }
            Some(Action::Forget { handoff }) => forget(handoff, output),
        }
    }
}

pub fn forget(handoff_id: HandoffId, output: &Output) -> Result<()> {
    let (_, reply) = ask(&Forget { handoff_id })?;
    output.show(&reply, || format!("{handoff_id} is forgotten."))
}

fn state_of(record: &Record) -> &'static str {
    match (record.facts.revision, &record.acknowledged_by) {
        (None, _) => "draft",
        (_, None) => "not taken",
        (_, Some(_)) => "taken",
    }
}

fn list(limit: u32, output: &Output) -> Result<()> {
    let (listing, reply) = ask(&List { limit })?;
    let mut records: Vec<_> = listing.handoffs.iter().chain(&listing.drafts).collect();
    records.sort_by_key(|record| std::cmp::Reverse(record.facts.handoff_id));
    records.truncate(limit as usize);
    output.show(&reply, || {
        if records.is_empty() {
            return "No handoffs. Tell your agent \"handoff this work\" to leave one.".into();
        }
        let rows = records.iter().map(|record| {
            format!(
                "{}\t{}\t{}\t{}\t{}",
                record.facts.handoff_id,
                record
                    .facts
                    .revision
                    .map_or("-".into(), |it| it.to_string()),
                state_of(record),
                record.at,
                excerpt(&record.notes.objective, 100)
            )
        });
        table("HANDOFF\tREVISION\tSTATE\tTIME\tOBJECTIVE", rows)
    })
}

fn draw(record: &Record, names: Names) -> String {
    let Record { notes, facts, .. } = record;
    let mut text = format!(
        "{} {}, by {} at {}\n{}",
        paint(BOLD, facts.handoff_id),
        state_of(record),
        names.of(&record.by),
        record.at,
        indented(&notes.objective)
    );
    let mut files = facts.changed_files.clone().unwrap_or_default();
    files.extend(facts.more_files.map(|more| format!("and {more} more")));
    let takers = record
        .acknowledged_by
        .iter()
        .flatten()
        .map(|it| names.of(it).to_string());
    let place = facts
        .branch
        .iter()
        .chain(&facts.commit)
        .map(|it| printable(it));
    let sections = [
        ("State", vec![notes.state.clone()]),
        ("Next steps", notes.next_steps.clone()),
        ("Decisions", notes.decisions.clone().unwrap_or_default()),
        (
            "Open questions",
            notes.open_questions.clone().unwrap_or_default(),
        ),
        (
            "Branch and commit",
            Vec::from_iter(Some(join(place)).filter(|it| !it.is_empty())),
        ),
        ("Uncommitted files", files),
        (
            "Mission",
            Vec::from_iter(facts.mission_id.map(|it| it.to_string())),
        ),
        ("Taken by", takers.collect()),
    ];
    for (title, items) in sections.iter().filter(|(_, items)| !items.is_empty()) {
        text += &format!("\n{}\n", paint(BOLD, title));
        text.extend(items.iter().map(|item| indented(item)));
    }
    text
}
