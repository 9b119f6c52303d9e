//! Runs the requests of a team's clients, each under its token and the settings of its scope.

mod batches;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::backlog::Backlog;
use super::confinement::confine;
use super::fair_queue::{Turns, busy};
use super::lanes::{Lane, Lanes};
use super::mailboxes::Mailbox;
use super::peers::Peers;
use super::rules::RuleCache;
use crate::client::notify;
use crate::config::{Environment, Settings};
use crate::domain::{BusName, Caller, Digest, Result, Scope, Token};
use crate::embedding::Embedder;
use crate::engine::{Service, Step};
use crate::features::catalogue::CATALOGUE;
use crate::features::memory::vectors;
use crate::mcp::blocking;
use crate::os::panics::catch_panic;
use crate::policy::Policies;
use crate::protocol::{Body, NoMachine, Outcome, Request, advance};
use crate::store::{Ledger, Pool};

/// How long a request waits for its turn, and then for the ledger. Together they are less than its client waits, so
/// that the client learns the cause.
const QUEUE_TIME: Duration = Duration::from_secs(4);
const TIMEOUT: Duration = Duration::from_secs(15);
/// A hook that is turned away loses its place in the queue, so it waits for as long as its client can still use an answer.
const HOOK_QUEUE_TIME: Duration = Duration::from_millis(2_500);
const HOOK_TIMEOUT: Duration = Duration::from_millis(700);
/// This long into its turn, a hook's remaining policies fail unasked. It leaves time for one policy to take its full
/// second, and for the write, before the client gives up.
const HOOK_POLICY_TIME: Duration = Duration::from_millis(1_700);

/// How many lookups of a token, of readiness or of the metrics run at once.
const LOOKUPS_AT_ONCE: usize = 4;

pub struct Gateway {
    pub environment: Environment,
    pub peers: Arc<Peers>,
    pool: Pool,
    rules: RuleCache,
    embedder: Embedder,
    with_news: Backlog,
    lacking_vectors: Backlog,
    /// A hook can be judged while the ledger is locked, so hooks never queue behind calls that wait for the lock.
    hooks: Turns,
    calls: Turns,
    lookups: Turns,
    lanes: Lanes,
}

