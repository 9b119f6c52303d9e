//! A policy leaves a request to the person.

use super::*;
use crate::team::team;

const ASKS: &str =
    "[[rules]]\npaths = ['migrations/**']\ncommands = ['make deploy']\nverdict = 'ask'\n";

#[track_caller]
fn only_request(world: &World) -> String {
    let items = world.inbox();
    assert_eq!(
        (items.len(), &items[0]["kind"]),
        (1, &json!("approval")),
        "{items:#?}"
    );
    items[0]["id"].as_str().unwrap().into()
}

#[test]
fn an_approval_lets_that_one_request_through_once() {
    let world = World::with(ASKS);
    let root = Thread::root(&world, "root");
    for _ in 0..3 {
        assert_denied!(
            patch(&root, "migrations/2.sql", "DROP TABLE a"),
            "user's approval"
        );
    }
    let id = only_request(&world);
    assert_eq!(
        world.inbox()[0]["text"],
        patch_text("migrations/2.sql", "DROP TABLE a")
    );

    assert_eq!(
        root.call_unhooked("inbox_settle", json!({ "id": id, "verb": "approve" }))["error"]["code"],
        "not_found"
    );
    for variable in ["CODEX_THREAD_ID", "HCX_AGENT"] {
        assert_has!(
            Ran::of(
                world.hcx_command(&["approve", &id]).env(variable, "root"),
                b""
            )
            .failed(),
            "Only the operator"
        );
    }
    world.hcx(&["approve", &id]).ok();
    assert_eq!(world.inbox(), [] as [Value; 0]);

    assert!(is_denied(&patch(&root, "migrations/2.sql", "DROP TABLE b")));
    assert!(is_denied(&patch(
        &Thread::root(&world, "other"),
        "migrations/2.sql",
        "DROP TABLE a"
    )));
    assert!(!is_denied(&patch(
        &root,
        "migrations/2.sql",
        "DROP TABLE a"
    )));
    assert!(is_denied(&patch(&root, "migrations/2.sql", "DROP TABLE a")));
    assert_eq!(world.inbox().len(), 3);
    world.refused(&["reject", &id, "Too late"], "invalid_state");

    let granted = world
        .events()
        .into_iter()
        .find(|event| event["kind"] == "approval_granted")
        .unwrap();
    assert_eq!(
        (&granted["actor"], &granted["data"]["approval"]),
        (&json!("operator"), &json!(id))
    );
    assert_eq!(
        (world.count("approval_asked"), world.count("approval_used")),
        (4, 1)
    );
}

#[test]
fn a_rejection_gives_the_agent_the_reason_and_asks_nobody_again() {
    let world = World::with(ASKS);
    let root = Thread::root(&world, "root");
    run(&root, "make deploy");
    world
        .hcx(&["reject", &only_request(&world), "Not on a Friday"])
        .ok();
    assert_has!(
        root.shell()["additionalContext"].to_string(),
        "rejected",
        "Not on a Friday"
    );
    assert_denied!(run(&root, "make deploy"), "Not on a Friday");
    assert_eq!(world.inbox(), [] as [Value; 0]);
}

#[test]
fn a_denial_by_another_rule_cannot_be_approved() {
    let world = World::with(&format!("{ASKS}{NO_PUSH}"));
    assert_denied!(
        run(&Thread::root(&world, "root"), "make deploy && git push"),
        "Leave pushing"
    );
    assert_eq!(world.inbox(), [] as [Value; 0]);
}

#[test]
fn an_agent_that_rewords_its_request_cannot_bury_the_inbox() {
    let world = World::with(ASKS);
    let root = Thread::root(&world, "root");
    for number in 0..20 {
        run(&root, &format!("make deploy N={number}"));
    }
    assert_denied!(run(&root, "make deploy"), "Too many");
    assert_eq!(world.inbox().len(), 20);
}

#[test]
fn two_deliveries_of_an_approved_call_and_its_inner_patch_all_pass() {
    let world = World::with(ASKS);
    let root = Thread::root(&world, "root");
    let text = patch_text("migrations/2.sql", "x");
    let command = format!("apply_patch <<'END'\n{text}\nEND");
    let deliver = |fields: Value| root.hook("PreToolUse", fields)["hookSpecificOutput"].take();
    run(&root, &command);
    world.hcx(&["approve", &only_request(&world)]).ok();

    let outer = json!({ "tool_name": "Bash", "tool_input": { "command": command }, "tool_use_id": "outer" });
    let inner = json!({ "tool_name": "apply_patch", "tool_input": { "command": text }, "tool_use_id": "inner", "parent_tool_use_id": "outer" });
    for fields in [outer.clone(), outer, inner] {
        assert!(!is_denied(&deliver(fields)));
    }
    assert_eq!(world.inbox(), [] as [Value; 0]);
}

#[test]
fn unattended_the_task_is_blocked_and_its_next_worker_has_the_answer() {
    let world = World::with(ASKS);
    let root = Thread::director(&world, json!({}), &[("api", json!({}))]);
    let worker = root.spawn("t1");
    assert_denied!(run(&worker, "make deploy"), "Your task is blocked");
    assert_eq!(world.task("t1")["state"], "blocked");
    assert_eq!((worker.stop(false), root.stop(false)), (None, None));
    root.hook("SessionEnd", json!({}));

    world
        .hcx(&["approve", &only_request(&world), "--for-task"])
        .ok();
    root.hook("SessionStart", json!({ "source": "resume" }));
    let next = root.spawn("t1");
    assert_has!(next.brief, "approved", "make deploy");
    for _ in 0..2 {
        assert!(!is_denied(&run(&next, "make deploy")));
    }
    assert!(is_denied(&run(&root, "make deploy")));
}

