//! Takes the quotes off one word.

use tree_sitter::Node;

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    /// Without its quotes. A variable or a substitution stays as it was written.
    pub text: String,
    /// False if the shell would expand it, so that its value cannot be known before it runs.
    pub is_known: bool,
}

impl Word {
    pub fn unknown(text: &str) -> Self {
        Self {
            text: text.into(),
            is_known: false,
        }
    }

    /// The name of the program that this word starts, without its folder.
    pub fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn append(&mut self, other: Self) {
        self.text += &other.text;
        self.is_known &= other.is_known;
    }

    pub(super) fn read(node: Node, source: &str) -> Self {
        let node = if node.kind() == "command_name" {
            node.child(0).unwrap_or(node)
        } else {
            node
        };
        let mut word = Self {
            text: String::new(),
            is_known: true,
        };
        if node.kind() == "concatenation" {
            node.children(&mut node.walk())
                .for_each(|part| word.append(Self::read_part(part, source)));
        } else {
            word = Self::read_part(node, source);
        }
        let written = text_of(node, source);
        let has_braces = node.kind() == "concatenation"
            && written.contains('{')
            && (written.contains(',') || written.contains(".."));
        word.is_known &= !has_braces && !written.starts_with('~');
        word
    }

    fn read_part(node: Node, source: &str) -> Self {
        let written = text_of(node, source);
        let inside = |opening: &str, closing: char| {
            let rest = written.strip_prefix(opening).unwrap_or(written);
            rest.strip_suffix(closing).unwrap_or(rest)
        };
        let (text, is_known) = match node.kind() {
            "word" | "number" | "variable_name" => {
                (unescaped(written, |_| true), !has_a_wildcard(written))
            }
            "raw_string" => (inside("'", '\'').into(), true),
            "ansi_c_string" => (inside("$'", '\'').into(), !written.contains('\\')),
            "string" => (
                unescaped(inside("\"", '"'), |next| "$`\"\\".contains(next)),
                node.named_children(&mut node.walk())
                    .all(|part| part.kind() == "string_content"),
            ),
            _ => (
                written.into(),
                !written.contains(['$', '`', '(', '{', '"', '\'']),
            ),
        };
        Self { text, is_known }
    }
}

pub(super) fn text_of<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

fn has_a_wildcard(written: &str) -> bool {
    written
        .match_indices(['*', '?', '['])
        .any(|(at, _)| !written[..at].ends_with('\\'))
}

/// Removes each backslash that quotes a character for which `is_quotable` holds, and joins continued lines.
pub(super) fn unescaped(written: &str, is_quotable: impl Fn(char) -> bool) -> String {
    let mut text = String::new();
    let mut characters = written.chars().peekable();
    while let Some(character) = characters.next() {
        match characters.next_if(|&next| character == '\\' && (next == '\n' || is_quotable(next))) {
            Some('\n') => {}
            Some(quoted) => text.push(quoted),
            None => text.push(character),
        }
    }
    text
}
