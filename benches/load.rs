//! Many callers at once, and large inputs.

use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use crate::latency::{leaf, shell_call};
use crate::support::*;
use crate::{milliseconds, quantile, report, timed};

const WRITERS: usize = 16;
const WRITING: Duration = Duration::from_secs(4);

pub fn at_once<T: Send>(count: usize, work: impl Fn(usize, &Barrier) -> T + Sync) -> Vec<T> {
    let (start, work) = (&Barrier::new(count), &work);
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count)
            .map(|index| scope.spawn(move || work(index, start)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

pub fn crowd() {
    const ROUNDS: usize = 20;
    let (world, names) = (
        World::new(),
        Vec::from_iter((1..=64).map(|n| format!("part{n}"))),
    );
    let root = Thread::director(&world, json!({}), &[]);
    for batch in names.chunks(16) {
        root.ok(
            "task_allocate",
            json!({ "tasks": Vec::from_iter(batch.iter().map(|name| spec(name, "terra", json!({})))) }),
        );
    }
    let children = Vec::from_iter((1..=64).map(|n| root.spawn(&format!("t{n}"))));
    let calls = || {
        world.json(&["usage"])["total"]["tool_calls"]
            .as_u64()
            .unwrap()
    };
    let _resident = Mcp::resident(&world);
    let bare = Mutex::new(bare_connection(&world));
    let (before, mut times, mut bare_times) = (calls(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let payloads = Vec::from_iter(
            children
                .iter()
                .inspect(|it| it.spend(1_000))
                .map(|it| shell_call(it, round)),
        );
        times.extend(at_once(64, |index, start| {
            start.wait();
            timed(world.hcx_command(&["hook"]), &payloads[index]).0
        }));
        bare_times.extend(at_once(64, |index, start| {
            start.wait();
            let started = Instant::now();
            timed(world.command("/bin/true"), &payloads[index]);
            bare_write(&bare.lock().unwrap(), index, round);
            milliseconds(started)
        }));
    }
    let lost = times.len() as u64 - (calls() - before);
    let count = times.len();
    let [p99, bare_p99] = [times, bare_times].map(|it| quantile(it, 0.99));
    report(
        "64 governed hooks at once",
        format!(
            "p99 {p99:.0} ms, {:.1}× that of 64 `/bin/true` with a write each; {lost} of {count} lost",
            p99 / bare_p99
        ),
        Some(("≤ 3×, and none lost", lost == 0 && p99 <= 3.0 * bare_p99)),
    );
}

/// Per second, over all writers. `connect` gives each its own way to make one write.
pub fn rate<W: FnMut(usize)>(connect: impl Fn(usize) -> W + Sync) -> f64 {
    let counts = at_once(WRITERS, |index, start| {
        let mut write = connect(index);
        start.wait();
        let started = Instant::now();
        (
            (0..)
                .take_while(|_| started.elapsed() < WRITING)
                .map(&mut write)
                .count(),
            started.elapsed(),
        )
    });
    counts.iter().map(|(count, _)| *count as f64).sum::<f64>()
        / counts
            .iter()
            .map(|(_, time)| *time)
            .max()
            .unwrap()
            .as_secs_f64()
}

/// Each writer is an `hcx mcp` that blocks and restarts a task of its own, which is a change of state and an event.
pub fn mutations(world: &World) -> f64 {
    let names = Vec::from_iter((0..WRITERS).map(|n| format!("part{n}")));
    world.mission(&Vec::from_iter(
        names.iter().map(|name| (name.as_str(), json!({}))),
    ));
    rate(|index| {
        let (mut mcp, task) = (
            Mcp::connect(world, &["--as", &names[index]]),
            format!("t{}", index + 1),
        );
        mcp.call("task_claim", id(&task), json!({}));
        move |step| {
            let (tool, arguments) = if step % 2 == 0 {
                ("task_block", because(&task))
            } else {
                ("task_start", id(&task))
            };
            assert!(mcp.call(tool, arguments, json!({}))["version"].is_u64());
        }
    })
}

fn bare_connection(world: &World) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(world.user.join("bare.sqlite")).unwrap();
    let sql = "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
               CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, step); CREATE TABLE IF NOT EXISTS events (data)";
    connection.execute_batch(sql).unwrap();
    connection
}

/// Updates one row and inserts another, with nothing of hcx's.
fn bare_write(connection: &rusqlite::Connection, task: usize, step: usize) {
    let sql = format!(
        "BEGIN IMMEDIATE; REPLACE INTO tasks VALUES ({task}, {step}); INSERT INTO events VALUES (zeroblob(200)); COMMIT"
    );
    connection.execute_batch(&sql).unwrap();
}

pub fn bare_sqlite() -> f64 {
    let world = World::new();
    // The writers would race to make the file.
    drop(bare_connection(&world));
    rate(|index| {
        let connection = bare_connection(&world);
        move |step| bare_write(&connection, index, step)
    })
}

pub fn writers() {
    let bare = bare_sqlite();
    let local = mutations(&World::new());
    report(
        "Mutations per second, 16 local writers",
        format!(
            "{local:.0}; bare SQLite {bare:.0}, which is {:.1}×",
            bare / local
        ),
        Some(("≤ 5×", bare <= 5.0 * local)),
    );
}

/// The time and the peak memory of one command.
pub fn cost(world: &World, arguments: &[&str], input: &str) -> (f64, f64) {
    let runs = Vec::from_iter((0..5).map(|_| {
        let started = Instant::now();
        let ran = Ran::of(
            world
                .command("/usr/bin/time")
                .args(["-f", "%M", "hcx"])
                .args(arguments),
            input.as_bytes(),
        );
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        (
            milliseconds(started),
            ran.stderr.trim().parse::<f64>().unwrap() / 1024.0,
        )
    }));
    (
        quantile(runs.iter().map(|run| run.0).collect(), 0.5),
        quantile(runs.iter().map(|run| run.1).collect(), 0.5),
    )
}

pub fn growth() {
    let compare = |name: &str, measure: &dyn Fn(&World, Thread, usize) -> (f64, f64)| {
        let [usual, tenfold] = [1, 10].map(|scale| {
            let world = World::new();
            measure(&world, leaf(&world), scale)
        });
        let result = format!(
            "{:.0} → {:.0} ms, {:.0} → {:.0} MiB",
            usual.0, tenfold.0, usual.1, tenfold.1
        );
        report(
            name,
            result,
            Some((
                "≤ 10×",
                tenfold.0 <= 10.0 * usual.0 && tenfold.1 <= 10.0 * usual.1,
            )),
        );
    };
    compare(
        "The hook for a patch of 0.1 → 1 MB",
        &|world, leaf, scale| {
            let patch = format!(
                "*** Add File: src/a\n{}",
                "+a line of twenty b.\n".repeat(5_000 * scale)
            );
            cost(
                world,
                &["hook"],
                &leaf
                    .payload(
                        "PreToolUse",
                        json!({ "tool_name": "apply_patch", "tool_input": { "command": patch } }),
                    )
                    .to_string(),
            )
        },
    );
    compare(
        "The hook for a prompt of 20 → 200 KB",
        &|world, _, scale| {
            world.operator().ok(
                "remember_memory",
                json!({ "text": "The parser is in src/parse.rs" }),
            );
            let prompt = json!({ "prompt": "Fix the parser now. ".repeat(1_000 * scale) });
            cost(
                world,
                &["hook"],
                &Thread::root(world, "plain")
                    .payload("UserPromptSubmit", prompt)
                    .to_string(),
            )
        },
    );
    compare("`artifact_put` of 1.6 → 16 MB", &|world, _, scale| {
        cost(
            world,
            &["call", "artifact_put", "-"],
            &json!({ "text": "x".repeat(1_600_000 * scale) }).to_string(),
        )
    });
    compare("`hcx status` of 500 → 5,000 tasks", &|world, _, scale| {
        world.copy_task(1, 500 * scale as u32);
        cost(world, &["status"], "")
    });
}

pub fn allocation() {
    const BATCH: usize = 50;
    let world = World::with("policies.spawn.settings.max_children = 1_000_000");
    let mut mcp = Mcp::connect(&world, &["--as", "sol"]);
    mcp.call(
        "mission_create",
        json!({ "objective": "x", "budget": { "tokens": 1_000_000_000 } }),
        json!({}),
    );
    let mut allocate = |batch: usize| {
        let task = |n| {
            let name = format!("part{}", batch * BATCH + n);
            spec(
                &name,
                "terra",
                json!({ "budget": { "tokens": 1_000 }, "writes": [name] }),
            )
        };
        let (tasks, started) = (Vec::from_iter((0..BATCH).map(task)), Instant::now());
        assert!(
            mcp.call("task_allocate", json!({ "tasks": tasks }), json!({}))["tasks"].is_array()
        );
        milliseconds(started)
    };
    let times = Vec::from_iter((0..103).map(&mut allocate));
    let [small, medium, large] =
        [1, 10, 100].map(|batch| quantile(times[batch..batch + 3].to_vec(), 0.5));
    report(
        "Allocating 50 budgeted tasks among 50, 500 and 5,000",
        format!("{small:.0}, {medium:.0} and {large:.0} ms"),
        Some(("≤ 3×", medium.max(large) <= 3.0 * small)),
    );
}
