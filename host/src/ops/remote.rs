//! The line to a team's server.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::gather::process;
use super::operation::Operation;
use super::service::{Body, Outcome, Request};
use super::tools::artifacts::Upload;
use crate::config::{Home, Server};
use crate::domain::{AgentId, Code, Error, Result, Scope};

const HOOK_REQUEST: Duration = Duration::from_secs(1);
/// Leaves a hook time to start and to answer within four seconds.
const HOOK_TOTAL: Duration = Duration::from_millis(3_600);
const UPLOAD: Duration = Duration::from_secs(50);
const TRIES: u32 = 3;
const MAX_REPLY_BYTES: u64 = 256 << 20;

pub struct Remote {
    pub server: Server,
    /// What the server knows this machine by.
    pub machine: String,
    agent: ureq::Agent,
}

/// Why there is no outcome.
enum Failure {
    Refused(Error),
    /// The request may or may not have been applied.
    Lost(String),
}

impl Remote {
    pub fn new(server: Server, home: &Home) -> Result<Self> {
        let mut tls = TlsConfig::builder();
        if let Some(file) = &server.ca_file {
            let pem = std::fs::read(file).map_err(|cause| Error::storage(file, cause))?;
            let certificates = ureq::tls::parse_pem(&pem).filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            });
            tls = tls.root_certs(RootCerts::new_with_certs(&certificates.collect::<Vec<_>>()));
        }
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !server.is_loopback))
            .user_agent(concat!("hcx/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build());
        Ok(Self { agent: config.build().into(), machine: home.machine_id(process::random_word)?, server })
    }

    /// Sends it again if the answer is lost, for as long as `time` lasts.
    pub fn send_patiently(&self, request: &Request, time: Duration) -> Result<Outcome> {
        let (deadline, mut tries) = (Instant::now() + time, 0);
        loop {
            tries += 1;
            let pause = Duration::from_millis(100) * tries;
            match self.send(request, deadline.saturating_duration_since(Instant::now())) {
                Err(Failure::Lost(_)) if tries < TRIES && Instant::now() + pause < deadline => {
                    std::thread::sleep(pause)
                }
                outcome => return outcome.map_err(|failure| self.explain(failure, request)),
            }
        }
    }

    /// Sends each of one hook's requests once, and gives up early.
    pub fn for_a_hook(&self) -> impl Fn(&Request) -> Result<Outcome> {
        let deadline = Instant::now() + HOOK_TOTAL;
        move |request| {
            let time = deadline.saturating_duration_since(Instant::now()).min(HOOK_REQUEST);
            self.send(request, time).map_err(|failure| self.explain(failure, request))
        }
    }

    pub fn upload(&self, scope: &Scope, content: &[u8]) -> Result<()> {
        let arguments = json!({ "base64": BASE64_STANDARD.encode(content) });
        let body = Body::Tool { name: Upload::NAME.into(), arguments, unabridged: true };
        self.send_patiently(&Request::new(scope.clone(), AgentId::Operator.into(), body), UPLOAD).map(drop)
    }

    pub fn require_ready(&self) -> Result<()> {
        let request =
            self.agent.get(format!("{}/readyz", self.server.url)).config().timeout_global(Some(HOOK_REQUEST));
        match request.build().call() {
            Ok(response) if response.status() == 200 => Ok(()),
            Ok(response) => Err(self.unavailable(&format!("/readyz answered {}", response.status()), "")),
            Err(cause) => Err(self.unavailable(&cause.to_string(), "")),
        }
    }

    fn send(&self, request: &Request, time: Duration) -> Result<Outcome, Failure> {
        let lost = |cause: ureq::Error| Failure::Lost(cause.to_string());
        let body = serde_json::to_vec(request).map_err(|cause| Failure::Refused(cause.into()))?;
        let post = self
            .agent
            .post(format!("{}{}", self.server.url, request.wire.path()))
            .content_type("application/json");
        let post = post.header("authorization", format!("Bearer {}", self.server.token.0));
        let mut response = post.config().timeout_global(Some(time)).build().send(&body).map_err(lost)?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(lost)?;
        let (status, answer) =
            (response.status(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
        if status.is_redirection() {
            let message = format!(
                "The team server {} answered with a redirect, which hcx does not follow.",
                self.server.url
            );
            return Err(Failure::Refused(
                Code::StorageError.error(message, "The user can set HCX_URL to its final address."),
            ));
        }
        if let Ok(refusal) = Error::deserialize(&answer["error"]) {
            // This is how the first release answers a route that it does not have.
            if refusal.message.starts_with("Nothing answers POST /rpc/") {
                let message = format!("The team server {} is older than this hcx.", self.server.url);
                return Err(Failure::Refused(Code::StorageError.error(message, "Upgrade the server.")));
            }
            return Err(Failure::Refused(refusal));
        }
        let outcome = serde_json::from_value(answer).ok().filter(|outcome| {
            status.is_success() && !matches!(outcome, Outcome::Done { reply, .. } if !reply.is_object())
        });
        outcome.ok_or_else(|| Failure::Lost(format!("its answer ({status}) is not hcx's")))
    }

    fn explain(&self, failure: Failure, request: &Request) -> Error {
        match (failure, &request.body) {
            (Failure::Refused(refusal), _) => refusal,
            (Failure::Lost(cause), Body::Tool { arguments, .. }) if arguments["request_id"].is_string() => {
                self.unavailable(
                    &cause,
                    &format!(" To repeat this call safely, pass request_id {}.", arguments["request_id"]),
                )
            }
            (Failure::Lost(cause), _) => self.unavailable(&cause, ""),
        }
    }

    pub fn unavailable(&self, cause: &str, more: &str) -> Error {
        let message = format!("The team server {} is unavailable: {cause}.", self.server.url);
        Code::StorageError
            .error(message, format!("The user can check the server, the network and HCX_URL.{more}"))
    }
}
