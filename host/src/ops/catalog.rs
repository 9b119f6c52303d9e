//! Every operation, by name.

use super::bus::{duty, history, mail, presence, workers};
use super::hooks;
use super::memory::{capture, contracts, erasing, handoffs, inspect, recall, workstreams, writing};
use super::operator::{
    about, audit, decisions, missions as control, policies, status, timeline, tokens, usage,
};
use super::tools::{
    allocate, artifacts, budgets, claim, missions, recovery, review, submit, supersede, tasks,
};
use crate::config::Toolset;
use crate::domain::Result;
use crate::engine::{Abort, Audience, Catalogue, Context, Tool};

macro_rules! tools {
    ($audience:ident, $set:expr; $($operation:ty),+ $(,)?) => { &[$(Tool::of::<$operation>(Audience::$audience, $set)),+] };
}

const LEDGER: &[Tool] = tools![Models, Some(Toolset::Ledger);
    missions::Create, missions::Get, missions::Attach, missions::Close,
    allocate::Allocate, tasks::Get, claim::Claim, tasks::Start, tasks::Heartbeat, tasks::Release, tasks::Block,
    tasks::Fail, tasks::Cancel, supersede::Supersede, tasks::SetEffort, budgets::SetBudget,
    artifacts::Put, artifacts::Get, submit::Submit, review::Check, review::Verify, review::Commit,
    budgets::Report, recovery::Snapshot,
];

const BUS: &[Tool] = tools![Models, Some(Toolset::Bus);
    presence::Register, presence::List, workers::Start, workers::Stop,
    mail::Send, mail::Poll, mail::Reply, history::Get, history::Activity,
];

const MEMORY: &[Tool] = tools![Models, Some(Toolset::Memory);
    writing::Remember, recall::Search, writing::Revise, writing::Retire, writing::Review,
    handoffs::Prepare, handoffs::Commit, handoffs::Continue, handoffs::Acknowledge,
    contracts::Create, contracts::Conclude, workstreams::Select, workstreams::Bind,
];

/// What a worker's own process asks.
const WORKER: &[Tool] =
    tools![Workers, Some(Toolset::Bus); workers::Serve, duty::Next, duty::Progress, duty::Report];

/// Behind the commands for people.
const OPERATOR: &[Tool] = tools![People, None;
    status::Status, usage::Usage, audit::Log, audit::Verify, audit::Download, decisions::Decisions,
    control::List, control::SetBudget, control::SetPaused,
    inspect::List, inspect::Show, erasing::Forget, capture::Flush, handoffs::List, workstreams::SetBinding,
    about::About, about::Scopes, timeline::Timeline, policies::List, tokens::Create, tokens::List, tokens::Revoke,
    artifacts::Upload,
];

pub static CATALOGUE: Catalogue = Catalogue {
    tools: &[LEDGER, BUS, MEMORY, WORKER, OPERATOR],
    answer_hook: hooks::answer,
    housekeep,
    needs_housekeeping: |cx| Ok(!cx.tx.overdue_leases(cx.now)?.is_empty()),
    notice_caller,
};

/// Ends the leases that have run out. Every writer does this, so that expiry needs no daemon.
fn housekeep(cx: &Context) -> Result<()> {
    cx.follow_clock()?;
    cx.expire_leases()
}

/// Remembers what Codex says about a calling thread, which later tells who spawned whom.
fn notice_caller(cx: &Context) -> Result<(), Abort> {
    if cx.caller.id.thread().is_none() {
        return Ok(());
    }
    let me = cx.me()?;
    cx.notice_model(&me)?;
    cx.tx.save_agent(&me)?;
    Ok(cx.bind_worker_thread()?)
}
