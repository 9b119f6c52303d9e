//! Which request gets what.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::Value;

use super::admission::{self, Admission};
use super::connections::Connection;
use super::gateway::Gateway;
use super::metrics::Metrics;
use super::{Backend, direct, guard, page};
use crate::client::Client;
use crate::config::Environment;
use crate::domain::{AgentId, Code, Digest, Error, Result, Scope, Token, json};
use crate::mcp::blocking;
use crate::protocol::{self, WireVersion};

/// All that the dashboard may ask for.
const DASHBOARD: [&str; 19] = [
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
];
const RPC_V1: &str = WireVersion::V1.path();
const RPC_V2: &str = WireVersion::V2.path();
const MAX_DASHBOARD_BYTES: u64 = 64 << 10;

pub struct Site {
    backend: Backend,
    hosts: Vec<String>,
    admission: Admission,
    pub metrics: Metrics,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    scope: Option<String>,
    arguments: Value,
}

enum Pass {
    Token(Token),
    Link,
}

impl Site {
    pub fn new(backend: Backend, hosts: Vec<String>) -> Self {
        Self {
            backend,
            hosts,
            admission: Admission::default(),
            metrics: Metrics::new(),
        }
    }

    pub fn gateway(&self) -> Result<&Gateway> {
        match &self.backend {
            Backend::Team(gateway) => Ok(gateway),
            Backend::Personal { .. } => {
                Code::NotFound.refuse("`hcx ui` serves only the dashboard.", "Run `hcx serve`.")
            }
        }
    }

    pub async fn respond(
        self: Arc<Self>,
        request: Request,
        connection: Arc<Connection>,
    ) -> Response {
        let (started, path) = (Instant::now(), request.uri().path());
        let known = [
            "/healthz", "/readyz", "/metrics", "/mcp", "/api/", RPC_V1, RPC_V2,
        ]
        .into_iter()
        .find(|it| path.starts_with(it));
        let route = known.unwrap_or("/");
        let (head, mut body) = request.into_parts();
        let outcome = self.clone().route(head, &mut body, connection).await;
        admission::discard(body).await;
        let mut response = outcome.unwrap_or_else(|error| {
            self.metrics.count_refusal(error.code);
            (status_of(&error), Json(error.to_json())).into_response()
        });
        for (name, value) in [
            ("cache-control", "no-store"),
            ("referrer-policy", "no-referrer"),
            ("x-content-type-options", "nosniff"),
        ] {
            response
                .headers_mut()
                .insert(name, HeaderValue::from_static(value));
        }
        self.metrics
            .count_request(route, response.status(), started.elapsed());
        response
    }

    async fn route(
        self: Arc<Self>,
        head: Parts,
        body: &mut Body,
        connection: Arc<Connection>,
    ) -> Result<Response> {
        let site = self.clone();
        match head.uri.path() {
            "/healthz" => return Ok("ok\n".into_response()),
            "/readyz" => {
                return Ok(blocking(move || Ok(site.readiness()))
                    .await?
                    .into_response());
            }
            _ => guard::require_own_site(&head, &self.hosts)?,
        }
        let secret = guard::secret(&head).map(String::from);
        let Some(pass) =
            blocking(move || secret.map_or(Ok(None), |secret| site.authenticate(&secret))).await?
        else {
            return Ok(unauthorized(head.uri.path()));
        };

        let mut ticket = self.admission.admit(match &pass {
            Pass::Token(token) => token.name.to_string(),
            Pass::Link => String::new(),
        })?;
        let _serving = connection.start_serving();
        let site = self.clone();
        match (head.method.as_str(), head.uri.path(), pass) {
            ("GET", "/", _) => Ok(page::dashboard()),
            ("POST", path, pass)
                if let Some(name) = path.strip_prefix("/api/").map(String::from) =>
            {
                let body = ticket.read(body, MAX_DASHBOARD_BYTES).await?;
                Ok(Json(blocking(move || site.ask(pass, &name, &body)).await?).into_response())
            }
            ("POST", path @ (RPC_V1 | RPC_V2), Pass::Token(token)) => {
                let wire = if path == RPC_V1 {
                    WireVersion::V1
                } else {
                    WireVersion::V2
                };
                let body = ticket
                    .read(body, self.gateway()?.environment.max_request_bytes())
                    .await?;
                Ok(
                    Json(blocking(move || site.gateway()?.answer(token, wire, &body)).await?)
                        .into_response(),
                )
            }
            (_, "/mcp", Pass::Token(token)) => {
                let body = ticket
                    .read(body, self.gateway()?.environment.max_request_bytes())
                    .await?;
                json::require_few_values("The request", &body)?;
                direct::respond(site, token, Request::from_parts(head, Body::from(body))).await
            }
            ("GET", "/metrics", Pass::Token(token)) if token.scope.is_some() => Code::Forbidden
                .refuse(
                    "The metrics span scopes, and this token reaches one.",
                    "Use a token with no scope.",
                ),
            ("GET", "/metrics", Pass::Token(_)) => Ok(self
                .metrics
                .render(blocking(move || site.gateway()?.census()).await?)),
            (method, path, _) => Code::NotFound.refuse(
                format!("Nothing answers {method} {path} here."),
                "See docs/team.md for the routes.",
            ),
        }
    }

