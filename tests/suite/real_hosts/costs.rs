//! Every response is counted and priced, with no prices in the settings.

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_dollar_limit_stops_within_two_responses: codex oldest_codex;
    a_days_figures_are_the_sums_of_its_script: codex oldest_codex;
    a_thread_that_calls_no_tool_is_stopped: codex;
    loops_are_shown_as_waste_and_limits_are_proposed: codex;
}

/// At $5 a million, this many tokens cost a quarter of a dollar.
const QUARTER: u64 = 50_000;

fn a_dollar_limit_stops_within_two_responses(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("budget.session.cost_usd = 1");
    let unknown = ["-m", "gpt-7-sol", "-c", "features.code_mode=true"];
    for (name, flags) in [
        ("run-known", &[][..]),
        ("run-unknown", &unknown),
        ("run-ephemeral", &["--ephemeral"]),
    ] {
        if name == "run-ephemeral" && !rig.can_hold() {
            assert_has!(
                world.hcx(&["doctor"]).ok(),
                "An --ephemeral session is not counted"
            );
            continue;
        }
        model.script_on(name, [keep_working(20).costing(QUARTER)]);
        Ran::finish(rig.start(&[flags, &[name]].concat()));
        let requests = model.requests(&format!("/{name}")).len();
        assert!((4..=6).contains(&requests), "{name}: {requests} requests");
        let session = &world.json(&["sessions"])["sessions"][0];
        assert!(
            session["cost_usd"].as_f64() >= Some(1.0)
                && session["is_estimate"] == (name == "run-unknown"),
            "{session}"
        );
    }

    // The root's own responses are cheap, and each of its requests costs the guardian a quarter or more.
    model.reset();
    let escalate = |lap| {
        script(format!(
            "await tools.exec_command({{cmd: 'touch ../{lap}', sandbox_permissions: 'require_escalated', justification: 'x'}})"
        ))
    };
    model.script(
        "/root",
        (0..20).map(|lap| Step::new(move |_| Move::Respond(escalate(lap))).costing(10)),
    );
    let rate = if rig.can_hold() { QUARTER } else { 3 * QUARTER };
    model.script(
        "/v1/1",
        (0..20).map(|_| say(r#"{"outcome":"allow"}"#).costing(rate)),
    );
    Ran::finish(rig.start(&["--approve-for-me", "go"]));
    let reviews = model.requests("/v1/1").len();
    assert!((4..=6).contains(&reviews), "{reviews} reviews");
    assert_eq!(
        world.json(&["sessions"])["sessions"][0]["tokens"],
        model.all_tokens()
    );
}

fn a_days_figures_are_the_sums_of_its_script(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("budget.day.cost_usd = 100");
    // Each is its input, the cached part of that, its output, and its cost in micro-dollars at the list price of gpt-5.6-sol.
    let (short, long, review) = (
        ([10_000, 4_000, 100], 35_000),
        ([300_000, 0, 1_000], 3_045_000),
        ([22_000, 0, 0], 110_000),
    );
    let no_compaction = [
        "-c",
        "model_auto_compact_token_limit=900000",
        "-c",
        "model_context_window=1000000",
    ];
    model.script(
        "/root",
        [
            shell("true").using(short.0),
            say("One").using(short.0),
            say("Two").using(short.0),
            say("Three").using(long.0),
        ],
    );
    model.script(
        "/v1/1",
        [shell("true").using(review.0), say("Fine").using(review.0)],
    );
    rig.exec(&["The first prompt"]);
    let first = model.last("/root").thread;
    rig.exec(&["resume", &first, "again"]);
    rig.exec(&[&no_compaction[..], &["fork", &first, "aside"]].concat());
    rig.exec(&["review", "--uncommitted"]);

    let script = [short, short, short, long, review, review];
    assert_eq!(model.request_count(), script.len());
    let tokens: u64 = script
        .iter()
        .map(|([input, cached, output], _)| input - cached + output)
        .sum();
    let expected = json!([
        tokens,
        script.iter().map(|(_, cost)| f64::from(*cost)).sum::<f64>() / 1e6
    ]);
    let (usage, limits) = (
        world.json(&["usage", "--since", "today"]),
        world.json(&["budget"]),
    );
    let day = &limits["limits"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == "day")
        .unwrap()["used"];
    assert_eq!(
        [
            json!([usage["tokens"], usage["cost_usd"]]),
            json!([day["tokens"], day["cost_usd"]])
        ],
        [expected.clone(), expected]
    );
    assert_has!(
        world.hcx(&["usage"]).ok(),
        "today",
        "363K",
        "$3.37",
        "The first prompt"
    );
}

fn a_thread_that_calls_no_tool_is_stopped(rig: Rig) {
    let (world, model) = rig.init("");
    let think = || {
        (0..30).map(|lap| {
            Step::new(move |_| Move::Respond(script(format!("text({lap} * 7)")))).costing(QUARTER)
        })
    };
    model.script_on(
        "run-mission",
        [create(json!({ "budget": { "cost_usd": 1 } }))]
            .into_iter()
            .chain(think()),
    );
    Ran::finish(rig.start(&["run-mission"]));
    world.configure("budget.session.cost_usd = 1");
    model.script_on("run-session", think());
    Ran::finish(rig.start(&["run-session"]));
    let requests = ["/run-session", "/run-mission"].map(|path| model.requests(path).len());
    // A mission's thread has three responses in which to wind up.
    assert!(requests[0] == 4 && requests[1] <= 9, "{requests:?}");
}

fn loops_are_shown_as_waste_and_limits_are_proposed(rig: Rig) {
    let (world, model) = rig.init("");
    world.refused(&["budget", "propose"], "not_found");
    model.script_on(
        "run-loop",
        (0..30).map(|_| shell("cat missing").costing(QUARTER)),
    );
    ["run-loop", "second", "third"]
        .iter()
        .for_each(|prompt| _ = Ran::finish(rig.start(&[prompt])));
    let usage = world.json(&["usage"]);
    assert_eq!(
        usage["wasted_on_loops"]["tokens"].as_u64().unwrap() + 3 * QUARTER,
        model.tokens("/run-loop")
    );

    assert_has!(
        world.hcx(&["init"]).ok(),
        "`hcx budget propose --accept` limits you to $"
    );
    world.configure("# Mine\n[budget]\nday = { tokens = '9M', cost_usd = 77 }\n");
    let limit = world.json(&["budget", "propose", "--accept"])["proposal"]["session_usd"]
        .as_f64()
        .unwrap();
    assert!(
        (2.0..4.0).contains(&(limit / usage["by_session"][0]["cost_usd"].as_f64().unwrap())),
        "{limit}"
    );
    assert_has!(
        world.read(world.home.join("config.toml")),
        "# Mine",
        "cost_usd = 77"
    );
    assert_eq!(
        world.json(&["budget"])["limits"][0]["limit"]["cost_usd"],
        limit
    );
}
