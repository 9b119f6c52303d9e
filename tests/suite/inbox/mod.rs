//! What needs the person, and how they settle it. The cases in real Codex are in `codex/inbox.rs`.

mod limits;
mod notifying;
mod questions;
mod reading;
mod stops;
mod team;
mod verdicts;

use crate::assert_has;
use crate::support::*;

fn asking(task: &str, question: &str) -> Value {
    json!({ "task_id": task, "reason": question })
}

/// The command of each item in the inbox.
#[track_caller]
fn commands(world: &World) -> Vec<String> {
    let items = world.inbox();
    items
        .iter()
        .map(|item| item["command"].as_str().unwrap().into())
        .collect()
}

/// A director with one task, t1, whose worker has asked `question` and ended its turn.
fn blocked<'a>(world: &'a World, question: &str) -> (Thread<'a>, Thread<'a>) {
    let root = Thread::director(world, json!({}), &[("parser", json!({}))]);
    let worker = root.spawn("t1");
    worker.ok("task_block", asking("t1", question));
    assert_eq!(worker.stop(false), None);
    (root, worker)
}

/// A director whose approval of t1 has been denied by a team's policy. t2 waits for t1.
fn referred(world: &World) -> Thread<'_> {
    let tasks = [
        ("schema", json!({})),
        ("api", json!({ "depends_on": ["schema"] })),
    ];
    let root = Thread::director(world, json!({}), &tasks);
    let worker = root.spawn("t1");
    world.write("migrations/2.sql", "DROP TABLE users");
    worker.ok("result_submit_candidate", result("t1", &[]));
    assert_eq!(worker.stop(false), None);
    assert_eq!(
        root.call("result_verify", approval("t1"))["error"]["rule"],
        "migration"
    );
    root
}

/// What a thread is told with its next tool call.
fn next_hook(thread: &Thread) -> String {
    thread.shell()["additionalContext"]
        .as_str()
        .unwrap_or_default()
        .into()
}
