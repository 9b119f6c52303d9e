//! Keeps agents' patches away from some paths, and their shells away from some commands.

use hcx_policy::{Verdict, deny, tool::Request};

hcx_policy::gate!(tool, decide);
hcx_policy::validate_settings!(Settings);

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Files or folders, from the project root.
    paths: Vec<String>,
    /// A program, then words that follow it in this order, such as `git push --force`.
    commands: Vec<String>,
}

fn decide(request: Request) -> Verdict {
    let Settings { paths, commands } = hcx_policy::settings();
    let is_protected = |path: &&String| {
        paths
            .iter()
            .any(|prefix| std::path::Path::new(path).starts_with(prefix))
    };
    if let Some(path) = request.paths.iter().find(is_protected) {
        return deny(
            "protected_path",
            format!("{path} is protected. Describe the change for a person to make."),
        );
    }
    let line = request.command.unwrap_or_default();
    match commands.iter().find(|command| {
        line.split([';', '&', '|', '\n', '(', '`'])
            .any(|part| runs(part, command))
    }) {
        Some(command) => deny(
            "protected_command",
            format!("`{command}` is for a person to run. Ask for it instead."),
        ),
        None => Verdict::Allow,
    }
}

/// Catches the ways that a command is commonly written, not one that is disguised.
fn runs(part: &str, command: &str) -> bool {
    let is_preamble = |word: &&str| word.contains('=') || ["sudo", "env", "time"].contains(word);
    let mut words = part
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '\'', ')']))
        .skip_while(is_preamble);
    let mut wanted = command.split_whitespace();
    words.next().and_then(|program| program.rsplit('/').next()) == wanted.next()
        && wanted.all(|wanted| words.any(|word| word == wanted))
}
