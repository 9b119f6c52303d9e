//! Which task a change is given to.

use super::*;

#[test]
fn workers_that_run_at_once_each_get_their_own_changes() {
    let world = project(CHECK);
    world.write("notes", "the person's, from before the mission\n");
    let sol = two_tasks(&world);
    claim(&world, "t1");
    world.sh("echo more >> a/one");
    claim(&world, "t2");
    world.sh("rm a/two; echo new > a/new; echo more >> b/one; echo noise > a/build.log");
    assert_eq!(submit(&world, "t1")["warnings"], Value::Null);
    world.sh("echo new > b/new");
    assert_eq!(submit(&world, "t2")["warnings"], Value::Null);
    for task in ["t1", "t2"] {
        assert_eq!(
            sol.ok("result_verify", approval(task))["warnings"],
            Value::Null
        );
    }
    assert_eq!(
        world.task("t1")["changes"],
        json!([{ "attempt": 1, "added": ["a/new"], "changed": ["a/one"], "deleted": ["a/two"] }])
    );
    assert_eq!(world.changes("t2"), ["added b/new", "changed b/one"]);
    assert_eq!(sol.ok("mission_close", completed())["unowned"], Value::Null);
}

#[test]
fn a_change_that_another_could_have_made_is_uncertain() {
    for (others_writes, script, expected) in [
        (&["b"][..], "echo x >> a/one", "changed a/one"),
        (&["a"], "echo x >> a/one", "changed a/one?"),
        (&[], "echo x >> a/one", "changed a/one?"),
        (&["b"], "echo x >> notes", "changed notes?"),
        (
            &["b"],
            "echo x >> a/one; git commit -qam mine",
            "changed a/one",
        ),
        (&["b"], "git merge -q upstream", "changed a/two?"),
    ] {
        let world = project("");
        world.sh("git switch -qc upstream; echo theirs > a/two; git commit -qam theirs; git switch -q main");
        world.mission(&[("a", writes(&["a"])), ("b", writes(others_writes))]);
        claim(&world, "t2");
        work(&world, "t1", script);
        assert_eq!(
            world.changes("t1"),
            [expected],
            "{script} beside {others_writes:?}"
        );
    }
}

#[test]
fn undoing_the_work_of_a_sibling_that_has_submitted_shows() {
    let world = project("");
    let sol = two_tasks(&world);
    claim(&world, "t2");
    work(&world, "t1", "echo more >> a/one");
    world.sh("git checkout -q a/one");
    assert_has!(submit(&world, "t2")["warnings"], "a/one");
    assert_has!(
        sol.refused("result_verify", approval("t2"), "outside_writes"),
        "a/one (changed)"
    );
}

#[test]
fn a_retry_does_not_hide_an_earlier_attempts_change() {
    let world = project("");
    let sol = two_tasks(&world);
    work(&world, "t1", "echo x >> notes");
    sol.ok("result_verify", rejection("t1", "Try again"));
    work(&world, "t1", "echo x >> a/one");
    assert_has!(
        sol.refused("result_verify", approval("t1"), "outside_writes"),
        "notes"
    );
    assert_eq!(
        world.task("t1")["changes"],
        json!([
            { "attempt": 1, "changed": ["notes"], "uncertain": ["notes"] },
            { "attempt": 2, "changed": ["a/one"] },
        ])
    );

    sol.ok("result_verify", rejection("t1", "Put the notes back"));
    work(&world, "t1", "git checkout -q notes");
    sol.ok("result_verify", approval("t1"));
    assert_eq!(world.changes("t1"), ["changed a/one"]);
}

#[test]
fn a_replacement_answers_for_what_its_predecessor_left() {
    let world = project("");
    let sol = two_tasks(&world);
    work(&world, "t1", "echo x >> notes");
    sol.ok(
        "task_allocate",
        json!({ "tasks": [spec("c", "terra", writes(&["a"]))] }),
    );
    sol.ok(
        "task_supersede",
        merged(because("t1"), json!({ "replacement_task_id": "t3" })),
    );
    work(&world, "t3", "echo x >> a/one");
    assert_has!(
        sol.refused("result_verify", approval("t3"), "outside_writes"),
        "notes"
    );
}

#[test]
fn an_edit_after_the_submission_is_reviewed_too() {
    let world = project(CHECK);
    let sol = two_tasks(&world);
    work(&world, "t1", "echo broken > a/one");
    world.sh("echo true > test.sh");
    assert_has!(
        sol.refused("result_verify", approval("t1"), "outside_writes"),
        "test.sh"
    );
    assert_eq!(world.changes("t1"), ["changed a/one", "changed test.sh?"]);

    // The run that passed with the edited script must not vouch for the tree once that is put back.
    world.sh("git checkout -q test.sh");
    sol.refused("result_verify", approval("t1"), "check_failed");
}

#[test]
fn a_coordinators_changes_include_its_childrens() {
    let world = project("");
    let sol = world.mission(&[("both", writes(&["a", "b"]))]);
    claim(&world, "t1");
    let terra = world.agent("worker-t1");
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("leaf", "luna", writes(&["a"]))] }),
    );
    work(&world, "t2", "echo x >> a/one");
    terra.ok("result_verify", approval("t2"));
    world.sh("echo x >> b/one");
    submit(&world, "t1");
    sol.ok("result_verify", approval("t1"));
    assert_eq!(world.changes("t2"), ["changed a/one"]);
    assert_eq!(world.changes("t1"), ["changed a/one", "changed b/one"]);
}

#[test]
fn an_ordinary_tool_call_takes_no_snapshot() {
    let mut world = project("");
    world.write(
        "../bin/git",
        "#!/bin/sh\necho run >> \"${0%/*}/runs\"\nexec /usr/bin/git \"$@\"\n",
    );
    world.sh("chmod +x ../bin/git");
    world.set(
        "PATH",
        format!("{}/bin:{}", world.user.display(), world.env["PATH"]),
    );
    let root = Thread::director(&world, json!({}), &[("a", writes(&["a"]))]);
    let worker = root.spawn("t1");
    let runs = world.read("../bin/runs");
    world.write("a/one", "edited");
    assert_eq!(worker.try_shell(3).0, 3);
    worker.ok("task_get", id("t1"));
    assert_eq!(world.read("../bin/runs"), runs);
    worker.ok("result_submit_candidate", result("t1", &[]));
    assert_ne!(world.read("../bin/runs"), runs);
}
