//! Past decisions: reading them, and asking a new component to make them again.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::shared::{describe, object, open_or_in_force};
use crate::cli::terminal::names::Names;
use crate::cli::terminal::output::{Output, excerpt, table};
use crate::cli::terminal::shell::ask;
use crate::config::{Environment, Project, Settings};
use crate::domain::text::printable;
use crate::domain::{Code, PolicyVerdict, Result};
use crate::features::admin::decisions::{Counted, DecisionRow, Decisions};
use crate::policy::{Facts, Gate, Opinion, Request};
use crate::policy_dev::panel::Panel;
use crate::store::damaged;

const PAGE: u32 = 500;

fn about(decision: &DecisionRow, names: Names) -> String {
    let subject = decision
        .task_id
        .map(|id| id.to_string())
        .or(decision.mission_id.map(|id| id.to_string()));
    let request = &decision.request;
    let what = ["command", "tool", "step"]
        .into_iter()
        .find_map(|key| request[key].as_str())
        .unwrap_or_default();
    format!(
        "{}\t{}\t{}\t{} {}",
        decision.at,
        names.of(&decision.caller),
        subject.unwrap_or("-".into()),
        printable(&decision.gate),
        excerpt(what, 40)
    )
}

#[derive(clap::Args)]
pub struct Log {
    /// Only this policy's decisions
    #[arg(long)]
    policy: Option<String>,
    /// Show allows too
    #[arg(long)]
    all: bool,
    /// How many to list at most
    #[arg(long, short = 'n', default_value_t = 50)]
    limit: u32,
}

impl Log {
    pub fn run(self, output: &Output) -> Result<()> {
        let (page, reply) = ask(&Decisions {
            policy: self.policy,
            with_allows: Some(self.all),
            after: None,
            limit: self.limit,
        })?;
        let rows = page.decisions.iter().map(|it| {
            let mode = if it.enforced { "" } else { " (monitor)" };
            format!(
                "{}\t{}{mode}\t{}",
                about(it, Names::in_reply(&reply)),
                printable(&it.policy),
                describe(it.verdict, it.rule.as_deref(), it.message.as_deref())
            )
        });
        output.show(&reply, || {
            if page.decisions.is_empty() {
                "No such decisions.".into()
            } else {
                table("TIME\tCALLER\tABOUT\tASKED\tPOLICY\tVERDICT", rows)
            }
        })
    }
}

#[derive(clap::Args)]
pub struct Replay {
    /// A component, a built policy's folder, or the name of a policy in force, such as rules
    file: PathBuf,
    /// The policy that it would replace [default: the file's name]
    #[arg(long)]
    name: Option<String>,
    /// The settings to give the component [default: those of the policy that it would replace]
    #[arg(long, value_name = "JSON", value_parser = object)]
    settings: Option<Map<String, Value>>,
}

impl Replay {
    pub fn run(self, output: &Output) -> Result<()> {
        let mut panel = open_or_in_force(&self.file)?;
        let name = self
            .name
            .or(panel.0.first().map(|it| it.spec.name.clone()))
            .unwrap_or_default();
        let in_force = Settings::load(&Environment::home()?, &Project::find(".".as_ref())?)?;
        let present = in_force
            .policies
            .into_iter()
            .find(|spec| spec.name == name)
            .map(|spec| Arc::unwrap_or_clone(spec.settings));
        for policy in &mut panel.0 {
            let own = Some((*policy.spec.settings).clone()).filter(|settings| !settings.is_empty());
            *policy = policy.with_settings(
                self.settings
                    .clone()
                    .or(own)
                    .or(present.clone())
                    .unwrap_or_default(),
            );
            if let Some(fault) = policy.fault() {
                return Code::InvalidArgument.refuse(
                    format!("{name} cannot be asked: {fault}."),
                    "Pass what it needs with --settings '<json>'.",
                );
            }
        }
        let recorded = |answers: &[DecisionRow], _: &Request, _| {
            let own = answers.iter().filter(|it| it.policy == name);
            own.rev()
                .map(|it| (it.verdict, it.rule.clone()))
                .max_by_key(|(verdict, _)| *verdict)
        };
        let Replayed { reply, text } = replay(&panel, &panel.gates(), &[&name], recorded)?;
        output.show(&reply, || text)
    }
}

pub struct Replayed {
    pub reply: Value,
    pub text: String,
}

