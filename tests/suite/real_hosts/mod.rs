//! Real Codex, in both supported versions, and real Claude Code, with a scripted model.

mod across_hosts;
mod budgets;
mod bus;
mod changes;
mod checks;
mod claude_guard;
mod claude_setup;
mod claude_spending;
mod costs;
mod first_mission;
mod inbox;
mod install;
mod isolation;
mod loops;
mod memory;
mod missions;
mod policies;
mod quota;
mod recovery;
mod rules;
mod run;
mod sessions;
mod stops;
mod team;
mod terminal;
mod tutorial;

use crate::support::model::*;
use crate::support::*;

fn create(extra: Value) -> Step {
    hcx(
        "mission_create",
        merged(json!({ "objective": "Ship the feature" }), extra),
    )
}

fn allocate(tasks: &[Value]) -> Step {
    hcx("task_allocate", json!({ "tasks": tasks }))
}

fn submit(task: &str, files: &[&str]) -> Step {
    hcx("result_submit_candidate", result(task, files))
}

fn approve(task: &str) -> Step {
    hcx("result_verify", approval(task))
}

fn close() -> Step {
    hcx("mission_close", json!({ "outcome": "completed" }))
}

/// Spawns by task id alone, which leaves the rest to the hook, and waits for the child at `path` to end.
fn delegate(task: &str, path: &str) -> [Step; 2] {
    [
        spawn(json!({ "task_name": task })),
        wait_for(&format!("done {path}.")),
    ]
}

#[track_caller]
fn assert_completed(world: &World, model: &Model) {
    let status = world.json(&["status"]);
    assert_eq!(
        status["missions"][0]["state"],
        "completed",
        "{status:#}\n{:#?}",
        model.last("/root").outputs()
    );
    world.hcx(&["audit", "verify"]).ok();
}

fn codes(request: &Request) -> Vec<String> {
    let code = |error: &Value| {
        Some(
            error["rule"]
                .as_str()
                .or(error["code"].as_str())?
                .to_owned(),
        )
    };
    request
        .replies()
        .iter()
        .filter_map(|reply| code(&reply["error"]))
        .collect()
}

/// Runs a new command in each response, whatever it is told, up to `times` times.
fn keep_working(times: u32) -> Step {
    let mut lap = 0;
    Step::new(move |_| {
        lap += 1;

        if lap > times {
            Move::Pass
        } else {
            Move::Repeat(shell_call(&format!("echo {lap} >> laps")))
        }
    })
}

/// The threads that `hcx budget` lists as held or interrupted.
fn halted(world: &World) -> Vec<Value> {
    world.json(&["budget"])["held"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

/// Waits until each halted thread is held, and has looked at the ledger again while no request was made.
#[track_caller]
fn assert_held_quietly(world: &World, model: &Model) {
    let before = model.request_count();
    // Each look reads the settings, so a held hook that has kept a copy of these has been asked again.
    let settings = world.home.join("config.toml");
    let mark = format!("# looked after {before} requests");
    world.write(
        &settings,
        format!(
            "{}\n{mark}\n",
            std::fs::read_to_string(&settings).unwrap_or_default()
        ),
    );
    eventually("a held hook has looked again", || {
        world
            .home
            .join("settings")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|copy| world.read(copy.path()).contains(&mark))
    });
    assert!(!halted(world).is_empty());
    assert_eq!(
        model.request_count(),
        before,
        "a held thread made a request"
    );
}

/// Waits until Codex has recorded that the turn is over. It can then make no more requests.
#[track_caller]
fn await_aborted_turn(world: &World) {
    eventually("the turn is aborted", || {
        !world
            .sh("grep -rlsE 'turn_aborted|interrupted by user' ../.codex/sessions ../.claude/projects || true")
            .is_empty()
    });
}
