//! Runs the `notify` command, apart from the request that brought the news.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::machine::Machine;
use super::relaunch;
use crate::domain::text::{clip, printable};
use crate::domain::{AgentId, Code, Result, Scope};
use crate::engine::reply::without_nulls;
use crate::engine::{Operation, Service};
use crate::features::catalogue::CATALOGUE;
use crate::features::inbox::news::{Claim, Unsent};
use crate::hosts;
use crate::os::{files, process};
use crate::protocol::{Body, NoMachine, Request, send_until_done};

const COMMAND_TIME: Duration = Duration::from_secs(30);
pub const LEDGER_TIME: Duration = Duration::from_secs(20);
const MAX_STDERR_BYTES: usize = 500;

/// Has another process send the news, and does not wait for it.
pub fn start(machine: &Machine) {
    if let Err(error) = relaunch::in_background(machine, &["notify", "--", &machine.scope.0]) {
        tracing::warn!("no notification was sent: {error}");
    }
}

/// Gives the command each piece of this scope's news that no other sender has claimed. A piece is claimed before it is
/// sent, so it is never sent twice, even if the command fails.
pub fn send(service: &Service, scope: &Scope) -> Result<()> {
    for (key, item) in ask(service, scope, &Unsent {})?.items {
        if !ask(service, scope, &Claim { key })?.is_yours {
            continue;
        }
        let mut news = without_nulls(json!(item));
        news["scope"] = json!(scope);
        let failure = service.environment.home.notify_failure();
        match run_command(service, &news) {
            Ok(()) => _ = std::fs::remove_file(failure),
            Err(error) => {
                tracing::warn!("{}", printable(&error.message));
                files::store(&failure, error.message)?;
            }
        }
    }
    Ok(())
}

fn ask<O>(service: &Service, scope: &Scope, operation: &O) -> Result<O::Reply>
where
    O: Operation<Reply: serde::de::DeserializeOwned> + serde::Serialize,
{
    let body = Body::Tool {
        name: O::NAME.into(),
        arguments: json!(operation),
        unabridged: true,
    };
    let request = Request::new(scope.clone(), AgentId::Operator.into(), body);
    let reply = send_until_done(request, &NoMachine, &|| false, |request| {
        CATALOGUE.handle(service, request, None)
    })?;
    Ok(serde_json::from_value(reply)?)
}

fn run_command(service: &Service, news: &Value) -> Result<()> {
    let Some((name, arguments)) = service.settings.notify.split_first() else {
        return Ok(());
    };
    let mut command = hosts::anonymous(name);
    // It runs outside Codex's sandbox, so it must not pick up a file that an agent has left in the project.
    command
        .args(arguments)
        .current_dir(&service.environment.home.root);
    let ending = match process::output_by(
        command,
        format!("{news}\n").as_bytes(),
        Instant::now() + COMMAND_TIME,
    )? {
        Some(output) if output.is_success => return Ok(()),
        Some(output) => format!(
            "failed: {}",
            clip(
                String::from_utf8_lossy(&output.stderr).trim(),
                MAX_STDERR_BYTES
            )
        ),
        None => format!("was stopped after {} s.", COMMAND_TIME.as_secs()),
    };
    Code::InvalidState.refuse(
        format!("The notify command {name:?} {ending}"),
        "Correct `notify` in hcx's settings.",
    )
}