/// Puts the recorded requests to two versions of a pack, and lists where they differ.
pub fn compare(before: &Panel, after: &Panel) -> Result<Replayed> {
    let names: Vec<_> = before
        .0
        .iter()
        .chain(&after.0)
        .map(|it| it.spec.name.as_str())
        .collect();
    let earlier = |_: &[DecisionRow], request: &Request, facts| {
        before
            .opinion(request, facts)
            .map(|it| (it.verdict, it.rule))
    };
    replay(
        after,
        &[before.gates(), after.gates()].concat(),
        &names,
        earlier,
    )
}

/// Lists the requests on these gates to which `panel` answers otherwise than `earlier` does. It would take the place of
/// the policies in `replaced`. Where either has no answer, that counts as an allow.
fn replay(
    panel: &Panel,
    gates: &[Gate],
    replaced: &[&str],
    earlier: impl Fn(&[DecisionRow], &Request, Facts) -> Option<(PolicyVerdict, Option<String>)>,
) -> Result<Replayed> {
    let mut changes = Vec::new();
    let mut rows = Vec::new();
    let mut replayed = 0;
    let mut counted = each_request(|answers, names| {
        let Some((first, gate)) = answers
            .first()
            .and_then(|it| Some((it, Gate::named(&it.gate)?)))
            .filter(|(_, gate)| gates.contains(gate))
        else {
            return Ok(());
        };
        let request = Request::parse(gate, first.request.clone())
            .map_err(|cause| damaged(cause.into_inner()))?;
        let facts: Facts = serde_json::from_value(first.facts.clone()).map_err(damaged)?;
        let (was, rule) =
            earlier(answers, &request, facts.clone()).unwrap_or((PolicyVerdict::Allow, None));
        let opinion = panel.opinion(&request, facts).unwrap_or(Opinion::ALLOW);
        replayed += 1;
        if (was, &rule) == (opinion.verdict, &opinion.rule) {
            return Ok(());
        }
        let denies_too = |it: &&DecisionRow| {
            !replaced.contains(&it.policy.as_str())
                && it.enforced
                && it.verdict == PolicyVerdict::Deny
        };
        let other = answers.iter().find(denies_too).map(|it| &it.policy);
        let note = other
            .map(|other| format!(" [denied by {} anyway]", printable(other)))
            .unwrap_or_default();
        let now = describe(
            opinion.verdict,
            opinion.rule.as_deref(),
            opinion.message.as_deref(),
        );
        rows.push(format!("{}\t{was}\t{now}{note}", about(first, names)));
        changes.push(json!({
            "at": first.at, "caller": first.caller, "task_id": first.task_id, "gate": first.gate,
            "request": first.request, "was": was, "now": opinion, "also_denied_by": other,
        }));
        Ok(())
    })?;
    counted.retain(|it| gates.iter().any(|gate| gate.name() == it.gate));

    let mut text = if rows.is_empty() {
        String::new()
    } else {
        table("TIME\tCALLER\tABOUT\tASKED\tWAS\tWOULD BE", rows)
    };
    text += &format!(
        "{} of {replayed} recorded requests would change.\n",
        changes.len()
    );
    for it in &counted {
        text += &printable(&format!(
            "Not replayed: {} tool calls that {} allowed on the {} gate, which were only counted.",
            it.allowed, it.policy, it.gate
        ));
        text += "\n";
    }
    Ok(Replayed {
        reply: json!({ "replayed": replayed, "changed": changes, "only_counted": counted }),
        text,
    })
}

/// Visits each recorded request with every policy's answer to it, and returns the counts of those not recorded.
fn each_request(
    mut visit: impl FnMut(&[DecisionRow], Names) -> Result<()>,
) -> Result<Vec<Counted>> {
    let mut after = 0;
    let mut answers = Vec::<DecisionRow>::new();
    // The answers to one request may span two pages, so the names of all pages are kept.
    let mut named = json!({});
    loop {
        let (page, reply) = ask(&Decisions {
            policy: None,
            with_allows: Some(true),
            after: Some(after),
            limit: PAGE,
        })?;
        for (id, name) in reply["names"].as_object().into_iter().flatten() {
            named["names"][id] = name.clone();
        }
        let names = Names::in_reply(&named);
        if page.decisions.is_empty() {
            return visit(&answers, names).map(|()| page.counted);
        }
        for decision in page.decisions {
            // The answers to one request are stored together.
            let is_same = |it: &DecisionRow| {
                (&it.gate, &it.request, &it.facts)
                    == (&decision.gate, &decision.request, &decision.facts)
            };
            let is_repeat = |it: &DecisionRow| {
                (&it.policy, &it.settings) == (&decision.policy, &decision.settings)
            };
            if !answers.iter().all(is_same) || answers.iter().any(is_repeat) {
                visit(&std::mem::take(&mut answers), names)?;
            }
            after = decision.id;
            answers.push(decision);
        }
    }
}
