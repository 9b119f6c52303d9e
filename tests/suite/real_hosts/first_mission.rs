//! A new user's first mission: one `hcx init`, and a model that is careless with its arguments.

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_flat_mission_runs_on_the_newest_models: codex oldest_codex;
    plain_mistakes_cost_no_turn_and_three_errors_cost_one: codex;
    doctor_names_the_models_that_a_cost_limit_cannot_count: codex;
}

fn a_flat_mission_runs_on_the_newest_models(rig: Rig) {
    let (world, model, worker) = (&rig.world, &rig.model, "/root/t1_api");
    let config = world.read(rig.config());
    world.write(rig.config(), config.replace("model = 'gpt-5.6-sol'\n", ""));
    world
        .hcx(&["init", "--models", "latest", "--flat", "--trust-hooks"])
        .ok();
    // Like a real director, this one knows of no role until hcx names it.
    let allocate_to_first_role = Step::new(|request| {
        let role = request.replies().pop().unwrap()["roles"][0]["role"].take();
        let tasks = json!({ "tasks": [spec("api", role.as_str().unwrap(), json!({}))] });
        Move::Respond(script(format!(
            "text('reply ' + (await tools.mcp__hcx__task_allocate({tasks})).content[0].text)"
        )))
    });
    model.script(
        "/root",
        [
            create(json!({})),
            allocate_to_first_role,
            spawn_offered("/tasks/0/spawn"),
            wait_for(&format!("done {worker}.")),
            approve("t1"),
            close(),
        ],
    );
    model.script(worker, [patch("api.txt", "An API"), submit("t1", &[])]);
    rig.exec(&["$prism go"]);

    assert_completed(world, model);
    let expected = if rig.can_hold() {
        ["gpt-6.3-astra", "gpt-6-luna"]
    } else {
        ["gpt-5.6-sol", "gpt-5.6-luna"]
    };
    assert_eq!(
        ["/root", worker].map(|path| model.last(path).body["model"].take()),
        expected
    );
    assert_has!(
        model.requests(worker)[0].shown(),
        "Objective: Objective of api",
        "mission: Ship the feature"
    );
    let shown = model.last("/root").shown();
    assert!(!shown.contains("runs with model"), "{shown}");
    assert_has!(world.hcx(&["doctor"]).ok(), "newest of its kind");
    assert_eq!(
        world.json(&["init", "--models", "latest", "--flat"])["changes"],
        json!([])
    );
}

fn plain_mistakes_cost_no_turn_and_three_errors_cost_one(rig: Rig) {
    let (world, model) = rig.init("");
    let task = |extra| merged(json!({ "name": "api", "objective": "Build it" }), extra);
    let steps = [
        create(
            json!({ "success_criteria": "It ships", "risk": "Low", "budget": { "tokens": "900K" } }),
        ),
        allocate(&[task(
            json!({ "role": "worker", "risk": "grave", "budget": { "token": 1 } }),
        )]),
        allocate(&[task(
            json!({ "role": "Terra", "writes": "src", "effort": "MAX", "budget": { "tokens": "50000" } }),
        )]),
        spawn_offered("/tasks/0/spawn"),
        wait_for("done /root/t1_api."),
        hcx(
            "result_verify",
            json!({ "task_id": 1, "approved": true, "commit": "true" }),
        ),
        hcx("mission_close", json!({ "outcome": "COMPLETED" })),
    ];
    model.script("/root", steps);
    let result = json!({ "task_id": "1", "summary": "Built", "unresolved": "Nothing much" });
    model.script("/root/t1_api", [hcx("result_submit_candidate", result)]);
    rig.exec(&["$prism go"]);

    assert_completed(world, model);
    assert_eq!(codes(&model.last("/root")), ["invalid_argument"]);
    assert_has!(
        model.last("/root").replies()[1]["error"]["message"],
        "tasks[0].role",
        "tasks[0].risk",
        "tasks[0].budget.token"
    );
    assert_eq!(model.requests("/root/t1_api").len(), 2);
}

fn doctor_names_the_models_that_a_cost_limit_cannot_count(rig: Rig) {
    let settings = "budget.session.cost_usd = 5\nroles.luna.models = ['codex-auto-review']\n";
    let (world, _) = rig.init(settings);
    assert_has!(
        world.hcx(&["doctor"]).stdout,
        "no price for codex-auto-review."
    );
    world.write(
        ".codex/hcx.toml",
        format!("{settings}prices.codex-auto-review = {{ input = 1, output = 2 }}"),
    );
    assert_has!(world.hcx(&["doctor"]).stdout, "has a price");
}
