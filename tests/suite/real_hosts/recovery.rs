use std::sync::mpsc;

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_new_session_finishes_after_a_kill: codex oldest_codex claude;
    a_rejected_child_is_woken_and_a_failed_one_replaced: codex;
    a_resumed_director_is_briefed: codex;
}

/// Runs a mission until t1 is committed and t2 is under way, and kills Codex.
fn crash(rig: &Rig) -> String {
    let (_, model) = rig.init("");
    let (is_busy, busy) = mpsc::channel();
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&["api", "docs"].map(|name| spec(name, "terra", json!({})))),
        ],
    );
    model.script(
        "/root",
        delegate("t1", "/root/t1_api")
            .into_iter()
            .chain([approve("t1")])
            .chain(delegate("t2", "/root/t2_docs")),
    );
    model.script("/root/t1_api", [submit("t1", &[])]);
    model.script("/root/t2_docs", [shell("true"), hang(is_busy)]);
    let mut codex = rig.start(&["go"]);
    busy.recv().unwrap();
    codex.kill().unwrap();
    codex.wait().unwrap();
    assert_eq!(rig.world.task("t2")["state"], "running");
    let session = model.last("/root").thread;
    model.reset();
    model.script("/root/t2_docs_2", [submit("t2", &[])]);
    session
}

fn a_new_session_finishes_after_a_kill(rig: Rig) {
    crash(&rig);
    let (world, model) = (&rig.world, &rig.model);
    let attach = |takeover| {
        hcx(
            "mission_attach",
            json!({ "mission_id": "m1", "takeover": takeover }),
        )
    };
    model.script(
        "/root",
        [
            attach(false),
            attach(true),
            spawn_offered("/ready/0/spawn"),
            wait_for("done /root/t2_docs_2."),
            approve("t2"),
            close(),
        ],
    );
    rig.exec(&["Carry on"]);

    assert_completed(world, model);
    assert_has!(
        model.requests("/root")[0].shown(),
        "unfinished hcx missions",
        r#""m1":"Ship the feature""#
    );
    assert_eq!(codes(&model.last("/root")), ["conflict"]);
    assert_eq!(model.last("/root").replies()[1]["done"][0]["task_id"], "t1");
    assert_eq!(
        (model.threads().len(), &world.task("t2")["attempt"]),
        (2, &json!(1))
    );
}

fn a_resumed_director_is_briefed(rig: Rig) {
    let (session, model) = (crash(&rig), &rig.model);
    model.script(
        "/root",
        delegate("t2", "/root/t2_docs_2")
            .into_iter()
            .chain([approve("t2"), close()]),
    );
    rig.exec(&["resume", &session, "Carry on"]);

    assert_completed(&rig.world, model);
    assert_has!(
        model.requests("/root")[0].shown(),
        "You direct hcx mission m1",
        r#""done":[{"task_id":"t1""#,
        "t2_docs_2"
    );
}

fn a_rejected_child_is_woken_and_a_failed_one_replaced(rig: Rig) {
    let (world, model) = rig.init("");
    let (failed, second) = ("/root/t1_api", "/root/t1_api_2");
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
            spawn(json!({ "task_name": "t1" })),
        ],
    );
    model.script(
        "/root",
        [wait_for("errored")]
            .into_iter()
            .chain(delegate("t1", second)),
    );
    model.script(
        "/root",
        [hcx(
            "result_verify",
            rejection("t1", "The header is missing"),
        )],
    );
    model.script(
        "/root",
        [
            collaborate(
                "followup_task",
                json!({ "target": "t1_api_2", "message": "gAAAAABopaque" }),
            ),
            wait_for("fixed it"),
        ],
    );
    model.script("/root", [approve("t1"), close()]);
    model.script(failed, [shell("true"), Step::new(|_| Move::Fail)]);
    model.script(
        second,
        [
            submit("t1", &[]),
            say(&format!("done {second}.")),
            shell("touch early"),
            shell("touch late"),
            submit("t1", &[]),
        ],
    );
    model.script(second, [say("I fixed it")]);
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_has!(model.last(second).shown(), "The header is missing");
    assert!(!world.project.join("early").exists() && world.project.join("late").exists());
    assert_eq!(
        (model.threads().len(), &world.task("t1")["attempt"]),
        (3, &json!(2))
    );
    assert_eq!(
        world.operator().ok("budget_report", id("t1"))["used"]["tokens"],
        model.tokens(failed) + model.tokens(second)
    );
}
