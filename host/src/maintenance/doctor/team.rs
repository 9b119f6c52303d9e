//! What doctor asks about a team's server.

use crate::client::Client;
use crate::client::remote::Remote;
use crate::config::{Environment, Project, Settings};
use crate::domain::{Access, AgentId, Result};
use crate::features::admin::about::About;
use crate::features::admin::policies;
use crate::hosts::finding::{Health, problem};
use crate::hosts::setup::HttpServer;

/// Returns each finding's name, how serious it is if it is bad, and its outcome.
pub fn examine(project: &Project) -> Vec<(&'static str, Health, Result<String>)> {
    let ready = Environment::load()
        .and_then(|environment| Client::new(environment, &project.root))
        .and_then(|client| {
            let warning = client
                .machine
                .remote
                .as_ref()
                .map(Remote::require_ready)
                .transpose()?;
            Ok((client, warning.flatten()))
        });
    let (client, warning) = match ready {
        Ok(ready) => ready,
        Err(error) => return vec![("server", Health::Fail, Err(error))],
    };
    let url = client
        .machine
        .settings
        .server
        .as_ref()
        .map_or("", |server| &server.url);
    let mut findings = vec![("server", Health::Fail, Ok(format!("{url} is ready.")))];

    if let Some(warning) = warning {
        let outcome = problem(
            format!("It says that {warning}."),
            "Give every server the same files and environment.",
        );
        findings.push(("server peers", Health::Warn, outcome));
    }
    let place = match client.ask(AgentId::Operator.into(), &About {}) {
        Ok((place, _)) => place,
        Err(error) => return [findings, vec![("token", Health::Fail, Err(error))]].concat(),
    };
    findings.extend(place.token.map(|token| {
        let detail = format!(
            "{} has {} access to {}.",
            token.name, token.access, place.scope
        );
        let fix = "Give Codex an agent's token.";
        match token.access {
            Access::Agent => ("token", Health::Fail, Ok(detail)),
            Access::Operator => (
                "token",
                Health::Warn,
                problem(format!("{detail} An agent's shell could use that."), fix),
            ),
            Access::ReadOnly => ("token", Health::Fail, problem(detail, fix)),
        }
    }));
    if place.version != env!("CARGO_PKG_VERSION") {
        let detail = format!(
            "The server runs hcx {}, and this is {}.",
            place.version,
            env!("CARGO_PKG_VERSION")
        );
        findings.push((
            "server version",
            Health::Warn,
            problem(detail, "Upgrade the server first, then its clients."),
        ));
    }
    let in_force = client
        .ask(AgentId::Operator.into(), &policies::List {})
        .map(|(list, _)| list.policies);
    for (name, fault) in in_force
        .unwrap_or_default()
        .into_iter()
        .filter_map(|it| Some((it.name, it.error?)))
    {
        findings.push((
            "policy",
            Health::Fail,
            problem(
                format!("{name} fails: {fault}."),
                "Repair it on the server.",
            ),
        ));
    }
    if Settings::project_governs(project) {
        let detail =
            "The roles, ceiling, checks and policies in .codex/hcx.toml are not read in team mode.";
        findings.push((
            "project settings",
            Health::Warn,
            problem(
                detail,
                "Name a copy of that file under [scopes] on the server.",
            ),
        ));
    }
    findings
}

/// Checks that the hooks use the same server, token and scope as a Codex that calls `/mcp`
/// directly.
pub fn same_server(direct: &HttpServer, project: &Project) -> Result<String> {
    let machine = Client::new(Environment::load()?, &project.root)?.machine;
    let token = direct
        .bearer_token_env_var
        .as_ref()
        .and_then(|variable| std::env::var(variable).ok());
    let scope = direct
        .http_headers
        .iter()
        .flatten()
        .find(|(name, _)| name.eq_ignore_ascii_case("x-hcx-scope"));
    let difference = match &machine.settings.server {
        None => "use this machine's ledger".into(),
        Some(server) if direct.url.trim_end_matches('/') != format!("{}/mcp", server.url) => {
            format!("use {}", server.url)
        }
        Some(server) if token.as_deref().map(str::trim) != Some(&server.token.0) => {
            "use another token".into()
        }
        Some(_) if scope.is_some_and(|(_, scope)| *scope != machine.scope.0) => {
            format!("use the scope {}", machine.scope.0)
        }
        Some(server) => return Ok(format!("Both use {}.", server.url)),
    };
    problem(
        format!(
            "Codex calls the tools on {}, but the hooks {difference}.",
            direct.url
        ),
        "Make [mcp_servers.hcx] agree with HCX_URL, HCX_TOKEN and `hcx scope`.",
    )
}
