//! What a request must show before anything is read or done for it.

use axum::http::request::Parts;
use axum::http::uri::Authority;

use crate::config::address_in;
use crate::domain::{Code, Result};

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    str::from_utf8(head.headers.get(name)?.as_bytes()).ok()
}

/// Keeps out the pages of other sites, also those whose name was pointed at this machine.
pub fn require_own_site(head: &Parts, hosts: &[String]) -> Result<()> {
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

/// A link can carry no header, so the page alone also takes its token from the query.
pub fn secret(head: &Parts) -> Option<&str> {
    let bearer = header(head, "authorization")
        .and_then(|it| it.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let linked = head
        .uri
        .query()
        .filter(|_| head.uri.path() == "/")
        .and_then(|query| query.strip_prefix("token="));
    bearer.map(|(_, secret)| secret.trim()).or(linked)
}
