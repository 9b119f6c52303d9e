//! `hcx sessions`, and a session in a few lines.

use super::local;
use crate::cli::terminal::figures::{ago, count, plural};
use crate::cli::terminal::output::{BOLD, GREEN, Output, RED, YELLOW, excerpt, paint, table};
use crate::cli::terminal::shell::{ask, at_least_one};
use crate::domain::text::printable;
use crate::domain::{Result, Verdict};
use crate::features::sessions::views::{self, Figures, SessionRow};

#[derive(clap::Args)]
pub struct Sessions {
    /// How many
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: u32,
}

impl Sessions {
    pub fn run(self, output: &Output) -> Result<()> {
        local::catch_up_here();
        let (list, reply) = ask(&views::List {
            limit: at_least_one(self.limit)?.get(),
        })?;
        let rows = list.sessions.iter().map(|it| {
            let prompt = excerpt(it.prompt.as_deref().unwrap_or_default(), 50);
            let (tokens, check) = (count(it.spent.tokens), draw_verdict(it.verdict.as_ref()));
            format!(
                "{}\t{}\t{}\t{tokens}\t{}\t{}\t{check}\t{prompt}",
                it.id,
                when(it),
                it.turns,
                cost(it.spent),
                it.files
            )
        });
        output.show(&reply, || match (list.sessions.is_empty(), list.has_more) {
            (true, _) => {
                "No sessions here yet. They appear once the hooks run: see `hcx doctor`.".into()
            }
            (false, has_more) => {
                table("ID\tWHEN\tTURNS\tTOKENS\tCOST\tFILES\tCHECK\tPROMPT", rows)
                    + if has_more {
                        "There are more. -n shows them."
                    } else {
                        ""
                    }
            }
        })
    }
}

fn when(session: &SessionRow) -> String {
    if session.is_running {
        paint(YELLOW, "running")
    } else {
        ago(&session.updated_at)
    }
}

pub fn cost(spent: Figures) -> String {
    crate::cli::terminal::output::cost(spent.cost_usd, spent.is_estimate)
}

/// Such as `24K tokens, $0.41`.
pub fn draw_spent(spent: Figures) -> String {
    format!("{} tokens, {}", count(spent.tokens), cost(spent))
}

pub fn draw_verdict(verdict: Option<&Verdict>) -> String {
    match verdict {
        Some(verdict) if let Some(check) = verdict.failure() => {
            paint(RED, format!("{} failed", printable(&check.name)))
        }
        Some(Verdict {
            objection: Some(_), ..
        }) => paint(RED, "needs consent"),
        Some(Verdict { checks, .. }) if !checks.is_empty() => paint(GREEN, "passed"),
        _ => "-".into(),
    }
}

pub fn draw_summary(session: &SessionRow) -> String {
    let prompt = excerpt(session.prompt.as_deref().unwrap_or_default(), 100);
    let mut facts = format!(
        "{}, {} changed, {}",
        plural(session.turns, "turn"),
        plural(session.files, "file"),
        draw_spent(session.spent)
    );
    if session
        .verdict
        .as_ref()
        .is_some_and(|it| !it.checks.is_empty() || !it.is_pass())
    {
        facts += &format!(". Last check: {}", draw_verdict(session.verdict.as_ref()));
    }
    format!(
        "{} {}  {prompt}\n{facts}\n",
        paint(BOLD, session.id),
        when(session)
    )
}
