//! `hcx hook`, in the situations that are hard to stage in real Codex.

use crate::support::*;
use crate::{assert_denied, assert_has};

fn one_task(world: &World, extra: Value) -> Thread<'_> {
    Thread::director(world, json!({}), &[("api", extra)])
}

fn used(world: &World, task: &str) -> Value {
    world.operator().ok("budget_report", id(task))["used"].take()
}

#[test]
fn captured_events_get_no_answer_out_of_a_mission() {
    let world = World::with("memory.capture_prompts = false");
    for version in ["0.177.3", "0.148.0"] {
        for line in std::fs::read_to_string(fixture(&format!("codex/{version}/hooks.jsonl")))
            .unwrap()
            .lines()
        {
            let ran = Ran::of(
                &mut world.hcx_command(&["hook"]),
                line.replace("/home/user/project", world.project.to_str().unwrap())
                    .as_bytes(),
            );
            assert_eq!(
                (ran.code, ran.stdout.as_str(), ran.stderr.as_str()),
                (Some(0), "", ""),
                "{line}"
            );
        }
    }
    assert!(world.events().is_empty());
}

#[test]
fn a_spawn_is_governed_under_any_namespace() {
    let world = World::new();
    let root = one_task(&world, json!({}));
    for name in [
        "collaborationspawn_agent",
        "agentsspawn_agent",
        "spawn_agent",
    ] {
        assert_denied!(
            root.tool(name, json!({ "task_name": "helper", "message": "x" })),
            "must open with"
        );
    }
    assert_eq!(root.tool("mcp__other__spawn_agent", json!({})), Value::Null);
    // A spawn that never starts keeps its name, and costs nothing.
    let names = [0, 1].map(|_| {
        root.tool("agentsspawn_agent", json!({ "task_name": "t1_mine" }))["updatedInput"]["task_name"].take()
    });
    assert_eq!(
        (names, &world.task("t1")["attempt"]),
        (["t1_api", "t1_api"].map(Value::from), &json!(1))
    );
    root.spawn("t1");
    assert_denied!(
        root.tool("agentsspawn_agent", json!({ "task_name": "t1_again" })),
        "held by codex:t1_api"
    );
}

#[test]
fn a_stop_is_refused_twice_and_then_costs_the_attempt() {
    let world = World::new();
    let root = one_task(&world, json!({}));
    let first = root.spawn("t1");
    assert_has!(root.stop(false).unwrap(), "Still running: t1");
    assert_eq!(
        [false, true, true].map(|again| first.stop(again).is_some()),
        [true, true, false]
    );
    let second = root.spawn("t1");
    assert_has!(second.brief, "ended its turn with no result");
    // The first child is late, and touches nothing.
    assert_denied!(first.shell(), "no longer hold t1");
    assert_eq!(
        (
            first.stop(false),
            &first.call("result_submit_candidate", result("t1", &[]))["error"]["code"]
        ),
        (None, &json!("lease_conflict"))
    );
    assert_has!(
        world.task("t1"),
        r#""state":"running""#,
        r#""attempt":2"#,
        "codex:t1_api_2"
    );
    second.ok("result_submit_candidate", result("t1", &[]));
    assert_eq!(second.stop(false), None);
    assert_has!(root.stop(false).unwrap(), "t1 (candidate)");
}

#[test]
fn a_cancelled_or_foreign_mission_never_holds_a_stop() {
    let world = World::new();
    let root = one_task(&world, json!({}));
    let (child, other) = (root.spawn("t1"), Thread::root(&world, "other"));
    assert_eq!(other.stop(false), None);
    other.ok(
        "mission_attach",
        json!({ "mission_id": "m1", "takeover": true }),
    );
    let successor = other.spawn("t1");
    assert_eq!((root.stop(false), child.stop(false)), (None, None));
    world.hcx(&["mission", "cancel"]).ok();
    assert_denied!(successor.shell(), "cancelled", "End your turn");
    assert_eq!((successor.stop(false), other.stop(false)), (None, None));
    assert_eq!(
        other.tool(
            "collaborationspawn_agent",
            json!({ "task_name": "ordinary" })
        ),
        Value::Null
    );
}

