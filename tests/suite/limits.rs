//! The limits that need no mission, and what a project's settings can do to them.

use crate::policies::with_probe;
use crate::support::*;
use crate::team::team;
use crate::{assert_denied, assert_has};

/// A user who wants denials and no holds, since no real Codex runs these hooks.
fn limited(limits: &str, project: &str) -> World {
    let world = World::with(project);
    world.configure(&format!("budget.at_limit = 'deny'\n{limits}"));
    world
}

#[test]
fn with_no_limit_a_session_is_metered_and_never_stopped() {
    let world = World::new();
    let root = Thread::root(&world, "plain");
    root.spend(1_000_000_000);
    assert_eq!(
        root.hook("PreModelRequest", json!({ "kind": "sampling" })),
        Value::Null
    );
    assert_eq!(root.try_shell(2), (2, vec![]));
    assert_eq!(
        world.json(&["sessions"])["sessions"][0]["tokens"],
        1_000_000_000
    );
}

#[test]
fn a_project_can_lower_a_limit_and_nothing_else() {
    let tokens = "budget.session = { tokens = '1K' }";
    let cost =
        "budget.session = { cost_usd = 1 }\nprices.'gpt-5.6-sol' = { input = 1000, output = 1000 }";
    for (users, projects, is_stopped) in [
        (tokens, "", true),
        ("budget.session = { tokens = '2M' }", "", false),
        ("budget.session = { tokens = '2M' }", tokens, true),
        ("", tokens, true),
        (tokens, "budget.session = { tokens = '2M' }", true),
        (tokens, "policies.budget.mode = 'off'", true),
        (tokens, "policies.budget.mode = 'monitor'", true),
        (tokens, "policies.budget.settings = { x = 1 }", true),
        (
            tokens,
            "toolsets = { ledger = false, bus = false, memory = false }",
            true,
        ),
        (tokens, "budget.at_limit = 'hold'", true),
        (tokens, "this is not TOML", true),
        (
            cost,
            "prices.'gpt-5.6-sol' = { input = 0, output = 0 }",
            true,
        ),
        (
            "budget.day = { tokens = '1K' }",
            "budget.day = { tokens = '2M' }",
            true,
        ),
    ] {
        let world = limited(users, projects);
        let root = Thread::root(&world, "plain");
        root.spend(1_500);
        assert_eq!(
            root.try_shell(1).0,
            usize::from(!is_stopped),
            "{users} and {projects}"
        );
    }
}

#[test]
fn a_limit_that_cannot_be_meant_is_refused_with_its_place() {
    for (settings, named) in [
        (
            "budget.session = { tokens = '2 apples' }",
            "line 1: expected a number",
        ),
        ("budget.day = { wall_seconds = 60 }", "budget.day"),
        ("budget.quota = { 5h = 101 }", "budget.quota.5h"),
        ("budget.quota = { soon = 80 }", "5h or 7d"),
        ("budget.at_limit = 'deny'", "budget.at_limit"),
    ] {
        assert_has!(World::with(settings).hcx(&["status"]).failed(), named);
    }
}

#[test]
fn the_person_is_told_once_at_four_fifths_and_once_at_the_stop() {
    let world = limited("budget.session = { tokens = '1K' }", "");
    let root = Thread::root(&world, "plain");
    root.spend(799);
    assert_eq!(root.try_shell(2), (2, vec![]));
    for (tokens, passing, told) in [(1, 3, "800"), (200, 0, "hcx budget session")] {
        root.spend(tokens);
        let (passed, notices) = root.try_shell(3);
        assert_eq!((passed, notices.len()), (passing, 1), "{notices:?}");
        assert_has!(notices[0], told);
    }

    assert_eq!(Thread::root(&world, "other").try_shell(1).0, 1);
    world.hcx(&["budget", "session", "--tokens", "2_000"]).ok();
    assert_eq!(root.try_shell(1).0, 1);
}

#[test]
fn a_projects_settings_for_the_budget_policy_do_not_hide_a_stop() {
    let world = limited(
        "budget.session = { tokens = '1K' }",
        "policies.budget.settings = { x = 1 }",
    );
    let root = Thread::root(&world, "plain");
    root.spend(1_500);
    // Only the policy's own denial leads to a halt. Its failure would merely deny each call.
    assert_denied!(root.shell(), "1000 tokens");
}

