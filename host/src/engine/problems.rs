//! Collects what is wrong with a call's arguments, so that one reply can name it all.

use crate::domain::{Code, Error, text};

/// A reply names this many, and counts the rest.
const MAX_NAMED: usize = 12;

#[derive(Default)]
pub struct Problems(Vec<Problem>);

struct Problem {
    /// Such as `tasks[1].budget.tokens`. It is empty for the arguments as a whole.
    path: String,
    cause: String,
    hint: Option<String>,
}

impl Problems {
    /// A later problem at the same path replaces the earlier one, since it was found with more knowledge.
    pub fn add(&mut self, path: &str, cause: impl Into<String>, hint: Option<String>) {
        let problem = Problem {
            path: text::clip(path, 100),
            cause: cause.into(),
            hint,
        };
        match self
            .0
            .iter_mut()
            .take(MAX_NAMED)
            .find(|it| it.path == problem.path)
        {
            Some(earlier) => *earlier = problem,
            None => self.0.push(problem),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn into_error(self, tool: &str) -> Error {
        let mut causes = Vec::new();
        let mut hints = Vec::new();
        for problem in self.0.iter().take(MAX_NAMED) {
            causes.push(match problem.path.as_str() {
                "" => problem.cause.clone(),
                path => format!("{path}: {}", problem.cause),
            });
            if let Some(hint) = problem.hint.as_deref()
                && !hints.contains(&hint)
            {
                hints.push(hint);
            }
        }
        if self.0.len() > MAX_NAMED {
            causes.push(format!("and {} more", self.0.len() - MAX_NAMED));
        }
        if hints.is_empty() {
            hints.push("Correct that, and call again.");
        }
        Code::InvalidArgument.error(format!("{tool}: {}.", causes.join("; ")), hints.join(" "))
    }
}
