//! One policy: its component, loaded and checked, and its opinion of a request.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::v1::{Facts, Finding, Gate, Linked, Request, Shape, Verdict};
use super::{cache, sandbox};
use crate::config::{Home, Mode, PolicySource, PolicySpec};
use crate::domain::text::clip;
use crate::domain::{Digest, PolicyVerdict};

/// A policy's message is cut to this length, since a model is shown it and pays for it.
const MAX_MESSAGE_BYTES: usize = 1_000;
const MAX_RULE_BYTES: usize = 100;

pub struct Policy {
    pub spec: PolicySpec,
    pub digest: Digest,
    /// The gates that it exports. If the component could not be read, this lists them all, since it
    /// may have any.
    pub gates: Vec<Gate>,
    component: Result<Linked, String>,
    /// Why the component rejected its settings, if it did.
    objection: Option<String>,
    /// Its settings as it is given them at each call.
    settings_json: String,
    spares: sandbox::Spares,
}

#[derive(Serialize)]
pub struct Opinion {
    pub verdict: PolicyVerdict,
    pub rule: Option<String>,
    pub message: Option<String>,
    pub fuel: u64,
    pub microseconds: u128,
}

impl Opinion {
    /// What a policy that is not there amounts to.
    pub const ALLOW: Self = Self {
        verdict: PolicyVerdict::Allow,
        rule: None,
        message: None,
        fuel: 0,
        microseconds: 0,
    };

    pub(super) fn of(answer: Result<(Verdict, bool), String>, fuel: u64, started: Instant) -> Self {
        let (verdict, rule, message) = match answer {
            Ok((Verdict::Allow, _)) => (PolicyVerdict::Allow, None, None),
            Ok((Verdict::Warn(Finding { rule, message }), _)) => {
                (PolicyVerdict::Warn, Some(rule), Some(message))
            }
            Ok((Verdict::Deny(Finding { rule, message }), is_asked)) => (
                if is_asked {
                    PolicyVerdict::Ask
                } else {
                    PolicyVerdict::Deny
                },
                Some(rule),
                Some(message),
            ),
            Err(cause) => (PolicyVerdict::Failed, None, Some(cause)),
        };
        let rule = rule.map(|it| clip(&it, MAX_RULE_BYTES));
        let message = message.map(|it| clip(&it, MAX_MESSAGE_BYTES));
        Self {
            verdict,
            rule,
            message,
            fuel,
            microseconds: started.elapsed().as_micros(),
        }
    }
}

impl Policy {
    pub fn load(home: &Home, spec: &PolicySpec) -> Self {
        let mut policy = Self::link(home, spec);
        policy.objection = policy.check_settings().err();
        policy
    }

    fn link(home: &Home, spec: &PolicySpec) -> Self {
        let digest = spec.source.digest();
        let folder = home.policy_cache();
        let component = read(&spec.source).and_then(|wasm| match cache::find(&folder, digest) {
            Some(linked) => Ok(linked),
            None if spec.compiling => {
                Err("it is still being compiled; try again in a few seconds".into())
            }
            None => cache::compile(&folder, &wasm, digest).map_err(|cause| format!("{cause:#}")),
        });
        let gates = component
            .as_ref()
            .map(|linked| linked.gates.clone())
            .ok()
            .or_else(|| known_gates(home, spec));
        Self {
            spec: spec.clone(),
            digest,
            gates: gates.unwrap_or(Gate::ALL.to_vec()),
            component,
            objection: None,
            settings_json: json!(spec.settings).to_string(),
            spares: Default::default(),
        }
    }