    /// Says no more than that, since anyone may ask.
    fn readiness(&self) -> (StatusCode, &'static str) {
        match self.gateway().map_or(Ok(()), Gateway::require_ready) {
            Ok(()) => (StatusCode::OK, "ready\n"),
            Err(error) => {
                tracing::warn!("not ready: {error}");
                (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
            }
        }
    }

    fn authenticate(&self, shown: &str) -> Result<Option<Pass>> {
        match &self.backend {
            Backend::Team(gateway) => Ok(gateway.authenticate(shown)?.map(Pass::Token)),
            Backend::Personal { secret, .. } => {
                Ok((Digest::of(shown) == *secret).then_some(Pass::Link))
            }
        }
    }

    /// The same operations as the command line's, as the operator.
    fn ask(&self, pass: Pass, name: &str, body: &[u8]) -> Result<Value> {
        if !DASHBOARD.contains(&name) {
            return Code::NotFound.refuse(
                format!("The dashboard has no operation {name}."),
                "Use /mcp for the tools.",
            );
        }
        let Question { scope, arguments } = serde_json::from_slice(body).map_err(|cause| {
            Code::InvalidArgument.error(
                format!("The body is not valid: {cause}."),
                "Send {\"scope\":…,\"arguments\":{…}}.",
            )
        })?;
        let (scope, caller) = (
            scope.as_deref().map(Scope::named).transpose()?,
            AgentId::Operator.into(),
        );
        match (&self.backend, pass) {
            (
                Backend::Personal {
                    environment, cwd, ..
                },
                _,
            ) => {
                let environment = Environment {
                    scope: scope.or(environment.scope.clone()),
                    ..environment.clone()
                };
                Client::new(environment, cwd)?.run(caller, name, arguments, true)
            }
            (Backend::Team(gateway), Pass::Token(token)) => {
                let scope = scope
                    .or(token.scope.clone())
                    .unwrap_or(Scope("default".into()));
                gateway.call(
                    token,
                    scope,
                    caller,
                    protocol::Body::Tool {
                        name: name.into(),
                        arguments,
                        unabridged: true,
                    },
                    &|| false,
                )
            }
            (Backend::Team(_), Pass::Link) => {
                Code::Forbidden.refuse("This server takes no link.", "Use a token.")
            }
        }
    }
}

/// The page holds no data, and asks for a token itself.
fn unauthorized(path: &str) -> Response {
    let hint = "Send one from `hcx token create` as a bearer token. An hcx client reads it from HCX_TOKEN.";
    let refusal = Code::Forbidden.error("The token is missing, unknown or revoked.", hint);
    let body = if path == "/" {
        page::dashboard()
    } else {
        Json(refusal.to_json()).into_response()
    };
    (
        StatusCode::UNAUTHORIZED,
        [("www-authenticate", "Bearer")],
        body,
    )
        .into_response()
}

fn status_of(error: &Error) -> StatusCode {
    match error.code {
        Code::InvalidArgument => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Forbidden | Code::PolicyDenied => StatusCode::FORBIDDEN,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Busy | Code::StorageError => StatusCode::SERVICE_UNAVAILABLE,
        Code::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::CONFLICT,
    }
}
