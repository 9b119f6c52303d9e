//! The commands for people.

use crate::assert_has;
use crate::support::*;

#[test]
fn the_demo_shows_its_refusals_and_leaves_nothing() {
    let world = World::without_home();
    assert_has!(
        world.hcx(&["demo"]).ok(),
        "scripted",
        "needs reasoning_effort xhigh",
        "You worked on this task",
        "is told why",
        "m1 completed"
    );
    assert_eq!(
        world.json(&["demo"])["status"]["missions"][0]["tasks"][1]["attempt"],
        2
    );
    assert!(!world.home.exists());
}

#[test]
fn status_and_log_show_stored_text_as_text() {
    let world = World::new();
    assert_has!(world.hcx(&["status"]).ok(), "No sessions or missions yet");
    let hostile = "\u{1b}]0;title\u{7}\u{9b}31m\u{202e}'; DROP TABLE tasks; --";
    world
        .agent("sol")
        .ok("mission_create", json!({ "objective": hostile }));
    world.agent("sol").ok(
        "task_allocate",
        json!({ "tasks": [spec("api", "terra", json!({}))] }),
    );
    let terra = world.agent("terra");
    terra.ok("task_claim", id("t1"));
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("a", "luna", json!({})), spec("b", "luna", json!({ "depends_on": ["a"] }))] }),
    );
    terra.ok("budget_report", json!({ "usage": { "tokens": 1234 } }));
    assert_has!(
        world.hcx(&["status"]).ok(),
        "t1 api",
        "terra",
        "gpt-5.6-terra xhigh",
        "1.2K tokens",
        "\n  t3 b",
        "waits for t2 (ready)"
    );
    for command in [
        &["status"][..],
        &["log"],
        &["mission", "list"],
        &["status", "--json"],
        &["call", "mission_get"],
    ] {
        let shown = world.hcx(command).ok();
        assert!(
            shown.contains("DROP TABLE")
                && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
            "{shown:?}"
        );
    }
    assert_eq!(world.json(&["status"])["missions"][0]["objective"], hostile);
    assert_eq!(
        world.json(&["log", "--task", "t3"])["events"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_has!(world.hcx(&["usage"]).ok(), "1.2K", "unknown");
    assert_has!(world.hcx(&["mission", "cancel"]).ok(), "m1 is cancelled");
}

#[test]
fn any_change_to_an_event_fails_the_audit() {
    for tampering in [
        "UPDATE events SET data = '{}' WHERE seq = 2",
        "UPDATE events SET actor = 'operator' WHERE seq = 1",
        "UPDATE events SET at = at + 1 WHERE seq = 3",
        "DELETE FROM events WHERE seq = 2",
        "DELETE FROM events WHERE seq = 3",
        "DELETE FROM events",
    ] {
        let world = World::new();
        world.mission(&[("a", json!({}))]);
        assert_eq!(world.json(&["audit", "verify"])["chains"][0]["events"], 3);
        world.ledger().execute_batch(tampering).unwrap();
        assert_has!(
            world.refused(&["audit", "verify"], "storage_error"),
            "audit log is broken"
        );
    }
}

#[test]
fn one_project_has_one_scope_wherever_it_is_entered() {
    let world = World::new();
    let scope_in = |folder: &str| {
        Ran::of(
            world
                .hcx_command(&["scope", "--json"])
                .current_dir(world.user.join(folder)),
            b"",
        )
        .json()
    };
    world.git(&["commit", "-q", "--allow-empty", "-m", "first"]);
    world.git(&["worktree", "add", "-q", "../tree"]);
    world.write("deep/er/file", "");
    std::os::unix::fs::symlink(&world.project, world.user.join("link")).unwrap();
    let first = scope_in("project");
    assert_eq!(first["source"], "path");
    ["tree", "project/deep/er", "link"]
        .iter()
        .for_each(|folder| assert_eq!(scope_in(folder)["scope"], first["scope"], "{folder}"));
    world.mission(&[]);
    world.git(&["remote", "add", "origin", "git@example.com:Team/App.git"]);
    assert_eq!(
        (&scope_in("tree")["scope"], &scope_in("tree")["source"]),
        (&first["scope"], &json!("binding"))
    );

    world.git(&["init", "-q", "../other"]);
    world.git(&[
        "-C",
        "../other",
        "remote",
        "add",
        "origin",
        "https://example.com/team/other.git",
    ]);
    assert_eq!(scope_in("other")["scope"], "git:example.com/team/other");
    let mut stranger = world.agent("sol");
    stranger.cwd = world.user.join("other");
    stranger.refused("mission_get", json!({ "mission_id": "m1" }), "not_found");
}

#[test]
fn an_empty_or_shared_codex_folder_above_marks_no_project() {
    let world = World::new();
    let (outer, inner) = (world.user.join("outer"), world.user.join("outer/inner"));
    [&outer.join(".codex"), &inner]
        .iter()
        .for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let project = || {
        Ran::of(
            world.hcx_command(&["scope", "--json"]).current_dir(&inner),
            b"",
        )
        .json()["project"]
            .take()
    };
    assert_eq!(project(), json!(inner));
    world.write(outer.join(".codex/hcx.toml"), "");
    assert_eq!(project(), json!(outer));
    Ran::of(world.command("chmod").arg("1777").arg(&outer), b"").ok();
    assert_eq!(project(), json!(inner));
}
