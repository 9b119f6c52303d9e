//! The agent's side of an operation: it sends the request, and runs the errands that come back.

use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::gather::{Findings, Machine};
use super::service::{Body, Outcome, Request, Service};
use super::{HookCall, Operation, catalog};
use crate::codex::Answer;
use crate::config::{Environment, Project, Settings};
use crate::domain::{Caller, Code, Result, Scope};

/// No operation needs more than three. Further ones mean that its subject keeps changing.
const MAX_ERRANDS: usize = 8;

pub struct Client {
    pub machine: Machine,
    /// How long to wait for another writer.
    pub patience: Duration,
}

impl Client {
    pub fn new(environment: Environment, cwd: &Path) -> Result<Self> {
        let project = Project::find(cwd)?;
        let settings = Settings::load(&environment.home, &project)?;
        let (scope, _) = project.scope(&environment)?;
        Ok(Self::of(environment, project, settings, scope))
    }

    pub fn of(environment: Environment, project: Project, settings: Settings, scope: Scope) -> Self {
        Self { machine: Machine { environment, project, settings, scope }, patience: Duration::from_secs(20) }
    }

    pub fn call(&self, caller: Caller, name: &str, arguments: Value) -> Result<Value> {
        self.run(caller, name, arguments, false)
    }

    fn run(&self, caller: Caller, name: &str, arguments: Value, unabridged: bool) -> Result<Value> {
        let tool = catalog::find(name)?;
        tool.require_on(&self.machine.settings)?;
        self.send(caller, Body::Tool { name: name.into(), arguments, unabridged })
    }

    /// As `call`, for a command that shows the reply to a person.
    pub fn ask<O: Operation<Reply: DeserializeOwned>>(
        &self,
        caller: Caller,
        arguments: Value,
    ) -> Result<(O::Reply, Value)> {
        let reply = self.run(caller, O::NAME, arguments, true)?;
        Ok((serde_json::from_value(reply.clone())?, reply))
    }

    pub fn hook(&self, caller: Caller, hook: HookCall) -> Result<Answer> {
        Ok(serde_json::from_value(self.send(caller, Body::Hook(hook.into()))?)?)
    }

    fn send(&self, caller: Caller, body: Body) -> Result<Value> {
        let machine = &self.machine;
        let service = Service::open(machine.environment.clone(), machine.settings.clone(), self.patience)?;
        let caller = Caller { workplace: Some(machine.workplace()), ..caller };
        let mut request =
            Request { scope: machine.scope.clone(), caller, body, findings: Findings::default() };
        for _ in 0..MAX_ERRANDS {
            match service.handle(&request, Some(machine))? {
                Outcome::Done { reply, chores } => {
                    return chores
                        .iter()
                        .try_for_each(|chore| request.findings.gather(chore, machine))
                        .map(|()| reply);
                }
                Outcome::Needs(errand) => request.findings.gather(&errand, machine)?,
            }
        }
        Code::Busy.refuse("The task kept changing during this call.", "Nothing was written. Try again.")
    }
}