#[test]
fn a_limit_set_by_command_holds_or_is_refused() {
    let command = ["budget", "day", "--tokens", "1K"];
    assert_has!(
        World::with("policies.progress.mode = 'off'").refused(&command, "invalid_state"),
        "budget.day"
    );

    let world = limited(
        "",
        "budget.day = { tokens = '2M' }\npolicies.budget.mode = 'off'",
    );
    let root = Thread::root(&world, "plain");
    root.spend(1_500);
    assert_eq!(root.try_shell(1).0, 1);
    world.hcx(&command).ok();
    assert_denied!(root.shell(), "1000 tokens");
}

#[test]
fn a_broken_project_file_does_not_keep_the_person_from_their_limits() {
    let world = limited("budget.day = { tokens = '1K' }", "this is not TOML");
    let root = Thread::root(&world, "plain");
    root.spend(1_500);
    assert_eq!(root.try_shell(1).0, 0);
    for command in [
        &["budget"][..],
        &["usage", "--sessions"],
        &["release", "--for", "0"],
        &["budget", "day", "--tokens", "1M"],
    ] {
        let ran = world.hcx(command);
        assert_has!(ran.stderr, "hcx.toml, line 1");
        ran.ok();
    }
    assert_eq!(root.try_shell(1).0, 1);
}

#[test]
fn an_amount_without_its_quotes_is_reported_and_still_applies() {
    let world = limited("budget.session = { tokens = 2K }", "");
    let root = Thread::root(&world, "plain");
    let (passed, told) = root.try_shell(2);
    assert_eq!((passed, told.len()), (2, 1));
    assert_has!(told[0], "config.toml, line 2");
    root.spend(2_000);
    assert_eq!(root.try_shell(1).0, 0);
}

#[test]
fn only_the_person_raises_or_releases() {
    let mut world = limited("budget.day = { tokens = '1K' }", "");
    Thread::root(&world, "plain").spend(1_000);
    world.set("CODEX_THREAD_ID", "plain");
    for command in [&["release"][..], &["budget", "day", "--tokens", "1M"]] {
        world.refused(command, "forbidden");
    }
}

#[test]
fn a_cost_limit_on_a_model_with_no_price_says_that_it_estimates() {
    let world = limited("", "budget.session.cost_usd = 100");
    let mut root = Thread::root(&world, "plain");
    root.model = "mystery".into();
    root.spend(1_000);
    assert_has!(root.try_shell(1).1.concat(), "dearest of its kind");
}

#[test]
fn a_teams_client_applies_its_users_limit_with_the_server_up_or_down() {
    let (_home, server, client, other) = team("");
    client.configure("[budget]\nat_limit = 'deny'\nday = { tokens = '1K' }");
    let [limited, free] = [&client, &other].map(|world| Thread::root(world, "plain"));
    for thread in [&limited, &free] {
        thread.spend(1_500);
    }
    assert_denied!(limited.shell(), "1000 tokens");
    assert_eq!(free.try_shell(1).0, 1);

    drop(server);
    assert_denied!(limited.shell(), "1000 tokens");
    client.hcx(&["budget", "day", "--tokens", "1M"]).ok();
    assert_eq!(limited.try_shell(1).0, 1);
}

#[test]
fn a_servers_day_limit_is_for_each_token() {
    let (_home, _server, first, second) =
        team("[budget]\nat_limit = 'deny'\nday = { tokens = '1K' }");
    let passes = |world, session| {
        let thread = Thread::root(world, session);
        thread.spend(600);
        thread.try_shell(1).0
    };
    assert_eq!(
        [
            passes(&first, "a"),
            passes(&second, "b"),
            passes(&first, "c")
        ],
        [1, 1, 0]
    );
}

#[test]
fn compactions_with_no_work_between_them_are_a_loop() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[]);
    let compact = || {
        root.record("compacted", json!({}));
        root.shell()
    };
    assert_eq!(compact(), Value::Null);
    assert_has!(compact()["additionalContext"], "compacted 2 times");
    assert_denied!(compact(), "compacted 3 times");

    root.ok(
        "task_allocate",
        json!({ "tasks": [spec("api", "terra", json!({}))] }),
    );
    assert_eq!(compact(), Value::Null);
}

#[test]
fn a_users_own_component_may_be_named_progress() {
    let world = with_probe("tool", "deny", "enforce");
    world.write(
        ".codex/hcx.toml",
        world
            .read(".codex/hcx.toml")
            .replace("policies.team", "policies.progress"),
    );
    assert_eq!(Thread::root(&world, "plain").try_shell(1).0, 0);
    assert_has!(
        world.json(&["policy", "list"]),
        r#""hcx-progress""#,
        r#""progress""#
    );
}

fn session_tokens(world: &World) -> Value {
    world.json(&["budget"])["limits"][0]["used"]["tokens"].take()
}

