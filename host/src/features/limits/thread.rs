//! The thread behind a hook event, loaded once for every feature.

use super::metering::{self, Accounts};
use super::tallies::Tallies;
use super::uncounted;
use crate::domain::{
    Agent, Cursor, HookEvent, HookKind, Meter, MissionState, Reading, Result, StartReason,
    ThreadInfo, ToolAction,
};
use crate::engine::{Abort, Context};
use crate::protocol::HookCall;
use crate::protocol::queries::{FindOrigin, MeasureTranscript, Readings};

/// The thread as it is now: what the ledger lacks has been added in memory.
pub struct Thread {
    /// Its `meter` is None if nothing is metered.
    pub me: Agent,
    pub accounts: Accounts,
    /// Its meter as the ledger has it, for a team's client to read ahead from.
    pub stored_meter: Option<Meter>,
    readings: Readings,
    /// Where its meter starts and where it came from, if the ledger does not know that yet.
    introduction: Option<(Meter, ThreadInfo)>,
    /// Whether [`Self::save`] has anything to store that is worth a write.
    pub has_news: bool,
}

impl Thread {
    pub fn load(cx: &Context, hook: &HookCall, in_mission: bool) -> Result<Self, Abort> {
        let event = &hook.event;
        let (mut me, meter_elsewhere) = cx.tx.thread(&cx.caller.id, &event.session)?;
        me.seen.update(cx.caller.thread_info.clone());
        let watches = cx.settings.watches_sessions() || hook.turn.is_some();
        let mut thread = Self {
            has_news: !hook.uncounted.is_empty(),
            ..Self::of(cx, me, watches)?
        };
        if !watches && !in_mission && thread.me.mission.is_none() {
            thread.me.meter = None;
            return Ok(thread);
        }
        thread.stored_meter = thread.me.meter.clone();
        thread.introduce(cx, event, meter_elsewhere)?;
        let is_before_request = matches!(event.kind, HookKind::BeforeRequest);
        if is_before_request
            && !cx.settings.limits_sessions()
            && hook.turn.is_none()
            && !thread.may_be_stopped()
        {
            return Ok(thread);
        }

        let others = others_to_read(cx, hook, &thread.me)?;
        let readings = metering::read_transcripts(cx, others.iter().chain([&thread.me]))?;
        // Before a request there is seldom more than a tool's output, which the next hook can read again.
        let is_news = |agent: &Agent| {
            readings.of(&agent.id).is_some_and(|it| {
                metering::is_news(agent, it) && !(is_before_request && it.responses.is_empty())
            })
        };
        thread.has_news |= others.iter().chain([&thread.me]).any(is_news)
            || matches!(event.kind, HookKind::AfterSpawn(_));

        let mut late = uncounted::by_agent(cx, &hook.uncounted)?;
        let mut late_calls = |agent: &Agent| {
            late.extract_if(.., |(it, _)| it.id == agent.id)
                .map(|(_, calls)| calls)
                .sum()
        };
        let (own_calls, own_reading) = (late_calls(&thread.me), readings.of(&thread.me.id));
        thread
            .accounts
            .add(cx, &mut thread.me, own_reading, own_calls)?;
        let others = Vec::from_iter(others.into_iter().map(|agent| (late_calls(&agent), agent)));
        for (calls, mut agent) in others
            .into_iter()
            .chain(late.into_iter().map(|(agent, calls)| (calls, agent)))
        {
            let reading = readings
                .of(&agent.id)
                .filter(|it| metering::is_news(&agent, it));
            if reading.is_some() || calls > 0 {
                thread.accounts.add_other(cx, &mut agent, reading, calls)?;
            }
        }
        if let Some((tallies, report)) = thread.accounts.tallies.as_mut().zip(hook.halting.as_ref())
        {
            tallies.quota.refresh(&report.quota);
        }
        Ok(Self { readings, ..thread })
    }

    /// The caller, in a transaction that has already stored all that was read.
    pub fn as_stored(cx: &Context) -> Result<Self> {
        Self::of(cx, cx.me()?, false)
    }

    fn of(cx: &Context, me: Agent, needs_tallies: bool) -> Result<Self> {
        Ok(Self {
            accounts: Accounts::of(cx, &me, needs_tallies)?,
            me,
            stored_meter: None,
            readings: Readings::default(),
            introduction: None,
            has_news: false,
        })
    }

    /// Whether a limit or a pause in its mission covers it.
    pub fn is_limited(&self) -> bool {
        self.accounts
            .chain
            .as_ref()
            .is_some_and(|chain| chain.has_a_limit() || chain.mission.state == MissionState::Paused)
    }

    pub fn may_be_stopped(&self) -> bool {
        let has_a_limit =
            |it: &Tallies| it.periods.iter().any(|tally| !tally.limit().is_unlimited());
        self.is_limited()
            || self.accounts.tallies.as_ref().is_some_and(has_a_limit)
            || self.me.hook_state.refused_for.is_some()
    }

