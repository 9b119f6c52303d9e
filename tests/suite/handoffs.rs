//! Handoffs, contracts and workstreams.

use crate::support::*;
use crate::{assert_has, on_both_stores};

on_both_stores!(
    a_retry_makes_no_second_boundary_and_the_next_session_learns_what_changed,
    a_contract_ends_once_and_travels_with_the_handoff,
    a_person_lists_shows_and_forgets_handoffs,
    secrets_stay_out_of_handoffs_and_contracts
);

fn notes(source: &str, state: &str) -> Value {
    json!({ "source_id": source, "objective": "Port the parser", "state": state, "next_steps": ["Add tests"] })
}

fn hand_off(world: &World, source: &str) -> Value {
    let prepared = world
        .agent("a")
        .ok("handoff_current_work", notes(source, source));
    world.agent("a").ok(
        "commit_handoff",
        json!({ "handoff_id": prepared["handoff_id"] }),
    )["revision"]
        .take()
}

fn a_retry_makes_no_second_boundary_and_the_next_session_learns_what_changed(store: Store) {
    let world = store.user("");
    world.git(&["commit", "--allow-empty", "-m", "First"]);
    ["same.rs", "edited.rs"]
        .iter()
        .for_each(|file| world.write(file, "1"));
    world.mission(&[]);
    let (first, second) = (world.agent("a"), world.agent("b"));
    let prepared = first.ok("handoff_current_work", notes("one", "Half done"));
    assert_has!(
        prepared,
        r#""branch":"main""#,
        "same.rs",
        r#""mission_id":"m1""#,
        world.git(&["rev-parse", "HEAD"]).trim()
    );
    world.write("added.rs", "1");
    assert_has!(
        first.ok("handoff_current_work", notes("one", "Half done")),
        "h1",
        "added.rs"
    );
    second.refused("continue_handoff", json!({}), "not_found");
    assert_eq!([(); 2].map(|()| hand_off(&world, "one")), [1, 1]);
    assert_eq!(
        (
            world.count("handoff_prepared"),
            world.count("handoff_committed")
        ),
        (1, 1)
    );
    first.refused(
        "handoff_current_work",
        notes("one", "Reworded"),
        "idempotency_conflict",
    );

    world.write("edited.rs", "2");
    world.git(&["add", "."]);
    world.git(&["commit", "-m", "Second"]);
    let since = second.ok("continue_handoff", json!({}))["since"].take();
    assert_eq!(since["changed_files"], json!(["edited.rs"]));
    assert_has!(since["new_commits"], "Second");
    let notice =
        || Thread::root(&world, "root").context("SessionStart", json!({ "source": "startup" }));
    assert_has!(notice(), "continue_handoff");
    second.ok("acknowledge_handoff", json!({ "revision": 1 }));
    assert!(!notice().contains("handoff"));

    assert_eq!(hand_off(&world, "two"), 2);
    let older = second.ok("continue_handoff", json!({ "revision": 1 }));
    assert_has!(
        older,
        r#""state":"one""#,
        r#""latest_revision":2"#,
        r#""acknowledged_by":["b"#
    );
}

fn a_contract_ends_once_and_travels_with_the_handoff(store: Store) {
    let world = store.user("");
    let (agent, terms) = (
        world.agent("a"),
        json!({ "objective": "Port it", "acceptance_criteria": ["Tests pass"] }),
    );
    assert_eq!(
        [(); 2].map(|()| agent.ok("create_work_contract", terms.clone())["contract_id"].take()),
        ["c1"; 2]
    );
    let outcome =
        |outcome| json!({ "contract_id": "c1", "outcome": outcome, "summary": "As agreed" });
    agent.ok("record_task_outcome", outcome("completed"));
    agent.refused("record_task_outcome", outcome("failed"), "invalid_state");
    hand_off(&world, "one");
    assert_has!(
        agent.ok("continue_handoff", json!({}))["contracts"],
        "Tests pass",
        "completed"
    );
}

