//! When a director may end its turn.

use super::*;

#[test]
fn a_director_that_waits_for_the_person_is_let_go_and_the_person_is_told() {
    let world = World::new();
    world.guard_migrations();
    let answer = referred(&world).hook("Stop", json!({ "stop_hook_active": false }));
    assert_eq!(answer["decision"], Value::Null, "{answer}");
    assert_has!(
        answer["systemMessage"],
        "t1 schema waits for your verdict",
        "hcx inbox"
    );

    let world = World::new();
    let (root, _) = blocked(&world, "Which port?");
    assert_eq!(root.stop(false), None);
    root.context("SessionStart", json!({ "source": "resume" }));
    assert_eq!(
        root.stop(false),
        None,
        "a task that awaits an answer is not forgotten"
    );
}

#[test]
fn a_denied_approval_is_not_asked_for_again() {
    let world = World::new();
    let root = Thread::director(&world, json!({ "risk": "high" }), &[("a", json!({}))]);
    root.spawn("t1")
        .ok("result_submit_candidate", result("t1", &[]));
    root.call("result_verify", approval("t1"));
    let reason = root.stop(false).unwrap();
    assert!(
        reason.contains("result_check") && !reason.contains("result_verify"),
        "{reason}"
    );
}

#[test]
fn a_forgotten_spawn_is_mentioned_once() {
    let world = World::new();
    let root = Thread::director(
        &world,
        json!({}),
        &[("a", json!({})), ("b", json!({ "depends_on": ["a"] }))],
    );
    assert_has!(root.stop(false).unwrap(), "t1.", "spawn_agent");
    assert_eq!(root.stop(true), None);
    root.prompt("Wait a moment");
    assert_eq!(root.stop(false), None);

    let worker = root.spawn("t1");
    worker.ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_verify", approval("t1"));
    assert_has!(root.stop(false).unwrap(), "t2.");
}

#[test]
fn a_spawn_that_a_policy_denied_is_not_mentioned() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[("a", json!({}))]);
    world.write(".codex/hcx.toml", "roles.sol.may_spawn = ['luna']");
    let answer = root.tool("collaborationspawn_agent", json!({ "task_name": "t1" }));
    assert_eq!(answer["permissionDecision"], "deny");
    assert_eq!(root.stop(false), None);
}

#[test]
fn an_answer_that_arrives_just_before_the_stop_keeps_the_director_going() {
    let world = World::new();
    let (root, _) = blocked(&world, "Which port?");
    world.hcx(&["answer", "t1", "8080"]).ok();
    assert_has!(root.stop(false).unwrap(), "8080");
    assert_eq!(root.stop(true), None);
}

#[test]
fn a_result_that_the_director_leaves_behind_goes_to_the_person_until_it_is_back() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[("a", json!({}))]);
    root.spawn("t1")
        .ok("result_submit_candidate", result("t1", &[]));
    for (again, is_refused) in [(false, true), (true, true), (true, false)] {
        assert!(world.inbox().is_empty());
        root.spend(10);
        assert_eq!(root.stop(again).is_some(), is_refused);
    }
    assert_eq!(commands(&world), ["hcx approve t1"]);
    root.prompt("Go on");
    assert!(world.inbox().is_empty());
}
