//! Components decide, within limits, and nothing else does.

use sha2::Digest;

use crate::support::*;
use crate::{assert_denied, assert_has};

/// A project with a team's component that behaves as `act` on `gate`.
pub fn with_probe(gate: &str, act: &str, mode: &str) -> World {
    let wasm = std::fs::read(fixture("probe.wasm")).unwrap();
    let world = World::with(&format!(
        "[policies.team]\npath = 'team.wasm'\nsha256 = '{}'\nmode = '{mode}'\nsettings = {{ gate = '{gate}', act = '{act}' }}\n",
        hex::encode(sha2::Sha256::digest(&wasm))
    ));
    world.write(".codex/team.wasm", wasm);
    world
}

fn luna(extra: Value) -> Value {
    json!({ "tasks": [spec("a", "luna", extra)] })
}

#[test]
fn a_policy_that_is_off_leaves_no_rule_behind() {
    let off = ["spawn", "effort", "budget", "reviewer", "writes"]
        .map(|name| format!("policies.{name}.mode = 'off'\n"));
    let world = World::with(&off.concat());
    let root = Thread::director(&world, json!({ "budget": { "tokens": 1 } }), &[]);
    root.ok(
        "task_allocate",
        luna(json!({ "effort": "low", "budget": { "tokens": 99 }, "writes": ["src"] })),
    );
    let child = root.spawn("t1");
    child.spend(500);
    assert_eq!(
        child.tool(
            "apply_patch",
            json!({ "command": "*** Add File: elsewhere" })
        ),
        Value::Null
    );
    child.ok("result_submit_candidate", result("t1", &[]));
    // Committing is the host's to allow, not a policy's.
    assert_has!(
        child.ok("result_verify", approval("t1")),
        r#""state":"verified""#,
        r#""committed":false"#
    );
}

#[test]
fn a_monitored_policy_records_and_allows() {
    let world = World::with("policies.spawn.mode = 'monitor'");
    world.mission(&[]).ok("task_allocate", luna(json!({})));
    let sql = "SELECT rule || ' ' || enforced || ' ' || length(component) FROM decisions WHERE verdict = 'deny'";
    assert_eq!(
        world
            .ledger()
            .query_row(sql, [], |row| row.get::<_, String>(0))
            .unwrap(),
        "may_spawn 0 64"
    );
    assert_eq!(
        world.json(&["policy", "list"])["policies"][0]["mode"],
        "monitor"
    );
}

#[test]
fn built_ins_take_settings_and_teams_add_roles() {
    let world = World::with(
        "policies.spawn.settings = { max_children = 1, require_mission = true }\nroles.sol.may_spawn = ['scout']
         roles.scout = { models = ['gpt-6-luna'], efforts = ['medium', 'low'] }",
    );
    assert_denied!(
        Thread::root(&world, "plain").tool("spawn_agent", json!({ "message": "x" })),
        "need a mission"
    );
    let (sol, scout) = (
        world.mission(&[]),
        |name| json!({ "tasks": [spec(name, "scout", json!({}))] }),
    );
    assert_has!(
        sol.ok("task_allocate", scout("a")),
        "hcx_scout",
        "gpt-6-luna",
        r#""reasoning_effort":"low""#
    );
    sol.ok("task_cancel", because("t1"));
    assert_eq!(
        sol.refused("task_allocate", scout("b"), "max_children")["policy"],
        "spawn"
    );
    world.write(
        ".codex/hcx.toml",
        "policies.spawn.settings.max_chlidren = 1",
    );
    assert_has!(
        sol.refused("task_allocate", luna(json!({})), "policy_failed"),
        "max_chlidren"
    );
}

#[test]
fn a_teams_component_is_asked_in_and_out_of_missions() {
    let world = with_probe("tool", "deny", "enforce");
    let patch = json!({ "command": "*** Begin Patch\n*** Add File: ./a/../b.txt\n*** Delete File: /etc/x\n*** End Patch" });
    assert_denied!(
        Thread::root(&world, "plain").tool("apply_patch", patch),
        r#"["b.txt", "/etc/x"] for None"#
    );
    let child = Thread::director(&world, json!({}), &[("a", json!({}))]);
    assert_denied!(
        child.spawn("t1").shell(),
        r#"Bash Some("ls") [] for Some("t1")"#
    );
    assert_eq!(world.count("policy_denied"), 2);
    let warned = with_probe("tool", "warn", "enforce");
    assert_eq!(
        Thread::root(&warned, "plain")
            .shell()
            .get("permissionDecision"),
        None
    );
    assert_has!(
        Thread::root(&warned, "other").shell()["additionalContext"],
        "probe saw"
    );
}

