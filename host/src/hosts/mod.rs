//! The programs that run agents. [`Host`] is all that the rest of hcx asks of one, and each folder here holds one host's formats.

pub mod claude;
pub mod codex;
pub mod finding;
pub mod history;
mod host;
mod install;
pub mod lines;
mod redirect;
pub mod setup;
mod shell;

pub use host::{CallOrigin, Equipment, Host, Payload, Running, ToolRun, WorkerEvent};
use serde_json::{Map, Value};
pub use shell::{anonymous, given_bus_name};

use crate::domain::{Caller, HostId, Result};

pub const ALL: [&dyn Host; 2] = [&codex::Codex, &claude::Claude];

/// Those whose programs are on this machine. It is never empty: with none, it has the first, whose error says how to get it.
pub fn installed() -> Vec<&'static dyn Host> {
    Some(Vec::from_iter(
        ALL.into_iter().filter(|host| host.program().is_ok()),
    ))
    .filter(|found| !found.is_empty())
    .unwrap_or(vec![ALL[0]])
}

/// The host that runs this hook or this MCP server.
pub fn of_this_process() -> &'static dyn Host {
    let named = std::env::var_os(crate::conventions::HOST_VARIABLE);
    named
        .and_then(|name| ALL.into_iter().find(|host| name == *host.id().to_string()))
        .unwrap_or(ALL[0])
}

pub fn of(id: HostId) -> &'static dyn Host {
    match id {
        HostId::Codex => &codex::Codex,
        HostId::Claude => &claude::Claude,
    }
}

/// Who is behind an MCP call, by its `_meta`. None for a client that is no host.
pub fn origin_of_call(meta: &Map<String, Value>) -> Result<Option<CallOrigin>> {
    ALL.iter()
        .find_map(|host| host.origin_of_call(meta).transpose())
        .transpose()
}

/// The thread whose shell is running this process, if any.
pub fn caller_of_shell() -> Result<Option<Caller>> {
    ALL.iter()
        .find_map(|host| host.caller_of_shell().transpose())
        .transpose()
}

/// The paths in a worktree that the user keeps from the agents of any host, as the lines of a `.gitignore` file.
pub fn denied_paths(root: &std::path::Path) -> Vec<String> {
    ALL.iter()
        .flat_map(|host| host.denied_paths(root))
        .collect()
}
