//! The ledger's rules. No I/O happens here, and time is passed in.

mod agent;
mod budget;
mod error;
mod event;
mod evidence;
pub mod graph;
mod ids;
mod meter;
mod mission;
mod path;
mod task;
pub mod text;
mod time;
mod transition;

pub use agent::{Agent, Caller, Duty, Sighting, StopRecord};
pub use budget::{Account, BudgetPatch, Limits, Measure, Standing, Usage};
pub use error::{Code, Error, Result};
pub use event::{Decision, Event, Subject};
pub use evidence::{CheckRun, Evidence, Workplace};
pub use ids::{AgentId, Digest, MissionId, Scope, TaskId, ThreadId};
pub use meter::{Charge, Meter, Price, Reading, Spending, Tokens};
pub use mission::{Mission, MissionState};
pub use path::ProjectPath;
pub use task::{Candidate, Lease, Progress, Rejection, Review, Risk, State, SubmittedFile, Task};
pub use text::Text;
pub use time::Timestamp;
pub use transition::Action;
