//! Reads JSON from outside within a bound on memory, and salvages what it can of JSON that cannot be read.

use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Code, Result};

/// A parsed value takes some forty times the room of `0,`, so a limit on bytes alone would not bound memory.
/// The largest call within the other limits, a full `task_allocate`, holds about 100,000.
pub const MAX_VALUES: usize = 120_000;
/// A longer field is no id, name or path, and so not worth salvaging.
const MAX_SALVAGED_BYTES: usize = 8 << 10;

/// `what` names the input in an error, such as "The request".
pub fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8], hint: &str) -> Result<T> {
    require_few_values(what, bytes)?;
    serde_json::from_slice(bytes).map_err(|cause| {
        Code::InvalidArgument.error(format!("{what} is not valid: {cause}."), hint)
    })
}

/// Counts the values without building them: each but the first follows a comma or an opening bracket.
pub fn require_few_values(what: &str, bytes: &[u8]) -> Result<()> {
    let mut values = 0;
    let mut rest = bytes;
    while let Some((&byte, after)) = rest.split_first() {
        rest = if byte == b'"' {
            after_string(after)
        } else {
            after
        };
        values += usize::from(matches!(byte, b',' | b'[' | b'{'));
        if values > MAX_VALUES {
            return Code::TooLarge.refuse(
                format!("{what} holds over {MAX_VALUES} values."),
                "Send less at a time.",
            );
        }
    }
    Ok(())
}

/// What follows the closing quote of the string whose content starts `bytes`.
fn after_string(mut bytes: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', bytes) {
        if bytes[at] == b'"' {
            return &bytes[at + 1..];
        }
        bytes = bytes.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// The `wanted` fields of an object that is too large, too deep or otherwise unreadable as a whole.
///
/// Every other field is skipped without being checked or kept. Reading ends at the first error, or ahead of an
/// unwanted field for which `has_enough` returns true.
pub fn salvage<'de>(
    input: impl Deserializer<'de>,
    wanted: &[&str],
    has_enough: impl Fn(&str, &Map<String, Value>) -> bool,
) -> Map<String, Value> {
    let mut found = Map::new();
    _ = input.deserialize_map(Salvager {
        wanted,
        has_enough: &has_enough,
        found: &mut found,
    });
    found
}

struct Salvager<'a> {
    wanted: &'a [&'a str],
    has_enough: &'a dyn Fn(&str, &Map<String, Value>) -> bool,
    found: &'a mut Map<String, Value>,
}

impl<'de> Visitor<'de> for Salvager<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            if self.wanted.contains(&key.as_str()) {
                let raw: Box<RawValue> = fields.next_value()?;
                if raw.get().len() <= MAX_SALVAGED_BYTES
                    && let Ok(value) = serde_json::from_str(raw.get())
                {
                    self.found.insert(key, value);
                }
            } else if (self.has_enough)(&key, self.found) {
                break;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_outside_strings_only() {
        let list = |count: usize| format!("[{}0]", "0,".repeat(count - 1));
        for (text, is_accepted) in [
            (list(MAX_VALUES), true),
            (list(MAX_VALUES + 1), false),
            (format!(r#""\"{}""#, list(MAX_VALUES + 1)), true),
            (format!(r#"["\\",{}]"#, list(MAX_VALUES)), false),
        ] {
            assert_eq!(
                require_few_values("It", text.as_bytes()).is_ok(),
                is_accepted,
                "{text:.20}"
            );
        }
    }
}
