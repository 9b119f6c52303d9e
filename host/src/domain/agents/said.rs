//! Saying something once: a notice is given when it starts to apply, and not again until it has stopped applying.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// To the person: the limits on a session, a day and the quota.
    SessionLimit,
    /// To the person: whatever else stops a thread's work.
    WorkLimit,
    /// To the person: what is wrong with a settings file.
    Settings,
    /// To the person: why hcx cannot decide.
    Fault,
    /// To the person: why a turn cannot be undone.
    History,
    /// To the person: the checks that do not run when a turn ends.
    UnrunChecks,
    /// To the model: the budget policies' warnings.
    Budget,
    /// To the model: that it repeats itself.
    Loop,
    /// To the model: the memories that bear on a prompt.
    Recall,
}

#[derive(Clone, Debug)]
pub struct Notice {
    /// It stays the same while the notice applies, even if the figures in the text change.
    pub key: String,
    pub text: String,
}

impl Notice {
    pub fn new(key: impl ToString, text: impl Into<String>) -> Self {
        Self {
            key: key.to_string(),
            text: text.into(),
        }
    }
}

/// The keys of the notices that have been given, and that still applied when their topic last came up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Said(BTreeMap<Topic, Vec<String>>);

impl Said {
    /// Takes all the notices that apply to a topic now, and returns the texts of those that are news.
    pub fn news_among(
        &mut self,
        topic: Topic,
        notices: impl IntoIterator<Item = Notice>,
    ) -> Vec<String> {
        let before = self.0.remove(&topic).unwrap_or_default();
        let mut news = Vec::new();
        for Notice { key, text } in notices {
            if !before.contains(&key) && !text.is_empty() {
                news.push(text);
            }
            self.0.entry(topic).or_default().push(key);
        }
        news
    }

    /// For a topic with one thing to say at a time, whose words the caller has.
    pub fn is_news(&mut self, topic: Topic, key: impl ToString) -> bool {
        let keys = vec![key.to_string()];
        self.0.insert(topic, keys.clone()) != Some(keys)
    }

    pub fn has(&self, topic: Topic, key: &str) -> bool {
        self.0
            .get(&topic)
            .is_some_and(|keys| keys.iter().any(|said| said == key))
    }

    pub fn forget(&mut self, topic: Topic) {
        self.0.remove(&topic);
    }
}
