//! Programs whose job is to run another command, and where in their arguments that command is.

use super::words::{Word, assignment};

/// What a command runs in its turn.
pub enum Wrapped<'a> {
    Command(Vec<Word>),
    /// In a container, on another machine, or in a folder that is not known.
    Elsewhere(Vec<Word>),
    /// Shell code in one word, with its arguments.
    Script(Word, &'a [Word]),
    /// The shell code on its standard input.
    Input,
}

const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "mksh", "fish"];

/// The words that begin each, its options that take a value, and how many operands come before the command.
const WRAPPERS: [(&str, &str, usize); 20] = [
    (
        "builtin|busybox|chronic|command|nohup|setsid|unbuffer|cross-env|shx|asdf exec|rbenv exec|pyenv exec|bundle exec|pipenv run|poetry run|pdm run|hatch run|rye run|pipx run|fakeroot",
        "",
        0,
    ),
    ("doas|pkexec", "-C -u --user", 0),
    ("env", "-C --chdir -u --unset", 0),
    ("exec", "-a", 0),
    ("flock", "-w --timeout -E --conflict-exit-code", 1),
    (
        "nice|ionice|caffeinate",
        "-n -c -t -w --adjustment --class --classdata",
        0,
    ),
    ("taskset|chrt|direnv exec|rustup run", "", 1),
    ("stdbuf", "-i -o -e --input --output --error", 0),
    (
        "sudo|runuser",
        "-C -D -g -h -p -R -T -U -u --chdir --group --host --prompt --user",
        0,
    ),
    ("time", "-f -o --format --output", 0),
    ("strace|ltrace", "-e -o -p -s", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
    (
        "xargs|parallel",
        "-a -d -E -I -j -L -n -P -s --arg-file --delimiter --max-args --max-procs",
        0,
    ),
    ("xvfb-run", "-n -s -e -f --server-args", 0),
    (
        "dotenv|op run|doppler run",
        "-e -f -v -c -p --env-file --config --project",
        0,
    ),
    (
        "npx|bunx|npm exec|pnpm exec|pnpm dlx|yarn exec|yarn dlx|bun x",
        "-p -w --package --workspace",
        0,
    ),
    (
        "uv run|uvx|conda run|mamba run|micromamba run|pixi run",
        "-n -p -e --name --python --with --from --group --extra --project --directory --env-file",
        0,
    ),
    (
        "docker exec|podman exec|docker compose exec|docker-compose exec|docker compose run|docker-compose run",
        "-e -u -w --env --user --workdir --env-file --index",
        1,
    ),
    (
        "ssh",
        "-b -c -D -E -e -F -i -J -L -l -m -O -o -p -R -S -W",
        1,
    ),
    ("watch", "-n --interval", 0),
];

pub fn wrapped_by<'a>(words: &'a [Word], input: Option<&Word>) -> Vec<Wrapped<'a>> {
    let Some((first, arguments)) = words.split_first() else {
        return vec![];
    };
    let has = |option: &str| arguments.first().is_some_and(|word| word.text == option);
    let after = |options: &[&str]| {
        arguments
            .iter()
            .position(|word| options.contains(&word.text.as_str()))
            .map(|at| &arguments[at + 1..])
    };
    let script = |code: Word| Wrapped::Script(code, &[]);
    let wrapped = match first.program() {
        program if SHELLS.contains(&program) => run_by_a_shell(arguments),
        "eval" => Some(script(Word::joined(arguments))),
        "trap" => after_options(arguments, "").first().cloned().map(script),
        "su" | "runuser" | "script" | "flock" | "nix-shell" | "npx"
            if let Some(code) = code_option(arguments) =>
        {
            Some(script(code.clone()))
        }
        "env" if let Some(rest) = after(&["-S", "--split-string"]) => {
            Some(script(Word::joined(rest)))
        }
        // These only say where a program is.
        "command" if has("-v") || has("-V") => None,
        "find" => return run_by_find(arguments),
        "git" if let Some(rest) = after(&["foreach"]) => {
            Some(script(Word::joined(after_options(rest, ""))))
        }
        "nix" | "devbox" | "mise" | "aws-vault" => {
            after(&["--", "-c", "--command"]).map(|rest| Wrapped::Command(rest.into()))
        }
        "kubectl" | "oc" => after(&["--"]).map(|rest| Wrapped::Elsewhere(rest.into())),
        program if program.starts_with("python") && has("-m") => {
            Some(Wrapped::Command(arguments[1..].into()))
        }
        program => run_by_a_wrapper(program, arguments, input),
    };
    Vec::from_iter(wrapped)
}

