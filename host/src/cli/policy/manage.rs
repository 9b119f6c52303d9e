//! Which components are in force.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::owner::Owner;
use super::shared::{in_force_as, object, open};
use crate::cli::terminal::output::{Output, RED, excerpt, paint, table, with_progress};
use crate::cli::terminal::shell::ask;
use crate::config::Mode;
use crate::config::packs::PACK_FILE;
use crate::domain::text::{join, printable};
use crate::domain::{Code, Result};
use crate::features::admin::policies;
use crate::policy_dev::packs::repository::Address;
use crate::policy_dev::registry;

#[derive(clap::Args)]
pub struct Add {
    /// A component, a built policy's folder, or a pack as GIT_URL[@REV]
    file: PathBuf,
    /// Its name in the settings [default: the file's]
    #[arg(long)]
    name: Option<String>,
    /// enforce, monitor or off [default: as it is, or else enforce]
    #[arg(long, value_parser = |word: &str| serde_json::from_value::<Mode>(word.into()))]
    mode: Option<Mode>,
    /// The settings to give the component [default: as they are]
    #[arg(long, value_name = "JSON", value_parser = object)]
    settings: Option<Map<String, Value>>,
    #[command(flatten)]
    owner: Owner,
}

impl Add {
    pub fn run(self, output: &Output) -> Result<()> {
        let is_component = crate::policy_dev::component_at(&self.file)?.is_file();
        if let Some(address) = self
            .file
            .to_str()
            .filter(|_| !is_component)
            .and_then(Address::parse)
        {
            if self.settings.is_some() {
                return Code::InvalidArgument
                    .refuse("A pack brings its own settings.", "Leave --settings out.");
            }
            return super::packs::add(output, address, self.name, self.mode, &self.owner.file()?);
        }
        if !is_component && self.file.join(PACK_FILE).exists() {
            return Code::InvalidArgument.refuse(
                format!(
                    "{} is a pack, and is not a git repository yet.",
                    self.file.display()
                ),
                "Run `git init` there, and commit its files.",
            );
        }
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
    /// Its name, as `hcx policy list` shows it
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

pub fn list(output: &Output) -> Result<()> {
    let (in_force, reply) = with_progress("Loading", || ask(&policies::List {}))?;
    let (of_rules, others): (Vec<_>, Vec<_>) = in_force
        .policies
        .iter()
        .partition(|it| it.rules_file.is_some());
    let rules: Vec<_> = of_rules
        .iter()
        .flat_map(|it| {
            super::rules::named(&it.settings)
                .into_iter()
                .map(|(name, rule)| {
                    format!(
                        "{}\t{}\t{}\t{}\t{}",
                        printable(&name),
                        rule["verdict"].as_str().unwrap_or_default(),
                        it.mode,
                        excerpt(&super::rules::subject(rule), 50),
                        printable(it.rules_file.as_deref().unwrap_or_default())
                    )
                })
        })
        .collect();
    // Every file's rules are applied by the same component.
    let rows = others
        .into_iter()
        .chain(of_rules.iter().copied().max_by_key(|it| it.mode))
        .map(|it| {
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
        let rules = (!rules.is_empty())
            .then(|| format!("\n{}", table("RULE\tVERDICT\tMODE\tCOVERS\tFILE", rules)));
        table("POLICY\tMODE\tGATES\tSHA-256\tSOURCE", rows) + &rules.unwrap_or_default()
    })
}

#[derive(clap::Args)]
pub struct Inspect {
    /// A component, a built policy's folder, or the name of a policy in force
    file: PathBuf,
}

impl Inspect {
    pub fn run(self, output: &Output) -> Result<()> {
        let named = in_force_as(&self.file)?.0.into_iter().next();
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
