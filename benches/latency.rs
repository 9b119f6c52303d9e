//! How long one call takes.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::rig::tools;
use crate::support::*;
use crate::{milliseconds, quantile, race, report, timed};

const ROUNDS: usize = 400;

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
    let [new, large, plain, peer] = [(); 4].map(|()| World::new());
    let (in_new, in_large, outside) = (leaf(&new), leaf(&large), Thread::root(&plain, "plain"));
    enlarge(&large, &in_large);
    // So that both snapshots list as many tasks.
    new.copy_task(1, 20);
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
    let [
        base,
        hcom,
        hook,
        hook_large,
        idle,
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
            &|round| governed(&new, &in_new, round),
            &|round| governed(&large, &in_large, round),
            &|round| timed(plain.hcx_command(&["hook"]), &shell_call(&outside, round)).0,
            &|_| read(&new, "task_get", r#"{"task_id":"t3"}"#),
            &|_| read(&large, "task_get", r#"{"task_id":"t3"}"#),
            &|_| read(&new, "recovery_snapshot", "{}"),
            &|_| read(&large, "recovery_snapshot", "{}"),
            &|_| {
                let started = Instant::now();
                let mut mcp = Mcp::connect(&plain, &[]);
                assert!(mcp.request("tools/list", json!({}))["tools"].is_array());
                milliseconds(started)
            },
        ],
    );
    for world in [&new, &large] {
        assert!(
            world.json(&["usage"])["total"]["tokens"].as_u64() > Some(1_000 * ROUNDS as u64),
            "the hooks did not meter"
        );
    }

    let times = |time: f64| format!("{:.1}× ({time:.2} ms)", time / base);
    report("`/bin/true`", times(base), None);
    report("hcom 0.7.31, idle", times(hcom), None);
    report(
        "PreToolUse in a mission",
        times(hook),
        Some(("≤ 7×, and under hcom", hook <= 7.0 * base && hook < hcom)),
    );
    report(
        "PreToolUse out of a mission",
        times(idle),
        Some(("≤ 4×", idle <= 4.0 * base)),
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

    let mut mcp = Mcp::connect(&new, &[]);
    let resident = |mcp: &Mcp| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", mcp.child.id())).unwrap();
        status
            .split("VmRSS:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    };
    mcp.request("tools/list", json!({}));
    let idle = resident(&mcp);
    assert_eq!(
        mcp.call("mission_create", json!({ "objective": "x" }), json!({}))["state"],
        "active"
    );
    report(
        "`hcx mcp`, resident when idle",
        format!("{idle:.1} MiB; {:.1} after a governed call", resident(&mcp)),
        Some(("≤ 15 MiB", idle <= 15.0)),
    );
}

/// Twelve words out of 30,000, as uneven as a language's. Each is its own stem.
fn words(seed: usize) -> std::collections::BTreeSet<String> {
    use std::hash::BuildHasher;
    let dice = |index| {
        std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one((seed, index))
    };
    (0..12)
        .map(|index| {
            format!(
                "w{}",
                30_000f64.powf(dice(index) as f64 / u64::MAX as f64) as u32
            )
        })
        .collect()
}

pub fn recall() {
    let world = World::new();
    world
        .operator()
        .ok("remember_memory", json!({ "text": "The first" }));
    let mut ledger = world.ledger();
    let filling = ledger.transaction().unwrap();
    for id in 2..=100_000 {
        let (words, run) = (
            Vec::from_iter(words(id)),
            |sql, values: &[&dyn rusqlite::ToSql]| {
                filling
                    .prepare_cached(sql)
                    .unwrap()
                    .execute(values)
                    .unwrap()
            },
        );
        let sql = "INSERT INTO memories SELECT ?1, scope, ?1, state, ?1, ?2, ?3, json_set(doc, '$.id', 'k' || ?1, '$.text', ?2) FROM memories WHERE entry = 1";
        run(
            sql,
            &[&(id as i64), &words.join(" "), &(words.len() as f64)],
        );
        run(
            "INSERT INTO memory_index (rowid, terms) VALUES (?, '1_' || ?)",
            &[&(id as i64), &words.join(" 1_")],
        );
        for word in words.iter().chain([&String::new()]) {
            run(
                "INSERT INTO memory_terms VALUES (1, ?, 1) ON CONFLICT DO UPDATE SET memories = memories + 1",
                &[word],
            );
        }
    }
    filling.commit().unwrap();
    drop(ledger);

    let found = std::cell::Cell::new(0);
    let [time] = race(
        190,
        [&|round| {
            let (wanted, thread) = (
                2 + round * 499,
                Thread::root(&world, &format!("thread{round}")),
            );
            let prompt = format!(
                "Please look at how we handle {}, and tell me what you find.",
                Vec::from_iter(words(wanted))[2..].join(" ")
            );
            let (time, said) = timed(
                world.hcx_command(&["hook"]),
                &thread
                    .payload("UserPromptSubmit", json!({ "prompt": prompt }))
                    .to_string(),
            );
            found.set(found.get() + u32::from(said.contains(&format!("k{wanted}@1"))));
            time
        }],
    );
    report(
        "A prompt's hook, over 100,000 memories",
        format!("{time:.1} ms; it recalled {} of 200", found.get()),
        Some(("< 20 ms", time < 20.0)),
    );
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
