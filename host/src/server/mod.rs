//! `hcx serve` and `hcx ui`: the dashboard, MCP and a team's clients, over HTTP.

mod admission;
mod backlog;
mod confinement;
mod connections;
mod dashboard;
mod direct;
mod fair_queue;
mod gateway;
mod guard;
mod lanes;
mod listener;
mod mailboxes;
mod metrics;
mod page;
mod peers;
mod refusal;
mod routes;
mod rules;
mod site;
mod turn_files;

pub use dashboard::schema as dashboard_schema;
pub use gateway::Gateway;
pub use listener::{Listening, serve};
pub use site::{Backend, Link};
