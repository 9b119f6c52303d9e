//! A team server's side of an operation: it knows the token, and has no agent's machine at hand.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::wire_v1::RequestV1;
use crate::client::compiling::await_components;
use crate::config::{Environment, Settings};
use crate::domain::{Access, AgentId, Caller, Digest, Result, Scope, Token, json};
use crate::engine::{Operation, Service};
use crate::features::catalogue::CATALOGUE;
use crate::features::handoffs::workstreams::SetBinding;
use crate::policy::Policies;
use crate::protocol::{Body, NoMachine, Outcome, Request, WireVersion, send_until_done};
use crate::store::{Ledger, Tx};

/// Each is less than its client waits, so that the client learns why.
const TIMEOUT: Duration = Duration::from_secs(15);
const HOOK_TIMEOUT: Duration = Duration::from_millis(700);
/// Leaves time for one more policy to take its full second, and for the write, before a hook gives up.
const HOOK_POLICY_TIME: Duration = Duration::from_millis(1_700);

pub struct Gateway {
    pub environment: Environment,
}

impl Gateway {
    /// Reads every settings file, and compiles the policies, so that no request waits for that.
    pub fn prepare(&self) -> Result<()> {
        let home = &self.environment.home;
        for scope in Settings::scope_files(home)?
            .into_keys()
            .map(Scope)
            .chain([Scope::NONE])
        {
            let settings = Settings::for_scopes(home, [&scope])?;
            Policies::new(home, &settings.policies).load_all();
        }
        self.require_ready()
    }

    pub fn require_ready(&self) -> Result<()> {
        Settings::of_user(&self.environment.home)?;
        self.read(|tx| tx.scopes()).map(drop)
    }

    pub fn authenticate(&self, secret: &str) -> Result<Option<Token>> {
        Ok(self
            .read(|tx| tx.token(Digest::of(secret)))?
            .filter(|token| token.revoked_at.is_none()))
    }

    /// The missions and the tasks, by state.
    pub fn census(&self) -> Result<[Vec<(String, i64)>; 2]> {
        self.read(|tx| tx.census())
    }

    /// One exchange with an hcx on another machine.
    pub fn answer(&self, token: Token, wire: WireVersion, body: &[u8]) -> Result<Outcome> {
        let what = concat!(
            "The request to this server, hcx ",
            env!("CARGO_PKG_VERSION"),
            ","
        );
        let hint = "Upgrade the server.";
        let handle = |request: Request| {
            let request = admit(request, token)?;
            CATALOGUE.handle(&self.service(&request)?, &request, None)
        };
        match wire {
            WireVersion::V1 => json::parse::<RequestV1>(what, body, hint)?.serve(handle),
            WireVersion::V2 => handle(json::parse(what, body, hint)?),
        }
    }

    /// A whole operation, for a caller that has no hcx of its own.
    pub fn call(
        &self,
        token: Token,
        scope: Scope,
        caller: Caller,
        body: Body,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<Value> {
        let request = admit(Request::new(scope, caller, body), token)?;
        let service = self.service(&request)?;
        send_until_done(request, &NoMachine, is_abandoned, |request| {
            CATALOGUE.handle(&service, request, None)
        })
    }

    fn service(&self, request: &Request) -> Result<Service> {
        let (home, arrived) = (&self.environment.home, Instant::now());
        let mut settings =
            Settings::for_scopes(home, request.rule_scopes.iter().chain([&request.scope]))?;
        let is_hook = matches!(request.body, Body::Hook(_));
        let timeout = if is_hook { HOOK_TIMEOUT } else { TIMEOUT };
        await_components(home, &mut settings.policies, timeout / 4)?;
        let mut service = Service::open(self.environment.clone(), settings, timeout)?;
        service.policies.deadline = is_hook.then_some(arrived + HOOK_POLICY_TIME);
        Ok(service)
    }

    fn read<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        Ledger::open(&self.environment.home, TIMEOUT)?.read(&Scope::NONE, work)
    }
}

/// Whatever the client says of itself holds only within its token.
fn admit(mut request: Request, token: Token) -> Result<Request> {
    request.scope = Scope::named(&request.scope.0)?;
    // A repository that is bound to a scope beyond its token's must still be able to come back.
    if let Some(only) = &token.scope
        && matches!(&request.body, Body::Tool { name, .. } if name == SetBinding::NAME)
    {
        request.scope = only.clone();
    }
    token.require_reach(&request.scope)?;
    request
        .rule_scopes
        .retain(|scope| token.require_reach(scope).is_ok());
    let (caller, name) = (&mut request.caller, &token.name);
    if caller.id != AgentId::Operator || token.access == Access::Agent {
        caller.id = caller.id.under(name);
    }
    for thread in [
        &mut caller.thread_info.session,
        &mut caller.thread_info.parent,
    ]
    .into_iter()
    .flatten()
    {
        *thread = thread.under(name);
    }
    // With no machine named, it would pass for the server's own.
    caller
        .workplace
        .take_if(|workplace| workplace.machine.is_none());
    caller.bus_name.take_if(|_| token.scope.is_some());
    if let Body::Hook(hook) = &mut request.body {
        let writes = token.access != Access::ReadOnly;
        hook.event.place_under(name);
        hook.on_bus &= writes && token.scope.is_none();
        hook.prompt
            .iter_mut()
            .for_each(|prompt| prompt.capture &= writes);
    }
    Ok(Request {
        token: Some(token),
        ..request
    })
}
