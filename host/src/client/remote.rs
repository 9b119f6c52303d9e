//! The HTTP connection to a team's server.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connections;
use crate::config::{Home, Server};
use crate::domain::{AgentId, Code, Error, Result, Scope};
use crate::engine::Operation;
use crate::features::evidence::upload::{FindLacking, Lacking, Upload};
use crate::os::random;
use crate::protocol::{Body, NoMachine, Outcome, RPC_PATH, Request, send_until_done};
use crate::store::Staged;

const READINESS: Duration = Duration::from_secs(1);

/// The time for all of one hook's requests. It lets the hook start and answer within four seconds.
const HOOK_TOTAL: Duration = Duration::from_millis(3_600);
const UPLOAD: Duration = Duration::from_secs(50);
const DIGESTS_PER_REQUEST: usize = 100;
const TRIES: u32 = 3;
const MAX_REPLY_BYTES: u64 = 256 << 20;

pub struct Remote {
    pub server: Server,
    /// What the server knows this machine by.
    pub machine: String,
    agent: ureq::Agent,
}

/// Why a request has no outcome.
enum Failure {
    Refused(Error),
    /// The server has moved from this address, so trying again will not help.
    Misplaced(Error),
    /// The request may or may not have been applied.
    Lost(String),
}

/// Why a hook has no verdict. What then happens to the call depends on which it is.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum HookFault {
    /// The call's arguments are too large, too deep or wrongly encoded.
    Unreadable(Error),
    /// Something on this machine failed, or took too long.
    Local(Error),
    /// A team's server would not take the token or the request, or cannot load its settings.
    Refused(Error),
    /// A team's server did not answer, or stayed busy.
    Outage(Error),
}

impl From<Error> for HookFault {
    fn from(error: Error) -> Self {
        Self::Local(error)
    }
}

impl HookFault {
    pub fn cause(&self) -> &Error {
        let (Self::Unreadable(cause)
        | Self::Local(cause)
        | Self::Refused(cause)
        | Self::Outage(cause)) = self;
        cause
    }
}

impl Remote {
    pub fn new(server: Server, home: &Home) -> Result<Self> {
        Ok(Self {
            agent: connections::agent_for(&server)?,
            machine: home.machine_id(random::word)?,
            server,
        })
    }

    /// Sends the request, and sends it again if the answer is lost, for as long as `time` lasts.
    pub fn send_with_retries(&self, request: &Request, time: Duration) -> Result<Outcome> {
        self.send_until_answered(request, Instant::now() + time)
            .map_err(|failure| self.explain(failure, request))
    }

    /// Returns the function that sends one hook's requests, which share a deadline. The ledger knows an event that is
    /// delivered twice, so these too can be sent again.
    pub fn for_a_hook(&self) -> impl Fn(&Request) -> Result<Outcome, HookFault> {
        let deadline = Instant::now() + HOOK_TOTAL;
        move |request| {
            self.send_until_answered(request, deadline)
                .map_err(|failure| match failure {
                    Failure::Refused(error) if error.code != Code::Busy => {
                        HookFault::Refused(error)
                    }
                    failure => HookFault::Outage(self.explain(failure, request)),
                })
        }
    }

    /// Behind a load balancer, the next try may reach a server that is still there.
    fn send_until_answered(
        &self,
        request: &Request,
        deadline: Instant,
    ) -> Result<Outcome, Failure> {
        let mut tries = 0;
        loop {
            tries += 1;
            let pause = Duration::from_millis(100) * tries;
            match self.send_until_admitted(request, deadline) {
                Err(Failure::Lost(_)) if tries < TRIES && Instant::now() + pause < deadline => {
                    std::thread::sleep(pause)
                }
                outcome => return outcome,
            }
        }
    }

    /// Tries again for as long as the server answers that it is busy.
    fn send_until_admitted(
        &self,
        request: &Request,
        deadline: Instant,
    ) -> Result<Outcome, Failure> {
        let mut pause = Duration::from_millis(20);
        loop {
            let sent = Instant::now();
            let outcome = self.send(request, deadline.saturating_duration_since(sent));
            let is_busy =
                matches!(&outcome, Err(Failure::Refused(error)) if error.code == Code::Busy);
            // A try that could not last as long as this one did would only hide the cause behind a timeout.
            let has_time = Instant::now() + sent.elapsed() + pause * 2 < deadline;
            if !is_busy || !has_time {
                return outcome;
            }
            // Clients that were turned away together should not come back together.
            std::thread::sleep(pause.mul_f32(0.5 + random::fraction()));
            pause = (pause * 2).min(Duration::from_millis(400));
        }
    }

