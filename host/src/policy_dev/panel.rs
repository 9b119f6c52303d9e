//! Several policies that are asked as one, such as every file's rules, or all of a pack.

use std::sync::Arc;

use crate::policy::{Facts, Gate, Opinion, Policy, Request};

#[derive(Default)]
pub struct Panel(pub Vec<Policy>);

impl Panel {
    pub fn gates(&self) -> Vec<Gate> {
        Gate::ALL
            .iter()
            .copied()
            .filter(|gate| self.0.iter().any(|policy| policy.gates.contains(gate)))
            .collect()
    }

    /// The first of the strictest opinions. None if no member has the request's gate.
    pub fn opinion(&self, request: &Request, facts: Facts) -> Option<Opinion> {
        let facts = Arc::new(facts);
        let asked = self
            .0
            .iter()
            .filter(|policy| policy.gates.contains(&request.gate()));
        asked
            .rev()
            .map(|policy| policy.opinion(request, facts.clone()))
            .max_by_key(|opinion| opinion.verdict)
    }
}
