//! The loop breaker stops a thread that learns nothing new, and leaves other repetition alone.

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_looping_child_is_reported_to_its_parent: codex oldest_codex claude;
    identical_commands_stop_by_the_tenth: codex claude;
    a_slow_poll_and_an_edit_and_test_cycle_are_left_alone: codex claude;
}

const FAILING: &str = "echo x >> laps; cat missing";

fn identical_commands_stop_by_the_tenth(rig: Rig) {
    let (world, model) = rig.init("");
    for (name, command, in_mission) in [
        ("run-plain", FAILING.to_owned(), true),
        ("run-sleepy", format!("sleep 0.1; {FAILING}"), true),
        ("run-outside", FAILING.to_owned(), false),
    ] {
        world.write("laps", "");
        if !in_mission {
            world.configure("budget.loop_breaker = 'everywhere'");
        }
        model.script_on(
            name,
            in_mission
                .then(|| create(json!({})))
                .into_iter()
                .chain((0..30).map(|_| shell(&command))),
        );
        let ran = Ran::finish(rig.start(&[name]));

        let laps = world.read("laps").lines().count();
        let requests = model.requests(&format!("/{name}"));
        assert!((4..10).contains(&laps), "{name}: {laps} ran: {ran:#?}");
        assert!(requests.len() <= 12, "{name}: {} requests", requests.len());
        assert_has!(
            requests[laps + usize::from(in_mission)].shown(),
            "the same output"
        );
        if in_mission {
            world.hcx(&["mission", "cancel"]).ok();
        }
    }
}

fn a_slow_poll_and_an_edit_and_test_cycle_are_left_alone(rig: Rig) {
    let (world, model) = rig.init("");
    model.script("/root", [create(json!({}))]);
    model.script(
        "/root",
        (0..8).map(|_| shell("sleep 1.6; echo x >> laps; echo still building")),
    );
    model.script(
        "/root",
        (0..10).flat_map(|n| [patch("code.txt", &format!("try {n}")), shell(FAILING)]),
    );
    model.script(
        "/root",
        [hcx("mission_close", json!({ "outcome": "cancelled" }))],
    );
    rig.exec(&["go"]);
    assert_eq!(world.read("laps").lines().count(), 18);
    assert!(!model.last("/root").shown().contains("the same output"));
}

fn a_looping_child_is_reported_to_its_parent(rig: Rig) {
    let (world, model) = rig.init("");
    // Claude Code's parent would wait for ever for a child that is held, so there its turn is ended.
    let interrupt = rig.either(
        collaborate("interrupt_agent", json!({ "target": "t1_api" })),
        meanwhile(|| ()),
    );
    let news = rig.either("t1_api is held", "t1_api was stopped");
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
        [
            poll_for(news),
            interrupt,
            shell("touch parent"),
            hcx("mission_close", json!({ "outcome": "cancelled" })),
        ],
    );
    model.script("/root/t1_api", (0..30).map(|_| shell(FAILING)));
    rig.exec(&["go"]);

    assert_has!(model.last("/root").shown(), news);
    assert!(world.project.join("parent").exists());
    let requests = model.requests("/root/t1_api").len();
    assert!(
        requests <= if rig.can_hold() { 10 } else { 12 },
        "{requests} requests"
    );
}
