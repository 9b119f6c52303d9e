//! Reads one word: its quotes, and the substitutions in it.

use super::syntax::{Invalid, Node, Scanned, Scanner, parse};
use super::words::{Word, assignment, is_in_a_name};

/// How far ahead `((` is followed, to tell a sum from two subshells.
const MAX_SUM_BYTES: usize = 2_000;

impl Scanner<'_> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest().chars().next()?;
        self.at += character.len_utf8();
        Some(character)
    }

    /// Reads nothing if no word is next. The commands of its substitutions are added to `inner`.
    pub fn word(&mut self, inner: &mut Vec<Node>) -> Scanned<Word> {
        let (mut word, mut bare) = (Word::known(""), String::new());
        loop {
            let start = self.at;
            match self.next() {
                Some('\\') => match self.next() {
                    Some('\n') => {}
                    escaped => {
                        word.text.push(escaped.unwrap_or('\\'));
                        word.is_quoted = true;
                    }
                },
                Some('\'') => {
                    word.text += self.single_quoted()?;
                    word.is_quoted = true;
                }
                Some('"') => {
                    self.double_quoted(Some('"'), &mut word, inner)?;
                    word.is_quoted = true;
                }
                Some('$') if self.take("'") => {
                    word.text += &self.with_escapes()?;
                    word.is_quoted = true;
                }
                Some('$') if self.rest().starts_with('"') => {}
                Some(sign @ ('$' | '`')) => self.expansion(sign, false, &mut word, inner)?,
                Some('<' | '>') if self.take("(") => {
                    self.substitution(")", inner)?;
                    self.add_unknown(start, &mut word);
                }
                Some('(') if assignment(&word.text).is_some_and(|(_, value)| value.is_empty()) => {
                    self.nested(|it| it.words_until(inner, |it| it.take(")")))?;
                    self.add_unknown(start, &mut word);
                }
                Some('(') if bare.ends_with(['?', '*', '+', '@', '!']) => {
                    self.at = start;
                    self.balanced('(', ')', false, inner)?;
                    self.add_unknown(start, &mut word);
                }
                None | Some(' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>') => {
                    self.at = start;
                    break;
                }
                Some(plain) => {
                    word.text.push(plain);
                    bare.push(plain);
                }
            }
        }
        let is_between = |opener, closer, has: &dyn Fn(&str) -> bool| {
            bare.split_once(opener)
                .and_then(|(_, rest)| rest.rsplit_once(closer))
                .is_some_and(|(inside, _)| has(inside))
        };
        let is_expanded = bare.contains(['*', '?'])
            || word.text.starts_with('~') && bare.starts_with('~')
            || is_between('[', ']', &|_| true)
            || is_between('{', '}', &|inside| {
                inside.contains(',') || inside.contains("..")
            });
        word.is_known &= !is_expanded;
        Ok(word)
    }

    fn add_unknown(&self, start: usize, word: &mut Word) {
        word.text += &self.text[start..self.at];
        word.is_known = false;
    }

    fn single_quoted(&mut self) -> Scanned<&str> {
        let (quoted, _) = self.rest().split_once('\'').ok_or(Invalid)?;
        self.at += quoted.len() + 1;
        Ok(quoted)
    }

    /// The inside of `$'…'`.
    fn with_escapes(&mut self) -> Scanned<String> {
        let mut text = String::new();
        loop {
            text.push(match self.next().ok_or(Invalid)? {
                '\'' => return Ok(text),
                '\\' => match self.next().ok_or(Invalid)? {
                    'n' => '\n',
                    't' => '\t',
                    'x' => self.code_point(16, 2),
                    'u' => self.code_point(16, 4),
                    '0'..='7' => {
                        self.at -= 1;
                        self.code_point(8, 3)
                    }
                    other => other,
                },
                plain => plain,
            });
        }
    }

    fn code_point(&mut self, radix: u32, max_digits: usize) -> char {
        let digits: String = self
            .rest()
            .chars()
            .take(max_digits)
            .take_while(|it| it.is_digit(radix))
            .collect();
        self.at += digits.len();
        u32::from_str_radix(&digits, radix)
            .ok()
            .and_then(char::from_u32)
            .unwrap_or(char::REPLACEMENT_CHARACTER)
    }

    /// With no `closer` it reads to the end, as for a here-document.
    pub fn double_quoted(
        &mut self,
        closer: Option<char>,
        word: &mut Word,
        inner: &mut Vec<Node>,
    ) -> Scanned<()> {
        loop {
            match self.next() {
                next if next == closer => return Ok(()),
                None => return Err(Invalid),
                Some('\\') if self.take("\n") => {}
                Some('\\')
                    if self
                        .rest()
                        .starts_with(['$', '`', '\\', closer.unwrap_or('$')]) =>
                {
                    word.text.extend(self.next())
                }
                Some(sign @ ('$' | '`')) => self.expansion(sign, true, word, inner)?,
                Some(plain) => word.text.push(plain),
            }
        }
    }

    /// Reads what follows a `$` or a backquote.
    fn expansion(
        &mut self,
        sign: char,
        is_in_quotes: bool,
        word: &mut Word,
        inner: &mut Vec<Node>,
    ) -> Scanned<()> {
        let start = self.at - 1;
        if sign == '`' {
            self.backquoted(is_in_quotes, inner)?;
        } else if self.is_at_arithmetic() {
            self.balanced('(', ')', true, inner)?;
        } else if self.take("(") {
            self.substitution(")", inner)?;
        } else if self.take("{ ") {
            self.substitution("}", inner)?;
        } else if self.rest().starts_with('{') {
            self.balanced('{', '}', is_in_quotes, inner)?;
        } else if self.rest().starts_with(is_in_a_name) {
            self.at = self.text.len() - self.rest().trim_start_matches(is_in_a_name).len();
        } else if self.rest().starts_with(['@', '*', '#', '?', '-', '$', '!']) {
            self.at += 1;
        } else {
            word.text.push(sign);
            return Ok(());
        }
        self.add_unknown(start, word);
        Ok(())
    }

    fn substitution(&mut self, closer: &str, inner: &mut Vec<Node>) -> Scanned<()> {
        // The here-documents of the line around it begin only after that line.
        let around = std::mem::take(&mut self.awaited);
        let mut nodes = Vec::new();
        self.nested(|it| it.list(closer, &mut nodes))?;
        self.awaited.splice(0..0, around);
        inner.push(Node::Apart(nodes));
        Ok(())
    }

    fn backquoted(&mut self, is_in_quotes: bool, inner: &mut Vec<Node>) -> Scanned<()> {
        let mut code = String::new();
        loop {
            match self.next().ok_or(Invalid)? {
                '`' => break,
                '\\' if self.rest().starts_with([
                    '$',
                    '`',
                    '\\',
                    if is_in_quotes { '"' } else { '$' },
                ]) =>
                {
                    code.extend(self.next())
                }
                plain => code.push(plain),
            }
        }
        inner.push(Node::Apart(self.nested(|it| Ok(parse(&code, it.depth)))?));
        Ok(())
    }

    /// `((` begins a sum only if its second bracket closes right before its first.
    pub fn is_at_arithmetic(&self) -> bool {
        let Some(rest) = self.rest().strip_prefix("((") else {
            return false;
        };
        let mut depth = 1;
        let end = rest.bytes().take(MAX_SUM_BYTES).position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        end.is_some_and(|end| rest[end..].starts_with("))"))
    }

    /// Reads from an opening bracket to its partner, for the substitutions between them.
    pub fn balanced(
        &mut self,
        opener: char,
        closer: char,
        is_in_quotes: bool,
        inner: &mut Vec<Node>,
    ) -> Scanned<()> {
        self.nested(|it| {
            it.next();
            let (mut depth, mut unused) = (1, Word::known(""));
            while depth > 0 {
                match it.next().ok_or(Invalid)? {
                    '\\' => _ = it.next(),
                    '\'' if !is_in_quotes => _ = it.single_quoted()?,
                    '"' => it.double_quoted(Some('"'), &mut unused, inner)?,
                    sign @ ('$' | '`') => it.expansion(sign, is_in_quotes, &mut unused, inner)?,
                    // Bash pairs no braces inside `${…}`.
                    other => {
                        depth +=
                            i32::from(other == opener && opener != '{') - i32::from(other == closer)
                    }
                }
            }
            Ok(())
        })
    }
}
