//! Which components are in force.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::shared::{object, open};
use crate::cli::output::{Output, RED, YELLOW, paint, remark, table, with_progress};
use crate::cli::shell::ask;
use crate::config::{Environment, Mode, Project, Settings};
use crate::domain::text::{join, printable};
use crate::domain::{Code, Result};
use crate::features::admin::policies;
use crate::os::files;
use crate::policy::Policy;
use crate::policy_dev::registry;

#[derive(clap::Args)]
struct Owner {
    /// In your own settings, for every project [default: this project's]
    #[arg(long)]
    user: bool,
}

impl Owner {
    fn file(&self) -> Result<PathBuf> {
        let home = Environment::home()?;
        files::create_folder(&home.root)?;
        if let Ok(Some(server)) =
            Environment::load().and_then(|environment| Settings::server(&environment))
        {
            remark(
                YELLOW,
                "warning",
                &format!(
                    "The policies of {} decide. Run this there to change them.",
                    server.url
                ),
            );
        }
        Ok(if self.user {
            home.settings_file()
        } else {
            Project::find(".".as_ref())?.settings_file()
        })
    }
}

#[derive(clap::Args)]
pub struct Add {
    /// A component, or a built policy's folder
    file: PathBuf,
    /// [default: the file's]
    #[arg(long)]
    name: Option<String>,
    /// enforce, monitor or off [default: as it is, or else enforce]
    #[arg(long, value_parser = |word: &str| serde_json::from_value::<Mode>(word.into()))]
    mode: Option<Mode>,
    /// [default: as they are]
    #[arg(long, value_name = "JSON", value_parser = object)]
    settings: Option<Map<String, Value>>,
    #[command(flatten)]
    owner: Owner,
}

impl Add {
    pub fn run(self, output: &Output) -> Result<()> {
        let mut policy = open(&self.file)?;
        let file = self.owner.file()?;
        policy.spec.name = self.name.unwrap_or(policy.spec.name);
        let name = &policy.spec.name;
        let present = registry::entry(&file, name)?["settings"]
            .as_object()
            .cloned();
        if let Some(fault) = policy
            .with_settings(self.settings.clone().or(present).unwrap_or_default())
            .fault()
        {
            return Code::InvalidArgument.refuse(
                format!("{name} cannot be added: {fault}."),
                "Pass what it needs with --settings '<json>'.",
            );
        }
        let copy = registry::add(&file, &policy, self.mode, self.settings)?;
        let mode = registry::entry(&file, name)?["mode"].take();
        let gates = policy
            .gates
            .iter()
            .map(|gate| gate.name())
            .collect::<Vec<_>>();
        let reply = json!({ "name": name, "mode": mode, "gates": gates, "sha256": policy.digest, "path": copy.to_string_lossy() });
        output.show(&reply, || {
            printable(&format!(
                "Added {name} to {}, in mode {mode}, with gates: {}.",
                file.display(),
                join(&gates)
            ))
        })
    }
}

#[derive(clap::Args)]
pub struct Remove {
    name: String,
    #[command(flatten)]
    owner: Owner,
}

impl Remove {
    pub fn run(self, output: &Output) -> Result<()> {
        registry::remove(&self.owner.file()?, &self.name)?;
        output.show(&json!({ "removed": self.name }), || {
            format!("Removed {}.", printable(&self.name))
        })
    }
}

fn in_force() -> Result<Vec<Policy>> {
    let home = Environment::home()?;
    let settings = Settings::load(&home, &Project::find(".".as_ref())?)?;
    Ok(with_progress("Loading", || {
        settings
            .policies
            .iter()
            .map(|spec| Policy::load(&home, spec))
            .collect()
    }))
}

pub fn list(output: &Output) -> Result<()> {
    let (in_force, reply) = with_progress("Loading", || ask(&policies::List {}))?;
    let rows = in_force.policies.iter().map(|it| {
        let fault = it
            .error
            .iter()
            .map(|fault| paint(RED, format!("  fails: {}", printable(fault))))
            .collect::<String>();
        let name = printable(&it.name);
        let source = printable(&it.source);
        format!(
            "{name}\t{}\t{}\t{:.12}\t{source}{fault}",
            it.mode,
            join(&it.gates),
            it.sha256.to_string()
        )
    });
    output.show(&reply, || {
        table("POLICY\tMODE\tGATES\tSHA-256\tSOURCE", rows)
    })
}

#[derive(clap::Args)]
pub struct Inspect {
    /// A component, a built policy's folder, or the name of a policy in force
    file: PathBuf,
}

impl Inspect {
    pub fn run(self, output: &Output) -> Result<()> {
        let named = if self.file.exists() {
            None
        } else {
            in_force()?
                .into_iter()
                .find(|it| self.file.as_os_str() == it.spec.name.as_str())
        };
        let policy = named.map_or_else(|| open(&self.file), Ok)?;
        let shape = policy.shape().map_err(|fault| {
            Code::PolicyFailed.error(
                format!("It does not load: {fault}."),
                "Add it again with `hcx policy add`.",
            )
        })?;
        let gates: Vec<_> = policy.gates.iter().map(|gate| gate.name()).collect();
        let reply = json!({
            "gates": gates, "wit_version": shape.version, "imports": shape.imports, "validates_settings": shape.checks_settings,
            "sha256": policy.digest,
        });
        let rows = [
            ("gates", join(&gates)),
            ("WIT version", shape.version.clone()),
            ("imports", join(&shape.imports)),
            (
                "validates settings",
                if shape.checks_settings { "yes" } else { "no" }.into(),
            ),
            ("SHA-256", policy.digest.to_string()),
        ];
        output.show(&reply, || {
            table(
                "",
                rows.map(|(label, value)| format!("{label}\t{}", printable(&value))),
            )
        })
    }
}
