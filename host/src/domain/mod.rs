//! The ledger's rules. No I/O happens here, and time is passed in.

mod agents;
mod changes;
mod error;
mod event;
mod ids;
pub mod json;
pub mod memory;
mod path;
pub mod secrets;
pub mod shell;
mod spending;
pub mod tasks;
pub mod text;
pub mod time;

pub use agents::access::{Access, Token};
pub use agents::agent::{Agent, Caller, HookState, Origin, StopRecord, ThreadInfo};
pub use agents::approval::{Approval, ApprovalState, ApprovedCall, ExactCommand};
pub use agents::bus::{
    Member, Message, MessageKind, MessageState, ProcessId, Sandbox, Worker, WorkerKind, WorkerSpec,
};
pub use agents::decision::{Decision, PolicyVerdict, Relation, Step};
pub use agents::hook::{
    CallFingerprint, ChildRef, Execution, HookEvent, HookKind, HookVerdict, MAX_CONTEXT_BYTES,
    Rewrite, SpawnRequest, StartReason, ToolAction, ToolCall, ToolInput,
};
pub use agents::said::{Notice, Said, Topic};
pub use agents::turns::{CheckOutcome, Session, Spent, Turn, Verdict};
pub use changes::attribution::{Party, Phase, is_by_product};
pub use changes::change_records::{
    Acceptance, Acceptances, Attempt, Diff, Presence, Series, TaskChanges, TreeRecord,
};
pub use changes::change_set::{
    Attribution, Change, ChangeKind, ChangeSet, Edit, FileMode, FileVersion, Interval, Merge,
    Revert, Suspect,
};
pub use changes::evidence::{COPIES_FOLDER, CheckRun, Evidence, Stored, Workplace, around_copy};
pub use changes::test_counts::TestCounts;
pub use changes::write_scope::{Coverage, Patterns, WriteScope};
pub use error::{Code, Error, Result};
pub use event::{Event, EventKind, MailStep, Subject};
pub use ids::{
    AgentId, ApprovalId, BusName, Citation, ContractId, Digest, HandoffId, HostId, ItemId,
    MemoryId, MessageId, MissionId, Scope, SessionId, TaskId, TaskOrMission, ThreadId, TokenName,
    TurnKey, WorkId,
};
pub use memory::fact::{Memory, MemoryState, Source};
pub use memory::handoff::{Contract, ContractOutcome, Drift, Handoff, HandoffNotes, Worktree};
pub use memory::vector::Vector;
pub use path::ProjectPath;
pub use spending::accounts::AccountChain;
pub use spending::activity::{Activity, PendingCall};
pub use spending::amounts::{Amount, BudgetPatch, Limits, Measure, Usage};
pub use spending::budget::{Account, Balance};
pub use spending::halt::{AtLimit, Grace, Halt, HaltAction, Hold, Reach, StopCause, Timing};
pub use spending::meter::{
    Charge, Cursor, Helper, Landmark, Meter, Reading, Response, Spending, Tier, Tokens,
};
pub use spending::price::{PRICE_LIST, Price, Prices};
pub use spending::quota::{Quota, QuotaWindow, UsageLimit, WindowLength};
pub use spending::session::{DayShare, Period, Tally};
pub use tasks::duty::Duty;
pub use tasks::mission::{Mission, MissionState};
pub use tasks::questions::{Question, Questions};
pub use tasks::spawn::{Spawn, task_named_in};
pub use tasks::subtree::Subtree;
pub use tasks::task::{
    Candidate, Denial, Lease, Progress, Rejection, Review, Risk, StandingApproval, State,
    SubmittedFile, Task,
};
pub use tasks::transition::Action;
pub use text::Text;
pub use time::{Span, Timestamp};
