//! Programs whose job is to run another command, and where in their arguments that command is.

use super::words::Word;

/// What a command runs in its turn.
pub enum Wrapped<'a> {
    Command(&'a [Word]),
    /// Shell code, in one word.
    Script(Word),
    /// The shell code on its standard input.
    Input,
}

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "ash"];

/// Each program, its options that take a value, and how many operands come before the command.
const WRAPPERS: [(&str, &str, usize); 17] = [
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("chronic", "", 0),
    ("command", "", 0),
    ("coproc", "", 0),
    ("doas", "-C -u", 0),
    ("env", "-C --chdir -u --unset", 0),
    ("exec", "-a", 0),
    ("flock", "-w --timeout -E --conflict-exit-code", 1),
    ("nice", "-n --adjustment", 0),
    ("nohup", "", 0),
    ("setsid", "", 0),
    ("stdbuf", "-i -o -e --input --output --error", 0),
    (
        "sudo",
        "-C -D -g -h -p -R -T -U -u --chdir --group --host --prompt --user",
        0,
    ),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
    (
        "xargs",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
        0,
    ),
];

pub fn wrapped_by(words: &[Word]) -> Vec<Wrapped<'_>> {
    let Some((first, arguments)) = words.split_first() else {
        return vec![];
    };
    let has = |option: &str| arguments.first().is_some_and(|word| word.text == option);
    let after = |option: &str| {
        arguments
            .iter()
            .position(|word| word.text == option)
            .map(|at| &arguments[at + 1..])
    };
    let wrapped =
        match first.program() {
            program if SHELLS.contains(&program) => run_by_a_shell(arguments),
            "eval" => Some(Wrapped::Script(joined(arguments))),
            "watch" => Some(Wrapped::Script(joined(after_options(
                arguments,
                "-n --interval",
            )))),
            "trap" => after_options(arguments, "")
                .first()
                .cloned()
                .map(Wrapped::Script),
            "su" => after("-c")
                .and_then(<[Word]>::first)
                .cloned()
                .map(Wrapped::Script),
            "env" if has("-S") => Some(Wrapped::Script(joined(&arguments[1..]))),
            // These only say where a program is.
            "command" if has("-v") || has("-V") => None,
            "find" => return run_by_find(arguments),
            program => WRAPPERS.iter().find(|(name, ..)| *name == program).map(
                |&(_, with_value, operands)| {
                    let rest = after_options(arguments, with_value)
                        .get(operands..)
                        .unwrap_or_default();
                    let command = &rest[rest
                        .iter()
                        .take_while(|word| is_an_assignment(word))
                        .count()..];
                    if command.first().is_some_and(opens_a_compound) {
                        Wrapped::Script(Word::unknown(&joined(command).text))
                    } else {
                        Wrapped::Command(command)
                    }
                },
            ),
        };
    Vec::from_iter(wrapped)
}

fn is_an_assignment(word: &Word) -> bool {
    word.text
        .split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

fn after_options<'a>(mut arguments: &'a [Word], with_value: &str) -> &'a [Word] {
    while let [option, rest @ ..] = arguments
        && option.text.starts_with('-')
    {
        if option.text == "--" {
            return rest;
        }
        let takes_a_value = with_value.split(' ').any(|known| known == option.text);
        arguments = rest.get(usize::from(takes_a_value)..).unwrap_or_default();
    }
    arguments
}

/// The grammar does not know `time { …; }`, and takes what opens the compound command for an ordinary word.
fn opens_a_compound(word: &Word) -> bool {
    word.text.starts_with('{')
        || ["!", "if", "for", "while", "until", "case"].contains(&word.text.as_str())
}

fn joined(words: &[Word]) -> Word {
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    Word {
        text: texts.join(" "),
        is_known: words.iter().all(|word| word.is_known),
    }
}

/// None if the shell is given a file, which cannot be read here.
fn run_by_a_shell(mut arguments: &[Word]) -> Option<Wrapped<'static>> {
    let mut letters = String::new();
    while let [option, rest @ ..] = arguments
        && option.text.starts_with(['-', '+'])
    {
        let is_long = option.text.starts_with("--");
        if !is_long {
            letters += &option.text;
        }
        let takes_a_value =
            !is_long && option.text.ends_with(['o', 'O']) || option.text == "--rcfile";
        arguments = rest.get(usize::from(takes_a_value)..).unwrap_or_default();
    }
    match arguments.first() {
        Some(script) if letters.contains('c') => Some(Wrapped::Script(script.clone())),
        Some(_) if !letters.contains('s') => None,
        _ => Some(Wrapped::Input),
    }
}

fn run_by_find(arguments: &[Word]) -> Vec<Wrapped<'_>> {
    let actions = arguments
        .split(|word| matches!(word.text.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir"));
    let commands = actions.skip(1).filter_map(|action| {
        action
            .split(|word| matches!(word.text.as_str(), ";" | "+"))
            .next()
    });
    commands.map(Wrapped::Command).collect()
}
