use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    three_levels_complete_a_mission: codex oldest_codex claude;
    forbidden_spawns_start_no_thread: codex oldest_codex;
    an_ordinary_spawn_works_out_of_a_mission: codex;
    a_rejected_task_is_done_again_by_a_second_child: codex claude;
    a_mission_completes_with_hooks_untrusted: codex;
    v1_spawns_are_governed_too: codex;
}

const TERRA: &str = "/root/t1_api";
const LUNA: &str = "/root/t1_api/t2_parser";

fn three_levels_complete_a_mission(rig: Rig) {
    let (world, model) = rig.init("");
    let leaf = spec(
        "parser",
        "luna",
        json!({ "effort": "max", "done_criteria": ["Handles empty input"], "writes": ["src"] }),
    );
    let opening = [
        create(json!({})),
        allocate(&[spec("api", "terra", json!({}))]),
        spawn_offered("/tasks/0/spawn"),
    ];
    model.script(
        "/root",
        opening
            .into_iter()
            .chain([wait_for("done /root/t1_api."), approve("t1"), close()]),
    );
    model.script(
        TERRA,
        [allocate(&[leaf])]
            .into_iter()
            .chain(delegate("t2", LUNA))
            .chain([approve("t2"), submit("t1", &[])]),
    );
    model.script(
        LUNA,
        [
            patch("src/parser.txt", "parsed"),
            submit("t2", &["src/parser.txt"]),
        ],
    );
    rig.exec(&["$prism Ship the feature"]);

    assert_completed(world, model);
    assert_has!(model.requests("/root")[0].shown(), "You are the director");
    let first = &model.requests(LUNA)[0];
    let effort = |request: &Request| {
        request.body[rig.either("reasoning", "output_config")]["effort"].clone()
    };
    assert_has!(first.body["model"], rig.either("gpt-5.6-luna", "haiku"));
    assert_eq!(effort(first), "max");
    assert_has!(
        first.shown(),
        "Objective of parser",
        "Handles empty input",
        "result_submit_candidate",
        "You do one hcx task"
    );
    assert!(
        !first.shown().contains("Objective of api"),
        "the leaf inherited its parent's conversation"
    );
    assert_eq!(effort(&model.requests(TERRA)[0]), "xhigh");
    // The leaf's three: its parent's allocate and verify, and its own submit. The parent's third is its own result.
    assert_eq!(
        [TERRA, LUNA].map(|path| model.last(path).replies().len()),
        [3, 1]
    );
    let leaf = world.task("t2");
    let stored = leaf["candidate"]["files"][0]["sha256"].as_str().unwrap();
    assert_eq!(
        (
            &leaf["state"],
            world.hcx(&["artifact", "get", stored]).ok().as_str()
        ),
        (&json!("committed"), "parsed\n")
    );
    assert!(
        ["/root", TERRA, LUNA]
            .iter()
            .all(|path| codes(&model.last(path)).is_empty())
    );
}

fn forbidden_spawns_start_no_thread(rig: Rig) {
    let (world, model) = rig.init("");
    let tasks = ["api", "docs"].map(|name| spec(name, "terra", json!({})));
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("leaf", "luna", json!({}))]),
            allocate(
                &[
                    &tasks[..],
                    &[spec("later", "terra", json!({ "depends_on": ["api"] }))],
                ]
                .concat(),
            ),
            spawn(json!({ "task_name": "t1_api", "agent_type": "hcx_luna" })),
            spawn(json!({ "task_name": "t1_api", "model": "gpt-5.6-luna" })),
            spawn(json!({ "task_name": "t1_api", "reasoning_effort": "low" })),
            spawn(json!({ "task_name": "helper" })),
            spawn(json!({ "task_name": "t3_later" })),
        ],
    );
    model.script(
        "/root",
        delegate("t1", TERRA)
            .into_iter()
            .chain([hcx("mission_close", json!({ "outcome": "cancelled" }))]),
    );
    model.script(
        TERRA,
        [spawn(json!({ "task_name": "t2_docs" })), submit("t1", &[])],
    );
    rig.exec(&["go"]);

    assert_eq!(model.threads(), ["/root", TERRA]);
    assert_eq!(codes(&model.last("/root")), ["may_spawn"]);
    assert_has!(
        model.last("/root").outputs().concat(),
        "needs agent_type hcx_terra, not hcx_luna",
        "needs model gpt-5.6-terra",
        "needs reasoning_effort xhigh, not low",
        "must open with one of its task ids",
        "t3 waits for t1 (ready)",
    );
    assert_has!(model.last(TERRA).outputs()[0], "t2 is not yours");
    assert_eq!(world.count("spawn_denied"), 6);
}

