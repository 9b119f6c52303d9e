//! Granting and withdrawing access to a team's server.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    Access, Code, Digest, Event, EventKind, Result, Scope, Subject, Token, TokenName,
};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind};

fn save_token(cx: &Context, digest: Digest, token: Token, kind: EventKind) -> Result<Token> {
    let by = cx.request.token_name();
    let data = serde_json::json!({ "text": token.name, "access": token.access, "scope": token.scope, "token": by });
    let event = Event {
        at: cx.now,
        subject: Subject::default(),
        actor: Some(cx.caller.id.clone()),
        kind,
        data,
    };
    cx.tx.save_token(digest, &token, &event).map(|()| token)
}

const CALLERS: Callers = Callers::Administrator {
    verb: "manage tokens",
    subject: "Managing tokens",
};

/// Creates a token. The client makes the secret and sends only its digest, so that no reply or
/// receipt holds it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    pub name: TokenName,
    pub access: Access,
    pub scope: Option<String>,
    pub digest: Digest,
}

impl Operation for Create {
    const NAME: &str = "token_create";
    const ABOUT: &str = "Admit the secret that has this digest.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = CALLERS;
    type Reply = Token;

    fn apply(&self, cx: &Context) -> Result<Token, Abort> {
        let clashes = |(digest, it): &(Digest, Token)| {
            *digest == self.digest || it.name == self.name && it.revoked_at.is_none()
        };
        if cx.tx.tokens()?.iter().any(clashes) {
            return Code::Conflict.refuse(
                format!("There is a token {} already.", self.name),
                "Choose another name, or revoke it first.",
            );
        }
        let scope = self.scope.as_deref().map(Scope::named).transpose()?;
        let token = Token {
            name: self.name.clone(),
            access: self.access,
            scope,
            created_at: cx.now,
            revoked_at: None,
        };
        Ok(save_token(cx, self.digest, token, EventKind::TokenCreated)?)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    pub tokens: Vec<Token>,
}

impl Operation for List {
    const NAME: &str = "token_list";
    const ABOUT: &str = "Every token, oldest first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = CALLERS;
    type Reply = Tokens;

    fn apply(&self, cx: &Context) -> Result<Tokens, Abort> {
        Ok(Tokens {
            tokens: cx
                .tx
                .tokens()?
                .into_iter()
                .map(|(_, token)| token)
                .collect(),
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    pub name: TokenName,
}

impl Operation for Revoke {
    const NAME: &str = "token_revoke";
    const ABOUT: &str = "Refuse a token from now on.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = CALLERS;
    type Reply = Token;

    fn apply(&self, cx: &Context) -> Result<Token, Abort> {
        let named = cx
            .tx
            .tokens()?
            .into_iter()
            .filter(|(_, token)| token.name == self.name);
        match named.max_by_key(|(_, token)| token.revoked_at.is_none()) {
            Some((_, token)) if token.revoked_at.is_some() => Ok(token),
            Some((digest, token)) => Ok(save_token(
                cx,
                digest,
                Token {
                    revoked_at: Some(cx.now),
                    ..token
                },
                EventKind::TokenRevoked,
            )?),
            None => Code::NotFound.refuse(
                format!("There is no token {}.", self.name),
                "`hcx token list` shows them.",
            ),
        }
    }

    fn after_commit(&self, call: &Call) -> Result<()> {
        call.service
            .ledger
            .list_withdrawals_in(&call.service.environment.home, &[])
    }
}
