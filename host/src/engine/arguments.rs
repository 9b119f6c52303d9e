//! Turns the JSON that a caller wrote into an operation, or into an error that says what to change.

use serde_json::{Map, Value, json};

use super::abort::Abort;
use super::call::Call;
use super::operation::Operation;
use super::problems::Problems;
use super::{correction, schema};
use crate::domain::{Code, Result, text};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_LIST_ITEMS: usize = 200;
/// The most text in all of one call's arguments. A task's record is rewritten at each of its steps,
/// so it must stay small.
const MAX_TOTAL_BYTES: usize = 1 << 20;
const MAX_REQUEST_ID_BYTES: usize = 200;

/// A call's arguments, read.
pub struct Arguments<O> {
    pub operation: O,
    pub request_id: Option<String>,
    pub expected_version: Option<u64>,
}

/// Which of the common arguments a tool takes, besides its operation's own fields.
#[derive(Clone, Copy)]
pub struct Signature {
    pub takes_request_id: bool,
    pub takes_version: bool,
}

impl Signature {
    /// Adds the common arguments to the schema of an operation's own.
    pub fn complete(self, mut schema: Map<String, Value>) -> Map<String, Value> {
        let properties = schema.entry("properties").or_insert(json!({}));
        if self.takes_request_id {
            properties["request_id"] = json!({ "type": "string" });
        }
        if self.takes_version {
            properties["expected_version"] = json!({ "type": "integer" });
        }
        schema
    }
}

pub fn parse<O: Operation>(
    call: &Call,
    signature: Signature,
    written: &Value,
) -> Result<Arguments<O>, Abort> {
    // Nearly every call is right as it stands, and is spared the cost of building the schema.
    if let Ok(arguments) = read(call, signature, written.clone(), Problems::default())? {
        return Ok(arguments);
    }

    let schema = signature.complete(schema::with_constraints::<O>());
    let mut corrected = written.clone();
    let mut problems = Problems::default();
    correction::correct(&mut corrected, &schema.into(), "", &mut problems);
    require_all_within_limits(&corrected, O::BULK)?;
    read(call, signature, corrected, problems)?.map_err(|it| it.into_error(O::NAME).into())
}

/// Reads the arguments as they stand. `problems` holds those that are already known.
fn read<O: Operation>(
    call: &Call,
    signature: Signature,
    mut arguments: Value,
    mut problems: Problems,
) -> Result<Result<Arguments<O>, Problems>, Abort> {
    let Some((request_id, expected_version)) =
        take_common(signature, &mut arguments, &mut problems)
    else {
        return Ok(Err(problems));
    };
    O::check_arguments(call, &mut arguments, &mut problems)?;
    if !problems.is_empty() {
        return Ok(Err(problems));
    }
    Ok(match serde_path_to_error::deserialize(arguments) {
        Ok(operation) => Ok(Arguments {
            operation,
            request_id,
            expected_version,
        }),
        Err(cause) => Err(problem_of(&cause)),
    })
}

/// Takes out the `request_id` and the `expected_version`. None if the arguments are no object.
fn take_common(
    signature: Signature,
    arguments: &mut Value,
    problems: &mut Problems,
) -> Option<(Option<String>, Option<u64>)> {
    let Value::Object(fields) = arguments else {
        if problems.is_empty() {
            problems.add("", "must be a JSON object", None);
        }
        return None;
    };
    let mut take = |key, is_taken| match is_taken {
        true => fields.remove(key).unwrap_or_default(),
        false => Value::Null,
    };
    let request_id = match take("request_id", signature.takes_request_id) {
        Value::Null => None,
        Value::String(id) if (1..=MAX_REQUEST_ID_BYTES).contains(&id.len()) => Some(id),
        _ => {
            let cause = format!("must be a string of 1 to {MAX_REQUEST_ID_BYTES} bytes");
            problems.add("request_id", cause, None);
            None
        }
    };
    let version = take("expected_version", signature.takes_version);
    if !version.is_null() && !version.is_u64() {
        problems.add("expected_version", "must be a whole number", None);
    }
    Some((request_id, version.as_u64()))
}

fn problem_of(error: &serde_path_to_error::Error<serde_json::Error>) -> Problems {
    let path = error.path().to_string();
    let cause = error.inner().to_string();
    let mut problems = Problems::default();
    problems.add(
        path.trim_matches('.'),
        text::clip(&cause, 400),
        text::suggest_for_serde(&cause),
    );
    problems
}

pub fn require_all_within_limits(arguments: &Value, bulk: &[&str]) -> Result<()> {
    let mut total = 0;
    let fields = arguments.as_object().into_iter().flatten();
    fields
        .filter(|(key, _)| !bulk.contains(&key.as_str()))
        .try_for_each(|(key, value)| require_within_limits(key, value, &mut total))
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
