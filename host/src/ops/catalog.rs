//! Every operation, by name.

use super::Tool;
use super::bus::{duty, history, mail, presence, workers};
use super::memory::erasing;
use super::memory::{capture, contracts, handoffs, inspect, recall, workstreams, writing};
use super::operator::{about, policies, timeline, tokens};
use super::operator::{audit, decisions, missions as control, status, usage};
use super::tools::{
    allocate, artifacts, budgets, claim, missions, recovery, review, submit, supersede, tasks,
};
use crate::config::Toolset;
use crate::domain::{Code, Result, text};

macro_rules! tools {
    ($set:expr; $($operation:ty),+ $(,)?) => { &[$(Tool::of::<$operation>($set)),+] };
}

const LEDGER: &[Tool] = tools![Some(Toolset::Ledger);
    missions::Create, missions::Get, missions::Attach, missions::Close,
    allocate::Allocate, tasks::Get, claim::Claim, tasks::Start, tasks::Heartbeat, tasks::Release, tasks::Block,
    tasks::Fail, tasks::Cancel, supersede::Supersede, tasks::SetEffort, budgets::SetBudget,
    artifacts::Put, artifacts::Get, submit::Submit, review::Check, review::Verify, review::Commit,
    budgets::Report, recovery::Snapshot,
];

const BUS: &[Tool] = tools![Some(Toolset::Bus);
    presence::Register, presence::List, workers::Start, workers::Stop,
    mail::Send, mail::Poll, mail::Reply, history::Get, history::Activity,
];

const MEMORY: &[Tool] = tools![Some(Toolset::Memory);
    writing::Remember, recall::Search, writing::Revise, writing::Retire, writing::Review,
    handoffs::Prepare, handoffs::Commit, handoffs::Continue, handoffs::Acknowledge,
    contracts::Create, contracts::Conclude, workstreams::Select, workstreams::Bind,
];

/// What a worker's own process asks.
const WORKER: &[Tool] =
    tools![Some(Toolset::Bus); workers::Serve, duty::Next, duty::Progress, duty::Report];

/// Behind the commands for people.
const OPERATOR: &[Tool] = tools![None;
    status::Status, usage::Usage, audit::Log, audit::Verify, audit::Download, decisions::Decisions,
    control::List, control::SetBudget, control::SetPaused,
    inspect::List, inspect::Show, erasing::Forget, capture::Flush, handoffs::List, workstreams::SetBinding,
    about::About, about::Scopes, timeline::Timeline, policies::List, tokens::Create, tokens::List, tokens::Revoke,
    artifacts::Upload,
];

pub fn model_tools() -> impl Iterator<Item = &'static Tool> {
    LEDGER.iter().chain(BUS).chain(MEMORY)
}

pub fn offered_tools(toolsets: &[Toolset]) -> impl Iterator<Item = &'static Tool> {
    model_tools().filter(|tool| tool.set.is_some_and(|set| toolsets.contains(&set)))
}

/// One of the tools that are a public contract.
pub fn find_tool(name: &str) -> Result<&'static Tool> {
    model_tools().find(|tool| tool.name == name).ok_or_else(|| {
        let names = || model_tools().map(|tool| tool.name);
        let hint = text::suggest(name, names())
            .unwrap_or_else(|| format!("Use one of: {}.", text::join(names())));
        Code::NotFound.error(
            format!("There is no tool {:?}.", text::clip(name, 100)),
            hint,
        )
    })
}

pub fn find(name: &str) -> Result<&'static Tool> {
    OPERATOR
        .iter()
        .chain(WORKER)
        .find(|tool| tool.name == name)
        .map_or_else(|| find_tool(name), Ok)
}

pub fn is_a_workers(tool: &Tool) -> bool {
    WORKER.iter().any(|it| it.name == tool.name)
}
