//! Checks and evidence. The sandbox itself is tested with Codex.

use crate::assert_has;
use crate::support::*;

/// A mission whose t1 has been submitted, with one check that runs unsandboxed.
fn submitted(script: &str, settings: &str) -> World {
    let run = json!(["sh", "-c", script]);
    let world = World::with(&format!("{settings}\nchecks.test.run = {run}"));
    world.write(
        world.home.join("config.toml"),
        format!("sandbox.exempt = [{run}]"),
    );
    world.mission(&[("a", json!({ "writes": ["src"] }))]);
    world.write("src/a.txt", "a");
    world.write(".gitignore", "*.log");
    world.agent("worker").produce("t1", &["src/a.txt"]);
    world
}

#[test]
fn a_long_check_goes_on_and_is_joined() {
    let world = submitted(
        "echo run >> runs; until [ -f go ]; do sleep 0.05; done; echo fine",
        "tasks.check_wait_seconds = 1",
    );
    let sol = world.agent("sol");
    (0..2).for_each(|_| _ = sol.refused("result_verify", approval("t1"), "check_running"));
    // The write lock is free meanwhile.
    sol.ok(
        "task_allocate",
        json!({ "tasks": [spec("b", "terra", json!({}))] }),
    );
    world.write("go", "");
    eventually("the check ends", || {
        sol.call("result_verify", approval("t1"))["committed"] == true
    });
    assert_eq!(world.read("runs"), "run\n");
    assert_eq!(
        world
            .hcx(&[
                "artifact",
                "get",
                world.task("t1")["evidence"]["checks"][0]["output"]
                    .as_str()
                    .unwrap()
            ])
            .ok(),
        "fine\n"
    );
}

#[test]
fn evidence_goes_stale_when_a_watched_file_changes() {
    let world = submitted("date +%N > src/build.log", "");
    let sol = world.agent("sol");
    let changes: [&dyn Fn(); 3] = [
        &|| world.write("src/a.txt", "b"),
        &|| world.write("src/new/.hidden", ""),
        &|| {
            std::fs::remove_file(world.project.join("src/a.txt")).unwrap();
        },
    ];
    for change in changes {
        sol.ok(
            "result_verify",
            merged(approval("t1"), json!({ "commit": false })),
        );
        change();
        sol.refused("task_commit", id("t1"), "stale_evidence");
        assert_eq!(world.task("t1")["state"], "candidate");
    }
    sol.ok("result_check", id("t1"));
    ["elsewhere.txt", "src/ignored.log"]
        .iter()
        .for_each(|path| world.write(path, "x"));
    assert_eq!(sol.ok("result_verify", approval("t1"))["committed"], true);
}

#[test]
fn a_file_that_changes_during_its_check_is_not_vouched_for() {
    let world = submitted("echo more >> src/a.txt", "");
    assert_has!(
        world
            .agent("sol")
            .refused("result_verify", approval("t1"), "stale_evidence"),
        "src/a.txt changed while"
    );
}

#[test]
fn a_check_that_cannot_start_never_passes() {
    let world = submitted("true", "");
    let sol = world.agent("sol");
    world.write(
        world.home.join("config.toml"),
        "sandbox.exempt = [['no-such-program']]",
    );

    world.write(".codex/hcx.toml", "checks.test.run = ['no-such-program']");
    assert_has!(
        sol.refused("result_verify", approval("t1"), "check_failed"),
        "Cannot start"
    );
    world.write(".codex/hcx.toml", "");
    assert_has!(
        sol.refused("result_verify", approval("t1"), "check_failed"),
        "no check"
    );
    assert_eq!(world.task("t1")["state"], "candidate");
}

#[test]
fn a_check_runs_at_the_root_of_the_producers_worktree_and_as_nobody() {
    let world = submitted("test -f src/only-here && test -z \"$CODEX_THREAD_ID\"", "");
    world.git(&["add", "-A"]);
    world.git(&["commit", "-qm", "first"]);
    world.git(&["worktree", "add", "-q", "../tree"]);
    world.write("../tree/src/only-here", "");
    world.agent("sol").ok(
        "task_allocate",
        json!({ "tasks": [spec("b", "terra", json!({}))] }),
    );
    let mut worker = world.agent("worker");
    worker.cwd = world.user.join("tree/src");
    worker.produce("t2", &["only-here"]);
    assert_eq!(
        world.task("t2")["candidate"]["files"][0]["path"],
        "src/only-here"
    );
    world.write(
        ".codex/hcx.toml",
        world.read(".codex/hcx.toml") + "\npolicies.reviewer.mode = 'off'",
    );
    Ran::of(
        world
            .hcx_command(&["call", "result_check", &id("t2").to_string()])
            .env("CODEX_THREAD_ID", "inherited"),
        b"",
    )
    .ok();
    world
        .agent("sol")
        .refused("result_check", id("t1"), "check_failed");
}

