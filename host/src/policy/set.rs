//! The policies in force, and their joint answer to a request.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde_json::{Value, json};

use super::component::known_gates;
use super::{Facts, Gate, Opinion, Policy, Request};
use crate::config::{Extent, Home, Mode, PolicySpec};
use crate::domain::{Code, Decision, Digest, Error, PolicyVerdict, Step, Subject, secrets};

/// Each is loaded when it is first needed. One that cannot be loaded stays in the set, and fails when asked.
/// Clones share what has been loaded.
#[derive(Clone)]
pub struct Policies {
    home: Home,
    members: Arc<[(PolicySpec, OnceLock<Policy>)]>,
    written: Arc<OnceLock<Option<(Digest, Value)>>>,
    /// A policy whose turn comes after this fails unasked, so that slow ones cannot make a client give up waiting.
    pub deadline: Option<Instant>,
}

/// Where a request is made, which decides who is asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    OutOfMission,
    InMission,
    /// In a mission on which the operator has put limits.
    UnderOperatorsLimits,
    /// A session's turn is ending. A team's own component expects a mission at the change gate, and is not asked.
    EndOfTurn,
}

impl Occasion {
    fn mode_of(self, spec: &PolicySpec) -> Mode {
        match self {
            Self::OutOfMission if !spec.reaches_beyond_missions() => Mode::Off,
            Self::EndOfTurn if !spec.is_built_in() => Mode::Off,
            Self::OutOfMission | Self::InMission | Self::EndOfTurn => spec.mode,
            Self::UnderOperatorsLimits => spec
                .mode
                .max(spec.mode_for_operators_limits.unwrap_or(Mode::Off)),
        }
    }
}

#[derive(Default)]
pub struct Ruling {
    pub decisions: Vec<Decision>,
    /// The first denial or failure of an enforcing policy, or else the first of `asks`.
    pub denial: Option<Error>,
    /// The message of every refusal.
    reasons: Vec<String>,
    /// The refusals that a person may lift. Empty if there is any that they may not.
    pub asks: Vec<Error>,
    /// Whether one of those is the administrator's, which the person cannot answer for good.
    pub has_binding_ask: bool,
    pub warnings: Vec<Warning>,
}

impl Ruling {
    /// All that stands against the request, for when it will not simply be tried again.
    pub fn objection(&self) -> Option<String> {
        (!self.reasons.is_empty()).then(|| self.reasons.join(" "))
    }
}

pub struct Warning {
    /// The policy and its rule.
    pub source: String,
    pub message: String,
}

impl Policies {
    pub fn new(home: &Home, specs: &[PolicySpec]) -> Self {
        let members = specs.iter().map(|spec| (spec.clone(), OnceLock::new()));
        Self {
            home: home.clone(),
            members: members.collect(),
            deadline: None,
            written: Arc::default(),
        }
    }

    /// The `[[rules]]` that are enforced, as one list, with its digest. None if there are none.
    pub fn written_rules(&self) -> Option<&(Digest, Value)> {
        let gather = || {
            let specs = self
                .members
                .iter()
                .map(|(spec, _)| spec)
                .filter(|spec| spec.is_rules() && spec.mode == Mode::Enforce);
            let rules = Vec::from_iter(
                specs
                    .filter_map(|spec| spec.settings.get("rules")?.as_array())
                    .flatten(),
            );
            (!rules.is_empty()).then(|| (Digest::of(json!(rules).to_string()), json!(rules)))
        };
        self.written.get_or_init(gather).as_ref()
    }

    /// Whether one of them could not be loaded, or is still being compiled. Loading them afresh may then go better.
    pub fn has_fault(&self) -> bool {
        self.members.iter().any(|(spec, loaded)| {
            spec.compiling || loaded.get().is_some_and(|policy| policy.fault().is_some())
        })
    }

    /// Whether a policy has this gate, as far as can be told without loading it.
    pub fn may_guard(home: &Home, spec: &PolicySpec, gate: Gate) -> bool {
        known_gates(home, spec).is_none_or(|gates| gates.contains(&gate))
    }

    /// Whether one of these policies would enforce a gate in a session that has no mission.
    pub fn enforce_beyond_missions(home: &Home, specs: &[PolicySpec], gates: &[Gate]) -> bool {
        let mut enforcing = specs.iter().filter(|spec| {
            Occasion::OutOfMission.mode_of(spec) == Mode::Enforce
                && spec.extent != Extent::EverywhereByDefault
        });
        enforcing.any(|spec| gates.iter().any(|&gate| Self::may_guard(home, spec, gate)))
    }

