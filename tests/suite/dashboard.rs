//! The dashboard, in headless Chromium. The steps are in `tests/web/dashboard.cjs`.

use crate::assert_has;
use crate::support::rig::{isolated, tools};
use crate::support::*;

const MARKUP: &str =
    "<img src=x onerror=\"document.title='ran'\"></script><script>document.title='ran'</script>";

fn browse(world: &World, arguments: [&str; 3]) {
    let mut node = world.command(tools().join("web/node"));
    node.env("NODE_PATH", tools().join("web/node_modules"))
        .arg(fixture("../web/dashboard.cjs"));
    Ran::of(node.args(arguments), b"").ok();
}

#[test]
fn an_operator_watches_and_steers_a_mission() {
    isolated(|| {
        let world = World::with("memory.flush_on_capture = true");
        eventually("a candidate is proposed", || {
            Thread::root(&world, "root").prompt("Never use tabs in this project.");
            world.json(&["memory", "list", "--state", "candidate"])["memories"] != json!([])
        });
        let ui = Served::start(&world, &["ui"]);
        browse(&world, ["steer", &ui.url, MARKUP]);
        assert_eq!(
            [
                "mission_paused",
                "mission_resumed",
                "memory_accepted",
                "mission_closed"
            ]
            .map(|it| world.count(it)),
            [1; 4]
        );
        assert_eq!(world.task("t1")["budget"]["tokens"], 9_000);

        let (origin, token) = ui.url.split_once("/?token=").unwrap();
        let (question, token) = (
            Some(r#"{"arguments":{"name":"x"}}"#),
            format!("Bearer {token}"),
        );
        assert_eq!(http(&format!("{origin}/api/status"), &[], question).0, 401);
        assert_eq!(
            http(
                &format!("{origin}/api/agent_start"),
                &[("authorization", &token)],
                question
            )
            .0,
            404
        );
        assert_has!(
            Ran::of(
                world.hcx_command(&["ui"]).env("CODEX_THREAD_ID", "root"),
                b""
            )
            .failed(),
            "Only the operator"
        );
    });
}

#[test]
fn five_thousand_tasks_are_drawn_a_screen_at_a_time() {
    isolated(|| {
        let world = World::new();
        world.mission(&[("a", json!({}))]);
        world.copy_task(1, 4_999);
        browse(&world, ["large", &Served::start(&world, &["ui"]).url, ""]);
    });
}

#[test]
fn a_read_only_visitor_signs_in_and_is_shut_out_when_revoked() {
    isolated(|| {
        let world = World::new();
        world.mission(&[("a", json!({}))]);
        let token = world
            .hcx(&["token", "create", "reader", "--access", "read-only"])
            .ok();
        browse(
            &world,
            [
                "visit",
                &Served::start(&world, &["serve"]).url,
                token.trim(),
            ],
        );
    });
}

#[test]
fn the_demo_opens_on_a_mission_under_way_and_leaves_nothing() {
    let mut world = World::without_home();
    world.set("TMPDIR", world.project.display().to_string());
    let mut demo = Served::start(&world, &["demo", "--ui"]);
    let (origin, token) = demo.url.split_once("/?token=").unwrap();
    let question = Some(r#"{"arguments":{"mission_id":"m2"}}"#);
    let (_, reply) = http(
        &format!("{origin}/api/mission_timeline"),
        &[("authorization", &format!("Bearer {token}"))],
        question,
    );
    assert_has!(reply, "luna-tokenise-2", "task_blocked", "gpt-5.6-terra");
    kill("INT", demo.child.id());
    assert!(demo.child.wait().unwrap().success());
    assert_eq!(
        (
            world.project.read_dir().unwrap().count(),
            world.home.exists()
        ),
        (1, false)
    );
}
