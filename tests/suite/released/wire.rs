//! Plays the first release's client against today's server, from the calls that it was recorded making.

use std::collections::BTreeMap;

use sha2::Digest;

use super::{recorded, recorded_lines};
use crate::support::*;

/// The released client gives up after this many requests for one call.
const MAX_REQUESTS: usize = 8;
/// The fields whose values must be as recorded. Of the others only the type must, since prose and times change.
const EXACT: [&str; 14] = [
    "mission_id",
    "task_id",
    "message_id",
    "citation",
    "state",
    "code",
    "task_name",
    "agent_type",
    "timeout_ms",
    "tokens",
    "tool_calls",
    "cost_usd",
    "committed",
    "in_mission",
];
/// Lists to which a later server may add entries of its own.
const HISTORIES: [&str; 2] = ["events", "decisions"];

/// A query's or effect's name, and its arguments.
fn split(errand: &Value) -> (&String, &Value) {
    errand.as_object().unwrap().iter().next().unwrap()
}

/// What the released client's structs keep of `sent`, going by a recorded value of the same type.
fn as_understood(sent: &Value, recorded: &Value) -> Value {
    match (sent, recorded) {
        (Value::Object(_), Value::Object(known)) => known
            .iter()
            .map(|(key, field)| (key.clone(), as_understood(&sent[key], field)))
            .collect(),
        (Value::Array(items), Value::Array(known)) => {
            let known = |index: usize| known.get(index).or(known.first()).unwrap_or(&Value::Null);
            items
                .iter()
                .enumerate()
                .map(|(index, item)| as_understood(item, known(index)))
                .collect()
        }
        _ => sent.clone(),
    }
}

/// The key under which the released client files its answer to a query.
fn key_of(name: &str, arguments: &Value) -> String {
    let mut hashed = if name == "ReadTranscripts" {
        Value::Null
    } else {
        arguments.clone()
    };
    hashed.sort_all_objects();
    format!(
        "{name} {}",
        hex::encode(sha2::Sha256::digest(hashed.to_string()))
    )
}

/// The key and the answer for a query: as in this call, or else as for the same query in any other.
fn answer_query(query: &Value, call: &Value, all_calls: &[Value]) -> (String, Value) {
    let (name, sent) = split(query);
    let asked_then = call["needs"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|it| it.get(name));
    if let Some(asked_then) = asked_then {
        assert_compatible(&as_types(asked_then), sent, name);
        let answer = call["request"]["findings"][key_of(name, asked_then)].clone();
        return (key_of(name, &as_understood(sent, asked_then)), answer);
    }
    let key = key_of(name, sent);
    let answer = all_calls
        .iter()
        .find_map(|other| other["request"]["findings"].get(&key));
    (
        key,
        answer
            .unwrap_or_else(|| panic!("the released client was never asked {query}"))
            .clone(),
    )
}

/// The same value with no field that is compared exactly.
fn as_types(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields
                .iter()
                .filter(|(key, _)| !EXACT.contains(&key.as_str()));
            kept.map(|(key, field)| (key.clone(), as_types(field)))
                .collect()
        }
        Value::Array(items) => items.iter().map(as_types).collect(),
        other => other.clone(),
    }
}

#[track_caller]
fn assert_compatible(recorded: &Value, now: &Value, place: &str) {
    let key = place.rsplit('.').next().unwrap();
    match recorded {
        _ if EXACT.contains(&key) && !recorded.is_object() && !recorded.is_array() => {
            assert_eq!(now, recorded, "{place}")
        }
        Value::Null if key == "refusal" => assert_eq!(now, recorded, "{place}"),
        Value::Null => {}
        Value::Object(fields) => {
            assert!(now.is_object(), "{place} is {now}");
            for (name, field) in fields {
                assert_compatible(field, &now[name], &format!("{place}.{name}"));
            }
        }
        Value::Array(_) if HISTORIES.contains(&key) => {
            assert!(now[0].is_object(), "{place} is {now}")
        }
        Value::Array(items) => {
            assert!(now.is_array(), "{place} is {now}");
            for (index, item) in items.iter().enumerate() {
                assert_compatible(item, &now[index], &format!("{place}.{index}"));
            }
        }
        _ => assert_eq!(
            std::mem::discriminant(now),
            std::mem::discriminant(recorded),
            "{place} is {now}"
        ),
    }
}

#[test]
fn the_first_releases_client_works_against_this_server() {
    let home = World::new();
    home.write(home.home.join("config.toml"), recorded("server.toml"));
    let server = Served::start(&home, &["serve"]);
    let tokens = BTreeMap::from([("laptop", "agent"), ("admin", "operator")].map(
        |(name, access)| {
            let created = home.json(&["token", "create", name, "--access", access]);
            (
                name,
                format!("Bearer {}", created["token"].as_str().unwrap()),
            )
        },
    ));
    let calls = recorded_lines("rpc.jsonl");
    for (call, line) in calls.iter().zip(1..) {
        let headers = [(
            "authorization",
            tokens[call["token"].as_str().unwrap()].as_str(),
        )];
        let mut request = merged(call["request"].clone(), json!({ "findings": {} }));
        let exchange = |_| {
            let (status, body) = http(
                &format!("{}/rpc/v1", server.url),
                &headers,
                Some(&request.to_string()),
            );
            let answer: Value = serde_json::from_str(&body).unwrap();
            let Some(query) = answer.get("needs") else {
                return Some((status, answer));
            };
            let (key, finding) = answer_query(query, call, &calls);
            request["findings"][key] = finding;
            None
        };
        let (status, answer) = (0..MAX_REQUESTS)
            .find_map(exchange)
            .expect("the server kept asking");

        assert_eq!(status, call["status"], "line {line}: {answer}");
        assert_compatible(&call["answer"], &answer, &format!("line {line}"));
        // The released client cannot read a reply that holds an effect that it does not know.
        let effects = |answer: &Value| answer["done"]["chores"].as_array().map(Vec::len);
        assert_eq!(
            effects(&answer),
            effects(&call["answer"]),
            "line {line}: {answer}"
        );
    }
}
