//! How long one call takes.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::claude::ClaudeThread;
use crate::support::rig::tools;
use crate::support::*;
use crate::{milliseconds, quantile, race, report, timed};

const ROUNDS: usize = 400;
/// A limit on the session and one rule, neither of which the benchmark's calls meet.
pub const GOVERNED: &str =
    "budget.session.tokens = 900_000_000\n[[rules]]\ncommands = ['git push']";

pub fn shell_call(thread: &Thread, round: usize) -> String {
    let call = json!({ "tool_name": "Bash", "tool_input": { "command": "cargo test" }, "tool_use_id": format!("round-{round}") });
    thread.payload("PreToolUse", call).to_string()
}

/// A Luna on t3, under a Terra on t2, with a budget at each level. t1 is committed.
pub fn leaf(world: &World) -> Thread<'_> {
    let budget = |tokens: u64| json!({ "budget": { "tokens": tokens }, "writes": ["src"] });
    let root = Thread::director(
        world,
        json!({ "budget": { "tokens": 900_000_000 } }),
        &[("done", json!({})), ("api", budget(500_000_000))],
    );
    root.spawn("t1")
        .ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_verify", approval("t1"));
    let terra = root.spawn("t2");
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("leaf", "luna", budget(100_000_000))] }),
    );
    terra.spawn("t3")
}

/// Fills the leaf's own mission and transcript.
fn enlarge(world: &World, leaf: &Thread) {
    world.copy_task(1, 100_000);
    let sql = "WITH RECURSIVE copy (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < 1000000)
               INSERT INTO events SELECT scope, head_seq + n, at, mission, task, actor, kind, data, hash
               FROM copy, events, scopes WHERE seq = head_seq AND scope = id;
               UPDATE scopes SET head_seq = head_seq + 1000000";
    world.ledger().execute_batch(sql).unwrap();
    (0..2_000).for_each(|_| leaf.record("response_item", json!({ "output": "x".repeat(100_000) })));
    leaf.shell();
    Ran::of(&mut world.command("sync"), b"").ok();
}

