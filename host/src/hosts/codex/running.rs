//! The Codex process that is running a hook, and the two ways to interrupt one of its turns.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::Message;

use super::program;
use crate::domain::{ProcessId, ThreadId};
use crate::hosts::host::Running;
use crate::os::process::Arguments;
use crate::os::{liveness, process, socket};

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
/// Those that a hook can run under, and the commonest of the others.
const SUBCOMMANDS: [&str; 8] = [
    "exec",
    "e",
    "review",
    "app-server",
    "resume",
    "fork",
    "sandbox",
    "mcp-server",
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "fish"];
const CONTROL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct RunningCodex {
    pub process: ProcessId,
    arguments: Arguments,
}

impl RunningCodex {
    /// This process's parent, if that is Codex, or else the parent of the shell that Codex ran it in.
    pub fn find() -> Option<Self> {
        let mut pid = process::parent_id();
        if SHELLS.contains(&name_of(pid)?.as_str()) {
            pid = liveness::parent_of(pid)?;
        }
        Self::at(pid)
    }

    fn at(pid: u32) -> Option<Self> {
        // A downloaded build has its platform in its name, and Linux marks one that was replaced while it ran.
        if !name_of(pid)
            .is_some_and(|name| name.starts_with("codex") && !name.starts_with("codex-code-mode"))
        {
            return None;
        }
        Some(Self {
            process: liveness::identify(pid)?,
            arguments: process::arguments_of(pid),
        })
    }

    fn all() -> impl Iterator<Item = Self> {
        process::named("codex").into_iter().filter_map(Self::at)
    }

    fn has_argument(&self, wanted: impl Fn(&str) -> bool) -> bool {
        words(&self.arguments).into_iter().any(wanted)
    }

    /// Whether it is the server in the background that all of this user's terminal UIs share.
    pub fn is_shared_server(&self) -> bool {
        subcommand(&self.arguments) == Some("app-server")
            && self.has_argument(|it| it.contains("unix://"))
    }

    /// The shared server of this Codex home, where the system tells which that is.
    pub fn shared_server(codex_home: &Path) -> Option<Self> {
        Self::all().filter(Self::is_shared_server).find(|server| {
            let variables = process::environment_of(server.process.pid).unwrap_or_default();
            let default = variables
                .get("HOME")
                .map(|user| Path::new(user).join(".codex"));
            variables
                .get("CODEX_HOME")
                .map(Into::into)
                .or(default)
                .is_some_and(|home| home == codex_home)
        })
    }
}

impl Running for RunningCodex {
    fn process(&self) -> &ProcessId {
        &self.process
    }

    /// Those that run in the folder, or else all.
    fn terminals(&self, folder: &Path) -> Option<Vec<ProcessId>> {
        if !self.is_shared_server() {
            return None;
        }
        let terminals = Self::all()
            .filter(|it| matches!(subcommand(&it.arguments), None | Some("resume" | "fork")));
        let (near, others): (Vec<_>, Vec<_>) =
            terminals.partition(|it| process::folder_of(it.process.pid).as_deref() == Some(folder));
        Some(
            if near.is_empty() { others } else { near }
                .into_iter()
                .map(|it| it.process)
                .collect(),
        )
    }

    fn is_unattended(&self) -> bool {
        matches!(subcommand(&self.arguments), Some("exec" | "e" | "review"))
    }

    /// Only `codex exec` is signalled. Any other Codex may be serving other sessions, so it is asked over its socket.
    fn interrupt(&self, thread: &ThreadId, turn: Option<&str>) -> bool {
        if self.is_unattended() {
            return process::interrupt(&self.process);
        }
        turn.is_some_and(|turn| interrupt_turn(thread, turn).is_some())
    }
}

fn name_of(pid: u32) -> Option<String> {
    Some(process::program_of(pid)?.file_name()?.to_str()?.to_owned())
}

fn words(arguments: &Arguments) -> Vec<&str> {
    match arguments {
        Arguments::Exact(words) => words.iter().map(String::as_str).collect(),
        Arguments::Joined(line) => line.split_whitespace().collect(),
    }
}

/// None for the terminal UI, whose first plain argument is a prompt.
fn subcommand(arguments: &Arguments) -> Option<&str> {
    let mut rest = words(arguments).into_iter();
    let mut may_be_in_a_value = false;
    while let Some(argument) = rest.next() {
        match argument {
            "--" => return None,
            flag if FLAGS_WITH_VALUES.contains(&flag)
                || flag.starts_with('-') && flag.contains('=') =>
            {
                _ = FLAGS_WITH_VALUES.contains(&flag).then(|| rest.next());
                may_be_in_a_value = matches!(arguments, Arguments::Joined(_));
            }
            word if SUBCOMMANDS.contains(&word) => return Some(word),
            word if word.starts_with('-') || may_be_in_a_value => {}
            _ => return None,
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
    use super::{Arguments, subcommand};

    #[test]
    fn the_subcommand_is_found_in_what_ps_prints_on_macos() {
        let spaced = "/Users/me/Library/Application Support/fnm/codex";
        for (program, arguments, expected) in [
            (spaced, "exec --json go", Some("exec")),
            (spaced, "", None),
            (spaced, "fix the exec bug", None),
            (
                "codex",
                "-C /Users/me/My Projects/app exec go",
                Some("exec"),
            ),
            (
                "codex",
                "-c developer_instructions=be brief --search exec go",
                Some("exec"),
            ),
            ("codex", "--cd=/Users/me/My Projects e go", Some("e")),
            (
                "codex",
                "-C /Users/me/My Projects app-server --listen unix://",
                Some("app-server"),
            ),
            ("codex", "-m gpt-6-sol fix the bug", None),
        ] {
            let printed = Arguments::of_ps(&format!("{program} {arguments}"), program);
            assert_eq!(subcommand(&printed), expected, "{arguments}");
        }
    }

    #[test]
    fn a_flags_value_is_not_taken_for_the_subcommand() {
        for (line, expected) in [
            ("codex exec --json go", Some("exec")),
            ("codex -c a=b --search e go", Some("e")),
            ("codex -p exec", None),
            ("codex -C exec app-server", Some("app-server")),
            ("codex -- exec", None),
        ] {
            let arguments = Arguments::Exact(line.split(' ').skip(1).map(String::from).collect());
            assert_eq!(subcommand(&arguments), expected, "{line}");
        }
    }
}
