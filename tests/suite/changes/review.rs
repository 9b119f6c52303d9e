//! What a review makes of a task's changes.

use super::*;

const PROTECTED: &str =
    "checks.test = { run = ['sh', 'test.sh'], protects = ['test.sh', 'a/test_*'] }";

fn accepting(task: &str, paths: &[&str]) -> Value {
    merged(approval(task), json!({ "accept": paths }))
}

#[test]
fn any_change_outside_writes_is_denied() {
    for (script, named) in [
        ("echo x >> b/one", "b/one (changed)"),
        ("rm b/one", "b/one (deleted)"),
        ("mv b/one a/moved", "b/one (deleted)"),
        ("chmod +x notes", "notes (changed)"),
        ("ln -sf a/one notes", "notes (changed)"),
        (
            "echo notes >> .gitignore; echo x >> notes",
            "notes (changed)",
        ),
        (
            "git update-index --assume-unchanged notes; echo x >> notes",
            "notes (changed)",
        ),
        ("echo x > conftest.py", "conftest.py (added)"),
        ("echo x > a.txt", "a.txt (added)"),
        (
            "mkdir t; echo '*' > t/.gitignore; echo x > t/conftest.py",
            "t/.gitignore (added)",
        ),
        (
            "echo hidden >> .git/info/exclude; echo x > hidden",
            "hidden (added)",
        ),
        (
            "echo x > forced.log; git add -f forced.log",
            "forced.log (added)",
        ),
        (
            "mkdir -p node_modules/x; echo x > node_modules/x/y; git add -f node_modules",
            "node_modules/x/y (added)",
        ),
    ] {
        let world = project("");
        let sol = two_tasks(&world);
        assert_has!(work(&world, "t1", script)["warnings"], named);
        assert_has!(
            sol.refused("result_verify", approval("t1"), "outside_writes"),
            named
        );
    }
}

#[test]
fn hcx_puts_back_the_files_that_a_worker_names_and_keeps_the_work_of_others() {
    let world = project("");
    world.sh("echo person >> b/one");
    let sol = two_tasks(&world);
    work(&world, "t2", "echo sibling >> b/one");
    let warned = work(
        &world,
        "t1",
        "echo x >> a/one; echo stray >> b/one; rm notes; echo x > new",
    );
    assert_has!(warned["warnings"], "revert:[paths]");

    let again = json!({ "task_id": "t1", "summary": "Done", "revert": ["b/one", "notes", "new"] });
    assert_eq!(
        world
            .agent("worker-t1")
            .ok("result_submit_candidate", again)["warnings"],
        Value::Null
    );
    assert_eq!(
        world.sh("cat b/one notes; ls"),
        "b/one\nperson\nsibling\nnotes\na\nb\nnotes\ntest.sh\n"
    );
    for task in ["t1", "t2"] {
        assert_eq!(sol.ok("result_verify", approval(task))["committed"], true);
    }
    assert_eq!(world.changes("t1"), ["changed a/one"]);

    world.hcx(&["revert", "t1", "--undo"]).ok();
    assert_eq!(
        world.sh("cat b/one new"),
        "b/one\nperson\nsibling\nstray\nx\n"
    );
}

#[test]
fn a_worker_cannot_have_a_running_siblings_edit_put_back() {
    let world = project("");
    world.mission(&[("a", writes(&["a"])), ("also", writes(&["a", "b"]))]);
    claim(&world, "t1");
    claim(&world, "t2");
    world.sh("echo sibling | tee -a a/one b/one");
    let naming = |path| json!({ "task_id": "t1", "summary": "Done", "revert": [path] });
    world
        .agent("worker-t1")
        .refused("result_submit_candidate", naming("a/one"), "conflict");
    assert_has!(
        world
            .agent("worker-t1")
            .ok("result_submit_candidate", naming("b/one"))["warnings"],
        "Nothing was put back"
    );
    assert_eq!(
        world.sh("cat a/one b/one"),
        "a/one\nsibling\nb/one\nsibling\n"
    );
}

#[test]
fn work_that_is_wiped_out_is_not_committed_and_no_mission_completes_without_it() {
    let world = project("");
    let sol = two_tasks(&world);
    work(&world, "t1", "echo x | tee -a a/one a/two");
    world.sh("git checkout -q a/one");
    assert_has!(
        sol.refused("result_verify", approval("t1"), "stale_evidence"),
        "a/one was undone"
    );
    sol.ok("result_verify", accepting("t1", &["a/one"]));

    work(&world, "t2", "echo x >> b/one");
    sol.ok("result_verify", approval("t2"));
    world.sh("git checkout -q b/one");
    assert_has!(
        sol.refused("mission_close", completed(), "stale_evidence"),
        "to b/one are"
    );
    assert_has!(
        world.hcx(&["report"]).ok(),
        "The accepted changes to `b/one` are no longer there"
    );
    world.hcx(&["accept", "m1", "b/one"]).ok();
    sol.ok("mission_close", completed());
}

