//! The ledger's rules, through `hcx call`.

use crate::assert_has;
use crate::support::*;

fn allocate(tasks: &[Value]) -> Value {
    json!({ "tasks": tasks })
}

#[test]
fn a_task_passes_both_gates_and_unlocks_its_dependant() {
    let world = World::new();
    let sol = world.mission(&[
        ("second", json!({ "depends_on": ["first"] })),
        ("first", json!({})),
    ]);
    let worker = world.agent("worker");
    assert_eq!(
        world.task("t1")["waiting_for"],
        json!([{ "task_id": "t2", "state": "ready" }])
    );
    assert_eq!(
        sol.ok("recovery_snapshot", json!({}))["pending"][0]["waiting_for"],
        world.task("t1")["waiting_for"]
    );
    assert_has!(
        worker.refused("task_claim", id("t1"), "invalid_state"),
        "waits for t2 (ready)"
    );
    let mut versions = Vec::new();
    for (actor, tool, arguments, state) in [
        (&worker, "task_claim", id("t2"), "leased"),
        (&worker, "task_start", id("t2"), "running"),
        (&worker, "task_heartbeat", id("t2"), "running"),
        (&worker, "task_block", because("t2"), "blocked"),
        (&worker, "task_start", id("t2"), "running"),
        (
            &worker,
            "result_submit_candidate",
            result("t2", &[]),
            "candidate",
        ),
        (&sol, "result_check", id("t2"), "checked"),
        (
            &sol,
            "result_verify",
            merged(approval("t2"), json!({ "commit": false })),
            "verified",
        ),
    ] {
        sol.refused("task_commit", id("t2"), "invalid_state");
        let reply = actor.ok(tool, arguments);
        assert_eq!(reply["state"], state, "{tool}");
        versions.push(reply["version"].as_u64().unwrap());
    }
    assert_eq!(versions, [2, 3, 3, 4, 5, 6, 7, 8]);
    worker.refused("task_commit", id("t2"), "forbidden");
    assert_eq!(
        sol.ok("task_commit", id("t2"))["ready"][0]["spawn"]["task_name"],
        "t1_second"
    );
    assert_eq!(
        worker.ok("task_claim", id("t1"))["envelope"]["dependencies"][0]["summary"],
        "Result of t2"
    );
}

#[test]
fn only_those_above_a_task_manage_it() {
    let world = World::new();
    let (sol, terra, other) = (
        world.mission(&[("a", json!({})), ("b", json!({}))]),
        world.agent("terra"),
        world.agent("other"),
    );
    terra.ok("task_claim", id("t1"));
    other.ok("task_claim", id("t2"));
    terra.ok(
        "task_allocate",
        allocate(&[spec("leaf", "luna", json!({}))]),
    );
    for (tool, extra) in [
        ("task_cancel", json!({ "reason": "x" })),
        ("task_set_effort", json!({ "effort": "max" })),
        ("task_set_budget", json!({ "budget": { "tokens": 1 } })),
        (
            "task_supersede",
            json!({ "reason": "x", "replacement_task_id": "t2" }),
        ),
    ] {
        other.refused(tool, merged(id("t3"), extra), "forbidden");
    }
    other.refused(
        "task_allocate",
        merged(
            allocate(&[spec("x", "luna", json!({}))]),
            json!({ "parent_task_id": "t1" }),
        ),
        "forbidden",
    );
    other.refused(
        "mission_close",
        json!({ "outcome": "cancelled" }),
        "forbidden",
    );
    [&sol, &terra]
        .iter()
        .for_each(|above| _ = above.refused("task_claim", id("t3"), "forbidden"));
    assert_has!(
        terra.refused(
            "result_submit_candidate",
            result("t1", &[]),
            "invalid_state"
        ),
        "t3 (ready)"
    );
    terra.refused(
        "task_set_effort",
        json!({ "task_id": "t3", "effort": "low" }),
        "effort",
    );
    assert_eq!(
        terra.ok(
            "task_set_effort",
            json!({ "task_id": "t3", "effort": "max" })
        )["spawn"]["reasoning_effort"],
        "max"
    );
    sol.ok("task_cancel", because("t1"));
    assert_eq!(world.task("t3")["state"], "cancelled");
}

