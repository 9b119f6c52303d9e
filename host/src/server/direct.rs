//! `/mcp`: the tools, for a client that has no hcx of its own.

use std::sync::{Arc, Weak};

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};

use super::guard::header;
use super::site::Site;
use crate::config::Toolset;
use crate::domain::{AgentId, Caller, Code, Result, Scope, Token, json};
use crate::engine::{Operation, Tool};
use crate::features::admin::about::{About, Place};
use crate::hosts::CallOrigin;
use crate::mcp::{Backend, IsCancelled, Reply, Server};
use crate::protocol;

struct DirectClient {
    site: Arc<Site>,
    token: Token,
    scope: Scope,
    /// The caller, where a call names no Codex thread.
    fallback: AgentId,
    /// This weak reference stops working when the client hangs up.
    connection: Weak<()>,
}

/// No session is kept, so each request stands alone and a restart loses nothing.
pub async fn respond(
    State(site): State<Arc<Site>>,
    Extension(token): Extension<Token>,
    head: Parts,
    body: Bytes,
) -> Result<Response> {
    json::require_few_values("The request", &body)?;
    let Some(scope) = header(&head, "x-hcx-scope")
        .map(Scope::named)
        .transpose()?
        .or(token.scope.clone())
    else {
        return Code::InvalidArgument.refuse(
            "The request names no scope.",
            "Send the one that `hcx scope` shows, in the header X-Hcx-Scope.",
        );
    };
    token.require_reach(&scope)?;
    let fallback =
        AgentId::declared(header(&head, "x-hcx-agent").unwrap_or(&token.name.to_string()))
            .map_err(|rule| {
                Code::InvalidArgument.error(format!("X-Hcx-Agent: {rule}."), "Choose another name.")
            })?;

    // Earlier layers have checked the host and the size.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX);
    // If the client hangs up, this future is dropped while it waits, and this `Arc` with it.
    let connection = Arc::new(());
    let server = Server(Arc::new(DirectClient {
        site,
        token,
        scope,
        fallback,
        connection: Arc::downgrade(&connection),
    }));
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    Ok(service
        .handle(Request::from_parts(head, Body::from(body)))
        .await
        .map(Body::new))
}

impl DirectClient {
    async fn run(&self, caller: Option<Caller>, name: &str, arguments: Value) -> Result<Value> {
        let caller = caller.unwrap_or_else(|| self.fallback.clone().into());
        let body = protocol::Body::Tool {
            name: name.into(),
            arguments,
            unabridged: false,
        };
        let has_hung_up = || self.connection.upgrade().is_none();
        let outcome = self
            .site
            .gateway()?
            .call(
                self.token.clone(),
                self.scope.clone(),
                caller,
                body,
                has_hung_up,
            )
            .await;
        outcome.inspect_err(|refusal| self.site.metrics.count_refusal(refusal.code))
    }
}

impl Backend for DirectClient {
    fn toolsets(self: Arc<Self>) -> Reply<Vec<Toolset>> {
        Box::pin(async move {
            Ok(
                serde_json::from_value::<Place>(self.run(None, About::NAME, json!({})).await?)?
                    .toolsets,
            )
        })
    }

    /// With no sessions, a cancellation cannot be matched to its call. The client hangs up instead.
    fn call(
        self: Arc<Self>,
        origin: Option<CallOrigin>,
        tool: &'static Tool,
        arguments: Value,
        _: IsCancelled,
    ) -> Reply<Value> {
        Box::pin(async move {
            self.run(origin.map(|it| it.caller), tool.name, arguments)
                .await
        })
    }
}
