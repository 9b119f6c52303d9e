//! Which file a path in a command means, however it is spelled.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::words::Word;

/// Where a shell call runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub root: PathBuf,
    pub folder: PathBuf,
    pub home: PathBuf,
    pub hcx_home: PathBuf,
}

impl Default for Place {
    /// For a request that is only tried out.
    fn default() -> Self {
        Self {
            root: "/project".into(),
            folder: "/project".into(),
            home: "/home/user".into(),
            hcx_home: "/home/user/.local/share/hcx".into(),
        }
    }
}

/// What follows one of these spellings of a folder.
fn after<'a>(word: &'a Word, spellings: &[&str]) -> Option<&'a str> {
    let rest = spellings.iter().find_map(|spelling| {
        word.text
            .strip_prefix(spelling)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
    })?;
    (!word.is_known).then(|| rest.trim_start_matches('/'))
}

pub(super) fn from_home(word: &Word) -> Option<&str> {
    after(word, &["~", "$HOME", "${HOME}"]).filter(|rest| !rest.contains(['$', '`']))
}

impl Place {
    /// For a command that runs in `folder`. None if the path depends on running the line. Wildcards stay, and links are not followed.
    pub fn resolve(&self, folder: Option<&Path>, word: &Word) -> Option<PathBuf> {
        let here = || {
            folder.map(|folder| {
                folder
                    .strip_prefix("~")
                    .map_or_else(|_| self.folder.join(folder), |rest| self.home.join(rest))
            })
        };
        let (start, rest) = if let Some(rest) = from_home(word) {
            (self.home.clone(), rest)
        } else if let Some(rest) = after(word, &["$HCX_HOME", "${HCX_HOME}"]) {
            (self.hcx_home.clone(), rest)
        } else if let Some(rest) = after(word, &["$PWD", "${PWD}", "$(pwd)", "`pwd`"]) {
            (here()?, rest)
        } else if word.text.starts_with('/') {
            (PathBuf::new(), word.text.as_str())
        } else {
            (here()?, word.text.as_str())
        };
        if !word.is_known && (rest.contains(['$', '`']) || rest.starts_with('~')) {
            return None;
        }
        let mut path = PathBuf::new();
        for part in start.join(rest).components() {
            match part {
                Component::ParentDir => _ = path.pop(),
                Component::CurDir => {}
                other => path.push(other),
            }
        }
        Some(path)
    }

    /// As rules spell a path: from the project's root, else from `$HCX_HOME` or `~`, else in full.
    pub fn spell(&self, path: &Path) -> String {
        let starts = [
            (&self.hcx_home, "$HCX_HOME"),
            (&self.root, "."),
            (&self.home, "~"),
        ];
        let nearest = starts
            .into_iter()
            .filter(|(start, _)| start.parent().is_some())
            .filter_map(|(start, name)| {
                Some((path.strip_prefix(start).ok()?.to_string_lossy(), name))
            })
            .min_by_key(|(rest, _)| rest.len());
        match nearest {
            Some((rest, name)) if rest.is_empty() => name.into(),
            Some((rest, ".")) => rest.into(),
            Some((rest, name)) => format!("{name}/{rest}"),
            None => path.to_string_lossy().into(),
        }
    }
}
