//! Gives the `notify` command each project's news, on one thread and apart from the requests that brought it.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::config::Settings;
use crate::domain::Scope;

/// The projects that may have news, oldest first, each with its settings.
#[derive(Default)]
pub struct Notifier {
    due: Mutex<VecDeque<(Scope, Arc<Settings>)>>,
    has_work: Condvar,
}

impl Notifier {
    /// However many writes a project has while it waits, its news is looked for once.
    pub fn add(&self, scope: &Scope, settings: &Arc<Settings>) {
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        if due.iter().all(|(waiting, _)| waiting != scope) {
            due.push_back((scope.clone(), settings.clone()));
            self.has_work.notify_one();
        }
    }

    /// Waits for a project that may have news.
    pub fn next(&self) -> (Scope, Arc<Settings>) {
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            match due.pop_front() {
                Some(next) => return next,
                None => {
                    due = self
                        .has_work
                        .wait(due)
                        .unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
    }
}
