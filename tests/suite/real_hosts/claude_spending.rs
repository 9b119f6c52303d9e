//! What is counted and stopped in Claude Code, where children run in the background and some requests are on no line.

use super::*;
use crate::support::rig::Rig;

crate::in_hosts! {
    the_total_is_claude_codes_own_with_children_a_fork_and_a_compaction: claude;
    no_background_child_goes_on_spending: claude;
    a_prompt_at_a_spent_limit_sends_no_request: claude;
}

/// The last totals that Claude Code wrote for a session: counted tokens, cached tokens and dollars.
fn cost_state(world: &World, session: &str) -> (u64, u64, f64) {
    let line = world.sh(&format!(
        "grep -h '\"cost-state\"' ../.claude/projects/*/{session}.jsonl | tail -1"
    ));
    let state: Value = serde_json::from_str(&line).unwrap();
    let models = || state["modelUsage"].as_object().unwrap().values();
    let sum = |key: &str| models().map(|it| it[key].as_u64().unwrap()).sum::<u64>();
    (
        sum("inputTokens") + sum("cacheCreationInputTokens") + sum("outputTokens"),
        sum("cacheReadInputTokens"),
        models().map(|it| it["costUSD"].as_f64().unwrap()).sum(),
    )
}

fn the_total_is_claude_codes_own_with_children_a_fork_and_a_compaction(mut rig: Rig) {
    rig.world.set("CLAUDE_CODE_FORK_SUBAGENT", 1);
    let (world, model) = rig.init("");
    world.configure("budget.day.cost_usd = 1000");
    let agent = |name: &str, more: Value| {
        claudes(
            "Agent",
            merged(json!({ "description": name, "prompt": "Go." }), more),
        )
    };
    model.script(
        "/root",
        [
            agent("a", json!({ "model": "haiku" })),
            wait_for("done /root/a."),
            agent("b", json!({ "subagent_type": "fork" })),
            wait_for("done /root/b."),
        ],
    );
    model.script(
        "/root",
        [
            shell("true").using([990_000, 400, 50]),
            shell("echo compacted"),
        ],
    );
    model.script(
        "/root/a",
        [
            shell("true"),
            agent("c", json!({ "model": "sonnet" })),
            wait_for("done /root/a/c."),
        ],
    );
    model.script("/root/b", [shell("true")]);
    rig.exec(&["go"]);
    assert_eq!(
        model.threads(),
        ["/root", "/root/a", "/root/a/c", "/root/b"]
    );
    world.sh("grep -q compact_boundary ../.claude/projects/*/*.jsonl");

    let assert_totals_agree = || {
        let (tokens, cached, dollars) = cost_state(world, &model.last("/root").thread);
        assert_eq!(tokens, model.all_tokens());
        let (ledger, transcripts) = (
            world.json(&["budget"])["limits"][0]["used"].take(),
            world.json(&["usage", "--sessions"])["total"].take(),
        );
        for total in [&ledger, &transcripts] {
            assert_eq!(total["tokens"], tokens, "{total}");
            assert!(
                (total["cost_usd"].as_f64().unwrap() - dollars).abs() < 1e-4,
                "{total} against ${dollars}"
            );
        }
        assert_eq!(transcripts["cached_tokens"], cached);
    };
    assert_totals_agree();

    // A forked session's totals carry on from its parent's.
    model.script("/root", [shell("echo forked")]);
    rig.exec(&[
        "--resume",
        &model.last("/root").thread,
        "--fork-session",
        "Go on",
    ]);
    assert_totals_agree();
}

fn no_background_child_goes_on_spending(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure(&format!(
        "budget.session.tokens = {}",
        10 * TOKENS_PER_RESPONSE
    ));
    model.script(
        "/root",
        ["a", "b"].map(|name| spawn(json!({ "task_name": name }))),
    );
    for path in ["/root", "/root/a", "/root/b"] {
        model.script(path, [keep_working(40)]);
    }
    rig.exec(&["go"]);
    // Each of the three threads has three responses in which to wind up, and may have been in the middle of two more.
    assert!(
        (10..=25).contains(&model.request_count()),
        "{} requests",
        model.request_count()
    );
    assert_eq!(
        world.json(&["budget"])["limits"][0]["used"]["tokens"],
        model.all_tokens()
    );
}

fn a_prompt_at_a_spent_limit_sends_no_request(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("budget.day.tokens = 2000");
    model.script("/root", [keep_working(40)]);
    rig.exec(&["go"]);
    let requests = model.request_count();
    rig.exec(&["resume", "--last", "Go on"]);
    rig.exec(&["Start afresh"]);
    assert_eq!(model.request_count(), requests);
}
