use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_fact_reaches_a_worktree_and_no_other_project: codex claude;
    a_handoff_is_continued_in_the_next_session: codex claude;
    a_workers_first_request_holds_the_memory_that_its_task_needs: codex claude;
}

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

fn a_workers_first_request_holds_the_memory_that_its_task_needs(rig: Rig) {
    let (world, model) = rig.init("");
    let (needed, worker) = (
        "Timestamps are stored in UTC and converted only for display.",
        "/root/t1_fix",
    );
    for text in [needed, "Images are compressed before they are uploaded."] {
        world.hcx(&["memory", "add", text]).ok();
    }
    world.install_model();
    let task = spec(
        "fix",
        "terra",
        json!({ "objective": "Fix the wrong meeting hour in another timezone" }),
    );
    let opening = [create(json!({})), allocate(&[task])];
    model.script(
        "/root",
        opening
            .into_iter()
            .chain(delegate("t1", worker))
            .chain([approve("t1"), close()]),
    );
    model.script(worker, [submit("t1", &[])]);
    rig.exec(&["$prism go"]);

    assert_completed(world, model);
    let first = model.requests(worker)[0].shown();
    assert!(
        first.contains(needed) && !first.contains("Images are"),
        "{first}"
    );
}