fn run_by_a_wrapper(
    program: &str,
    arguments: &[Word],
    input: Option<&Word>,
) -> Option<Wrapped<'static>> {
    let (rest, with_value, operands) =
        WRAPPERS.iter().find_map(|&(names, with_value, operands)| {
            let subcommands = names
                .split('|')
                .map(|name| name.split(' '))
                .filter_map(|mut name| (name.next() == Some(program)).then_some(name));
            let strip = |mut name: std::str::Split<char>| {
                name.try_fold(arguments, |rest, wanted| {
                    match after_options(rest, "-f --file -p -C") {
                        [word, rest @ ..] if word.text == wanted => Some(rest),
                        _ => None,
                    }
                })
            };
            Some((subcommands.filter_map(strip).next()?, with_value, operands))
        })?;
    let rest = after_options(
        after_options(rest, with_value).get(operands..)?,
        if program == "ssh" { with_value } else { "" },
    );
    let mut command: Vec<_> = rest
        .iter()
        .skip_while(|word| assignment(&word.text).is_some())
        .cloned()
        .collect();
    let changes_folder = ["env", "sudo"].contains(&program)
        && arguments[..arguments.len() - rest.len()]
            .iter()
            .any(|it| ["-C", "-D"].contains(&it.text.as_str()) || it.text.starts_with("--chdir"));
    Some(match program {
        "watch" => Wrapped::Script(Word::joined(&command), &[]),
        "ssh" if command.is_empty() => Wrapped::Elsewhere(vec![Word::known("sh")]),
        "ssh" => Wrapped::Elsewhere(vec![Word::known("eval"), Word::joined(&command)]),
        "docker" | "podman" | "docker-compose" => Wrapped::Elsewhere(command),
        "xargs" | "parallel" if !command.is_empty() => {
            command.extend(input.iter().flat_map(|it| {
                it.text.split_whitespace().map(|text| Word {
                    is_known: it.is_known,
                    ..Word::known(text)
                })
            }));
            Wrapped::Command(command)
        }
        _ if changes_folder => Wrapped::Elsewhere(command),
        _ => Wrapped::Command(command),
    })
}

/// The value of `-c`, alone or at the end of a cluster.
fn code_option(arguments: &[Word]) -> Option<&Word> {
    let is_it = |text: &str| {
        ["--command", "--run"].contains(&text)
            || text.len() <= 4
                && text.starts_with('-')
                && !text.starts_with("--")
                && text.ends_with('c')
    };
    // A later one belongs to the command that is run.
    arguments
        .windows(2)
        .take(4)
        .take_while(|pair| !SHELLS.contains(&pair[0].program()))
        .find(|pair| is_it(&pair[0].text))
        .map(|pair| &pair[1])
}

fn after_options<'a>(mut arguments: &'a [Word], with_value: &str) -> &'a [Word] {
    while let [option, rest @ ..] = arguments
        && option.text.starts_with('-')
    {
        if option.text == "--" {
            return rest;
        }
        let takes_value = |name: &str| with_value.split(' ').any(|known| known == name);
        // In a cluster such as `-Eu me`, the first letter that takes a value takes the rest, or else the next word.
        let letters = &option.text[1..];
        let takes_next = if letters.starts_with('-') {
            takes_value(&option.text)
        } else {
            letters
                .find(|letter| takes_value(&format!("-{letter}")))
                .is_some_and(|at| at + 1 == letters.len())
        };
        arguments = rest.get(usize::from(takes_next)..).unwrap_or_default();
    }
    arguments
}

/// None if the shell is given a file, which cannot be read here.
fn run_by_a_shell(mut arguments: &[Word]) -> Option<Wrapped<'_>> {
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
        Some(script) if letters.contains('c') => Some(Wrapped::Script(
            script.clone(),
            arguments.get(2..).unwrap_or_default(),
        )),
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
    commands
        .map(|words| Wrapped::Command(words.into()))
        .collect()
}
