//! Lists the commands of a script in the order in which they are written, with those that they run in their turn.

use std::collections::HashMap;
use std::path::PathBuf;

use super::syntax::{self, Node, Simple};
use super::variables::Variables;
use super::words::Word;
use super::wrappers::{Wrapped, wrapped_by};

/// What lies past one of these limits becomes a single unknown command.
const MAX_BYTES: usize = 2 << 20;
const MAX_COMMANDS: usize = 2_000;
const MAX_NESTING: u32 = 12;
/// Over all the words and scripts that one line leads to.
const MAX_BYTES_IN_ALL: usize = 8 << 20;

/// One program with its arguments. Code that cannot be read is a command of one unknown word.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// Empty for the redirections of a group, a loop or a bare `> file`.
    pub words: Vec<Word>,
    /// Each operator, such as `>>` or `2>`, with its target.
    pub redirections: Vec<(String, Word)>,
    /// What a here-document, a here-string or a pipe from `echo` gives it.
    pub input: Option<Word>,
    /// Where it runs, from the folder that the line starts in, or from `~`. None if that is not known.
    pub folder: Option<PathBuf>,
}

/// A wrapper such as `sudo git push` is listed, and so is the command that it runs. So is what a command becomes with the values
/// that the line gives its variables.
pub fn parse(line: &str) -> Vec<Command> {
    let mut reader = Reader {
        folder: Some(PathBuf::new()),
        ..Reader::default()
    };
    reader.read_script(line, 0);
    if reader.is_spent() {
        reader.add_unknown(line);
    }
    reader.commands
}

#[derive(Default)]
struct Reader {
    commands: Vec<Command>,
    folder: Option<PathBuf>,
    variables: Variables,
    bytes: usize,
}

type Functions<'a> = HashMap<&'a str, &'a [Node]>;

impl Reader {
    fn is_spent(&self) -> bool {
        self.commands.len() >= MAX_COMMANDS || self.bytes > MAX_BYTES_IN_ALL
    }

    fn add_unknown(&mut self, code: &str) {
        self.commands.push(Command {
            words: vec![Word::unknown(code)],
            ..Command::default()
        });
    }

    fn read_script(&mut self, source: &str, nesting: u32) {
        self.bytes += source.len();
        if source.len() > MAX_BYTES || nesting > MAX_NESTING {
            return self.add_unknown(source);
        }
        self.visit(
            &syntax::parse(source, 0),
            None,
            &mut Functions::new(),
            nesting,
        );
    }

