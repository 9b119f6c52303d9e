//! Finds the checks that could not start, without running any.

use crate::client::Client;
use crate::client::checks::step::Step;
use crate::config::{Check, Environment, Project};
use crate::domain::{AgentId, Error, Result};
use crate::features::evidence::run_checks;
use crate::hosts::finding::{Health, problem};

/// One outcome for each check, with how bad a failure of it is.
pub fn examine(project: &Project) -> Vec<(Health, Result<String>)> {
    let Ok(client) =
        Environment::load().and_then(|environment| Client::new(environment, &project.root))
    else {
        return vec![];
    };
    let checks = if client.machine.remote.is_some() {
        let listed = client.ask(AgentId::Operator.into(), &run_checks::List { name: None });
        listed.map(|(list, _)| list.checks).unwrap_or_default()
    } else {
        client.machine.settings.checks.clone().into_iter().collect()
    };
    checks
        .iter()
        .map(|(name, check)| examine_one(&client, name, check))
        .collect()
}

fn examine_one(client: &Client, name: &str, check: &Check) -> (Health, Result<String>) {
    if let Err(invalid) = check.protected(name) {
        return (Health::Fail, Err(invalid));
    }
    let step = Step::new(&client.machine, name, check);
    if let Err(cause) = step.command(&client.machine.project.root) {
        // A program in the project may be one that a mission is still to write.
        let may_come_later = check.optional
            || check
                .run
                .first()
                .is_some_and(|program| program.contains('/') && !program.starts_with('/'));
        let message = format!("{name} cannot start. {}", cause.message);
        return (
            if may_come_later {
                Health::Warn
            } else {
                Health::Fail
            },
            Err(Error { message, ..cause }),
        );
    }
    match step.stripped_notice() {
        Some(notice) => (
            Health::Warn,
            problem(
                format!("{name}: {notice}"),
                "Copy the check to your own settings.",
            ),
        ),
        None => (Health::Ok, Ok(format!("{name} can start."))),
    }
}
