//! The roles that an agent may allocate tasks to. The skill and the tools name none, since the settings decide them.

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::Settings;
use crate::domain::{Mission, Result};
use crate::engine::Context;
use crate::engine::reply::listed;

#[derive(Serialize, JsonSchema)]
pub struct RoleOffer {
    pub role: String,
    /// The first is the default.
    models: Vec<String>,
    /// The first is the default.
    efforts: Vec<String>,
    /// True if an agent in this role can hand parts of its task on.
    delegates: Option<bool>,
}

/// The roles that `parent` may spawn, in the order of the settings.
pub fn offered_to(settings: &Settings, parent: &str) -> Vec<RoleOffer> {
    let parent = settings.roles.get(parent);
    let names = parent.into_iter().flat_map(|role| &role.may_spawn);
    let offers = names.filter_map(|name| {
        let role = settings.roles.get(name)?;
        Some(RoleOffer {
            role: name.clone(),
            models: role.models.clone(),
            efforts: role.efforts_from_lowest(),
            delegates: (!role.may_spawn.is_empty()).then_some(true),
        })
    });
    offers.collect()
}

/// The roles that the caller may spawn. None if it may spawn none.
pub fn offered_to_caller(cx: &Context) -> Result<Option<Vec<RoleOffer>>> {
    Ok(listed(offered_to(cx.settings, &of_caller(cx)?)))
}

/// The role of the caller's task. A caller without one can only be a director.
pub fn of_caller(cx: &Context) -> Result<String> {
    Ok(match cx.me()?.assignment {
        Some((task, duty)) => cx.tx.task(task)?.role_for(duty).into(),
        None => Mission::DIRECTOR_ROLE.into(),
    })
}
