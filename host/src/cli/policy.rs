//! `hcx policy`: the components in force.

use serde_json::json;

use super::output::{Output, RED, paint, table};
use crate::config::{Environment, PolicySource, Project, Settings};
use crate::domain::Result;
use crate::domain::text::{join, printable};
use crate::policy::Policy as Loaded;

#[derive(clap::Subcommand)]
pub enum Policy {
    /// Show every policy, with its mode, gates and digest
    List,
}

impl Policy {
    pub fn run(self, output: &Output) -> Result<()> {
        let home = Environment::home()?;
        let settings = Settings::load(&home, &Project::find(".".as_ref())?)?;
        let (mut entries, mut rows) = (Vec::new(), Vec::new());
        for policy in settings.policies.iter().map(|spec| Loaded::load(&home, spec)) {
            let (spec, gates) =
                (&policy.spec, policy.gates.iter().map(|gate| gate.name()).collect::<Vec<_>>());
            let source = match &spec.source {
                PolicySource::BuiltIn { .. } => "built-in".into(),
                PolicySource::File { path, .. } => path.to_string_lossy(),
            };
            let fault = policy
                .fault()
                .map(|fault| paint(RED, format!("  fails: {}", printable(fault))))
                .unwrap_or_default();
            rows.push(format!(
                "{}\t{}\t{}\t{:.12}\t{}{fault}",
                printable(&spec.name),
                spec.mode,
                join(&gates),
                policy.digest.to_string(),
                printable(&source)
            ));
            entries.push(json!({
                "name": spec.name, "mode": spec.mode, "gates": gates, "sha256": policy.digest, "source": source,
                "settings": spec.settings, "error": policy.fault(),
            }));
        }
        output.show(&json!({ "policies": entries }), || table("POLICY\tMODE\tGATES\tSHA-256\tSOURCE", rows))
    }
}
