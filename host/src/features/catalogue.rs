//! The list of every operation, and the other things that the features hand to the engine.

use super::bus::{history, mail, presence, worker_calls, workers};
use super::evidence::{accept, diff, revert, run_checks, submit, upload, verify};
use super::inbox::{list, news, obstacles, settle, show_task};
use super::memory::{capture, edit, forget, inspect, recall, vectors};
use super::missions::{
    allocate, claim, control, direct, recovery, report, status, timeline, writes,
};
use super::sessions::{review, turns, views};
use crate::config::Toolset;
use crate::domain::Result;
use crate::engine::{Abort, Audience, Catalogue, Context, Housekeeping, Tool};
use crate::features::admin::{about, audit, decisions, policies, tokens};
use crate::features::handoffs::{self, contracts, notes, workstreams};
use crate::features::limits::{budgets, holds, overview, usage};
use crate::features::tasks::{effort, leases, names, steps, supersede};
use crate::features::{artifacts, hooks};

macro_rules! tools {
    ($audience:ident, $set:expr; $($operation:ty),+ $(,)?) => { &[$(Tool::of::<$operation>(Audience::$audience, $set)),+] };
}

const LEDGER: &[Tool] = tools![Models, Some(Toolset::Ledger);
    direct::Create, direct::Get, direct::Attach, direct::Close,
    allocate::Allocate, steps::Get, claim::Claim, steps::Start, steps::Heartbeat, steps::Release, steps::Block,
    steps::Fail, steps::Cancel, supersede::Supersede, effort::SetEffort, writes::Widen, budgets::SetBudget,
    upload::Put, artifacts::Get, submit::Submit, diff::TaskDiff, verify::Check, verify::Verify, verify::Commit,
    budgets::Report, recovery::Snapshot,
];

const BUS: &[Tool] = tools![Models, Some(Toolset::Bus);
    presence::Register, presence::List, workers::Start, workers::Stop,
    mail::Send, mail::Poll, mail::Reply, history::Get, history::Activity,
];

const MEMORY: &[Tool] = tools![Models, Some(Toolset::Memory);
    edit::Remember, recall::Search, edit::Revise, edit::Retire, edit::Review,
    notes::Prepare, notes::Commit, notes::Continue, notes::Acknowledge,
    contracts::Create, contracts::Conclude, workstreams::Select, workstreams::Bind,
];

/// The operations that hcx's own processes on the bus call, such as a worker's.
const WORKER: &[Tool] = tools![Workers, Some(Toolset::Bus); mail::Return, workers::Serve, worker_calls::Next, worker_calls::Progress, worker_calls::Report];

/// The operations behind the commands and the dashboard. No setting switches them off.
const OPERATOR: &[Tool] = tools![People, None;
    status::Status, usage::Usage, holds::Release, overview::List, overview::Days, overview::Raise, audit::Log, audit::Verify, audit::Download, audit::Find, decisions::Decisions,
    control::List, control::InUse, control::SetBudget, control::SetPaused,
    inspect::List, inspect::Show, forget::Forget, capture::Flush, vectors::Status,
    handoffs::inspect::List, handoffs::inspect::Show, handoffs::inspect::Forget, workstreams::SetBinding,
    about::About, about::Scopes, timeline::Timeline, policies::List, tokens::Create, tokens::List, tokens::Revoke,
    upload::Upload, upload::FindLacking,
    diff::Refresh, diff::Show, accept::Accept, revert::Revert, run_checks::List, report::Get,
    list::List, show_task::Show, settle::Settle, views::List, views::Show, views::Latest, views::Worktrees, obstacles::Find, turns::Record, review::Review, review::Conclude, review::Clear, review::Reverted, review::Accept, news::Unsent, news::Claim,
];

pub static CATALOGUE: Catalogue = Catalogue {
    tools: &[LEDGER, BUS, MEMORY, WORKER, OPERATOR],
    answer_hook: hooks::answer,
    housekeeping: Housekeeping {
        before_transaction: end_leases,
        is_due: |cx| Ok(!cx.tx.overdue_leases(cx.now)?.is_empty()),
        before_operation: notice_caller,
        name_thread: names::of_thread,
    },
};

/// Ends the leases that have run out. Every writer does this, so that expiry needs no daemon.
fn end_leases(cx: &Context) -> Result<()> {
    leases::follow_clock(cx)?;
    leases::expire_leases(cx)
}

/// Remembers what Codex says about a calling thread, which later tells who spawned whom.
fn notice_caller(cx: &Context) -> Result<(), Abort> {
    if cx.caller.id.thread().is_none() {
        return Ok(());
    }
    let mut me = cx.me()?;
    effort::notice_model(cx, &me)?;
    // A thread that changes the ledger is getting somewhere, however often it has been compacted.
    if let Some(meter) = &mut me.meter {
        meter.cursor.activity.idle_compactions = 0;
    }
    cx.tx.save_agent(&me)?;
    worker_calls::bind_worker_thread(cx)
}
