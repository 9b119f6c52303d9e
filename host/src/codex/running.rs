//! The Codex process that is running a hook, and the two ways to interrupt one of its turns.

use super::program;
use crate::domain::{ProcessId, ThreadId};
use crate::os::{liveness, process, socket};
use serde_json::{Value, json};
use std::time::Duration;
use tungstenite::Message;

/// The flags that may come before a subcommand and take a value, which must not be taken for the subcommand.
const FLAGS_WITH_VALUES: [&str; 20] = [
    "-c",
    "--config",
    "-m",
    "--model",
    "-p",
    "--profile",
    "-s",
    "--sandbox",
    "-a",
    "--ask-for-approval",
    "-C",
    "--cd",
    "-i",
    "--image",
    "--add-dir",
    "--enable",
    "--disable",
    "--local-provider",
    "--remote",
    "--remote-auth-token-env",
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "fish"];
const CONTROL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct RunningCodex {
    pub process: ProcessId,
    subcommand: Option<String>,
}

impl RunningCodex {
    /// This process's parent, if that is Codex, or else the parent of the shell that Codex ran it in.
    pub fn find() -> Option<Self> {
        let name_of = |pid| Some(process::program_of(pid)?.file_name()?.to_str()?.to_owned());
        let mut pid = process::parent_id();
        if SHELLS.contains(&name_of(pid)?.as_str()) {
            pid = liveness::parent_of(pid)?;
        }
        // A downloaded build has its platform in its name, and Linux marks one that was replaced while it ran.
        if !name_of(pid)?.starts_with("codex") {
            return None;
        }
        Some(Self {
            process: liveness::identify(pid)?,
            subcommand: subcommand(&process::arguments_of(pid)).map(String::from),
        })
    }

    /// Whether it is `codex exec`, which runs one session and has no person watching.
    pub fn is_exec(&self) -> bool {
        matches!(self.subcommand.as_deref(), Some("exec" | "e" | "review"))
    }

    /// Asks for the turn to be ended, and returns whether that was accepted.
    ///
    /// Only `codex exec` is signalled. Any other Codex may be serving other sessions, so it is asked over its socket.
    pub fn interrupt(&self, thread: &ThreadId, turn: Option<&str>) -> bool {
        if self.is_exec() {
            return process::interrupt(&self.process);
        }
        turn.is_some_and(|turn| interrupt_turn(thread, turn).is_some())
    }
}

fn subcommand(arguments: &[String]) -> Option<&str> {
    let mut rest = arguments.iter().skip(1).map(String::as_str);
    while let Some(argument) = rest.next() {
        match argument {
            "--" => return None,
            flag if FLAGS_WITH_VALUES.contains(&flag) => _ = rest.next(),
            flag if flag.starts_with('-') => {}
            word => return Some(word),
        }
    }
    None
}

/// The terminal UI's background server takes the app-server protocol over WebSocket. None if it is not there, or does
/// not know the thread.
fn interrupt_turn(thread: &ThreadId, turn: &str) -> Option<()> {
    let path = program::home()
        .ok()?
        .join("app-server-control/app-server-control.sock");
    let stream = socket::connect(&path, CONTROL_TIMEOUT).ok()?;
    let (mut connection, _) = tungstenite::client("ws://localhost/", stream).ok()?;
    let client = json!({ "clientInfo": { "name": "hcx", "version": env!("CARGO_PKG_VERSION") } });
    let target = json!({ "threadId": thread.local(), "turnId": turn });
    for (id, (method, params)) in [("initialize", client), ("turn/interrupt", target)]
        .into_iter()
        .enumerate()
    {
        connection
            .send(Message::text(
                json!({ "id": id, "method": method, "params": params }).to_string(),
            ))
            .ok()?;
        let reply = loop {
            let message: Value =
                serde_json::from_slice(&connection.read().ok()?.into_data()).unwrap_or_default();
            if message["id"] == id && message["method"].is_null() {
                break message;
            }
        };
        reply.get("result")?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_flags_value_is_not_taken_for_the_subcommand() {
        for (line, expected) in [
            ("codex exec --json go", Some("exec")),
            ("codex -c a=b --search e go", Some("e")),
            ("codex -p exec", None),
            ("codex -C exec app-server", Some("app-server")),
            ("codex -- exec", None),
        ] {
            let arguments: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(super::subcommand(&arguments), expected, "{line}");
        }
    }
}
