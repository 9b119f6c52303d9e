//! What the person is told about limits. Codex shows it to them alone, so it costs no tokens.

use crate::policy::Warning;

/// Something for the person. It is shown once, until a notice with another key has been.
#[derive(Clone)]
pub struct Notice {
    pub key: String,
    pub text: String,
}

pub fn notice_of_warning(warning: &Warning) -> Notice {
    Notice {
        key: warning.source.clone(),
        text: first_sentence(&warning.message),
    }
}

/// Returns the notice's text, unless it is the one that the person was given last.
pub fn tell_once(told: &mut Option<String>, notice: Option<Notice>) -> Option<String> {
    let before = std::mem::replace(told, notice.as_ref().map(|notice| notice.key.clone()));
    notice
        .filter(|notice| before.as_ref() != Some(&notice.key))
        .map(|notice| notice.text)
}

/// A policy's message states the fact first. What follows is advice for a model, which a person has no use for.
pub fn first_sentence(message: &str) -> String {
    message
        .split_inclusive(". ")
        .next()
        .unwrap_or_default()
        .trim()
        .into()
}
