//! The files that a call edits through Codex's patch format.

use std::path::PathBuf;

use crate::domain::shell;

const PROGRAMS: [&str; 2] = ["apply_patch", "applypatch"];
const HEADERS: [&str; 4] = [
    "*** Add File:",
    "*** Update File:",
    "*** Delete File:",
    "*** Move to:",
];

/// The files that a patch names, as it writes them, so from the call's working directory.
pub fn edited_by_patch(patch: &str) -> Vec<PathBuf> {
    paths(patch).into_iter().map(PathBuf::from).collect()
}

/// The same for a shell line that runs `apply_patch`.
pub fn edited_by_shell(line: &str) -> Vec<PathBuf> {
    // Most lines are spared the parser.
    if !PROGRAMS.iter().any(|program| line.contains(program)) {
        return vec![];
    }
    let mut edited = Vec::new();
    for command in shell::parse(line) {
        let Some((program, arguments)) = command.words.split_first() else {
            continue;
        };
        let is_unreadable =
            !program.is_known && PROGRAMS.iter().any(|name| program.text.contains(name));
        if !is_unreadable && !PROGRAMS.contains(&program.program()) {
            continue;
        }
        // A patch that comes through a pipe or a variable is somewhere else in the line.
        let given = command
            .input
            .as_ref()
            .or(arguments.first())
            .map_or(vec![], |patch| paths(&patch.text));
        let named = if given.is_empty() { paths(line) } else { given };
        let folder = command
            .folder
            .clone()
            .filter(|it| !it.starts_with("~"))
            .unwrap_or_default();
        edited.extend(named.into_iter().map(|path| folder.join(path)));
    }
    edited.dedup();
    edited
}

/// If this line is `apply_patch` with its patch, alone or after one `cd`, the folder that it runs in.
pub fn folder_of_lone_patch(line: &str) -> Option<PathBuf> {
    let commands = line.contains("\n*** ").then(|| shell::parse(line))?;
    let is = |command: &shell::Command, names: &[&str]| {
        command
            .words
            .first()
            .is_some_and(|word| names.contains(&word.program()))
    };
    let (last, before) = commands.split_last()?;
    let is_lone =
        is(last, &PROGRAMS) && before.len() <= 1 && before.iter().all(|it| is(it, &["cd"]));
    last.folder.clone().filter(|_| is_lone)
}

/// The patch with another path in each of its headers.
pub fn with_paths(patch: &str, replace: impl Fn(&str) -> String) -> String {
    let (mut rewritten, mut copied_to) = (String::new(), 0);
    for path in paths(patch) {
        let start = path.as_ptr().addr() - patch.as_ptr().addr();
        rewritten.extend([&patch[copied_to..start], &replace(path)]);
        copied_to = start + path.len();
    }
    rewritten + &patch[copied_to..]
}

fn paths(patch: &str) -> Vec<&str> {
    // Codex trims a header's line, except among an update's lines, where a leading space marks context.
    let mut in_update = false;
    let headers = patch.lines().filter_map(|line| {
        let line = if in_update { line } else { line.trim_start() };
        let (header, path) = HEADERS
            .iter()
            .find_map(|header| Some((*header, line.strip_prefix(header)?)))?;
        in_update = matches!(header, "*** Update File:" | "*** Move to:");
        Some(path.trim())
    });
    headers.collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{edited_by_shell, paths};

    #[test]
    fn a_patch_in_the_shell_is_placed_where_it_runs() {
        let patch = "*** Begin Patch\n*** Add File: f\n+it's $(x)\n*** End Patch";
        let document = format!("<<'EOF'\n{patch}\nEOF");
        for (line, expected) in [
            (format!("apply_patch {document}"), &["f"][..]),
            (format!("cd a; apply_patch {document}"), &["a/f"]),
            (format!("cd a && cd b && applypatch {document}"), &["a/b/f"]),
            (format!("(cd a; ls)\napply_patch {document}"), &["f"]),
            (
                format!("cd a\napply_patch {document}\ncd b\napply_patch {document}"),
                &["a/f", "a/b/f"],
            ),
            (format!("cd a && apply_patch \"{patch}\""), &["a/f"]),
            (
                format!("cd a && cat <<'EOF' | apply_patch\n{patch}\nEOF"),
                &["a/f"],
            ),
            (format!("cat > apply_patch.md {document}"), &[]),
        ] {
            assert_eq!(
                edited_by_shell(&line),
                expected
                    .iter()
                    .map(std::path::Path::new)
                    .collect::<Vec<_>>(),
                "{line}"
            );
        }
    }

    #[test]
    fn headers_are_found_and_content_is_not() {
        let patch = "*** Begin Patch\r\n  *** Add File: a b.txt \r\n+*** Add File: added\n*** Update File: c\n\
                     *** Move to: ../d\n@@\n *** Delete File: context\n-x\n*** Delete File: /e\n*** End Patch";
        assert_eq!(paths(patch), ["a b.txt", "c", "../d", "/e"]);
    }

    proptest! {
        #[test]
        fn no_content_hides_or_adds_a_path(
            files in prop::collection::vec(("[a-z/.é]{1,12}", prop::collection::vec("[ +-](\\*\\*\\* Add File: )?\\PC{0,20}", 0..5)), 0..6),
        ) {
            let hunks = files.iter().map(|(path, lines)| format!("*** Update File: {path}\n@@\n{}\n", lines.join("\n")));
            let patch = format!("*** Begin Patch\n{}*** End Patch", hunks.collect::<String>());
            prop_assert_eq!(paths(&patch), files.iter().map(|(path, _)| path).collect::<Vec<_>>());
        }
    }
}
