//! Revokes and erases again, in a backup that is about to become the ledger, whatever has been withdrawn since.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{TIMEOUT, open_existing};
use crate::config::{Environment, Home, Settings};
use crate::domain::{AgentId, HandoffId, Result, Scope};
use crate::engine::{Operation, Service};
use crate::features::admin::tokens;
use crate::features::catalogue::CATALOGUE;
use crate::features::{handoffs, memory};
use crate::protocol::{Body, Request};
use crate::store::withdrawals;
use crate::store::withdrawals::Withdrawal;

/// Returns what the person is to be told.
pub fn withdraw_again(environment: &Environment, draft: &Home) -> Result<Vec<String>> {
    let mut withdrawn = withdrawals::listed_in(&environment.home)?;
    // The list lacks what was withdrawn through another server, or by an hcx that kept no list. The ledger may be damaged.
    withdrawn.extend(known_to_the_ledger(environment).unwrap_or_default());
    if withdrawn.is_empty() {
        return Ok(vec![]);
    }
    let service = Service::open(
        Environment::at(draft.clone()),
        Settings::defaults()?,
        TIMEOUT,
    )?;
    let run = |scope: &Scope, name: &str, arguments: Value| {
        let body = Body::Tool {
            name: name.into(),
            arguments,
            unabridged: true,
        };
        CATALOGUE
            .handle(
                &service,
                &Request::new(scope.clone(), AgentId::Operator.into(), body),
                None,
            )
            .map(drop)
    };
    let scopes = service.ledger.read(&Scope::NONE, |tx| tx.scopes())?;
    let due: BTreeSet<_> = withdrawn
        .difference(&service.ledger.withdrawals(&scopes)?)
        .cloned()
        .collect();
    let mut done = Vec::new();
    for (digest, token) in service.ledger.read(&Scope::NONE, |tx| tx.tokens())? {
        if due.contains(&Withdrawal::of_token(digest)) {
            run(
                scopes.first().unwrap_or(&Scope("hcx:restore".into())),
                tokens::Revoke::NAME,
                json!({ "name": token.name }),
            )?;
            done.push(format!("The token {} stays revoked.", token.name));
        }
    }
    for scope in &scopes {
        let records = service.ledger.read(scope, |tx| tx.withdrawable(scope))?;
        for (id, _) in records.iter().filter(|(_, record)| due.contains(record)) {
            match id.parse::<HandoffId>() {
                Ok(_) => run(
                    scope,
                    handoffs::inspect::Forget::NAME,
                    json!({ "handoff_id": id }),
                )?,
                Err(_) => run(
                    scope,
                    memory::forget::Forget::NAME,
                    json!({ "memory_id": id }),
                )?,
            }
            done.push(format!("{id} of {} stays erased. ", scope.0));
        }
    }
    Ok(done)
}

fn known_to_the_ledger(environment: &Environment) -> Result<BTreeSet<Withdrawal>> {
    let ledger = open_existing(environment)?;
    let scopes = ledger.read(&Scope::NONE, |tx| tx.scopes())?;
    // The ledger is about to be replaced, and a second restore must know of them too.
    _ = ledger.list_withdrawals_in(&environment.home, &scopes);
    ledger.withdrawals(&scopes)
}
