//! A request from a client, and its outcome.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::effects::ClientEffect;
use super::hook::HookCall;
use super::queries::{Answers, ClientQuery};
use crate::domain::{Caller, Scope, ThreadId, Token, TokenName};

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub scope: Scope,
    pub caller: Caller,
    pub body: Body,
    pub answers: Answers,
    /// The scopes by which a team's server may know the caller's repository. The first that has rules there governs.
    #[serde(default)]
    pub rule_scopes: Vec<Scope>,
    /// The token that the request came with. A team's server sets this, and a client cannot.
    #[serde(skip)]
    pub token: Option<Token>,

    /// How many queries its client has answered.
    #[serde(skip)]
    pub queries: usize,
}

impl Request {
    pub fn new(scope: Scope, caller: Caller, body: Body) -> Self {
        Self {
            scope,
            caller,
            body,
            answers: Answers::default(),
            rule_scopes: vec![],
            token: None,

            queries: 0,
        }
    }

    /// Puts a thread that the caller's own Codex has named into the namespace of the caller's token.
    pub fn own_thread(&self, thread: ThreadId) -> ThreadId {
        self.token_name()
            .map(|token| thread.under(token))
            .unwrap_or(thread)
    }

    pub fn token_name(&self) -> Option<&TokenName> {
        self.token.as_ref().map(|token| &token.name)
    }

    /// The one scope that the request may know of, if its token is confined to one.
    pub fn confinement(&self) -> Option<&Scope> {
        self.token.as_ref()?.scope.as_ref()
    }

    pub fn is_for_a_model(&self) -> bool {
        matches!(
            self.body,
            Body::Tool {
                unabridged: false,
                ..
            }
        )
    }
}

/// Where a client posts its requests. The number is the wire's version, and a server speaks only its own.
pub const RPC_PATH: &str = "/rpc/v3";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Tool {
        name: String,
        arguments: Value,
        /// The reply is for a person, so it need not fit a model's context.
        unabridged: bool,
    },
    Hook(Box<HookCall>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done {
        reply: Value,
        /// What the client must still do, now that the request has been committed.
        effects: Vec<ClientEffect>,
    },
    /// Nothing was written. The client must answer this query, and send the request again.
    Needs(Box<ClientQuery>),
}
