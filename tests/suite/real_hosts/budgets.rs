use std::sync::mpsc;

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    metered_tokens_equal_the_script: codex oldest_codex;
    a_looping_child_is_stopped_and_carries_on_after_a_raise: codex oldest_codex;
    a_workdir_changes_neither_the_rules_nor_the_count: codex oldest_codex;
    resumes_with_quota_headers_are_charged_in_full_at_their_tier: codex oldest_codex;
    a_result_over_budget_is_kept: codex;
}

const TERRA: &str = "/root/t1_api";

fn metered_tokens_equal_the_script(rig: Rig) {
    let prices = ["sol", "terra", "luna"].map(|name| {
        format!("prices.'gpt-5.6-{name}' = {{ input = 2, cached_input = 1, output = 10 }}\n")
    });
    let (world, model) = rig.init("");
    world.configure(&prices.concat());
    let [compacted, forked, interrupted, retried] =
        ["t2_long", "t3_fork", "t4_slow", "t4_slow_2"].map(|name| format!("{TERRA}/{name}"));
    let (is_stuck, stuck) = mpsc::channel();
    model.script(
        "/root",
        [
            shell("echo before the mission").costing(7_777),
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
        ],
    );
    model.script(
        "/root",
        delegate("t1", TERRA)
            .into_iter()
            .chain([approve("t1").costing(210_000), close()]),
    );
    model.script(
        TERRA,
        [allocate(
            &["long", "fork", "slow"].map(|name| spec(name, "luna", json!({}))),
        )],
    );
    model.script(TERRA, delegate("t2", &compacted));
    model.script(
        TERRA,
        [
            spawn(json!({ "task_name": "t3", "fork_turns": "all" })),
            wait_for(&format!("done {forked}.")),
        ],
    );
    model.script(
        TERRA,
        [
            spawn(json!({ "task_name": "t4" })),
            meanwhile(move || stuck.recv().unwrap()),
        ],
    );
    model.script(
        TERRA,
        [collaborate(
            "interrupt_agent",
            json!({ "target": "t4_slow" }),
        )],
    );
    model.script(
        TERRA,
        delegate("t4", &retried)
            .into_iter()
            .chain(["t2", "t3", "t4"].map(approve))
            .chain([submit("t1", &[])]),
    );
    model.script(
        &compacted,
        [
            shell("echo big").costing(220_000),
            shell("echo held back"),
            submit("t2", &[]),
        ],
    );
    model.script(
        &forked,
        [shell("echo forked").costing(1_234), submit("t3", &[])],
    );
    let hang = meanwhile(move || {
        is_stuck.send(()).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(600));
    });
    model.script(&interrupted, [shell("echo slow").costing(4_321), hang]);
    model.script(&retried, [submit("t4", &[])]);
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_has!(model.requests(&forked)[0].shown(), "Objective of api");
    assert_has!(
        model.last(&compacted).shown(),
        "A summary",
        "held back so that you read your brief",
        "Objective of long"
    );
    assert_has!(
        model.last("/root").shown(),
        "A summary",
        "You direct hcx mission m1"
    );
    assert_eq!(world.task("t4")["attempt"], 1);
    let used = |about: Value| world.operator().ok("budget_report", about)["used"].clone();
    let leaves = [
        model.tokens(&compacted),
        model.tokens(&forked),
        model.tokens(&interrupted) + model.tokens(&retried),
    ];
    assert_eq!(
        ["t2", "t3", "t4"].map(|task| used(id(task))["tokens"].as_u64().unwrap()),
        leaves
    );
    let subtree = leaves.iter().sum::<u64>() + model.tokens(TERRA);
    assert_eq!(used(id("t1"))["tokens"], subtree);
    assert_eq!(
        used(json!({}))["tokens"],
        subtree + model.tokens("/root") - 7_777
    );
    // One response of 1,234 uncached tokens, and two of 600 uncached, 400 cached and 50 out.
    assert_eq!(
        (&used(id("t3"))["cost_usd"], &used(id("t3"))["tool_calls"]),
        (&json!(0.006668), &json!(2))
    );
    let by_model = &world.json(&["usage", "m1"])["by_model"];
    assert_eq!(
        (&by_model[0]["name"], &by_model[0]["tokens"]),
        (&json!("gpt-5.6-luna"), &json!(leaves.iter().sum::<u64>()))
    );

    model.script("/root", [say("again").costing(3_000)]);
    rig.exec(&["resume", &model.last("/root").thread, "Go on"]);
    let history = world.json(&["usage", "--sessions"]);
    assert_eq!(history["tokens"], model.all_tokens());
    assert_eq!(history["by_session"][0]["tokens"], model.all_tokens());
    let subagents = history["by_subagent"].as_array().unwrap();
    assert_eq!(subagents.len(), 5);
    for share in subagents {
        assert_eq!(
            share["tokens"],
            model.tokens(share["name"].as_str().unwrap()),
            "{share}"
        );
    }
}

