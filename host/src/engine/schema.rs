//! The JSON Schemas of arguments and replies, without the parts that would only cost tokens.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

/// The schema that callers are shown.
pub fn schema<T: JsonSchema>() -> Map<String, Value> {
    let mut schema = Schema::from(with_constraints::<T>());
    RecursiveTransform(drop_constraints).transform(&mut schema);
    std::mem::take(schema.ensure_object())
}

/// The same with each value's format and range, against which arguments are checked.
pub fn with_constraints<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings = settings.with_transform(RecursiveTransform(shorten));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    std::mem::take(schema.ensure_object())
}

/// Codex drops these keywords anyway.
fn drop_constraints(schema: &mut Schema) {
    if let Some(object) = schema.as_object_mut() {
        object.retain(|key, _| !["format", "minimum", "maximum"].contains(&key.as_str()));
    }
}

/// Removes titles, defaults, the descriptions made from doc comments, and any `null` type that only repeats "not required".
fn shorten(schema: &mut Schema) {
    let Some(object) = schema.as_object_mut() else {
        return;
    };
    object.retain(|key, _| !["title", "description", "default"].contains(&key.as_str()));
    if let Some(Value::Array(options)) = object.get("anyOf")
        && let [Value::Object(only), null] = &options[..]
        && null["type"] == "null"
    {
        *object = only.clone();
        return shorten(schema);
    }
    if let Some(Value::Array(options)) = object.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    // `null` is removed only where it comes second. A budget's own schema puts it first, since
    // there it clears a limit.
    if let Some(Value::Array(kinds)) = object.get("type")
        && let [kind, null] = &kinds[..]
        && null == "null"
    {
        object.insert("type".into(), kind.clone());
    }
}
