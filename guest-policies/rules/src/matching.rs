//! Whether a command is one that a rule names.

use hcx_policy::{SimpleCommand, Word, facts};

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
/// Programs that have no subcommands, and take paths in any order.
const FILE_PROGRAMS: [&str; 14] = [
    "rm", "rmdir", "rimraf", "unlink", "shred", "cp", "mv", "ln", "cat", "touch", "chmod", "chown",
    "mkdir", "truncate",
];
/// The spellings of one option, in some programs or in some of git's commands.
const SYNONYMS: [(&[&str], &[&str]); 7] = [
    (&["rm", "cp"], &["-r", "-R", "--recursive"]),
    (&["chmod", "chown"], &["-R", "--recursive"]),
    (
        &[
            "rm", "cp", "mv", "ln", "push", "clean", "checkout", "switch", "branch", "tag",
            "worktree", "add",
        ],
        &["-f", "--force"],
    ),
    (&["push", "branch", "tag"], &["-d", "--delete"]),
    (&["push", "clean"], &["-n", "--dry-run"]),
    (&["commit"], &["-n", "--no-verify"]),
    (&["restore"], &["-W", "--worktree"]),
];

/// Whether the text fits a pattern in which `*` stands for any run of characters, and `?` for any one.
pub fn fits(text: &str, pattern: &str) -> bool {
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    let (mut at, mut place, mut last_star) = (0, 0, None);
    while at < text.len() {
        match (pattern.get(place), last_star) {
            (Some(b'*'), _) => {
                place += 1;
                last_star = Some((at, place));
            }
            (Some(&wanted), _) if wanted == text[at] || wanted == b'?' => {
                (at, place) = (at + 1, place + 1)
            }
            (_, Some((from, after_star))) => {
                (at, place) = (from + 1, after_star);
                last_star = Some((at, place));
            }
            _ => return false,
        }
    }
    pattern[place..].iter().all(|&byte| byte == b'*')
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or_default()
}

/// A word that is known only at run time counts as whatever its own text spells out, as in `$(which git)` or `${verb:-push}`.
fn mentions(word: &Word, wanted: &str) -> bool {
    let is_a_boundary = |c: char| c.is_whitespace() || "\"'`;&|<>(){}$,=\\".contains(c);
    let mut pieces = word
        .text
        .split(is_a_boundary)
        .map(|piece| piece.rsplit(":-").next().unwrap_or_default());
    !word.known
        && pieces.any(|piece| fits(piece, wanted) || base_name(piece).eq_ignore_ascii_case(wanted))
}

fn plain_path(path: &str) -> &str {
    match path.trim_start_matches("./").trim_end_matches('/') {
        "" => path,
        trimmed => trimmed,
    }
}

pub struct Command {
    pub simple: SimpleCommand,
    /// Its place among the line's commands.
    index: u32,
}

/// A pattern's words after its program.
struct Wanted<'a> {
    subcommands: Vec<&'a str>,
    options: Vec<&'a str>,
    operands: Vec<&'a str>,
}

impl Command {
    pub fn new(simple: SimpleCommand, index: u32) -> Self {
        Self { simple, index }
    }

    pub fn program(&self) -> &str {
        self.simple
            .words
            .first()
            .map_or("", |word| base_name(&word.text))
    }

    pub fn arguments(&self) -> &[Word] {
        self.simple.words.get(1..).unwrap_or_default()
    }

    pub fn locate(&self, word: &Word) -> Option<String> {
        facts::locate(self.index, word)
    }

    pub fn deletes(&self) -> bool {
        matches!(self.program(), "rm" | "rimraf" | "find")
    }

    /// Whether it may be the command in `pattern`, whose options and paths may stand anywhere, and whose subcommands must come first.
    pub fn may_be(&self, pattern: &str) -> bool {
        let (Some(program), Some(name)) = (
            self.simple.words.first(),
            pattern.split_ascii_whitespace().next(),
        ) else {
            return false;
        };
        let name = base_name(name);
        if !fits(self.program(), name) && !mentions(program, name) {
            return false;
        }
        // Code that cannot be read may be any command that it spells out.
        if pattern
            .split_ascii_whitespace()
            .skip(1)
            .all(|word| mentions(program, word))
        {
            return true;
        }
        let wanted = Wanted::of(name, pattern);
        let is_it = |word: &Word, wanted: &str| {
            fits(plain_path(&word.text), plain_path(wanted))
                || mentions(word, wanted)
                || !wanted.starts_with('-') && self.is_at(word, wanted)
        };
        let is_given = |operand: &&str| match operand.starts_with('*')
            && operand.ends_with('*')
            && operand.len() > 2
        {
            // A phrase such as `*drop?table*` may be in any case, and in the command's input.
            true => self
                .arguments()
                .iter()
                .map(|it| it.text.clone())
                .chain(facts::command_input(self.index))
                .any(|text| fits(&text.to_lowercase(), &operand.to_lowercase())),
            false => self.arguments().iter().any(|word| {
                is_it(word, operand)
                    || !word.known && word.text.find('*') > Some(0) && fits(operand, &word.text)
            }),
        };
        after_subcommands(name, self.arguments(), &wanted.subcommands, &is_it).is_some()
            && wanted
                .options
                .iter()
                .all(|option| self.has_option(name, &wanted, option))
            && wanted.operands.iter().all(is_given)
    }

