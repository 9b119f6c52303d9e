//! Names, ids and a task's story.

use super::*;

#[test]
fn no_command_shows_a_threads_id() {
    let world = World::new();
    world.guard_migrations();
    let root = referred(&world);
    root.ok("remember_memory", json!({ "text": "A fact" }));
    root.ok("result_verify", rejection("t1", "Keep the table"));
    root.spawn("t1");
    for (command, name) in [
        ("status", "t1_schema_2"),
        ("show t1", "rejected by director"),
        ("log", "t1_schema_2"),
        ("report", "rejected by director"),
        ("policy log", "director"),
        ("memory show k1", "by director"),
    ] {
        let shown = world.hcx(&command.split(' ').collect::<Vec<_>>()).ok();
        assert!(
            shown.contains(name) && !shown.contains("codex:"),
            "{command}: {shown}"
        );
    }
    assert_eq!(
        world.json(&["status"])["missions"][0]["director"],
        "codex:root"
    );
}

#[test]
fn status_says_why_each_task_waits_and_whose_figure_it_shows() {
    let world = World::new();
    let none = || json!({});
    let tasks = [
        ("a", none()),
        ("b", json!({ "depends_on": ["a"] })),
        ("c", none()),
        ("d", none()),
        ("e", none()),
    ];
    let root = Thread::director(&world, none(), &tasks);
    root.spawn("t1").ok(
        "task_allocate",
        json!({ "tasks": [spec("leaf", "luna", none())] }),
    );
    root.spawn("t3").ok("task_block", because("t3"));
    root.spawn("t4")
        .ok("result_submit_candidate", result("t4", &[]));
    root.spawn("t5")
        .ok("result_submit_candidate", result("t5", &[]));
    root.ok("result_check", id("t5"));
    let shown = world.hcx(&["status"]).ok();
    for (task, says) in [
        ("t1 a", "with subtasks"),
        ("t2 b", "waits for t1 (running)"),
        ("t3 c", "waits for an answer"),
        ("t4 d", "waits for its parent's review"),
        ("t5 e", "waits for a reviewer"),
        ("t6 leaf", "waits for a worker"),
    ] {
        assert_has!(
            shown.lines().find(|line| line.contains(task)).unwrap(),
            says
        );
    }
    assert_eq!(shown.matches("with subtasks").count(), 1);
}

#[test]
fn a_story_has_every_attempt_and_each_has_its_own_diff() {
    let world = World::new();
    let (root, worker) = blocked(&world, "Which port?");
    world.hcx(&["answer", "t1", "8080"]).ok();
    worker.shell();
    world.write("first", "one\n");
    worker.ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_verify", rejection("t1", "Add the second"));
    let again = root.spawn("t1");
    world.write("second", "two\n");
    again.ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_verify", approval("t1"));

    let story = world.hcx(&["show", "T1"]).ok();
    let order = [
        "Objective of parser",
        "Which port?",
        "8080",
        "first",
        "Add the second",
        "added  second",
        "Result of t1",
        "Approved by director",
        "task_committed",
    ];
    assert!(
        order
            .map(|piece| story.find(piece).expect(piece))
            .is_sorted(),
        "{story}"
    );
    for (attempt, has, lacks) in [("1", "+one", "+two"), ("2", "+two", "+one")] {
        let diff = world.hcx(&["diff", "t1", "--attempt", attempt]).ok();
        assert!(diff.contains(has) && !diff.contains(lacks), "{diff}");
    }
    world.refused(&["diff", "t1", "--attempt", "3"], "not_found");
}

#[test]
fn commands_take_either_kind_of_id_and_the_start_of_a_digest() {
    let world = World::new();
    world.mission(&[("parser", json!({}))]);
    for command in ["status", "show", "log", "usage", "report", "budget"] {
        for id in ["m1", "t1", "t1_parser"] {
            world.hcx(&[command, id]).ok();
        }
        world.refused(&[command, "t9"], "not_found");
    }
    // The digests of these two texts share their first four digits.
    let put = |text| {
        world.operator().ok("artifact_put", json!({ "text": text }))["sha256"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (digest, twin) = (put("157"), put("251"));
    assert_eq!(digest[..4], twin[..4]);
    assert_eq!(
        world
            .hcx(&["artifact", "get", &digest[..12].to_uppercase()])
            .ok(),
        "157"
    );
    for (prefix, code) in [
        (&digest[..4], "conflict"),
        ("00000000", "not_found"),
        ("%", "invalid_argument"),
    ] {
        world.refused(&["artifact", "get", prefix], code);
    }
}
