//! Applies the `[[rules]]` of a settings file: commands, paths and tools that are denied, warned of, or left to a person.

mod matching;

use hcx_policy::{Verdict, ask, change, deny, facts, tool, warn};
use serde::Deserialize;

hcx_policy::gate!(tool, on_tool);
hcx_policy::gate!(change, on_change);

const MAX_NAMED: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    commands: Vec<String>,
    paths: Vec<String>,
    tools: Vec<String>,
    verdict: Outcome,
    who: Who,
    message: Option<String>,
}

/// The mildest comes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Warn,
    Ask,
    #[default]
    Deny,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Who {
    #[default]
    Everyone,
    Subagents,
}

/// What a rule has matched.
struct Match {
    kind: &'static str,
    subject: String,
}

fn on_tool(request: tool::Request) -> Verdict {
    let caller = facts::caller();
    let is_subagent = !caller.spawned_by.is_empty() || !caller.lineage_known;
    let line = request.command.as_deref().unwrap_or_default();
    let mut commands = None;
    strictest(is_subagent, |rule| {
        let command = rule.commands.iter().find(|pattern| {
            let commands = commands.get_or_insert_with(facts::commands);
            commands
                .iter()
                .any(|command| matching::runs(&command.words, pattern, line))
        });
        let is_its_tool = rule
            .tools
            .iter()
            .any(|pattern| matching::fits(&request.tool, pattern));
        command
            .map(|pattern| Match {
                kind: "command",
                subject: format!("`{pattern}`"),
            })
            .or_else(|| {
                is_its_tool.then(|| Match {
                    kind: "tool",
                    subject: request.tool.clone(),
                })
            })
            .or_else(|| of_paths(rule, &request.paths))
    })
}

fn on_change(request: change::Request) -> Verdict {
    // At the close, a sub-agent's changes have been judged with its task. At a stop, nobody knows which thread made a change.
    let is_subagent = !matches!(request.step.as_str(), "close" | "stop");
    strictest(is_subagent, |rule| {
        // The worker has nothing to put back, and the person is asked when the result is reviewed.
        if rule.verdict == Outcome::Ask && request.step == "submit" {
            return None;
        }
        let is_settled = |change: &change::Change| {
            change.accepted_by.as_deref() == Some("operator")
                || change.approved && rule.verdict != Outcome::Deny
        };
        let open = request.changes.iter().filter(|change| !is_settled(change));
        of_paths(
            rule,
            &open.map(|change| change.path.clone()).collect::<Vec<_>>(),
        )
    })
}

fn of_paths(rule: &Rule, paths: &[String]) -> Option<Match> {
    if rule.paths.is_empty() || paths.is_empty() {
        return None;
    }
    // A pattern that cannot be read must not let everything through.
    let subject = match facts::matching_paths(&rule.paths, paths) {
        Ok(found) if found.is_empty() => return None,
        Ok(found) if found.len() > MAX_NAMED => format!(
            "{} and {} more",
            found[..MAX_NAMED].join(", "),
            found.len() - MAX_NAMED
        ),
        Ok(found) => found.join(", "),
        Err(problem) => format!("every file ({problem})"),
    };
    Some(Match {
        kind: "path",
        subject,
    })
}

/// The verdict of the strictest rule that matches. The messages of all that are as strict are given together, so that a
/// person who approves has seen each.
fn strictest(is_subagent: bool, mut find: impl FnMut(&Rule) -> Option<Match>) -> Verdict {
    let Settings { rules } = hcx_policy::settings();
    let applying = rules
        .iter()
        .filter(|rule| rule.who == Who::Everyone || is_subagent);
    let mut matches: Vec<_> = applying
        .filter_map(|rule| Some((rule, find(rule)?)))
        .collect();
    let Some(outcome) = matches.iter().map(|(rule, _)| rule.verdict).max() else {
        return Verdict::Allow;
    };
    matches.retain(|(rule, _)| rule.verdict == outcome);
    let sentences = matches.iter().map(|(rule, found)| {
        let verb = match outcome {
            Outcome::Warn => "warns of",
            Outcome::Ask => "covers",
            Outcome::Deny => "forbids",
        };
        format!(
            "A rule {verb} {}. {}",
            found.subject,
            rule.message.as_deref().unwrap_or_default()
        )
        .trim_end()
        .to_owned()
    });
    let message = sentences.collect::<Vec<_>>().join(" ");
    let kind = matches[0].1.kind;
    match outcome {
        Outcome::Warn => warn(kind, message),
        Outcome::Ask => ask(kind, message),
        Outcome::Deny => deny(kind, message),
    }
}