#[test]
fn attempts_are_spent_by_rejection_and_release_alone() {
    let world = World::new();
    let (sol, worker) = (world.mission(&[("a", json!({}))]), world.agent("worker"));
    worker.ok("task_claim", json!({ "task_id": "t1", "lease_seconds": 1 }));
    eventually("the lease expires", || world.task("t1")["state"] == "ready");
    worker.refused(
        "result_submit_candidate",
        result("t1", &[]),
        "lease_conflict",
    );
    world.agent("next").ok("task_claim", id("t1"));
    assert_has!(
        worker.refused("task_heartbeat", id("t1"), "lease_conflict"),
        "held by next"
    );
    sol.ok("task_release", because("t1"));
    assert_eq!(worker.ok("task_claim", id("t1"))["attempt"], 1);
    worker.ok("task_release", because("t1"));
    for (notes, state) in [("first", "ready"), ("second", "failed")] {
        worker.produce("t1", &[]);
        assert_eq!(
            sol.ok("result_verify", rejection("t1", notes))["state"],
            state
        );
    }
}

#[test]
fn a_blocked_or_paused_lease_does_not_lapse() {
    let world = World::new();
    world.mission(&[
        ("blocked", json!({})),
        ("parent", json!({})),
        ("paused", json!({})),
    ]);
    let claim = |name: &str, task: &str| {
        world
            .agent(name)
            .ok("task_claim", json!({ "task_id": task, "lease_seconds": 3 }))
    };
    claim("a", "t1");
    world.agent("a").ok("task_block", because("t1"));
    claim("b", "t2");
    world.agent("b").ok(
        "task_allocate",
        allocate(&[spec("leaf", "luna", json!({}))]),
    );
    world.agent("c").ok("task_claim", id("t4"));
    claim("d", "t3");
    world.hcx(&["mission", "pause"]).ok();
    let wall = || world.operator().ok("budget_report", json!({}))["used"]["wall_seconds"].clone();
    let paused_at = wall();
    let paused = unix_time();
    eventually("the leases would have run out", || unix_time() > paused + 3);
    assert_eq!(
        (&world.task("t3")["state"], wall()),
        (&json!("leased"), paused_at)
    );
    world.hcx(&["mission", "resume"]).ok();
    eventually("the idle lease expires", || {
        world.task("t3")["state"] == "ready"
    });
    assert_eq!(
        [&world.task("t1")["state"], &world.task("t2")["state"]],
        ["blocked", "leased"]
    );
}

#[test]
fn a_repeat_changes_nothing() {
    let world = World::new();
    let (sol, worker) = (world.agent("sol"), world.agent("worker"));
    for (actor, tool, arguments) in [
        (&sol, "mission_create", json!({ "objective": "A mission" })),
        (
            &sol,
            "task_allocate",
            allocate(&[spec("a", "terra", json!({}))]),
        ),
        (
            &worker,
            "task_claim",
            json!({ "task_id": "t1", "request_id": "first" }),
        ),
        (&worker, "result_submit_candidate", result("t1", &[])),
        (&sol, "result_verify", rejection("t1", "No")),
        (
            &worker,
            "task_claim",
            json!({ "task_id": "t1", "request_id": "second", "expected_version": 4 }),
        ),
        (&worker, "result_submit_candidate", result("t1", &[])),
        (&sol, "result_verify", approval("t1")),
        (&sol, "task_commit", id("t1")),
        (&sol, "mission_close", json!({ "outcome": "completed" })),
    ] {
        let (mut first, events) = (actor.ok(tool, arguments.clone()), world.events().len());
        let mut second = actor.ok(tool, arguments);
        [&mut first, &mut second]
            .into_iter()
            .for_each(|reply| reply["warnings"] = Value::Null);
        assert_eq!((second, world.events().len()), (first, events), "{tool}");
    }
    worker.refused(
        "task_claim",
        json!({ "task_id": "t2", "request_id": "first" }),
        "idempotency_conflict",
    );
}

#[test]
fn a_stale_version_is_refused_and_leaves_no_receipt() {
    let world = World::new();
    let sol = world.mission(&[("a", json!({}))]);
    let cancel = |version| {
        merged(
            because("t1"),
            json!({ "expected_version": version, "request_id": "r" }),
        )
    };
    assert_has!(
        sol.refused("task_cancel", cancel(7), "conflict"),
        "at version 1"
    );
    assert_eq!(sol.ok("task_cancel", cancel(1))["state"], "cancelled");
}

#[test]
fn a_replacement_inherits_what_the_task_owed() {
    let world = World::new();
    let sol = world.mission(&[
        ("old", json!({ "risk": "high" })),
        ("next", json!({ "depends_on": ["old"] })),
        ("new", json!({})),
    ]);
    let supersede =
        |task, by| json!({ "task_id": task, "replacement_task_id": by, "reason": "Another way" });
    world.agent("first").produce("t1", &[]);
    sol.ok("result_verify", rejection("t1", "Too slow"));
    sol.ok("task_fail", because("t1"));
    sol.ok(
        "task_allocate",
        allocate(&[spec("late", "terra", json!({ "depends_on": ["next"] }))]),
    );
    assert_has!(
        sol.refused("task_supersede", supersede("t1", "t4"), "invalid_argument"),
        "cycle"
    );
    sol.ok("task_supersede", supersede("t1", "t3"));
    let new = world.task("t3");
    assert_eq!(
        (&new["risk"], &new["rejections"][0]["notes"]),
        (&json!("high"), &json!("Too slow"))
    );
    assert_eq!(world.task("t2")["waiting_for"][0]["task_id"], "t3");
    world.agent("second").produce("t3", &[]);
    world
        .agent("first")
        .refused("result_verify", approval("t3"), "self_review");
}

