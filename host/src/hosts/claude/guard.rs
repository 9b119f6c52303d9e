//! Keeps an agent's edit tools and plain commands away from what governs it. Claude Code has no sandbox unless the user switches it on.
//!
//! This stops a shortcut. A program that hides what it writes is stopped only by a sandbox.

use std::path::{Path, PathBuf};

use super::program;
use crate::config::{ADMINISTRATORS_FILE, Home};
use crate::conventions::SETTINGS_FILE;
use crate::domain::{ProjectPath, shell};

/// The files that switch hcx on in any project, and the folders that hold them.
const FILES: [&str; 7] = [
    SETTINGS_FILE,
    ".codex/hooks.json",
    ".codex/config.toml",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".claude.json",
];
const FOLDERS: [&str; 2] = [".codex", ".claude"];
/// These change no file that they are given.
const READERS: [&str; 19] = [
    "cat", "head", "tail", "less", "grep", "rg", "ls", "wc", "diff", "jq", "stat", "file", "test",
    "[", "echo", "printf", "cd", "du", "hcx",
];
const GIT_WRITERS: [&str; 6] = ["checkout", "restore", "rm", "mv", "clean", "stash"];

fn refusal(what: impl std::fmt::Display) -> String {
    format!("Only the user may change {what}. Tell them what you need.")
}

fn is_guarded(home: &Home, path: &Path) -> bool {
    let plain = ProjectPath::within("/".as_ref(), path)
        .map_or(path.into(), |inside| Path::new("/").join(inside.as_str()));
    let real = plain.ancestors().find_map(|existing| {
        Some(
            existing
                .canonicalize()
                .ok()?
                .join(plain.strip_prefix(existing).ok()?),
        )
    });
    let places: [PathBuf; 4] = [
        home.root.clone(),
        home.ledger.clone(),
        ADMINISTRATORS_FILE.into(),
        program::home().join("settings.json"),
    ];
    [Some(plain), real].iter().flatten().any(|path| {
        places.iter().any(|place| path.starts_with(place))
            || FILES
                .iter()
                .chain(&FOLDERS)
                .any(|name| path.ends_with(name))
    })
}

pub fn judge_edit(home: &Home, path: &Path) -> Option<String> {
    is_guarded(home, path).then(|| refusal(path.display()))
}

pub fn judge_command(home: &Home, line: &str, cwd: &Path, is_child: bool) -> Option<String> {
    // Most lines are spared the parser.
    let own_name = home.root.file_name().unwrap_or_default().to_string_lossy();
    let could_reach = |text: &str| {
        [
            "hcx",
            "HCX_",
            ".codex",
            ".claude",
            ".mcp.json",
            "CLAUDE_",
            &own_name,
        ]
        .iter()
        .any(|sign| text.contains(sign))
    };
    if !could_reach(line)
        && !FOLDERS.iter().any(|name| cwd.ends_with(name))
        && !cwd.starts_with(&home.root)
    {
        return None;
    }
    let user = std::env::home_dir().unwrap_or_default();
    let expanded = |text: &str| {
        let starts = [
            ("~", &user),
            ("$HOME", &user),
            ("${HOME}", &user),
            ("$HCX_HOME", &home.root),
            ("$CLAUDE_CONFIG_DIR", &program::home()),
        ]
        .map(|(word, path)| (word, path.clone()));
        let text = text.replace('"', "");
        starts
            .iter()
            .find_map(|(word, path)| {
                Some(path.join(text.strip_prefix(word)?.trim_start_matches('/')))
            })
            .unwrap_or(text.into())
    };
    for command in shell::parse(line) {
        let program = command.words.first().map_or("", |word| word.program());
        let has = |wanted: &[&str]| {
            command
                .words
                .iter()
                .any(|word| wanted.contains(&word.text.as_str()))
        };
        // hcx knows an agent's shell by a variable, which is the same in every thread.
        if program == "hcx"
            && (["CLAUDE_CODE_SESSION_ID", "env -i", "env - "]
                .iter()
                .any(|sign| line.contains(sign))
                || is_child && has(&["call"]))
        {
            return Some("Use hcx's tools. Its commands for the user are not yours to run.".into());
        }
        let only_reads = match program {
            "git" => !has(&GIT_WRITERS),
            "sed" => !command.words.iter().any(|word| word.text.starts_with("-i")),
            "find" => !has(&["-delete", "-exec"]),
            _ => READERS.contains(&program),
        };
        let operands = command
            .words
            .iter()
            .skip(1)
            .chain(&command.input)
            .filter(|_| !only_reads);
        let targets = command
            .redirections
            .iter()
            .filter(|(operator, _)| operator.contains('>'))
            .map(|(_, target)| target);
        let folder = cwd.join(expanded(
            &command.folder.clone().unwrap_or_default().to_string_lossy(),
        ));
        // A path may be part of a word, as in `of=PATH` or a line of Python.
        let pieces = operands.chain(targets).flat_map(|word| {
            std::iter::once(word.text.as_str())
                .chain(word.text.split(['=', '\'', '"', '(', ')', ',', ' ', '\n']))
        });
        if let Some(piece) = pieces
            .filter(|piece| !piece.is_empty() && !piece.starts_with('-'))
            .find(|piece| is_guarded(home, &folder.join(expanded(piece))))
        {
            return Some(refusal(piece));
        }
    }
    None
}
