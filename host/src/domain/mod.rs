//! The ledger's rules. No I/O happens here, and time is passed in.

mod access;
mod accounts;
mod activity;
mod agent;
mod amounts;
mod approval;
mod attribution;
mod budget;
mod bus;
mod change_records;
mod changes;
mod decision;
mod duty;
mod error;
mod event;
mod evidence;
pub mod graph;
mod halt;
mod handoff;
mod hook;
mod ids;
pub mod json;
mod memory;
mod meter;
mod mission;
mod path;
pub mod prompt;
mod questions;
mod quota;
mod said;
pub mod secrets;
mod session;
pub mod shell;
mod spawn;
mod subtree;
mod task;
pub mod text;
mod time;
mod transition;
mod vector;
pub mod words;
mod write_scope;

pub use access::{Access, Token};
pub use accounts::AccountChain;
pub use activity::Activity;
pub use agent::{Agent, Caller, HookState, Origin, StopRecord, ThreadInfo};
pub use amounts::{Amount, BudgetPatch, Limits, Measure, Usage};
pub use approval::{Approval, ApprovalState, ApprovedCall};
pub use attribution::{Party, Phase, is_by_product};
pub use budget::{Account, Balance};
pub use bus::{
    Member, Message, MessageKind, MessageState, ProcessId, Sandbox, Worker, WorkerKind, WorkerSpec,
};
pub use change_records::{
    Acceptance, Acceptances, Attempt, Diff, Presence, Series, TaskChanges, TreeRecord,
};
pub use changes::{
    Attribution, Change, ChangeKind, ChangeSet, Edit, FileMode, FileVersion, Interval, Revert,
    Suspect,
};
pub use decision::{Decision, PolicyVerdict, Relation, Step};
pub use duty::Duty;
pub use error::{Code, Error, Result};
pub use event::{Event, EventKind, MailStep, Subject};
pub use evidence::{CheckRun, Evidence, Stored, Workplace};
pub use halt::{AtLimit, Grace, Halt, HaltAction, Hold, Reach, StopCause, Timing};
pub use handoff::{Contract, ContractOutcome, Drift, Handoff, HandoffNotes, Worktree};
pub use hook::{
    CallFingerprint, ChildRef, Execution, HookEvent, HookKind, HookVerdict, MAX_CONTEXT_BYTES,
    Rewrite, SpawnRequest, StartReason, ToolAction, ToolCall, ToolInput,
};
pub use ids::{
    AgentId, ApprovalId, BusName, Citation, ContractId, Digest, HandoffId, HostId, ItemId,
    MemoryId, MessageId, MissionId, Scope, TaskId, TaskOrMission, ThreadId, TokenName,
};
pub use memory::{Memory, MemoryState, Source};
pub use meter::{Charge, Cursor, Landmark, Meter, Price, Reading, Response, Spending, Tokens};
pub use mission::{Mission, MissionState};
pub use path::ProjectPath;
pub use questions::{Question, Questions};
pub use quota::{Quota, QuotaWindow, UsageLimit, WindowLength};
pub use said::{Notice, Said, Topic};
pub use session::{Period, Tally};
pub use spawn::{Spawn, task_named_in};
pub use subtree::Subtree;
pub use task::{
    Candidate, Denial, Lease, Progress, Rejection, Review, Risk, StandingApproval, State,
    SubmittedFile, Task,
};
pub use text::Text;
pub use time::Timestamp;
pub use transition::Action;
pub use vector::Vector;
pub use write_scope::{Coverage, Patterns, WriteScope};