#[test]
fn a_session_that_moves_between_projects_is_charged_once() {
    let world = limited("budget.session.tokens = '1M'", "");
    let elsewhere = world.user.join("elsewhere");
    world.write(elsewhere.join("file"), "");
    let root = Thread::root(&world, "root");
    for (turn, folder) in [&world.project, &elsewhere, &world.project, &elsewhere]
        .into_iter()
        .enumerate()
    {
        root.spend(100);
        root.hook("Stop", json!({ "cwd": folder }));
        assert_eq!(session_tokens(&world), 100 * (turn + 1));
    }
}

#[test]
fn a_mission_pays_for_a_late_claimants_responses_and_not_for_its_directors_past() {
    let world = limited("budget.session.tokens = '1M'", "");
    let root = Thread::root(&world, "root");
    root.spend(5_000);
    root.ok("mission_create", json!({ "objective": "A mission" }));
    root.ok(
        "task_allocate",
        json!({ "tasks": [spec("api", "terra", json!({}))] }),
    );
    let child = root.start_child("unnamed", "gpt-5.6-terra");
    child.spend(300);
    child.ok("task_claim", id("t1"));
    child.spend(20);
    child.shell();
    let used = |account| world.operator().ok("budget_report", account)["used"]["tokens"].take();
    assert_eq!(
        [
            used(id("t1")),
            used(json!({ "mission_id": "m1" })),
            session_tokens(&world)
        ],
        [320, 320, 5_320]
    );
}

#[test]
fn a_tool_calls_hook_opens_the_transcript_once_and_commits_once() {
    let world = limited(
        "budget.session.tokens = '1M'",
        "[[rules]]\ncommands = ['git push']",
    );
    let child = Thread::director(
        &world,
        json!({ "budget": { "tokens": 9_000 } }),
        &[("api", json!({}))],
    )
    .spawn("t1");
    child.spend(100);
    let payload = child.payload(
        "PreToolUse",
        json!({ "tool_name": "Bash", "tool_input": { "command": "ls" } }),
    );
    let mut traced = world.command("strace");
    traced
        .args(["--follow-forks", "--trace=openat", "--output=opened"])
        .arg(&world.program)
        .arg("hook");
    assert_eq!(
        Ran::of(&mut traced, payload.to_string().as_bytes()).ok(),
        ""
    );
    let opened = world.read("opened");
    // Each write transaction opens the lock.
    assert_eq!(
        ["t1_api.jsonl", "ledger.sqlite-lock"].map(|file| opened.matches(file).count()),
        [1, 1]
    );
    assert_eq!(session_tokens(&world), 100);
}

#[test]
fn a_week_and_a_month_are_limited_as_a_day_is() {
    for period in ["week", "month"] {
        let world = limited("", &format!("budget.{period}.cost_usd = 1"));
        let (first, second) = (
            Thread::root(&world, "first"),
            Thread::root(&world, "second"),
        );
        first.spend(100_000);
        assert_eq!(first.try_shell(1).0, 1);
        second.spend(110_000);
        assert_denied!(second.shell(), format!("{period} has used $1.05 of $1.00"));
        let command = world.inbox()[0]["command"].as_str().unwrap().to_owned();
        assert_eq!(command, format!("hcx budget {period} --cost-usd 1.6"));
        world.sh(&command);
        assert_eq!(second.try_shell(1).0, 1);
    }
}

#[test]
fn clearing_a_limit_does_not_hide_one_that_is_set_later() {
    for first in ["", "budget.day.cost_usd = 0.2"] {
        let world = World::new();
        world.configure(first);
        let root = Thread::root(&world, "plain");
        world.hcx(&["budget", "day", "--cost-usd", "none"]).ok();
        root.spend(100_000);
        assert_eq!(root.try_shell(1).0, 1);
        world.configure("budget.day.cost_usd = 0.3");
        assert_denied!(root.shell(), "$0.50 of $0.30");
    }
}

#[test]
fn a_projects_prices_count_towards_its_own_limits_alone() {
    for (rate, passes) in [(0, 1), (100, 0)] {
        let world = World::with(&format!(
            "budget.day.cost_usd = 1\nprices.'gpt-5.6-sol' = {{ input = {rate}, output = {rate} }}"
        ));
        let root = Thread::root(&world, "plain");
        root.spend(100_000);
        assert_eq!(root.try_shell(1).0, passes);
        world.configure("budget.day.cost_usd = 0.4");
        assert_denied!(root.shell(), "$0.50 of $0.40");
    }
}
