//! Turns the JSON that a caller wrote into an operation, or into an error that says what to change.

use serde_json::{Map, Value};

use super::operation::Operation;
use crate::domain::{Code, Result, text};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_LIST_ITEMS: usize = 200;
/// The most text in all of one call's arguments. A task's record is rewritten at each of its steps,
/// so it must stay small.
const MAX_TOTAL_BYTES: usize = 1 << 20;
const MAX_REQUEST_ID_BYTES: usize = 200;

/// What a tool takes besides its operation's own fields.
pub struct Signature<'a> {
    pub takes_request_id: bool,
    pub takes_version: bool,
    /// Builds the schema of all its arguments, which only an error's hint needs.
    pub schema: &'a dyn Fn() -> Map<String, Value>,
}

/// Returns the operation, and its `request_id` if it has one.
pub fn parse<O: Operation>(signature: &Signature, written: &Value) -> Result<(O, Option<String>)> {
    let invalid = |problem: String, hint: Option<String>| {
        Code::InvalidArgument.error(
            format!("{}: {problem}.", O::NAME),
            hint.unwrap_or_else(|| usage(&(signature.schema)())),
        )
    };
    let Value::Object(mut arguments) = written.clone() else {
        return Err(invalid("the arguments must be a JSON object".into(), None));
    };
    let mut total = 0;

    for (key, value) in arguments
        .iter()
        .filter(|(key, _)| !O::BULK.contains(&key.as_str()))
    {
        require_within_limits(key, value, &mut total)?;
    }
    let mut take = |key, is_taken| {
        if is_taken {
            arguments.remove(key).unwrap_or_default()
        } else {
            Value::Null
        }
    };
    let request_id = match take("request_id", signature.takes_request_id) {
        Value::Null => None,
        Value::String(id) if (1..=MAX_REQUEST_ID_BYTES).contains(&id.len()) => Some(id),
        _ => {
            return Err(invalid(
                format!("request_id must be a string of 1 to {MAX_REQUEST_ID_BYTES} bytes"),
                None,
            ));
        }
    };
    let version = take("expected_version", signature.takes_version);
    if !version.is_null() && !version.is_u64() {
        return Err(invalid(
            "expected_version must be a whole number".into(),
            None,
        ));
    }
    let operation =
        serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|cause| {
            let path = cause.path().to_string();
            let cause = cause.inner().to_string();
            let problem = text::clip(&cause, 400);
            invalid(
                if path == "." {
                    problem
                } else {
                    format!("{path}: {problem}")
                },
                text::suggest_for_serde(&cause),
            )
        })?;
    Ok((operation, request_id))
}

fn usage(schema: &Map<String, Value>) -> String {
    let required = schema
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let names = schema
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(|all| all.keys());
    let marked = names.map(|name| {
        if required.iter().any(|it| it == name) {
            name.clone()
        } else {
            format!("{name}?")
        }
    });
    format!("It takes {{{}}}.", text::join(marked))
}

fn require_within_limits(key: &str, value: &Value, total: &mut usize) -> Result<()> {
    let over = |limit: String, hint| {
        Code::TooLarge.refuse(format!("{} is over {limit}.", text::clip(key, 100)), hint)
    };
    let as_artifact = "Shorten it, or store it with artifact_put and pass the sha256.";
    match value {
        Value::String(text) if text.len() > MAX_TEXT_BYTES => {
            over(format!("{MAX_TEXT_BYTES} bytes"), as_artifact)
        }
        Value::String(text) => {
            *total += text.len();
            if *total > MAX_TOTAL_BYTES {
                over(
                    format!("the {MAX_TOTAL_BYTES} bytes of one call"),
                    as_artifact,
                )
            } else {
                Ok(())
            }
        }
        Value::Array(items) if items.len() > MAX_LIST_ITEMS => {
            over(format!("{MAX_LIST_ITEMS} items"), "Send fewer.")
        }
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| require_within_limits(key, item, total)),
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(key, field)| require_within_limits(key, field, total)),
        _ => Ok(()),
    }
}