#[test]
fn a_file_that_appears_during_a_check_is_checked_too() {
    let world = submitted("test ! -f src/late && touch src/late", "");
    world
        .agent("sol")
        .refused("result_verify", approval("t1"), "check_failed");
    let world = submitted("touch src/cache", "");
    assert_eq!(
        world.agent("sol").ok("result_verify", approval("t1"))["committed"],
        true
    );
}

#[test]
fn the_stored_files_are_those_that_were_checked() {
    let world = submitted("true", "");
    world.write("src/a.txt", "later");
    assert_has!(
        world.agent("sol").ok("result_check", id("t1")),
        "Changed after it was submitted",
        "src/a.txt"
    );
    let stored = world.task("t1")["candidate"]["files"][0]["sha256"].take();
    assert_eq!(
        world
            .hcx(&["artifact", "get", stored.as_str().unwrap()])
            .ok(),
        "later"
    );
}

#[test]
fn a_coordinator_answers_for_its_childrens_files() {
    let world = World::new();
    let (sol, terra) = (world.mission(&[("a", json!({}))]), world.agent("terra"));
    terra.ok("task_claim", id("t1"));
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("b", "luna", json!({ "writes": ["src"] }))] }),
    );
    world.write("stray.txt", "a");
    world.agent("luna").produce("t2", &["stray.txt"]);
    assert_has!(
        terra.ok("result_verify", approval("t2")),
        "outside its writes: stray.txt"
    );
    terra.ok("result_submit_candidate", result("t1", &[]));
    sol.ok("result_check", id("t1"));
    world.write("stray.txt", "b");
    sol.refused("result_verify", approval("t1"), "stale_evidence");
}

#[test]
fn a_check_that_cannot_start_spends_no_attempt_and_doctor_finds_it() {
    for (check, cause) in [
        ("{ run = ['no-such-program'] }", "no-such-program"),
        (
            "{ run = ['true'], cwd = 'no-such-folder' }",
            "no-such-folder",
        ),
    ] {
        let world = World::with(&format!("tasks.max_attempts = 1\nchecks.test = {check}"));
        let sol = world.mission(&[("a", json!({}))]);
        world.agent("worker").produce("t1", &[]);
        let refusal = sol.refused("result_verify", approval("t1"), "check_failed");
        assert_has!(refusal, cause, "hcx doctor");
        assert!(!refusal.to_string().contains("--exempt"), "{refusal}");
        assert_eq!(
            sol.ok("result_verify", rejection("t1", "It failed"))["state"],
            "ready"
        );
        assert_has!(world.hcx(&["doctor"]).failed(), "test cannot start", cause);
    }
}

#[test]
fn only_the_users_cwd_and_env_reach_an_exempt_check() {
    let run = json!(["sh", "-c", "echo \"${PWD##*/} [$MODE]\""]);
    let check = format!("checks.test = {{ run = {run}, cwd = 'web', env = {{ MODE = 'ci' }} }}");
    for (users, projects, printed) in [
        (&check[..], "", "web [ci]\n"),
        ("", &check[..], "project []\n"),
    ] {
        let world = World::with(projects);
        world.write("web/index", "");
        world.configure(&format!("sandbox.exempt = [{run}]\n{users}"));
        let reply = world.json(&["check"]);
        assert_eq!(reply["checks"][0]["output"], printed);
        world.mission(&[("a", json!({}))]);
        for warnings in [
            &reply["warnings"],
            &world.finish("t1", "worker")["warnings"],
        ] {
            assert_eq!(
                warnings.to_string().contains("are left out"),
                users.is_empty(),
                "{warnings}"
            );
        }
    }
}

#[test]
fn a_checks_settings_that_cannot_be_meant_are_refused() {
    for (field, named) in [
        ("cwd = '../elsewhere'", "line 1"),
        ("cwd = '/etc'", "line 1"),
        ("env = { 'A=B' = 'x' }", "checks.test.env"),
        ("env = { '-i' = 'x' }", "checks.test.env"),
        ("protects = ['']", "checks.test.protects"),
    ] {
        let world = World::with(&format!("checks.test = {{ run = ['true'], {field} }}"));
        assert_has!(world.refused(&["check"], "invalid_argument"), named);
    }
}

#[test]
fn the_check_command_runs_what_a_mission_would() {
    let world = World::new();
    world.refused(&["check"], "not_found");
    world.configure(
        "sandbox.exempt = [['true'], ['ls', 'missing']]
        checks.quick.run = ['true']
        checks.slow = { run = ['ls', 'missing'], optional = true }",
    );
    assert_eq!(
        world.json(&["check"])["checks"].as_array().unwrap().len(),
        1
    );
    assert_has!(
        world.hcx(&["check", "slow"]).failed(),
        "FAILED slow",
        "No such file"
    );
    assert_has!(world.hcx(&["check", "quik"]).failed(), "quick");
}
