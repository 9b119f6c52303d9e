//! Takes what looks like a secret out of a text. One with no known shape and no label beside it gets through.
//!
//! Only a secret's value is hidden. People approve commands and review code by what is left, so nothing that will run,
//! such as the next command or a `$(…)`, is ever part of what goes.

mod find;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use find::Syntax;
use serde_json::Value;

pub const REDACTED: &str = "[redacted]";

/// For prose, code and a program's output.
pub fn redacted(text: &str) -> String {
    String::from_utf8_lossy(&hide(text.as_bytes(), Syntax::Text)).into()
}

/// For a shell line, in which more characters end a value.
pub fn redacted_command(text: &str) -> String {
    String::from_utf8_lossy(&hide(text.as_bytes(), Syntax::Shell)).into()
}

/// For a file in any encoding. A binary one is left whole, since a changed byte would ruin it.
pub fn redacted_content(bytes: &[u8]) -> Cow<'_, [u8]> {
    let is_binary = bytes.iter().take(8_000).any(|&byte| byte == 0);
    if is_binary {
        bytes.into()
    } else {
        hide(bytes, Syntax::Text)
    }
}

fn hide(text: &[u8], syntax: Syntax) -> Cow<'_, [u8]> {
    let mut secrets = find::all(text, syntax);
    if secrets.is_empty() {
        return text.into();
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut left = Vec::with_capacity(text.len());
    let mut done = 0;
    for (index, secret) in secrets.into_iter().enumerate() {
        if index == 0 || secret.start > done {
            left.extend([&text[done..secret.start], REDACTED.as_bytes()].concat());
        }
        done = done.max(secret.end);
    }
    left.extend(&text[done..]);
    left.into()
}

/// Redacts a tool's arguments in place. Those that name files are left, since a changed name is another file's.
pub fn redact_texts(value: &mut Value) {
    const PATHS: [&str; 9] = [
        "path",
        "paths",
        "files",
        "writes",
        "write_patterns",
        "workspace",
        "accept",
        "revert",
        "source_id",
    ];
    visit_texts(value, "", &|text, key| {
        if PATHS.contains(&key) {
            text.into()
        } else {
            redacted(text)
        }
    });
}

/// For a program's output. Colours can part a secret from its label, so output that holds one loses them.
pub fn redacted_output(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let plain = anstream::adapter::strip_str(&text).to_string();
    Some(redacted(&plain))
        .filter(|clean| *clean != plain)
        .unwrap_or(text.into())
}

/// For the arguments of an agent's tool call, as JSON, which stays JSON. A field's name counts as the label of its value.
pub fn redacted_tool_input(text: &str) -> String {
    let Ok(mut value) = super::json::parse::<Value>("It", text.as_bytes(), "") else {
        return redacted_command(text);
    };
    visit_texts(&mut value, "", &|text, label| {
        let labelled = format!("{label}: '{text}'");
        let is_a_secret = find::all(labelled.as_bytes(), Syntax::Shell)
            .contains(&(label.len() + 3..labelled.len() - 1));
        if is_a_secret {
            REDACTED.into()
        } else {
            redacted_command(text)
        }
    });
    value.to_string()
}

fn visit_texts(value: &mut Value, label: &str, replace: &dyn Fn(&str, &str) -> String) {
    match value {
        Value::String(text) => *text = replace(text, label),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| visit_texts(item, label, replace)),
        Value::Object(fields) => fields
            .iter_mut()
            .for_each(|(key, field)| visit_texts(field, key, replace)),
        _ => {}
    }
}

/// Compiles the patterns that `text` needs, for a caller that will redact it under a lock.
pub fn warm(text: &str) {
    redacted(text);
}
