//! Random histories against the real ledger and components, with a clock that the test moves.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::config::{Environment, Home, Secret, Settings};
use crate::domain::{AgentId, EventKind, MissionId, Result, Scope, State, Task, Timestamp};
use crate::engine::{Clock, Service};
use crate::features::catalogue::CATALOGUE;
use crate::protocol::{Body, Outcome, Request};
use crate::store::{EventFilter, cluster};

const MISSION_TOKENS: u64 = 1_000;

/// Random numbers, which `History::call_for` turns into a call that has a fair chance of being
/// accepted.
#[derive(Clone, Debug)]
struct Roll {
    kind: u8,
    picks: [usize; 3],
    amount: u64,
    by_stranger: bool,
    retried: bool,
}

fn rolls() -> impl Strategy<Value = Vec<Roll>> {
    let roll = (
        0..24u8,
        [0..60usize, 0..60, 0..60],
        0..300u64,
        prop::bool::weighted(0.1),
        prop::bool::weighted(0.3),
    );
    let roll = roll.prop_map(|(kind, picks, amount, by_stranger, retried)| Roll {
        kind,
        picks,
        amount,
        by_stranger,
        retried,
    });
    prop::collection::vec(roll, 40..90)
}

struct History {
    service: Service,
    scope: Scope,
    now: Rc<Cell<i64>>,
}

impl History {
    fn call(&self, caller: &str, tool: &str, arguments: &Value) -> Result<Value> {
        let caller = AgentId::Declared(caller.into()).into();
        let body = Body::Tool {
            name: tool.into(),
            arguments: arguments.clone(),
            unabridged: false,
        };
        match CATALOGUE.handle(
            &self.service,
            &Request::new(self.scope.clone(), caller, body),
            None,
        )? {
            Outcome::Done { reply, .. } => Ok(reply),
            Outcome::Needs(query) => panic!("{query:?}"),
        }
    }

    fn tasks(&self) -> Vec<Task> {
        self.service
            .ledger
            .read(&self.scope, |tx| {
                tx.tasks_after(MissionId(1), None, u32::MAX)
            })
            .unwrap()
    }

    fn call_for(&self, roll: &Roll, step: usize) -> Option<(String, &'static str, Value)> {
        let tasks = self.tasks();
        let among = |pick: usize, wanted: &dyn Fn(State) -> bool| {
            let fitting: Vec<_> = tasks
                .iter()
                .filter(|task| roll.by_stranger || wanted(task.state()))
                .collect();
            fitting
                .get(roll.picks[pick] % fitting.len().max(1))
                .copied()
        };
        let sol = "sol".to_owned();
        let worker = format!("w{}", roll.picks[2] % 5);
        let holder = |task: &Task| task.holder().map_or(worker.clone(), AgentId::to_string);
        let budget = if roll.amount.is_multiple_of(3) {
            json!({ "tokens": null })
        } else {
            json!({ "tokens": roll.amount })
        };
        let needs: Vec<_> = among(1, &|_| roll.amount.is_multiple_of(4))
            .map(|task| task.id)
            .into_iter()
            .collect();
        let spec = |role| json!([{ "name": format!("n{step}"), "objective": "x", "role": role, "budget": budget, "depends_on": needs }]);
        let held = || among(0, &State::is_held);
        let (task, caller, tool, mut arguments) = match roll.kind {
            0..=2 => return Some((sol, "task_allocate", json!({ "tasks": spec("terra") }))),
            3 | 4 => {
                return Some((
                    holder(held()?),
                    "task_allocate",
                    json!({ "parent_task_id": held()?.id, "tasks": spec("luna") }),
                ));
            }
            5..=9 => (
                among(0, &|it| it == State::Ready)?,
                worker.clone(),
                "task_claim",
                json!({ "lease_seconds": 60 + roll.amount }),
            ),
            10..=12 => (
                held()?,
                holder(held()?),
                "result_submit_candidate",
                json!({ "summary": "x" }),
            ),
            13 => (
                held()?,
                holder(held()?),
                ["task_release", "task_block", "task_fail"][roll.picks[1] % 3],
                json!({ "reason": "x" }),
            ),
            14 => (
                held()?,
                holder(held()?),
                "budget_report",
                json!({ "usage": { "tokens": roll.amount } }),
            ),
            15 => (
                among(0, &State::awaits_review)?,
                sol,
                "result_check",
                json!({}),
            ),
            16..=18 => {
                let verdict = json!({ "approved": !roll.amount.is_multiple_of(4), "notes": step.to_string(), "commit": roll.amount % 2 == 1 });
                (
                    among(0, &State::awaits_review)?,
                    sol,
                    "result_verify",
                    verdict,
                )
            }
            19 => (
                among(0, &State::awaits_review)?,
                sol,
                "task_commit",
                json!({}),
            ),
            20 => (
                among(0, &State::is_live)?,
                sol,
                "task_cancel",
                json!({ "reason": "x" }),
            ),
            21 => (
                among(0, &|_| true)?,
                sol,
                "task_supersede",
                json!({ "reason": "x", "replacement_task_id": among(1, &|_| true)?.id }),
            ),
            22 => (
                among(0, &State::is_live)?,
                sol,
                "task_set_budget",
                json!({ "budget": budget }),
            ),
            _ => {
                self.now.set(self.now.get() + roll.amount as i64 * 1000);
                return Some((sol, "recovery_snapshot", json!({})));
            }
        };
        arguments["task_id"] = json!(task.id);
        Some((
            if roll.by_stranger { worker } else { caller },
            tool,
            arguments,
        ))
    }

