//! What is taken out of a person's prompt: its secrets, and its standing instructions.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

pub const MAX_CAPTURED_CHARS: usize = 200_000;
const REDACTED: &str = "[redacted]";
const MAX_STATEMENT_BYTES: usize = 600;

/// In each, the first group is what stays.
const SECRETS: [&str; 6] = [
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)",
    r"()\b(?:(?:sk|rk|pk)[-_]|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|npm_|hf_|hcx_|pypi-|AIza|A[KS]IA)[\w-]{16,}",
    r"()\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*",
    r"(://[^\s:/@]*:)[^\s/]+(?<after>@)",
    r"(?i)(\bbearer\s+|\bauthorization\W+basic\s+)[\w.~+/=-]{12,}",
    r#"(?i)((?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|private)[ _-]?key)(?:[_-]\w+)?["']?[ \t]*[:=][ \t]*|\bpass(?:word|phrase) is |--(?:password|token|api-key) )(?:"[^"\n]+"|'[^'\n]+'|\S{4,})"#,
];

/// Replaces what looks like a secret. One with no known shape and no label beside it gets through.
pub fn redacted(prompt: &str) -> String {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| SECRETS.iter().flat_map(|it| Regex::new(&format!("(?-u){it}"))).collect());
    let replacement = format!("${{1}}{REDACTED}${{after}}");
    let bytes = PATTERNS.iter().fold(Cow::from(prompt.as_bytes()), |text, pattern| {
        pattern.replace_all(&text, replacement.as_bytes()).into_owned().into()
    });
    String::from_utf8_lossy(&bytes).into()
}

/// Each ends with its punctuation. A full stop inside a path or a number ends none.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut last = ' ';
    let ends = move |c: char| {
        "\n。！？".contains(c) | (".!?".contains(std::mem::replace(&mut last, c)) && c.is_whitespace())
    };
    text.split_inclusive(ends).map(str::trim).filter(|sentence| !sentence.is_empty())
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
        let rest = openings
            .iter()
            .find_map(|it| text.get(it.len()..).filter(|_| text[..it.len()].eq_ignore_ascii_case(it)));
        rest.map(|rest| rest.trim_start_matches([' ', ',', ':', '，', '：']))
    }
    let mut text = sentence.trim_start_matches(['-', '*', ' ']);
    while let Some(rest) = after(text, &["please ", "also ", "also,", "and ", "oh,", "btw,", "请"]) {
        text = rest;
    }
    let fact = after(
        text,
        &["remember that ", "remember this:", "remember to ", "remember ", "remember:", "remember,", "记住"],
    );
    let is_rule = after(text, &["always ", "never ", "we always ", "we never ", "from now on"]).is_some()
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
    fn secrets_go_and_the_words_around_them_stay() {
        let random = "a1B2c3D4e5F6g7H8i9J0";
        for (prompt, expected) in [
            (format!("use sk-proj-{random} now"), "use [redacted] now"),
            (format!("ghp_{random}, AKIA{random}"), "[redacted], [redacted]"),
            (format!("eyJ{random}.{random}.{random}"), "[redacted]"),
            ("postgres://app:p@ss@db/x".into(), "postgres://app:[redacted]@db/x"),
            (format!("-H 'Authorization: Bearer {random}'"), "-H 'Authorization: Bearer [redacted]'"),
            ("DB_PASSWORD=hünter2 make".into(), "DB_PASSWORD=[redacted] make"),
            (r#"{"api_key": "two words"}"#.into(), r#"{"api_key": [redacted]}"#),
            ("my password is hunter2".into(), "my password is [redacted]"),
            (
                "a\n-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----\nb".into(),
                "a\n[redacted]\nb",
            ),
            (
                "count tokens: 5000 for task-runner at http://host:80/a".into(),
                "count tokens: 5000 for task-runner at http://host:80/a",
            ),
        ] {
            assert_eq!(redacted(&prompt), expected);
        }
    }

    #[test]
    fn only_explicit_statements_are_taken() {
        let prompt = "Fix it. Please remember that CI runs v1.2 on arm64! It always fails. Never mind the docs.\n\
            - never edit gen/api.rs\n> Always quoted.\n```\nalways fenced\n```\nRemember when we met? Always use [redacted].\n请记住：周五不发布。";
        assert_eq!(statements(prompt), ["CI runs v1.2 on arm64!", "never edit gen/api.rs", "周五不发布。"]);
    }
}