#[test]
fn review_asks_about_every_version_of_a_file_but_the_approved_one() {
    for (shell_edits_before, shell_edits_after) in [(false, false), (true, false), (false, true)] {
        let world = World::with(ASKS);
        let root = Thread::director(&world, json!({}), &[("api", json!({}))]);
        let worker = root.spawn("t1");
        if shell_edits_before {
            world.write("migrations/2.sql", "unseen");
        }
        patch(&worker, "migrations/2.sql", "seen");
        world.hcx(&["approve", &only_request(&world)]).ok();
        // This call is held back to deliver the answer.
        worker.shell();
        assert!(!is_denied(&patch(&worker, "migrations/2.sql", "seen")));
        world.sh("mkdir -p migrations; echo seen >> migrations/2.sql");
        worker.shell();
        if shell_edits_after {
            world.sh("echo unseen >> migrations/2.sql");
        }
        worker.ok("result_submit_candidate", result("t1", &[]));

        if shell_edits_before || shell_edits_after {
            let refusal = root.call("result_verify", approval("t1"))["error"].take();
            assert_eq!(refusal["approval"], only_request(&world));
            assert_eq!(root.stop(false), None);
            world.hcx(&["approve", &only_request(&world)]).ok();
        }
        assert_eq!(
            root.ok("result_verify", approval("t1"))["state"],
            "committed"
        );
        root.ok("mission_close", json!({ "outcome": "completed" }));
    }
}

#[test]
fn an_approval_at_review_does_not_cover_a_later_edit() {
    let world = World::with(ASKS);
    let root = Thread::director(&world, json!({}), &[("api", json!({}))]);
    let worker = root.spawn("t1");
    world.write("migrations/2.sql", "seen");
    worker.ok("result_submit_candidate", result("t1", &[]));
    root.call("result_verify", approval("t1"));
    let first = only_request(&world);
    world.hcx(&["approve", &first]).ok();

    world.write("migrations/2.sql", "unseen");
    root.call("result_verify", approval("t1"));
    assert_ne!(only_request(&world), first);
    world
        .hcx(&["reject", &only_request(&world), "Keep that table"])
        .ok();
    assert_has!(
        root.call("result_verify", approval("t1"))["error"].to_string(),
        "Keep that table"
    );
    assert_eq!(world.inbox(), [] as [Value; 0]);
}

#[test]
fn the_directors_own_change_is_asked_about_at_the_close() {
    let world = World::with(ASKS);
    let root = Thread::director(&world, json!({}), &[("api", json!({}))]);
    root.spawn("t1")
        .ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_verify", approval("t1"));
    world.write("migrations/2.sql", "x");
    let close = || root.call("mission_close", json!({ "outcome": "completed" }));
    assert_eq!(close()["error"]["code"], "policy_denied");
    world.hcx(&["approve", &only_request(&world)]).ok();
    assert_eq!(close()["state"], "completed");
}

#[test]
fn a_component_can_ask_at_the_spawn_and_review_gates() {
    let world = World::new();
    world
        .hcx(&["policy", "add", fixture("asker.wasm").to_str().unwrap()])
        .ok();
    let root = Thread::director(&world, json!({}), &[]);
    let approve = || world.hcx(&["approve", &only_request(&world)]).ok();

    let tasks = json!({ "tasks": [spec("api", "terra", json!({}))] });
    assert_eq!(
        root.call("task_allocate", tasks.clone())["error"]["policy"],
        "asker"
    );
    assert_has!(approve(), "allocate the task api");
    root.ok("task_allocate", tasks);

    assert_denied!(
        root.tool(
            "collaborationspawn_agent",
            json!({ "task_name": "t1", "message": "x" })
        ),
        "user's approval"
    );
    assert_has!(approve(), "start an agent on t1");
    root.spawn("t1")
        .ok("result_submit_candidate", result("t1", &[]));

    // One answer covers the check, the verification and the commit.
    root.call("result_verify", approval("t1"));
    assert_has!(approve(), "pass the result of t1");
    assert_eq!(
        root.ok("result_verify", approval("t1"))["state"],
        "committed"
    );
}

#[test]
fn in_a_team_the_servers_request_needs_an_operators_token() {
    let (home, server, first, _) = team(ASKS);
    let root = Thread::root(&first, "root");
    run(&root, "make deploy");
    let id = only_request(&first);
    first.refused(&["approve", &id], "forbidden");
    server
        .admit(&home, World::new(), &["lead", "--access", "operator"])
        .hcx(&["approve", &id])
        .ok();
    assert!(!is_denied(&run(&root, "make deploy")));
    let granted = first
        .events()
        .into_iter()
        .find(|event| event["kind"] == "approval_granted")
        .unwrap();
    assert_eq!(granted["data"]["token"], "lead");

    // The user's own rule is theirs to lift.
    first.write(
        ".codex/hcx.toml",
        "[[rules]]\ncommands = ['make clean']\nverdict = 'ask'",
    );
    run(&root, "make clean");
    first.hcx(&["approve", &only_request(&first)]).ok();
    assert!(!is_denied(&run(&root, "make clean")));
}

#[test]
fn an_approval_does_not_cover_the_same_command_in_another_folder() {
    let world = World::with(ASKS);
    world.write("live/Makefile", "");
    let root = Thread::root(&world, "root");
    run(&root, "make deploy");
    world.hcx(&["approve", &only_request(&world)]).ok();
    let elsewhere = json!({ "tool_name": "Bash", "tool_input": { "command": "make deploy" }, "cwd": world.project.join("live") });
    assert!(is_denied(
        &root.hook("PreToolUse", elsewhere)["hookSpecificOutput"]
    ));
    assert_has!(
        world.inbox()[0]["title"].to_string(),
        "make deploy",
        "/live"
    );
}
