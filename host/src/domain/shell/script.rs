//! Walks the syntax tree of a script, and lists its commands in the order in which they are written.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::words::{Word, text_of, unescaped};
use super::wrappers::{Wrapped, wrapped_by};

/// What lies past one of these limits becomes a single unknown command.
const MAX_BYTES: usize = 2 << 20;
const MAX_COMMANDS: usize = 2_000;
const MAX_NESTING: u32 = 12;
const TIME: Duration = Duration::from_millis(400);

/// One program with its arguments. Code that cannot be read is a command of one unknown word.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// Empty for the redirections of a group, a loop or a bare `> file`.
    pub words: Vec<Word>,
    /// Each operator, such as `>>` or `2>`, with its target.
    pub redirections: Vec<(String, Word)>,
    /// What a here-document or a here-string gives it.
    pub input: Option<Word>,
    /// Where it runs, from the folder that the line starts in. None after a `cd` to an unknown place.
    pub folder: Option<PathBuf>,
}

/// A wrapper such as `sudo git push` is listed, and so is the command that it runs.
pub fn parse(line: &str) -> Vec<Command> {
    let mut reader = Reader {
        commands: vec![],
        folder: Some(PathBuf::new()),
        deadline: Instant::now() + TIME,
    };
    reader.read_script(line, 0);
    reader.commands
}

struct Reader {
    commands: Vec<Command>,
    folder: Option<PathBuf>,
    deadline: Instant,
}