    /// Whether it surely is that command. If the pattern names operands, the command may have no others.
    pub fn is_exactly(&self, pattern: &str) -> bool {
        let name = base_name(pattern.split_ascii_whitespace().next().unwrap_or_default());
        if !fits(self.program(), name) {
            return false;
        }
        let wanted = Wanted::of(name, pattern);
        let Some(rest) = after_subcommands(
            name,
            self.arguments(),
            &wanted.subcommands,
            &|word, wanted| word.known && fits(&word.text, wanted),
        ) else {
            return false;
        };
        let is_named = |word: &Word, operand: &str| match FILE_PROGRAMS.contains(&name) {
            true => {
                self.is_at(word, operand) || self.is_at(word, &format!("{}/*", plain_path(operand)))
            }
            false => word.known && fits(&word.text, operand) || self.is_at(word, operand),
        };
        let mut operands = rest.iter().filter(|word| !word.text.starts_with('-'));
        let has_just_those = wanted.operands.is_empty()
            || operands.clone().next().is_some()
                && operands.all(|word| wanted.operands.iter().any(|it| is_named(word, it)));
        has_just_those
            && wanted
                .options
                .iter()
                .all(|option| self.has_option(name, &wanted, option))
    }

    /// Whether the word names this path, however the two are spelled.
    fn is_at(&self, word: &Word, path: &str) -> bool {
        let is_absolute = path.starts_with(['/', '~']);
        let Some(own) = self.locate(word).filter(|_| !word.text.starts_with('-')) else {
            return false;
        };
        if is_absolute {
            self.locate(&Word {
                text: path.into(),
                known: false,
            })
            .is_some_and(|wanted| fits(&own, &wanted))
        } else {
            !own.starts_with(['/', '~', '$']) && fits(&own, plain_path(path))
        }
    }

    /// Finds `--name` in `--name=value`, and `-rf` in `-fr`, `-Rfv` or `-r --force`.
    fn has_option(&self, program: &str, wanted: &Wanted, option: &str) -> bool {
        let arguments = self.arguments();
        if option == "--" {
            return arguments.iter().any(|word| word.text == "--");
        }
        let options = arguments
            .split(|word| word.text == "--")
            .next()
            .unwrap_or_default();
        let is_spelled = |option: &str| {
            options.iter().any(|word| {
                match (option.strip_prefix("--"), word.text.strip_prefix('-')) {
                    (None, Some(cluster))
                        if option.len() == 2 && cluster.chars().all(char::is_alphanumeric) =>
                    {
                        cluster.contains(&option[1..])
                    }
                    _ => {
                        fits(&word.text, option)
                            || word
                                .text
                                .split_once('=')
                                .is_some_and(|(name, _)| name == option)
                            || mentions(word, option)
                    }
                }
            })
        };
        let context = if program == "git" {
            wanted.subcommands.first().copied().unwrap_or_default()
        } else {
            program
        };
        let is_given = |option: &str| {
            is_spelled(option)
                || SYNONYMS.iter().any(|(contexts, all)| {
                    contexts.contains(&context)
                        && all.contains(&option)
                        && all.iter().any(|it| is_spelled(it))
                })
        };
        let is_cluster =
            !option.starts_with("--") && (2..=MAX_CLUSTER).contains(&(option.len() - 1));
        is_given(option)
            || is_cluster
                && option[1..]
                    .chars()
                    .all(|letter| is_given(&format!("-{letter}")))
    }
}

impl<'a> Wanted<'a> {
    fn of(program: &str, pattern: &'a str) -> Self {
        let mut wanted = Self {
            subcommands: vec![],
            options: vec![],
            operands: vec![],
        };
        for word in pattern.split_ascii_whitespace().skip(1) {
            let is_operand = FILE_PROGRAMS.contains(&program)
                || word.starts_with(['*', '+', ':'])
                || word.contains(['/', '.', '~', '='])
                || wanted.options.contains(&"--");
            match word {
                _ if word.starts_with('-') => &mut wanted.options,
                _ if is_operand => &mut wanted.operands,
                _ => &mut wanted.subcommands,
            }
            .push(word);
        }
        wanted
    }
}

/// The arguments that follow these subcommands. None unless they open with them, once options are passed over.
///
/// Only the program knows which of its options take a value. So except for git, a word that follows an option is passed over
/// too, unless it is the one that is wanted.
fn after_subcommands<'a>(
    program: &str,
    arguments: &'a [Word],
    subcommands: &[&str],
    is_it: &dyn Fn(&Word, &str) -> bool,
) -> Option<&'a [Word]> {
    let (mut wanted, mut words, mut may_be_a_value) = (subcommands, arguments.iter(), false);
    while let [next, later @ ..] = wanted {
        let word = words.next()?;
        if program == "git" && wanted.len() == subcommands.len() && word.text.starts_with('-') {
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
        if is_it(word, next) {
            wanted = later;
        } else if !may_be_a_value && word.known {
            return None;
        }
        may_be_a_value = false;
    }
    Some(words.as_slice())
}
