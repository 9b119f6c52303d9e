//! Writing a policy and trying it out.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Map, Value, json};

use super::shared::{describe, gate, object, open, open_or_in_force};
use crate::cli::terminal::output::{GREEN, Output, RED, excerpt, paint};
use crate::config::packs::PACK_FILE;
use crate::config::{Environment, Settings};
use crate::domain::text::{join, printable};
use crate::domain::{Error, Result};
use crate::policy::{Gate, Opinion};
use crate::policy_dev::cases::{self, Case};
use crate::policy_dev::packs;
use crate::policy_dev::panel::Panel;
use crate::policy_dev::scaffold::{self, Language};

#[derive(clap::Args)]
pub struct New {
    /// The folder to create; its name becomes the policy's
    dir: PathBuf,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    lang: Language,
    /// What it judges: spawn, effort, budget, review, change or tool
    #[arg(long, default_value = "tool", value_parser = gate)]
    gate: Gate,
    /// Start a pack of rules and settings for many projects, in place of a component
    #[arg(long, conflicts_with_all = ["lang", "gate"])]
    pack: bool,
}

impl New {
    pub fn run(self, output: &Output) -> Result<()> {
        let dir = self.dir.to_string_lossy();
        if self.pack {
            scaffold::create_pack(&self.dir)?;
            return output.show(&json!({ "dir": dir, "source": PACK_FILE }), || format!("Wrote {}. Its rules are in {PACK_FILE}. In that folder:\n  hcx policy test .\n  git init && git add . && git commit\nThen, in each project: hcx policy add URL", printable(&dir)));
        }
        scaffold::create(&self.dir, self.lang, self.gate)?;
        let source = self.lang.source();
        let setup = self.lang.setup();
        output.show(&json!({ "dir": dir, "source": source, "setup": setup }), || {
            format!("Wrote {}. The rule is in {source}. In that folder:\n  {setup}\n  hcx policy build .\n  hcx policy test .", printable(&dir))
        })
    }
}

#[derive(clap::Args)]
pub struct Build {
    /// The policy's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Build {
    pub fn run(self, output: &Output) -> Result<()> {
        let file = crate::policy_dev::build::build(&self.dir)?;
        let policy = open(&file)?;
        let file = file.to_string_lossy();
        let gates: Vec<_> = policy.gates.iter().map(|gate| gate.name()).collect();
        let reply = json!({ "component": file, "sha256": policy.digest, "gates": gates });
        output.show(&reply, || {
            format!("Built {}, with gates: {}.", printable(&file), join(&gates))
        })
    }
}

#[derive(clap::Args)]
pub struct Test {
    /// The folder of the policy or the pack
    #[arg(default_value = ".")]
    dir: PathBuf,
}

fn said(opinion: &Opinion) -> String {
    describe(
        opinion.verdict,
        opinion.rule.as_deref(),
        opinion.message.as_deref(),
    )
}

impl Test {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        let cases = cases::read(&self.dir.join("cases.toml"))?;
        let is_pack = self.dir.join(PACK_FILE).exists();
        let panel = Panel(if is_pack {
            packs::policies_in(&Environment::home()?, &self.dir)?
        } else {
            vec![open(&self.dir)?]
        });
        let settings = Settings::defaults()?;
        let mut results = Vec::new();
        let mut text = String::new();
        let mut failed = 0;
        for (case, number) in cases.iter().zip(1..) {
            let name = if case.name.is_empty() {
                format!("case {number}")
            } else {
                case.name.clone()
            };
            let opinion = case.run(&panel, &settings).map_err(|error| Error {
                message: format!("In {name:?}: {}", error.message),
                ..error
            })?;
            let mismatch = case.mismatch(&opinion);
            text += &match &mismatch {
                None => format!("{}    {}\n", paint(GREEN, "ok"), excerpt(&name, 200)),
                Some(mismatch) => format!(
                    "{}  {}: {}, got {}\n",
                    paint(RED, "FAIL"),
                    excerpt(&name, 200),
                    printable(mismatch),
                    said(&opinion)
                ),
            };
            failed += usize::from(mismatch.is_some());
            results.push(json!({ "name": name, "passed": mismatch.is_none(), "got": opinion }));
        }
        let passed = cases.len() - failed;
        output.show(
            &json!({ "passed": passed, "failed": failed, "cases": results }),
            || format!("{text}\n{passed} passed, {failed} failed"),
        )?;
        Ok(if failed == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

#[derive(clap::Args)]
pub struct Eval {
    /// A command in quotes. Or a component, a built policy's folder, or the name of a policy in force
    #[arg(value_name = "COMMAND|POLICY")]
    file: PathBuf,
    /// The fields that matter, such as '{"command":"git push"}'
    #[arg(value_parser = object, default_value = "{}")]
    request: Map<String, Value>,
    /// Take the argument as a file, and judge a patch to it by the rules
    #[arg(long, conflicts_with_all = ["request", "gate", "settings", "facts"])]
    edit: bool,
    /// The gate to ask; needed if the component has several
    #[arg(long)]
    gate: Option<String>,
    /// The settings to give the component
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}")]
    settings: Map<String, Value>,
    /// What it is told of its surroundings, such as '{"task":{"risk":"high"}}'
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}")]
    facts: Map<String, Value>,
}

impl Eval {
    pub fn run(self, output: &Output) -> Result<()> {
        let word = self.file.to_string_lossy();
        let is_bare = self.gate.is_none()
            && self.request.is_empty()
            && self.settings.is_empty()
            && self.facts.is_empty();
        let is_policy = || {
            word.ends_with(".wasm") && !word.contains(' ')
                || word == "rules"
                || crate::policy_dev::component_at(&self.file).is_ok_and(|file| file.is_file())
                || super::shared::in_force_as(&self.file).is_ok_and(|it| !it.0.is_empty())
        };
        if self.edit || is_bare && !is_policy() {
            return super::rules::eval(&word, self.edit, output);
        }
        let case = Case {
            gate: self.gate,
            request: self.request,
            settings: self.settings,
            facts: self.facts,
            ..Case::default()
        };
        let opinion = case.run(
            &open_or_in_force(&self.file)?,
            &Settings::of_user(&Environment::home()?)?,
        )?;
        output.show(&json!(opinion), || {
            format!(
                "{}\n{} fuel, {:.2} ms",
                said(&opinion),
                opinion.fuel,
                opinion.microseconds as f64 / 1e3
            )
        })
    }
}
