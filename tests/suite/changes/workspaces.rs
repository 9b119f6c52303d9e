//! Tasks that work in another worktree.

use super::*;

/// Opens m1, whose t1 writes `a` in the worktree `../side`.
fn with_workspace(world: &World) -> Actor<'_> {
    world.git(&["worktree", "add", "-q", "../side"]);
    world.mission(&[("a", json!({ "writes": ["a"], "workspace": "../side" }))])
}

#[test]
fn its_checks_and_changes_are_taken_in_its_workspace() {
    let world = project(CHECK);
    let sol = with_workspace(&world);
    work(&world, "t1", "echo broken > ../side/a/one");
    sol.refused("result_verify", approval("t1"), "check_failed");
    sol.ok("result_verify", rejection("t1", "It fails"));
    work(&world, "t1", "echo fine > ../side/a/one");
    sol.ok("result_verify", approval("t1"));
    assert_eq!(world.changes("t1"), ["changed a/one"]);

    world.sh("(cd ../side; git commit -qam done); git merge -q side; git worktree remove ../side");
    assert_eq!(
        sol.ok("mission_close", completed())["rechecked"],
        json!(["test"])
    );
    assert_has!(world.hcx(&["diff", "t1"]).ok(), "+fine");
}

#[test]
fn what_it_changes_in_the_main_tree_is_outside_its_writes() {
    let world = project("");
    let sol = with_workspace(&world);
    work(&world, "t1", "echo x >> a/one");
    let in_main_tree = world.project.join("a/one").display().to_string();
    assert_has!(
        sol.refused("result_verify", approval("t1"), "outside_writes"),
        in_main_tree
    );
    assert_eq!(
        world.task("t1")["in_main_tree"]["changed"],
        json!(["a/one"])
    );
    assert_has!(
        world.refused(&["revert", "t1", "a/one"], "not_found"),
        "in the main tree"
    );
    sol.ok(
        "result_verify",
        merged(approval("t1"), json!({ "accept": [in_main_tree] })),
    );
}

#[test]
fn its_patches_are_judged_in_its_workspace() {
    let world = project("");
    world.git(&["worktree", "add", "-q", "../side"]);
    let root = Thread::director(
        &world,
        json!({}),
        &[("a", json!({ "writes": ["a"], "workspace": "../side" }))],
    );
    let worker = root.spawn("t1");
    assert_has!(worker.brief, world.user.join("side").display());
    for (path, is_allowed) in [
        ("../side/a/one", true),
        ("../side/b/one", false),
        ("a/one", false),
    ] {
        let patch = format!("*** Begin Patch\n*** Delete File: {path}\n*** End Patch");
        let answer = worker.tool("apply_patch", json!({ "command": patch }));
        assert_eq!(
            answer["permissionDecision"] != "deny",
            is_allowed,
            "{path}: {answer}"
        );
    }
}

#[test]
fn only_a_worktree_of_this_repository_can_be_a_workspace() {
    let world = project("");
    world.sh("git clone -q . ../clone; git worktree add -q ../side");
    let sol = world.mission(&[]);
    for workspace in ["../clone", "../side/a", "../missing", "/"] {
        let task = spec("a", "terra", json!({ "workspace": workspace }));
        sol.refused(
            "task_allocate",
            json!({ "tasks": [task] }),
            "invalid_argument",
        );
    }
}

#[test]
fn the_report_keeps_the_worktrees_apart() {
    let world = project("");
    let sol = with_workspace(&world);
    sol.ok(
        "task_allocate",
        json!({ "tasks": [spec("b", "terra", writes(&["a"]))] }),
    );
    for (task, file) in [("t1", "../side/a/one"), ("t2", "a/one")] {
        work(&world, task, &format!("echo {task} >> {file}"));
        sol.ok("result_verify", approval(task));
    }
    world.sh("echo '# A comment' >> .codex/hcx.toml");
    let report = world.hcx(&["report"]).ok();
    let (_, side) = report.split_once("In the worktree side:").unwrap();
    assert_has!(
        side.split("\n\n").nth(1).unwrap(),
        "`a/one` | changed | +1 -0 | t1 |"
    );
    assert_has!(
        report,
        "`a/one` | changed | +1 -0 | t2 |",
        "settings, which define the checks, changed"
    );
}
