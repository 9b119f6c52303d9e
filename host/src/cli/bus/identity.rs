//! Under which name a shell acts on the bus.

use serde_json::Value;

use crate::cli::terminal::shell::{Identity, client};
use crate::client::TypedCall;
use crate::domain::{BusName, Caller, Result, Sandbox};
use crate::hosts::given_bus_name;

#[derive(clap::Args)]
pub struct Sender {
    /// The name to act under [default: CODEX_AGENT_ID, or else the operator]
    #[arg(long, value_name = "NAME")]
    pub from: Option<BusName>,
}

/// Whoever is at this shell, under that name.
pub fn acting_as(name: Option<BusName>) -> Result<Caller> {
    let mut caller = Identity::default().caller()?;
    let bus_name = name.map_or_else(given_bus_name, |name| Ok(Some(name)))?;
    if caller.id.thread().is_none() {
        caller.id = bus_name
            .as_ref()
            .and_then(|name| name.to_string().parse().ok())
            .unwrap_or(caller.id);
        // No sandbox holds a person's shell.
        caller.thread_info.sandbox = Some(Sandbox::DangerFullAccess);
    }
    Ok(Caller { bus_name, ..caller })
}

pub fn ask_as<O: TypedCall>(name: Option<BusName>, operation: &O) -> Result<(O::Reply, Value)> {
    client()?.ask(acting_as(name)?, operation)
}
