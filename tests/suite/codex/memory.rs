use super::*;
use crate::support::rig::Rig;
use crate::{assert_has, in_both_codexes};

in_both_codexes!(
    a_fact_reaches_a_worktree_and_no_other_project,
    a_handoff_is_continued_in_the_next_session
);

fn a_fact_reaches_a_worktree_and_no_other_project(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    world.hcx(&["install", "--user", "--trust-hooks"]).ok();
    world.git(&["commit", "--allow-empty", "-m", "First"]);
    world.git(&["worktree", "add", "../worktree"]);
    world.git(&["init", "../other"]);
    let fact = "Database migrations are applied with scripts/migrate.sh, never by hand";
    model.script("/root", [hcx("remember_memory", json!({ "text": fact }))]);
    rig.exec(&["Keep that in mind"]);

    let first_request_in = |folder| {
        model.reset();
        rig.exec(&[
            "-C",
            folder,
            "How should I apply a migration to our databases?",
        ]);
        model.requests("/root")[0].shown()
    };
    assert_has!(first_request_in("../worktree"), fact, "k1@1");
    assert!(!first_request_in("../other").contains("migrate.sh"));
    assert_eq!(world.rows("sources"), 3);
}

fn a_handoff_is_continued_in_the_next_session(rig: Rig) {
    let (world, model) = rig.init("");
    let notes = json!({ "source_id": "s", "objective": "Port it", "state": "The lexer works", "next_steps": ["Parse"] });
    model.script(
        "/root",
        [
            hcx("handoff_current_work", notes),
            hcx("commit_handoff", json!({ "handoff_id": "h1" })),
        ],
    );
    rig.exec(&["$project-context handoff this work"]);
    assert_has!(model.requests("/root")[0].shown(), "do not ask again");
    assert_eq!(model.last("/root").replies()[1]["revision"], 1);

    world.write("later.rs", "");
    model.reset();
    model.script(
        "/root",
        [
            hcx("continue_handoff", json!({})),
            hcx("acknowledge_handoff", json!({ "revision": 1 })),
        ],
    );
    rig.exec(&["Carry on"]);
    assert_has!(model.requests("/root")[0].shown(), "a handoff from");
    let continued = &model.last("/root").replies()[0];
    assert_eq!(
        (&continued["state"], &continued["since"]["changed_files"]),
        (&json!("The lexer works"), &json!(["later.rs"]))
    );
    assert_eq!(world.count("handoff_acknowledged"), 1);
}
