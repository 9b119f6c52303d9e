//! Charges each response once to every account that pays for it, and notices the threads that ended with no Stop hook.

use serde_json::json;

use super::tallies::Tallies;
use super::usage_limit;
use crate::domain::{
    AccountChain, Action, Agent, AgentId, Charge, Mission, Reading, Result, Spending,
};
use crate::engine::{Abort, Context};
use crate::features::tasks::{lifecycle, views};
use crate::protocol::Body;
use crate::protocol::queries::{ReadTranscripts, Readings};

const UNKNOWN_MODEL: &str = "unknown";

/// Everything that pays for one agent. Changes to it are in memory until [`charge`] saves them.
pub struct Accounts {
    /// Its task, those above that, and its mission.
    pub chain: Option<AccountChain>,
    /// Its session and the day. They are loaded only where they are needed.
    pub tallies: Option<Tallies>,
}

impl Accounts {
    pub fn of(cx: &Context, agent: &Agent, needs_tallies: bool) -> Result<Self> {
        let chain = agent
            .mission
            .map(|mission| cx.tx.account_chain(mission, agent.task()));
        let tallies = agent
            .session()
            .filter(|_| needs_tallies)
            .map(|session| Tallies::load(cx, session));
        Ok(Self {
            chain: chain.transpose()?,
            tallies: tallies.transpose()?,
        })
    }

    /// Moves the agent's meter past `reading`, and adds the new responses and `tool_calls` to the accounts.
    pub fn add(
        &mut self,
        cx: &Context,
        agent: &mut Agent,
        reading: Option<&Reading>,
        tool_calls: u64,
    ) -> Result<Vec<Charge>> {
        let current = agent.seen.model.clone().unwrap_or(UNKNOWN_MODEL.into());
        let keeps_only_the_present = self.chain.is_none() && !agent.is_sub_agent();
        let mut by_model = std::mem::take(&mut agent.unclaimed);
        if let (Some(meter), Some(reading)) = (&mut agent.meter, reading) {
            for response in meter.advance(reading) {
                let model = response.model.as_ref().unwrap_or(&current);
                self.tallies
                    .iter_mut()
                    .for_each(|tallies| tallies.charge(cx, model, response));
                if keeps_only_the_present {
                    by_model.clear();
                }
                by_model
                    .entry(model.clone())
                    .or_default()
                    .add(cx.settings.prices.spending(model, response));
            }
            if keeps_only_the_present && !meter.cursor.is_recorded {
                by_model.clear();
            }
            self.tallies
                .iter_mut()
                .for_each(|tallies| tallies.quota.merge(&reading.quota));
            // No hook event names the effort.
            agent.seen.effort = meter.cursor.effort.clone().or(agent.seen.effort.take());
        }
        let Some(chain) = &mut self.chain else {
            agent.unclaimed = by_model;
            return Ok(vec![]);
        };
        if tool_calls > 0 {
            by_model.entry(current).or_default().tool_calls += tool_calls;
        }
        let charges = by_model.into_iter().map(|(model, more)| {
            recharge(cx, chain, agent, &model, |mut spent| {
                spent.add(more);
                spent
            })
        });
        charges.collect()
    }

    /// Adds what another agent has used to those of these accounts that pay for it too.
    pub fn add_other(
        &mut self,
        cx: &Context,
        agent: &mut Agent,
        reading: Option<&Reading>,
        tool_calls: u64,
    ) -> Result<()> {
        let tallies = self.tallies.take_if(|it| it.is_of(agent.session()));
        let mut theirs = Self {
            tallies,
            ..Self::of(cx, agent, false)?
        };
        let charges = theirs.add(cx, agent, reading, tool_calls)?;
        self.tallies = self.tallies.take().or(theirs.tallies);
        if let (Some(own), Some(theirs)) = (&mut self.chain, theirs.chain)
            && own.mission.id == theirs.mission.id
        {
            let shared = own
                .tasks
                .iter_mut()
                .filter(|task| theirs.tasks.iter().any(|it| it.id == task.id));
            for account in shared
                .map(|task| &mut task.account)
                .chain([&mut own.mission.account])
            {
                charges
                    .iter()
                    .for_each(|charge| account.recharge(charge.before, charge.spent));
            }
        }
        Ok(())
    }
}

/// What the agents' transcripts hold beyond their meters, with as few requests as can be.
pub fn read_transcripts<'a>(
    cx: &Context,
    agents: impl IntoIterator<Item = &'a Agent>,
) -> Result<Readings, Abort> {
    let token = cx.caller.id.token();
    // Another token's transcripts are on another machine, and its spending is not the caller's to report.
    let own = agents.into_iter().filter(|agent| agent.id.token() == token);
    let meters =
        Vec::from_iter(own.filter_map(|agent| Some((agent.id.clone(), agent.meter.clone()?))));
    let read_ahead = match &cx.request.body {
        Body::Hook(hook) => hook.read_ahead.as_ref(),
        Body::Tool { .. } => None,
    };
    let mut readings = match (&meters[..], read_ahead) {
        ([], _) => Readings::default(),
        ([(id, meter)], Some((start, reading)))
            if *id == cx.caller.id && *start == meter.position() =>
        {
            Readings(vec![(id.clone(), reading.clone())])
        }
        _ => cx.need(ReadTranscripts { meters })?,
    };
    readings.0.retain(|(id, _)| id.token() == token);
    Ok(readings)
}

pub fn is_news(agent: &Agent, reading: &Reading) -> bool {
    agent
        .meter
        .as_ref()
        .is_some_and(|meter| meter.is_behind(reading))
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

/// Charges one agent, and saves it with its accounts. If `alive` is set, this also renews its lease.
pub fn charge(
    cx: &Context,
    agent: &mut Agent,
    reading: Option<&Reading>,
    tool_calls: u64,
    alive: bool,
) -> Result<()> {
    let reading = reading.filter(|reading| is_news(agent, reading));
    let has_usage = reading.is_some_and(|it| !it.responses.is_empty() || !it.quota.is_empty());
    let mut accounts = Accounts::of(cx, agent, has_usage)?;
    if let (Some(chain), Some(reading)) = (&mut accounts.chain, reading) {
        usage_limit::follow(cx, chain, reading)?;
    }
    let charges = accounts.add(cx, agent, reading, tool_calls)?;
    if let Some(chain) = &mut accounts.chain {
        for charge in &charges {
            cx.tx.save_charge(chain.mission.id, charge, cx.now)?;
        }
        if alive {
            chain.heartbeat(&agent.id, cx.now);
            chain.mission.hooks |= chain.mission.director == agent.id;
        }
        cx.tx.save_accounts(chain)?;
    }
    if let Some(tallies) = &accounts.tallies {
        tallies.save(cx)?;
    }
    cx.tx.save_agent(agent)
}

/// Charges every agent in `readings`. A child whose last turn was interrupted or failed loses its
/// task, and no attempt is spent.
pub fn charge_readings<'a>(
    cx: &Context,
    readings: impl IntoIterator<Item = &'a (AgentId, Reading)>,
) -> Result<()> {
    for (id, reading) in readings {
        let mut agent = if *id == cx.caller.id {
            cx.me()?
        } else {
            cx.tx.agent(id)?
        };
        if !is_news(&agent, reading) {
            continue;
        }
        let died = reading.died && agent.hook_state.running && *id != cx.caller.id;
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
    let mut parent = cx.tx.agent(&AgentId::Thread(parent))?;
    parent.hook_state.notices.push(notice);
    cx.tx.save_agent(&parent)
}
