//! Arguments as a careless model writes them.

use crate::support::*;
use crate::{assert_denied, assert_has};

const CHECK: &str = "checks.test = { run = ['true'], optional = true }";
const TWO_MODELS: &str = "roles.terra.models = ['gpt-5.6-terra', 'gpt-5.6-sol']";

#[test]
fn a_plain_mistake_gives_the_same_task_as_the_proper_spelling() {
    let world = World::with(&format!("{CHECK}\n{TWO_MODELS}"));
    let sol = world.mission(&[("First", json!({}))]);
    let allocate = |name: String, extra: Value| {
        let reply = sol.ok(
            "task_allocate",
            json!({ "tasks": spec(&name, "terra", extra) }),
        );
        let mut task = world.task(reply["tasks"][0]["task_id"].as_str().unwrap());
        let fields = task.as_object_mut().unwrap();
        fields.retain(|key, _| !["task_id", "name", "objective", "spawn"].contains(&key.as_str()));
        task
    };
    let after_t1 = json!({ "depends_on": ["t1"] });
    let budget = json!({ "budget": { "tokens": 50_000 } });
    let cases = [
        (json!({ "writes": "src" }), json!({ "writes": ["src"] })),
        (
            json!({ "writes": r#"["a", "b"]"# }),
            json!({ "writes": ["a", "b"] }),
        ),
        (
            json!({ "doneCriteria": "It works" }),
            json!({ "done_criteria": ["It works"] }),
        ),
        (json!({ "done_criteria": "", "risk": null }), json!({})),
        (json!({ "depends_on": 1 }), after_t1.clone()),
        (json!({ "depends_on": ["T1"] }), after_t1.clone()),
        (json!({ "depends_on": "First" }), after_t1),
        (json!({ "budget": { "tokens": "50000" } }), budget.clone()),
        (json!({ "Budget": { "TOKENS": "50K" } }), budget.clone()),
        (json!({ "budget": r#"{"tokens": 5e4}"# }), budget),
        (
            json!({ "role": "Terra", "risk": "HIGH" }),
            json!({ "risk": "high" }),
        ),
        (
            json!({ "effort": "MAX", "checks": "Test" }),
            json!({ "effort": "max", "checks": ["test"] }),
        ),
        (
            json!({ "model": "GPT-5.6-Sol" }),
            json!({ "model": "gpt-5.6-sol" }),
        ),
    ];
    for (index, (careless, proper)) in cases.into_iter().enumerate() {
        let said = careless.to_string();
        assert_eq!(
            allocate(format!("careless{index}"), careless),
            allocate(format!("proper{index}"), proper),
            "{said}"
        );
    }
    for written in [json!(1), json!("1"), json!(" T1 ")] {
        assert_eq!(
            sol.ok("task_get", json!({ "task_id": written })),
            world.task("t1")
        );
    }
}

#[test]
fn a_version_that_is_written_as_text_still_guards_the_call() {
    let world = World::new();
    let sol = world.mission(&[("a", json!({}))]);
    let cancel = |version| json!({ "task_id": 1, "reason": "No", "Expected_Version": version });
    sol.refused("task_cancel", cancel("7"), "conflict");
    assert_eq!(sol.ok("task_cancel", cancel("1"))["state"], "cancelled");
}

#[test]
fn only_a_rejection_needs_notes() {
    let world = World::new();
    let sol = world.mission(&[("a", json!({}))]);
    world.agent("worker").produce("t1", &[]);
    for notes in [Value::Null, json!(" ")] {
        let verdict = json!({ "task_id": "t1", "approved": "false", "notes": notes });
        assert_has!(
            sol.refused("result_verify", verdict, "invalid_argument"),
            "notes: a rejection must"
        );
    }
    let verdict = json!({ "task_id": "t1", "approved": "True", "commit": true });
    assert_eq!(sol.ok("result_verify", verdict)["committed"], true);
}

#[test]
fn one_reply_names_every_bad_argument_and_only_the_callers_roles() {
    let world = World::with(CHECK);
    let sol = world.mission(&[("a", json!({}))]);
    let tasks = json!({ "tasks": [
        { "name": "b", "role": "terra", "budget": { "token": 5 }, "effort": "low" },
        spec("b", "worker", json!({ "checks": ["lint"], "inputs": ["abc"] })),
        spec("c", "luna", json!({ "risk": "grave" })),
    ] });
    let error = sol.refused("task_allocate", tasks.clone(), "invalid_argument");
    assert_has!(
        error["message"],
        "tasks[0].objective: is missing",
        "tasks[0].budget.token: unknown field",
        "tasks[0].effort: must be one of xhigh, max",
        "tasks[1].name: two tasks",
        "tasks[1].role: there is no role",
        "tasks[1].checks[0]: there is no check",
        "tasks[1].inputs[0]: expected a SHA-256",
        "tasks[2].role: you may not allocate luna",
        "tasks[2].risk: must be one of low, medium, high, critical"
    );
    assert_has!(
        error["hint"],
        "Did you mean `tokens`?",
        "You may allocate: terra, reviewer."
    );

    let terra = world.agent("terra");
    assert_eq!(terra.ok("task_claim", id("t1"))["roles"][0]["role"], "luna");
    let error = terra.refused("task_allocate", tasks, "invalid_argument");
    assert_has!(error["hint"], "You may allocate: luna, reviewer.");

    let many = Value::from_iter((0..200).map(|n| (format!("field{n}"), 0)));
    assert_has!(
        sol.refused("mission_get", many, "invalid_argument"),
        "and 188 more"
    );
}

#[test]
fn one_reply_names_each_task_that_is_refused_and_none_is_kept() {
    let world = World::new();
    let sol = world.mission(&[("a", json!({}))]);
    let tasks = [
        spec("b", "luna", json!({})),
        spec("c", "terra", json!({ "effort": "low" })),
        spec("d", "terra", json!({ "depends_on": ["nothing"] })),
        spec("e", "terra", json!({ "depends_on": ["b"] })),
    ];
    let error = sol.refused("task_allocate", json!({ "tasks": tasks }), "policy_denied");
    assert_eq!(error["rule"], "may_spawn");
    assert_has!(
        error["message"],
        "tasks[0]: ",
        "tasks[1]: ",
        "tasks[2]: ",
        "nothing"
    );
    assert!(
        !error["message"].to_string().contains("tasks[3]"),
        "{error}"
    );
    assert_eq!(world.rows("tasks"), 1);
}

#[test]
fn a_spawn_without_an_id_is_told_which_tasks_are_ready() {
    let world = World::new();
    let later = json!({ "depends_on": ["api"] });
    let root = Thread::director(
        &world,
        json!({}),
        &[("api", json!({})), ("ui", json!({})), ("docs", later)],
    );
    let stray = || root.tool("collaborationspawn_agent", json!({ "task_name": "helper" }));
    assert_denied!(stray(), "Ready to spawn: t1_api, t2_ui.");
    root.spawn("t1");
    assert_denied!(stray(), "Ready to spawn: t2_ui.");
}

#[test]
fn a_retry_may_use_another_of_its_roles_models() {
    let world = World::with(TWO_MODELS);
    let root = Thread::root(&world, "root");
    let created = root.ok("mission_create", json!({ "objective": "A mission" }));
    let terra = json!({ "role": "terra", "models": ["gpt-5.6-terra", "gpt-5.6-sol"], "efforts": ["xhigh", "max"], "delegates": true });
    assert_eq!(created["roles"][0], terra);
    assert_eq!(
        root.ok("recovery_snapshot", json!({}))["roles"],
        created["roles"]
    );

    root.ok(
        "task_allocate",
        json!({ "tasks": [spec("a", "terra", json!({}))] }),
    );
    let first = root.spawn("t1");
    assert_eq!(first.model, "gpt-5.6-terra");
    first.ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_verify", rejection("t1", "Try harder"));
    let choose = |model| {
        root.call(
            "task_set_effort",
            json!({ "task_id": "t1", "model": model }),
        )
    };
    assert_eq!(choose("gpt-6.3-astra")["error"]["rule"], "model");
    assert_eq!(choose("GPT-5.6-sol")["spawn"]["reasoning_effort"], "xhigh");
    assert_eq!(root.spawn("t1").model, "gpt-5.6-sol");
    assert_eq!(
        root.call("task_set_effort", id("t1"))["error"]["code"],
        "invalid_argument"
    );
}
