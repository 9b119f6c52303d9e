//! One word of a command, without its quotes.

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    /// A variable or a substitution stays as it was written.
    pub text: String,
    /// False if the shell would expand it, so that its value cannot be known before it runs.
    pub is_known: bool,
    /// Whether any of it was in quotes.
    pub(super) is_quoted: bool,
}

impl Word {
    pub fn known(text: &str) -> Self {
        Self {
            text: text.into(),
            is_known: true,
            is_quoted: false,
        }
    }

    pub fn unknown(text: &str) -> Self {
        Self {
            is_known: false,
            ..Self::known(text)
        }
    }

    /// The name of the program that this word starts, without its folder.
    pub fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn joined(words: &[Self]) -> Self {
        Self {
            text: Vec::from_iter(words.iter().map(|word| word.text.as_str())).join(" "),
            is_known: words.iter().all(|word| word.is_known),
            is_quoted: false,
        }
    }
}

/// The variable that a word such as `a=b` sets, and its value.
pub(super) fn assignment(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    let name = name.split('[').next()?.trim_end_matches('+');
    (name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_in_a_name))
        .then_some((name, value))
}

pub(super) fn is_in_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
