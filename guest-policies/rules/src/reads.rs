//! The files that a command would show to the model.

use hcx_policy::Word;

use crate::matching::Command;

const SHOW_THEIR_FILES: &str = "cat tac nl head tail less more most bat batcat od xxd hexdump strings base64 base32 rev sort uniq cut paste column fold fmt pr expand \
diff sdiff comm iconv zcat vi vim nvim view nano dd";
/// Their first operand is a pattern or a program, unless an option gives that.
const FILTERS: &str = "grep egrep fgrep rg ag ack sed awk gawk jq yq perl";
const GIT_COMMANDS: &str = "show diff blame cat-file grep";
/// These read their input without printing it.
const QUIET: &str = "wc read mapfile sha256sum sha1sum md5sum shasum ssh-add docker gh gpg ssh";

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|it| it == name)
}

pub fn shown_by(command: &Command) -> Vec<String> {
    let (program, arguments) = (command.program(), command.arguments());
    let is_to_a_file = |operator: &str, target: &str| {
        [">", ">>", "1>", "1>>", "&>", "&>>", ">|"].contains(&operator)
            && (target == "/dev/null" || !target.starts_with("/dev/"))
    };
    if command
        .simple
        .redirections
        .iter()
        .any(|it| is_to_a_file(&it.operator, &it.target.text))
    {
        return vec![];
    }

    let has_letter = |letters: &[char]| {
        arguments
            .iter()
            .filter_map(|it| it.text.strip_prefix('-'))
            .any(|cluster| cluster.chars().all(char::is_alphabetic) && cluster.contains(letters))
    };
    let has = |wanted: &str| arguments.iter().any(|it| is_in(wanted, &it.text));
    let is_silent = match program {
        "sed" | "perl" => {
            has_letter(&['i'])
                || arguments
                    .iter()
                    .any(|it| it.text.starts_with("-i") || it.text.starts_with("--in-place"))
        }
        "grep" | "egrep" | "fgrep" | "rg" => {
            has_letter(&['q', 'c', 'l']) || has("--quiet --count --files --files-with-matches")
        }
        _ => is_in(QUIET, program),
    };
    if is_silent {
        return vec![];
    }

    let mut files: Vec<&Word> = match program {
        _ if is_in(SHOW_THEIR_FILES, program) => arguments.iter().collect(),
        _ if is_in(FILTERS, program) => filtered(program, arguments),
        "git" if has(GIT_COMMANDS) && !has("--stat --name-only --name-status --quiet") => {
            if has("grep") {
                arguments.iter().skip_while(|it| it.text != "--").collect()
            } else {
                arguments.iter().collect()
            }
        }
        "cp" if has("/dev/stdout /dev/stderr") => arguments.iter().collect(),
        _ => vec![],
    };
    files.extend(
        command
            .simple
            .redirections
            .iter()
            .filter(|it| ["<", "0<"].contains(&it.operator.as_str()))
            .map(|it| &it.target),
    );
    let locate = |word: &Word| {
        // As in `if=.env`, `--git-dir=x` and `HEAD:.env`.
        let text = if matches!(program, "dd" | "git") {
            word.text.rsplit(['=', ':']).next()?
        } else {
            &word.text
        };
        (!text.starts_with('-') && !word.text.starts_with(':')).then(|| {
            command
                .locate(&Word {
                    text: text.into(),
                    known: word.known,
                })
                .unwrap_or(text.into())
        })
    };
    files.into_iter().filter_map(locate).collect()
}

fn filtered<'a>(program: &str, arguments: &'a [Word]) -> Vec<&'a Word> {
    let (mut operands, mut has_pattern) = (Vec::new(), false);
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        match word.text.as_str() {
            "-e" | "-f" | "--regexp" | "--expression" | "-ne" | "-pe" if program != "jq" => {
                has_pattern = true;
                words.next();
            }
            "-A" | "-B" | "-C" | "-m" | "-g" | "--glob" | "-t" | "--include" | "--exclude"
            | "--exclude-dir" => _ = words.next(),
            option if option.starts_with('-') => {}
            _ => operands.push(word),
        }
    }
    operands.split_off(usize::from(!has_pattern).min(operands.len()))
}
