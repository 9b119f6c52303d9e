//! The rules in force: printing them, and trying a command on them.

use serde_json::{Map, Value, json};

use super::shared::describe;
use crate::cli::terminal::output::{Output, paragraph};
use crate::cli::terminal::shell::client;
use crate::client::hooks::deletions;
use crate::config::{Mode, PolicySpec, Preset, Settings};
use crate::domain::text::{self, printable};
use crate::domain::{ExactCommand, PolicyVerdict, Result, ToolInput};
use crate::policy::v1::tool_gate;
use crate::policy::{Facts, Gate, Opinion, Policy, Request};

/// Each rule of a policy's settings, with what it is called.
pub fn named(settings: &Map<String, Value>) -> Vec<(String, &Value)> {
    let rules = settings
        .get("rules")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .zip(1..);
    rules
        .map(|(rule, number)| {
            (
                rule["name"]
                    .as_str()
                    .map_or(format!("rule {number}"), String::from),
                rule,
            )
        })
        .collect()
}

/// Such as `git push, git reset --hard`.
pub fn subject(rule: &Value) -> String {
    text::join(
        ["commands", "paths", "tools", "reads", "deletes"]
            .iter()
            .filter_map(|key| rule[key].as_array())
            .flatten()
            .filter_map(Value::as_str),
    )
}

fn in_force() -> Result<Settings> {
    let machine = client()?.machine;
    Settings::load(&machine.environment.home, &machine.project)
}

fn file_of(spec: &PolicySpec) -> String {
    spec.rules_file
        .as_ref()
        .map_or(spec.name.clone(), |file| file.display().to_string())
}

#[derive(clap::Args)]
pub struct Show {
    /// irreversible, secrets or git
    #[arg(value_parser = |word: &str| serde_json::from_value::<Preset>(word.into()))]
    preset: Option<Preset>,
}

impl Show {
    pub fn run(self, output: &Output) -> Result<()> {
        if let Some(preset) = self.preset {
            return output.show(&json!({ "rules": preset.rules() }), || preset.text().into());
        }
        let (mut text, mut all) = (String::new(), Vec::new());
        for spec in in_force()?.policies.iter().filter(|spec| spec.is_rules()) {
            text += &format!(
                "# From {}, in mode {}.\n",
                printable(&file_of(spec)),
                spec.mode
            );
            for (_, rule) in named(&spec.settings) {
                text += &format!(
                    "[[rules]]\n{}\n",
                    toml_edit::ser::to_string(rule).unwrap_or_default()
                );
                let mut rule = rule.clone();
                (rule["file"], rule["mode"]) = (file_of(spec).into(), json!(spec.mode));
                all.push(rule);
            }
        }
        output.show(&json!({ "rules": all }), || if all.is_empty() { "No rules are in force. `presets = [\"irreversible\", \"secrets\"]` at the top of .codex/hcx.toml switches some on.".into() } else { paragraph(&text) })
    }
}

/// Judges a command as if an agent ran it in this folder. Each rule is asked by itself, to learn which one decides.
pub fn eval(line: &str, is_a_path: bool, output: &Output) -> Result<()> {
    let (machine, settings) = (client()?.machine, in_force()?);
    let home = &machine.environment.home;
    let mut input = ToolInput {
        command: (!is_a_path).then(|| line.into()),
        ..ToolInput::default()
    };
    deletions::add_to(&mut input, home, &machine.project, settings.history.enabled);
    let is_always =
        ExactCommand::of(&input).is_some_and(|it| settings.always.contains(&it.redacted()));
    let request = Request::Tool(tool_gate::Request {
        tool: if is_a_path { "apply_patch" } else { "Bash" }.into(),
        input: json!({ "command": line }).to_string(),
        command: input.command,
        paths: Vec::from_iter(
            is_a_path
                .then(|| machine.project.locate(line))
                .transpose()?
                .map(|it| it.to_string()),
        ),
    });
    let facts = std::sync::Arc::new(Facts {
        place: input.place,
        unsaved_paths: input.unsaved,
        ..Facts::default()
    });

    let mut opinions = Vec::new();
    for spec in settings
        .policies
        .iter()
        .filter(|spec| spec.mode != Mode::Off && (spec.is_rules() || !spec.is_built_in()))
    {
        let policy = Policy::load(home, spec);
        let alone = |(name, rule): (String, &Value)| {
            (
                name,
                policy
                    .with_settings(Map::from_iter([("rules".into(), json!([rule]))]))
                    .opinion(&request, facts.clone()),
            )
        };
        let asked = if spec.is_rules() {
            named(&spec.settings).into_iter().map(alone).collect()
        } else {
            Vec::from_iter(policy.gates.contains(&Gate::Tool).then(|| {
                (
                    format!("policy {}", spec.name),
                    policy.opinion(&request, facts.clone()),
                )
            }))
        };
        opinions.extend(
            asked
                .into_iter()
                .map(|(name, opinion)| (spec, name, opinion)),
        );
    }
    opinions.retain(|(spec, _, it)| {
        it.verdict != PolicyVerdict::Allow
            && !(it.verdict == PolicyVerdict::Ask && is_always && !spec.is_administrators)
    });

    let Some((spec, name, opinion)) = opinions
        .iter()
        .rev()
        .max_by_key(|(spec, _, it)| (spec.mode, it.verdict))
    else {
        return output.show(&json!(Opinion::ALLOW), || {
            describe(
                PolicyVerdict::Allow,
                None,
                is_always.then_some("You have approved it with --always."),
            )
        });
    };
    let mut reply = json!(opinion);
    (reply["name"], reply["file"], reply["mode"]) =
        (json!(name), json!(spec.rules_file), json!(spec.mode));
    let place = spec
        .rules_file
        .as_ref()
        .map(|file| format!(" in {}", file.display()))
        .unwrap_or_default();
    let mode = if spec.mode == Mode::Monitor {
        ", which is only monitored"
    } else {
        ""
    };
    output.show(&reply, || {
        format!(
            "{}\n{}",
            describe(opinion.verdict, None, opinion.message.as_deref()),
            printable(&format!("Decided by {name}{place}{mode}."))
        )
    })
}
