//! The person's approvals and rejections.

use super::*;

#[test]
fn a_result_that_a_policy_leaves_to_the_person_is_approved_with_one_command() {
    let world = World::new();
    world.guard_migrations();
    let root = referred(&world);
    let item = &world.inbox()[0];
    assert_eq!(item["reason"], "migrations/2.sql needs a person.");
    assert_eq!(
        root.ok("recovery_snapshot", json!({}))["awaiting_review"][0]["awaits_user"],
        true
    );

    world.sh(item["command"].as_str().unwrap());
    let task = world.task("t1");
    assert_eq!(
        (&task["state"], &task["verified"]["by"]),
        (&json!("committed"), &json!("operator"))
    );
    assert!(world.inbox().is_empty());
    assert_has!(next_hook(&root), "approved t1", "Now ready: t2");
    world.hcx(&["approve", "t1"]).ok();
    assert_eq!(next_hook(&root), "");
}

#[test]
fn a_rejection_reaches_the_director_and_the_next_worker() {
    let world = World::new();
    world.guard_migrations();
    let root = referred(&world);
    world.hcx(&["reject", "t1", "Keep", "the", "table"]).ok();
    assert!(world.inbox().is_empty());
    assert_has!(next_hook(&root), "rejected t1", "Keep the table");
    assert_has!(root.spawn("t1").brief, "Keep the table");
    assert_has!(
        world.refused(&["approve", "t1"], "invalid_state"),
        "hcx inbox"
    );
}

#[test]
fn an_approval_waits_for_the_checks_and_cannot_pass_a_failing_one() {
    let world = World::with("checks.test.run = ['sh', 'test.sh']\ntasks.check_wait_seconds = 1");
    world.configure("sandbox.exempt = [['sh', 'test.sh']]");
    world.write("test.sh", "sleep 2; cat fixed");
    world.mission(&[("a", json!({}))]);
    world.agent("worker").produce("t1", &[]);
    assert_has!(
        world.hcx(&["approve", "t1"]).failed(),
        "Check test failed",
        "hcx reject t1"
    );
    assert_has!(world.hcx(&["status"]).ok(), "check test failed");
    world.write("fixed", "");
    assert_eq!(
        world.json(&["approve", "t1", "Fixed", "by", "hand"])["state"],
        "committed"
    );
    assert_eq!(world.task("t1")["verified"]["notes"], "Fixed by hand");
}

#[test]
fn the_command_for_a_protected_file_accepts_just_that_file() {
    let world = World::with("checks.test = { run = ['true'], protects = ['tests/'] }");
    world.configure("sandbox.exempt = [['true']]");
    let path = "tests/it's $(touch ran).sh";
    world.write(path, "old");
    world.write("src/lib", "");
    let sol = world.mission(&[("a", json!({}))]);
    world.agent("worker").ok("task_claim", id("t1"));
    world.write(path, "new");
    world
        .agent("worker")
        .ok("result_submit_candidate", result("t1", &[]));
    sol.refused("result_verify", approval("t1"), "protected");

    assert_has!(
        world.refused(&["approve", "t1"], "policy_denied"),
        "--accept"
    );
    world.sh(&format!("cd src; {}", commands(&world)[0]));
    assert_eq!(world.task("t1")["state"], "committed");
    assert!(!world.project.join("src/ran").exists());
}

#[test]
fn a_denial_that_the_agents_can_get_past_does_not_call_the_person() {
    let world = World::new();
    world.write("notes", "old");
    let root = Thread::director(
        &world,
        json!({}),
        &[
            ("a", json!({ "writes": ["a"] })),
            ("b", json!({ "risk": "high", "writes": ["b"] })),
        ],
    );
    for (task, edits, rule) in [
        ("t2", false, "independent_verifier"),
        ("t1", true, "outside_writes"),
    ] {
        let worker = root.spawn(task);
        if edits {
            world.write("notes", "new");
        }
        worker.ok("result_submit_candidate", result(task, &[]));
        assert_eq!(
            root.call("result_verify", approval(task))["error"]["rule"],
            rule
        );
        assert!(world.inbox().is_empty(), "{rule}");
    }
    // Once the director has gone, nobody else will judge them.
    root.hook("SessionEnd", json!({}));
    assert_eq!(commands(&world), ["hcx approve t1", "hcx approve t2"]);
}