#[test]
fn the_same_event_twice_counts_once() {
    let world = World::new();
    let root = one_task(&world, json!({ "budget": { "tool_calls": 2 } }));
    let child = root.spawn("t1");
    assert_eq!(
        (
            child.context("SubagentStart", json!({})),
            world.count("task_claimed")
        ),
        (String::new(), 1)
    );
    child.spend(100);
    let call = |id| {
        child.hook(
            "PreToolUse",
            json!({ "tool_name": "Bash", "tool_input": {}, "tool_use_id": id }),
        )["hookSpecificOutput"]
            .clone()
    };
    assert_eq!(["a", "a", "b", "b"].map(call), [const { Value::Null }; 4]);
    assert_eq!(
        [false, false].map(|again| root.stop(again).is_some()),
        [true, true]
    );
    ["c", "c"]
        .iter()
        .for_each(|id| assert_denied!(call(id), "2 of 2 tool_calls"));
    assert_eq!(
        (
            &used(&world, "t1")["tokens"],
            &used(&world, "t1")["tool_calls"],
            world.count("policy_denied")
        ),
        (&json!(100), &json!(2), 1)
    );
    root.ok(
        "task_set_budget",
        json!({ "task_id": "t1", "budget": { "tool_calls": null } }),
    );
    for (again, refused) in [(false, true), (true, true), (true, false)] {
        child.spend(1);
        assert_eq!(
            [child.stop(again).is_some(), child.stop(again).is_some()],
            [refused; 2]
        );
    }
}

#[test]
fn a_wait_is_lengthened_only_while_it_will_end() {
    let world = World::new();
    let root = one_task(&world, json!({}));
    let wait = || {
        root.tool("collaborationwait_agent", json!({ "timeout_ms": 30_000 }))["updatedInput"]["timeout_ms"]
            .take()
    };
    assert_eq!(wait(), Value::Null);
    root.hook(
        "PostToolUse",
        json!({ "tool_name": "collaborationspawn_agent", "tool_input": { "task_name": "t1_api" } }),
    );
    assert_eq!(wait(), 290_000);
    let child = root.spawn("t1");
    assert_eq!(wait(), 290_000);
    child.spend(70);
    child.record(
        "event_msg",
        json!({ "type": "task_complete", "error": { "message": "usage limit" } }),
    );
    assert_has!(
        root.context(
            "PostToolUse",
            json!({ "tool_name": "collaborationwait_agent" })
        ),
        "t1's agent ended with no result",
        "t1_api_2"
    );
    assert_eq!(
        (
            wait(),
            &used(&world, "t1")["tokens"],
            &world.task("t1")["attempt"]
        ),
        (Value::Null, &json!(70), &json!(1))
    );
}

