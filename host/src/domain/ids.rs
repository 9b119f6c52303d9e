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
travels_as_string!(
    MissionId, TaskId, MessageId, MemoryId, Citation, HandoffId, ContractId
);
travels_as_string!(ThreadId, AgentId, BusName, TokenName, Digest);

macro_rules! numbered_id {
    ($name:ident, $prefix:literal, $noun:literal) => {
        /// Consecutive within a scope, or on the bus.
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
                let digits = text
                    .strip_prefix($prefix)
                    .filter(|rest| rest.bytes().all(|b| b.is_ascii_digit()));
                let number = digits.and_then(|digits| digits.parse().ok());
                number
                    .map(Self)
                    .ok_or(concat!("expected a ", $noun, " id such as ", $prefix, "3"))
            }
        }
    };
}
numbered_id!(MissionId, "m", "mission");
numbered_id!(TaskId, "t", "task");
numbered_id!(MessageId, "b", "message");
numbered_id!(MemoryId, "k", "memory");
numbered_id!(HandoffId, "h", "handoff");
numbered_id!(ContractId, "c", "contract");

/// One revision of one memory, such as `k12@2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Citation {
    pub memory: MemoryId,
    pub revision: u32,
}

impl FromStr for Citation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(id, revision): (&str, &str)| {
            Some(Self {
                memory: id.parse().ok()?,
                revision: revision.parse().ok()?,
            })
        };
        text.split_once('@')
            .and_then(read)
            .ok_or("expected a citation such as k12@2")
    }
}

impl fmt::Display for Citation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.memory, self.revision)
    }
}

/// Safe in a file name, a terminal and a sentence.
fn is_plain_name(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(char::is_alphanumeric)
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// On a team's server, an id ends in `@` and the name of the token that it came with.
fn is_id(text: &str) -> bool {
    text.splitn(2, '@').all(is_plain_name)
}

fn without_token(id: &str) -> &str {
    id.split('@').next().unwrap_or(id)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenName(String);

impl FromStr for TokenName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match is_plain_name(text) && !text.contains('.') && text != "operator" {
            true => Ok(Self(text.into())),
            false => Err(
                "a token's name has up to 128 letters, digits, `-` and `_`, and is not `operator`",
            ),
        }
    }
}

impl fmt::Display for TokenName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A Codex thread. A session's id is that of its root thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadId(String);

impl ThreadId {
    /// As Codex knows it.
    pub fn local(&self) -> &str {
        without_token(&self.0)
    }

    /// In this token's namespace, whichever it claimed to be in.
    pub fn under(&self, token: &TokenName) -> Self {
        Self(format!("{}@{token}", self.local()))
    }
}

impl FromStr for ThreadId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if is_id(text) {
            Ok(Self(text.into()))
        } else {
            Err("expected a Codex thread id")
        }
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
            Ok(id @ Self::Declared(_)) if !name.contains('@') => Ok(id),
            _ => {
                Err("a name has up to 128 letters, digits, `-`, `_` and `.`, and is not `operator`")
            }
        }
    }

    /// In this token's namespace, where nobody is the operator.
    pub fn under(&self, token: &TokenName) -> Self {
        match self {
            Self::Thread(thread) => Self::Thread(thread.under(token)),
            _ => Self::Declared(format!("{}@{token}", without_token(&self.to_string()))),
        }
    }

    pub fn token(&self) -> Option<TokenName> {
        self.to_string()
            .split_once('@')
            .map(|(_, token)| TokenName(token.into()))
    }

    /// For one that chose none.
    pub fn bus_name(&self) -> Result<BusName, &'static str> {
        match (self, self.to_string()) {
            (Self::Thread(thread), _) => Ok(BusName::of_thread(thread)),
            (_, id) => id
                .strip_prefix("operator@")
                .unwrap_or(without_token(&id))
                .parse(),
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
            None if is_id(text) => Ok(Self::Declared(text.into())),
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

/// A name on the bus. A worker's is its owner's, a dot, and its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BusName(String);

impl BusName {
    /// For a thread that chose none. Thread ids that start together differ at the end.
    pub fn of_thread(thread: &ThreadId) -> Self {
        let plain: String = thread
            .local()
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .collect();
        Self(format!("codex-{}", &plain[plain.len().saturating_sub(8)..]))
    }

    /// `local` as this owner means it.
    pub fn own(&self, local: &Self) -> Self {
        if self.covers(local) && self != local {
            local.clone()
        } else {
            Self(format!("{self}.{local}"))
        }
    }

    pub fn owner(&self) -> Option<Self> {
        self.0.rsplit_once('.').map(|(owner, _)| Self(owner.into()))
    }

    /// Whether `short` is what one of its owners calls it.
    pub fn goes_by(&self, short: &Self) -> bool {
        self.0.ends_with(&format!(".{short}"))
    }

    /// The controller at the top of its line of owners.
    pub fn root(&self) -> Self {
        Self(self.0.split('.').next().unwrap_or_default().into())
    }

    /// Whether `other` is this agent, or works under it.
    pub fn covers(&self, other: &Self) -> bool {
        other
            .0
            .strip_prefix(&self.0)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl FromStr for BusName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match is_plain_name(text) && text.split('.').all(is_plain_name) {
            true => Ok(Self(text.into())),
            false => Err(
                "a name has up to 128 letters, digits, `-` and `_`, and starts with a letter or digit",
            ),
        }
    }
}

impl fmt::Display for BusName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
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
        hex::FromHex::from_hex(text)
            .map(Self)
            .map_err(|_| "expected a SHA-256 as 64 hex digits")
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

impl Scope {
    /// For work that concerns no one project.
    pub const NONE: Self = Self(String::new());
    const MAX_BYTES: usize = 4_200;

    /// A name that someone typed.
    pub fn named(name: &str) -> super::Result<Self> {
        let name = name.trim();
        if name.is_empty()
            || name.len() > Self::MAX_BYTES
            || name.contains(char::is_control)
            || name.starts_with("hcx:")
        {
            let hint = "Use one line of text that does not start with `hcx:`.";
            return super::Code::InvalidArgument
                .refuse(format!("{name:?} cannot name a scope."), hint);
        }
        Ok(Self(name.into()))
    }
}