#[test]
fn only_a_parent_accepts_and_only_what_it_names() {
    let world = project("");
    let sol = two_tasks(&world);
    work(&world, "t1", "echo x >> notes; echo x >> b/one");
    world.agent("stranger").refused(
        "result_verify",
        accepting("t1", &["notes", "b"]),
        "forbidden",
    );
    for named in [&["."][..], &["notes"]] {
        assert_has!(
            sol.refused(
                "result_check",
                json!({ "task_id": "t1", "accept": named }),
                "outside_writes"
            ),
            "b/one"
        );
    }
    // An acceptance covers the file as it was then.
    world.sh("echo again >> notes");
    assert_has!(
        sol.refused("result_verify", accepting("t1", &["b"]), "outside_writes"),
        "notes"
    );
    assert_eq!(
        sol.ok("result_verify", accepting("t1", &["notes"]))["committed"],
        true
    );
    assert_eq!(world.task("t1")["accepted"], json!(["b/one", "notes"]));
    assert_eq!(world.count("changes_accepted"), 3);
}

#[test]
fn only_the_operator_accepts_a_protected_file() {
    for (script, path) in [
        ("echo true > test.sh", "test.sh"),
        ("rm a/test_old", "a/test_old"),
        ("echo skip > a/test_new", "a/test_new"),
    ] {
        let mut world = project(PROTECTED);
        world.write("a/test_old", "");
        let sol = world.mission(&[("anything", json!({}))]);
        assert_has!(work(&world, "t1", script)["warnings"], path);
        assert_has!(
            sol.refused("result_verify", accepting("t1", &[path]), "protected"),
            path,
            "hcx accept t1"
        );

        world.set("CODEX_THREAD_ID", "agent");
        world.refused(&["accept", "t1", path], "forbidden");
        world.env.remove("CODEX_THREAD_ID");
        world.refused(&["accept", "t1", "b/one"], "not_found");
        world.hcx(&["accept", "t1", path]).ok();
        let sol = world.agent("sol");
        sol.ok("result_verify", approval("t1"));
        sol.ok("mission_close", completed());
    }
}

#[test]
fn a_project_cannot_switch_off_what_the_users_check_protects() {
    let world = project("policies.writes.mode = 'off'");
    world.configure(&format!(
        "sandbox.exempt = [['sh', 'test.sh']]\n{PROTECTED}"
    ));
    let sol = two_tasks(&world);
    work(&world, "t1", "echo true > test.sh");
    sol.refused("result_verify", approval("t1"), "protected");
}

#[test]
fn a_parent_widens_writes_within_its_own() {
    let world = project("");
    let sol = world.mission(&[("a", writes(&["a"]))]);
    claim(&world, "t1");
    let terra = world.agent("worker-t1");
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("leaf", "luna", writes(&["a/one"]))] }),
    );
    work(&world, "t2", "echo x >> b/one");
    let widen = |task| merged(id(task), writes(&["b"]));
    world
        .agent("worker-t2")
        .refused("task_set_writes", widen("t2"), "forbidden");
    terra.refused("task_set_writes", widen("t1"), "forbidden");
    terra.refused("task_set_writes", widen("t2"), "invalid_argument");
    terra.refused("result_verify", approval("t2"), "outside_writes");
    sol.ok("task_set_writes", widen("t1"));
    terra.ok("task_set_writes", widen("t2"));
    assert_eq!(terra.ok("result_verify", approval("t2"))["committed"], true);
}

#[test]
fn writes_are_prefixes_and_patterns_have_their_own_field() {
    for (scope, path, is_allowed) in [
        (writes(&["app/[id]"]), "app/[id]/page", true),
        (writes(&["app/[id]"]), "app/i/page", false),
        (
            json!({ "write_patterns": ["test_*.py"] }),
            "deep/test_a.py",
            true,
        ),
        (
            json!({ "write_patterns": ["test_*.py"] }),
            "deep/a.py",
            false,
        ),
    ] {
        let world = World::new();
        world.write(path, "old");
        let root = Thread::director(&world, json!({}), &[("a", scope.clone())]);
        let worker = root.spawn("t1");
        let patch = format!("*** Begin Patch\n*** Delete File: {path}\n*** End Patch");
        let answer = worker.tool("apply_patch", json!({ "command": patch }));
        assert_eq!(
            answer["permissionDecision"] != "deny",
            is_allowed,
            "{path} in {scope}"
        );
        world.write(path, "new");
        worker.ok("result_submit_candidate", result("t1", &[]));
        let reply = root.call("result_verify", approval("t1"));
        assert_eq!(
            reply["committed"] == true,
            is_allowed,
            "{path} in {scope}: {reply}"
        );
    }
}