#[test]
fn workstreams_are_listed_and_bound_but_never_during_a_mission() {
    let world = World::new();
    let (agent, scope) = (world.agent("a"), || world.json(&["scope"])["scope"].take());
    let own = scope();
    hand_off(&world, "on main");
    agent.ok("bind_workstream", json!({ "workstream": "billing" }));
    assert_eq!(world.read(".git/hcx/scope"), "billing\n");
    assert_eq!(hand_off(&world, "on billing"), 1);
    let choices = agent.ok("select_handoff_workstream", json!({}));
    assert_eq!(
        (choices["candidates"].as_array().unwrap().len(), scope()),
        (2, json!("billing"))
    );
    assert_has!(choices["warnings"], "Ask the user");

    let sol = world.mission(&[]);
    agent.refused(
        "bind_workstream",
        json!({ "workstream": "other" }),
        "invalid_state",
    );
    assert_has!(
        world.refused(&["scope", "unbind"], "invalid_state"),
        "m1 is open"
    );
    sol.ok("mission_close", json!({ "outcome": "cancelled" }));
    world.hcx(&["scope", "unbind"]).ok();
    assert_eq!(
        (scope(), &agent.ok("continue_handoff", json!({}))["state"]),
        (own, &json!("on main"))
    );
}

fn a_person_lists_shows_and_forgets_handoffs(store: Store) {
    let world = store.user("");
    let agent = world.agent("a");
    assert_has!(world.hcx(&["handoff"]).ok(), "No handoffs");
    hand_off(&world, "the lexer works");
    hand_off(&world, "zanzibar");
    agent.ok("handoff_current_work", notes("draft", HOSTILE));
    agent.ok("acknowledge_handoff", json!({ "revision": 1 }));
    assert_has!(
        world.hcx(&["handoff"]).ok(),
        "h3",
        "draft",
        "not taken",
        "Port the parser"
    );
    assert_has!(
        world.hcx(&["handoff", "show"]).ok(),
        "h2",
        "zanzibar",
        "Add tests"
    );
    assert!(
        !world
            .hcx(&["handoff", "show", "h3"])
            .ok()
            .contains(['\u{1b}', '\u{9b}'])
    );
    world.refused(&["handoff", "show", "h9"], "not_found");
    world.refused(&["handoff", "forget", "h9"], "not_found");

    let mut by_an_agent = world.hcx_command(&["handoff", "forget", "h2"]);
    assert_has!(
        Ran::of(by_an_agent.env("HCX_AGENT", "a"), b"").failed(),
        "operator"
    );
    world.hcx(&["memory", "forget", "h2"]).ok();
    world.hcx(&["handoff", "forget", "h2"]).ok();
    assert_eq!(
        world.rows("handoffs WHERE doc LIKE '%zanzibar%' OR source_id LIKE '%zanzibar%'"),
        0
    );
    assert!(!world.home_holds("zanzibar"));
    assert_eq!(
        agent.ok("continue_handoff", json!({}))["state"],
        "the lexer works"
    );
    agent.refused("continue_handoff", json!({ "revision": 2 }), "not_found");
    assert_eq!(hand_off(&world, "later"), 3);
    world.hcx(&["audit", "verify"]).ok();
}

fn secrets_stay_out_of_handoffs_and_contracts(store: Store) {
    const KEY: &str = "ghp_abcdefghijklmnopqrstuvwxyz0123";
    let world = store.user("");
    let (agent, text) = (world.agent("a"), format!("Push with {KEY} today"));
    let handoff = json!({
        "source_id": "s", "objective": text, "state": text, "next_steps": [text], "decisions": [text], "open_questions": [text]
    });
    for (tool, arguments) in [
        ("handoff_current_work", handoff.clone()),
        ("handoff_current_work", handoff),
        (
            "create_work_contract",
            json!({ "objective": text, "acceptance_criteria": [text], "constraints": [text] }),
        ),
        (
            "record_task_outcome",
            json!({ "contract_id": "c1", "outcome": "completed", "summary": text, "evidence": [text] }),
        ),
    ] {
        assert_has!(agent.ok(tool, arguments)["warnings"], "secret is left out");
    }
    agent.ok("commit_handoff", json!({ "handoff_id": "h1" }));
    for table in ["handoffs", "contracts"] {
        assert_eq!(
            (
                world.rows(table),
                world.rows(&format!("{table} WHERE doc LIKE '%ghp%'"))
            ),
            (1, 0)
        );
    }
    assert!(!world.home_holds(KEY) && !json!(world.events()).to_string().contains(KEY));
}
