//! Takes what looks like a secret out of a text. One with no known shape and no label beside it gets through.

use std::sync::OnceLock;

use regex::bytes::{Captures, Regex};
use serde_json::Value;

pub const REDACTED: &str = "[redacted]";

/// Words of which a match holds one, so that most texts need no pattern compiled; and the pattern, whose first group stays.
const SECRETS: [(&str, &str); 11] = [
    (
        "-----begin",
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)",
    ),
    (
        "k- k_ ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- xox npm_ hf_ hcx_ pypi- aiza akia asia",
        r"()\b(?:(?:sk|rk|pk)[-_]|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|npm_|hf_|hcx_|pypi-|AIza|A[KS]IA)[\w-]{16,}",
    ),
    ("eyj", r"()\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*"),
    ("://", r"(://[^\s:/@]*:)[^\s/]+(?<after>@)"),
    (
        "bearer authorization",
        r"(?i)(\bbearer\s+|\bauthorization\W+(?:basic|token)\s+)[\w.~+/=-]{8,}",
    ),
    (
        "-u -p",
        r"((?: -u|--user)[ =]?[^\s:]+:|\b(?:mysql\w*|mariadb)\b[^\n]* -p|\bsshpass -p ?|--password[ =])\S+",
    ),
    (
        "passphrase",
        r"(?i)(passphrase(?: is:? |\**[:=]\** *))[^\n]+",
    ),
    (
        "pass pwd secret token key credential",
        r#"(?i)((?:passw(?:or)?d|pwd|secret|token|credentials?|(?:api|access|private|secret) key|[\w-](?:key|pass))(?:[_-]\w+)?["'*`]*(?:: *&?\w+ *=|[ \t]*(?:=>|:=|[:=]))\**\s*|--(?:token|api-key) )(?:"[^"\n]+"|'[^'\n]+'|\S{4,})"#,
    ),
    (
        "password",
        r"(?i)(\bpassword(?: (?:for|of|to)(?: \S+){1,3})? is:? )\S+",
    ),
    (
        "secret token key",
        r"(?i)(\b(?:secret|token|key)(?: (?:for|of|to)(?: \S+){1,3})? is:? )\S*\d\S{3,}",
    ),
    (
        "密码 密钥 パスワード 비밀번호 пароль",
        r"((?u:密码|密钥|パスワード|비밀번호|[Пп]ароль)(?u:[:：=是は는 ])+)[!-~]{4,}",
    ),
];

pub fn redacted(text: &str) -> String {
    static COMPILED: [OnceLock<Option<Regex>>; SECRETS.len()] =
        [const { OnceLock::new() }; SECRETS.len()];
    let lower = text.to_lowercase();
    let mut bytes = text.as_bytes().to_vec();
    let likely = SECRETS
        .iter()
        .zip(&COMPILED)
        .filter(|((cues, _), _)| cues.split(' ').any(|cue| lower.contains(cue)));
    for pattern in likely.filter_map(|((_, it), compiled)| {
        compiled
            .get_or_init(|| Regex::new(&format!("(?-u){it}")).ok())
            .as_ref()
    }) {
        let replace = |found: &Captures| {
            [
                &found[1],
                REDACTED.as_bytes(),
                found.name("after").map_or(b"", |it| it.as_bytes()),
            ]
            .concat()
        };
        bytes = pattern.replace_all(&bytes, replace).into_owned();
    }
    String::from_utf8_lossy(&bytes).into()
}

/// Redacts each of the texts in place, and returns whether any held a secret.
pub fn redact_all<'a>(texts: impl IntoIterator<Item = &'a mut String>) -> bool {
    let mut has_changed = false;
    for text in texts {
        let clean = redacted(text);
        has_changed |= clean != *text;
        *text = clean;
    }
    has_changed
}

/// The same for JSON text, which stays JSON. A field's name counts as the label of its value.
pub fn redacted_json(text: &str) -> String {
    fn redact(value: &mut Value, label: &str) {
        match value {
            Value::String(text) => {
                let is_secret =
                    !text.is_empty() && redacted(&format!("{label}=value")).contains(REDACTED);
                *text = if is_secret {
                    REDACTED.into()
                } else {
                    redacted(text)
                };
            }
            Value::Array(items) => items.iter_mut().for_each(|item| redact(item, label)),
            Value::Object(fields) => fields
                .iter_mut()
                .for_each(|(key, field)| redact(field, key)),
            _ => {}
        }
    }
    let Ok(mut value) = super::json::parse::<Value>("It", text.as_bytes(), "") else {
        return redacted(text);
    };
    redact(&mut value, "");
    value.to_string()
}

/// Compiles the patterns that `text` needs, for a caller that will redact it under a lock.
pub fn warm(text: &str) {
    redacted(text);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_words_around_them_stay() {
        let random = "a1B2c3D4e5F6g7H8i9J0";
        for (prompt, expected) in [
            (format!("use sk-proj-{random} now"), "use [redacted] now"),
            (
                format!("ghp_{random}, AKIA{random}"),
                "[redacted], [redacted]",
            ),
            (format!("eyJ{random}.{random}.{random}"), "[redacted]"),
            (
                "postgres://app:p@ss@db/x".into(),
                "postgres://app:[redacted]@db/x",
            ),
            (
                format!("-H 'Authorization: Bearer {random}'"),
                "-H 'Authorization: Bearer [redacted]'",
            ),
            (
                "DB_PASSWORD=hünter2 make".into(),
                "DB_PASSWORD=[redacted] make",
            ),
            (
                r#"{"api_key": "two words"}"#.into(),
                r#"{"api_key": [redacted]}"#,
            ),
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
    fn a_labelled_value_goes_however_it_is_written() {
        let forms = [
            "my api key is X",
            "the token is X",
            "my password is: X",
            "the password for staging is X",
            "**Password:** X",
            "password:\nX",
            "密码：X",
            "Пароль: X",
            "passphrase: two words X",
            "DB_PASS=X",
            "SecretKey=X",
            "OPENAI_KEY=X",
            "curl -u admin:X",
            "mysql -h db -pX",
            "Authorization: Token X",
            "'password' => 'X'",
            "password := \"X\"",
            "password: string = \"X\"",
            "login --token X",
        ];
        for form in forms {
            let left = redacted(&form.replace('X', "qz7wv9kj"));
            assert!(
                !left.contains("qz7") && left.contains(REDACTED),
                "{form} → {left}"
            );
        }
        for plain in [
            "the token is expired",
            "the primary key is id",
            "make the tests pass: they fail",
            "mkdir -p build",
        ] {
            assert_eq!(redacted(plain), plain);
        }
    }
}
