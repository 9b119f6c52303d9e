//! Stands in for a team's policy in hcx's tests: its settings say how it behaves on one of its two gates.

use std::hint::black_box;

use hcx_policy::{Verdict, deny, facts, spawn, tool, warn};

hcx_policy::gate!(spawn, on_spawn);
hcx_policy::gate!(tool, on_tool);
hcx_policy::validate_settings!(Settings);

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    gate: String,
    act: Act,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Act {
    Deny,
    Warn,
    Panic,
    Spin,
    Hoard,
    Recurse,
    Pester,
    Flood,
}

fn on_spawn(request: spawn::Request) -> Verdict {
    act("spawn", format!("{} {:?}", request.step, request.role))
}

fn on_tool(request: tool::Request) -> Verdict {
    act(
        "tool",
        format!("{} {:?} {:?}", request.tool, request.command, request.paths),
    )
}

fn act(gate: &str, request: String) -> Verdict {
    let settings: Settings = hcx_policy::settings();
    if settings.gate != gate {
        return Verdict::Allow;
    }
    let seen = format!(
        "probe saw {request} for {:?}",
        facts::current_task().map(|task| task.id)
    );
    match settings.act {
        Act::Deny => deny("probe", seen),
        Act::Warn => warn("probe", seen),
        Act::Panic => panic!("as asked"),
        Act::Spin => loop {
            black_box(());
        },
        Act::Hoard => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
        },
        Act::Recurse => deny("probe", recurse(0).to_string()),
        Act::Pester => loop {
            black_box(facts::caller());
        },
        Act::Flood => deny("probe", "x".repeat(8 << 20)),
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) {
        black_box(recurse(depth + 1))
    } else {
        depth
    }
}
