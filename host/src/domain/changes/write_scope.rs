//! Which files a task may edit: its `writes`, and its patterns.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::domain::{Code, ProjectPath, Result, text};

/// A list of patterns, which are read as the lines of a `.gitignore` file are.
pub struct Patterns(Gitignore);

impl Patterns {
    pub fn new(lines: &[String]) -> Result<Self> {
        if lines.is_empty() {
            return Ok(Self(Gitignore::empty()));
        }
        let invalid = |cause: String| {
            Code::InvalidArgument.error(
                format!("A pattern is not valid: {cause}."),
                "Write it as in a .gitignore file.",
            )
        };
        let mut builder = GitignoreBuilder::new(".");
        for line in lines {
            if !Self::can_match(line) {
                return Err(invalid(format!("{line:?} matches no file")));
            }
            let line = line
                .strip_prefix("./")
                .map_or(line.clone(), |rest| format!("/{rest}"));
            builder
                .add_line(None, &line)
                .map_err(|cause| invalid(cause.to_string()))?;
        }
        builder
            .build()
            .map(Self)
            .map_err(|cause| invalid(cause.to_string()))
    }

    /// A blank line, a comment and a path that leaves the project would each match nothing, without a word.
    pub fn can_match(line: &str) -> bool {
        !line.trim().is_empty()
            && !line.starts_with('#')
            && line.split('/').all(|part| part != "..")
    }

    /// Whether they match the file, or a folder above it. A path outside the project is absolute, and matches none.
    pub fn matches(&self, path: &str) -> bool {
        !path.starts_with('/') && self.0.matched_path_or_any_parents(path, false).is_ignore()
    }
}

/// How a task's scope bears on one file. The weakest claim comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    Outside,
    /// The task names no paths, and so may edit any.
    Unrestricted,
    Named,
}

pub struct WriteScope {
    prefixes: Vec<ProjectPath>,
    lines: Vec<String>,
    patterns: Patterns,
}

impl WriteScope {
    pub fn new(prefixes: &[ProjectPath], lines: &[String]) -> Result<Self> {
        Ok(Self {
            prefixes: prefixes.to_vec(),
            lines: lines.to_vec(),
            patterns: Patterns::new(lines)?,
        })
    }

    pub fn is_unrestricted(&self) -> bool {
        self.prefixes.is_empty() && self.lines.is_empty()
    }

    pub fn coverage(&self, path: &ProjectPath) -> Coverage {
        if self.is_unrestricted() {
            Coverage::Unrestricted
        } else if path.is_in_any(&self.prefixes) || self.patterns.matches(path.as_str()) {
            Coverage::Named
        } else {
            Coverage::Outside
        }
    }

    /// Refuses to give the task `child` a scope that reaches outside this one, which is its parent's.
    pub fn require_contains(&self, child: &str, inner: &Self) -> Result<()> {
        let prefix = inner
            .prefixes
            .iter()
            .find(|prefix| self.coverage(prefix) == Coverage::Outside);
        let pattern = inner.lines.iter().find(|line| !self.contains_pattern(line));
        let Some(outside) = prefix
            .map(ProjectPath::as_str)
            .or(pattern.map(String::as_str))
        else {
            return Ok(());
        };
        let allowed = self
            .prefixes
            .iter()
            .map(ProjectPath::as_str)
            .chain(self.lines.iter().map(String::as_str));
        Code::InvalidArgument.refuse(
            format!("{child} writes {outside}, outside its parent's writes."),
            format!("Stay inside {}.", text::join(allowed)),
        )
    }

    /// Two patterns cannot be compared in general. So a pattern is inside only if it is one of this scope's own, or
    /// if it starts in one of its folders.
    fn contains_pattern(&self, line: &str) -> bool {
        let anchored = line.trim_start_matches("./").trim_start_matches('/');
        let starts_in = |prefix: &ProjectPath| {
            prefix.as_str() == "." || anchored.starts_with(&format!("{}/", prefix.as_str()))
        };
        self.is_unrestricted()
            || self.lines.iter().any(|own| own == line)
            || self.prefixes.iter().any(starts_in)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_are_literal_and_patterns_are_not() {
        let path = |text: &str| ProjectPath::try_from(text.to_owned()).unwrap();
        let scope = WriteScope::new(
            &[path("app/[id]")],
            &["test_*.py".into(), "./docs/*.md".into()],
        )
        .unwrap();
        for (file, expected) in [
            ("app/[id]/page.ts", Coverage::Named),
            ("app/i/page.ts", Coverage::Outside),
            ("deep/test_a.py", Coverage::Named),
            ("docs/a.md", Coverage::Named),
            ("docs/old/a.md", Coverage::Outside),
            ("src/docs/a.md", Coverage::Outside),
        ] {
            assert_eq!(scope.coverage(&path(file)), expected, "{file}");
        }
        for line in ["", "# note", "../x", "a{b"] {
            assert!(Patterns::new(&[line.into()]).is_err(), "{line}");
        }
    }
}
