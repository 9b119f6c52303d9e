//! What hcx adds to what the models read.

use crate::report;
use crate::support::model::{hcx, patch, spawn, spawn_offered, wait_for};
use crate::support::rig::Rig;
use crate::support::*;

const OBJECTIVE: &str =
    "Write the parser for the settings file, with a test for each kind of value that it accepts.";

pub fn tool_lists() {
    for (name, settings, bar) in [
        (
            "the ledger toolset",
            "toolsets = { bus = false, memory = false }",
            14,
        ),
        ("all toolsets", "", 26),
    ] {
        let kilobytes = Mcp::connect(&World::with(settings), &[])
            .request("tools/list", json!({}))
            .to_string()
            .len() as f64
            / 1e3;
        report(
            &format!("`tools/list`, {name}"),
            format!("{kilobytes:.1} KB"),
            Some((&format!("≤ {bar} KB"), kilobytes <= f64::from(bar))),
        );
    }
}

/// Runs a root, a coordinator and its leaves, and returns the bytes in the last request of a leaf and of the coordinator.
fn tree(governed: bool, leaves: usize) -> [f64; 2] {
    let rig = Rig::codex();
    let (model, coordinator) = (&rig.model, "/root/t1_api");
    let delegate = |parent: &str, name: &str, role: &str| {
        let (task, own) = name.split_once('_').unwrap();
        let steps = match governed {
            true => vec![
                hcx(
                    "task_allocate",
                    json!({ "tasks": [spec(own, role, json!({ "objective": OBJECTIVE }))] }),
                ),
                spawn_offered("/tasks/0/spawn"),
            ],
            false => vec![spawn(
                json!({ "task_name": name, "message": OBJECTIVE, "model": format!("gpt-5.6-{role}"), "fork_turns": "none" }),
            )],
        };
        model.script(
            parent,
            steps
                .into_iter()
                .chain([wait_for(&format!("done {parent}/{name}."))]),
        );
        model.script(
            parent,
            governed.then(|| hcx("result_verify", approval(task))),
        );
    };
    if governed {
        rig.init("");
        model.script(
            "/root",
            [hcx("mission_create", json!({ "objective": "Ship it" }))],
        );
    }
    delegate("/root", "t1_api", "terra");
    for n in 2..2 + leaves {
        let (name, file) = (format!("t{n}_part{n}"), format!("part{n}.rs"));
        delegate(coordinator, &name, "luna");
        let submit = governed.then(|| {
            hcx(
                "result_submit_candidate",
                result(&format!("t{n}"), &[&file]),
            )
        });
        model.script(
            &format!("{coordinator}/{name}"),
            [patch(&file, "fn parse() {}")].into_iter().chain(submit),
        );
    }
    model.script(
        coordinator,
        governed.then(|| hcx("result_submit_candidate", result("t1", &[]))),
    );
    rig.exec(&["go"]);
    assert_eq!(model.threads().len(), 2 + leaves);
    assert!(!governed || rig.world.count("task_committed") == 1 + leaves);

    [format!("{coordinator}/t2_part2"), coordinator.into()].map(|path| {
        let body = model.last(&path).body;
        ["instructions", "tools", "input"]
            .iter()
            .map(|part| body[part].to_string().len() as f64)
            .sum()
    })
}

pub fn per_leaf() {
    let [plain, governed] = [false, true].map(|governed| {
        let ([leaf, one], [_, three]) = (tree(governed, 1), tree(governed, 3));
        [leaf, (three - one) / 2.0]
    });
    for (index, name) in [
        "Bytes that a worker reads",
        "Bytes that its parent reads for it",
    ]
    .into_iter()
    .enumerate()
    {
        let (with, without) = (governed[index], plain[index]);
        report(
            name,
            format!(
                "{with:.0} against {without:.0} without hcx: +{:.0}",
                with - without
            ),
            None,
        );
    }
}
