//! No input, and no amount of history, makes hcx's work or memory grow without bound.

use crate::assert_has;
use crate::support::*;

fn with_capped_memory(world: &World, line: &str, stdin: &str) -> Ran {
    Ran::of(
        world
            .command("sh")
            .args(["-c", &format!("ulimit -d 400000; {line}")]),
        stdin.as_bytes(),
    )
}

#[test]
fn a_flood_of_tiny_values_is_refused_before_it_is_built() {
    let home = World::new();
    let server = Served::start(&home, &["serve"]);
    let client = server.admit(&home, World::new(), &["reader", "--access", "read-only"]);
    client.hcx(&["status"]).ok();
    let before = peak_memory(server.child.id());
    let arguments = format!(r#"{{"task_id":[{}0]}}"#, "0,".repeat(2_500_000));
    let caller = r#""scope":"app","caller":{"id":"operator","thread_info":{}},"answers":{}"#;
    let headers = [
        (
            "authorization",
            &*format!("Bearer {}", client.env["HCX_TOKEN"]),
        ),
        ("x-hcx-scope", "app"),
    ];
    for (route, body) in [
        (
            "rpc/v3",
            format!(
                r#"{{{caller},"body":{{"tool":{{"name":"task_get","unabridged":false,"arguments":{arguments}}}}}}}"#
            ),
        ),
        (
            "mcp",
            format!(
                r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"task_get","arguments":{arguments}}}}}"#
            ),
        ),
    ] {
        assert_eq!(
            http(&format!("{}/{route}", server.url), &headers, Some(&body)).0,
            413,
            "{route}"
        );
    }
    let grown = peak_memory(server.child.id()) - before;
    assert!(grown < 10 * arguments.len(), "{grown} bytes");

    let called = with_capped_memory(&home, "hcx call task_get -", &arguments);
    assert_eq!(called.json()["error"]["code"], "too_large");
    home.write(
        ".codex/hcx.toml",
        format!("a = [{}0]", "0,".repeat(2_500_000)),
    );
    assert_has!(
        with_capped_memory(&home, "hcx status", "").failed(),
        "hcx.toml holds over"
    );
}

#[test]
fn a_device_or_a_pipe_in_place_of_a_file_is_not_read_to_its_end() {
    let plant = [
        "echo \"policies.x.path = '/dev/zero'\" > .codex/hcx.toml",
        "ln -s /dev/zero .codex/hcx.toml",
        "mkfifo .codex/hcx.toml",
    ];
    for command in plant {
        let world = World::new();
        let payload =
            Thread::root(&world, "root").payload("PreToolUse", json!({ "tool_name": "Bash" }));
        let line =
            format!("mkdir .codex && {command} && exec timeout 5 /usr/bin/time -f %M hcx hook");
        let ran = Ran::of(
            world.command("sh").args(["-c", &line]),
            payload.to_string().as_bytes(),
        );
        let peak_kib: usize = ran
            .stderr
            .lines()
            .last()
            .and_then(|it| it.parse().ok())
            .unwrap_or(usize::MAX);
        assert!(
            ran.code == Some(0) && peak_kib < 150_000,
            "{command}: {ran:?}"
        );
    }
}

#[test]
fn the_mcp_server_answers_what_it_cannot_read_and_takes_what_the_docs_promise() {
    let world = World::new();
    let mut mcp = Mcp::connect(&world, &[]);
    for (value, id) in unreadable_json().iter().zip(10..) {
        let params = format!(r#"{{"name":"task_get","arguments":{{"task_id":{value}}}}}"#);
        mcp.send(format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":{id}}}"#
        ));
        mcp.send(json!({ "jsonrpc": "2.0", "method": "ping", "id": 1 }));
        let refusal = mcp.receive();
        assert_eq!(
            (&refusal["id"], &refusal["error"]["code"]),
            (&json!(id), &json!(-32600)),
            "{value:.20}"
        );
        assert_eq!(mcp.receive()["id"], 1);
    }
    let stored = mcp.call(
        "artifact_put",
        json!({ "base64": "AAAA".repeat(5_000_000) }),
        json!({}),
    );
    assert_eq!(stored["size"], 15_000_000);
}

