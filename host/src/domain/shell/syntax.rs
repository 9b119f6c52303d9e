//! Splits a script into its commands, as bash would. It checks no more of the grammar than that takes.
//!
//! This is no library's parser, because a hook must never hang or overflow its stack on a model's text. It reads each byte
//! a bounded number of times, and gives up past a fixed depth.

use std::cell::OnceCell;
use std::rc::Rc;

use super::words::Word;

const MAX_DEPTH: u32 = 40;
const REDIRECTIONS: [&str; 12] = [
    "<<<", "<<-", "&>>", "<<", "<>", "<&", ">>", ">|", ">&", "&>", "<", ">",
];
/// Each word that opens a compound command, with the one that closes it.
const COMPOUNDS: [(&str, &str); 7] = [
    ("{", "}"),
    ("if", "fi"),
    ("while", "done"),
    ("until", "done"),
    ("for", "done"),
    ("select", "done"),
    ("case", "esac"),
];

pub enum Node {
    Simple(Simple),
    Group(Vec<Node>),
    /// Runs in a shell of its own, so that a `cd` in it does not last.
    Apart(Vec<Node>),
    Pipeline(Vec<Node>),
    Function(String, Vec<Node>),
    /// A variable, and the words that a loop sets it to.
    Loop(String, Vec<Word>),
    Unreadable(String),
}

#[derive(Default)]
pub struct Simple {
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    pub redirections: Vec<(String, Word)>,
    /// Its here-documents and here-strings. Bash gives it the last, and expands them all.
    pub inputs: Vec<Input>,
    /// The substitutions in any of its words.
    pub inner: Vec<Node>,
}

/// A text with its substitutions. A here-document's comes only after the end of its command's line.
pub type Input = Rc<OnceCell<(Word, Vec<Node>)>>;

pub(super) struct HereDocument {
    delimiter: Word,
    strips_tabs: bool,
    input: Input,
}

/// The text is no valid script, or is nested too deeply.
pub(super) struct Invalid;
pub(super) type Scanned<T> = Result<T, Invalid>;

pub(super) struct Scanner<'a> {
    pub text: &'a str,
    pub at: usize,
    pub depth: u32,
    pub awaited: Vec<HereDocument>,
}

