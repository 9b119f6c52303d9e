//! A fault on the agent's machine is never permission, and never silent.

use std::io::Write;

use crate::policies::with_probe;
use crate::support::rig::isolated;
use crate::support::*;
use crate::{assert_denied, assert_has};

fn tool_calls(world: &World) -> Value {
    world.operator().ok("budget_report", id("t1"))["used"]["tool_calls"].take()
}

fn child_with_five_calls(world: &World) -> Thread<'_> {
    Thread::director(
        world,
        json!({}),
        &[("api", json!({ "budget": { "tool_calls": 5 } }))],
    )
    .spawn("t1")
}

#[test]
fn a_project_cannot_switch_off_what_the_users_limits_need() {
    for mode in ["off", "monitor"] {
        let world = World::with(
            &["spawn", "effort", "budget"]
                .map(|it| format!("policies.{it}.mode = '{mode}'\n"))
                .concat(),
        );
        world.write(
            world.home.join("config.toml"),
            "budget.ceiling.tokens = 100\nroles.terra.efforts = ['xhigh']",
        );
        let root = Thread::director(&world, json!({}), &[]);
        for (task, rule) in [
            (spec("a", "luna", json!({})), "may_spawn"),
            (spec("a", "terra", json!({ "effort": "max" })), "effort"),
        ] {
            assert_eq!(
                root.call("task_allocate", json!({ "tasks": [task] }))["error"]["rule"],
                rule,
                "{mode}"
            );
        }
        root.spend(100);
        assert_denied!(root.shell(), "100 of 100 tokens");
    }
}

#[test]
fn nor_the_limit_that_the_operator_puts_on_a_mission() {
    let world = World::with("policies.budget.mode = 'off'");
    let root = Thread::director(&world, json!({ "budget": { "tokens": 10 } }), &[]);
    root.spend(100);
    assert_eq!(root.shell(), Value::Null);
    world.hcx(&["mission", "budget", "--tokens", "50"]).ok();
    assert_denied!(root.shell(), "100 of 50 tokens");
}

#[test]
fn broken_settings_leave_the_users_limits_and_the_last_good_copy_in_force() {
    let world = World::with("tasks.max_attempts = 2");
    let users = world.home.join("config.toml");
    world.write(
        &users,
        "budget.ceiling.cost_usd = 1\nprices.'gpt-5.6-terra' = { input = 1000, output = 1000 }",
    );
    let root = Thread::director(&world, json!({}), &[("api", json!({}))]);
    world.write(".codex/hcx.toml", "[pricess]");
    let child = root.spawn("t1");
    let (passed, told) = root.try_shell(2);
    assert_eq!(
        (passed, told.len()),
        (2, 0),
        "the spawn's hook has told the person"
    );
    child.spend(5_000);
    assert_denied!(child.shell(), "$5.00 of $1.00");
    child.ok("task_block", because("t1"));

    world.write(".codex/hcx.toml", "");
    world.write(&users, "budget.cieling.cost_usd = 1");
    let (passed, told) = root.try_shell(3);
    assert_eq!((passed, told.len()), (0, 1));
    assert_has!(told[0], "config.toml, line 1", "Did you mean `ceiling`");
}

#[test]
fn a_broken_file_frees_nobody_from_a_component() {
    // The user's component, beside a project's file that has never been good.
    let world = with_probe("tool", "deny", "enforce");
    let probe = world.read(".codex/hcx.toml");
    let in_place = probe.replace(
        "team.wasm",
        world.project.join(".codex/team.wasm").to_str().unwrap(),
    );
    world.write(world.home.join("config.toml"), in_place);
    world.write(".codex/hcx.toml", "[broken");
    let plain = Thread::root(&world, "plain");
    assert_denied!(plain.shell(), "probe saw");

    // The project's own, first with no good copy of its file, and then with one.
    world.write(world.home.join("config.toml"), "");
    world.write(".codex/hcx.toml", format!("{probe}[broken"));
    assert_denied!(plain.shell(), "probe saw");
    world.write(".codex/hcx.toml", probe.replace("sha256", "sha265"));
    assert_denied!(plain.shell(), "could not decide", "hcx.toml, line");
    world.write(".codex/hcx.toml", &probe);
    plain.shell();
    world.write(".codex/hcx.toml", "[broken");
    assert_denied!(plain.shell(), "probe saw");
}

#[test]
fn a_limit_holds_while_the_ledger_is_locked_and_the_calls_are_counted_later() {
    let world = World::new();
    let child = child_with_five_calls(&world);
    let lock = world.lock_ledger();
    let (passed, told) = child.try_shell(12);
    assert_eq!((passed, told.len(), tool_calls(&world)), (5, 1, json!(0)));
    assert_has!(told[0], "locked", "counted later");
    drop(lock);
    let (passed, told) = child.try_shell(2);
    assert_eq!((passed, told.len(), tool_calls(&world)), (0, 1, json!(5)));
    assert_has!(told[0], "5 of 5 tool_calls");
}

