//! Runs the requests of a team's clients, each under its token and the settings of its scope.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::wire_v1::RequestV1;
use crate::client::compiling::await_components;
use crate::client::notifying;
use crate::config::{Environment, Settings};
use crate::domain::{Access, AgentId, Caller, Digest, Result, Scope, Token, json};
use crate::engine::{Operation, Service};
use crate::features::catalogue::CATALOGUE;
use crate::features::handoffs::workstreams::SetBinding;
use crate::policy::Policies;
use crate::protocol::{Body, NoMachine, Outcome, Request, WireVersion, send_until_done};
use crate::store::{Ledger, Tx};

/// How long a request waits for the ledger. Each time is less than its client waits, so that the
/// client learns the cause.
const TIMEOUT: Duration = Duration::from_secs(15);
const HOOK_TIMEOUT: Duration = Duration::from_millis(700);
/// After this time a hook's remaining policies fail unasked. It leaves time for one policy to take
/// its full second, and for the write, before the client gives up.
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

    /// How many missions, and how many tasks, are in each state.
    pub fn census(&self) -> Result<[Vec<(String, i64)>; 2]> {
        self.read(|tx| tx.census())
    }

    /// Answers one request from the hcx on another machine, which answers any query itself.
    pub fn answer(&self, token: Token, wire: WireVersion, body: &[u8]) -> Result<Outcome> {
        let what = concat!(
            "The request to this server, hcx ",
            env!("CARGO_PKG_VERSION"),
            ","
        );
        let hint = "Upgrade the server.";
        let serve = |request: Request| {
            let request = admit(request, token)?;
            handle(&self.service(&request)?, &request)
        };
        match wire {
            WireVersion::V1 => json::parse::<RequestV1>(what, body, hint)?.serve(serve),
            WireVersion::V2 => serve(json::parse(what, body, hint)?),
        }
    }

    /// Runs an operation to its end, for a caller that has no hcx of its own.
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
            handle(&service, request)
        })
    }

    fn service(&self, request: &Request) -> Result<Service> {
        let home = &self.environment.home;
        let arrived = Instant::now();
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
        Ledger::in_home(&self.environment.home, TIMEOUT)?.read(&Scope::NONE, work)
    }
}

fn handle(service: &Service, request: &Request) -> Result<Outcome> {
    let outcome = CATALOGUE.handle(service, request, None);
    if service.should_notify() {
        let environment = service.environment.clone();
        let settings = service.settings.clone();
        let scope = request.scope.clone();
        std::thread::spawn(move || {
            if let Err(error) = notifying::send(environment, settings, &scope) {
                tracing::warn!("no notification was sent: {error}");
            }
        });
    }
    outcome
}

