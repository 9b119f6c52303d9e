//! Where the caller is, and what it may do there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Toolset;
use crate::domain::{Result, Token};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct About {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub version: String,
    pub scope: String,
    pub token: Option<Token>,
    #[schemars(with = "Vec<String>")]
    pub toolsets: Vec<Toolset>,
    /// This changes with every write to the ledger, so that the dashboard knows when to load again.
    pub stamp: String,
}

impl Operation for About {
    const NAME: &str = "about";
    const ABOUT: &str = "The version, the scope, the caller's token and the toolsets that it has.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Place;

    fn apply(&self, cx: &Context) -> Result<Place, Abort> {
        let request = cx.request;
        let mut toolsets = cx.settings.toolsets.clone();
        toolsets.retain(|&set| set != Toolset::Bus || request.confinement().is_none());
        Ok(Place {
            version: env!("CARGO_PKG_VERSION").into(),
            scope: request.scope.0.clone(),
            token: request.token.clone(),
            toolsets,
            stamp: cx.service.ledger.stamp()?,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scopes {}

#[derive(Serialize, JsonSchema)]
pub struct Known {
    scopes: Vec<String>,
}

impl Operation for Scopes {
    const NAME: &str = "scope_list";
    const ABOUT: &str = "The scopes that the caller reaches.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Known;

    fn apply(&self, cx: &Context) -> Result<Known, Abort> {
        let scopes = cx
            .request
            .confinement()
            .map_or_else(|| cx.tx.projects(), |only| Ok(vec![only.clone()]))?;
        Ok(Known {
            scopes: scopes.into_iter().map(|scope| scope.0).collect(),
        })
    }
}