/// Bash runs the lines before a mistake, so they are listed too.
pub fn parse(text: &str, depth: u32) -> Vec<Node> {
    let mut nodes = Vec::new();
    if Scanner::new(text, depth).list("", &mut nodes).is_err() {
        nodes.push(Node::Unreadable(text.into()));
    }
    nodes
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, depth: u32) -> Self {
        Self {
            text,
            at: 0,
            depth,
            awaited: vec![],
        }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn take(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    pub fn nested<T>(&mut self, scan: impl FnOnce(&mut Self) -> Scanned<T>) -> Scanned<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Invalid);
        }
        self.depth += 1;
        let scanned = scan(self);
        self.depth -= 1;
        scanned
    }

    /// Passes over blanks and a comment.
    fn skip_blanks(&mut self) {
        while self.take(" ") || self.take("\t") || self.take("\\\n") {}
        if self.rest().starts_with('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// The same, and ends of lines with the here-documents that follow them.
    pub fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.take("\n") {
            for awaited in std::mem::take(&mut self.awaited) {
                self.here_document(awaited);
            }
            self.skip_blanks();
        }
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        let after = self.rest().strip_prefix(keyword);
        after.is_some_and(|after| {
            after.is_empty()
                || after.starts_with([' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>'])
                || after.starts_with("\\\n")
        }) && self.take(keyword)
    }

    /// Reads commands up to and including `closer`, which is empty for the end of the text.
    pub fn list(&mut self, closer: &str, nodes: &mut Vec<Node>) -> Scanned<()> {
        let mut sentence = nodes.len();
        loop {
            self.skip_lines();
            if self.rest().is_empty() {
                return if closer.is_empty() {
                    Ok(())
                } else {
                    Err(Invalid)
                };
            }
            if closer == ")" && self.take(")") || !closer.is_empty() && self.take_keyword(closer) {
                return Ok(());
            }
            if closer == "esac" && [";;&", ";;", ";&"].iter().any(|end| self.take(end)) {
                self.case_patterns(nodes)?;
                continue;
            }
            if !closer.is_empty()
                && ["then", "elif", "else", "do"]
                    .iter()
                    .any(|word| self.take_keyword(word))
            {
                continue;
            }
            self.pipeline(nodes)?;
            if self.take("&&") || self.take("||") {
                continue;
            }
            if self.take("&") {
                let background = nodes.split_off(sentence);
                nodes.push(Node::Apart(background));
            } else if !self.rest().starts_with(";;") && !self.rest().starts_with(";&") {
                self.take(";");
            }
            sentence = nodes.len();
        }
    }

    fn pipeline(&mut self, nodes: &mut Vec<Node>) -> Scanned<()> {
        let mut members = vec![self.command()?];
        while !self.rest().starts_with("||") && (self.take("|&") || self.take("|")) {
            self.skip_lines();
            members.push(self.command()?);
        }
        if members.len() == 1 {
            nodes.append(&mut members);
        } else {
            nodes.push(Node::Pipeline(members));
        }
        Ok(())
    }

    fn command(&mut self) -> Scanned<Node> {
        let start = self.at;
        loop {
            self.skip_blanks();
            if self.take_keyword("!") {
                continue;
            }
            if !self.take_keyword("time") {
                break;
            }
            self.skip_blanks();
            self.take_keyword("-p");
        }
        if self.take_keyword("coproc") {
            return self.nested(|it| Ok(Node::Apart(vec![it.command()?])));
        }
        if self.take_keyword("function") {
            self.skip_blanks();
            let name = self.word(&mut vec![])?.text;
            self.skip_blanks();
            self.take_parentheses();
            return self.function(name);
        }
        let mut nodes = Vec::new();
        let is_compound = self.nested(|it| it.compound(&mut nodes))?;
        let mut simple = self.simple()?;
        if let ([name], false) = (&simple.words[..], is_compound)
            && self.take_parentheses()
        {
            return self.function(name.text.clone());
        }
        if self.at == start
            || self.rest().starts_with('(')
            || is_compound && !simple.words.is_empty()
        {
            return Err(Invalid);
        }
        if !is_compound {
            return Ok(Node::Simple(simple));
        }
        nodes.append(&mut simple.inner);
        nodes.insert(0, Node::Simple(simple));
        Ok(Node::Group(nodes))
    }

    /// The empty pair after a function's name.
    fn take_parentheses(&mut self) -> bool {
        let is_pair = self
            .rest()
            .strip_prefix('(')
            .is_some_and(|rest| rest.trim_start().starts_with(')'));
        if is_pair {
            self.at += self.rest().find(')').unwrap_or(0) + 1;
        }
        is_pair
    }

    fn function(&mut self, name: String) -> Scanned<Node> {
        self.skip_lines();
        self.nested(|it| Ok(Node::Function(name, vec![it.command()?])))
    }

    /// Returns whether a compound command was next.
    fn compound(&mut self, nodes: &mut Vec<Node>) -> Scanned<bool> {
        if self.is_at_arithmetic() {
            self.balanced('(', ')', false, nodes)?;
        } else if self.take("(") {
            let mut inner = Vec::new();
            self.list(")", &mut inner)?;
            nodes.push(Node::Apart(inner));
        } else if self.take_keyword("[[") {
            self.words_until(nodes, |it| it.take_keyword("]]"))?;
        } else if let Some(&(opener, closer)) = COMPOUNDS
            .iter()
            .find(|(opener, _)| self.take_keyword(opener))
        {
            match opener {
                "for" | "select" => self.loop_header(nodes)?,
                "case" => {
                    self.words_until(nodes, |it| it.take_keyword("in"))?;
                    self.case_patterns(nodes)?;
                }
                _ => {}
            }
            self.list(closer, nodes)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Reads words, and passes over the operators between them, which mean something else here.
    pub fn words_until(
        &mut self,
        nodes: &mut Vec<Node>,
        mut is_end: impl FnMut(&mut Self) -> bool,
    ) -> Scanned<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            if is_end(self) {
                return Ok(words);
            }
            let start = self.at;
            let word = self.word(nodes)?;
            match self.rest().as_bytes().first() {
                _ if self.at > start => words.push(word),
                None => return Err(Invalid),
                Some(b'\n') => self.skip_lines(),
                Some(_) => self.at += 1,
            }
        }
    }

    fn loop_header(&mut self, nodes: &mut Vec<Node>) -> Scanned<()> {
        self.skip_blanks();
        if self.is_at_arithmetic() {
            self.balanced('(', ')', false, nodes)?;
        } else {
            let name = self.word(nodes)?.text;
            self.skip_lines();
            if self.take_keyword("in") {
                let values = self.words_until(nodes, |it| it.rest().starts_with([';', '\n']))?;
                nodes.push(Node::Loop(name, values));
            }
        }
        self.skip_blanks();
        self.take(";");
        Ok(())
    }

    fn case_patterns(&mut self, nodes: &mut Vec<Node>) -> Scanned<()> {
        self.skip_lines();
        let start = self.at;
        if self.take_keyword("esac") {
            self.at = start;
        } else {
            self.words_until(nodes, |it| it.take(")"))?;
        }
        Ok(())
    }

    fn simple(&mut self) -> Scanned<Simple> {
        let mut simple = Simple::default();
        loop {
            self.skip_blanks();
            let start = self.at;
            if self.redirection(&mut simple)? {
                continue;
            }
            // After a compound command, the word that closes the one around it needs no `;`.
            if simple.words.is_empty()
                && simple.assignments.is_empty()
                && ["}", "fi", "done", "esac", "then", "elif", "else", "do"]
                    .iter()
                    .any(|word| self.take_keyword(word))
            {
                self.at = start;
                return Ok(simple);
            }
            let word = self.word(&mut simple.inner)?;
            if self.at == start {
                return Ok(simple);
            }
            let is_assignment = simple.words.is_empty()
                && super::words::assignment(&self.text[start..self.at]).is_some();
            if is_assignment {
                &mut simple.assignments
            } else {
                &mut simple.words
            }
            .push(word);
        }
    }

    /// Returns whether a redirection was next.
    fn redirection(&mut self, simple: &mut Simple) -> Scanned<bool> {
        let rest = self.rest();
        let named = rest.strip_prefix('{').and_then(|name| {
            name.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_')
                .strip_prefix('}')
        });
        let after_descriptor =
            named.unwrap_or(rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        let is_it = |operator: &&&str| {
            after_descriptor.starts_with(**operator)
                && (!operator.starts_with('&') || after_descriptor == rest)
        };
        let Some(&operator) = REDIRECTIONS
            .iter()
            .find(is_it)
            .filter(|_| !after_descriptor.starts_with("<(") && !after_descriptor.starts_with(">("))
        else {
            return Ok(false);
        };
        let written = &rest[..rest.len() - after_descriptor.len() + operator.len()];
        self.at += written.len();
        self.skip_blanks();
        let start = self.at;
        let target = self.word(&mut simple.inner)?;
        match operator {
            _ if self.at == start => return Err(Invalid),
            "<<<" => simple.inputs.push(Rc::new((target, vec![]).into())),
            "<<" | "<<-" => {
                let input = Input::default();
                simple.inputs.push(input.clone());
                self.awaited.push(HereDocument {
                    delimiter: target,
                    strips_tabs: operator == "<<-",
                    input,
                });
            }
            _ => simple.redirections.push((written.into(), target)),
        }
        Ok(true)
    }

    fn here_document(
        &mut self,
        HereDocument {
            delimiter,
            strips_tabs,
            input,
        }: HereDocument,
    ) {
        let mut body = String::new();
        for whole in self.rest().split_inclusive('\n') {
            let line = if strips_tabs {
                whole.trim_start_matches('\t')
            } else {
                whole
            };
            let is_continued = !delimiter.is_quoted
                && body
                    .strip_suffix('\n')
                    .is_some_and(|it| (it.len() - it.trim_end_matches('\\').len()) % 2 == 1);
            match line.strip_prefix(&delimiter.text).filter(|_| !is_continued) {
                Some("\n" | "") => {
                    self.at += whole.len();
                    break;
                }
                // Inside a substitution, bash lets its closing bracket follow on the same line.
                Some(after) if self.depth > 0 && after.starts_with(')') => {
                    self.at += whole.len() - after.len();
                    break;
                }
                _ => {
                    body += line;
                    self.at += whole.len();
                }
            }
        }
        let (mut word, mut inner) = (Word::known(""), Vec::new());
        if delimiter.is_quoted {
            word.text = body;
        } else if Scanner::new(&body, self.depth)
            .nested(|it| it.double_quoted(None, &mut word, &mut inner))
            .is_err()
        {
            word = Word::unknown(&body);
            inner.push(Node::Unreadable(body));
        }
        _ = input.set((word, inner));
    }
}
