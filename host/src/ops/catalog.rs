//! Every operation, by name.

use super::Tool;
use super::operator::{audit, decisions, missions as control, status, usage};
use super::tools::{
    allocate, artifacts, budgets, claim, missions, recovery, review, submit, supersede, tasks,
};
use crate::domain::{Code, Result, text};

macro_rules! tools {
    ($for_models:literal: $($operation:ty),+ $(,)?) => { &[$(Tool::of::<$operation>($for_models)),+] };
}

const LEDGER: &[Tool] = tools![true:
    missions::Create, missions::Get, missions::Attach, missions::Close,
    allocate::Allocate, tasks::Get, claim::Claim, tasks::Start, tasks::Heartbeat, tasks::Release, tasks::Block,
    tasks::Fail, tasks::Cancel, supersede::Supersede, tasks::SetEffort, budgets::SetBudget,
    artifacts::Put, artifacts::Get, submit::Submit, review::Check, review::Verify, review::Commit,
    budgets::Report, recovery::Snapshot,
];

/// Behind the commands for people.
const OPERATOR: &[Tool] = tools![false:
    status::Status, usage::Usage, audit::Log, audit::Verify, audit::Download, decisions::Decisions,
    control::List, control::SetBudget, control::SetPaused,
];

pub fn model_tools() -> impl Iterator<Item = &'static Tool> {
    LEDGER.iter()
}

/// One of the tools that are a public contract.
pub fn find_tool(name: &str) -> Result<&'static Tool> {
    model_tools().find(|tool| tool.name == name).ok_or_else(|| {
        let names = || model_tools().map(|tool| tool.name);
        let hint =
            text::suggest(name, names()).unwrap_or_else(|| format!("Use one of: {}.", text::join(names())));
        Code::NotFound.error(format!("There is no tool {:?}.", text::clip(name, 100)), hint)
    })
}

pub(super) fn find(name: &str) -> Result<&'static Tool> {
    OPERATOR.iter().find(|tool| tool.name == name).map_or_else(|| find_tool(name), Ok)
}
