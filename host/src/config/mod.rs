//! Where hcx runs and how it is set up: the environment, the home, the project and the settings.

mod client;
pub mod edits;
mod environment;
mod home;
mod merge;
mod project;
mod server;
mod settings;

pub use environment::{Environment, server_variables, variables};
pub use home::{Home, HookMarker};
pub use project::{Project, ScopeSource};
pub use server::{OnOutage, Server, address_in};
pub use settings::{Check, Mode, PolicySource, PolicySpec, Settings, Toolset, parse_toml};