    fn events(&self) -> Vec<crate::domain::Event> {
        let stored = self
            .service
            .ledger
            .read(&self.scope, |tx| {
                tx.events(EventFilter::default(), u32::MAX)
            })
            .unwrap();
        stored.into_iter().map(|it| it.event).collect()
    }

    /// Replays the log by rules of its own, and compares the outcome with the ledger's state.
    fn assert_log_is_lawful(&self) {
        for task in self.tasks() {
            let mut holder = None;
            let mut gates = Vec::new();
            for event in self
                .events()
                .into_iter()
                .filter(|event| event.subject.task == Some(task.id))
            {
                match event.kind {
                    EventKind::TaskClaimed => {
                        assert_eq!(
                            holder.replace(event.actor.clone()),
                            None,
                            "{} had two holders",
                            task.id
                        )
                    }
                    EventKind::TaskBlocked | EventKind::TaskReleased => {
                        assert_eq!(holder, Some(event.actor.clone()))
                    }
                    EventKind::ResultSubmitted => {
                        assert_eq!((&holder, &gates[..]), (&Some(event.actor.clone()), &[][..]))
                    }
                    EventKind::ResultChecked | EventKind::ResultVerified => {
                        gates.push(event.kind.clone())
                    }
                    EventKind::ResultRejected => gates.clear(),
                    EventKind::TaskCommitted => {
                        assert_eq!(gates, [EventKind::ResultChecked, EventKind::ResultVerified])
                    }
                    _ => {}
                }
                let keeps_holder =
                    matches!(event.kind, EventKind::TaskClaimed | EventKind::TaskBlocked)
                        || event.data["state"].is_null();
                holder.take_if(|_| !keeps_holder);
            }
            assert_eq!(holder.flatten().as_ref(), task.holder());
            assert_eq!(
                task.state() == State::Committed,
                task.progress.committed_by.is_some()
            );
            assert!(
                task.progress
                    .verified
                    .iter()
                    .all(|review| !task.progress.producers.contains(&review.by))
            );
        }
        self.service
            .ledger
            .read(&self.scope, |tx| tx.verify_chains(None, &[]))
            .unwrap();
    }

