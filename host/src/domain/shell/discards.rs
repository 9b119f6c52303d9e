//! Recognises a command that throws work away, so that a snapshot can be taken first.

use super::{Command, parse};

const GIT_COMMANDS: [&str; 7] = [
    "checkout", "restore", "reset", "clean", "stash", "switch", "rm",
];

/// A wrong yes costs only a snapshot.
pub fn may_discard_work(line: &str) -> bool {
    // Most lines are ruled out unparsed.
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| word == "delete" || GIT_COMMANDS.contains(&word))
        && parse(line).iter().any(discards)
}

fn discards(command: &Command) -> bool {
    let has = |wanted: &[&str]| {
        command
            .words
            .iter()
            .any(|word| wanted.contains(&word.text.as_str()))
    };
    match command.words.first().map(|word| word.program()) {
        Some("rm") => true,
        Some("git") => has(&GIT_COMMANDS),
        Some("find") => has(&["-delete"]),
        _ => command.words.first().is_some_and(|word| !word.is_known),
    }
}
