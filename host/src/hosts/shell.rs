//! What a host's variables say about a process, whichever host it is.

use std::path::Path;
use std::process::Command;

use crate::conventions::{self, BUS_NAME_VARIABLE};
use crate::domain::{BusName, Code, Result};

/// A command that cannot pass for the thread whose shell or server started it.
pub fn anonymous(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    for variable in conventions::ALL
        .iter()
        .flat_map(|host| host.thread_variables)
    {
        command.env_remove(variable);
    }
    command
}

/// The name on the bus that this process, or the host around it, was given.
pub fn given_bus_name() -> Result<Option<BusName>> {
    let name = std::env::var(BUS_NAME_VARIABLE)
        .ok()
        .filter(|name| !name.is_empty());
    name.map(|name| name.parse()).transpose().map_err(|cause| {
        Code::InvalidArgument.error(
            format!("{BUS_NAME_VARIABLE}: {cause}."),
            "Correct it, or unset it.",
        )
    })
}
