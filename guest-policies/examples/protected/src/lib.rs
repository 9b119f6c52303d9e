//! Keeps agents' patches away from some paths, and their shells away from some commands.

use hcx_policy::{SimpleCommand, Verdict, deny, facts, tool::Request};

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
    let parsed = facts::commands();
    let is_run = |command: &&String| parsed.iter().any(|simple| runs(simple, command));
    match commands.iter().find(is_run) {
        Some(command) => deny(
            "protected_command",
            format!("`{command}` is for a person to run. Ask for it instead."),
        ),
        None => Verdict::Allow,
    }
}

/// hcx has already looked through quotes, subshells and wrappers such as `sudo`.
fn runs(simple: &SimpleCommand, command: &str) -> bool {
    let mut words = simple.words.iter().map(|word| word.text.as_str());
    let mut wanted = command.split_whitespace();
    words.next().and_then(|program| program.rsplit('/').next()) == wanted.next()
        && wanted.all(|wanted| words.any(|word| word == wanted))
}
