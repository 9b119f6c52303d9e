//! Finds the secrets in a text: by their shape, or by a label before them.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Captures, Regex};

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Text,
    Shell,
}

/// What a pattern's match tells.
#[derive(Clone, Copy)]
enum Finds {
    /// Its first group is the secret.
    Secret,
    /// Its first group is the secret, unless that reads like a name.
    Key,
    /// A secret follows it.
    Value,
    /// A secret follows it, and may be several words.
    Words,
    /// Its groups are a name and an operator. What follows may be a secret, or just as well code.
    Assignment,
}

/// Words of which a match holds one, so that most texts need no pattern compiled; what it finds; and the pattern.
const PATTERNS: [(&str, Finds, &str); 16] = [
    // A private key's lines, with whatever quotes, indents or a diff's marks stand between them.
    (
        "-----begin",
        Finds::Secret,
        r#"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:[\s"',+#>-]|\\[rn])+(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info|Version): [\w,.-]+))+(?:(?:[\s"',+#>-]|\\[rn])+?(?:[A-Za-z0-9+/=]*(?:[\s"',+#>-]|\\[rn])*?){2}-----END [A-Z ]*-----)?|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s+[A-Za-z0-9+/=]+\s+-----END [A-Z ]*-----)"#,
    ),
    // A diff, or the end of some output, may show only the middle of one.
    (
        "\n",
        Finds::Key,
        r"(?m)^[ +-]?((?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70})(?:\r?\n[ +-]?(?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70}))+(?:\r?\n[ +-]?[A-Za-z0-9+/]+=+)?)\r?$",
    ),
    (
        "k- k_ ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- xox npm_ hf_ hcx_ pypi- aiza akia asia",
        Finds::Key,
        r"(?:\b|\\[nrt])((?:(?:sk|rk|pk)[-_]|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|npm_|hf_|hcx_|pypi-|AIza|A[KS]IA)[\w-]{16,})",
    ),
    ("eyj", Finds::Secret, r"\b(eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)"),
    (
        "://",
        Finds::Secret,
        r#"://[^\s:/@]*:([^\s/$\{<;|&`'"()\[][^\s/;|`'"()]*)@"#,
    ),
    (
        "bearer authorization",
        Finds::Secret,
        r"(?i)(?:\bbearer |\bauthorization\W+(?:basic|token) ) *([\w.~+/=-]{16,}|[\w.~+/=-]*\d[\w.~+/=-]{3,})",
    ),
    (
        "curl wget",
        Finds::Value,
        r#"\b(?:curl|wget)\b[^\n;|&]* (?:-u|--user)[ =]?['"]?[^\s:;|&]+:"#,
    ),
    (
        "mysql mariadb sshpass",
        Finds::Value,
        r"\b(?:mysql\w*|mariadb)\b[^\n;|&]* -p|\bsshpass -p ?",
    ),
    (
        "-password -token -secret -api-key",
        Finds::Assignment,
        r"\s--([a-z-]*(?:password|token|secret|api-key))( )",
    ),
    (
        "pass secret token key",
        Finds::Assignment,
        r#"(?m)(?:^[ +-]?ENV +|\bdefine\(['"]|\bname: )(\w+)( +|['"], *|\s+[ +-]*value: )"#,
    ),
    (
        "password",
        Finds::Value,
        r"(?i:\b(?:with|identified by|encrypted) password )|\blogin \S+\s+password ",
    ),
    (
        "password> secret> token> key>",
        Finds::Secret,
        r"(?i)<[\w-]*(?:password|secret|token|api_?key)>([^\s<$\{]{4,})</",
    ),
    (
        "passphrase",
        Finds::Words,
        r"(?i)passphrase(?: is:? |\**:\** +)",
    ),
    (
        "pass pwd secret token key credential",
        Finds::Assignment,
        r#"(?i)([\w-]*(?:passw(?:or)?d|passphrase|pwd|secret|token|credentials?|(?:api|access|private|secret) key|[\w-]key|pass)(?:[_-]\w+)?)(?:\\?["'])?[*`\]]*(: *&?\w+ *= *|[ \t]*(?:=>|:=)[ \t]*|[ \t]+=[ \t]*|=|[ \t]*:\**[ \t]*(?:\r?\n)?)"#,
    ),
    (
        "password secret token key",
        Finds::Assignment,
        r"(?i)\b(password|secret|token|key)((?: (?:for|of|to)(?: [\w.-]+){1,3})? is:? )",
    ),
    (
        "密码 密钥 パスワード 비밀번호 ароль",
        Finds::Secret,
        r"(?u:密码|密钥|パスワード|비밀번호|[Пп]ароль)(?u:[:：=是は는 ])+([\w!#%*+,./:=?@^~-]{4,})",
    ),
];

/// Words that follow a label in code and in prose, and are no secret.
const PLAIN_WORDS: &str = "string false true none null undefined required optional bytes text number boolean self this await async \
    lambda function return expired invalid incorrect wrong missing empty correct valid stored hashed never always";

