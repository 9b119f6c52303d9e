//! Where hcx runs and how it is set up: the environment, the home, the project and the settings.

mod built_in;
pub mod edits;
mod environment;
mod file;
mod home;
mod isolation;
mod last_good_settings;
mod layers;
mod load;
mod merge;
pub mod origins;
pub mod packs;
mod pin;
mod project;
mod rules;
mod run;
mod salvage;
mod server;
mod settings;
pub mod test_command;
pub mod user_file;

pub use built_in::{BUILT_IN, LOOP_BREAKER, RULES};
pub use environment::{Environment, server_variables, variables};
pub use file::{ADMINISTRATORS_FILE, parse_toml};
pub use home::Home;
pub use isolation::Isolation;
pub use project::{Project, ScopeSource};
pub use rules::Preset;
pub use run::{RUN_VARIABLE, RunSettings};
pub use server::{OnOutage, Secret, Server, address_in};
pub use settings::{
    Check, Extent, HistorySettings, Mode, PolicySource, PolicySpec, SessionLimits, Settings,
    Toolset,
};
