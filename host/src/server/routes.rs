//! Which request goes where, and the layers that it passes on its way.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Json, Router};
use serde::de::DeserializeOwned;

use super::admission::{self, Admission, Room};
use super::refusal::refuse;
use super::site::{Backend, Site};
use super::{dashboard, direct, guard, page, peers};
use crate::domain::text::printable;
use crate::domain::{Code, Error, Result, Token, json};
use crate::mcp::blocking;
use crate::os::panics::catch_panic;
use crate::protocol::{Outcome, RPC_PATH};

/// A layer wraps what comes before it here, so a request meets them from the bottom up.
pub fn router(site: Arc<Site>, max_requests: usize) -> Router {
    let admission = Arc::new(Admission::new(max_requests));
    let admit = |max_body_bytes| {
        let room = Room {
            admission: admission.clone(),
            max_body_bytes,
        };
        from_fn_with_state(room, admission::admit)
    };

    let mut guarded = Router::new()
        .route("/", get(async || page::dashboard()))
        .route(
            "/api/{*name}",
            post(dashboard::respond).route_layer(admit(dashboard::MAX_BODY_BYTES)),
        );
    if let Backend::Team(gateway) = &site.backend {
        let admit = admit(gateway.environment.max_request_bytes());
        guarded = guarded
            .route(RPC_PATH, post(rpc).route_layer(admit.clone()))
            .route("/rpc/{version}", post(other_version))
            .route("/mcp", any(direct::respond).layer(admit.clone()))
            .route("/metrics", get(metrics).route_layer(admit));
    }

    guarded
        .fallback(not_found)
        .method_not_allowed_fallback(not_found)
        // `admit` sets each route's own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(site.clone(), guard::authenticate))
        .route("/healthz", any(async || "ok\n"))
        .route("/readyz", any(readiness))
        .layer(map_response(add_safety_headers))
        .layer(from_fn_with_state(site.clone(), observe))
        .with_state(site)
}

/// One exchange with the hcx on another machine.
async fn rpc(
    State(site): State<Arc<Site>>,
    Extension(token): Extension<Token>,
    body: Bytes,
) -> Result<Json<Outcome>> {
    site.gateway()?
        .answer(token, parse(body).await?)
        .await
        .map(Json)
}

async fn other_version(request: Request) -> Response {
    let error = Code::StorageError.error(
        concat!(
            "Your hcx and the team server's, ",
            env!("CARGO_PKG_VERSION"),
            ", cannot work together."
        ),
        "The user must upgrade the older one.",
    );
    refuse(
        request.into_body(),
        (StatusCode::UPGRADE_REQUIRED, Json(error.to_json())),
    )
    .await
}

/// A small body takes less time to parse than to hand to another thread.
async fn parse<T: DeserializeOwned + Send + 'static>(body: Bytes) -> Result<T> {
    const SMALL_BYTES: usize = 64 << 10;
    const WHAT: &str = concat!(
        "The request to this server, hcx ",
        env!("CARGO_PKG_VERSION"),
        ","
    );
    let is_small = body.len() <= SMALL_BYTES;
    let parse = move || json::parse(WHAT, &body, "Upgrade the server.");
    if is_small {
        catch_panic(parse)
    } else {
        blocking(parse).await
    }
}

async fn metrics(
    State(site): State<Arc<Site>>,
    Extension(token): Extension<Token>,
) -> Result<Response> {
    if token.scope.is_some() {
        return Code::Forbidden.refuse(
            "The metrics span scopes, and this token reaches one.",
            "Use a token with no scope.",
        );
    }
    let gateway = site.gateway()?;
    Ok(site
        .metrics
        .render(gateway.census().await?, gateway.peers.differing()))
}

/// Anyone may ask this, so the cause of a failure goes to the log and not into the answer.
async fn readiness(State(site): State<Arc<Site>>) -> (StatusCode, String) {
    let readiness = match &site.backend {
        Backend::Team(gateway) => gateway
            .require_ready()
            .await
            .map(|()| gateway.peers.differing()),
        Backend::Personal { .. } => Ok(0),
    };
    match readiness {
        Ok(0) => (StatusCode::OK, "ready\n".into()),
        // It stays ready, since settings differ for a while whenever they are changed on one server after another.
        Ok(differing) => (
            StatusCode::OK,
            format!("ready, but {}\n", peers::warning(differing)),
        ),
        Err(error) => {
            tracing::warn!("not ready: {}", printable(&error.to_string()));
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".into())
        }
    }
}

async fn not_found(request: Request) -> Response {
    let message = format!(
        "Nothing answers {} {} here.",
        request.method(),
        request.uri().path()
    );
    let error = Code::NotFound.error(message, "See docs/team.md for the routes.");
    refuse(request.into_body(), error).await
}

async fn add_safety_headers(response: Response) -> impl IntoResponse {
    let headers = [
        ("cache-control", "no-store"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
    ];
    (headers, response)
}

/// Logs and counts each request. Only its route is named, since the query of a dashboard's link holds a secret.
async fn observe(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let method = request.method().clone();
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched
        .as_ref()
        .map_or("/", |path| path.as_str().trim_end_matches("{*name}"));

    let response = next.run(request).await;

    let elapsed = started.elapsed();
    let status = response.status();
    site.metrics.count_request(route, status, elapsed);
    let error = response.extensions().get::<Error>();
    if let Some(error) = error {
        site.metrics.count_refusal(error.code);
    }
    match error {
        // A busy server refuses many requests a second, which would flood the log at the default level.
        Some(error) if error.is_fault() && error.code != Code::Busy => {
            tracing::warn!(%method, route, status = status.as_u16(), code = %error.code, "{}", printable(&error.message));
        }
        _ => {
            let code = error.map(|error| tracing::field::display(error.code));
            tracing::info!(%method, route, status = status.as_u16(), code, ?elapsed, "request");
        }
    }
    response
}