pub fn hooks_and_reads() {
    let [new, large, alone, with_model] = [(); 4].map(|()| World::with(GOVERNED));
    let [plain, plain_alone, peer, unused] = [(); 4].map(|()| World::new());
    with_model
        .hcx(&["memory", "add", "Timestamps are stored in UTC."])
        .ok();
    with_model.install_model();
    let with_presets = World::with(&format!(
        "presets = ['irreversible', 'secrets', 'git']\n{GOVERNED}"
    ));
    let (in_presets, _presets) = (leaf(&with_presets), Mcp::resident(&with_presets));
    let (in_alone, in_with_model) = (leaf(&alone), leaf(&with_model));
    let mut with_claude = World::with(GOVERNED);
    with_claude.set("HCX_HOST", "claude");
    with_claude.set(
        "CLAUDE_PROJECT_DIR",
        with_claude.project.display().to_string(),
    );
    let (in_claude, _claude) = (
        ClaudeThread::leaf(&with_claude),
        Mcp::resident(&with_claude),
    );
    let outside_alone = Thread::root(&plain_alone, "plain");
    let (in_new, in_large, outside) = (leaf(&new), leaf(&large), Thread::root(&plain, "plain"));
    enlarge(&large, &in_large);
    // So that both snapshots list as many tasks.
    new.copy_task(1, 20);
    // Codex runs an MCP server beside its hooks. The worlds that are alone show what happens when that is down.
    let [mut resident, _large, _with_model, _plain] =
        [&new, &large, &with_model, &plain].map(Mcp::resident);
    resident.request("tools/list", json!({}));
    let memory_at_start = resident_memory(&resident);
    let idle = |event| {
        timed(
            plain.hcx_command(&["hook"]),
            &outside.payload(event, json!({})).to_string(),
        )
        .0
    };
    let governed = |world: &World, thread: &Thread, round| {
        thread.spend(1_000);
        timed(world.hcx_command(&["hook"]), &shell_call(thread, round)).0
    };
    let read =
        |world: &World, tool, arguments| timed(world.hcx_command(&["call", tool, arguments]), "").0;
    let hcom = |round| {
        let mut command = peer.command(tools().join("hcom/bin/hcom"));
        command
            .arg("codex-pretooluse")
            .env("HCOM_DIR", peer.user.join("hcom"));
        timed(command, &shell_call(&outside, round)).0
    };
    let dcg = |round| {
        timed(
            peer.command(tools().join("dcg/bin/dcg")),
            &shell_call(&outside, round),
        )
        .0
    };
    let [
        base,
        hcom,
        dcg,
        hook,
        hook_claude,
        hook_presets,
        hook_large,
        hook_alone,
        hook_with_model,
        idle_call,
        idle_request,
        idle_alone,
        get,
        get_large,
        snapshot,
        snapshot_large,
        mcp,
    ] = race(
        ROUNDS,
        [
            &|round| timed(plain.command("/bin/true"), &shell_call(&outside, round)).0,
            &hcom,
            &dcg,
            &|round| governed(&new, &in_new, round),
            &|round| {
                in_claude.spend(1_000);
                timed(
                    with_claude.hcx_command(&["hook"]),
                    &in_claude.payload(
                        "Bash",
                        &json!({ "command": "cargo test" }),
                        &format!("round-{round}"),
                    ),
                )
                .0
            },
            &|round| governed(&with_presets, &in_presets, round),
            &|round| governed(&large, &in_large, round),
            &|round| governed(&alone, &in_alone, round),
            &|round| governed(&with_model, &in_with_model, round),
            &|round| governed(&plain, &outside, round),
            &|_| idle("PreModelRequest"),
            &|round| governed(&plain_alone, &outside_alone, round),
            &|_| read(&new, "task_get", r#"{"task_id":"t3"}"#),
            &|_| read(&large, "task_get", r#"{"task_id":"t3"}"#),
            &|_| read(&new, "recovery_snapshot", "{}"),
            &|_| read(&large, "recovery_snapshot", "{}"),
            &|_| {
                let started = Instant::now();
                let mut mcp = Mcp::connect(&unused, &[]);
                assert!(mcp.request("tools/list", json!({}))["tools"].is_array());
                milliseconds(started)
            },
        ],
    );
    for world in [&new, &large, &alone, &with_model, &with_claude] {
        assert!(
            world.json(&["usage"])["total"]["tokens"].as_u64() > Some(1_000 * ROUNDS as u64),
            "the hooks did not meter"
        );
    }

    let times = |time: f64| format!("{:.1}× ({time:.2} ms)", time / base);
    report("`/bin/true`", times(base), None);
    report("hcom 0.7.31, idle", times(hcom), None);
    report("dcg 0.16.0, with its default packs", times(dcg), None);
    report(
        "PreToolUse in a mission, with a session limit and one rule",
        times(hook),
        None,
    );
    report(
        "The same, in Claude Code",
        times(hook_claude),
        Some(("within 10% of that", hook_claude <= 1.1 * hook)),
    );
    report(
        "The same, with all three presets too",
        format!(
            "{}; {:.2} of the faster peer",
            times(hook_presets),
            hook_presets / hcom.min(dcg)
        ),
        Some(("≤ 0.5 of it", hook_presets <= 0.5 * hcom.min(dcg))),
    );
    report(
        "The same, with an embedding model installed",
        times(hook_with_model),
        Some(("within 5% of that", hook_with_model <= 1.05 * hook)),
    );
    report(
        "The same, with no `hcx mcp` running",
        times(hook_alone),
        Some(("≤ 8.5×", hook_alone <= 8.5 * base)),
    );
    report(
        "PreToolUse in an ordinary session, with history and the loop breaker",
        times(idle_call),
        Some(("≤ the one in a mission", idle_call <= hook)),
    );
    report(
        "The same, with no `hcx mcp` running",
        times(idle_alone),
        None,
    );
    report(
        "PreModelRequest there, with nothing to do",
        times(idle_request),
        Some(("≤ 2.5×", idle_request <= 2.5 * base)),
    );
    for (name, new, large) in [
        ("The governed hook", hook, hook_large),
        ("`task_get`", get, get_large),
        ("`recovery_snapshot`", snapshot, snapshot_large),
    ] {
        report(
            &format!("{name}, large ledger against new"),
            format!("{:.2}× ({large:.2} ms)", large / new),
            Some(("≤ 1.3×", large <= 1.3 * new)),
        );
    }
    report(
        "`hcx mcp`, start to `tools/list`",
        times(mcp),
        Some(("≤ 12×", mcp <= 12.0 * base)),
    );

    assert_eq!(
        resident.call("mission_create", json!({ "objective": "x" }), json!({}))["state"],
        "active"
    );
    let tasks = json!({ "tasks": [spec("api", "terra", json!({}))] });
    assert!(resident.call("task_allocate", tasks, json!({}))["tasks"].is_array());
    let memory = resident_memory(&resident);
    report(
        "`hcx mcp`, its own memory after those hooks and two governed calls",
        format!("{memory:.1} MiB; {memory_at_start:.1} at its start"),
        Some(("≤ 5 MiB", memory <= 5.0)),
    );
}

/// In MiB, without the pages of files, which processes share.
fn resident_memory(mcp: &Mcp) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", mcp.child.id())).unwrap();
    let (_, after) = status.split_once("RssAnon:").unwrap();
    after
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

pub fn wake() {
    let world = World::new();
    world.bus("register --agent waiter", &[]);
    let mut sender = Mcp::connect(&world, &["--as", "sender"]);
    let times = (0..50).map(|_| {
        let mut poll = world.hcx_command(&[
            "bus", "poll", "--agent", "waiter", "--claim", "--wait", "20",
        ]);
        let waiting = poll.stdout(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(60));
        let started = Instant::now();
        sender.call(
            "message_send",
            json!({ "to": "waiter", "text": "hello" }),
            json!({}),
        );
        assert!(Ran::finish(waiting).ok().contains("hello"));
        milliseconds(started)
    });
    let time = quantile(times.collect(), 0.5);
    report(
        "From a send's start until a waiting `poll` has exited",
        format!("{time:.1} ms"),
        Some(("≤ 20 ms", time <= 20.0)),
    );
}