#[test]
fn a_limit_holds_on_a_full_disk() {
    isolated(|| {
        let world = World::new();
        Ran::of(
            world
                .command("mount")
                .args(["-t", "tmpfs", "-o", "size=8m", "none"])
                .arg(&world.home),
            b"",
        )
        .ok();
        let child = child_with_five_calls(&world);
        world
            .ledger()
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
            .unwrap();
        world.task("t1");
        let mut filler = std::fs::File::create(world.home.join("filler")).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
        let (passed, told) = child.try_shell(12);
        assert_eq!((passed, told.len()), (5, 1), "{told:?}");
        assert_has!(told[0], "free space");
        filler.set_len(0).unwrap();
        assert_eq!((child.try_shell(1).0, tool_calls(&world)), (0, json!(5)));
    });
}

#[test]
fn an_unusable_ledger_denies_what_a_rule_could_have_and_nothing_else() {
    let world = World::new();
    let tasks = [
        ("free", json!({})),
        ("limited", json!({ "budget": { "tokens": 900 } })),
    ];
    let (root, outsider) = (
        Thread::director(&world, json!({}), &tasks),
        Thread::root(&world, "outsider"),
    );
    let limited = root.spawn("t2");
    let spawn =
        json!({ "tool_name": "collaborationspawn_agent", "tool_input": { "task_name": "t1" } });
    let assert_spawn_denied_for = |cause: &str| {
        assert_denied!(
            root.hook("PreToolUse", spawn.clone())["hookSpecificOutput"],
            "could not decide",
            cause
        );
        let others = [
            root.shell(),
            root.tool("mcp__hcx__task_get", id("t1")),
            outsider.hook("PreToolUse", spawn.clone()),
        ];
        assert_eq!(others, [const { Value::Null }; 3]);
    };
    let gone = merged(spawn.clone(), json!({ "cwd": world.project.join("gone") }));
    assert_denied!(
        root.hook("PreToolUse", gone)["hookSpecificOutput"],
        "working directory"
    );
    let lock = world.lock_ledger();
    assert_spawn_denied_for("locked");
    drop(lock);
    for end in ["", "-wal"] {
        world.write(
            world.home.join(format!("ledger.sqlite{end}")),
            "damaged ".repeat(1000),
        );
    }
    assert_spawn_denied_for("not a database");
    let (passed, told) = limited.try_shell(3);
    assert_eq!((passed, told.len()), (0, 1));
    assert_has!(told[0], "hcx restore");
}

#[test]
fn a_call_that_cannot_be_read_is_denied_wherever_a_rule_would_have_seen_it() {
    let (world, watched) = (World::new(), with_probe("spawn", "deny", "enforce"));
    let root = Thread::director(&world, json!({}), &[]);
    let (plain, under_policy) = (
        Thread::root(&world, "plain"),
        Thread::root(&watched, "plain"),
    );
    let huge = json!("x".repeat(33 << 20)).to_string();
    for value in unreadable_json().iter().chain([&huge]) {
        let input = format!(r#"{{"command":"ls","extra":{value}}}"#);
        assert_denied!(
            root.tool_with_text("Bash", &input),
            "could not decide",
            "plainer arguments"
        );
        assert_denied!(
            under_policy.tool_with_text("spawn_agent", &input),
            "could not decide"
        );
        assert_eq!(
            root.tool_with_text("mcp__hcx__task_get", &input),
            Value::Null,
            "{value:.20}"
        );
        assert_eq!(
            plain.tool_with_text("Bash", &input),
            Value::Null,
            "{value:.20}"
        );
    }
}

#[test]
fn with_the_home_gone_calls_pass_and_the_person_is_told_once() {
    for lost in ["", "ledger.sqlite"] {
        let world = World::new();
        let child = child_with_five_calls(&world);
        std::fs::rename(world.home.join(lost), world.user.join("moved")).unwrap();
        let (passed, told) = child.try_shell(7);
        assert_eq!((passed, told.len()), (7, 1));
        assert_has!(told[0], "is gone", "hcx restore");
    }
}

#[test]
fn a_step_that_fails_after_the_commit_is_a_warning() {
    let world = World::new();
    // The thread's marker on the bus cannot be written into this.
    world.write(world.home.join("sessions"), "");
    let registered =
        Thread::root(&world, "root").call_unhooked("agent_register", json!({ "name": "a" }));
    assert_eq!(registered["name"], "a", "{registered}");
    assert_has!(registered["warnings"], "a later step failed");
}

#[test]
fn a_cancelled_poll_takes_no_mail() {
    let world = World::new();
    let mut mcp = Mcp::connect(&world, &["--as", "reader"]);
    let poll = json!({ "name": "message_poll", "arguments": { "wait_seconds": 20 } });
    mcp.send(json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": poll }));
    let is_waiting = || {
        world
            .home
            .join("bells")
            .read_dir()
            .is_ok_and(|mut it| it.next().is_some())
    };
    eventually("the poll waits", is_waiting);
    mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } }));
    mcp.request("ping", json!({}));
    world.bus("send --to reader --text hello", &[]);
    eventually("the poll has woken", || !is_waiting());
    // The server finishes every call before it exits, so a poll that was going to claim has done so by then.
    drop(mcp);
    assert_eq!(world.bus("status --task b1", &[])["state"], "unread");
}
