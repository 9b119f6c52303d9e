//! Charges what threads really spend, and notices those that ended without a word.

use serde_json::json;

use crate::domain::{
    AccountChain, Action, Agent, Charge, Mission, MissionId, Reading, Result, Spending,
};
use crate::engine::{Abort, Context};
use crate::protocol::queries::{ReadTranscripts, Readings};

const UNKNOWN_MODEL: &str = "unknown";

impl Context<'_> {
    pub fn read_transcripts<'a>(
        &self,
        agents: impl IntoIterator<Item = &'a Agent>,
    ) -> Result<Readings, Abort> {
        let token = self.caller.id.token();
        // Another token's transcripts are on another machine, and its spending is not the caller's to report.
        let own = agents.into_iter().filter(|agent| agent.id.token() == token);
        let meters: Vec<_> = own
            .filter_map(|agent| Some((agent.id.clone(), agent.meter.clone()?)))
            .collect();
        if meters.is_empty() {
            return Ok(Readings::default());
        }
        let mut readings = self.need(ReadTranscripts { meters })?;
        readings.0.retain(|(id, _)| id.token() == token);
        Ok(readings)
    }

    /// The transcripts of the caller and of every child that is in the middle of a turn.
    pub fn read_running(&self, mission: MissionId) -> Result<Readings, Abort> {
        let mut agents = self.tx.running_agents(mission)?;
        agents.retain(|agent| agent.id != self.caller.id);
        agents.push(self.me()?);
        self.read_transcripts(&agents)
    }

    /// Changes what `agent` has spent on `model`, in `accounts`. The row that it returns is for the caller to save.
    pub fn recharge(
        &self,
        accounts: &mut AccountChain,
        agent: &Agent,
        model: &str,
        change: impl FnOnce(Spending) -> Spending,
    ) -> Result<Charge> {
        let task = accounts.task().map(|task| task.id);
        let before = self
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

    /// Adds what is new in `reading`, and `tool_calls`, to `accounts` and `agent` in memory.
    pub fn compute_charges(
        &self,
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
            self.recharge(accounts, agent, &model, |mut spent| {
                responses.iter().for_each(|response| spent.add(response));
                if model == current {
                    spent.tool_calls += tool_calls;
                }
                spent.cost_micro_usd = self
                    .settings
                    .prices
                    .get(&model)
                    .map(|price| price.micro_usd(spent));
                spent
            })
        });
        charges.collect()
    }

    /// Charges and saves one agent. With `alive`, this is also its heartbeat.
    pub fn charge(
        &self,
        agent: &mut Agent,
        reading: Option<&Reading>,
        tool_calls: u64,
        alive: bool,
    ) -> Result<()> {
        if let Some(mission) = agent.mission {
            let mut accounts = self.tx.account_chain(mission, agent.task())?;
            for charge in self.compute_charges(&mut accounts, agent, reading, tool_calls)? {
                self.tx.save_charge(mission, &charge, self.now)?;
            }
            if alive {
                accounts.heartbeat(&agent.id, self.now);
                accounts.mission.hooks |= accounts.mission.director == agent.id;
            }
            self.tx.save_accounts(&accounts)?;
        }
        self.tx.save_agent(agent)
    }

    /// Charges everyone in `readings`. A child whose last turn was cut short gives up its task, for free.
    pub fn charge_readings(&self, readings: &Readings) -> Result<()> {
        for (id, reading) in &readings.0 {
            let mut agent = self.tx.agent(id)?;
            let is_latest = agent
                .meter
                .as_ref()
                .is_some_and(|meter| !meter.is_ahead_of(reading));
            let died =
                reading.died && is_latest && agent.hook_state.running && *id != self.caller.id;
            agent.hook_state.running &= !died;
            self.charge(&mut agent, Some(reading), 0, false)?;
            if died
                && let Some(mut task) = agent.task().map(|id| self.tx.task(id)).transpose()?
                && task.holder() == Some(id)
            {
                self.advance_unasked(
                    &mut task,
                    Action::Revoke("Its agent was interrupted or failed.".into()),
                )?;
                let spawn = json!(self.needed_spawn(&task)?);
                self.notify_parent(
                    &agent,
                    format!(
                        "{}'s agent ended with no result. To try again, spawn {spawn}.",
                        task.id
                    ),
                )?;
            }
        }
        Ok(())
    }

    pub fn notify_parent(&self, child: &Agent, notice: String) -> Result<()> {
        let Some(parent) = child.seen.parent.clone() else {
            return Ok(());
        };
        let mut parent = self.tx.agent(&crate::domain::AgentId::Thread(parent))?;
        parent.hook_state.notices.push(notice);
        self.tx.save_agent(&parent)
    }
}