/// The walk keeps its own stack, since a long chain of `&&` makes a deep tree.
enum Step<'tree> {
    Visit(Node<'tree>),
    /// Visits a node that runs in a shell of its own, so that a `cd` in it does not last.
    VisitApart(Node<'tree>),
    ReturnTo(Option<PathBuf>),
}

impl Reader {
    fn is_spent(&self) -> bool {
        self.commands.len() >= MAX_COMMANDS || Instant::now() > self.deadline
    }

    fn add_unknown(&mut self, code: &str) {
        self.commands.push(Command {
            words: vec![Word::unknown(code)],
            ..Command::default()
        });
    }

    fn tree_of(&self, source: &str) -> Option<Tree> {
        let mut parser = Parser::new();
        parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .ok()?;
        let mut progress = |_: &ParseState| {
            if self.is_spent() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut bytes_from = |offset, _| source.as_bytes().get(offset..).unwrap_or_default();
        parser.parse_with_options(
            &mut bytes_from,
            None,
            Some(ParseOptions::new().progress_callback(&mut progress)),
        )
    }

    fn read_script(&mut self, source: &str, nesting: u32) {
        let source = &with_line_ends_kept(source);
        let is_within_limits =
            source.len() <= MAX_BYTES && nesting <= MAX_NESTING && !self.is_spent();
        let Some(tree) = is_within_limits.then(|| self.tree_of(source)).flatten() else {
            return self.add_unknown(source);
        };
        let mut is_whole = !tree.root_node().has_error();
        // The grammar puts a command's redirections on the whole list or pipeline that it ends.
        let mut redirections = HashMap::<usize, Vec<Node>>::new();
        let mut steps = vec![Step::Visit(tree.root_node())];
        while let Some(step) = steps.pop() {
            if self.is_spent() {
                return self.add_unknown(source);
            }
            let node = match step {
                Step::Visit(node) => node,
                Step::VisitApart(node) => {
                    steps.push(Step::ReturnTo(self.folder.clone()));
                    node
                }
                Step::ReturnTo(folder) => {
                    self.folder = folder;
                    continue;
                }
            };
            if node.kind() == "redirected_statement" {
                let target = node.child_by_field_name("body").map_or(node, last_command);
                redirections
                    .entry(target.id())
                    .or_default()
                    .extend(redirects_of(node));
            }
            let redirects = redirections.remove(&node.id()).unwrap_or_default();
            if !redirects.is_empty()
                || matches!(
                    node.kind(),
                    "command" | "declaration_command" | "unset_command"
                )
            {
                self.read_command(node, redirects, source, nesting);
            }
            is_whole &= !hides_a_substitution(node, source);
            steps.extend(children_to_visit(node).into_iter().rev());
        }
        if !is_whole {
            self.add_unknown(source);
        }
    }

    fn read_command<'tree>(
        &mut self,
        node: Node<'tree>,
        mut redirects: Vec<Node<'tree>>,
        source: &str,
        nesting: u32,
    ) {
        let mut parts: Vec<_> = match node.kind() {
            "command" => {
                redirects.extend(redirects_of(node));
                node.child_by_field_name("name")
                    .into_iter()
                    .chain(fields(node, "argument"))
                    .collect()
            }
            "declaration_command" | "unset_command" => node.children(&mut node.walk()).collect(),
            _ => vec![],
        };
        let mut command = Command::default();
        let nested: Vec<_> = redirects.iter().flat_map(|&it| redirects_of(it)).collect();
        for redirect in redirects.into_iter().chain(nested) {
            parts.extend(read_redirect(redirect, source, &mut command));
        }
        parts.sort_by_key(Node::start_byte);
        self.add(
            Command {
                words: words_of(&parts, source),
                ..command
            },
            nesting,
        );
    }

    fn add(&mut self, mut command: Command, nesting: u32) {
        command.folder = self.folder.clone();
        self.commands.push(command.clone());
        self.follow_cd(&command.words);
        let folder = self.folder.clone();
        for wrapped in wrapped_by(&command.words) {
            match wrapped {
                Wrapped::Command([]) => {}
                Wrapped::Command([first, ..]) if nesting > MAX_NESTING => {
                    self.add_unknown(&first.text)
                }
                Wrapped::Command(words) => self.add(
                    Command {
                        words: words.into(),
                        input: command.input.clone(),
                        ..Command::default()
                    },
                    nesting + 1,
                ),
                Wrapped::Script(script) => self.read_code(&script, nesting),
                Wrapped::Input => match &command.input {
                    Some(script) => self.read_code(script, nesting),
                    None => self.add_unknown("-"),
                },
            }
            self.folder = folder.clone();
        }
    }

    /// What is put into code before it runs may itself be code.
    fn read_code(&mut self, code: &Word, nesting: u32) {
        self.read_script(&code.text, nesting + 1);
        let is_marked = self
            .commands
            .last()
            .is_some_and(|last| last.words == [code.clone()]);
        if !code.is_known && !is_marked {
            self.add_unknown(&code.text);
        }
    }

    fn follow_cd(&mut self, words: &[Word]) {
        let [program, arguments @ ..] = words else {
            return;
        };
        if matches!(program.text.as_str(), "cd" | "pushd" | "popd") {
            let target = arguments
                .iter()
                .find(|word| !word.text.starts_with('-'))
                .filter(|word| word.is_known);
            self.folder = self
                .folder
                .take()
                .zip(target)
                .map(|(folder, target)| folder.join(&target.text));
        }
    }
}

fn fields<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk())
        .collect()
}

fn redirects_of(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk())
        .filter(|child| child.kind().ends_with("_redirect"))
        .collect()
}

fn last_command(mut node: Node) -> Node {
    while matches!(node.kind(), "list" | "pipeline" | "negated_command")
        && let Some(last) = node.named_children(&mut node.walk()).last()
    {
        node = last;
    }
    node
}

fn children_to_visit(node: Node) -> Vec<Step> {
    let children: Vec<_> = node.children(&mut node.walk()).collect();
    let mut steps = Vec::new();
    for (index, &child) in children
        .iter()
        .enumerate()
        .filter(|(_, child)| child.is_named())
    {
        let is_in_background = children
            .get(index + 1)
            .is_some_and(|next| next.kind() == "&");
        let is_a_shell = matches!(
            child.kind(),
            "subshell" | "command_substitution" | "process_substitution" | "function_definition"
        );
        // The grammar hangs all that follows a here-document's `|` on one pipeline, and a list before a `|` on that.
        let is_piped = node.kind() == "pipeline" && child.kind() == "command";
        steps.push(if is_in_background || is_a_shell || is_piped {
            Step::VisitApart(child)
        } else {
            Step::Visit(child)
        });
    }
    steps
}

