//! The policies in force, and their joint answer to a request.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use serde_json::{Value, json};

use super::v1::{Facts, Finding, Gate, Linked, Request, Verdict};
use super::{cache, sandbox};
use crate::config::{Home, Mode, PolicySource, PolicySpec};
use crate::domain::{Code, Decision, Digest, Error, Subject, text::clip};

const MAX_COMPONENT_BYTES: u64 = 128 << 20;
/// What a policy says is shown to a model, and paid for.
const MAX_MESSAGE_BYTES: usize = 1_000;
const MAX_RULE_BYTES: usize = 100;

pub struct Policy {
    pub spec: PolicySpec,
    pub digest: Digest,
    /// Every gate, if the component could not be read: it may have had any of them.
    pub gates: Vec<Gate>,
    component: Result<Linked, String>,
}

impl Policy {
    pub fn load(home: &Home, spec: &PolicySpec) -> Self {
        let digest = match spec.source {
            PolicySource::BuiltIn { wasm, .. } => Digest::of(wasm),
            PolicySource::File { sha256, .. } => sha256,
        };
        let folder = home.policy_cache();
        let linked = read(&spec.source).and_then(|wasm| {
            let compile = || cache::compile(&folder, &wasm, digest).map_err(|cause| format!("{cause:#}"));
            cache::find(&folder, digest).map_or_else(compile, Ok)
        });
        let gates = linked.as_ref().map_or(Gate::ALL.to_vec(), |linked| linked.gates.clone());
        let component = linked.and_then(|linked| check_settings(spec, &linked).map(|()| linked));
        Self { spec: spec.clone(), digest, gates, component }
    }

    /// Why it cannot be asked.
    pub fn fault(&self) -> Option<&str> {
        self.component.as_ref().err().map(String::as_str)
    }

    fn ask(&self, request: &Request, input_bytes: usize, facts: &Arc<Facts>) -> Result<Verdict, String> {
        let settings = json!(self.spec.settings).to_string();
        sandbox::run(self.component.as_ref()?, facts.clone(), settings, input_bytes, |guest| {
            request.ask(guest)
        })
    }
}

fn read(source: &PolicySource) -> Result<Cow<'static, [u8]>, String> {
    let (path, pinned) = match source {
        PolicySource::BuiltIn { wasm, .. } => return Ok(Cow::Borrowed(wasm)),
        PolicySource::File { path, sha256 } => (path, *sha256),
    };
    let unreadable = |cause| format!("cannot read {}: {cause}", path.display());
    let file = path.metadata().map_err(unreadable)?;
    if !file.is_file() || file.len() > MAX_COMPONENT_BYTES {
        return Err(format!("{} is not a file of at most {MAX_COMPONENT_BYTES} bytes", path.display()));
    }
    let wasm = std::fs::read(path).map_err(unreadable)?;
    match Digest::of(&wasm) {
        digest if digest == pinned => Ok(wasm.into()),
        digest => Err(format!("{} has SHA-256 {digest}, not the one pinned in the settings", path.display())),
    }
}

fn check_settings(spec: &PolicySpec, linked: &Linked) -> Result<(), String> {
    if spec.is_built_in() && spec.settings.is_empty() {
        return Ok(());
    }
    if !linked.checks_settings {
        return if spec.is_built_in() { Err("it takes no settings".into()) } else { Ok(()) };
    }
    let settings = json!(spec.settings).to_string();
    let checked = sandbox::run(linked, Arc::default(), settings.clone(), settings.len(), |guest| {
        guest.validate(&settings)
    });
    checked?.map_err(|problem| format!("its settings are not valid: {}", clip(&problem, MAX_MESSAGE_BYTES)))
}

/// Each is loaded when it is first needed. One that cannot be loaded stays in the set, and fails when asked.
pub struct Policies {
    home: Home,
    members: Vec<(PolicySpec, OnceCell<Policy>)>,
}

#[derive(Default)]
pub struct Ruling {
    pub decisions: Vec<Decision>,
    /// The first, if any enforcing policy denied or failed.
    pub denial: Option<Error>,
    pub warnings: Vec<Warning>,
}