#[test]
fn a_misbehaving_component_fails_on_its_own_gate_alone() {
    for (act, cause) in [
        ("panic", "panicked"),
        ("spin", "fuel"),
        ("hoard", "memory"),
        ("recurse", "stack"),
        ("pester", "ran for more"),
        ("flood", "data"),
    ] {
        let mut world = with_probe("spawn", act, "enforce");
        world.write(
            "../limited/hcx",
            format!(
                "#!/bin/sh\nulimit -v 2097152\nexec '{}' \"$@\"",
                world.program.display()
            ),
        );
        world.program = world.user.join("limited/hcx");
        Ran::of(world.command("chmod").arg("+x").arg(&world.program), b"").ok();
        let mut mcp = Mcp::connect(&world, &["--as", "sol"]);
        mcp.call("mission_create", json!({ "objective": "x" }), json!({}));
        let error = mcp.call(
            "task_allocate",
            json!({ "tasks": [spec("a", "terra", json!({}))] }),
            json!({}),
        )["error"]
            .take();
        assert_eq!(
            (&error["code"], &error["policy"]),
            (&json!("policy_failed"), &json!("team")),
            "{act}: {error}"
        );
        // An endless loop may meet either of its two limits first.
        assert!(
            error.to_string().contains(cause)
                || act == "spin" && error.to_string().contains("ran for more"),
            "{act}: {error}"
        );
        assert_eq!(
            mcp.call("mission_create", json!({ "objective": "y" }), json!({}))["mission_id"],
            "m2"
        );
        let root = Thread::root(&world, "root");
        assert_denied!(root.tool("spawn_agent", json!({})), "could not decide");
        assert_eq!(root.shell(), Value::Null, "{act}");
    }
}

#[test]
fn a_component_that_left_its_pin_fails_closed() {
    for (mode, denies) in [("enforce", true), ("monitor", false)] {
        let world = with_probe("spawn", "warn", mode);
        let root = Thread::root(&world, "root");
        assert_eq!(root.shell(), Value::Null);
        world.write(
            ".codex/team.wasm",
            [
                std::fs::read(fixture("probe.wasm")).unwrap(),
                b"\0\x02\x01x".into(),
            ]
            .concat(),
        );
        for _ in ["a warm cache", "an empty home"] {
            assert_eq!(
                root.shell().to_string().contains("not the one pinned"),
                denies
            );
            std::fs::remove_dir_all(&world.home).unwrap();
        }
    }
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let world = World::without_home();
    let sol = world.mission(&[]);
    let cached: Vec<_> = world
        .home
        .join("cache")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_none())
        .collect();
    let whole: Vec<_> = cached
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect();
    for (path, bytes) in cached.iter().zip(&whole) {
        world.write(
            path,
            [&bytes[..4096], &[0; 8192], &bytes[12_288..]].concat(),
        );
    }
    sol.refused("task_allocate", luna(json!({})), "may_spawn");
    assert_eq!(cached.len(), 5);
    assert!(
        cached
            .iter()
            .zip(&whole)
            .all(|(path, bytes)| std::fs::read(path).unwrap() == *bytes)
    );
}

#[test]
fn a_stored_tool_call_keeps_no_secret() {
    let world = with_probe("tool", "deny", "enforce");
    let input =
        json!({ "command": "API_TOKEN=qz7wv9kj deploy", "env": { "password": "qz7wv9kj" } });
    assert_denied!(Thread::root(&world, "plain").tool("Bash", input), "deploy");
    assert!(!world.hcx(&["export"]).ok().contains("qz7wv9kj"));
    let stored = &world.json(&["policy", "log"])["decisions"][0]["request"];
    assert_eq!(stored["command"], "API_TOKEN=[redacted] deploy");
    assert_eq!(
        stored["input"].as_str().unwrap().parse::<Value>().unwrap()["env"]["password"],
        "[redacted]"
    );
}