/// Confines a request to its token. The scope must be within the token's reach, and every id that
/// the client gives is put into the token's namespace.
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
    let caller = &mut request.caller;
    let name = &token.name;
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
    // A workplace that names no machine would be taken for one on the server itself.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Home;
    use crate::domain::{Code, Timestamp};
    use serde_json::json;

    // These lists are written out apart from the operations' own declarations, so a change to either must be meant.
    const READS: &str = "mission_get task_get artifact_get recovery_snapshot agent_list message_get bus_activity \
        search_memory continue_handoff select_handoff_workstream status usage log audit_verify artifact_download \
        policy_log mission_list memory_list memory_show handoff_list scope_bind about scope_list mission_timeline \
        policy_list limit_list task_diff changes_show check_list mission_report inbox_list task_show artifact_find";
    const ACROSS_SCOPES: &str = "agent_register agent_list agent_start agent_stop message_send message_poll message_reply \
        message_get bus_activity worker_serve worker_next worker_progress worker_report limit_list";
    const OPERATORS: &str = "mission_set_budget mission_set_paused memory_forget changes_accept revert_plan revert_record \
        task_answer task_approve task_reject request_approve request_reject";
    const ADMINISTRATORS: &str =
        "token_create token_list token_revoke hold_release limit_raise news_list news_claim";

    /// The least that a schema accepts. An operation that can either read or write is made to write.
    fn least(name: &str, schema: &Value) -> Value {
        let ids = [
            ("task_id", "t1"),
            ("approval_id", "a100000"),
            ("mission_id", "m1"),
            ("message_id", "b1"),
            ("memory_id", "k1"),
            ("handoff_id", "h1"),
            ("contract_id", "c1"),
            ("citation", "k1@1"),
        ];
        match (name, schema["type"].as_str().unwrap_or_default()) {
            ("budget_report", _) => json!({ "usage": { "tokens": 1 } }),
            ("review_memory", _) => json!({ "accept": ["k1"] }),
            ("artifact_put" | "artifact_upload", _) => json!({ "text": "x" }),
            ("usage", "") => Value::Null,
            ("id", _) => json!("t1"),
            ("budget", _) => json!({ "tokens": 1 }),
            ("sha256" | "digest", _) => json!(Digest::default()),

            _ if schema["enum"].is_array() => schema["enum"][0].clone(),
            (_, "object") => {
                let required = schema["required"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str);
                Value::Object(
                    required
                        .map(|key| (key.into(), least(key, &schema["properties"][key])))
                        .collect(),
                )
            }
            (_, "array") => json!([least(name, &schema["items"])]),
            (_, "boolean") => true.into(),
            (_, "integer") => 1.into(),
            _ => ids
                .iter()
                .find(|(key, _)| name.ends_with(key))
                .map_or("x", |(_, id)| id)
                .into(),
        }
    }

    #[test]
    fn every_operation_admits_exactly_the_tokens_that_it_should() {
        let folder = tempfile::tempdir().unwrap();
        let gateway = Gateway {
            environment: Environment::at(Home::at(folder.path().into())),
        };
        let mut calls = 0;
        for tool in CATALOGUE.all() {
            let is_in = |list: &str| list.split(' ').any(|name| name == tool.name);
            for access in [Access::ReadOnly, Access::Agent, Access::Operator] {
                for reach in ["every scope", "this scope", "another scope"] {
                    // Each call meets an empty scope, where nothing but its token can forbid it.
                    calls += 1;
                    let scope = Scope(format!("project-{calls}"));
                    let only = match reach {
                        "every scope" => None,
                        "this scope" => Some(scope.clone()),
                        _ => Some(Scope("other".into())),
                    };
                    let is_confined = only.is_some();
                    let token = Token {
                        name: format!("token-{calls}").parse().unwrap(),
                        access,
                        scope: only,
                        created_at: Timestamp(0),
                        revoked_at: None,
                    };
                    let caller = Caller {
                        bus_name: Some(format!("agent-{calls}").parse().unwrap()),
                        ..AgentId::Operator.into()
                    };
                    let arguments = least(tool.name, &tool.arguments_schema().into());
                    let body = Body::Tool {
                        name: tool.name.into(),
                        arguments,
                        unabridged: false,
                    };
                    let refusal = gateway.call(token, scope, caller, body, &|| false).err();

                    // A repository that is bound beyond its token's scope must still be able to come back.
                    let is_out_of_reach = reach == "another scope" && tool.name != "scope_bind";
                    // The workstream that these arguments name is not the scope of the token.
                    let leaves_its_scope = is_confined && tool.name == "bind_workstream";
                    let is_forbidden = is_out_of_reach
                        || leaves_its_scope
                        || access == Access::ReadOnly && !is_in(READS)
                        || access != Access::Operator
                            && (is_in(OPERATORS) || is_in(ADMINISTRATORS))
                        || is_confined && (is_in(ACROSS_SCOPES) || is_in(ADMINISTRATORS));
                    let case =
                        format!("{} with {access} access to {reach}: {refusal:?}", tool.name);
                    assert_eq!(
                        refusal
                            .as_ref()
                            .is_some_and(|it| it.code == Code::Forbidden),
                        is_forbidden,
                        "{case}"
                    );
                    assert!(refusal.is_none_or(|it| !it.is_fault()), "{case}");
                }
            }
        }
        let names: std::collections::BTreeSet<_> = CATALOGUE.all().map(|tool| tool.name).collect();
        assert_eq!(
            names.len(),
            CATALOGUE.all().count(),
            "two operations share a name"
        );
    }
}