impl Gateway {
    /// `workers` is how many hooks run at once, and also how many other calls.
    pub fn open(environment: Environment, workers: usize) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            peers: Arc::default(),
            pool: Pool::open(&environment, TIMEOUT)?,
            rules: RuleCache::new(environment.home.clone()),
            embedder: Embedder::default(),
            with_news: Backlog::default(),
            lacking_vectors: Backlog::default(),
            hooks: Turns::new(workers, HOOK_QUEUE_TIME),
            calls: Turns::new(workers, QUEUE_TIME),
            lookups: Turns::new(LOOKUPS_AT_ONCE, HOOK_QUEUE_TIME),
            lanes: Lanes::default(),
            environment,
        }))
    }

    /// Reads every settings file and compiles the policies, so that no request waits for that. Then starts the threads
    /// that work beside the requests.
    pub fn start(self: &Arc<Self>) -> Result<()> {
        let home = &self.environment.home;
        for scope in Settings::scope_files(home)?
            .into_keys()
            .map(Scope)
            .chain([Scope::NONE])
        {
            Policies::new(home, &Settings::for_scope(home, &scope)?.policies).load_all();
        }
        self.with_ledger(|ledger| self.check_readiness(ledger))?;
        if let Some(database) = self.pool.database.clone() {
            self.peers
                .clone()
                .follow(database, self.environment.clone());
        }
        self.work_off("no notification was sent", |it| &it.with_news, notify::send);
        self.work_off(
            "no vectors were made",
            |it| &it.lacking_vectors,
            |service, scope| vectors::fill(service, scope, &drop),
        );
        Ok(())
    }

    /// Starts a thread that does `work` for each project in a backlog. `failure` opens the log line for an error.
    fn work_off(
        self: &Arc<Self>,
        failure: &'static str,
        backlog: fn(&Self) -> &Backlog,
        work: fn(&Service, &Scope) -> Result<()>,
    ) {
        let gateway = self.clone();
        std::thread::spawn(move || {
            loop {
                let (scope, settings) = backlog(&gateway).next();
                let outcome = catch_panic(|| {
                    let policies = Policies::new(&gateway.environment.home, &settings.policies);
                    let service = gateway.service(settings, policies, notify::LEDGER_TIME)?;
                    let outcome = work(&service, &scope);
                    gateway.pool.give_back(service.ledger);
                    outcome
                });
                if let Err(error) = outcome {
                    tracing::warn!("{failure}: {error}");
                }
            }
        });
    }

    fn service(
        &self,
        settings: Arc<Settings>,
        policies: Policies,
        timeout: Duration,
    ) -> Result<Service> {
        let ledger = self.pool.take(timeout)?;
        Ok(Service {
            embedder: self.embedder.clone(),
            ..Service::new(self.environment.clone(), settings, policies, ledger)
        })
    }

    pub async fn require_ready(self: &Arc<Self>) -> Result<()> {
        self.look_up(Self::check_readiness).await
    }

    fn check_readiness(&self, ledger: &Ledger) -> Result<()> {
        Settings::of_user(&self.environment.home)?;
        ledger.read(&Scope::NONE, |tx| tx.is_in_use()).map(drop)
    }

    /// The ledger is asked each time, so that a token which one server has revoked is refused by all at once.
    pub async fn authenticate(self: &Arc<Self>, secret: &str) -> Result<Option<Token>> {
        let digest = Digest::of(secret);
        let token = match self.pool.database {
            Some(_) => self.look_up(move |_, ledger| ledger.token(digest)).await?,
            // SQLite's readers wait for nobody, so this takes less time than handing it to another thread would.
            None => catch_panic(|| self.with_ledger(|ledger| ledger.token(digest)))?,
        };
        Ok(token.filter(|token| token.revoked_at.is_none()))
    }

    /// How many missions, and how many tasks, are in each state.
    pub async fn census(self: &Arc<Self>) -> Result<[Vec<(String, i64)>; 2]> {
        self.look_up(|_, ledger| ledger.read(&Scope::NONE, |tx| tx.census()))
            .await
    }

    /// Answers one request from the hcx on another machine, which answers any query itself.
    pub async fn answer(self: &Arc<Self>, token: Token, request: Request) -> Result<Outcome> {
        let mut request = confine(request, token)?;
        if let Some(lane) = Lane::of(&request) {
            let (answered, is_new) = self.lanes.join(&lane, request);
            if is_new {
                tokio::spawn(self.clone().serve(lane));
            }
            let step;
            (request, step) = answered.await.map_err(|_| busy())?;
            if let Some(Step::Ended(outcome)) = step.transpose()? {
                return Ok(outcome);
            }
        }
        let (_, outcome) = self.run(request).await?;
        Ok(outcome)
    }

    /// Runs an operation to its end, for a caller that has no hcx of its own.
    pub async fn call(
        self: &Arc<Self>,
        token: Token,
        scope: Scope,
        caller: Caller,
        body: Body,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<Value> {
        let mut request = confine(Request::new(scope, caller, body), token)?;
        loop {
            let outcome;
            (request, outcome) = self.run(request).await?;
            if let Some(reply) = advance(&mut request, outcome, &NoMachine, &is_abandoned)? {
                return Ok(reply);
            }
        }
    }

    /// A request holds a thread and a connection only during its turn, and not while it queues or waits for mail.
    async fn run(self: &Arc<Self>, mut request: Request) -> Result<(Request, Outcome)> {
        let turns = if matches!(request.body, Body::Hook(_)) {
            &self.hooks
        } else {
            &self.calls
        };
        let token = request
            .token_name()
            .map(ToString::to_string)
            .unwrap_or_default();
        let mut waiting: Option<(Instant, Mailbox)> = None;
        loop {
            let turn = turns.take(&token, &request.scope.0).await?;
            let gateway = self.clone();
            let since = waiting.as_ref().map(|(since, _)| *since);
            let step;
            (request, step) = blocking(move || {
                // The turn lasts as long as the work, even if the client hangs up.
                let _turn = turn;
                let step = gateway.step(&request, since)?;
                Ok((request, step))
            })
            .await?;
            match (step, &mut waiting) {
                (Step::Ended(outcome), _) => return Ok((request, outcome)),
                (Step::AwaitsMail(wait), Some((_, mailbox))) => mailbox.wait(wait.at_most).await,
                // Mail may have come since the request looked, so it looks once more before it sleeps.
                (Step::AwaitsMail(wait), None) => {
                    waiting = Some((Instant::now(), self.mailbox(&wait.name)?))
                }
            }
        }
    }

    fn mailbox(&self, name: &BusName) -> Result<Mailbox> {
        match self.pool.database {
            Some(_) => Ok(self.peers.mailboxes.listen(name)),
            None => Mailbox::in_home(&self.environment.home, name),
        }
    }

    fn step(&self, request: &Request, waiting_since: Option<Instant>) -> Result<Step> {
        let timeout = if matches!(request.body, Body::Hook(_)) {
            HOOK_TIMEOUT
        } else {
            TIMEOUT
        };
        self.with_service(request, timeout, |service| {
            CATALOGUE.step(service, request, None, waiting_since)
        })
    }

    /// Runs `work` under the settings that govern this request.
    fn with_service<T>(
        &self,
        request: &Request,
        timeout: Duration,
        work: impl FnOnce(&Service) -> Result<T>,
    ) -> Result<T> {
        let (started, is_hook) = (Instant::now(), matches!(request.body, Body::Hook(_)));
        let rules = self.rules.for_scopes(
            request.rule_scopes.iter().chain([&request.scope]),
            timeout / 4,
        )?;
        let mut policies = rules.policies.clone();
        policies.deadline = is_hook.then_some(started + HOOK_POLICY_TIME);

        let service = self.service(
            rules
                .settings
                .clone()
                .for_host(request.caller.thread_info.host),
            policies,
            timeout,
        )?;
        let outcome = work(&service);
        if service.should_notify() {
            self.with_news.add(&request.scope, &service.settings);
        }
        if service.lacks_vectors.get() {
            self.lacking_vectors.add(&request.scope, &service.settings);
        }
        self.pool.give_back(service.ledger);
        outcome
    }

    async fn look_up<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &Ledger) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.lookups.take_any().await?;
        let gateway = self.clone();
        blocking(move || {
            let _turn = turn;
            gateway.with_ledger(|ledger| work(&gateway, ledger))
        })
        .await
    }

    fn with_ledger<T>(&self, work: impl FnOnce(&Ledger) -> Result<T>) -> Result<T> {
        let ledger = self.pool.take(HOOK_TIMEOUT)?;
        let outcome = work(&ledger);
        self.pool.give_back(ledger);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Home;
    use crate::domain::{Access, AgentId, Code, Timestamp};

    // These lists are written out apart from the operations' own declarations, so a change to either must be meant.
    const READS: &str = "mission_get task_get artifact_get recovery_snapshot agent_list message_get bus_activity \
        search_memory continue_handoff select_handoff_workstream status usage log audit_verify artifact_download \
        policy_log mission_list memory_list memory_show handoff_list scope_bind about scope_list mission_timeline \
        policy_list limit_list task_diff changes_show missions_in_use check_list mission_report inbox_list task_show artifact_find \
        artifact_lacking memory_model handoff_show session_list session_show session_latest session_obstacles scope_worktrees spending_days";
    const ACROSS_SCOPES: &str = "agent_register agent_list agent_start agent_stop message_send message_poll message_reply \
        message_get bus_activity message_return worker_serve worker_next worker_progress worker_report limit_list spending_days";
    const OPERATORS: &str = "mission_set_budget mission_set_paused memory_forget changes_accept changes_revert \
        inbox_settle handoff_forget session_accept";
    const ADMINISTRATORS: &str =
        "token_create token_list token_revoke hold_release limit_raise news_list news_claim";

    /// The least that a schema accepts. An operation that can either read or write is made to write.
    fn least(name: &str, schema: &Value) -> Value {
        let ids = [
            ("task_id", "t1"),
            ("mission_id", "m1"),
            ("session_id", "s1"),
            ("message_id", "b1"),
            ("message_ids", "b1"),
            ("memory_id", "k1"),
            ("handoff_id", "h1"),
            ("contract_id", "c1"),
            ("citation", "k1@1"),
        ];
        match (name, schema["type"].as_str().unwrap_or_default()) {
            ("task_set_effort", _) => json!({ "task_id": "t1", "effort": "max" }),
            ("role", _) => json!("terra"),
            ("budget_report", _) => json!({ "usage": { "tokens": 1 } }),
            ("review_memory", _) => json!({ "accept": ["k1"] }),
            ("artifact_put" | "artifact_upload", _) => json!({ "text": "x" }),
            ("usage", "") => Value::Null,
            ("id", _) => json!("t1"),
            ("budget", _) => json!({ "tokens": 1 }),
            ("sha256" | "digest" | "digests" | "tree", "string") => json!(Digest::default()),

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

    #[tokio::test]
    async fn every_operation_admits_exactly_the_tokens_that_it_should() {
        let folder = tempfile::tempdir().unwrap();
        let gateway = Gateway::open(Environment::at(Home::at(folder.path().into())), 4).unwrap();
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
                    let refusal = gateway
                        .call(token, scope, caller, body, || false)
                        .await
                        .err();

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
