//! The values that a line itself gives to its variables, so that `v=push; git $v` is seen as `git push`.

use std::collections::HashMap;

use super::words::{Word, assignment, is_in_a_name};

const MAX_VALUES: usize = 8;
const MAX_VALUE_BYTES: usize = 4 << 10;
const MAX_VARIANTS: usize = 16;

/// Nobody knows which branch will run, so a variable keeps its last few values.
#[derive(Default)]
pub struct Variables(HashMap<String, Vec<Word>>);

impl Variables {
    pub fn set(&mut self, name: &str, value: &Word) {
        let expanded = self.variants(&[Word {
            is_quoted: true,
            ..value.clone()
        }]);
        let new = if expanded.is_empty() {
            vec![value.clone()]
        } else {
            expanded.iter().map(|words| Word::joined(words)).collect()
        };
        let values = self.0.entry(name.into()).or_default();
        values.extend(
            new.into_iter()
                .filter(|it| it.text.len() <= MAX_VALUE_BYTES),
        );
        values.drain(..values.len().saturating_sub(MAX_VALUES));
    }

    pub fn assign(&mut self, word: &Word) {
        if let Some((name, value)) = assignment(&word.text) {
            let elements = value
                .strip_prefix('(')
                .and_then(|it| it.strip_suffix(')'))
                .filter(|_| !word.is_known);
            self.set(
                name,
                &elements.map_or(
                    Word {
                        text: value.into(),
                        ..word.clone()
                    },
                    |it| of_text(&it.replace(['"', '\''], "")),
                ),
            );
        }
    }

    /// The arguments of a function or a script.
    pub fn set_arguments(&mut self, arguments: &[Word]) {
        (1..10)
            .zip(arguments)
            .for_each(|(number, word)| self.set(&number.to_string(), word));
        ["@", "*"]
            .iter()
            .for_each(|name| self.set(name, &Word::joined(arguments)));
    }

    /// What the words may become. Empty if that is no clearer than they are.
    pub fn variants(&self, words: &[Word]) -> Vec<Vec<Word>> {
        let (mut variants, mut is_clearer) = (vec![vec![]], false);
        for word in words {
            let choices = if word.is_known {
                vec![]
            } else {
                self.expansions(word)
            };
            is_clearer |= !choices.is_empty();
            if choices.is_empty() {
                variants.iter_mut().for_each(|it| it.push(word.clone()));
                continue;
            }
            variants = variants
                .iter()
                .flat_map(|start| {
                    choices
                        .iter()
                        .map(move |choice| [&start[..], choice].concat())
                })
                .take(MAX_VARIANTS)
                .collect();
        }
        if is_clearer { variants } else { vec![] }
    }

    fn expansions(&self, word: &Word) -> Vec<Vec<Word>> {
        if word.text.len() > MAX_VALUE_BYTES {
            return vec![];
        }
        let (mut texts, mut rest, mut is_list) = (vec![String::new()], word.text.as_str(), false);
        while let Some((before, after)) = rest.split_once('$') {
            let (name, length) = reference(after);
            let written = [Word::unknown(&rest[before.len()..=before.len() + length])];
            is_list |= name == "@" || after[..length].contains("[@]");
            let values = self
                .0
                .get(name)
                .filter(|it| !it.is_empty())
                .map_or(&written[..], Vec::as_slice);
            texts = texts
                .iter()
                .flat_map(|start| {
                    values
                        .iter()
                        .map(move |value| format!("{start}{before}{}", value.text))
                })
                .take(MAX_VARIANTS)
                .collect();
            rest = &after[length..];
        }
        let split = |text: String| match braces(&text) {
            Some(words) if !word.is_quoted => words,
            _ if text == word.text || word.is_quoted && !is_list || text.contains(['(', '`']) => {
                vec![of_text(&text)]
            }
            _ => text.split_whitespace().map(of_text).collect(),
        };
        texts
            .into_iter()
            .map(|text| split(text + rest))
            .filter(|words| !matches!(&words[..], [same] if same.text == word.text))
            .collect()
    }
}

/// The name after a `$`, and how many bytes spell it.
fn reference(text: &str) -> (&str, usize) {
    if let Some((inside, _)) = text.strip_prefix('{').and_then(|it| it.split_once('}')) {
        return (
            inside.split(['[', ':']).next().unwrap_or_default(),
            inside.len() + 2,
        );
    }
    let length = if text.starts_with(['@', '*']) {
        1
    } else {
        text.len() - text.trim_start_matches(is_in_a_name).len()
    };
    (&text[..length], length)
}

/// The words of `a{b,c}d`.
fn braces(text: &str) -> Option<Vec<Word>> {
    let (start, rest) = text
        .split_once('{')
        .filter(|(start, _)| !start.contains(['$', '`']))?;
    let (list, end) = rest
        .split_once('}')
        .filter(|(list, _)| list.contains(','))?;
    Some(
        list.split(',')
            .take(MAX_VARIANTS * 4)
            .map(|part| of_text(&format!("{start}{part}{end}")))
            .filter(|it| !it.text.is_empty())
            .collect(),
    )
}

fn of_text(text: &str) -> Word {
    if text.contains(['$', '`', '*', '?', '[', '{']) || text.starts_with('~') {
        Word::unknown(text)
    } else {
        Word::known(text)
    }
}