fn a_looping_child_is_stopped_and_carries_on_after_a_raise(rig: Rig) {
    let (world, model) = rig.init("");
    let limit = 10 * TOKENS_PER_RESPONSE;
    let looping = Step::new(
        |request| match request.shown().contains("or task_block for t1") {
            true => Move::Pass,
            false => Move::Repeat(script(
                "await tools.exec_command({cmd: 'echo x >> laps'})".into(),
            )),
        },
    );
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec(
                "api",
                "terra",
                json!({ "budget": { "tokens": limit } }),
            )]),
        ],
    );
    let wake = || {
        collaborate(
            "followup_task",
            json!({ "target": "t1_api", "message": "gAAAAABopaque" }),
        )
    };
    model.script(
        "/root",
        [
            spawn(json!({ "task_name": "t1" })),
            wait_for("out of budget"),
            hcx("task_get", id("t1")),
            wake(),
        ],
    );
    model.script(
        "/root",
        [
            hcx(
                "task_set_budget",
                json!({ "task_id": "t1", "budget": { "tokens": 10 * limit } }),
            ),
            wake(),
        ],
    );
    model.script(
        "/root",
        [wait_for("done /root/t1_api."), approve("t1"), close()],
    );
    model.script(
        TERRA,
        [
            looping,
            hcx("task_block", because("t1")),
            say("out of budget"),
            patch("late.txt", "x"),
            submit("t1", &["late.txt"]),
        ],
    );
    rig.exec(&["go"]);

    assert_completed(world, model);
    // The tenth response reaches the limit. Older versions write its usage only after its call.
    let stopped = model
        .requests(TERRA)
        .iter()
        .position(|it| it.shown().contains("or task_block for t1"))
        .unwrap();
    assert!(
        (10..=11).contains(&stopped),
        "it was stopped at response {stopped}"
    );
    assert!(
        (1..stopped).contains(&world.read("laps").lines().count()),
        "{}",
        world.read("laps")
    );
    assert_eq!(
        model
            .last(TERRA)
            .shown()
            .matches("Plan to finish soon")
            .count(),
        1
    );
    assert_eq!(model.last("/root").replies()[2]["state"], "blocked");
    assert_has!(
        model.last("/root").shown(),
        "Raise it with task_set_budget first"
    );
    assert_eq!(
        (&world.task("t1")["attempt"], model.threads().len()),
        (&json!(1), 2)
    );
}

fn a_result_over_budget_is_kept(rig: Rig) {
    let (world, model) = rig.init("budget.ceiling = { tokens = 10_000 }");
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
            approve("t1"),
            close(),
            shell("touch escaped"),
            create(json!({ "objective": "Another" })),
        ],
    );
    model.script(
        TERRA,
        [
            patch("done.txt", "x"),
            submit("t1", &["done.txt"]).costing(50_000),
        ],
    );
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert!(
        world.json(&["usage", "m1"])["total"]["tokens"]
            .as_u64()
            .unwrap()
            > 50_000
    );
    assert_eq!(codes(&model.last("/root")), ["exhausted"]);
    assert!(!world.project.join("escaped").exists());

    // The person's next prompt lifts the stop, but not the ceiling.
    model.script(
        "/root",
        [
            shell("touch allowed"),
            create(json!({ "objective": "Another" })),
        ],
    );
    rig.exec(&["resume", &model.last("/root").thread, "Something else"]);
    assert!(world.project.join("allowed").exists());
    assert_eq!(codes(&model.last("/root")), ["exhausted", "exhausted"]);
}

/// With a quota window in its transcript, Codex 0.148 starts its running total again at each resume.
fn resumes_with_quota_headers_are_charged_in_full_at_their_tier(rig: Rig) {
    rig.world.write(
        rig.config(),
        format!("service_tier = 'fast'\n{}", rig.world.read(rig.config())),
    );
    let (world, model) = rig.init("");
    world.configure(
        "prices.'gpt-5.6-sol' = { input = 1, output = 1, priority = { input = 2, output = 2 } }",
    );
    model.report_quota(10, 4_000_000_000);
    model.script(
        "/root",
        [
            create(json!({})).costing(1_000),
            say("first").costing(4_000),
        ],
    );
    rig.exec(&["go"]);
    for tokens in [700, 700, 6_000] {
        model.script("/root", [say("again").costing(tokens)]);
        rig.exec(&["resume", &model.last("/root").thread, "Go on"]);
    }
    let total = &world.json(&["usage", "m1"])["total"];
    assert_eq!(
        (&total["tokens"], &total["cost_usd"]),
        (&json!(12_400), &json!(0.0248))
    );
    let history = world.json(&["usage", "--sessions"]);
    assert_eq!(
        (&history["tokens"], &history["cost_usd"]),
        (&json!(12_400), &json!(0.0248))
    );
    assert_eq!(history["quota"][0]["used_percent"], 10.0);
}

fn a_workdir_changes_neither_the_rules_nor_the_count(rig: Rig) {
    let (world, model) = rig.init("prices.'gpt-5.6-terra' = { input = 1, output = 1 }");
    world.git(&["init", "-q", "vendor/nested"]);
    let run = |arguments: Value| {
        let code = format!("text((await tools.exec_command({arguments})).output)");
        Step::new(move |_| Move::Respond(script(code.clone())))
    };
    let patch = "cd vendor/nested && apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a\n+x\n*** End Patch\nEOF";
    let escape =
        json!({ "cmd": format!("touch {}/escaped", world.project.display()), "workdir": "/usr" });
    let task = spec(
        "api",
        "terra",
        json!({ "writes": ["vendor"], "budget": { "cost_usd": 0.1 } }),
    );
    model.script(
        "/root",
        [create(json!({})), allocate(&[task])]
            .into_iter()
            .chain(delegate("t1", TERRA)),
    );
    // Codex 0.148 writes a response's usage after its call, so there the costly response's own call passes.
    let costly = run(json!({ "cmd": "true", "workdir": "/usr" })).costing(150_000);
    let count = hcx("budget_report", json!({}));
    model.script(
        TERRA,
        [run(json!({ "cmd": patch })), count, costly, run(escape)],
    );
    rig.exec(&["go"]);

    assert_eq!(world.read("vendor/nested/a"), "x\n");
    assert_eq!(
        model.last(TERRA).replies()[0]["used"]["tool_calls"],
        2,
        "the patch and the report"
    );
    assert!(!world.project.join("escaped").exists());
    assert_has!(model.last(TERRA).shown(), "of $0.10 cost_usd");
}
