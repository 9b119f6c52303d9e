//! The first release's tools and settings. Its command lines are parsed by a unit test in `cli`.

use super::{recorded, recorded_lines};
use crate::support::*;
use crate::{assert_denied, assert_has};

/// The alternatives that a schema allows, or the schema itself if it has none.
fn alternatives(schema: &Value) -> Vec<&Value> {
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(options) => options.iter().flat_map(alternatives).collect(),
        None => vec![schema],
    }
}

fn as_list(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => vec![],
        Value::Array(items) => items.clone(),
        single => vec![single.clone()],
    }
}

#[derive(Clone, Copy)]
enum Part {
    /// Nothing more may be required of a caller.
    Arguments,
    /// Nothing that was always there may go missing.
    Reply,
}

/// Whether `now` still has every field, type and listed value of `released`.
fn keeps(released: &Value, now: &Value, part: Part) -> bool {
    let is_subset = |few: Vec<Value>, many: Vec<Value>| few.iter().all(|item| many.contains(item));
    let values = |schema: &Value| [as_list(&schema["enum"]), as_list(&schema["const"])].concat();
    let values_now: Vec<_> = alternatives(now).into_iter().flat_map(values).collect();
    alternatives(released).into_iter().all(|old| {
        alternatives(now).into_iter().any(|new| {
            let (required_then, required_now) =
                (as_list(&old["required"]), as_list(&new["required"]));
            let keeps_required = match part {
                Part::Arguments => is_subset(required_now, required_then),
                Part::Reply => is_subset(required_then, required_now),
            };
            let mut fields = old["properties"].as_object().into_iter().flatten();
            keeps_required
                && is_subset(as_list(&old["type"]), as_list(&new["type"]))
                && (values_now.is_empty() || is_subset(values(old), values_now.clone()))
                && (old["items"].is_null() || keeps(&old["items"], &new["items"], part))
                && fields.all(|(name, field)| keeps(field, &new["properties"][name], part))
        })
    })
}

#[test]
fn every_released_tool_keeps_its_arguments_and_reply_fields() {
    let tools = &World::new().json(&["schema"])["tools"];
    for released in recorded_lines("tools.jsonl") {
        let name = released["name"].as_str().unwrap();
        for (key, part) in [("arguments", Part::Arguments), ("reply", Part::Reply)] {
            assert!(
                keeps(&released[key], &tools[name][key], part),
                "{name}'s {key}: {}",
                tools[name][key]
            );
        }
    }
}

#[test]
fn the_schema_comparison_notices_a_break() {
    let released = json!({ "type": "object", "properties": { "risk": { "type": "string", "enum": ["low"] } } });
    for (now, is_kept) in [
        (
            merged(released.clone(), json!({ "required": ["risk"] })),
            false,
        ),
        (json!({ "type": "object", "properties": {} }), false),
        (
            json!({ "type": "object", "properties": { "risk": { "type": "integer" } } }),
            false,
        ),
        (
            json!({ "type": "object", "properties": { "risk": { "type": "string", "enum": ["high"] } } }),
            false,
        ),
        (
            json!({ "type": "object", "properties": { "risk": { "type": "string" }, "more": {} } }),
            true,
        ),
    ] {
        assert_eq!(keeps(&released, &now, Part::Arguments), is_kept, "{now}");
    }
}

#[test]
fn every_released_setting_still_takes_effect() {
    let world = World::with(&recorded("project.toml"));
    world.write(
        ".codex/probe.wasm",
        std::fs::read(fixture("release-1/probe.wasm")).unwrap(),
    );
    world.write(world.home.join("config.toml"), recorded("user.toml"));
    assert_denied!(
        Thread::root(&world, "plain").tool("spawn_agent", json!({})),
        "need a mission"
    );

    let root = Thread::root(&world, "root");
    let created = root.ok("mission_create", json!({ "objective": "A mission" }));
    let ceiling = json!({ "tokens": 20_000_000, "cost_usd": 12.5, "wall_seconds": 3600, "tool_calls": 900, "children": 40 });
    assert_eq!(
        (&created["budget"], &created["checks"]),
        (&ceiling, &json!(["test"]))
    );
    let tasks = [
        spec("a", "scout", json!({})),
        spec("b", "terra", json!({ "checks": ["lint"] })),
    ];
    root.ok("task_allocate", json!({ "tasks": tasks }));
    let third = root.call(
        "task_allocate",
        json!({ "tasks": [spec("c", "terra", json!({}))] }),
    );
    assert_eq!(third["error"]["rule"], "max_children");
    assert_eq!(
        (
            &world.task("t1")["effort"],
            &world.task("t1")["max_attempts"]
        ),
        (&json!("low"), &json!(2))
    );
    world.agent("worker").produce("t1", &[]);
    assert_eq!(root.ok("result_verify", approval("t1"))["committed"], true);

    root.spend(1_000_000);
    assert_eq!(root.shell(), Value::Null);
    assert_eq!(world.json(&["usage"])["total"]["cost_usd"], 2.0);
    assert_has!(
        world.json(&["policy", "log", "--policy", "team"]),
        r#""enforced":false,"verdict":"deny""#
    );
    world
        .agent("a")
        .refused("agent_list", json!({}), "forbidden");
    root.prompt("Never push on Fridays.");
    assert_has!(world.json(&["memory", "review"]), "Never push on Fridays.");

    let with_url =
        recorded("user.toml").replace("[server]", "[server]\nurl = 'https://127.0.0.1:1'");
    world.write(world.home.join("config.toml"), with_url);
    assert_eq!(world.json(&["scope"])["ledger"], "https://127.0.0.1:1");
    assert_has!(
        world.refused(&["status"], "storage_error"),
        world.home.join("ca.pem").display()
    );
}
