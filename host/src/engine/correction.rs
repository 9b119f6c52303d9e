//! Corrects the arguments whose meaning is plain, such as `2` for `"t2"`, and reports all the others.
//!
//! A refusal costs a model a whole turn, so this goes through every argument and does not stop at the first bad one.

use std::str::FromStr;

use heck::ToSnakeCase;
use serde_json::{Map, Value, json};

use super::problems::Problems;
use crate::domain::{
    Amount, ApprovalId, BusName, Citation, ContractId, Digest, HandoffId, MemoryId, MessageId,
    MissionId, TaskId, Text, text,
};

/// `schema` comes from [`super::schema::with_constraints`].
pub fn correct(value: &mut Value, schema: &Value, path: &str, problems: &mut Problems) {
    // A type that may be null is a list, which ends with the other type.
    let kind = schema["type"]
        .as_array()
        .and_then(|kinds| kinds.last())
        .unwrap_or(&schema["type"]);
    let corrected = match kind.as_str() {
        Some("object") => return correct_object(value, schema, path, problems),
        Some("array") => return correct_list(value, schema, path, problems),
        Some("string") if schema["enum"].is_array() => {
            return correct_choice(value, schema, path, problems);
        }
        Some("string") => as_string(value, schema["format"].as_str().unwrap_or_default()),
        Some(kind @ ("integer" | "number")) => {
            as_number(value, kind == "integer", path.ends_with("seconds"), schema)
        }
        Some("boolean") => as_boolean(value),
        _ => return,
    };
    match corrected {
        Ok(corrected) => *value = corrected,
        Err(cause) => problems.add(path, cause, None),
    }
}

/// Replaces a text with the list or object that it spells as JSON, which is how some models pass nested arguments.
fn unquote(value: &mut Value, is_wanted: impl Fn(&Value) -> bool) {
    let parsed = value.as_str().and_then(|it| serde_json::from_str(it).ok());
    if let Some(parsed) = parsed.filter(is_wanted) {
        *value = parsed;
    }
}

fn correct_object(value: &mut Value, schema: &Value, path: &str, problems: &mut Problems) {
    unquote(value, Value::is_object);
    let Value::Object(written) = value else {
        return problems.add(path, "must be a JSON object", Some(usage(schema, path)));
    };
    let Some(known) = schema["properties"].as_object() else {
        return;
    };
    let path_of = |key: &str| match path {
        "" => key.to_owned(),
        _ => format!("{path}.{key}"),
    };
    let mut fields = Map::new();
    for (key, mut field) in std::mem::take(written) {
        let name = key.to_snake_case();
        let Some(field_schema) = known.get(&name) else {
            if schema["additionalProperties"] == false {
                let hint = text::suggest(&name, known.keys().map(String::as_str));
                let hint = hint.unwrap_or_else(|| usage(schema, path));
                problems.add(&path_of(&key), "unknown field", Some(hint));
            }
            fields.insert(key, field);
            continue;
        };
        // Null means the same as leaving the field out, except in a budget, where it clears a limit.
        if field.is_null() && field_schema["type"][0] != "null" {
            continue;
        }
        if !field.is_null() {
            correct(&mut field, field_schema, &path_of(&name), problems);
        }
        if fields.insert(name.clone(), field).is_some() {
            problems.add(&path_of(&name), "is given twice", None);
        }
    }
    for name in required(schema).filter(|name| !fields.contains_key(*name)) {
        problems.add(&path_of(name), "is missing", None);
    }
    *written = fields;
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    let names = schema["required"].as_array().into_iter().flatten();
    names.filter_map(Value::as_str)
}

/// Lists an object's fields, with `?` after each optional one.
fn usage(schema: &Value, path: &str) -> String {
    let names = schema["properties"].as_object().into_iter().flatten();
    let marked = names.map(|(name, _)| {
        if required(schema).any(|it| it == name) {
            name.clone()
        } else {
            format!("{name}?")
        }
    });
    // The index is left out, so that several items of one list share one hint.
    let last_step = path.rsplit('.').next().unwrap_or(path);
    let owner = match last_step.split_once('[') {
        Some((list, _)) => format!("Each of {list}"),
        None if path.is_empty() => "It".into(),
        None => last_step.into(),
    };
    format!("{owner} takes {{{}}}.", text::join(marked))
}

