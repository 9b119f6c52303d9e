//! Writes `docs/reference/tools.md` from the tools' schemas. The page doubles as a snapshot of the contract.

use crate::support::*;

/// Each type that several tools share: its name, what it is, and one place in `hcx schema` where it stands. A type comes
/// after those that it holds.
const SHARED: [(&str, &str, &str); 15] = [
    (
        "Budget",
        "Limits, or amounts used. In an argument, `null` clears a limit.",
        "mission_create/arguments/properties/budget",
    ),
    (
        "Risk",
        "How costly a mistake would be.",
        "mission_create/arguments/properties/risk",
    ),
    (
        "State",
        "Where a task is in its life.",
        "task_start/reply/properties/state",
    ),
    (
        "Counts",
        "How many tasks are in each state.",
        "recovery_snapshot/reply/properties/counts",
    ),
    (
        "Role",
        "A role that the caller may allocate. Its first model and effort are the defaults.",
        "mission_create/reply/properties/roles/items",
    ),
    (
        "Spawn",
        "The arguments for Codex's `spawn_agent`.",
        "task_release/reply/properties/spawn",
    ),
    ("Task", "A task's id and state.", "task_start/reply"),
    (
        "Outlook",
        "A task, with what it needs before it can move on.",
        "task_release/reply",
    ),
    (
        "Line",
        "A task as a line in a list.",
        "recovery_snapshot/reply/properties/ready/items",
    ),
    (
        "CheckRun",
        "One run of a check. `output` is the digest of an artifact.",
        "result_check/reply/properties/checks/items",
    ),
    (
        "Files",
        "Changed files, by kind of change.",
        "mission_close/reply/properties/unowned",
    ),
    (
        "Outcome",
        "What became of a dependency or a child.",
        "task_claim/reply/properties/envelope/properties/children/items",
    ),
    (
        "Details",
        "All that a worker or a reviewer needs to know of a task.",
        "task_claim/reply/properties/envelope",
    ),
    (
        "Recovery",
        "Where a mission stands.",
        "recovery_snapshot/reply",
    ),
    ("Agent", "An agent on the bus.", "agent_register/reply"),
];

const INTRODUCTION: &str = "\
# Tool reference

These are the tools that hcx offers agents. `hcx call TOOL JSON` runs one from a shell, and [Missions](../missions.md#calling-the-tools) has the rules
that they all share. This page is generated from `hcx schema`, which prints the full JSON Schemas.

- `?` marks what is optional, and a field with no type is a string.
- A capitalised name is one of the [shared types](#shared-types). `...Task` stands for all the fields of that type.
- Every tool that writes also takes `request_id`, and those on missions and tasks take `expected_version`.
- Any reply may hold `warnings` and `truncated`.
";

/// A longer type is broken into one field to a line.
const MAX_LINE_CHARS: usize = 110;
const COMMON_FIELDS: [&str; 4] = ["request_id", "expected_version", "warnings", "truncated"];

type Field<'a> = (&'a str, bool, &'a Value);

/// Each field's name, whether it is required, and its schema.
fn fields(schema: &Value) -> Vec<Field<'_>> {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let all = schema["properties"].as_object().into_iter().flatten();
    all.filter(|(name, _)| !COMMON_FIELDS.contains(&name.as_str()))
        .map(|(name, field)| (name.as_str(), required.contains(&json!(name)), field))
        .collect()
}

/// Writes a type with the names of these shared ones.
fn type_of(schema: &Value, shared: &[(&str, &Value)]) -> String {
    let mut own = fields(schema);
    let is_it = |other: &Value| other == schema || !own.is_empty() && fields(other) == own;
    if let Some((name, _)) = shared.iter().find(|(_, other)| is_it(other)) {
        return name.to_string();
    }
    if !own.is_empty() || schema["type"] == "object" && schema["anyOf"].is_null() {
        let mut parts = Vec::new();
        for (name, other) in shared.iter().rev() {
            let included = fields(other);
            if !included.is_empty() && included.iter().all(|field| own.contains(field)) {
                own.retain(|field| !included.contains(field));
                parts.insert(0, format!("...{name}"));
            }
        }
        parts.extend(own.into_iter().map(|(name, is_required, field)| {
            let mark = if is_required { "" } else { "?" };
            match type_of(field, shared).as_str() {
                "string" => format!("{name}{mark}"),
                kind => format!("{name}{mark}: {kind}"),
            }
        }));
        return braced(&parts);
    }
    if let Some(options) = schema["anyOf"].as_array() {
        let options = options.iter().map(|option| type_of(option, shared));
        return Vec::from_iter(options).join(" or ");
    }
    let words = match (schema["enum"].as_array(), schema["oneOf"].as_array()) {
        (Some(words), _) => words.clone(),
        (_, Some(options)) => options
            .iter()
            .flat_map(|it| {
                it["enum"]
                    .as_array()
                    .cloned()
                    .unwrap_or(vec![it["const"].clone()])
            })
            .collect(),
        _ => vec![],
    };
    // A type that may be null is a list, which ends with the other type.
    let kind = schema["type"]
        .as_array()
        .and_then(|it| it.last())
        .unwrap_or(&schema["type"]);
    match kind.as_str() {
        _ if !words.is_empty() => Vec::from_iter(words.iter().filter_map(Value::as_str)).join("|"),
        Some("array") => format!("[{}]", type_of(&schema["items"], shared)),
        kind => kind.unwrap_or("any").into(),
    }
}

fn braced(parts: &[String]) -> String {
    let one_line = format!("{{{}}}", parts.join(", "));
    if one_line.len() <= MAX_LINE_CHARS {
        return one_line;
    }
    let mut lines: Vec<String> = Vec::new();
    for part in parts {
        match lines.last_mut() {
            Some(line) if line.len() + part.len() < MAX_LINE_CHARS => *line += &format!(" {part},"),
            _ => lines.push(format!("{part},")),
        }
    }
    format!("{{\n  {}\n}}", lines.join("\n").replace('\n', "\n  "))
}

#[test]
fn the_tool_reference_is_current() {
    let tools = &World::new().json(&["schema"])["tools"];
    let shared =
        SHARED.map(|(name, _, place)| (name, tools.pointer(&format!("/{place}")).expect(place)));
    let mut page = String::from(INTRODUCTION);
    for (name, tool) in tools.as_object().unwrap() {
        let about = tool["description"].as_str().unwrap();
        let takes = type_of(&tool["arguments"], &shared);
        let gives = type_of(&tool["reply"], &shared);
        page += &format!("\n## {name}\n\n{about}\n\n```text\ntakes {takes}\ngives {gives}\n```\n");
    }
    page += "\n## Shared types\n";
    for (index, (name, about, _)) in SHARED.iter().enumerate() {
        let definition = type_of(shared[index].1, &shared[..index]);
        page += &format!("\n### {name}\n\n{about}\n\n```text\n{definition}\n```\n");
    }

    super::assert_current("tools", &page);
}