#[test]
fn a_mission_completes_only_when_its_work_has() {
    let world = World::new();
    let sol = world.mission(&[]);
    let completed = json!({ "outcome": "completed" });
    assert_has!(
        sol.refused("mission_close", completed.clone(), "invalid_state"),
        "no committed task"
    );
    sol.ok(
        "task_allocate",
        allocate(&["a", "b"].map(|name| spec(name, "terra", json!({})))),
    );
    world.finish("t1", "worker");
    assert_has!(
        sol.refused("mission_close", completed.clone(), "invalid_state"),
        "1 ready"
    );
    sol.ok("task_fail", because("t2"));
    assert_has!(
        sol.refused("mission_close", completed.clone(), "invalid_state"),
        "accept_failed"
    );
    assert_eq!(
        sol.ok(
            "mission_close",
            merged(completed, json!({ "accept_failed": true }))
        )["state"],
        "completed"
    );
    sol.refused(
        "task_allocate",
        allocate(&[spec("c", "terra", json!({}))]),
        "invalid_state",
    );
}

#[test]
fn budgets_are_reserved_and_rolled_up() {
    let world = World::with("budget.ceiling = { tokens = 1000 }");
    let (sol, terra, luna) = (
        world.agent("sol"),
        world.agent("terra"),
        world.agent("luna"),
    );
    let tokens = |amount: u64| json!({ "budget": { "tokens": amount } });
    sol.refused(
        "mission_create",
        merged(json!({ "objective": "Big" }), tokens(1001)),
        "remaining",
    );
    world.mission(&[("a", tokens(600))]);
    assert_has!(
        sol.refused(
            "task_allocate",
            allocate(&[spec("b", "terra", tokens(401))]),
            "remaining"
        ),
        "400 left"
    );
    terra.ok("task_claim", id("t1"));
    terra.ok(
        "task_allocate",
        allocate(&[spec("leaf", "luna", tokens(200))]),
    );
    luna.ok("task_claim", id("t2"));
    [50, 50, 20]
        .iter()
        .for_each(|total| _ = luna.ok("budget_report", json!({ "usage": { "tokens": total } })));
    let figures = |about| {
        let report = sol.ok("budget_report", about);
        ["used", "reserved", "remaining"].map(|key| report[key]["tokens"].as_u64().unwrap())
    };
    assert_eq!(
        [figures(id("t1")), figures(json!({}))],
        [[50, 150, 400], [50, 550, 400]]
    );
    assert_eq!(
        sol.ok("budget_report", json!({}))["used"].get("cost_usd"),
        None
    );
    sol.refused(
        "task_set_budget",
        merged(id("t1"), tokens(1001)),
        "remaining",
    );
    assert_has!(
        Ran::of(
            world
                .hcx_command(&["mission", "budget", "--tokens", "9999"])
                .env("HCX_AGENT", "sol"),
            b""
        )
        .failed(),
        "operator"
    );
    assert_has!(
        world.hcx(&["mission", "budget", "--tokens", "5_000"]).ok(),
        "50/5K tokens"
    );
    sol.ok(
        "task_set_budget",
        json!({ "task_id": "t1", "budget": { "tokens": null } }),
    );
    assert_eq!(figures(json!({})), [50, 150, 4800]);
    assert_eq!(
        sol.ok(
            "task_set_budget",
            json!({ "task_id": "t1", "budget": { "cost_usd": 2.5 } })
        )["warnings"],
        Value::Null
    );
}

#[test]
fn riskier_work_needs_a_more_distant_judge() {
    let world = World::new();
    let sol = world.mission(&[
        ("high", json!({ "risk": "high" })),
        ("critical", json!({ "risk": "critical" })),
    ]);
    let (worker, reviewer) = (world.agent("worker"), world.agent("reviewer"));
    ["t1", "t2"]
        .iter()
        .for_each(|task| worker.produce(task, &[]));
    worker.refused("result_check", id("t1"), "self_review");
    sol.refused("result_verify", approval("t1"), "independent_verifier");
    assert_eq!(
        sol.ok("result_check", id("t1"))["spawn"]["agent_type"],
        "hcx_reviewer"
    );
    worker.refused("task_claim", id("t1"), "self_review");
    assert_eq!(
        reviewer.ok("task_claim", id("t1"))["envelope"]["candidate"]["changed_files"],
        false
    );
    assert_has!(
        reviewer.ok("result_verify", approval("t1")),
        r#""committed":false"#,
        "changed no file"
    );
    reviewer.refused("result_verify", approval("t2"), "distinct_checker");
    reviewer.ok("result_check", id("t2"));
    assert_eq!(
        world.operator().ok("result_verify", approval("t2"))["committed"],
        true
    );
}

