//! Charges what threads really spend, and notices the threads that ended with no Stop hook.

use super::reading::{self, MeterOf};
use super::usage_limit;
use serde_json::json;

use crate::domain::{
    AccountChain, Action, Agent, Charge, Meter, Mission, MissionId, Reading, Result, Spending,
};
use crate::engine::{Abort, Context};
use crate::features::tasks::{lifecycle, views};
use crate::protocol::queries::Readings;

const UNKNOWN_MODEL: &str = "unknown";

pub fn read_transcripts<'a>(
    cx: &Context,
    agents: impl IntoIterator<Item = &'a Agent>,
) -> Result<Readings, Abort> {
    let token = cx.caller.id.token();
    // Another token's transcripts are on another machine, and its spending is not the caller's to report.
    let own = agents.into_iter().filter(|agent| agent.id.token() == token);
    let meters: Vec<_> = own
        .filter_map(|agent| Some((agent.id.clone(), agent.meter.clone()?)))
        .collect();
    let mut readings = reading::read(cx, meters, MeterOf::Mission)?;
    readings.0.retain(|(id, _)| id.token() == token);
    Ok(readings)
}

/// Reads the transcripts of the caller and of every child that is in the middle of a turn.
pub fn read_running(cx: &Context, mission: MissionId) -> Result<Readings, Abort> {
    let mut agents = cx.tx.running_agents(mission)?;
    agents.retain(|agent| agent.id != cx.caller.id);
    agents.push(cx.me()?);
    read_transcripts(cx, &agents)
}

/// Changes what `agent` has spent on `model`, and updates `accounts` in memory. The caller must
/// save the charge that this returns.
pub fn recharge(
    cx: &Context,
    accounts: &mut AccountChain,
    agent: &Agent,
    model: &str,
    change: impl FnOnce(Spending) -> Spending,
) -> Result<Charge> {
    let task = accounts.task().map(|task| task.id);
    let before = cx
        .tx
        .charge(accounts.mission.id, task, &agent.id, model)?
        .map(|it| it.spent)
        .unwrap_or_default();
    let spent = change(before);
    accounts
        .accounts_mut()
        .for_each(|account| account.recharge(before, spent));
    let role = match (accounts.task(), agent.assignment) {
        (Some(task), Some((own, duty))) if own == task.id => task.role_for(duty),
        (Some(task), _) => &task.role,
        (None, _) => Mission::DIRECTOR_ROLE,
    };
    Ok(Charge {
        task,
        agent: agent.id.clone(),
        role: role.into(),
        model: model.into(),
        spent,
        before,
    })
}

/// Adds the new responses in `reading`, and `tool_calls`, to `accounts` and to the agent's meter.
/// Nothing is saved.
pub fn compute_charges(
    cx: &Context,
    accounts: &mut AccountChain,
    agent: &mut Agent,
    reading: Option<&Reading>,
    tool_calls: u64,
) -> Result<Vec<Charge>> {
    let current = agent.seen.model.clone().unwrap_or(UNKNOWN_MODEL.into());
    let mut by_model = std::collections::BTreeMap::<_, Vec<_>>::new();
    if tool_calls > 0 {
        by_model.insert(current.clone(), vec![]);
    }
    if let (Some(meter), Some(reading)) = (&mut agent.meter, reading) {
        for response in meter.advance(reading) {
            by_model
                .entry(response.model.clone().unwrap_or(current.clone()))
                .or_default()
                .push(response);
        }
    }
    let charges = by_model.into_iter().map(|(model, responses)| {
        recharge(cx, accounts, agent, &model, |mut spent| {
            responses.iter().for_each(|response| spent.add(response));
            if model == current {
                spent.tool_calls += tool_calls;
            }
            spent.cost_micro_usd = cx
                .settings
                .prices
                .get(&model)
                .map(|price| price.micro_usd(spent));
            spent
        })
    });
    charges.collect()
}

/// Charges one agent, and saves it with its accounts. If `alive` is set, this also renews its
/// lease.
pub fn charge(
    cx: &Context,
    agent: &mut Agent,
    reading: Option<&Reading>,
    tool_calls: u64,
    alive: bool,
) -> Result<()> {
    if let Some(mission) = agent.mission {
        let mut accounts = cx.tx.account_chain(mission, agent.task())?;
        if let Some((reading, meter)) = reading.zip(agent.meter.as_ref())
            && !meter.is_ahead_of(reading)
            && meter.cursor != reading.cursor
        {
            usage_limit::follow(cx, &mut accounts, reading)?;
        }
        for charge in compute_charges(cx, &mut accounts, agent, reading, tool_calls)? {
            cx.tx.save_charge(mission, &charge, cx.now)?;
        }
        if alive {
            accounts.heartbeat(&agent.id, cx.now);
            accounts.mission.hooks |= accounts.mission.director == agent.id;
        }
        cx.tx.save_accounts(&accounts)?;
    }
    if let Some(meter) = &agent.meter {
        reading::note_position(cx, &agent.id, meter, MeterOf::Mission);
    }
    cx.tx.save_agent(agent)
}

/// Charges every agent in `readings`. A child whose last turn was interrupted or failed loses its
/// task, and no attempt is spent.
pub fn charge_readings(cx: &Context, readings: &Readings) -> Result<()> {
    for (id, reading) in &readings.0 {
        let mut agent = cx.tx.agent(id)?;
        let is_latest = agent
            .meter
            .as_ref()
            .is_some_and(|meter| !meter.is_ahead_of(reading));
        let died = reading.died && is_latest && agent.hook_state.running && *id != cx.caller.id;
        agent.hook_state.running &= !died;
        charge(cx, &mut agent, Some(reading), 0, false)?;
        if died
            && let Some(mut task) = agent.task().map(|id| cx.tx.task(id)).transpose()?
            && task.holder() == Some(id)
        {
            lifecycle::advance_unasked(
                cx,
                &mut task,
                Action::Revoke("Its agent was interrupted or failed.".into()),
            )?;
            let spawn = json!(views::needed_spawn(cx, &task)?);
            let advice = match reading.usage_limit {
                Some(_) => "hit the usage limit. Once that resets,",
                None => "ended with no result. To try again,",
            };
            notify_parent(
                cx,
                &agent,
                format!("{}'s agent {advice} spawn {spawn}.", task.id),
            )?;
        }
    }
    Ok(())
}

/// Leaves a notice that the child's parent is given at its next hook.
pub fn notify_parent(cx: &Context, child: &Agent, notice: String) -> Result<()> {
    let Some(parent) = child.seen.parent.clone() else {
        return Ok(());
    };
    let mut parent = cx.tx.agent(&crate::domain::AgentId::Thread(parent))?;
    parent.hook_state.notices.push(notice);
    cx.tx.save_agent(&parent)
}

/// The thread's meter in its mission, or else that of its session. None if nothing reads its transcript.
pub fn meter_of(cx: &Context, me: &Agent) -> Result<Option<Meter>> {
    if me.meter.is_some() || !cx.settings.watches_sessions() {
        return Ok(me.meter.clone());
    }
    Ok(cx.tx.session_thread(&me.id)?.map(|thread| thread.meter))
}
