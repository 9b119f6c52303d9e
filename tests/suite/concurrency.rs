//! Many processes on one ledger.

use std::io::Write;
use std::process::Stdio;

use crate::assert_has;
use crate::support::*;

/// Starts every process first, and then lets them all go by closing their input.
fn race(world: &World, tool: &str, caller: impl Fn(usize) -> String, arguments: Value) -> Vec<Ran> {
    let start = |n| {
        let mut command = world.hcx_command(&["call", tool, "-", "--as", &caller(n)]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut children: Vec<_> = (0..32).map(start).collect();
    children.iter_mut().for_each(|child| {
        child
            .stdin
            .take()
            .unwrap()
            .write_all(arguments.to_string().as_bytes())
            .unwrap()
    });
    children.into_iter().map(Ran::finish).collect()
}

#[test]
fn one_of_32_claims_wins() {
    let world = World::new();
    world.mission(&[("a", json!({})), ("b", json!({}))]);
    for (task, names) in [("t1", 32), ("t2", 1)] {
        let (won, lost): (Vec<_>, Vec<_>) = race(
            &world,
            "task_claim",
            |n| format!("w{}", n % names),
            id(task),
        )
        .into_iter()
        .partition(|ran| ran.code == Some(0));
        assert_eq!((won.len(), lost.len()), (1, 31));
        let holder = won[0].json()["holder"].as_str().unwrap().to_owned();
        lost.into_iter().for_each(|ran| {
            assert_has!(ran.failed(), "lease_conflict", format!("held by {holder}."))
        });
    }
    assert_eq!(world.count("task_claimed"), 2);
}

#[test]
fn all_of_32_open_a_new_home() {
    let world = World::without_home();
    let created = race(
        &world,
        "mission_create",
        |n| format!("sol{n}"),
        json!({ "objective": "A mission" }),
    );
    let ids: std::collections::BTreeSet<_> = created
        .into_iter()
        .map(|ran| ran.ok()[..20].to_owned())
        .collect();
    assert_eq!(ids.len(), 32);
    assert_eq!(world.json(&["audit", "verify"])["chains"][0]["events"], 32);
}

#[test]
fn racing_retries_apply_once() {
    let world = World::new();
    world.mission(&[("a", json!({}))]);
    let replies = race(
        &world,
        "task_claim",
        |_| "worker".into(),
        json!({ "task_id": "t1", "request_id": "r" }),
    );
    assert_eq!(
        replies
            .into_iter()
            .map(Ran::ok)
            .collect::<std::collections::BTreeSet<_>>()
            .len(),
        1
    );
    assert_eq!(world.count("task_claimed"), 1);
}
