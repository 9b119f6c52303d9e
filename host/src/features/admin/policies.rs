//! The policies in force where the ledger is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Mode, PolicySource};
use crate::domain::{Digest, Result};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::policy::Policy;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InForce {
    pub policies: Vec<Row>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub name: String,
    pub mode: Mode,
    pub gates: Vec<String>,
    pub sha256: Digest,
    pub source: String,
    /// For the built-in `rules`, the file whose rules these are.
    pub rules_file: Option<String>,
    pub settings: serde_json::Map<String, serde_json::Value>,
    pub error: Option<String>,
}

impl From<Policy> for Row {
    fn from(policy: Policy) -> Self {
        Self {
            error: policy.fault().map(String::from),
            gates: policy.gates.iter().map(|gate| gate.name().into()).collect(),
            sha256: policy.digest,
            rules_file: policy
                .spec
                .rules_file
                .map(|file| file.to_string_lossy().into()),
            source: match policy.spec.source {
                PolicySource::BuiltIn { .. } => "built-in".into(),
                PolicySource::MissingPack => "pack".into(),
                PolicySource::File { path, .. } => path.to_string_lossy().into(),
            },
            name: policy.spec.name,
            mode: policy.spec.mode,
            settings: std::sync::Arc::unwrap_or_clone(policy.spec.settings),
        }
    }
}

impl Operation for List {
    const NAME: &str = "policy_list";
    const ABOUT: &str = "Every policy, and whether it loads.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = InForce;

    fn apply(&self, cx: &Context) -> Result<InForce, Abort> {
        let policies = cx
            .settings
            .policies
            .iter()
            .map(|spec| Policy::load(&cx.environment.home, spec).into());
        Ok(InForce {
            policies: policies.collect(),
        })
    }
}
