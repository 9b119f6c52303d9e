//! Applies the `[[rules]]` of a settings file: commands, paths and tools that are denied, warned of, or left to a person.

mod matching;
mod paths;
mod reads;

use hcx_policy::{Verdict, ask, change, deny, facts, tool, warn};
use serde::Deserialize;

hcx_policy::gate!(tool, on_tool);
hcx_policy::gate!(change, on_change);

const MAX_NAMED: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings<'a> {
    #[serde(borrow)]
    rules: Vec<Rule<'a>>,
}

/// The presets have hundreds of patterns, which are read at every call, so they are not copied.
#[derive(Deserialize)]
struct Pattern<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule<'a> {
    #[serde(borrow)]
    name: Option<Pattern<'a>>,
    commands: Vec<Pattern<'a>>,
    paths: Vec<String>,
    tools: Vec<Pattern<'a>>,
    reads: Vec<Pattern<'a>>,
    deletes: Vec<Pattern<'a>>,
    unless: Vec<Pattern<'a>>,
    verdict: Outcome,
    who: Who,
    message: Option<Pattern<'a>>,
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
    let commands: Vec<_> = facts::commands()
        .into_iter()
        .zip(0..)
        .map(|(simple, index)| matching::Command::new(simple, index))
        .collect();
    let shown: Vec<_> = commands.iter().map(reads::shown_by).collect();
    let unsaved = facts::unsaved_paths();
    strictest(is_subagent, |rule| {
        let is_bound =
            |command: &matching::Command| !rule.unless.iter().any(|it| command.is_exactly(&it.0));
        let of_command = || {
            let pattern = rule.commands.iter().find(|pattern| {
                commands
                    .iter()
                    .any(|it| it.may_be(&pattern.0) && is_bound(it))
            })?;
            Some(Match {
                kind: "command",
                subject: format!("`{}`", pattern.0),
            })
        };
        let of_tool = || {
            rule.tools
                .iter()
                .any(|it| matching::fits(&request.tool, &it.0))
                .then(|| Match {
                    kind: "tool",
                    subject: request.tool.clone(),
                })
        };
        let of_reads = || {
            let file = commands.iter().zip(&shown).find_map(|(command, files)| {
                files
                    .iter()
                    .find(|file| paths::are_covered(file, &rule.reads) && is_bound(command))
            })?;
            Some(Match {
                kind: "read",
                subject: format!("showing {file}"),
            })
        };
        let of_deletes = || {
            let lost: Vec<_> = unsaved
                .iter()
                .filter(|path| paths::are_covered(path, &rule.deletes))
                .cloned()
                .collect();
            let is_excused = || {
                commands.iter().any(|it| it.deletes())
                    && commands.iter().all(|it| !it.deletes() || !is_bound(it))
            };
            (!lost.is_empty() && !is_excused()).then(|| Match {
                kind: "delete",
                subject: format!("deleting {}", some_of(&lost)),
            })
        };
        of_command()
            .or_else(of_tool)
            .or_else(of_reads)
            .or_else(of_deletes)
            .or_else(|| of_paths(rule, &request.paths))
    })
}

fn some_of(paths: &[String]) -> String {
    match paths.split_at_checked(MAX_NAMED) {
        Some((named, more @ [_, ..])) => format!("{} and {} more", named.join(", "), more.len()),
        _ => paths.join(", "),
    }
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
        Ok(found) => some_of(&found),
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
    let written = facts::settings();
    let Settings { rules } =
        serde_json::from_str(&written).expect("the host has checked the rules");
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
            rule.message.as_ref().map_or("", |it| &it.0)
        )
        .trim_end()
        .to_owned()
    });
    let message = sentences.collect::<Vec<_>>().join(" ");
    let (first, found) = &matches[0];
    let kind = first.name.as_ref().map_or(found.kind, |it| &it.0);
    match outcome {
        Outcome::Warn => warn(kind, message),
        Outcome::Ask => ask(kind, message),
        Outcome::Deny => deny(kind, message),
    }
}
