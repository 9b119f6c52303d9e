//! All that the commands print for a person, whole. `INSTA_UPDATE=always` rewrites the files in `snapshots/`.

use crate::support::*;

/// Runs each command, and compares all that they print with the snapshot of this name.
#[track_caller]
pub fn assert_prints(world: &World, name: &str, commands: &[&str]) {
    let mut printed = String::new();
    for command in commands {
        let ran = world.hcx(&Vec::from_iter(command.split(' ')));
        printed += &format!("$ hcx {command}\n{}{}\n", ran.stdout, ran.stderr);
    }
    let printed = printed.replace(world.user.to_str().unwrap(), "~");
    let varying = vec![
        (
            r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?",
            "[date]",
        ),
        (r"\b\d\d:\d\d(:\d\d)?\b", "[time]"),
        (r"\ba\d{6}\b", "a[id]"),
        (r"\b[0-9a-f]{64}\b", "[digest]"),
        (r"\b\d+ ?s\b", "[seconds]"),
    ];
    insta::with_settings!({ filters => varying, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, printed);
    });
}

#[test]
fn the_help() {
    assert_prints(&World::new(), "help", &["--help"]);
}

#[test]
fn a_project_with_nothing_in_it() {
    assert_prints(
        &World::new(),
        "empty",
        &[
            "status",
            "inbox",
            "budget",
            "diff",
            "report",
            "show t1",
            "approve x",
        ],
    );
}

#[test]
fn a_mission_that_needs_the_person() {
    let world = World::with("[[rules]]\ncommands = ['make deploy']\nverdict = 'ask'");
    world.configure("budget.at_limit = 'deny'\nbudget.session.tokens = '1M'");
    world.commit();
    let tasks = [
        ("api", json!({})),
        ("docs", json!({ "budget": { "tokens": 2_000 } })),
        ("schema", json!({})),
    ];
    let root = Thread::director(&world, json!({}), &tasks);
    let api = root.spawn("t1");
    api.spend(24_000);
    world.write("api.py", "print('hello')\n");
    api.ok("result_submit_candidate", result("t1", &[]));
    let docs = root.spawn("t2");
    docs.spend(2_500);
    docs.shell();
    root.spawn("t3").ok("task_block", because("t3"));
    root.tool("Bash", json!({ "command": "make deploy" }));
    (0..3).for_each(|attempt| _ = root.stop(attempt > 0));
    let commands = [
        "status",
        "inbox",
        "budget",
        "usage",
        "diff t1",
        "show t1",
        "approve t1",
        "answer t3 Yes",
        "report",
    ];
    assert_prints(&world, "mission", &commands);
}

#[test]
fn a_mistyped_command_is_given_only_suggestions_that_the_help_shows() {
    let world = World::new();
    let hidden = [
        "run-worker",
        "run-checks",
        "watch-turn",
        "compile-policy",
        "confine",
        "supervise",
        "notify",
    ];
    for typed in [
        "rnu-checks",
        "watch",
        "compile",
        "confing",
        "supervize",
        "notif",
    ] {
        let said = world.hcx(&[typed]).stderr;
        assert!(
            hidden
                .iter()
                .all(|name| !said.contains(&format!("'{name}'"))),
            "{said}"
        );
    }
    crate::assert_has!(world.hcx(&["confing"]).stderr, "'config'");
}