    /// A component that is in no settings, and has none yet. Each of its exports is checked against the WIT.
    pub fn open(home: &Home, path: &Path) -> Result<Self, String> {
        let source = PolicySource::File {
            path: path.into(),
            sha256: Digest::of(PolicySource::read_file(path)?),
        };
        let name = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        let policy = Self::link(
            home,
            &PolicySpec {
                name,
                source,
                mode: Mode::Enforce,
                mode_for_operators_limits: None,
                settings: Default::default(),
                compiling: false,
                extent: crate::config::Extent::Missions,
                is_personal: false,
                is_administrators: false,
                rules_file: None,
            },
        );
        let linked = policy.component.as_ref()?;
        sandbox::run(linked, None, Arc::default(), "{}".into(), 0, |guest| {
            guest.check_exports(linked)
        })
        .0?;
        Ok(policy)
    }

    pub fn with_settings(&self, settings: Map<String, Value>) -> Self {
        let spec = PolicySpec {
            settings: settings.into(),
            ..self.spec.clone()
        };
        let gates = self.gates.clone();
        let component = self.component.clone();
        let policy = Self {
            settings_json: json!(spec.settings).to_string(),
            spec,
            digest: self.digest,
            gates,
            component,
            objection: None,
            spares: Default::default(),
        };
        Self {
            objection: policy.check_settings().err(),
            ..policy
        }
    }

    /// Why it cannot be asked.
    pub fn fault(&self) -> Option<&str> {
        self.component
            .as_ref()
            .err()
            .or(self.objection.as_ref())
            .map(String::as_str)
    }

    pub fn shape(&self) -> Result<&Shape, &String> {
        self.component.as_ref().map(|linked| &linked.shape)
    }

    pub fn opinion(&self, request: &Request, facts: impl Into<Arc<Facts>>) -> Opinion {
        let (started, settings) = (Instant::now(), self.settings_json.clone());
        let (answer, fuel) = match (&self.component, self.fault()) {
            (Ok(linked), None) => sandbox::run(
                linked,
                self.spec.is_built_in().then_some(&self.spares),
                facts.into(),
                settings,
                request.size(),
                |guest| guest.evaluate(request),
            ),
            (_, fault) => (Err(fault.unwrap_or_default().into()), 0),
        };
        Opinion::of(answer, fuel, started)
    }

    fn check_settings(&self) -> Result<(), String> {
        let (spec, Ok(linked)) = (&self.spec, &self.component) else {
            return Ok(());
        };
        // The rules were checked when their file was read.
        if spec.is_rules() || spec.is_built_in() && spec.settings.is_empty() {
            return Ok(());
        }
        if !linked.shape.checks_settings {
            return if spec.is_built_in() {
                Err("it takes no settings".into())
            } else {
                Ok(())
            };
        }
        let settings = json!(spec.settings).to_string();
        let checked = sandbox::run(
            linked,
            None,
            Arc::default(),
            settings.clone(),
            settings.len(),
            |guest| guest.validate(&settings),
        );
        checked.0?.map_err(|problem| {
            format!(
                "its settings are not valid: {}",
                clip(&problem, MAX_MESSAGE_BYTES)
            )
        })
    }
}

/// A policy's gates, where they can be told without loading it.
pub fn known_gates(home: &Home, spec: &PolicySpec) -> Option<Vec<Gate>> {
    match &spec.source {
        PolicySource::BuiltIn { gates, .. } => gates.iter().map(|name| Gate::named(name)).collect(),
        PolicySource::File { sha256, .. } => cache::gates(&home.policy_cache(), *sha256),
        PolicySource::MissingPack => None,
    }
}

fn read(source: &PolicySource) -> Result<Cow<'static, [u8]>, String> {
    let (path, pinned) = match source {
        PolicySource::BuiltIn { wasm, .. } => return Ok(Cow::Borrowed(wasm)),
        PolicySource::File { path, sha256 } => (path, *sha256),
        PolicySource::MissingPack => {
            return Err(
                "its pack has not been fetched, which the user does with `hcx policy fetch`".into(),
            );
        }
    };
    let wasm = PolicySource::read_file(path)?;
    match Digest::of(&wasm) {
        digest if digest == pinned => Ok(wasm.into()),
        digest => Err(format!(
            "{} has SHA-256 {digest}, not the one pinned in the settings",
            path.display()
        )),
    }
}
