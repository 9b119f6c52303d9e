//! `docs/reference/settings.md`, from the schema of a settings file.

use crate::support::*;

const INTRODUCTION: &str = "\
# Settings reference

This page is generated from `hcx config --schema`. [Settings](../settings.md) says where the files are. `NAME` stands for a name of
your choice, and `rules[]` for each `[[rules]]` table.

| Key | Default | Meaning |
|---|---|---|
";

/// The definition that a field refers to, whether or not the field is optional.
fn resolved<'a>(field: &'a Value, root: &'a Value) -> &'a Value {
    match (
        field["$ref"].as_str(),
        field.get("anyOf").or(field.get("allOf")),
    ) {
        (Some(place), _) => root.pointer(&place[1..]).unwrap(),
        (_, Some(options)) => resolved(&options[0], root),
        _ => field,
    }
}

fn choices(schema: &Value) -> Vec<String> {
    let own = schema["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema.get("const"));
    let nested = schema["oneOf"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(choices);
    own.map(|it| format!("`{}`", it.as_str().unwrap()))
        .chain(nested)
        .collect()
}

/// Each key with its meaning. A table that has a meaning of its own is not opened.
fn keys(key: &str, field: &Value, root: &Value) -> Vec<(String, String)> {
    let schema = resolved(field, root);
    let is_project_list = key == "projects";
    if let Some(meaning) = field["description"]
        .as_str()
        .filter(|_| !key.is_empty() && !is_project_list)
    {
        let choices = [choices(schema), choices(resolved(&schema["items"], root))].concat();
        let choices = if choices.is_empty() {
            String::new()
        } else {
            format!(" Takes {}.", choices.join(", "))
        };
        return vec![(key.into(), meaning.replace('\n', " ") + &choices)];
    }
    match (
        schema["properties"].as_object(),
        schema.get("items"),
        schema.get("additionalProperties"),
    ) {
        (Some(fields), ..) => fields
            .iter()
            .flat_map(|(name, field)| {
                keys(format!("{key}.{name}").trim_start_matches('.'), field, root)
            })
            .collect(),
        (_, Some(item), _) => keys(&format!("{key}[]"), item, root),
        (_, _, Some(entry)) => keys(
            &format!("{key}.{}", if is_project_list { "FOLDER" } else { "NAME" }),
            entry,
            root,
        ),
        _ => panic!("{key} needs a doc comment"),
    }
}

#[test]
fn the_settings_reference_is_current() {
    let world = World::new();
    let (schema, in_force) = (world.json(&["config", "--schema"]), world.json(&["config"]));
    let mut page = String::from(INTRODUCTION);
    for (key, meaning) in keys("", &schema, &schema) {
        let default = in_force["settings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["key"] == key);
        let default = default
            .map(|it| format!("`{}`", it["value"]))
            .unwrap_or_default();
        page += &format!("| `{key}` | {default} | {meaning} |\n");
    }
    super::assert_current("settings", &page);
}
