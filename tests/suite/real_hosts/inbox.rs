//! The person takes part in a mission, from the terminal and from the dashboard.

use super::*;
use crate::assert_has;
use crate::dashboard::browse;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_question_is_answered_after_codex_has_exited: codex;
    a_question_is_answered_and_a_mission_resumed_from_the_dashboard: codex;
    a_result_is_approved_from_the_dashboard: codex;
    a_limit_that_holds_a_thread_is_raised_from_the_dashboard_over_tls: codex;
}

const WORKER: &str = "/root/t1_api";
const MIGRATE: &str = "mkdir -p migrations; echo 'DROP TABLE users' > migrations/2.sql";

fn open_and_delegate(model: &Model, mission: Value) {
    model.script(
        "/root",
        [
            create(mission),
            allocate(&[spec("api", "terra", json!({}))]),
        ],
    );
    model.script("/root", delegate("t1", WORKER));
}

fn resume(rig: &Rig, steps: impl IntoIterator<Item = Step>) {
    let session = rig.model.last("/root").thread;
    rig.model.reset();
    rig.model.script("/root", steps);
    rig.model.script("/root/t1_api_2", [submit("t1", &[])]);
    rig.exec(&["resume", &session, "Go on"]);
    assert_completed(&rig.world, &rig.model);
}

fn a_question_is_answered_after_codex_has_exited(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("notify = ['sh', '-c', 'cat >> news']");
    open_and_delegate(model, json!({}));
    model.script(
        WORKER,
        [
            hcx(
                "task_block",
                json!({ "task_id": "t1", "reason": "Pages or a cursor?" }),
            ),
            shell(&format!(
                "env -u CODEX_THREAD_ID -u CODEX_SESSION_ID {} answer t1 Anything --json",
                world.program.display()
            )),
        ],
    );
    rig.exec(&["--sandbox", "workspace-write", "go"]);

    assert_has!(model.last(WORKER).outputs().concat(), "storage_error");
    assert_eq!(world.inbox()[0]["text"], "Pages or a cursor?");
    eventually("the person is notified", || {
        std::fs::read_to_string(world.home.join("news"))
            .is_ok_and(|news| news.contains("Pages or a cursor?"))
    });
    world.hcx(&["answer", "t1", "Use a cursor"]).ok();

    resume(
        &rig,
        delegate("t1", "/root/t1_api_2")
            .into_iter()
            .chain([approve("t1"), close()]),
    );
    for thread in ["/root", "/root/t1_api_2"] {
        assert_has!(
            model.requests(thread)[0].shown(),
            "Pages or a cursor?",
            "Use a cursor"
        );
    }
}

fn a_question_is_answered_and_a_mission_resumed_from_the_dashboard(rig: Rig) {
    let (world, model) = rig.init("");
    open_and_delegate(model, json!({}));
    model.script(
        WORKER,
        [hcx(
            "task_block",
            json!({ "task_id": "t1", "reason": "Pages or a cursor?" }),
        )],
    );
    rig.exec(&["go"]);
    world.hcx(&["mission", "pause"]).ok();
    browse(world, "answer", &Served::start(world, &["ui"]).url, "");
    resume(
        &rig,
        delegate("t1", "/root/t1_api_2")
            .into_iter()
            .chain([approve("t1"), close()]),
    );
    assert_has!(model.requests("/root/t1_api_2")[0].shown(), "Use a cursor");
}

fn a_result_is_approved_from_the_dashboard(rig: Rig) {
    let (world, model) = rig.init("checks.test.run = ['test', '-f', 'migrations/2.sql']");
    world.guard_migrations();
    open_and_delegate(model, json!({}));
    model.script("/root", [approve("t1"), say("It needs you")]);
    model.script(WORKER, [shell(MIGRATE), submit("t1", &[])]);
    rig.exec(&["go"]);

    // The director's turn ended with those words, so it was not sent back to repeat the denied call.
    assert_eq!(codes(&model.last("/root")), ["migration"]);
    assert!(!model.last("/root").shown().contains("It needs you"));
    browse(world, "approve", &Served::start(world, &["ui"]).url, "");
    assert_eq!(world.task("t1")["evidence"]["checks"][0]["passed"], true);
    resume(&rig, [close()]);
}

fn a_limit_that_holds_a_thread_is_raised_from_the_dashboard_over_tls(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("budget.at_limit = 'hold'\nbudget.session.tokens = 4000");
    open_and_delegate(model, json!({}));
    model.script("/root", [approve("t1"), close()]);
    model.script(WORKER, [keep_working(6), submit("t1", &[])]);
    let codex = rig.start(&["go"]);
    eventually("a thread is held", || !halted(world).is_empty());

    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    world.write("../cert.pem", issued.cert.pem());
    world.write("../key.pem", issued.signing_key.serialize_pem());
    let server = Served::start(
        world,
        &[
            "serve",
            "--tls-cert",
            "../cert.pem",
            "--tls-key",
            "../key.pem",
        ],
    );
    assert!(server.url.starts_with("https:"));
    let token = world
        .hcx(&["token", "create", "lead", "--access", "operator"])
        .ok();
    browse(world, "raise", &server.url, token.trim());
    Ran::finish(codex).ok();
    assert_completed(world, model);
    assert_eq!(
        world.json(&["budget"])["limits"][0]["limit"]["tokens"],
        5_000_000
    );
}
