//! Finds the command that runs a project's tests, from the files at its root.

use std::path::Path;

use super::edits::plain;
use crate::os::files::read_if_present;

pub fn find(root: &Path) -> Option<Vec<&'static str>> {
    let has = |file: &str| root.join(file).exists();
    // A file that cannot be read only means that no command is suggested from it.
    let read = |file: &str| {
        read_if_present(&root.join(file))
            .ok()
            .flatten()
            .map(|it| plain(&it))
    };
    let marks_python = [
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "pytest.ini",
        "tox.ini",
    ];

    let command = if has("Cargo.toml") {
        "cargo test"
    } else if read("package.json").is_some_and(|text| has_test_script(&text)) {
        let managers = [
            ("pnpm-lock.yaml", "pnpm test"),
            ("yarn.lock", "yarn test"),
            ("bun.lock", "bun run test"),
            ("bun.lockb", "bun run test"),
        ];
        let manager = managers.into_iter().find(|(lock_file, _)| has(lock_file));
        manager.map_or("npm test", |(_, command)| command)
    } else if has("go.mod") {
        "go test ./..."
    } else if marks_python.into_iter().any(has) {
        if has(".venv/bin/python") || has("uv.lock") {
            ".venv/bin/python -m pytest"
        } else if has("venv/bin/python") {
            "venv/bin/python -m pytest"
        } else if has("poetry.lock") {
            "poetry run pytest"
        } else {
            "python3 -m pytest"
        }
    } else {
        let makefile = ["GNUmakefile", "makefile", "Makefile"]
            .into_iter()
            .find_map(read)?;
        let targets = [("test", "make test"), ("check", "make check")];
        targets
            .into_iter()
            .find(|(target, _)| has_target(&makefile, target))?
            .1
    };
    Some(command.split(' ').collect())
}

/// `npm init` writes a test script that only fails.
fn has_test_script(package: &str) -> bool {
    let package: serde_json::Value = serde_json::from_str(package).unwrap_or_default();
    let script = package["scripts"]["test"].as_str();
    script.is_some_and(|script| !script.contains("no test specified"))
}

fn has_target(makefile: &str, target: &str) -> bool {
    let rules = makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']));
    rules
        .filter_map(|line| line.split_once(':'))
        .filter(|(_, after)| !after.starts_with('='))
        .any(|(targets, _)| targets.split_whitespace().any(|it| it == target))
}

/// The check as a new settings file suggests it.
pub fn as_comment(command: &[impl AsRef<str>]) -> String {
    format!(
        "# [checks.test]\n# run = {}",
        toml_edit::Array::from_iter(command.iter().map(AsRef::as_ref))
    )
}

/// Takes the marks off that suggestion.
pub fn switch_on(settings: &str, check: &super::Check) -> String {
    let comment = as_comment(&check.run);
    let slow = if check.missions_only {
        "\nmissions_only = true"
    } else {
        ""
    };
    settings.replacen(&comment, &(comment.replace("# ", "") + slow), 1)
}
