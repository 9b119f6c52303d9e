//! Everything that runs on the agent's machine: sending requests, answering queries, and the hook's
//! own files.

pub mod checks;
pub mod compile;
pub mod connections;
pub mod copies;
pub mod effects;
pub mod embedding;
pub mod history;
pub mod hooks;

mod ledgers;
pub mod machine;
pub mod notify;
pub mod process_cache;
pub mod queries;
pub mod relaunch;
pub mod remote;
pub mod snapshots;
pub mod thread_record;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use machine::Machine;
use remote::{HookFault, Remote};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{Environment, Project, Secret, Settings};
use crate::domain::{Caller, Error, Result, Scope};
use crate::engine::{Audience, Operation};
use crate::features::bus;
use crate::features::catalogue::CATALOGUE;
use crate::os::random;
use crate::protocol::{Body, HookAnswer, HookCall, Request, send_until_done};

/// An operation that Rust code can call, since its arguments can be sent and its reply read.
pub trait TypedCall: Operation<Reply: DeserializeOwned> + Serialize {}

impl<O: Operation<Reply: DeserializeOwned> + Serialize> TypedCall for O {}

/// The way to the ledger, whether that is on this machine or on a team's server.
pub struct Client {
    pub machine: Arc<Machine>,
    /// How long to wait for another writer, or for a team's server.
    pub timeout: Duration,
    /// Whether the caller has stopped waiting for the reply.
    pub is_abandoned: Box<dyn Fn() -> bool>,
}

impl Client {
    pub fn new(environment: Environment, cwd: &Path) -> Result<Self> {
        let (client, fault) = Self::with_last_good_settings(environment, cwd)?;
        fault.map_or(Ok(client), Err)
    }

    /// Like [`Self::new`], but with the last good settings if a file is broken, as the hooks have them. Also returns what
    /// is wrong with that file.
    pub fn with_last_good_settings(
        environment: Environment,
        cwd: &Path,
    ) -> Result<(Self, Option<Error>)> {
        let found = process_cache::find_project(&environment, cwd)?;
        let (scope, _) = found.project.scope(&environment)?;
        Ok((
            Self::of(
                environment,
                found.project.clone(),
                found.settings.clone(),
                scope,
            )?,
            found.fault.clone(),
        ))
    }

    pub fn of(
        mut environment: Environment,
        project: Project,
        settings: impl Into<Arc<Settings>>,
        scope: Scope,
    ) -> Result<Self> {
        let settings = settings.into();
        // A client of a server never talks to its database.
        environment.database.take_if(|_| settings.server.is_some());
        let remote = settings
            .server
            .clone()
            .map(|server| Remote::new(server, &environment.home))
            .transpose()?;
        let rule_scopes = if remote.is_some() {
            project.rule_scopes(&environment)?
        } else {
            vec![]
        };
        Ok(Self::on(Arc::new(Machine {
            environment,
            project,
            settings,
            scope,
            remote,
            rule_scopes,
        })))
    }

    pub fn on(machine: Arc<Machine>) -> Self {
        Self {
            machine,
            timeout: Duration::from_secs(20),
            is_abandoned: Box::new(|| false),
        }
    }

    /// The same client, showing a team's server another token.
    pub fn with_token(&self, token: Secret) -> Result<Self> {
        let Machine {
            environment,
            project,
            scope,
            ..
        } = &*self.machine;
        let mut environment = environment.clone();
        environment.server.token = Some(token);
        let (settings, _) = Settings::for_client_or_last_good(&environment, project)?;
        Self::of(environment, project.clone(), settings, scope.clone())
    }

    /// In team mode, the client of this machine's own ledger, if the user has limits of their own.
    pub fn personal(&self) -> Result<Option<Self>> {
        let Machine {
            environment,
            project,
            settings,
            scope,
            ..
        } = &*self.machine;
        let personal = settings.personal.clone();
        personal
            .map(|it| Self::of(environment.clone(), project.clone(), it, scope.clone()))
            .transpose()
    }

