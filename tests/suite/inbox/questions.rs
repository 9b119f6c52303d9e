//! Questions and their answers, and what the person says about a failure.

use super::*;

#[test]
fn a_live_director_and_its_woken_worker_hear_the_answer_once() {
    let world = World::new();
    let question = format!(
        "Pages or a cursor? {}{HOSTILE}",
        "Some context. ".repeat(30)
    );
    let (root, worker) = blocked(&world, &question);
    assert_eq!(world.inbox()[0]["text"], question);
    assert_eq!(commands(&world), ["hcx answer t1 TEXT"]);
    for command in [&["inbox"][..], &["status"], &["show", "t1"]] {
        let shown = world.hcx(command).ok();
        assert_has!(shown, "Pages or a cursor?", "第二行", "hcx answer t1");
        assert!(!shown.contains('\u{1b}'), "{shown}");
    }

    world
        .hcx(&["answer", "t1_parser", "A", "cursor,", "please"])
        .ok();
    assert!(world.inbox().is_empty());
    assert_has!(next_hook(&root), "followup_task", "A cursor, please");
    assert_eq!(next_hook(&root), "");
    root.tool(
        "collaborationfollowup_task",
        json!({ "target": "t1_parser" }),
    );
    assert_has!(next_hook(&worker), "A cursor, please");
    assert_eq!(next_hook(&worker), "");
    let task = world.task("t1");
    assert_eq!(task["state"], "running");
    assert_eq!(
        task["questions"],
        json!([{ "question": question, "answer": "A cursor, please" }])
    );
}

#[test]
fn a_question_outlives_its_session_whenever_it_is_answered() {
    for answers_before_resume in [true, false] {
        let world = World::new();
        let (root, _) = blocked(&world, "Pages or a cursor?");
        root.hook("SessionEnd", json!({}));
        let answer = || world.hcx(&["answer", "t1", "A cursor"]).ok();
        if answers_before_resume {
            answer();
        }
        let brief = root.context("SessionStart", json!({ "source": "resume" }));
        assert_has!(brief, "Pages or a cursor?");
        assert_eq!(brief.contains("A cursor"), answers_before_resume);
        if !answers_before_resume {
            assert_eq!(commands(&world), ["hcx answer t1 TEXT"]);
            answer();
            assert_has!(root.prompt("Go on"), "Spawn t1", "A cursor");
        }
        assert_has!(root.spawn("t1").brief, "Pages or a cursor?", "A cursor");
    }
}

#[test]
fn a_question_reaches_the_person_only_when_nobody_above_it_is_at_work() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[("api", json!({}))]);
    let terra = root.spawn("t1");
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("leaf", "luna", json!({}))] }),
    );
    terra
        .spawn("t2")
        .ok("task_block", asking("t2", "Which port?"));
    assert!(world.inbox().is_empty());
    terra.ok("task_block", asking("t1", "My worker needs a port"));
    assert_eq!(commands(&world), ["hcx answer t1 TEXT"]);

    // Its parent has settled it, so the person is no longer needed.
    terra.ok("task_start", id("t1"));
    assert!(world.inbox().is_empty());
    assert_eq!(world.task("t1")["questions"], Value::Null);
}

#[test]
fn an_answer_can_be_corrected_and_a_later_question_is_a_new_one() {
    let world = World::new();
    let (_root, worker) = blocked(&world, "Which port?");
    world.hcx(&["answer", "t1", "80"]).ok();
    Ran::of(
        &mut world.hcx_command(&["answer", "t1", "-"]),
        "\u{feff}8080\r\n".as_bytes(),
    )
    .ok();
    assert_has!(next_hook(&worker), "8080");
    worker.ok("task_block", asking("t1", "Which host?"));
    assert_eq!(
        world.task("t1")["questions"],
        json!([{ "question": "Which host?" }, { "question": "Which port?", "answer": "8080" }])
    );

    // The worker goes on without an answer. One that comes late must not land on the earlier question.
    worker.ok("task_start", id("t1"));
    world.refused(&["answer", "t1", "localhost"], "invalid_state");
}

#[test]
fn only_the_person_answers_and_only_what_was_asked() {
    let mut world = World::new();
    world.mission(&[("a", json!({})), ("b", json!({}))]);
    let worker = world.agent("worker");
    worker.ok("task_claim", id("t1"));
    worker.ok("task_block", because("t1"));
    worker.refused(
        "inbox_settle",
        json!({ "id": "t1", "verb": "answer", "text": "Yes" }),
        "not_found",
    );
    world.refused(&["answer", "t2", "Yes"], "invalid_state");
    world.refused(&["answer", "t9", "Yes"], "not_found");
    world.refused(&["answer", "t1", " "], "invalid_argument");
    world
        .hcx(&["answer", "t1", "use", "--json", "output"])
        .failed();
    for variable in ["CODEX_THREAD_ID", "HCX_AGENT"] {
        world.set(variable, "someone");
        for command in ["answer", "approve", "reject"] {
            world.refused(&[command, "t1", "Yes"], "forbidden");
        }
        world.env.remove(variable);
    }
    assert_eq!(world.count("task_answered"), 0);
}

#[test]
fn what_the_person_says_of_a_failure_reaches_the_director_and_the_replacement() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[("deploy", json!({}))]);
    root.spawn("t1")
        .ok("task_fail", asking("t1", "There is no registry"));
    assert_eq!(world.inbox()[0]["kind"], "failed");
    assert_has!(world.hcx(&["inbox"]).ok(), "There is no registry");

    world.hcx(&["answer", "t1", "Write a tarball"]).ok();
    assert!(world.inbox().is_empty());
    assert_has!(next_hook(&root), "t1 has failed", "Write a tarball");
    root.ok(
        "task_allocate",
        json!({ "tasks": [spec("tarball", "terra", json!({}))] }),
    );
    root.ok(
        "task_supersede",
        merged(because("t1"), json!({ "replacement_task_id": "t2" })),
    );
    assert_has!(root.spawn("t2").brief, "Write a tarball");
}

#[test]
fn a_question_from_the_first_release_can_be_answered() {
    let mut world = World::new();
    world.set("HCX_SCOPE", "demo");
    world.json(&["restore", fixture("release-1/backup").to_str().unwrap()]);
    let stored = world.json(&["show", "t10"]);
    assert_eq!(stored["question"], "Needs a decision: pages or a cursor?");
    world.hcx(&["answer", "t10", "A cursor"]).ok();
    assert_eq!(world.task("t10")["questions"][0]["answer"], "A cursor");
}