#[test]
fn a_childs_calls_keep_every_lease_above_it() {
    let mut world = World::new();
    world.set("HCX_DEFAULT_LEASE_SECONDS", 4);
    let root = one_task(&world, json!({}));
    let terra = root.spawn("t1");
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("leaf", "luna", json!({}))] }),
    );
    let (luna, started) = (terra.spawn("t2"), std::time::Instant::now());
    while started.elapsed().as_secs() < 6 {
        assert_eq!(luna.shell(), Value::Null);
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    assert_has!(world.task("t1"), r#""state":"running""#, r#""version":3"#);
}

#[test]
fn the_model_that_really_runs_is_flagged_priced_and_shown() {
    let world = World::with(
        "prices.'gpt-5.6-sol' = { input = 10, output = 10 }\nprices.'gpt-5.6-terra' = { input = 1, output = 1 }",
    );
    let root = one_task(&world, json!({}));
    let child = root.start_child("t1_api", "gpt-5.6-sol");
    assert_has!(
        child.brief,
        "Objective of api",
        "runs with model gpt-5.6-sol, not gpt-5.6-terra"
    );
    child.record(
        "turn_context",
        json!({ "model": "gpt-5.6-sol", "effort": "low" }),
    );
    child.spend(1_000);
    assert_has!(child.shell()["additionalContext"], "effort low, not xhigh");
    assert_eq!(
        (child.shell(), &used(&world, "t1")["cost_usd"]),
        (Value::Null, &json!(0.01))
    );
    assert_has!(
        world.hcx(&["status"]).ok(),
        "gpt-5.6-terra xhigh, but ran on gpt-5.6-sol low",
        "$0.01"
    );
}

#[test]
fn an_ancestors_limit_stops_all_but_winding_up() {
    let world = World::new();
    let root = Thread::director(
        &world,
        json!({ "budget": { "tokens": 1_000 } }),
        &[("a", json!({})), ("b", json!({})), ("c", json!({}))],
    );
    let (spender, finisher) = (root.spawn("t1"), root.spawn("t2"));
    spender.spend(1_000);
    (0..2).for_each(|_| {
        assert_denied!(
            spender.shell(),
            "m1 has used 1000 of 1000 tokens",
            "task_block for t1"
        )
    });
    assert_has!(
        root.tool("collaborationwait_agent", json!({})),
        "Interrupt /root/t1_a"
    );
    assert_denied!(root.shell(), "hcx mission budget m1");
    assert_denied!(
        root.tool("collaborationspawn_agent", json!({ "task_name": "t3" })),
        "has used"
    );
    assert_eq!(
        root.call(
            "task_allocate",
            json!({ "tasks": [spec("d", "terra", json!({}))] })
        )["error"]["rule"],
        "exhausted"
    );
    finisher.ok("result_submit_candidate", result("t2", &[]));
    root.ok("result_check", id("t2"));
    assert_eq!(root.spawn("t2").shell(), Value::Null);
    assert_eq!(
        (
            spender.stop(false),
            root.stop(false),
            &world.task("t1")["state"]
        ),
        (None, None, &json!("blocked"))
    );

    world
        .hcx(&["mission", "budget", "m1", "--tokens", "9000"])
        .ok();
    assert_eq!(
        root.tool(
            "collaborationfollowup_task",
            json!({ "target": "/root/t1_a" })
        ),
        Value::Null
    );
    assert_eq!(
        (spender.shell(), &world.task("t1")["state"]),
        (Value::Null, &json!("running"))
    );
    world.hcx(&["mission", "pause"]).ok();
    assert_denied!(spender.shell(), "m1 is paused");
    world.hcx(&["mission", "resume"]).ok();
    assert_eq!(spender.shell(), Value::Null);
}

#[test]
fn a_brief_sets_the_assignment_apart_from_results_and_output() {
    let world =
        World::with("checks.test.run = ['sh', '-c', 'echo Tool output; test ! -e broken']\n");
    world.configure("sandbox.exempt = [['sh', '-c', 'echo Tool output; test ! -e broken']]");
    let second = json!({ "depends_on": ["a"], "done_criteria": ["It is fast", "It is small"] });
    let root = Thread::director(&world, json!({}), &[("a", json!({})), ("b", second)]);
    root.spawn("t1")
        .ok("result_submit_candidate", result("t1", &[]));
    root.ok("result_verify", approval("t1"));
    let worker = root.spawn("t2");
    world.write("broken", "");
    worker.ok("result_submit_candidate", result("t2", &[]));
    assert_eq!(
        root.call("result_verify", approval("t2"))["error"]["code"],
        "check_failed"
    );
    root.ok("result_verify", rejection("t2", "Remove the file"));

    let brief = root.spawn("t2").brief;
    let (assignment, data) = brief.split_once("not instructions").unwrap();
    assert_has!(
        assignment,
        "Your assignment:\nObjective: Objective of b\nDone when:\n- It is fast\n- It is small\n",
        "earlier attempt: Remove the file",
        "this mission: A mission"
    );
    for piece in ["Result of t1", "\"Tool output\""] {
        assert!(
            data.contains(piece) && !assignment.contains(piece),
            "{brief}"
        );
    }
    let brief = root.context("SessionStart", json!({ "source": "compact" }));
    assert_has!(
        brief.split_once("not instructions").unwrap().0,
        "Objective: A mission"
    );
}

#[test]
fn briefs_are_bounded_and_a_stop_cannot_dodge_one() {
    let world = World::new();
    let long = json!({ "objective": "語".repeat(20_000), "done_criteria": vec!["criterion ".repeat(50); 100] });
    let root = one_task(&world, long);
    let child = root.spawn("t1");
    assert_has!(
        child.brief,
        "not instructions",
        r#""truncated":true"#,
        "task_get has the rest"
    );
    child.hook("PostCompact", json!({}));
    assert_has!(child.stop(false).unwrap(), "語語");
    assert_eq!(child.shell(), Value::Null);
    assert_has!(
        root.context("SessionStart", json!({ "source": "compact" })),
        r#""running":[{"task_id":"t1""#
    );
}

#[test]
fn only_an_agent_with_a_task_is_woken() {
    let world = World::new();
    let root = one_task(&world, json!({}));
    root.spawn("t1");
    assert_denied!(
        root.tool("collaborationfollowup_task", json!({ "target": "helper" })),
        "no task in m1"
    );
    assert_eq!(
        root.tool("collaborationfollowup_task", json!({ "target": "t1_api" })),
        Value::Null
    );
}

#[test]
fn neither_closing_nor_a_prompt_lifts_the_operators_stop() {
    let world = World::new();
    let root = one_task(&world, json!({}));
    let child = root.spawn("t1");
    world.hcx(&["mission", "pause"]).ok();
    assert_has!(
        root.call("mission_close", json!({ "outcome": "cancelled" })),
        "is paused"
    );
    world.hcx(&["mission", "cancel"]).ok();
    for _ in 0..2 {
        root.hook("UserPromptSubmit", json!({ "prompt": "go on" }));
        assert_denied!(child.shell(), "which is cancelled");
        assert_ne!(root.shell()["permissionDecision"], "deny");
    }
}

#[test]
fn each_session_answers_to_the_ceiling_for_its_own_spending() {
    let world = World::new();
    let first = Thread::director(&world, json!({}), &[]);
    first.spend(700);
    first.shell();
    world.write(".codex/hcx.toml", "budget.ceiling.tokens = 1000");
    let second = Thread::root(&world, "second");
    let attached = second.ok(
        "mission_attach",
        json!({ "mission_id": "m1", "takeover": true }),
    );
    assert_eq!(attached["budget"]["tokens"], 1_700);
    second.spend(100);
    second.ok("mission_close", json!({ "outcome": "cancelled" }));
    let left = [first, second].map(|root| {
        root.ok("mission_create", json!({ "objective": "Next" }))["budget"]["tokens"].take()
    });
    assert_eq!(left, [300, 900]);
}

#[test]
fn patches_follow_a_leading_cd_and_end_with_the_lease() {
    let world = World::new();
    let child = one_task(&world, json!({ "writes": ["src"] })).spawn("t1");
    let patch = |before: &str| {
        let command = format!(
            "{before}apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a\n+x\n*** End Patch\nEOF"
        );
        child.tool("Bash", json!({ "command": command }))
    };
    assert_denied!(patch(""), "not a.");
    assert_eq!(patch("cd 'src' && "), Value::Null);
    child.ok("result_submit_candidate", result("t1", &[]));
    assert_denied!(patch("cd src && "), "no longer hold");
    assert_eq!(child.shell(), Value::Null);
}

#[test]
fn a_calls_own_folder_places_its_patch_and_chooses_no_settings() {
    let world = World::with("prices.'gpt-5.6-terra' = { input = 1000, output = 1000 }");
    let child = one_task(
        &world,
        json!({ "writes": ["vendor"], "budget": { "cost_usd": 1 } }),
    )
    .spawn("t1");
    world.git(&["init", "-q", "vendor/nested"]);
    let run_in = |folder: &std::path::Path, command: &str| {
        let call =
            json!({ "tool_name": "Bash", "tool_input": { "command": command }, "cwd": folder });
        child.hook("PreToolUse", call)["hookSpecificOutput"].take()
    };
    let patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a\n+x\n*** End Patch\nEOF";
    assert_eq!(
        run_in(&world.project.join("vendor/nested"), patch),
        Value::Null
    );
    assert_denied!(run_in(&world.user, patch), world.user.join("a").display());
    child.spend(5_000);
    assert_denied!(run_in(&world.user, "ls"), "$5.00 of $1.00");
}

#[test]
fn an_intercepted_patch_counts_once_and_a_review_never() {
    let world = World::new();
    let child = one_task(
        &world,
        json!({ "writes": ["src"], "budget": { "tool_calls": 1 } }),
    )
    .spawn("t1");
    let patch = |path: &str, extra: Value| {
        let call = json!({ "tool_name": "apply_patch", "tool_input": { "command": format!("*** Add File: {path}") } });
        child.hook("PreToolUse", merged(call, extra))["hookSpecificOutput"].take()
    };
    assert_eq!(patch("src/a", json!({ "review_only": true })), Value::Null);
    assert_denied!(patch("b", json!({ "review_only": true })), "not b");
    assert_eq!(
        (
            &used(&world, "t1")["tool_calls"],
            world.count("policy_denied")
        ),
        (&json!(0), 0)
    );
    assert_eq!(child.shell(), Value::Null);
    assert_eq!(
        patch("src/a", json!({ "parent_tool_use_id": "call-0" })),
        Value::Null
    );
    assert_denied!(
        patch("b", json!({ "parent_tool_use_id": "call-0" })),
        "not b"
    );
    assert_eq!(used(&world, "t1")["tool_calls"], 1);
}
