//! What it costs to look at a large worktree.

use std::time::Instant;

use crate::latency::shell_call;
use crate::support::*;
use crate::{milliseconds, race, report, timed};

const FILES: usize = 50_000;
const EDITED_FILES: usize = 10;
const ROUNDS: usize = 30;

pub fn path(file: usize) -> String {
    format!("src/{}/{}/{file}.txt", file / 1_000, file / 25 % 40)
}

fn large_project() -> World {
    let world = World::new();
    fill(&world, FILES);
    world
}

/// Commits this many files.
pub fn fill(world: &World, files: usize) {
    for file in 0..files {
        world.write(path(file), format!("line of file {file}\n").repeat(50));
    }
    // Git distrusts its index for files that are as new as the index itself.
    std::thread::sleep(std::time::Duration::from_secs(2));
    world.git(&["config", "gc.auto", "0"]);
    world.commit();
    world.git(&["gc", "-q"]);
    world.sh("sync");
}

pub fn snapshots() {
    let world = large_project();
    let call = |agent: &str, tool: &str, arguments: Value| {
        let mut command = world.hcx_command(&["call", tool, "-"]);
        command.env("HCX_AGENT", agent);
        timed(command, &arguments.to_string()).0
    };
    let status = |_| git_status(&world);
    let root = Thread::director(&world, json!({}), &[("hooked", json!({}))]);
    let worker = root.spawn("t1");
    let allocate = |name: String| {
        let reply = root.ok(
            "task_allocate",
            json!({ "tasks": [spec(&name, "terra", json!({}))] }),
        );
        reply["tasks"][0]["task_id"].as_str().unwrap().to_owned()
    };
    let claim_after_edits = |round: usize| {
        let task = allocate(format!("round-{round}"));
        for file in 0..EDITED_FILES {
            world.write(path(file * 4_999), format!("round {round}\n"));
        }
        let time = call("worker", "task_claim", id(&task));
        root.ok("task_cancel", because(&task));
        time
    };

    let hook = |round| timed(world.hcx_command(&["hook"]), &shell_call(&worker, round)).0;

    let [status, later, hook] = race(ROUNDS, [&status, &claim_after_edits, &hook]);
    assert_eq!(world.changes("m1").len(), EDITED_FILES);
    let times = |time: f64| format!("{:.2}× ({time:.0} ms)", time / status);
    report("`git status` of 50,000 files", times(status), None);
    report(
        "`task_claim` there, with its snapshot",
        times(later),
        Some(("≤ 2×", later <= 2.0 * status)),
    );

    report("PreToolUse there, which takes none", times(hook), None);
}

/// How long the hooks of a whole turn keep the person waiting. The turn has two responses, of a second each.
pub fn turns() {
    let world = large_project();
    let agent = Thread::root(&world, "plain");
    let _resident = Mcp::resident(&world);
    let turn = |round: usize| {
        let respond = || std::thread::sleep(std::time::Duration::from_secs(1));
        let started = Instant::now();
        agent.begin_turn("go");
        respond();
        agent.run_around("edit", || {
            (0..EDITED_FILES)
                .for_each(|file| world.write(path(file * 4_999), format!("round {round}\n")))
        });
        respond();
        agent.end_turn();
        milliseconds(started) - 2_000.0
    };
    let first = turn(usize::MAX);
    let [status, later] = race(10, [&|_| git_status(&world), &turn]);
    assert_eq!(world.changes("s1").len(), EDITED_FILES);
    let times = |time: f64| format!("{:.2}× `git status` ({time:.0} ms)", time / status);
    report(
        "All hooks of a session's turn there",
        times(later),
        Some(("≤ 2×", later <= 2.0 * status)),
    );
    report("The same for the worktree's first turn", times(first), None);
}

/// Both start from a worktree that has been snapshotted, as it has in any session.
pub fn copies() {
    let world = large_project();
    let root = Thread::director(&world, json!({}), &[("first", json!({}))]);
    let by_git = |round: usize| {
        let mut command = world.command("git");
        command.args([
            "worktree",
            "add",
            "--quiet",
            "--detach",
            &format!("../side-{round}"),
        ]);
        timed(command, "").0
    };
    let by_hcx = |round: usize| {
        let started = Instant::now();
        root.ok("task_allocate", json!({ "tasks": [spec(&format!("copy-{round}"), "terra", json!({ "isolate": true }))] }));
        milliseconds(started)
    };
    let [git, hcx] = race(5, [&by_git, &by_hcx]);
    report(
        "`task_allocate` with a private copy of 50,000 files",
        format!("{:.2}× `git worktree add` ({hcx:.0} ms)", hcx / git),
        Some(("≤ 1.5×", hcx <= 1.5 * git)),
    );
}

fn git_status(world: &World) -> f64 {
    let mut command = world.command("git");
    command.args(["status", "--porcelain"]);
    timed(command, "").0
}
