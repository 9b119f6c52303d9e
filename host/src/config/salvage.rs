//! Reads what can be read of a broken settings file, so that one slip does not switch everything else off.

use std::cell::Cell;
use std::ops::Range;

use serde_json::{Map, Value};

/// Each try parses or merges the whole file, so one that is broken all over is given up on.
const MAX_TRIES: u32 = 300;

pub struct Salvaged {
    pub settings: Value,
    /// What had to be left out, as text.
    pub lost: String,
}

/// The largest part of `text` that `is_valid` takes.
pub fn salvage(text: &str, is_valid: &dyn Fn(&Value) -> bool) -> Salvaged {
    // No settings that a person has written are longer, and parsing takes many times a text's size in memory.
    const MAX_BYTES: usize = 256 << 10;
    if text.len() > MAX_BYTES {
        return Salvaged {
            settings: Map::new().into(),
            lost: text.into(),
        };
    }
    let mut lost = String::new();
    let parsed = parse_without_bad_lines(text.into(), &mut lost);
    let tries = Cell::new(0);
    let is_valid = |value: &Value| tries.replace(tries.get() + 1) < MAX_TRIES && is_valid(value);
    let settings = valid_part("", parsed, &is_valid, &mut lost).unwrap_or(Map::new().into());
    Salvaged { settings, lost }
}

fn parse_without_bad_lines(mut text: String, lost: &mut String) -> Value {
    let mut earlier = Value::from(Map::new());
    for _ in 0..MAX_TRIES {
        let cause = match toml_edit::de::from_str(&text) {
            Ok(parsed) => {
                overlay(&mut earlier, parsed);
                return earlier;
            }
            Err(cause) => cause,
        };
        let at = cause
            .span()
            .map_or(0, |span| span.start)
            .min(text.trim_end().len().saturating_sub(1));
        let bad = bad_lines(&text, text.floor_char_boundary(at));
        let line = text[bad.clone()]
            .split_inclusive('\n')
            .next()
            .unwrap_or_default();
        let mended = mended(line);
        if mended != line && is_toml(&mended) {
            text.replace_range(bad.start..bad.start + line.len(), &mended);
        } else if is_heading(line) && is_toml(line) && bad.start > 0 {
            // The table has been opened before, so the rest is read by itself.
            overlay(
                &mut earlier,
                toml_edit::de::from_str(&text[..bad.start]).unwrap_or(Map::new().into()),
            );
            text.drain(..bad.start);
        } else {
            lost.extend(text.drain(bad).chain(['\n']));
        }
    }
    lost.push_str(&text);
    earlier
}

fn is_toml(text: &str) -> bool {
    text.parse::<toml_edit::DocumentMut>().is_ok()
}

fn is_heading(line: &str) -> bool {
    line.trim_start().starts_with('[')
}

/// The line with the slips whose meaning is plain put right: a heading's closing brackets, and a value's quotes, as in
/// `tokens = 2M`.
fn mended(line: &str) -> String {
    if is_heading(line) {
        let opened = line.trim().trim_end_matches(']');
        return format!("{opened}{}\n", "]".repeat(opened.matches('[').count()));
    }
    let quote = |found: &regex::Captures| match found[1].parse::<toml_edit::Value>() {
        Ok(_) => found[0].to_owned(),
        Err(_) => format!("= '{}'", &found[1]),
    };
    regex::Regex::new(r#"=\s*([^\s'"\[{,}#]+)"#)
        .map_or(line.into(), |bare| bare.replace_all(line, quote).into())
}

/// The lines to leave out for an error at this byte.
fn bad_lines(text: &str, at: usize) -> Range<usize> {
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    // A value that lacks its closing mark is noticed only on a later line.
    let parses_up_to = |end: &usize| is_toml(&text[..*end]);
    let earlier_starts = text[..start]
        .rmatch_indices('\n')
        .map(|(end, _)| end + 1)
        .chain([0]);
    let start = earlier_starts
        .take(MAX_TRIES as usize)
        .find(parses_up_to)
        .unwrap_or(start);
    let mut lines = text[start..].split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    // Without its heading, a table's keys would fall to the table before it.

    let rest = lines.take_while(|line| is_heading(first) && !is_heading(line));
    start..start + first.len() + rest.map(str::len).sum::<usize>()
}

/// `fits` says whether the file is valid with a given value in this place.
fn valid_part(
    key: &str,
    value: Value,
    fits: &dyn Fn(&Value) -> bool,
    lost: &mut String,
) -> Option<Value> {
    if fits(&value) {
        return Some(value);
    }
    let whole = format!("{key} = {value}\n");
    let mut lost_inside = String::new();
    let part = match value {
        Value::Object(table) => valid_keys(table, fits, &mut lost_inside),
        // Any other list is a command or a set of patterns, which means something else with a part missing.
        Value::Array(rules) if key == "rules" => Some(valid_rules(rules, fits, &mut lost_inside)),
        Value::String(only)
            if ["commands", "paths", "tools", "reads", "deletes", "presets"].contains(&key) =>
        {
            Some(vec![only].into())
        }
        _ => None,
    };
    let part = part.filter(fits);
    lost.push_str(if part.is_some() { &lost_inside } else { &whole });
    part
}

fn valid_keys(
    mut table: Map<String, Value>,
    fits: &dyn Fn(&Value) -> bool,
    lost: &mut String,
) -> Option<Value> {
    let without = |key: &String| {
        Value::from_iter(table.clone().into_iter().filter(|(other, _)| other != key))
    };
    // Some keys are valid only together, so leaving out a single one is tried before starting from none.
    let culprit = table.keys().find(|key| fits(&without(key))).cloned();
    let doubtful = match culprit.and_then(|key| table.shift_remove_entry(&key)) {
        Some(entry) => Map::from_iter([entry]),
        None => std::mem::take(&mut table),
    };
    for (key, value) in doubtful {
        let fits_here = |value: &Value| {
            fits(
                &table
                    .clone()
                    .into_iter()
                    .chain([(key.clone(), value.clone())])
                    .collect(),
            )
        };
        let part = valid_part(&key, value, &fits_here, lost);
        table.extend(part.map(|part| (key, part)));
    }
    (!table.is_empty()).then(|| table.into())
}

fn valid_rules(rules: Vec<Value>, fits: &dyn Fn(&Value) -> bool, lost: &mut String) -> Value {
    let fits_alone = |rule: &Value| fits(&vec![rule.clone()].into());
    rules
        .into_iter()
        .filter_map(|rule| valid_part("rules", rule, &fits_alone, lost))
        .collect()
}

/// Lays newer settings over older ones. The rules of both apply.
pub fn overlay(older: &mut Value, newer: Value) {
    let (Some(table), Value::Object(newer)) = (older.as_object_mut(), &newer) else {
        return *older = newer;
    };
    for (key, value) in newer.clone() {
        match (table.entry(&key).or_insert(Value::Null), value) {
            (Value::Array(rules), Value::Array(mut more)) if key == "rules" => {
                more.retain(|rule| !rules.contains(rule));
                rules.extend(more);
            }
            (older, value) => overlay(older, value),
        }
    }
}