    /// Runs `read` as in a shell of its own.
    fn apart<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let folder = self.folder.clone();
        let outcome = read(self);
        self.folder = folder;
        outcome
    }

    /// Returns what the last of the nodes prints, where the line spells that out.
    fn visit<'a>(
        &mut self,
        nodes: &'a [Node],
        input: Option<&Word>,
        functions: &mut Functions<'a>,
        nesting: u32,
    ) -> Option<Word> {
        let mut printed = None;
        for node in nodes {
            // A function that calls nothing but itself must run into a limit too.
            self.bytes += size_of::<Node>();
            if self.is_spent() {
                break;
            }
            printed = match node {
                Node::Simple(simple) => self.visit_simple(simple, input, functions, nesting),
                Node::Group(inner) => self.visit(inner, input, functions, nesting),
                Node::Apart(inner) => self.apart(|it| it.visit(inner, input, functions, nesting)),
                Node::Pipeline(members) => {
                    members.chunks(1).fold(input.cloned(), |piped, member| {
                        self.apart(|it| it.visit(member, piped.as_ref(), functions, nesting))
                    })
                }
                Node::Function(name, body) => {
                    self.apart(|it| it.visit(body, None, functions, nesting));
                    functions.insert(name, body);
                    None
                }
                Node::Loop(name, values) => {
                    values
                        .iter()
                        .for_each(|value| self.set(value, |it| it.set(name, value)));
                    None
                }
                Node::Unreadable(code) => {
                    self.add_unknown(code);
                    None
                }
            };
        }
        printed
    }

    /// A short word can expand to a great deal, so each counts for more than its length.
    fn set(&mut self, word: &Word, change: impl FnOnce(&mut Variables)) {
        self.bytes += if word.is_known {
            word.text.len()
        } else {
            8 << 10
        };
        if !self.is_spent() {
            change(&mut self.variables);
        }
    }

    fn visit_simple<'a>(
        &mut self,
        simple: &'a Simple,
        piped: Option<&Word>,
        functions: &mut Functions<'a>,
        nesting: u32,
    ) -> Option<Word> {
        let (words, inputs) = (
            &simple.words,
            Vec::from_iter(simple.inputs.iter().filter_map(|input| input.get())),
        );
        let input = inputs.last().map(|(text, _)| text).or(piped).cloned();
        let program = words.first().map_or("", Word::program);
        let declared = words
            .iter()
            .skip(1)
            .filter(|_| ["export", "local", "declare", "readonly", "typeset"].contains(&program));
        simple
            .assignments
            .iter()
            .chain(declared)
            .for_each(|word| self.set(word, |it| it.assign(word)));

        let command = Command {
            words: words.clone(),
            redirections: simple.redirections.clone(),
            input: input.clone(),
            folder: None,
        };
        let variants = self.variables.variants(words);
        if !words.is_empty() || !command.redirections.is_empty() {
            self.add(command.clone(), nesting);
        }
        for words in &variants {
            self.apart(|it| {
                it.add(
                    Command {
                        words: words.clone(),
                        ..command.clone()
                    },
                    nesting,
                )
            });
        }
        for inner in [&simple.inner]
            .into_iter()
            .chain(inputs.iter().map(|(_, inner)| inner))
        {
            self.visit(inner, None, functions, nesting);
        }
        self.follow_cd(match &variants[..] {
            [only] => only,
            _ => words,
        });

        // The body was listed with its definition. It is taken out meanwhile, in case it calls itself.
        if words.len() > 1
            && nesting < MAX_NESTING
            && let Some((name, body)) = functions.remove_entry(program)
        {
            self.variables.set_arguments(&words[1..]);
            self.apart(|it| it.visit(body, input.as_ref(), functions, nesting + 1));
            functions.insert(name, body);
        }
        match program {
            "echo" | "printf" => {
                let text = Word::joined(&Vec::from_iter(
                    words[1..]
                        .iter()
                        .skip_while(|it| it.text.starts_with(['-', '%']))
                        .cloned(),
                ));
                Some(Word {
                    text: text.text.replace("\\n", "\n"),
                    ..text
                })
            }
            "cat" | "tee" => input,
            _ => None,
        }
    }

    fn add(&mut self, mut command: Command, nesting: u32) {
        self.bytes += command
            .words
            .iter()
            .chain(&command.input)
            .map(|word| word.text.len() + size_of::<Word>())
            .sum::<usize>();
        if self.is_spent() {
            return;
        }
        command.folder = self.folder.clone();
        self.commands.push(command.clone());
        for wrapped in wrapped_by(&command.words, command.input.as_ref()) {
            self.apart(|reader| match wrapped {
                Wrapped::Command(words) | Wrapped::Elsewhere(words) if words.is_empty() => {}
                Wrapped::Command(words) | Wrapped::Elsewhere(words) if nesting > MAX_NESTING => {
                    reader.add_unknown(&Word::joined(&words).text)
                }
                Wrapped::Command(words) => reader.add(
                    Command {
                        words,
                        ..command.clone()
                    },
                    nesting + 1,
                ),
                Wrapped::Elsewhere(words) => {
                    reader.folder = None;
                    reader.add(
                        Command {
                            words,
                            ..command.clone()
                        },
                        nesting + 1,
                    );
                }
                Wrapped::Script(script, arguments) => {
                    reader.variables.set_arguments(arguments);
                    reader.read_script(&script.text, nesting + 1);
                }
                Wrapped::Input => match &command.input {
                    Some(script) => reader.read_script(&script.text, nesting + 1),
                    None => reader.add_unknown("-"),
                },
            });
        }
    }

    fn follow_cd(&mut self, words: &[Word]) {
        if let [program, arguments @ ..] = words
            && matches!(program.text.as_str(), "cd" | "pushd" | "popd")
        {
            let target = arguments.iter().find(|word| !word.text.starts_with('-'));
            self.folder = match target.map(|word| (word, super::place::from_home(word))) {
                Some((_, Some(inside))) => Some(PathBuf::from("~").join(inside)),
                Some((word, None)) if word.is_known && word.text.starts_with('/') => {
                    Some(word.text.clone().into())
                }
                Some((word, None)) if word.is_known => {
                    self.folder.take().map(|folder| folder.join(&word.text))
                }
                _ => None,
            };
        }
    }
}
