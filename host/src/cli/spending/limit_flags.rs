//! The flags by which a person changes limits.

use std::collections::BTreeMap;

use crate::domain::{Amount, BudgetPatch, Code, Measure, Result};

#[derive(clap::Args)]
pub struct LimitFlags {
    /// Such as 2M, 500K or 2_000_000
    #[arg(long, value_name = "N", value_parser = limit)]
    tokens: Option<Limit>,
    /// In US dollars
    #[arg(long, value_name = "USD", value_parser = limit)]
    cost_usd: Option<Limit>,
    /// For a mission or a task, such as 900, 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = limit)]
    wall_seconds: Option<Limit>,
    /// For a mission or a task
    #[arg(long, value_name = "N", value_parser = limit)]
    tool_calls: Option<Limit>,
    /// Tasks in a mission, or sub-agents in a session, a day, a week or a month
    #[arg(long, value_name = "N", value_parser = limit)]
    children: Option<Limit>,
}

/// None clears the limit.
#[derive(Clone)]
struct Limit(Option<Amount>);

fn limit(written: &str) -> Result<Limit, String> {
    if written == "none" {
        return Ok(Limit(None));
    }
    written
        .parse()
        .map(|amount| Limit(Some(amount)))
        .map_err(|expected| format!("{expected}, or `none`"))
}

impl LimitFlags {
    pub fn patch(self) -> Result<BudgetPatch> {
        let given = [
            self.tokens,
            self.cost_usd,
            self.wall_seconds,
            self.tool_calls,
            self.children,
        ];
        let amounts: BTreeMap<_, _> = Measure::ALL
            .into_iter()
            .zip(given)
            .filter_map(|(measure, limit)| Some((measure, limit?.0)))
            .collect();
        BudgetPatch::try_from(amounts)
            .map_err(|rule| Code::InvalidArgument.error(format!("{rule}."), "Correct that flag."))
    }
}
