//! Gathers the refusals of a batch of tasks into one, so that the caller can correct them all in one turn.

use crate::domain::{Error, Result};

/// A refusal names this many of a batch's tasks. Each denial is also an event in the log.
const MAX_REFUSALS: usize = 5;

/// What was refused in a batch so far, with the index of each task. None of the batch is kept once there is one, so going on
/// to find the others does no harm.
#[derive(Default)]
pub struct Refusals(Vec<(usize, Error)>);

impl Refusals {
    /// Fails at once where there is no point in going on.
    pub fn note<T>(&mut self, index: usize, outcome: Result<T>) -> Result<Option<T>> {
        let error = match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.is_fault() || error.approval.is_some() => return Err(error),
            Err(error) => error,
        };
        let is_repeat = self.0.iter().any(|(_, earlier)| *earlier == error);
        if !is_repeat {
            self.0.push((index, error));
        }
        if is_repeat || self.0.len() == MAX_REFUSALS {
            std::mem::take(self).require_none()?;
        }
        Ok(None)
    }

    /// The error has the code and the rule of the first refusal, and the words of them all.
    pub fn require_none(self) -> Result<()> {
        let Some((_, first)) = self.0.first() else {
            return Ok(());
        };
        if self.0.len() == 1 {
            return Err(first.clone());
        }
        let mut causes = Vec::new();
        let mut hints = Vec::new();
        for (index, error) in &self.0 {
            causes.push(format!("tasks[{index}]: {}", error.message));
            if !hints.contains(&error.hint) {
                hints.push(error.hint.clone());
            }
        }
        Err(Error {
            policy: first.policy.clone(),
            rule: first.rule.clone(),
            ..first.code.error(causes.join(" "), hints.join(" "))
        })
    }
}
