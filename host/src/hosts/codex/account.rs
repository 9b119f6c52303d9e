//! Whose subscription Codex uses, and what is left of it.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::app_server::AppServer;
use super::program;
use super::transcript::line::{RateLimits, account_label as label};
use crate::domain::{Quota, Result};
use crate::os::{clock, files};

/// Who is logged in there now. None if Codex keeps that in a keyring, or has an API key.
pub fn logged_in(codex_home: &Path) -> Option<String> {
    let login: Value = files::read_json(&codex_home.join("auth.json")).ok()??;
    login["tokens"]["account_id"].as_str().map(label)
}

pub fn ask_for_quota() -> Result<Quota> {
    let answer = AppServer::start(".".as_ref())?.rate_limits()?;
    let by_id = answer["rateLimitsByLimitId"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values());
    let mut quota = Quota::default();
    for limits in by_id
        .chain([&answer["rateLimits"]])
        .filter_map(|it| RateLimits::deserialize(it).ok())
    {
        limits
            .windows(None, clock::now())
            .for_each(|window| quota.observe(window));
    }
    let home = program::home()?;
    quota.attribute_to(Some(
        &logged_in(&home)
            .or(answer["accountId"].as_str().map(label))
            .unwrap_or_else(|| label(home.as_os_str().as_encoded_bytes())),
    ));
    Ok(quota)
}
