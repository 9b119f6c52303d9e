//! Spent limits and memory candidates as items.

use super::*;

#[test]
fn each_spent_limit_gives_a_command_that_lifts_it() {
    let limit = json!({ "budget": { "tokens": 1_000 } });
    for (settings, mission, task, command) in [
        ("", limit.clone(), json!({}), "hcx budget m1 --tokens 1900"),
        ("", json!({}), limit.clone(), "hcx budget t1 --tokens 1900"),
        (
            "budget.session.tokens = 1000",
            json!({}),
            json!({}),
            "hcx budget s1 --tokens 1900",
        ),
        (
            "budget.day.tokens = 1000",
            json!({}),
            json!({}),
            "hcx budget day --tokens 1900",
        ),
    ] {
        let world = World::new();
        world.configure(&format!("budget.at_limit = 'deny'\n{settings}"));
        let root = Thread::director(&world, mission, &[("a", task)]);
        let worker = root.spawn("t1");
        assert!(world.inbox().is_empty());
        worker.spend(1_200);
        assert_eq!(worker.try_shell(1).0, 0, "{command}");
        assert_eq!(commands(&world), [command]);
        world.sh(command);
        assert!(world.inbox().is_empty(), "{command}");
        assert_eq!(worker.try_shell(1).0, 1, "{command}");
    }
}

#[test]
fn a_limit_that_is_already_spent_is_set_with_a_warning() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[("a", json!({}))]);
    let worker = root.spawn("t1");
    worker.spend(1_200);
    worker.shell();
    for id in ["t1", "m1"] {
        assert_has!(
            world.json(&["budget", id, "--tokens", "5"])["warnings"],
            "so the work stops"
        );
    }
    assert_has!(
        world.hcx(&["status"]).ok(),
        "has reached its limit on tokens"
    );
    world.refused(&["budget", "--tokens", "5M"], "invalid_argument");
}

#[test]
fn candidates_come_last_and_cannot_bury_the_rest() {
    let world = World::new();
    let (root, _) = blocked(&world, "Which port?");
    root.prompt(
        &(1..=23)
            .map(|n| format!("Never use the module number{n}.\n"))
            .collect::<String>(),
    );
    let inbox = world.json(&["inbox"]);
    assert_eq!(
        (
            inbox["items"].as_array().unwrap().len(),
            &inbox["more_candidates"]
        ),
        (21, &json!(3))
    );
    assert_eq!(inbox["items"][0]["kind"], "question");
    world.sh(&commands(&world)[1]);
    assert_eq!(world.count("memory_accepted"), 1);
}
