//! The `[server]` table: which team server a client uses, and how a server treats its clients.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use crate::domain::{Access, Code, Result, Token, TokenName};

/// Never shown by `Debug`.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("…")
    }
}

/// As the user's settings, or the environment, give it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerEntry {
    /// A team's server. `[server]` is not for a project's file.
    pub url: Option<String>,
    /// This client's access token.
    pub token: Option<Secret>,
    /// A private certificate authority.
    pub ca_file: Option<PathBuf>,
    /// On a server: what its clients do with tool calls while it is down. By default `deny` where it enforces a component of the team's own on them.
    pub on_outage: Option<OnOutage>,
    /// On a server: false makes every token every other's guest.
    pub confine_missions: Option<bool>,
    /// On a server: by token, the tokens that may act in its missions. `*` is any.
    pub mission_guests: BTreeMap<String, Vec<TokenName>>,
}

impl ServerEntry {
    pub fn serving(&self) -> Serving {
        Serving {
            on_outage: self.on_outage,
            is_open: self.confine_missions == Some(false),
            guests: self.mission_guests.clone(),
        }
    }
}

/// What a server's clients do with an ordinary tool call while the server does not answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnOutage {
    /// It passes, unless one of the server's `[[rules]]` stops it.
    #[default]
    Allow,
    Deny,
}

#[derive(Clone, Debug, Default)]
pub struct Serving {
    pub on_outage: Option<OnOutage>,
    /// Whether every token is every other's guest.
    is_open: bool,
    /// By a token's name, or `*` for any: the other tokens that may work in its missions, and give its workers tasks.
    guests: BTreeMap<String, Vec<TokenName>>,
}

impl Serving {
    /// Whether a request with this token may act on a mission or a worker that belongs to the token `owner`.
    pub fn admits(&self, token: &Token, owner: Option<&TokenName>) -> bool {
        let is_guest_of = |host: &str| {
            self.guests
                .get(host)
                .is_some_and(|names| names.contains(&token.name))
        };
        self.is_open
            || token.access == Access::Operator
            || is_guest_of("*")
            || owner.is_some_and(|owner| *owner == token.name || is_guest_of(&owner.to_string()))
    }
}

#[derive(Clone, Debug)]
pub struct Server {
    /// With no slash at its end.
    pub url: String,
    pub token: Secret,
    /// The certificates to trust in place of the public ones.
    pub ca_file: Option<PathBuf>,
    pub is_loopback: bool,
}

/// `host` is as a URL has it, with an IPv6 address in brackets.
pub fn address_in(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

impl Server {
    pub(super) fn choose(
        environment: &ServerEntry,
        settings: &ServerEntry,
    ) -> Result<Option<Self>> {
        let url_of =
            |entry: &ServerEntry| Some(entry.url.as_ref()?.trim().trim_end_matches('/').to_owned());
        let Some(url) = url_of(environment).or(url_of(settings)) else {
            return Ok(None);
        };
        // The URL is not quoted, since it may hold a password.
        let invalid = |problem: &str, hint: &str| {
            Code::InvalidArgument.refuse(format!("The team server's URL {problem}."), hint)
        };
        let example = "Set HCX_URL, or server.url, to one such as https://hcx.example.com.";
        let uri = url.parse::<Uri>().unwrap_or_default();
        let (Some(scheme @ ("http" | "https")), Some(authority), None) =
            (uri.scheme_str(), uri.authority(), uri.query())
        else {
            return invalid("is not a plain HTTP address", example);
        };
        if authority.as_str().contains('@') {
            return invalid(
                "has credentials in it",
                "Take them out, and give the token in HCX_TOKEN.",
            );
        }
        let host = authority.host();
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || address_in(host).is_some_and(|it| it.is_loopback());
        if scheme == "http" && !is_loopback {
            return invalid("needs HTTPS beyond loopback", example);
        }
        // The settings' token goes to the settings' server alone.
        let own = Some(settings).filter(|it| url_of(it).is_none_or(|theirs| theirs == url));
        let token = environment
            .token
            .as_ref()
            .or(own.and_then(|it| it.token.as_ref()))
            .map(|it| it.0.trim());
        let Some(token) =
            token.filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()))
        else {
            let hint =
                "Set HCX_TOKEN, or server.token, to one from `hcx token create` on the server.";
            return Code::Forbidden.refuse(format!("There is no usable token for {url}."), hint);
        };
        let ca_file = environment
            .ca_file
            .clone()
            .or(own.and_then(|it| it.ca_file.clone()));
        Ok(Some(Self {
            token: Secret(token.into()),
            url,
            ca_file,
            is_loopback,
        }))
    }
}
