//! Starts hcx itself again, for work that must outlive the present process.

use std::process::{Command, Stdio};

use crate::codex::program;
use crate::config::Home;
use crate::domain::Result;
use crate::os::process;

/// A command that runs hcx on the same home, with nothing on its standard streams.
pub fn hcx(home: &Home) -> Result<Command> {
    let mut command = program::anonymous(process::own_program()?);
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