    pub fn on(&self, gate: Gate, occasion: Occasion) -> impl Iterator<Item = &Policy> {
        self.select(gate, occasion, true)
    }

    /// The built-in loop breaker reads no fact but the repetition, so without one it is not even loaded.
    fn select(
        &self,
        gate: Gate,
        occasion: Occasion,
        has_repetition: bool,
    ) -> impl Iterator<Item = &Policy> {
        let members = self.members.iter().filter(move |(spec, loaded)| {
            occasion.mode_of(spec) != Mode::Off
                && (has_repetition || !spec.is_loop_breaker())
                && (loaded.get().is_some() || Self::may_guard(&self.home, spec, gate))
        });
        let loaded =
            members.map(|(spec, policy)| policy.get_or_init(|| Policy::load(&self.home, spec)));
        loaded.filter(move |policy| policy.gates.contains(&gate))
    }

    /// Loads, and if need be compiles, all that may be asked under the write lock. The tool gate never is.
    pub fn warm(&self) {
        Gate::ALL
            .iter()
            .filter(|&&gate| gate != Gate::Tool)
            .for_each(|&gate| self.on(gate, Occasion::UnderOperatorsLimits).for_each(drop));
    }

    pub fn load_all(&self) {
        Gate::ALL
            .iter()
            .for_each(|&gate| self.on(gate, Occasion::UnderOperatorsLimits).for_each(drop));
    }

    pub fn rule(
        &self,
        request: &Request,
        facts: Facts,
        subject: Subject,
        occasion: Occasion,
    ) -> Ruling {
        let facts = Arc::new(facts);
        let mut ruling = Ruling::default();
        for policy in self.select(request.gate(), occasion, facts.repetition.is_some()) {
            let now = Instant::now();
            let Opinion {
                verdict,
                rule,
                message,
                ..
            } = match self.deadline {
                Some(deadline) if now > deadline => {
                    Opinion::of(Err("earlier policies used up the time".into()), 0, now)
                }
                _ => policy.opinion(request, facts.clone()),
            };
            let name = &policy.spec.name;
            let is_excused = verdict == PolicyVerdict::Failed
                && occasion == Occasion::OutOfMission
                && policy.spec.extent == Extent::EverywhereByDefault;
            let is_waived = verdict == PolicyVerdict::Ask
                && facts.is_always_approved
                && !policy.spec.is_administrators;
            let enforced =
                !is_waived && occasion.mode_of(&policy.spec) == Mode::Enforce && !is_excused;
            let refusal = match (verdict, message.clone()) {
                _ if !enforced => None,
                (PolicyVerdict::Warn, Some(message)) => {
                    ruling.warnings.push(Warning {
                        source: Decision::source_of(name, rule.as_deref()),
                        message,
                    });
                    None
                }
                (PolicyVerdict::Deny | PolicyVerdict::Ask, Some(message)) => {
                    Some(Code::PolicyDenied.error(message, "Do not retry it unchanged."))
                }
                (_, Some(cause)) => Some(Code::PolicyFailed.error(
                    format!("Policy {name} could not decide: {cause}."),
                    "If it persists, tell the user, who can repair it or change its mode in hcx's \
                     settings.",
                )),
                (_, None) => None,
            };
            let refusal = refusal.map(|error| Error {
                policy: Some(name.clone()),
                rule: rule.clone(),
                ..error
            });
            ruling
                .reasons
                .extend(refusal.iter().map(|it| it.message.clone()));
            if verdict == PolicyVerdict::Ask {
                ruling.has_binding_ask |= refusal.is_some() && policy.spec.is_administrators;
                ruling.asks.extend(refusal);
            } else {
                ruling.denial = ruling.denial.or(refusal);
            }
            // A plain allow of an ordinary tool call is only counted, so nothing is kept to ask it again.
            let is_kept = verdict != PolicyVerdict::Allow || !request.is_at(Step::ToolCall);
            let inputs = is_kept.then(|| {
                [
                    json!(request.redacted()),
                    json!(*facts),
                    json!(policy.spec.settings),
                ]
            });
            // A message about a tool call may quote it.
            let message = if request.gate() == Gate::Tool {
                message.as_deref().map(secrets::redacted)
            } else {
                message
            };
            let component = policy.digest;
            let policy = name.clone();
            let gate = request.gate().name();
            ruling.decisions.push(Decision {
                subject,
                gate,
                policy,
                component,
                enforced,
                verdict,
                rule,
                message,
                inputs,
            });
        }
        if ruling.denial.is_some() {
            ruling.asks.clear();
        } else {
            ruling.denial = ruling.asks.first().cloned();
        }
        ruling
    }
}