    /// Uploads those that the scope does not have yet.
    pub fn upload(&self, scope: &Scope, contents: &[Staged]) -> Result<()> {
        for batch in contents.chunks(DIGESTS_PER_REQUEST) {
            let digests = batch.iter().map(|it| it.content.sha256).collect();
            let reply =
                self.call_for_machine(scope, FindLacking::NAME, json!(FindLacking { digests }))?;
            let mut lacking = Lacking::deserialize(reply)
                .map_err(|cause| {
                    self.unavailable(&format!("its answer is not hcx's ({cause})"), "")
                })?
                .digests;
            for staged in batch {
                if lacking.contains(&staged.content.sha256) {
                    self.call_for_machine(
                        scope,
                        Upload::NAME,
                        json!({ "base64": BASE64_STANDARD.encode(staged.read()?) }),
                    )?;
                    // Two files may have the same content.
                    lacking.retain(|digest| *digest != staged.content.sha256);
                }
            }
        }
        Ok(())
    }

    /// Runs an operation that is part of answering a query.
    fn call_for_machine(&self, scope: &Scope, name: &str, arguments: Value) -> Result<Value> {
        let body = Body::Tool {
            name: name.into(),
            arguments,
            unabridged: true,
        };
        let request = Request::new(scope.clone(), AgentId::Operator.into(), body);
        send_until_done(request, &NoMachine, &|| false, |request| {
            self.send_with_retries(request, UPLOAD)
        })
    }

    /// Returns what the server warns of, although it is ready.
    pub fn require_ready(&self) -> Result<Option<String>> {
        let request = self
            .agent
            .get(format!("{}/readyz", self.server.url))
            .config()
            .timeout_global(Some(READINESS));
        match request.build().call() {
            Ok(mut response) if response.status() == 200 => {
                let text = response
                    .body_mut()
                    .with_config()
                    .limit(1_000)
                    .read_to_string()
                    .unwrap_or_default();
                Ok(text.trim().strip_prefix("ready, but ").map(String::from))
            }
            Ok(response) => {
                Err(self.unavailable(&format!("/readyz answered {}", response.status()), ""))
            }
            Err(cause) => Err(self.unavailable(&cause.to_string(), "")),
        }
    }

    fn send(&self, request: &Request, time: Duration) -> Result<Outcome, Failure> {
        let lost = |cause: ureq::Error| Failure::Lost(cause.to_string());
        let body = serde_json::to_vec(request).map_err(|cause| Failure::Refused(cause.into()))?;
        let post = self
            .agent
            .post(format!("{}{RPC_PATH}", self.server.url))
            .content_type("application/json");
        let post = post.header("authorization", format!("Bearer {}", self.server.token.0));
        let mut response = post
            .config()
            .timeout_global(Some(time))
            .build()
            .send(&body)
            .map_err(lost)?;
        let body = response
            .body_mut()
            .with_config()
            .limit(MAX_REPLY_BYTES)
            .read_to_vec()
            .map_err(lost)?;
        let status = response.status();
        let answer = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        if status.is_redirection() {
            let message = format!(
                "The team server {} answered with a redirect, which hcx does not follow.",
                self.server.url
            );
            return Err(Failure::Misplaced(
                Code::StorageError.error(message, "The user can set HCX_URL to its final address."),
            ));
        }
        if let Ok(refusal) = Error::deserialize(&answer["error"]) {
            return Err(Failure::Refused(refusal));
        }
        // A proxy in front of the server refuses in words of its own.
        if matches!(status.as_u16(), 400 | 401 | 403 | 413 | 431) {
            return Err(Failure::Refused(self.unavailable(
                &format!("the request was refused with {status}"),
                "",
            )));
        }
        let outcome = serde_json::from_value(answer).ok().filter(|outcome| {
            status.is_success()
                && !matches!(outcome, Outcome::Done { reply, .. } if !reply.is_object())
        });
        outcome.ok_or_else(|| Failure::Lost(format!("its answer ({status}) is not hcx's")))
    }

    fn explain(&self, failure: Failure, request: &Request) -> Error {
        match (failure, &request.body) {
            (Failure::Refused(refusal) | Failure::Misplaced(refusal), _) => refusal,
            (Failure::Lost(cause), Body::Tool { arguments, .. })
                if arguments["request_id"].is_string() =>
            {
                self.unavailable(
                    &cause,
                    &format!(
                        " To repeat this call safely, pass request_id {}.",
                        arguments["request_id"]
                    ),
                )
            }
            (Failure::Lost(cause), _) => self.unavailable(&cause, ""),
        }
    }

    pub fn unavailable(&self, cause: &str, more: &str) -> Error {
        let message = format!(
            "The team server {} is unavailable: {cause}.",
            self.server.url
        );
        Code::StorageError.error(
            message,
            format!("The user can check the server, the network and HCX_URL.{more}"),
        )
    }
}
