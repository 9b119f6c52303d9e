//! One type per kind of id, each checked where it enters.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

/// Ids travel as the strings that `Display` and `FromStr` agree on.
macro_rules! travels_as_string {
    ($($name:ident),+) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string" })
            }
        }
    )+};
}
travels_as_string!(MissionId, TaskId, ThreadId, AgentId, Digest);

macro_rules! numbered_id {
    ($name:ident, $prefix:literal, $noun:literal) => {
        /// Consecutive within a scope.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let digits =
                    text.strip_prefix($prefix).filter(|rest| rest.bytes().all(|b| b.is_ascii_digit()));
                let number = digits.and_then(|digits| digits.parse().ok());
                number.map(Self).ok_or(concat!("expected a ", $noun, " id such as ", $prefix, "3"))
            }
        }
    };
}
numbered_id!(MissionId, "m", "mission");
numbered_id!(TaskId, "t", "task");

/// Safe in a file name, a terminal and a sentence.
fn is_plain_name(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// A Codex thread. A session's id is that of its root thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadId(String);

impl FromStr for ThreadId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if is_plain_name(text) { Ok(Self(text.into())) } else { Err("expected a Codex thread id") }
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whoever calls hcx. A declared name cannot spell a thread or the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentId {
    Operator,
    Declared(String),
    Thread(ThreadId),
}

impl AgentId {
    pub fn declared(name: &str) -> Result<Self, &'static str> {
        match name.parse() {
            Ok(id @ Self::Declared(_)) => Ok(id),
            _ => Err("a name has up to 128 letters, digits, `-`, `_` and `.`, and is not `operator`"),
        }
    }

    pub fn thread(&self) -> Option<&ThreadId> {
        match self {
            Self::Thread(thread) => Some(thread),
            _ => None,
        }
    }
}

impl FromStr for AgentId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("codex:") {
            Some(thread) => thread.parse().map(Self::Thread),
            None if text == "operator" => Ok(Self::Operator),
            None if is_plain_name(text) => Ok(Self::Declared(text.into())),
            None => Err("expected an agent id"),
        }
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("operator"),
            Self::Declared(name) => f.write_str(name),
            Self::Thread(thread) => write!(f, "codex:{thread}"),
        }
    }
}

/// A SHA-256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The same for any order of keys.
    pub fn of_json(mut value: serde_json::Value) -> Self {
        value.sort_all_objects();
        Self::of(value.to_string())
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| "expected a SHA-256 as 64 hex digits")
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// The project that a row belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope(pub String);