    pub fn call(&self, caller: Caller, name: &str, arguments: Value) -> Result<Value> {
        self.run(caller, name, arguments, false)
    }

    /// Runs an operation by name. With `unabridged`, the reply is for a person, and is not cut to
    /// fit a model's context.
    pub fn run(
        &self,
        caller: Caller,
        name: &str,
        mut arguments: Value,
        unabridged: bool,
    ) -> Result<Value> {
        let tool = CATALOGUE.find(name)?;
        tool.require_on(&self.machine.settings)?;
        let request = |arguments| {
            self.request(
                caller,
                Body::Tool {
                    name: name.into(),
                    arguments,
                    unabridged,
                },
            )
        };
        let Some(remote) = &self.machine.remote else {
            return self.apply_here(request(arguments)?);
        };

        tool.redact(&mut arguments, true);
        // A write gets a `request_id`, so that it can be sent again if its reply is lost. A
        // worker's calls are safe to repeat without one.
        let needs_id = !tool.is_read_only()
            && tool.audience != Audience::Workers
            && arguments["request_id"].is_null();
        if needs_id && let Some(fields) = arguments.as_object_mut() {
            fields.insert("request_id".into(), random::word()?.into());
        }
        // Only the server reads a number that is written as text, so the longest wait is allowed for.
        let wait = arguments
            .get("wait_seconds")
            .map_or(0.0, |it| it.as_f64().unwrap_or(bus::MAX_WAIT_SECONDS))
            .clamp(0.0, bus::MAX_WAIT_SECONDS);
        let time = self.timeout + Duration::from_secs_f64(wait);
        send_until_done(
            request(arguments)?,
            &*self.machine,
            &self.is_abandoned,
            |request| remote.send_with_retries(request, time),
        )
    }

    /// Runs an operation for a person or for hcx itself. Returns the reply both decoded and as JSON, with its warnings.
    pub fn ask<O: TypedCall>(&self, caller: Caller, operation: &O) -> Result<(O::Reply, Value)> {
        let reply = self.run(caller, O::NAME, serde_json::to_value(operation)?, true)?;
        Ok((self.read(reply.clone())?, reply))
    }

    pub fn hook(&self, caller: Caller, hook: HookCall) -> Result<HookAnswer, HookFault> {
        let request = self.request(caller, Body::Hook(hook.into()))?;
        let Some(remote) = &self.machine.remote else {
            return Ok(self.read(self.apply_here(request)?)?);
        };
        let answer = send_until_done(
            request,
            &*self.machine,
            &self.is_abandoned,
            remote.for_a_hook(),
        )?;
        self.read(answer).map_err(HookFault::Outage)
    }

    fn read<T: DeserializeOwned>(&self, reply: Value) -> Result<T> {
        serde_json::from_value(reply).map_err(|cause| match &self.machine.remote {
            Some(remote) => remote.unavailable(&format!("its answer is not hcx's ({cause})"), ""),
            None => cause.into(),
        })
    }

    fn request(&self, caller: Caller, body: Body) -> Result<Request> {
        let machine = &self.machine;
        let caller = Caller {
            workplace: Some(machine.workplace()),
            ..caller
        };
        let mut request = Request::new(machine.scope.clone(), caller, body);
        request.rule_scopes = machine.rule_scopes.clone();
        Ok(request)
    }

    fn apply_here(&self, request: Request) -> Result<Value> {
        let machine = &*self.machine;
        process_cache::with_service(
            machine,
            request.caller.thread_info.host,
            self.timeout,
            |service| {
                let outcome = send_until_done(request, machine, &self.is_abandoned, |request| {
                    CATALOGUE.handle(service, request, Some(machine))
                });
                // A refusal can be news too, as when a policy leaves a result to the person.
                if service.should_notify() {
                    notify::start(machine);
                }
                if service.lacks_vectors.get() {
                    embedding::start(machine);
                }
                outcome
            },
        )
    }
}