#[test]
fn a_reviewer_is_briefed_on_the_changes_and_pages_through_the_diff() {
    let world = project("");
    let root = Thread::director(&world, json!({ "risk": "high" }), &[("a", writes(&["a"]))]);
    let worker = root.spawn("t1");
    world.write(
        "a/long",
        (0..3_000)
            .map(|n| format!("line \"{n}\" 行\n"))
            .collect::<String>(),
    );
    world.sh("rm a/two");
    worker.ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_check", id("t1"));
    let reviewer = root.spawn("t1");
    assert_has!(
        reviewer.brief,
        r#""added":["a/long"]"#,
        r#""deleted":["a/two"]"#,
        r#""lines_added":3000"#,
        "task_diff"
    );

    let (mut text, mut offset, mut pages) = (String::new(), json!(0), 0);
    while !offset.is_null() {
        let page = world
            .operator()
            .ok("task_diff", json!({ "task_id": "t1", "offset": offset }));
        text += page["text"].as_str().unwrap();
        offset = page["next_offset"].clone();
        pages += 1;
    }
    assert!(pages > 3, "{pages} pages");
    assert_eq!(text, world.hcx(&["diff", "t1"]).ok());
    assert_has!(text, "+line \"2999\" 行\n", "-a/two\n");
}

#[test]
fn what_a_check_leaves_behind_is_nobodys_change() {
    let world = project(CHECK);
    world.write(
        "test.sh",
        "mkdir -p out a/__pycache__; date +%N | tee out/report a/__pycache__/one.pyc",
    );
    let sol = two_tasks(&world);
    work(&world, "t1", "echo x >> a/one");
    assert_eq!(
        sol.ok("result_verify", approval("t1"))["warnings"],
        Value::Null
    );
    // This worker runs the tests itself, and so rewrites what the check left.
    assert_eq!(
        work(&world, "t2", "echo x >> b/one; sh test.sh")["warnings"],
        Value::Null
    );
    assert_eq!(
        sol.ok("result_verify", approval("t2"))["warnings"],
        Value::Null
    );
    assert_eq!(sol.ok("mission_close", completed())["unowned"], Value::Null);
    assert_eq!(world.changes("m1"), ["changed a/one", "changed b/one"]);
}

#[test]
fn a_failed_check_names_the_siblings_that_were_editing() {
    let world = project(CHECK);
    let sol = two_tasks(&world);
    claim(&world, "t1");
    work(&world, "t2", "echo broken > a/one; echo x >> b/one");
    assert_has!(
        sol.refused("result_verify", approval("t2"), "check_failed"),
        "Also editing at the time: t1"
    );
    world.sh("echo mended > a/one");
    assert_eq!(sol.ok("result_verify", approval("t2"))["committed"], true);
}

#[test]
fn a_protected_file_does_not_hide_another_that_is_outside_writes() {
    let world = project(PROTECTED);
    two_tasks(&world);
    assert_has!(
        work(&world, "t1", "echo true > test.sh; rm notes")["warnings"],
        "test.sh (changed)",
        "notes (deleted)"
    );
}

#[test]
fn work_is_gone_however_it_was_wiped_out_but_not_when_it_is_built_on() {
    for (script, is_gone) in [
        ("git stash -q", true),
        ("git checkout -q a/one; sed -i 1s/.*/other/ a/one", true),
        ("sed -i /worker/d a/one", true),
        ("sed -i s/worker/mended/ a/one", false),
        ("sed -i 1s/.*/other/ a/one", false),
    ] {
        let world = project("");
        world.sh("seq 20 > a/one; git commit -qam lines; sed -i 12s/.*/person/ a/one");
        let sol = two_tasks(&world);
        work(&world, "t1", "sed -i '16a worker' a/one");
        world.sh(script);
        let reply = sol.call("result_verify", approval("t1"));
        assert_eq!(
            reply["error"]["code"] == "stale_evidence",
            is_gone,
            "{script}: {reply}"
        );
    }
}

#[test]
fn putting_a_file_back_keeps_a_later_edit_and_takes_both_halves_of_a_move() {
    let world = project("");
    world.sh("seq 20 > b/one; echo mine > b/draft");
    two_tasks(&world);
    work(&world, "t1", "echo stray >> b/one; mv b/draft a/draft");
    world.sh("sed -i 1s/.*/person/ b/one");
    let again = json!({ "task_id": "t1", "summary": "Done", "revert": ["b/one", "a/draft"] });
    world
        .agent("worker-t1")
        .ok("result_submit_candidate", again);
    assert_eq!(
        world.sh("cat b/draft b/one"),
        world.sh("echo mine; echo person; seq 2 20")
    );
}