fn an_ordinary_spawn_works_out_of_a_mission(rig: Rig) {
    let (world, model) = rig.init("");
    model.script("/root", delegate("helper", "/root/helper"));
    model.script("/root/helper", [patch("note.txt", "by the helper")]);
    rig.exec(&["go"]);

    assert_eq!(world.read("note.txt"), "by the helper\n");
    assert!(
        !model
            .last("/root")
            .body
            .to_string()
            .contains("task_allocate"),
        "the tools are not deferred"
    );
    assert_eq!(
        ["missions", "events", "decisions"].map(|table| world.rows(table)),
        [0; 3]
    );
}

fn a_rejected_task_is_done_again_by_a_second_child(rig: Rig) {
    let (world, model) = rig.init("");
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
        ]
        .into_iter()
        .chain(delegate("t1", TERRA)),
    );
    model.script(
        "/root",
        [
            hcx(
                "result_verify",
                rejection("t1", "It crashes on empty input"),
            ),
            spawn_offered("/spawn"),
        ],
    );
    model.script(
        "/root",
        [wait_for("done /root/t1_api_2."), approve("t1"), close()],
    );
    model.script(TERRA, [submit("t1", &[])]);
    model.script("/root/t1_api_2", [submit("t1", &[])]);
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_has!(
        model.requests("/root/t1_api_2")[0].shown(),
        "It crashes on empty input"
    );
    assert_eq!(world.task("t1")["attempt"], 2);
}

fn a_mission_completes_with_hooks_untrusted(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    world.hcx(&["init"]).ok();
    let opening = |task| [allocate(&[task]), spawn_offered("/tasks/0/spawn")];
    model.script(
        "/root",
        [create(json!({}))]
            .into_iter()
            .chain(opening(spec("api", "terra", json!({})))),
    );
    model.script(
        "/root",
        [wait_for("done /root/t1_api."), approve("t1"), close()],
    );
    model.script(
        TERRA,
        [hcx("task_claim", id("t1"))]
            .into_iter()
            .chain(opening(spec("parser", "luna", json!({})))),
    );
    model.script(
        TERRA,
        [
            wait_for("done /root/t1_api/t2_parser."),
            approve("t2"),
            submit("t1", &[]),
            approve("t1"),
        ],
    );
    model.script(
        LUNA,
        [
            hcx("task_claim", id("t2")),
            submit("t2", &[]),
            approve("t2"),
        ],
    );
    rig.exec(&["go"]);

    assert_completed(world, model);
    let created = &model.last("/root").replies()[0];
    assert_eq!(created["hooks"], false);
    assert_has!(created, "Hooks are off", "/hooks");
    assert_has!(world.hcx(&["status"]).ok(), "Hooks are off");
    assert_has!(
        model.last(LUNA).replies()[0]["envelope"],
        "Objective of parser"
    );
    assert_eq!(
        [TERRA, LUNA].map(|path| codes(&model.last(path))),
        [["self_review"], ["self_review"]]
    );
}

fn v1_spawns_are_governed_too(rig: Rig) {
    let (world, model) = rig.init("");
    let v1_spawn = |arguments: Value| {
        Step::new(move |_| {
            Move::Respond(script(format!(
                "text(await tools.multi_agent_v1__spawn_agent({arguments}))"
            )))
        })
    };
    let watched = model.clone();
    let wait = Step::new(move |_| {
        eventually("the child has started", || watched.threads().len() == 2);
        let targets = json!({ "targets": [watched.last("/v1/1").thread] });
        Move::Respond(script(format!(
            "text(await tools.multi_agent_v1__wait_agent({targets}))"
        )))
    });
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
            v1_spawn(json!({ "message": "Help me" })),
        ],
    );
    model.script(
        "/root",
        [
            v1_spawn(json!({ "message": "Go", "task_name": "t1_api", "fork_turns": "none" })),
            wait,
            approve("t1"),
            close(),
        ],
    );
    model.script("/v1/1", [submit("t1", &[])]);
    // The root's model picks the protocol.
    rig.exec(&["-m", "gpt-5.6-luna", "go"]);

    assert_completed(world, model);
    assert_eq!(model.threads(), ["/root", "/v1/1"]);
    assert_has!(
        model.last("/root").shown(),
        "message must open with one of its task ids",
        "runs with model gpt-5.6-luna"
    );
    let first = &model.requests("/v1/1")[0];
    assert_eq!(first.body["model"], "gpt-5.6-terra");
    assert_has!(first.shown(), "Objective of api");
}
