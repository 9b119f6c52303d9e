//! `hcx budget propose`, and the same in one line for `hcx init`.

use serde_json::json;

use super::history;
use crate::cli::terminal::output::{Output, dollars};
use crate::cli::terminal::shell::{Identity, client_despite_broken_settings};
use crate::config::{Environment, SessionLimits, Settings, user_file};
use crate::domain::{Code, Period, Result};
use crate::maintenance::sessions::Proposal;

fn find() -> Result<Option<Proposal>> {
    Ok(Proposal::of(&history::read(Some(history::days_ago(
        Proposal::DAYS,
    )))?))
}

fn users_limits() -> Result<SessionLimits> {
    Ok(
        Settings::of_user(&client_despite_broken_settings()?.machine.environment.home)?
            .session_limits,
    )
}

fn describe(it: &Proposal) -> String {
    format!(
        "{} a session and {} a day. In the last {} days, your dearest session cost {} and your dearest day {}.",
        dollars(it.session_usd),
        dollars(it.day_usd),
        Proposal::DAYS,
        dollars(it.dearest_session_usd),
        dollars(it.dearest_day_usd)
    )
}

/// None if this person has limits already, or too little history.
pub fn advice() -> Option<String> {
    users_limits().ok().filter(SessionLimits::is_empty)?;
    Some(format!(
        "Optional: `hcx budget propose --accept` limits you to {}",
        describe(&find().ok()??)
    ))
}

pub fn run(accepts: bool, output: &Output) -> Result<()> {
    let Some(proposal) = find()? else {
        return Code::NotFound.refuse(
            "There are too few recent sessions to propose a limit from.",
            how_to_set_one()?,
        );
    };
    let mut text = format!("Proposed: {}\n", describe(&proposal));
    if accepts {
        Identity::require_operator("set a limit")?;
        let own = users_limits()?;
        let (new, kept): (Vec<_>, Vec<_>) = [
            (Period::Session, proposal.session_usd),
            (Period::Day, proposal.day_usd),
        ]
        .into_iter()
        .partition(|(period, _)| own.of(*period).cost_micro_usd.is_none());
        let home = client_despite_broken_settings()?
            .machine
            .environment
            .home
            .clone();
        user_file::limit_cost(&home, &new)?;
        text.extend(
            kept.iter()
                .map(|(period, _)| format!("Your own limit on a {period}'s cost stays.\n")),
        );
        text += &format!("The limits are in {}.", home.settings_file().display());
    } else {
        text += "Add --accept to put them in your own settings.";
    }
    output.show(
        &json!({ "proposal": proposal, "accepted": accepts }),
        || text,
    )
}

/// How to set a limit that lasts.
pub(super) fn how_to_set_one() -> Result<String> {
    let file = Environment::home()?.settings_file();
    Ok(format!(
        "Add one under [budget] in {}, such as session = {{ cost_usd = 10 }}.",
        file.display()
    ))
}
