//! Starts hcx itself again, for work that must outlive the present process.

use std::process::{Command, Stdio};

use super::machine::Machine;
use crate::config::Home;
use crate::domain::Result;
use crate::hosts;
use crate::os::process;

/// Starts hcx on the same ledger, and does not wait for it.
pub fn in_background(machine: &Machine, arguments: &[&str]) -> Result<()> {
    let mut command = hcx(&machine.environment.home)?;
    command.args(arguments).current_dir(&machine.project.root);
    if machine.environment.database.is_none() {
        command.env_remove("HCX_DATABASE_URL");
    }
    // Codex ends the process group of a hook or a server that it is done with.
    process::detach(process::in_own_group(&mut command)).map(drop)
}

/// A command that runs hcx on the same home, with nothing on its standard streams.
pub fn hcx(home: &Home) -> Result<Command> {
    let mut command = hosts::anonymous(process::own_program()?);
    command
        .env("HCX_HOME", &home.root)
        .env("HCX_DB", &home.ledger)
        .env("HCX_ARTIFACTS", &home.artifacts);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    Ok(command)
}
