//! The files that a call edits through Codex's patch format.

use std::path::PathBuf;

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

/// The same for a shell command, since Codex also applies a patch that is piped to `apply_patch` there.
pub fn edited_by_shell(command: &str) -> Vec<PathBuf> {
    if !command.contains("apply_patch") && !command.contains("applypatch") {
        return vec![];
    }
    let folder = folder_entered(command).unwrap_or_default();
    paths(command)
        .into_iter()
        .map(|path| folder.join(path))
        .collect()
}

/// Of `cd DIR && apply_patch`, the one longer form that Codex recognises.
fn folder_entered(command: &str) -> Option<PathBuf> {
    match &shlex::split(command.trim_start().lines().next()?.split_once("&&")?.0)?[..] {
        [cd, folder] if cd == "cd" => Some(folder.into()),
        _ => None,
    }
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

    use super::paths;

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