    pub fn own_reading(&self) -> Option<&Reading> {
        self.readings.of(&self.me.id)
    }

    /// Points the meter at the event's transcript. At a thread's first event, that also tells who spawned it.
    fn introduce(
        &mut self,
        cx: &Context,
        event: &HookEvent,
        meter_elsewhere: Option<Meter>,
    ) -> Result<(), Abort> {
        let Some(transcript) = event.transcript.clone() else {
            return Ok(());
        };
        if meter_elsewhere.is_none()
            && self
                .me
                .meter
                .as_ref()
                .is_some_and(|it| it.transcript == transcript)
        {
            return Ok(());
        }
        let origin = if event.is_root() {
            None
        } else {
            cx.need(FindOrigin {
                host: event.host,
                transcript: transcript.clone(),
            })?
        };
        // A resumed session counts from its start, but no mission pays for that.
        let counts_its_past = cx.settings.watches_sessions()
            && self.me.mission.is_none()
            && !matches!(event.kind, HookKind::SessionStart(StartReason::New));
        let mut meter = match meter_elsewhere.or(self.me.meter.take()) {
            Some(meter) => meter,
            None if event.is_root() && !counts_its_past => cx.need(MeasureTranscript {
                host: event.host,
                transcript: transcript.clone(),
            })?,
            None => {
                // A fork's transcript opens with a copy of another thread's, which that thread has paid for.
                let first_turn = origin
                    .as_ref()
                    .filter(|it| it.forked)
                    .and(event.turn.clone());
                Meter {
                    host: event.host,
                    transcript: transcript.clone(),
                    cursor: Cursor {
                        first_turn,
                        ..Cursor::default()
                    },
                    responses: 0,
                }
            }
        };
        meter.move_to(transcript);
        let seen = origin.map(|origin| ThreadInfo {
            parent: Some(cx.request.own_thread(origin.parent_thread_id)),
            path: origin.agent_path,
            ..ThreadInfo::default()
        });
        let seen = seen.unwrap_or_default();
        self.me.meter = Some(meter.clone());
        self.me.seen.update(seen.clone());
        self.introduction = Some((meter, seen));
        self.has_news = true;
        Ok(())
    }

    /// Stores what `load` added in memory. A tool call that is about to be counted leaves out the thread's own reading, and
    /// charges both at once.
    pub fn save(&self, cx: &Context, event: &HookEvent, with_own_reading: bool) -> Result<()> {
        if let Some((start, seen)) = self.introduction.clone() {
            let mut me = cx.me()?;
            me.seen.update(seen);
            // Another hook may have moved the meter on since.
            let meter = me.meter.get_or_insert(start.clone());
            meter.move_to(start.transcript.clone());
            if start.cursor.place() > meter.cursor.place() {
                *meter = start;
            }
            cx.tx.save_agent(&me)?;
        }
        if let HookKind::AfterSpawn(request) = &event.kind
            && self.has_news
        {
            let mut tallies = Tallies::load(cx, &event.session)?;
            tallies.count_spawn(request.fingerprint);
            tallies.save(cx)?;
        }
        metering::charge_readings(
            cx,
            self.readings
                .0
                .iter()
                .filter(|(id, _)| with_own_reading || *id != self.me.id),
        )
    }
}

/// A child that is interrupted has no last hook. So whenever a thread turns to its children, or comes to a rest, theirs are read too.
fn others_to_read(cx: &Context, hook: &HookCall, me: &Agent) -> Result<Vec<Agent>> {
    let event = &hook.event;
    let is_at_rest = matches!(
        event.kind,
        HookKind::AfterWait | HookKind::Stop { .. } | HookKind::SessionEnd
    );
    // Then the children's own hooks cannot charge them either. On a team's server, calls are kept aside for an outage instead.
    let may_be_unwritable = !hook.uncounted.is_empty() && cx.request.token.is_none();
    let turns_to_children = match &event.kind {
        HookKind::BeforeTool(tool) => {
            tool.action.delegates() || tool.action == ToolAction::Wait || may_be_unwritable
        }
        HookKind::RootPrompt | HookKind::SessionStart(StartReason::Resume) => true,
        _ => false,
    };
    let mut others = Vec::new();
    if let Some(mission) = me.mission.filter(|_| is_at_rest || turns_to_children) {
        others = cx.tx.running_agents(mission)?;
    }
    if is_at_rest && event.is_root() && cx.settings.watches_sessions() {
        let mut rest = cx.tx.session_threads(&event.session)?;
        rest.retain(|agent| others.iter().all(|it| it.id != agent.id));
        others.extend(rest);
    }
    others.retain(|agent| agent.id != me.id);
    Ok(others)
}
