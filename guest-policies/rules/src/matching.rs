//! Whether a command is one that a rule names.

use hcx_policy::Word;

/// A longer word with one dash, such as `-delete`, is one option and not a cluster of them.
const MAX_CLUSTER: usize = 3;

/// The options before a git subcommand that take the next word as their value. Its others take none.
const GIT_OPTIONS_WITH_VALUES: [&str; 6] = [
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--config-env",
];

/// These take no value in any common program.
const SWITCHES: [&str; 6] = [
    "--silent",
    "--quiet",
    "--verbose",
    "--global",
    "--force",
    "--yes",
];

/// Whether the text fits a pattern in which `*` stands for any run of characters.
pub fn fits(text: &str, pattern: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else {
            return false;
        };
        rest = after;
    }
    rest.ends_with(last)
}

/// Whether these words run the command in `pattern`. `line` is the whole shell line.
///
/// The pattern's options may stand anywhere, and so may its paths. Its other words are subcommands, which must come first.
pub fn runs(words: &[Word], pattern: &str, line: &str) -> bool {
    let mut wanted = pattern.split_whitespace();
    let (Some((program, arguments)), Some(name)) = (words.split_first(), wanted.next()) else {
        return false;
    };
    // Unknown code could be any command. It is taken for this one only if the line spells out all of its words.
    if !program.known && pattern.split_whitespace().all(|word| mentions(line, word)) {
        return true;
    }
    if !fits(base_name(&program.text), base_name(name)) {
        return false;
    }
    let may_be = |word: &Word, wanted: &str| {
        fits(
            word.text.trim_start_matches("./"),
            wanted.trim_start_matches("./"),
        ) || !word.known && mentions(line, wanted)
    };
    let options = arguments
        .split(|word| word.text == "--")
        .next()
        .unwrap_or_default();
    let (subcommands, others): (Vec<_>, Vec<_>) = wanted.partition(|word| is_a_subcommand(word));
    let is_present = |wanted: &&str| match wanted.starts_with('-') {
        true => options.iter().any(|word| may_be(word, wanted)) || has_option(options, wanted),
        false => arguments.iter().any(|word| may_be(word, wanted)),
    };
    others.iter().all(is_present) && leads(base_name(name), arguments, &subcommands, &may_be)
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or_default()
}

fn is_a_subcommand(word: &str) -> bool {
    !word.starts_with(['-', '*']) && !word.contains(['/', '.', '~', '='])
}

fn mentions(line: &str, wanted: &str) -> bool {
    let is_a_boundary = |c: char| c.is_whitespace() || "\"'`;&|<>(){}$,=\\".contains(c);
    line.split(is_a_boundary)
        .any(|word| fits(word, wanted) || fits(base_name(word), wanted))
}

/// Whether the arguments open with these subcommands, once options are passed over.
///
/// Only the program knows which of its options take a value. So except for git, a word that follows an option is passed over
/// too, unless it is the one that is wanted.
fn leads(
    program: &str,
    arguments: &[Word],
    subcommands: &[&str],
    may_be: &dyn Fn(&Word, &str) -> bool,
) -> bool {
    let mut wanted = subcommands.iter().peekable();
    let mut may_be_a_value = false;
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        let Some(&next) = wanted.peek() else { break };
        let is_gits_own =
            program == "git" && wanted.len() == subcommands.len() && word.text.starts_with('-');
        if is_gits_own {
            if GIT_OPTIONS_WITH_VALUES.contains(&word.text.as_str()) {
                words.next();
            }
            continue;
        }
        if word.text.starts_with(['-', '+']) {
            may_be_a_value = !word.text.contains('=')
                && !word.text.starts_with("--no-")
                && !SWITCHES.contains(&word.text.as_str());
            continue;
        }
        // An unknown word may be one that expands to options, or to nothing.
        if may_be(word, next) {
            wanted.next();
        } else if !may_be_a_value && word.known {
            return false;
        }
        may_be_a_value = false;
    }
    wanted.next().is_none()
}

/// Finds `--name` in `--name=value`, and `-rf` in `-fr`, `-rfv` or `-r -f`.
fn has_option(options: &[Word], wanted: &str) -> bool {
    if wanted.starts_with("--") {
        return options.iter().any(|word| {
            word.text
                .split_once('=')
                .is_some_and(|(name, _)| name == wanted)
        });
    }
    let letters = &wanted[1..];
    let is_given = |letter| {
        let mut clusters = options
            .iter()
            .filter_map(|word| word.text.strip_prefix('-'));
        clusters
            .any(|cluster| cluster.chars().all(char::is_alphanumeric) && cluster.contains(letter))
    };
    (1..=MAX_CLUSTER).contains(&letters.len()) && letters.chars().all(is_given)
}