fn correct_list(value: &mut Value, schema: &Value, path: &str, problems: &mut Problems) {
    unquote(value, Value::is_array);
    let mut items = match value.take() {
        Value::Array(items) => items,
        Value::String(text) if text.trim().is_empty() => vec![],
        only => vec![only],
    };
    for (index, item) in items.iter_mut().enumerate() {
        correct(
            item,
            &schema["items"],
            &format!("{path}[{index}]"),
            problems,
        );
    }
    *value = items.into();
}

fn correct_choice(value: &mut Value, schema: &Value, path: &str, problems: &mut Problems) {
    let listed = schema["enum"].as_array().into_iter().flatten();
    let choices: Vec<_> = listed.filter_map(Value::as_str).collect();
    let written = value.as_str().unwrap_or_default();
    match text::in_any_case(written, choices.iter().copied()) {
        Some(choice) => *value = choice.into(),
        None => problems.add(
            path,
            format!("must be one of {}", text::join(&choices)),
            text::suggest(written, choices),
        ),
    }
}

fn as_boolean(value: &Value) -> Result<Value, String> {
    let spelled = value
        .as_str()
        .and_then(|it| it.trim().to_lowercase().parse().ok());
    let boolean = value.as_bool().or(spelled);
    boolean
        .map(Value::Bool)
        .ok_or("must be true or false".into())
}

fn as_number(
    value: &Value,
    is_whole: bool,
    is_time: bool,
    schema: &Value,
) -> Result<Value, String> {
    let spelled = value.as_str().and_then(|it| it.parse().ok());
    let number = value
        .as_f64()
        .or(spelled.and_then(|it: Amount| it.value(is_time)));
    let Some(number) = number.filter(|number| !is_whole || number.fract() == 0.0) else {
        let kind = if is_whole {
            "whole number, such as 3 or 50K"
        } else {
            "number"
        };
        return Err(format!("must be a {kind}"));
    };
    let width = (schema["format"] == "uint32").then_some(f64::from(u32::MAX));
    if let Some(maximum) = schema["maximum"]
        .as_f64()
        .or(width)
        .filter(|&it| number > it)
    {
        return Err(format!("must be at most {maximum}"));
    }
    if let Some(minimum) = schema["minimum"].as_f64().filter(|&it| number < it) {
        return Err(format!("must be at least {minimum}"));
    }
    Ok(if value.is_u64() {
        value.clone()
    } else if is_whole {
        json!(number as i64)
    } else {
        json!(number)
    })
}

fn as_string(value: &Value, format: &str) -> Result<Value, String> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return Err("must be a string".into()),
    };
    let corrected = match format {
        "mission_id" => as_id(&text, MissionId),
        "task_id" => as_id(&text, TaskId),
        "message_id" => as_id(&text, MessageId),
        "memory_id" => as_id(&text, MemoryId),
        "handoff_id" => as_id(&text, HandoffId),
        "contract_id" => as_id(&text, ContractId),
        "approval_id" => as_id(&text, ApprovalId),
        "citation" => parsed::<Citation>(&text.to_lowercase()),
        "sha256" => parsed::<Digest>(&text),
        "bus_name" => parsed::<BusName>(&text),
        "text" => Text::try_from(text).map(|text| text.0),
        _ => Ok(text),
    };
    corrected.map(Value::String).map_err(String::from)
}

/// The field says which kind of id it holds, so the number alone is enough.
fn as_id<Id>(text: &str, numbered: fn(u32) -> Id) -> Result<String, &'static str>
where
    Id: FromStr<Err = &'static str> + ToString,
{
    match text.trim().parse() {
        Ok(number) => Ok(numbered(number).to_string()),
        Err(_) => parsed::<Id>(&text.to_lowercase()),
    }
}

fn parsed<T: FromStr<Err = &'static str> + ToString>(text: &str) -> Result<String, &'static str> {
    text.trim().parse::<T>().map(|it| it.to_string())
}
