//! The `notify` command.

use super::*;
use crate::team::team;

const RECORD: &str = "notify = ['sh', '-c', 'cat >> news']";

/// Waits until the command, which runs in hcx's home, has been given this many pieces of news.
#[track_caller]
fn news(world: &World, count: usize) -> Vec<Value> {
    let read = || std::fs::read_to_string(world.home.join("news")).unwrap_or_default();
    eventually("the news has arrived", || {
        read().matches('\n').count() >= count
    });
    read().lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn each_item_and_each_ended_mission_is_sent_once() {
    let world = World::new();
    world.configure(RECORD);
    let (root, worker) = blocked(&world, HOSTILE);
    let first = &news(&world, 1)[0];
    assert_eq!(
        (&first["kind"], &first["text"]),
        (&json!("question"), &json!(HOSTILE))
    );
    assert_eq!(first["scope"], world.json(&["scope"])["scope"]);

    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                world.operator().ok(
                    "artifact_put",
                    json!({ "text": "Any write looks for news" }),
                )
            });
        }
    });
    world.hcx(&["answer", "t1", "Yes"]).ok();
    worker.shell();

    worker.ok("task_block", asking("t1", HOSTILE));
    news(&world, 2);
    root.ok("mission_close", json!({ "outcome": "cancelled" }));
    let kinds: Vec<_> = news(&world, 3)
        .iter()
        .map(|it| it["kind"].clone())
        .collect();
    assert_eq!(kinds, ["question", "question", "mission"]);
    assert!(!world.home.join("ran").exists() && !world.project.join("ran").exists());
}

#[test]
fn a_command_that_has_not_finished_holds_up_no_hook() {
    let world = World::new();
    world.configure(
        "notify = ['sh', '-c', 'touch began; until [ -e go ]; do sleep 0.1; done; cat >> news']",
    );
    let root = Thread::director(&world, json!({ "budget": { "tokens": 10 } }), &[]);
    root.spend(100);
    assert_eq!(root.try_shell(1).0, 0);
    eventually("the command runs", || world.home.join("began").exists());
    assert_eq!(root.try_shell(1).0, 0);
    assert!(!world.home.join("news").exists());
    world.write(world.home.join("go"), "");
    assert_eq!(news(&world, 1)[0]["kind"], "limit");
}

#[test]
fn doctor_reports_a_command_that_fails() {
    let world = World::new();
    world.configure("notify = ['sh', '-c', 'echo No display >&2; exit 1']");
    blocked(&world, "Which port?");
    eventually("doctor names the failure", || {
        world.hcx(&["doctor"]).stdout.contains("No display")
    });
    assert_eq!(world.inbox().len(), 1);
}

#[test]
fn a_project_cannot_name_the_command() {
    assert_has!(
        World::with(RECORD).refused(&["status"], "invalid_argument"),
        "a project cannot set notify"
    );
}

#[test]
fn a_teams_server_sends_the_news_of_its_clients() {
    let (home, _server, first, _) = team(RECORD);
    blocked(&first, "Which port?");
    let item = &news(&home, 1)[0];
    assert_eq!(
        (&item["scope"], &item["task_id"]),
        (&json!("app"), &json!("t1"))
    );
}