    fn assert_sums_hold(&self) {
        let tasks = self.tasks();
        let charges = self
            .service
            .ledger
            .read(&self.scope, |tx| tx.charges(MissionId(1)))
            .unwrap();
        let mut used = BTreeMap::<_, u64>::new();
        let mut reserved = BTreeMap::<_, u64>::new();
        let mut descendants = BTreeMap::<_, u64>::new();
        charges.iter().for_each(|charge| {
            *used.entry(charge.task).or_default() += charge.spent.tokens.counted()
        });
        // Children have higher ids than their parents.
        for task in tasks.iter().rev() {
            let [own, set_aside, below] = [&used, &reserved, &descendants]
                .map(|sums| sums.get(&Some(task.id)).copied().unwrap_or(0));
            assert_eq!(
                (task.account.summed.tokens, task.account.summed.children),
                (own, below)
            );
            *used.entry(task.parent).or_default() += own;
            *descendants.entry(task.parent).or_default() += below + 1;
            if task.state().is_live() {
                *reserved.entry(task.parent).or_default() += task
                    .account
                    .limit
                    .tokens
                    .unwrap_or(0)
                    .saturating_sub(own)
                    .max(set_aside);
            }
            let is_free = task
                .depends_on
                .iter()
                .all(|id| tasks[id.0 as usize - 1].state() == State::Committed);
            assert!(
                !task.state().is_live() || is_free == (task.state() != State::Pending),
                "{task:?}"
            );
            assert!(
                !task.state().is_live()
                    || task
                        .parent
                        .is_none_or(|id| tasks[id.0 as usize - 1].state().is_live())
            );
        }
        let report = self.call("sol", "budget_report", &json!({})).unwrap();
        let [used, reserved] = [used, reserved].map(|sums| sums.get(&None).copied().unwrap_or(0));
        let expected = [
            used,
            reserved,
            MISSION_TOKENS.saturating_sub(used + reserved),
        ];
        assert_eq!(
            ["used", "reserved", "remaining"].map(|key| report[key]["tokens"].as_u64().unwrap()),
            expected
        );
        assert!(reserved <= MISSION_TOKENS);
    }
}

#[test]
fn random_histories_keep_the_invariants_on_sqlite() {
    run_random_histories(None);
}

#[test]
fn random_histories_keep_the_invariants_on_postgres() {
    let cluster = cluster::Cluster::start();
    run_random_histories(Some(Secret(cluster.url())));
}

fn run_random_histories(database: Option<Secret>) {
    let folder = tempfile::tempdir().unwrap();
    let cases = Cell::new(0);
    let seen = std::cell::RefCell::new(Vec::new());
    let home = Home::at(folder.path().into());
    let config = Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(0x6863_7831),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&rolls(), |rolls| {
        let now = Rc::new(Cell::new(0));
        let open = || {
            let service = Service::open(
                Environment {
                    database: database.clone(),
                    ..Environment::at(home.clone())
                },
                Settings::of_user(&home)?,
                // A process that another test is starting holds a copy of the lock for a moment.
                Duration::from_secs(10),
            )?;
            let now = now.clone();
            Result::<_>::Ok(Service {
                has_news: Default::default(),
                clock: Clock::Scripted(Box::new(move || Timestamp(now.get()))),
                ..service
            })
        };
        let mut history = History {
            service: open()?,
            scope: Scope(cases.replace(cases.get() + 1).to_string()),
            now: now.clone(),
        };
        history.call(
            "sol",
            "mission_create",
            &json!({ "objective": "x", "budget": { "tokens": MISSION_TOKENS } }),
        )?;
        for (step, roll) in rolls.iter().enumerate() {
            let Some((caller, tool, mut arguments)) = history.call_for(roll, step) else {
                continue;
            };
            if roll.retried && tool != "recovery_snapshot" {
                arguments["request_id"] = step.to_string().into();
            }
            let before = json!(history.tasks());
            let reply = history.call(&caller, tool, &arguments);
            let after = json!(history.tasks());
            match &reply {
                Err(error) => {
                    assert!(
                        !error.is_fault() && before == after,
                        "{tool} was refused, yet wrote: {error}"
                    )
                }
                // The process dies before its reply arrives.
                Ok(_) if roll.retried => {
                    history.service = open()?;
                    assert_eq!(
                        (
                            history.call(&caller, tool, &arguments),
                            json!(history.tasks())
                        ),
                        (reply, after)
                    );
                }
                Ok(_) => {}
            }
            history.assert_sums_hold();
        }
        history.assert_log_is_lawful();
        seen.borrow_mut()
            .extend(history.events().into_iter().map(|event| event.kind));
        Ok(())
    });
    outcome.unwrap();
    for kind in [
        EventKind::TaskCommitted,
        EventKind::LeaseRevoked,
        EventKind::TaskSuperseded,
        EventKind::TaskCancelled,
        EventKind::ResultRejected,
        EventKind::UsageReported,
        EventKind::PolicyDenied,
    ] {
        assert!(seen.borrow().contains(&kind), "no history had a {kind}");
    }
}
