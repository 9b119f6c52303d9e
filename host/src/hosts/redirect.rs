//! Sends a sub-agent's commands and patches to its private copy, since its host gives it no folder of its own.

use std::path::Path;

use crate::domain::{COPIES_FOLDER, around_copy};

pub struct Redirect<'a> {
    pub copy: &'a Path,
    /// Where the call would run.
    pub folder: &'a Path,
}

impl Redirect<'_> {
    fn main(&self) -> &Path {
        around_copy(self.copy).unwrap_or(self.copy)
    }

    /// The same place in the copy, for a path in the project.
    pub fn path(&self, path: &Path) -> String {
        let real_folder = self.folder.canonicalize().unwrap_or(self.folder.into());
        let path = real_folder.join(path.strip_prefix(self.folder).unwrap_or(path));
        let inside = crate::domain::ProjectPath::within(self.main(), &path)
            .filter(|inside| !inside.as_str().starts_with(COPIES_FOLDER));
        inside
            .map_or(path, |inside| self.copy.join(inside.as_str()))
            .to_string_lossy()
            .into()
    }

    /// A host's own rules see the commands of a line only if all of it is plain words. So whatever is not goes into `script`.
    pub fn command(&self, line: &str, script: &Path) -> String {
        let prefix = format!(
            ". {} || exit; ",
            shlex::try_quote(&script.to_string_lossy()).unwrap_or_default()
        );
        let main = self.main().to_string_lossy();
        let in_home = std::env::home_dir().and_then(|home| {
            Some(
                self.main()
                    .strip_prefix(home)
                    .ok()?
                    .to_string_lossy()
                    .into_owned(),
            )
        });
        let mut spellings = vec![main.to_string(), main.replace(' ', "\\ ")];
        spellings.extend(
            in_home
                .iter()
                .flat_map(|rest| ["~", "$HOME", "${HOME}"].map(|home| format!("{home}/{rest}"))),
        );
        let suffix = &self.copy.to_string_lossy()[main.len()..];
        let line = line.strip_prefix(&prefix).unwrap_or(line).to_owned();
        prefix
            + &spellings
                .iter()
                .fold(line, |line, root| with_suffix(&line, root, suffix))
    }
}

/// Adds `suffix` wherever `root` begins a path, unless that already leads into a copy.
fn with_suffix(line: &str, root: &str, suffix: &str) -> String {
    let is_of_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let mut rewritten = String::new();
    let mut copied_to = 0;
    for (start, _) in line.match_indices(root) {
        let (before, after) = (&line[..start], &line[start + root.len()..]);
        // The root may follow an option, as in `-I/project`.
        let follows_a_name = before.trim_end_matches(is_of_name).len() < before.len()
            && !before
                .rsplit(char::is_whitespace)
                .next()
                .is_some_and(|word| word.len() == 2 && word.starts_with('-'));
        if !follows_a_name
            && !after.starts_with(is_of_name)
            && !after.starts_with(&format!("/{COPIES_FOLDER}"))
        {
            rewritten.extend([&line[copied_to..start], root, suffix]);
            copied_to = start + root.len();
        }
    }
    rewritten + &line[copied_to..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_in_the_project_move() {
        let redirect = Redirect {
            copy: "/p/.hcx/work/t1".as_ref(),
            folder: "/p/sub".as_ref(),
        };
        let cases = [
            (
                "cat /p/a '/p' -I/p/b x=/p",
                ". s || exit; cat C/a 'C' -IC/b x=C",
            ),
            (
                "cat /pa /q/p/a /p.bak C/a",
                ". s || exit; cat /pa /q/p/a /p.bak C/a",
            ),
        ];
        for (line, expected) in cases {
            let [line, expected] =
                [line, expected].map(|text| text.replace('C', "/p/.hcx/work/t1"));
            assert_eq!(redirect.command(&line, "s".as_ref()), expected);
            assert_eq!(redirect.command(&expected, "s".as_ref()), expected);
        }
    }
}