pub fn all(text: &[u8], syntax: Syntax) -> Vec<Range<usize>> {
    static COMPILED: [OnceLock<Option<Regex>>; PATTERNS.len()] =
        [const { OnceLock::new() }; PATTERNS.len()];
    let lower = text.to_ascii_lowercase();
    let has = |cue: &str| match cue {
        "\n" => text
            .split(|&byte| byte == b'\n')
            .any(|line| (64..=72).contains(&line.len()) && !line[1..].contains(&b' ')),
        cue => memchr::memmem::find(&lower, cue.as_bytes()).is_some(),
    };
    let mut secrets = Vec::new();
    for ((_, finds, pattern), compiled) in PATTERNS
        .iter()
        .zip(&COMPILED)
        .filter(|((cues, ..), _)| cues.split(' ').any(has))
    {
        let compiled = compiled.get_or_init(|| Regex::new(&format!("(?-u){pattern}")).ok());
        let matches = compiled
            .iter()
            .flat_map(|pattern| pattern.captures_iter(text));
        secrets.extend(matches.filter_map(|found| secret_of(text, &found, *finds, syntax)));
    }
    secrets
}

fn secret_of(text: &[u8], found: &Captures, finds: Finds, syntax: Syntax) -> Option<Range<usize>> {
    let end = found.get(0)?.end();
    match finds {
        Finds::Secret => found
            .get(1)
            .filter(|it| syntax == Syntax::Text || !it.as_bytes().contains(&b'&'))
            .map(|it| it.range()),
        Finds::Key => found
            .get(1)
            .filter(|key| looks_like_a_key(key.as_bytes()))
            .map(|key| key.range()),
        Finds::Value => value_at(text, end, syntax)
            .map(|value| value.range)
            .filter(|range| text[range.start] != b'-'),
        Finds::Words => {
            let first = value_at(text, end, syntax)?;
            let is_in_a_word =
                |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b' ' || !byte.is_ascii();
            let rest = &text[first.range.end..];
            let words = &rest[..rest.iter().take_while(is_in_a_word).count()];
            Some(first.range.start..first.range.end + words.trim_ascii_end().len())
        }
        Finds::Assignment => {
            let value = value_at(text, end, syntax)?;
            let [name, operator, written] =
                [&found[1], &found[2], &text[value.range.clone()]].map(String::from_utf8_lossy);
            let ends_its_line = text
                .get(value.range.end)
                .is_none_or(|byte| b"\r\n".contains(byte));
            let is_secret = if operator.ends_with('\n') {
                syntax == Syntax::Text && ends_its_line && looks_random(&written)
            } else if syntax == Syntax::Text
                && !value.is_quoted
                && !operator.contains([':', '='])
                && !looks_random(&written)
            {
                // Prose: "add a --token flag", "the password is checked twice".
                let ends_its_sentence = ends_its_line || b".,".contains(&text[value.range.end]);
                let is_a_verb = written.ends_with("ed") || written.ends_with("ing");
                operator.contains("is")
                    && ends_its_sentence
                    && !is_a_verb
                    && is_assigned_a_secret(&name, &operator, &written, false)
            } else {
                is_assigned_a_secret(&name, &operator, &written, value.is_quoted)
            };
            is_secret.then_some(value.range)
        }
    }
}

/// Tells `sk-proj-a1B2…` from `hcx_sandbox_policy_name`, and a private key's lines from a list of digests.
fn looks_like_a_key(key: &[u8]) -> bool {
    let count = |is: fn(&u8) -> bool| key.iter().filter(|byte| is(byte)).count();
    let is_mixed = is_mixed(key);
    let has_long_word = key
        .split(|byte| b"-_".contains(byte))
        .any(|word| word.len() >= 16);
    let could_be_a_name = !key.starts_with(b"gh")
        && key
            .iter()
            .all(|byte| byte.is_ascii_lowercase() || b"-_".contains(byte));
    is_mixed
        || !key.contains(&b'\n')
            && !could_be_a_name
            && (has_long_word || count(u8::is_ascii_digit) >= 10)
}

fn is_mixed(text: &[u8]) -> bool {
    [
        u8::is_ascii_digit,
        u8::is_ascii_uppercase,
        u8::is_ascii_lowercase,
    ]
    .iter()
    .all(|is| text.iter().any(is))
}

fn looks_random(value: &str) -> bool {
    value.len() >= 6
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(char::is_alphabetic)
}

