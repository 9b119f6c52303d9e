//! The sentences of a person's prompt, and the standing instructions among them.

use crate::domain::secrets::REDACTED;

pub const MAX_CAPTURED_CHARS: usize = 200_000;
const MAX_STATEMENT_BYTES: usize = 600;

/// Each ends with its punctuation. A full stop inside a path or a number ends none.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut last = [' '; 3];
    let ends = move |c: char| {
        // Nor does that of "e.g.".
        let is_stop = ".!?".contains(last[2]) && !(last[0] == '.' && last[1].is_alphabetic());
        last = [last[1], last[2], c];
        "\n。！？".contains(c) || is_stop && c.is_whitespace()
    };
    text.split_inclusive(ends)
        .map(str::trim)
        .filter(|sentence| !sentence.is_empty())
}

/// The sentences that say "remember…", "always…" or "never…", outside code and quotations.
pub fn statements(prompt: &str) -> Vec<String> {
    let prose = prompt
        .split("```")
        .step_by(2)
        .flat_map(str::lines)
        .filter(|line| !line.trim_start().starts_with('>'));
    prose.flat_map(sentences).filter_map(statement).collect()
}

fn statement(sentence: &str) -> Option<String> {
    fn after<'a>(text: &'a str, openings: &[&str]) -> Option<&'a str> {
        let rest = openings.iter().find_map(|opening| {
            let (start, rest) = text.split_at_checked(opening.len())?;
            start.eq_ignore_ascii_case(opening).then_some(rest)
        });
        rest.map(|rest| rest.trim_start_matches([' ', ',', ':', '，', '：']))
    }
    let mut text = sentence.trim_start_matches(|c: char| "-*•) ".contains(c) || c.is_ascii_digit());
    while let Some(rest) = after(
        text,
        &["please ", "also ", "also,", "and ", "oh,", "btw,", "请"],
    ) {
        text = rest;
    }
    let fact = after(
        text,
        &[
            "remember that ",
            "remember this:",
            "remember to ",
            "remember ",
            "remember:",
            "remember,",
            "记住",
        ],
    );
    let is_rule = after(
        text,
        &[
            "always ",
            "never ",
            "we always ",
            "we never ",
            "from now on",
        ],
    )
    .is_some()
        && after(text, &["never mind"]).is_none();
    let text = fact.or(is_rule.then_some(text))?;
    let is_usable = (6..=MAX_STATEMENT_BYTES).contains(&text.len())
        && !text.ends_with(['?', '？', ':'])
        && !text.contains(REDACTED);
    is_usable.then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_explicit_statements_are_taken() {
        let prompt = "Fix it. Please remember that CI runs v1.2 on arm64! It always fails. Never mind the docs.\n\
            2) never edit e.g. gen/api.rs\n> Always quoted.\n```\nalways fenced\n```\nRemember when we met? Always use [redacted].\n请记住：周五不发布。";
        assert_eq!(
            statements(prompt),
            [
                "CI runs v1.2 on arm64!",
                "never edit e.g. gen/api.rs",
                "周五不发布。"
            ]
        );
    }
}
