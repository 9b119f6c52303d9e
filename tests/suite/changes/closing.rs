//! Closing a mission checks its whole worktree.

use super::*;

/// A mission whose only task is committed.
fn finished(settings: &str) -> World {
    let world = project(settings);
    let sol = world.mission(&[("a", writes(&["a"]))]);
    work(&world, "t1", "echo fine > a/one");
    sol.ok("result_verify", approval("t1"));
    world
}

#[test]
fn the_checks_run_again_only_if_the_tree_differs_from_the_last_that_passed() {
    for (script, runs, unowned) in [
        ("true", 1, Value::Null),
        (
            "git commit -qam done; touch a/one; echo x > ignored.log",
            1,
            Value::Null,
        ),
        ("echo x >> notes", 2, json!({ "changed": ["notes"] })),
        (
            "echo finer > a/one; rm a/two",
            2,
            json!({ "changed": ["a/one"], "deleted": ["a/two"] }),
        ),
    ] {
        let world = finished(CHECK);
        world.sh(script);
        let closed = world.agent("sol").ok("mission_close", completed());
        assert_eq!(check_runs(&world), runs, "{script}");
        assert_eq!(
            closed["rechecked"] == json!(["test"]),
            runs == 2,
            "{script}"
        );
        assert_eq!(
            (&closed["unowned"], &closed["snapshots"]),
            (&unowned, &json!(true)),
            "{script}"
        );
    }
}

#[test]
fn a_failure_keeps_the_mission_open_until_it_is_mended() {
    let world = finished(CHECK);
    let sol = world.agent("sol");
    world.sh("echo broken > a/one");
    for _ in 0..2 {
        assert_has!(
            sol.refused("mission_close", completed(), "check_failed"),
            "a/one",
            "stays open"
        );
    }
    sol.ok(
        "task_allocate",
        json!({ "tasks": [spec("mend", "terra", writes(&["a"]))] }),
    );
    work(&world, "t2", "echo mended > a/one");
    sol.ok("result_verify", approval("t2"));
    assert_eq!(sol.ok("mission_close", completed())["unowned"], Value::Null);
}

#[test]
fn the_operator_closes_regardless_and_the_report_says_what_is_unproven() {
    let world = finished(CHECK);
    world.sh("echo broken > a/one");
    assert_has!(world.hcx(&["mission", "close", "m1"]).ok(), "completed");
    assert_has!(
        world.hcx(&["report", "m1"]).ok(),
        "Check test has not passed on the final tree.",
        "Changed by no accepted task: `a/one`."
    );
}

#[test]
fn a_protected_file_is_judged_at_the_close_too() {
    let world = finished("checks.test = { run = ['sh', 'test.sh'], protects = ['test.sh'] }");
    let sol = world.agent("sol");
    world.sh("echo broken > a/one; echo true > test.sh");
    assert_has!(
        sol.refused("mission_close", completed(), "protected"),
        "test.sh",
        "hcx accept m1"
    );
    world.hcx(&["accept", "m1", "test.sh"]).ok();
    sol.ok("mission_close", completed());
}

#[test]
fn a_long_check_at_the_close_is_joined() {
    let world = finished(&format!("{CHECK}\ntasks.check_wait_seconds = 2"));
    let sol = world.agent("sol");
    world.write(
        "test.sh",
        "echo run >> ../runs; date +%N > report; until [ -f ../go ]; do sleep 0.05; done",
    );
    for _ in 0..2 {
        sol.refused("mission_close", completed(), "check_running");
    }
    world.write("../go", "");
    eventually("the check ends", || {
        sol.call("mission_close", completed())["state"] == "completed"
    });
    assert_eq!(check_runs(&world), 2);
}

#[test]
fn a_snapshot_that_fails_lets_nothing_pass_unseen() {
    let mut world = finished("");
    world.sh("mkdir ../empty");
    world.set("PATH", world.user.join("empty").display());
    assert_has!(
        world
            .agent("sol")
            .refused("mission_close", completed(), "storage_error"),
        "cannot see what changed"
    );
    assert_eq!(world.json(&["mission", "close", "m1"])["snapshots"], false);
}
