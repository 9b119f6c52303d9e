//! Queues the projects that have work left for a background thread, such as sending their news or embedding their memories.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::config::Settings;
use crate::domain::Scope;

/// The projects that wait, oldest first, each with its settings.
#[derive(Default)]
pub struct Backlog {
    due: Mutex<VecDeque<(Scope, Arc<Settings>)>>,
    has_work: Condvar,
}

impl Backlog {
    /// However many writes a project has while it waits, its work is done once.
    pub fn add(&self, scope: &Scope, settings: &Arc<Settings>) {
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        if due.iter().all(|(waiting, _)| waiting != scope) {
            due.push_back((scope.clone(), settings.clone()));
            self.has_work.notify_one();
        }
    }

    /// Waits for a project.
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