#[test]
fn a_budget_warning_is_stored_once() {
    for mode in ["enforce", "monitor"] {
        let world = World::with(&format!("policies.budget.mode = '{mode}'"));
        let root = Thread::director(&world, json!({ "budget": { "tokens": 1_000 } }), &[]);
        root.spend(800);
        let before = world.rows("decisions");
        assert_eq!(root.try_shell(5).0, 5);
        assert_eq!(world.rows("decisions"), before + 1, "{mode}");
    }
}

#[test]
fn allocating_reads_no_earlier_task_of_a_large_mission() {
    let world = World::with("policies.spawn.settings.max_children = 1000");
    let sol = world.agent("sol");
    sol.ok(
        "mission_create",
        json!({ "objective": "x", "budget": { "tokens": 3_015 } }),
    );
    let tasks = |names: std::ops::Range<u32>| {
        let task = |n| {
            spec(
                &format!("part{n}"),
                "terra",
                json!({ "budget": { "tokens": 10 } }),
            )
        };
        json!({ "tasks": Vec::from_iter(names.map(task)) })
    };
    (0..3).for_each(|batch| _ = sol.ok("task_allocate", tasks(batch * 100..batch * 100 + 100)));
    world
        .ledger()
        .execute_batch("UPDATE tasks SET doc = 'unreadable' WHERE id < 100")
        .unwrap();
    sol.ok("task_allocate", tasks(300..301));
    assert_has!(
        sol.refused("task_allocate", tasks(301..302), "remaining"),
        "m1 has 5 left"
    );
}

#[test]
fn a_list_has_a_cap_whatever_limit_is_asked_for() {
    let world = World::new();
    world.mission(&[]);
    let sql = "WITH RECURSIVE copy (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < 10100)
               INSERT INTO events SELECT scope, seq + n, at, mission, task, actor, kind, data, hash FROM copy, events";
    world.ledger().execute_batch(sql).unwrap();
    let list = |command: &[&str]| world.json(&[command, &["-n", "4000000000"]].concat());
    assert_eq!(list(&["log"])["events"].as_array().unwrap().len(), 10_000);
    for command in [
        &["log"][..],
        &["policy", "log"],
        &["mission", "list"],
        &["memory", "list"],
    ] {
        assert_has!(list(command)["warnings"], "at most 10000 rows");
    }
}

#[test]
fn gc_removes_old_decisions_and_mail_that_nobody_waits_for() {
    let world = World::new();
    world
        .mission(&[("a", json!({}))])
        .ok("mission_close", json!({ "outcome": "cancelled" }));
    let of_closed_mission = world.rows("decisions");
    world.mission(&[]);
    world.bus("register --agent b", &[]);
    for kind in ["task", "task", "message"] {
        world.bus("send --from a --to b --text hello --type", &[kind]);
    }
    world.bus("poll --agent b --claim", &[]);
    world.bus("reply --from b --message b1 --text done", &[]);
    world.bus("poll --agent a --claim", &[]);
    world.bus("send --from a --to b --text unread", &[]);
    world.bus("send --from b --to a --text newest", &[]);
    world.bus("poll --agent a --claim", &[]);
    let removed =
        || ["decisions", "messages"].map(|kind| world.json(&["gc", "--dry-run"])[kind].take());
    assert_eq!(removed(), [0, 0]);

    let age = "UPDATE decisions SET at = 0; UPDATE messages SET sent_at = 0 WHERE id != 4";
    world.ledger().execute_batch(age).unwrap();
    assert_eq!(
        removed(),
        [of_closed_mission, 1],
        "a task stays for as long as its reply does"
    );
    world
        .ledger()
        .execute_batch("UPDATE messages SET sent_at = 0")
        .unwrap();
    assert_eq!(world.json(&["gc"])["messages"], 3);
    assert_eq!((world.rows("decisions"), world.rows("messages")), (1, 3));
    assert_eq!(
        world.bus("send --from a --to b --text next", &[])["message_id"],
        "b7"
    );
}