/// Adds one redirection to the command. Returns the command's own arguments that the grammar has put inside it.
fn read_redirect<'tree>(
    redirect: Node<'tree>,
    source: &str,
    command: &mut Command,
) -> Vec<Node<'tree>> {
    let child = |kind: &str| {
        redirect
            .children(&mut redirect.walk())
            .find(|child| child.kind() == kind)
    };
    match redirect.kind() {
        "heredoc_redirect" => {
            let body = child("heredoc_body").map_or("", |body| text_of(body, source));
            let is_quoted = child("heredoc_start").is_some_and(|start| is_quoted(start, source));
            command.input = Some(match is_quoted {
                true => Word {
                    text: body.into(),
                    is_known: true,
                },
                false => Word {
                    text: unescaped(body, |next| "$`\\".contains(next)),
                    is_known: !body.contains(['$', '`']),
                },
            });
            fields(redirect, "argument")
        }
        "herestring_redirect" => {
            command.input = redirect
                .named_children(&mut redirect.walk())
                .last()
                .map(|word| Word::read(word, source));
            vec![]
        }
        _ => {
            let mut destinations = fields(redirect, "destination").into_iter();
            if let Some(target) = destinations.next() {
                let operator = source
                    .get(redirect.start_byte()..target.start_byte())
                    .unwrap_or_default();
                command
                    .redirections
                    .push((operator.trim().into(), Word::read(target, source)));
            }
            destinations.collect()
        }
    }
}

fn is_quoted(delimiter: Node, source: &str) -> bool {
    text_of(delimiter, source).contains(['\'', '"', '\\'])
}

/// The grammar splits a word that is continued on the next line, so the parts that touch are joined again.
fn words_of(parts: &[Node], source: &str) -> Vec<Word> {
    let mut words = Vec::<Word>::new();
    let mut end = 0;
    for &part in parts {
        let touches = source
            .get(end..part.start_byte())
            .is_some_and(|gap| gap.replace("\\\n", "").is_empty());
        match words.last_mut() {
            Some(last) if touches => last.append(Word::read(part, source)),
            _ => words.push(Word::read(part, source)),
        }
        end = part.end_byte();
    }
    words
}

/// The grammar reads on past the end of a line if the next starts with a backslash, as `\git` does. A space in front
/// of that prevents it, and changes no command.
fn with_line_ends_kept(source: &str) -> String {
    let mut kept = String::with_capacity(source.len());
    for line in source.split_inclusive('\n') {
        if line.starts_with('\\') && !kept.ends_with("\\\n") {
            kept.push(' ');
        }
        kept += line;
    }
    kept
}

/// Whether the node may hold a substitution that the grammar has missed or misread. It does so with backquotes that are
/// nested or side by side, and in some here-documents and parameter expansions.
fn hides_a_substitution(node: Node, source: &str) -> bool {
    let written = text_of(node, source);
    let has_code = |text: &str| {
        let unquoted = text
            .replace("\\\\", "")
            .replace("\\`", "")
            .replace("\\$", "");
        unquoted.contains('`') || unquoted.contains("$(")
    };
    match node.kind() {
        "command_substitution" => written.starts_with('`') && written.matches('`').count() > 2,
        "word" | "regex" | "string_content" | "extglob_pattern" => has_code(written),
        "heredoc_redirect" => {
            let children: Vec<_> = node.children(&mut node.walk()).collect();
            let child = |kind| children.iter().copied().find(|child| child.kind() == kind);
            let is_expanded = child("heredoc_start").is_some_and(|start| !is_quoted(start, source));
            is_expanded
                && child("heredoc_body").is_some_and(|body| {
                    text_outside_substitutions(body, source)
                        .iter()
                        .any(|text| has_code(text))
                })
        }
        _ => false,
    }
}

fn text_outside_substitutions<'a>(body: Node, source: &'a str) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    let mut start = body.start_byte();
    for substitution in body
        .children(&mut body.walk())
        .filter(|child| child.kind() == "command_substitution")
    {
        pieces.extend(source.get(start..substitution.start_byte()));
        start = substitution.end_byte();
    }
    pieces.extend(source.get(start..body.end_byte()));
    pieces
}
