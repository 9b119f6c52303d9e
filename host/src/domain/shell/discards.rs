//! Recognises a command that throws work away, so that a snapshot can be taken first, or a rule can ask what would be lost.

use std::path::PathBuf;

use super::{Command, Place, Word, parse};

const GIT_COMMANDS: [&str; 7] = [
    "checkout", "restore", "reset", "clean", "stash", "switch", "rm",
];

/// A wrong yes costs only a snapshot.
pub fn may_discard_work(line: &str) -> bool {
    // Most lines are ruled out unparsed.
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| word == "delete" || word == "rimraf" || GIT_COMMANDS.contains(&word))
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
        Some("rm" | "rimraf") => true,
        Some("git") => has(&GIT_COMMANDS),
        Some("find") => has(&["-delete"]),
        _ => command.words.first().is_some_and(|word| !word.is_known),
    }
}

/// The paths that a line deletes with all that is in them, as far as it spells them out. They may have wildcards.
pub fn deleted_recursively(line: &str, place: &Place) -> Vec<PathBuf> {
    if !["rm", "rimraf", "-delete"]
        .iter()
        .any(|sign| line.contains(sign))
    {
        return vec![];
    }
    let resolve = |command: &Command, word: &Word| {
        let path = place.resolve(command.folder.as_deref(), word)?;
        // With a slash behind it, a link stands for the folder that it leads to.
        Some(if word.text.ends_with('/') {
            path.join("")
        } else {
            path
        })
    };
    parse(line)
        .iter()
        .flat_map(|command| {
            targets(&command.words)
                .into_iter()
                .filter_map(move |word| resolve(command, word))
        })
        .collect()
}

fn targets(words: &[Word]) -> Vec<&Word> {
    let Some((program, arguments)) = words.split_first() else {
        return vec![];
    };
    let (before, after) = arguments.split_at(
        arguments
            .iter()
            .position(|word| word.text == "--")
            .unwrap_or(arguments.len()),
    );
    let is_recursive = |word: &Word| match word.text.strip_prefix('-') {
        Some(long) if long.starts_with('-') => {
            long.starts_with("-r") && "-recursive".starts_with(long)
        }
        letters => letters.is_some_and(|it| it.contains(['r', 'R'])),
    };
    let operands = before
        .iter()
        .filter(|word| !word.text.starts_with('-'))
        .chain(after.iter().skip(1))
        .filter(|word| !word.text.is_empty());
    match program.program() {
        "rm" if before.iter().any(is_recursive) => operands.collect(),
        "rimraf" => operands.collect(),
        // With a test such as `-name`, it picks some files and leaves the folder.
        "find"
            if arguments.iter().any(|word| word.text == "-delete")
                && arguments.iter().all(|word| {
                    !word.text.starts_with('-')
                        || ["-delete", "-type", "-depth", "-mindepth", "-print"]
                            .contains(&word.text.as_str())
                }) =>
        {
            arguments
                .iter()
                .take_while(|word| !word.text.starts_with('-'))
                .collect()
        }
        _ => vec![],
    }
}
