//! `/api/NAME`: the operations that the dashboard calls, as the operator.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::site::{Backend, Site};
use super::turn_files;
use crate::client::Client;
use crate::config::Environment;
use crate::domain::{AgentId, Caller, Code, Result, Scope, Token};
use crate::engine::Operation;
use crate::features::catalogue::CATALOGUE;
use crate::features::inbox::list;
use crate::features::inbox::settle::Settle;
use crate::features::limits::{holds, overview};
use crate::features::sessions::views;
use crate::mcp::blocking;
use crate::protocol::Body;

/// The only operations that the dashboard may call.
const DASHBOARD: [&str; 31] = [
    "session_list",
    "session_show",
    "spending_days",
    "changes_refresh",
    "about",
    "scope_list",
    "mission_list",
    "status",
    "mission_timeline",
    "usage",
    "task_get",
    "log",
    "artifact_get",
    "policy_log",
    "agent_list",
    "bus_activity",
    "memory_list",
    "handoff_list",
    "review_memory",
    "mission_set_budget",
    "mission_set_paused",
    "mission_close",
    "task_set_budget",
    "inbox_list",
    "task_show",
    "inbox_settle",
    "limit_list",
    "limit_raise",
    "hold_release",
    "artifact_download",
    "message_get",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    scope: Option<String>,
    arguments: Value,
}

pub const MAX_BODY_BYTES: u64 = 64 << 10;

pub async fn respond(
    State(site): State<Arc<Site>>,
    Path(name): Path<String>,
    token: Option<Extension<Token>>,
    body: Bytes,
) -> Result<Json<Value>> {
    if !DASHBOARD.contains(&name.as_str()) && name != turn_files::NAME {
        return Code::NotFound.refuse(
            format!("The dashboard has no operation {name}."),
            "Use /mcp for the tools.",
        );
    }
    let question = serde_json::from_slice(&body).map_err(|cause| {
        Code::InvalidArgument.error(
            format!("The body is not valid: {cause}."),
            "Send {\"scope\":…,\"arguments\":{…}}.",
        )
    })?;
    let token = token.map(|Extension(token)| token);
    ask(&site.backend, token, name, question).await.map(Json)
}

async fn ask(
    backend: &Backend,
    token: Option<Token>,
    name: String,
    question: Question,
) -> Result<Value> {
    let Question { scope, arguments } = question;
    let scope = scope.as_deref().map(Scope::named).transpose()?;
    let caller = AgentId::Operator.into();
    match (backend, token) {
        (
            Backend::Personal {
                environment, cwd, ..
            },
            _,
        ) => {
            let (environment, cwd) = (Environment::clone(environment), cwd.clone());
            blocking(move || {
                ask_as_client(
                    &client_of(environment, &cwd, scope)?,
                    caller,
                    &name,
                    arguments,
                )
            })
            .await
        }
        (Backend::Team(_), Some(_)) if name == turn_files::NAME => {
            Ok(json!(turn_files::Files::default()))
        }
        (Backend::Team(gateway), Some(token)) => {
            let scope = scope
                .or(token.scope.clone())
                .unwrap_or(Scope("default".into()));
            let body = Body::Tool {
                name,
                arguments,
                unabridged: true,
            };
            gateway.call(token, scope, caller, body, || false).await
        }
        (Backend::Team(_), None) => {
            Code::Forbidden.refuse("This server takes no link.", "Use a token.")
        }
    }
}

/// Another project is reached from its own worktree, under its own settings. If it has none here, no project's settings apply.
fn client_of(
    environment: Environment,
    cwd: &std::path::Path,
    scope: Option<Scope>,
) -> Result<Client> {
    let (own, fault) = Client::with_last_good_settings(environment.clone(), cwd)?;
    let Some(scope) = scope.filter(|scope| *scope != own.machine.scope) else {
        return fault.map_or(Ok(own), Err);
    };
    let scoped = Environment {
        scope: Some(scope.clone()),
        ..environment.clone()
    };
    let nowhere = Client::new(scoped.clone(), "/".as_ref())?;
    // A team's server could name any folder.
    let is_its_own = |root: &std::path::Path| {
        nowhere.machine.remote.is_none()
            || crate::config::Project::find(root)
                .and_then(|it| it.scope(&environment))
                .is_ok_and(|(it, _)| it == scope)
    };
    let (found, _) = nowhere.ask(AgentId::Operator.into(), &views::Worktrees {})?;
    match found
        .roots
        .iter()
        .find(|root| root.is_dir() && is_its_own(root))
    {
        Some(root) => Client::new(scoped, root),
        None => Ok(nowhere),
    }
}

/// In team mode, the limits and the inbox come from two ledgers, as they do in the terminal.
fn ask_as_client(client: &Client, caller: Caller, name: &str, arguments: Value) -> Result<Value> {
    fn parsed<O: serde::de::DeserializeOwned>(arguments: Value) -> Result<O> {
        serde_json::from_value(arguments).map_err(|cause| {
            Code::InvalidArgument.error(format!("{cause}."), "Correct that field.")
        })
    }
    Ok(match name {
        list::List::NAME => client.inbox(caller)?.1,
        overview::List::NAME => client.limits(caller)?.1,
        overview::Raise::NAME => client.raise(caller, &parsed(arguments)?)?.1,
        holds::Release::NAME => client.release(caller, &parsed(arguments)?)?.1,
        turn_files::NAME => json!(turn_files::answer(client, parsed(arguments)?)?),
        Settle::NAME => client.settle(caller, &parsed(arguments)?)?.1,
        _ => client.run(caller, name, arguments, true)?,
    })
}

/// The JSON Schema of each operation's reply, by its name. `scripts/lint` makes the dashboard's types from this.
pub fn schema() -> Result<Value> {
    let mut replies = Map::new();
    // A recursive type is a reference into `$defs`, which must stand at the root.
    let mut definitions = Map::new();
    for name in DASHBOARD {
        let mut reply = CATALOGUE.find(name)?.reply_schema();
        if let Some(Value::Object(own)) = reply.remove("$defs") {
            definitions.extend(own);
        }
        replies.insert(name.into(), reply.into());
    }
    let inline = schemars::generate::SchemaSettings::default()
        .with(|it| it.inline_subschemas = true)
        .for_serialize();
    replies.insert(
        turn_files::NAME.into(),
        inline
            .into_generator()
            .subschema_for::<turn_files::Files>()
            .into(),
    );
    Ok(
        json!({ "title": "Schemas", "type": "object", "required": Vec::from_iter(replies.keys()), "properties": replies, "$defs": definitions }),
    )
}
