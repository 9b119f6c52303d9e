//! One type per kind of id, each checked where it enters.

use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest as _, Sha256};

use super::Timestamp;

/// Declares an id that is written as a letter and a number. `$format` names it in a JSON Schema.
macro_rules! numbered_id {
    ($(#[$doc:meta])* $name:ident, $letter:literal, $format:literal, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(SerializeDisplay, DeserializeFromStr, JsonSchema)]
        #[schemars(with = "String", extend("format" = $format))]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $letter, self.0)
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                number_after($letter, text).map(Self).ok_or($expected)
            }
        }
    };
}

numbered_id! {
    /// Missions are numbered from 1 within a scope.
    MissionId, 'm', "mission_id", "expected a mission id such as m3"
}
numbered_id! {
    /// Tasks are numbered from 1 within a scope, across its missions.
    TaskId, 't', "task_id", "expected a task id such as t3"
}
numbered_id! {
    /// Sessions are numbered from 1 within a scope.
    SessionId, 's', "session_id", "expected a session id such as s12"
}
numbered_id! {
    /// Messages are numbered from 1 across the whole bus.
    MessageId, 'b', "message_id", "expected a message id such as b3"
}
numbered_id! { MemoryId, 'k', "memory_id", "expected a memory id such as k3" }
numbered_id! { HandoffId, 'h', "handoff_id", "expected a handoff id such as h3" }
numbered_id! { ContractId, 'c', "contract_id", "expected a contract id such as c3" }
numbered_id! {
    /// The digits are random, because in team mode one inbox lists the requests of two ledgers.
    ApprovalId, 'a', "approval_id", "expected a request's id such as a123456"
}

/// What a command takes where either will do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
pub enum TaskOrMission {
    Task(TaskId),
    Mission(MissionId),
}

impl FromStr for TaskOrMission {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text
            .parse()
            .map(Self::Task)
            .or_else(|_| text.parse().map(Self::Mission));
        id.map_err(|_| "expected a task id such as t3, or a mission id such as m1")
    }
}

/// Anything that has changes and a cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum WorkId {
    Session(SessionId),
    Planned(TaskOrMission),
}

impl FromStr for WorkId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text
            .parse()
            .map(Self::Session)
            .or_else(|_| text.parse().map(Self::Planned));
        id.map_err(|_| "expected a session such as s12, a mission such as m1 or a task such as t3")
    }
}

/// Tells a session's turns apart, and orders them: the microsecond at which the agent's machine saw the turn begin.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema,
)]
pub struct TurnKey(pub i64);

impl TurnKey {
    pub fn began_at(self) -> Timestamp {
        Timestamp(self.0 / 1000)
    }
}

/// What the person can settle: a task's question or result, or a request that a policy has left to them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
pub enum ItemId {
    Task(TaskId),
    Request(ApprovalId),
}

impl FromStr for ItemId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text
            .parse()
            .map(Self::Task)
            .or_else(|_| text.parse().map(Self::Request));
        id.map_err(|_| "expected a task id such as t3, or a request's id from `hcx inbox`")
    }
}

/// The program that runs an agent.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Hash,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HostId {
    #[default]
    Codex,
    Claude,
}

fn number_after(prefix: char, text: &str) -> Option<u32> {
    let digits = text.strip_prefix(prefix)?;
    // `parse` alone would also take a plus sign.
    if digits.starts_with('+') {
        None
    } else {
        digits.parse().ok()
    }
}

/// One revision of one memory, such as `k12@2`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Display,
    SerializeDisplay,
    DeserializeFromStr,
    JsonSchema,
)]
#[display("{memory}@{revision}")]
#[schemars(with = "String", extend("format" = "citation"))]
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

/// Whether a name is safe in a file name, a terminal and a sentence.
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

#[derive(
    Clone, Debug, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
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

/// A Codex thread. A session's id is that of its root thread.
#[derive(
    Clone, Debug, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
pub struct ThreadId(String);

impl ThreadId {
    /// The id as Codex knows it, without a token's name.
    pub fn local(&self) -> &str {
        without_token(&self.0)
    }

    /// The same id in this token's namespace, whichever namespace it claimed before.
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
            Err("expected a thread id")
        }
    }
}

/// Whoever calls hcx. A declared name cannot spell a thread or the operator.
#[derive(
    Clone, Debug, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
pub enum AgentId {
    #[display("operator")]
    Operator,
    /// A name that the caller gave itself, with `--as` or `HCX_AGENT`.
    Declared(String),
    #[display("codex:{_0}")]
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

    /// The same id in this token's namespace. Nobody is the operator there.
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

    /// The name on the bus of an agent that has not chosen one.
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

/// A name on the bus. A worker's is its owner's, a dot, and its own.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    SerializeDisplay,
    DeserializeFromStr,
    JsonSchema,
)]
#[schemars(with = "String", extend("format" = "bus_name"))]
pub struct BusName(String);

impl BusName {
    /// The name of a thread that has not chosen one. It uses the end of the id, where threads that
    /// start together differ.
    pub fn of_thread(thread: &ThreadId) -> Self {
        let plain: String = thread
            .local()
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .collect();
        Self(format!("codex-{}", &plain[plain.len().saturating_sub(8)..]))
    }

    /// The full name that this owner means by `local`.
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

/// A SHA-256.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Display,
    SerializeDisplay,
    DeserializeFromStr,
    JsonSchema,
)]
#[display("{}", hex::encode(_0))]
#[schemars(with = "String", extend("format" = "sha256"))]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of a JSON value, which does not depend on the order of its keys.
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

/// The project that a row belongs to.
#[derive(Clone, Debug, Hash, PartialEq, Eq, Serialize, Deserialize)]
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
