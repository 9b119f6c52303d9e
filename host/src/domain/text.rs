//! Text from users and agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An argument that must say something.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("format" = "text"))]
pub struct Text(pub String);

impl TryFrom<String> for Text {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() {
            Err("must not be blank")
        } else {
            Ok(Self(text))
        }
    }
}

/// At most `max_bytes` of `text`, and an ellipsis if that is not all.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

pub fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Like [`join`], for a list that may be long. It names the first few, and counts the rest.
pub fn some_of(items: impl IntoIterator<Item = impl ToString>) -> String {
    const MAX_NAMED: usize = 8;
    let mut items = items.into_iter();
    let named = join(items.by_ref().take(MAX_NAMED));
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// The known word that was meant by one in another letter case. An exact match comes first.
pub fn in_any_case<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let folded = typed.trim().to_lowercase();
    let matches = known
        .into_iter()
        .filter(|word| word.to_lowercase() == folded);
    matches.min_by_key(|word| *word != typed)
}

/// A question that names the known word nearest to a mistyped one.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = clip(typed, 100);
    let scored = known
        .into_iter()
        .map(|word| (strsim::jaro_winkler(&typed, word), word));
    let (score, word) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.8).then(|| format!("Did you mean `{word}`?"))
}

/// The same for serde's "unknown field `a`, expected one of `b`, `c`".
pub fn suggest_for_serde(message: &str) -> Option<String> {
    let mut quoted = message
        .strip_prefix("unknown ")?
        .split('`')
        .skip(1)
        .step_by(2);
    suggest(quoted.next()?, quoted)
}

/// Text that is safe to show on one line of a terminal: controls and direction marks are spelled out.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, c| {
        if steers_terminal(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
        safe
    })
}

/// The same, keeping line breaks and tabs.
pub fn paragraph(text: &str) -> String {
    let lines = text.lines().map(|line| {
        line.split('\t')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\t")
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