#[test]
fn tasks_that_may_run_together_are_warned_of_shared_writes() {
    let world = World::new();
    let sol = world.mission(&[("a", json!({ "writes": ["src/**"] }))]);
    let after = spec(
        "b",
        "terra",
        json!({ "writes": ["./src/b.rs"], "depends_on": ["a"] }),
    );
    assert_eq!(
        sol.ok(
            "task_allocate",
            allocate(&[after, spec("c", "terra", json!({ "writes": ["srcs"] }))])
        )
        .get("warnings"),
        None
    );
    assert_has!(
        sol.ok(
            "task_allocate",
            allocate(&[spec("d", "terra", json!({ "writes": ["src/d"] }))])
        ),
        "t1 and t4 both write src/d"
    );
    world.agent("terra").ok("task_claim", id("t1"));
    world.agent("terra").refused(
        "task_allocate",
        allocate(&[spec("e", "luna", json!({ "writes": ["docs"] }))]),
        "invalid_argument",
    );
}

#[test]
fn artifacts_come_back_whole_in_bounded_pieces() {
    let world = World::new();
    let (agent, text) = (world.agent("agent"), "é\"\n\u{1}日本".repeat(6_000));
    let stored = agent.ok("artifact_put", json!({ "text": text }));
    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let piece = agent.ok(
            "artifact_get",
            json!({ "sha256": stored["sha256"], "offset": offset }),
        );
        (read, offset) = (
            read + piece["text"].as_str().unwrap(),
            piece["next_offset"].clone(),
        );
    }
    assert!(read == text);
    let binary = agent.ok("artifact_put", json!({ "base64": "/wAB\n/g==" }))["sha256"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        agent.ok("artifact_get", json!({ "sha256": binary }))["base64"],
        "/wAB/g=="
    );
    world.write(
        world
            .home
            .join("artifacts")
            .join(&binary[..2])
            .join(&binary),
        "four",
    );
    assert_has!(
        agent.refused("artifact_get", json!({ "sha256": binary }), "storage_error"),
        "no longer matches"
    );
}

#[test]
fn large_records_are_paged_and_nothing_is_lost() {
    let world = World::with("policies.spawn.settings.max_children = 500");
    let (sol, objective) = (world.mission(&[]), "Ünïcode \"quoted\" ".repeat(3_000));
    sol.ok(
        "task_allocate",
        allocate(&[spec("long", "terra", json!({ "objective": objective }))]),
    );
    let many: Vec<_> = (0..100)
        .map(|n| spec(&format!("{}{n}", "x".repeat(60)), "terra", json!({})))
        .collect();
    assert_eq!(
        sol.ok("task_allocate", allocate(&many))["tasks"]
            .as_array()
            .unwrap()
            .len(),
        100
    );
    let (mut listed, mut cursor) = (0, Value::Null);
    while listed == 0 || !cursor.is_null() {
        let page = sol.ok("mission_get", json!({ "cursor": cursor }));
        (listed, cursor) = (
            listed + page["tasks"].as_array().unwrap().len(),
            page["next_cursor"].clone(),
        );
    }
    assert_eq!(
        (listed, &world.task("t1")["truncated"]),
        (101, &json!(true))
    );
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let piece = sol.ok("task_get", json!({ "task_id": "t1", "offset": offset }));
        (whole, offset) = (
            whole + piece["text"].as_str().unwrap(),
            piece["next_offset"].clone(),
        );
    }
    assert!(serde_json::from_str::<Value>(&whole).unwrap()["objective"] == objective.as_str());
    let page = sol.ok("recovery_snapshot", json!({ "after_event": 3 }));
    assert_eq!(
        (&page["events"][0]["seq"], &page["next_event"]),
        (
            &json!(4),
            &page["events"].as_array().unwrap().last().unwrap()["seq"]
        )
    );
}

#[test]
fn earlier_work_does_not_stand_in_for_a_failure() {
    let world = World::new();
    let sol = world.mission(&[("easy", json!({})), ("hard", json!({}))]);
    world.finish("t1", "worker");
    sol.ok("task_fail", because("t2"));
    let swap = merged(because("t2"), json!({ "replacement_task_id": "t1" }));
    sol.refused("task_supersede", swap.clone(), "invalid_state");
    world.operator().ok("task_supersede", swap);
}
