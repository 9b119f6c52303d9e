//! What a request must show before anything is read or done for it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json};

use super::connections::Connection;
use super::page;
use super::refusal::refuse;
use super::site::{Backend, Site};
use crate::config::address_in;
use crate::domain::{Code, Result, Token};

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    str::from_utf8(head.headers.get(name)?.as_bytes()).ok()
}

/// Refuses a request from another site's page, even if that site's name has been pointed at this
/// machine.
fn require_own_site(head: &Parts, hosts: &[String]) -> Result<()> {
    let name_in = |authority: &str| {
        authority
            .parse::<Authority>()
            .map(|it| it.host().to_lowercase())
            .unwrap_or_default()
    };
    let is_listed = |name: &str| hosts.iter().any(|host| name_in(host) == name);
    let host = header(head, "host").unwrap_or_default();
    let name = name_in(host);
    if name != "localhost" && address_in(&name).is_none() && !is_listed(&name) {
        return Code::Forbidden.refuse(
            format!("This server does not answer to {host:?}."),
            "Start it with --host and that name.",
        );
    }
    let origin = header(head, "origin")
        .and_then(|origin| origin.split_once("://"))
        .map(|(_, authority)| authority);
    if head.headers.contains_key("origin")
        && !origin.is_some_and(|origin| origin == host || is_listed(&name_in(origin)))
    {
        return Code::Forbidden.refuse(
            "This request comes from another site's page.",
            "Open the dashboard at the server's own address.",
        );
    }
    Ok(())
}

/// The request's bearer secret. A link cannot set a header, so the page alone also accepts it in
/// the query.
fn secret(head: &Parts) -> Option<&str> {
    let bearer = header(head, "authorization")
        .and_then(|it| it.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match bearer {
        Some((_, secret)) => Some(secret.trim()),
        None if head.uri.path() == "/" => head.uri.query()?.strip_prefix("token="),
        None => None,
    }
}

/// The answer to a request with no valid token. The dashboard's page is sent anyway, since it holds
/// no data and asks for a token itself.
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

/// The layer that lets a request in only if it is for this site and shows a valid secret.
///
/// On a team's server, the request then carries its [`Token`] as an extension.
pub async fn authenticate(
    State(site): State<Arc<Site>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    match identify(site, &head).await {
        Ok(Bearer::OfToken(token)) => _ = head.extensions.insert(token),
        Ok(Bearer::OfLink) => {}
        Ok(Bearer::OfTicket { secret }) => {
            return Redirect::to(&format!("/?token={secret}")).into_response();
        }
        Ok(Bearer::Unknown) => return refuse(body, unauthorized(head.uri.path())).await,
        Err(error) => return refuse(body, error).await,
    }
    let _serving = connection.start_serving();
    next.run(Request::from_parts(head, body)).await
}

enum Bearer {
    OfToken(Token),
    /// It has the secret in the link that `hcx ui` printed.
    OfLink,
    OfTicket {
        secret: String,
    },
    Unknown,
}

async fn identify(site: Arc<Site>, head: &Parts) -> Result<Bearer> {
    require_own_site(head, &site.hosts)?;
    if let Backend::Personal { link, .. } = &site.backend
        && let Some(ticket) = head
            .uri
            .query()
            .and_then(|query| query.strip_prefix("ticket="))
        && let Some(secret) = link.redeem(ticket)
    {
        return Ok(Bearer::OfTicket {
            secret: secret.into(),
        });
    }
    let Some(shown) = secret(head) else {
        return Ok(Bearer::Unknown);
    };
    Ok(match &site.backend {
        Backend::Team(gateway) => gateway
            .authenticate(shown)
            .await?
            .map_or(Bearer::Unknown, Bearer::OfToken),
        Backend::Personal { link, .. } if link.admits(shown) => Bearer::OfLink,
        Backend::Personal { .. } => Bearer::Unknown,
    })
}
