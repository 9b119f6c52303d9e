//! `hcx mcp`, and the tool reference that is generated from it.

use crate::assert_has;
use crate::support::*;

#[test]
fn the_handshake_needs_no_home_and_the_list_is_small() {
    let mut world = World::new();
    world.set("HCX_HOME", "/dev/null/hcx");
    let mut mcp = Mcp::connect(&world, &[]);
    let listed = mcp.request("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap();
    assert!(
        listed.to_string().len() <= 26_000,
        "{} bytes",
        listed.to_string().len()
    );
    let lacking = |hints: &[(&str, bool)]| {
        let lacks = |tool: &&Value| {
            hints
                .iter()
                .all(|&(hint, value)| tool["annotations"][hint] != value)
        };
        Vec::from_iter(
            tools
                .iter()
                .filter(lacks)
                .map(|tool| tool["name"].as_str().unwrap()),
        )
    };
    assert_eq!(
        lacking(&[("readOnlyHint", true), ("destructiveHint", false)]),
        ["agent_start", "agent_stop"]
    );
    assert_eq!(
        lacking(&[("idempotentHint", true)]),
        ["agent_start", "message_send", "message_poll"]
    );
    assert_eq!(
        mcp.call("task_get", id("t1"), json!({}))["error"]["code"],
        "storage_error"
    );
    drop(mcp.child.stdin.take());
    assert!(mcp.child.wait().unwrap().success());
}

#[test]
fn a_toolset_that_is_off_takes_its_tools_with_it() {
    let world = World::with("toolsets = { bus = false, memory = false }");
    let listed = Mcp::connect(&world, &[]).request("tools/list", json!({}));
    assert!(
        listed.to_string().len() <= 14_000,
        "{} bytes",
        listed.to_string().len()
    );
    assert_eq!(listed["tools"].as_array().unwrap().len(), 26);
    assert_has!(
        world
            .agent("a")
            .refused("agent_list", json!({}), "forbidden"),
        "bus toolset is switched off"
    );

    world.write(".codex/hcx.toml", "toolsets.ledger = false");
    assert!(
        !Mcp::connect(&world, &[])
            .request("tools/list", json!({}))
            .to_string()
            .contains("mission_create")
    );
    world
        .agent("a")
        .refused("mission_create", json!({ "objective": "x" }), "forbidden");
    // A project cannot switch off what the user has set limits on.
    world.write(world.home.join("config.toml"), "budget.ceiling.tokens = 5");
    world
        .agent("a")
        .ok("mission_create", json!({ "objective": "x" }));
}

#[test]
fn the_caller_is_the_thread_that_codex_names() {
    let world = World::new();
    let mut mcp = Mcp::connect(&world, &["--as", "ignored"]);
    let thread = |id: &str, parent: Option<&str>| json!({ "threadId": id, "x-codex-turn-metadata": { "session_id": "root", "parent_thread_id": parent, "model": "gpt-5.6-sol" } });
    let (root, child) = (thread("root", None), thread("child", Some("root")));
    let mut code = |tool: &str, arguments: Value, meta: &Value| {
        let error = mcp.call(tool, arguments, meta.clone())["error"].take();
        error["rule"]
            .as_str()
            .or(error["code"].as_str())
            .unwrap_or("ok")
            .to_owned()
    };
    let tasks = json!({ "tasks": [spec("a", "terra", json!({})), spec("b", "terra", json!({}))] });
    for (tool, arguments, meta, expected) in [
        (
            "mission_create",
            json!({ "objective": "x" }),
            &child,
            "forbidden",
        ),
        ("mission_create", json!({ "objective": "x" }), &root, "ok"),
        (
            "mission_create",
            json!({ "objective": "y" }),
            &root,
            "conflict",
        ),
        ("task_allocate", tasks.clone(), &child, "forbidden"),
        ("task_allocate", tasks, &root, "ok"),
        (
            "task_claim",
            json!({ "task_id": "t1", "agent": "root" }),
            &child,
            "invalid_argument",
        ),
        ("task_claim", id("t1"), &child, "ok"),
        ("task_claim", id("t1"), &child, "ok"),
        ("result_submit_candidate", result("t1", &[]), &child, "ok"),
        ("task_claim", id("t2"), &child, "forbidden"),
        (
            "result_verify",
            approval("t1"),
            &thread("helper", Some("child")),
            "spawned_by_producer",
        ),
        (
            "result_verify",
            approval("t1"),
            &thread("sibling", Some("root")),
            "unrelated",
        ),
        ("result_check", id("t1"), &root, "ok"),
        (
            "task_claim",
            id("t1"),
            &thread("grandchild", Some("unseen")),
            "unknown_lineage",
        ),
        ("status", json!({}), &root, "not_found"),
    ] {
        assert_eq!(code(tool, arguments, meta), expected, "{tool} by {meta}");
    }
    assert_has!(
        world.task("t1"),
        r#""producer":"codex:child""#,
        r#""actual_model":"gpt-5.6-sol""#
    );
    // In its shell, a thread cannot pass for someone else either.
    let mut command = world.hcx_command(&[
        "call",
        "result_verify",
        &approval("t1").to_string(),
        "--as",
        "other",
    ]);
    assert_has!(
        Ran::of(command.env("CODEX_THREAD_ID", "child"), b"").failed(),
        "self_review"
    );
}

#[test]
fn a_running_server_follows_the_projects_settings_and_its_scope() {
    let world = World::new();
    world
        .hcx(&["memory", "add", "The first scope has a zebra"])
        .ok();
    let mut mcp = Mcp::connect(&world, &[]);
    let mut search = || {
        let reply = mcp.call("search_memory", json!({ "query": "zebra" }), json!({}));
        // What a call has loaded is kept only once the files have stood still for a moment.
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert_eq!(
            mcp.call("search_memory", json!({ "query": "zebra" }), json!({})),
            reply
        );
        reply
    };
    assert_has!(search(), "has a zebra");
    world.write(".codex/hcx.toml", "toolsets.memory = false");
    assert_has!(search(), "switched off");
    world.write(".codex/hcx.toml", "");
    assert_has!(search(), "has a zebra");
    world.write(".git/hcx/scope", "another");
    assert_eq!(search()["results"], json!([]));
}

#[test]
fn other_clients_are_declared_or_get_a_name_each() {
    let world = World::new();
    world.mission(&[("a", json!({})), ("b", json!({})), ("c", json!({}))]);
    let claim = |task, arguments| {
        Mcp::connect(&world, arguments).call("task_claim", id(task), json!({}))["holder"].take()
    };
    assert_eq!(claim("t1", &["--as", "named"]), "named");
    assert_ne!(claim("t2", &[]), claim("t3", &[]));
}