fn is_assigned_a_secret(name: &str, operator: &str, value: &str, is_quoted: bool) -> bool {
    let folded = name.to_lowercase().replace(['_', '-', ' '], "");
    let ends_in = |endings: &str| endings.split(' ').any(|ending| folded.ends_with(ending));
    let is_password = ends_in("password passwd passphrase pwd dbpass")
        || name.to_lowercase().ends_with("_pass")
        || name == "PASS";
    let names_a_secret = is_password
        || ends_in("secret token credential credentials apikey accesskey privatekey secretkey");
    let is_variable = operator == "=" && !name.contains(char::is_lowercase);
    let lower = value.to_lowercase();
    // A name such as `sort_key` or `token_count` says little by itself.
    if !names_a_secret || !is_password && operator.contains("is") {
        return looks_random(value) && value.len() >= 8 && !value.contains(' ');
    }
    if value.len() < 4 || PLAIN_WORDS.split_whitespace().any(|word| word == lower) {
        return false;
    }
    if is_quoted || is_variable {
        return true;
    }
    let is_identifier = value
        .chars()
        .all(|c| c.is_ascii_alphabetic() || "_.:".contains(c));
    let is_code = value.contains(['_', '.', ':'])
        || ["pass", "token", "secret", "key"]
            .iter()
            .any(|word| lower.contains(word));
    match is_identifier {
        true => !is_code && (is_password || value.len() >= 20),
        false => is_password || value.parse::<u32>().is_err(),
    }
}

struct Value {
    range: Range<usize>,
    is_quoted: bool,
}

/// The literal that starts here. None if there is none, or if its value is worked out when the text is run.
fn value_at(text: &[u8], start: usize, syntax: Syntax) -> Option<Value> {
    // Python marks a string with a letter, or with three quotes.
    let start = match &text[start..] {
        [b'b' | b'r' | b'u', b'"' | b'\'', ..] => start + 1,
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => start + 2,
        _ => start,
    };
    let rest = &text[start..];
    let (range, is_quoted) = match rest {
        [b'\\', b'"' | b'\'', after @ ..] => {
            (start + 2..start + 2 + word_length(after, syntax), true)
        }
        [b'"' | b'\'', after @ ..] => match quoted_length(text, start, syntax) {
            Some(length) => (start + 1..start + 1 + length, true),
            None => (start + 1..start + 1 + word_length(after, syntax), false),
        },
        _ => (start..start + word_length(rest, syntax), false),
    };
    let value = &text[range.clone()];
    // A generated password may hold any character, and is known by its mix of them.
    let is_generated = syntax == Syntax::Text
        && is_mixed(value)
        && value.len() >= 10
        && !value.contains(&b'.')
        && !value.contains(&b'_');
    let is_expanded = value
        .first()
        .is_none_or(|first| b"{<[".contains(first) || *first == b'$' && !is_generated);
    let is_expression = || {
        let is_path = [&b"/"[..], b"./", b"../", b"~/"]
            .iter()
            .any(|start| value.starts_with(start));
        is_path
            || b"*&=!".contains(&value[0])
            || value.iter().any(|byte| b"([<".contains(byte))
            || text.get(range.end) == Some(&b'(')
    };
    let is_call = text.get(range.end) == Some(&b')')
        || text.get(range.end + 1) == Some(&b')')
        || value.ends_with(b"(");
    (!is_expanded && (is_quoted || is_generated && !is_call || !is_expression()))
        .then_some(Value { range, is_quoted })
}

/// The length of what stands between the quote at `start` and its match, if that is all one inert string.
fn quoted_length(text: &[u8], start: usize, syntax: Syntax) -> Option<usize> {
    const MAX_BYTES: usize = 8_000;
    let quote = text[start];
    let after = &text[start + 1..text.len().min(start + MAX_BYTES)];
    let length = (0..after.len())
        .take_while(|&at| after[at] != b'\n')
        .find(|&at| after[at] == quote && (at == 0 || after[at - 1] != b'\\'))?;
    let inside = &after[..length];
    // The quote may close a string, as in `grep 'token='; rm x; echo ''`. What follows it is then no string.
    let line_before = text[..start]
        .iter()
        .rev()
        .take(MAX_BYTES)
        .take_while(|&&byte| byte != b'\n');
    let closes = inside
        .first()
        .is_some_and(|first| b" \t;|&),+".contains(first))
        || syntax == Syntax::Shell && line_before.filter(|&&byte| byte == quote).count() % 2 == 1;
    let runs_something = inside.contains(&b'`') || inside.windows(2).any(|pair| pair == b"$(");
    (!closes && !runs_something).then_some(length)
}

fn word_length(text: &[u8], syntax: Syntax) -> usize {
    const MAX_BYTES: usize = 8_000;
    let ends_at = |at: &usize| match (&text[*at..], syntax) {
        ([byte, ..], _) if byte.is_ascii_whitespace() || b";|'\"`\\".contains(byte) => true,
        ([b'&', b'&', ..] | [b'$', b'(', ..], _) => true,
        ([byte, ..], Syntax::Shell) => b"&<>()$".contains(byte),
        _ => false,
    };
    let limit = text.len().min(MAX_BYTES);
    let word = &text[..(0..limit).find(ends_at).unwrap_or(limit)];
    word.len()
        - word
            .iter()
            .rev()
            .take_while(|byte| b",.:)}]".contains(byte))
            .count()
}