pub struct Warning {
    /// The policy and its rule.
    pub source: String,
    pub message: String,
}

impl Policies {
    pub fn new(home: &Home, specs: &[PolicySpec]) -> Self {
        let members =
            specs.iter().filter(|spec| spec.mode != Mode::Off).map(|spec| (spec.clone(), OnceCell::new()));
        Self { home: home.clone(), members: members.collect() }
    }

    fn loaded(&self, wanted: impl Fn(&PolicySpec) -> bool) -> impl Iterator<Item = &Policy> {
        let members = self.members.iter().filter(move |(spec, _)| wanted(spec));
        members.map(|(spec, policy)| policy.get_or_init(|| Policy::load(&self.home, spec)))
    }

    /// Compiles what is not cached, which must happen before the write lock is taken.
    pub fn warm(&self) {
        self.loaded(|_| true).for_each(drop);
    }

    /// Whether a policy has this gate, as far as can be told without compiling it.
    pub fn may_guard(home: &Home, spec: &PolicySpec, gate: Gate) -> bool {
        match &spec.source {
            PolicySource::BuiltIn { gate: own, .. } => *own == gate.name(),
            PolicySource::File { sha256, .. } => {
                cache::find(&home.policy_cache(), *sha256).is_none_or(|it| it.gates.contains(&gate))
            }
        }
    }

    pub fn on(&self, gate: Gate, in_mission: bool) -> impl Iterator<Item = &Policy> {
        let may_speak = move |spec: &PolicySpec| {
            !matches!(spec.source, PolicySource::BuiltIn { gate: own, .. } if own != gate.name())
                && (in_mission || spec.reaches_beyond_missions())
        };
        self.loaded(may_speak).filter(move |policy| policy.gates.contains(&gate))
    }

    pub fn rule(&self, request: &Request, facts: Facts, subject: Subject) -> Ruling {
        let (written_request, written_facts): (Value, Value) = (json!(request), json!(facts));
        let (input_bytes, facts) = (written_request.to_string().len(), Arc::new(facts));
        let mut ruling = Ruling::default();
        for policy in self.on(request.gate(), facts.mission.is_some()) {
            let name = &policy.spec.name;
            let said = |Finding { rule, message }| {
                (Some(clip(&rule, MAX_RULE_BYTES)), Some(clip(&message, MAX_MESSAGE_BYTES)))
            };
            let (verdict, (rule, message)) = match policy.ask(request, input_bytes, &facts) {
                Ok(Verdict::Allow) => ("allow", (None, None)),
                Ok(Verdict::Warn(finding)) => ("warn", said(finding)),
                Ok(Verdict::Deny(finding)) => ("deny", said(finding)),
                Err(cause) => ("failed", (None, Some(clip(&cause, MAX_MESSAGE_BYTES)))),
            };
            let enforced = policy.spec.mode == Mode::Enforce;
            let refusal = match (verdict, message.clone().filter(|_| enforced)) {
                ("warn", Some(message)) => {
                    ruling.warnings.push(Warning {
                        source: format!("{name}/{}", rule.as_deref().unwrap_or_default()),
                        message,
                    });
                    None
                }
                ("deny", Some(message)) => {
                    Some(Code::PolicyDenied.error(message, "Do not retry it unchanged."))
                }
                (_, Some(cause)) => Some(Code::PolicyFailed.error(
                    format!("Policy {name} could not decide: {cause}."),
                    "Tell the user, who can repair it or change its mode in hcx's settings.",
                )),
                (_, None) => None,
            };
            let refusal =
                refusal.map(|error| Error { policy: Some(name.clone()), rule: rule.clone(), ..error });
            ruling.denial = ruling.denial.or(refusal);
            ruling.decisions.push(Decision {
                subject,
                gate: request.gate().name(),
                policy: name.clone(),
                component: policy.digest,
                enforced,
                verdict,
                rule,
                message,
                request: written_request.clone(),
                facts: written_facts.clone(),
                settings: json!(policy.spec.settings),
            });
        }
        ruling
    }
}
