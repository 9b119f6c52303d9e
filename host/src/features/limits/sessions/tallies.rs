//! Charges every thread's responses to its session and to the day.

use std::path::PathBuf;

use crate::domain::{
    Cursor, HookEvent, HookKind, Meter, Period, Quota, Response, Result, SessionThread, Spending,
    StartReason, Tally, ThreadId, TokenName,
};
use crate::engine::{Abort, Context};
use crate::features::limits::reading::{self, MeterOf};
use crate::os::clock;
use crate::protocol::queries::{FindOrigin, MeasureTranscript, Readings};

/// The accounts that a session's limits are judged by.
pub struct Tallies {
    pub session: Tally,
    pub day: Tally,
    pub quota: Quota,
}

/// What the transcripts hold that the ledger does not.
#[derive(Default)]
pub struct News {
    /// The threads that were read. A new one is not in the ledger yet.
    threads: Vec<SessionThread>,
    readings: Readings,
    pub needs_saving: bool,
}

/// The id of today's tally. On a team's server each token has its own.
pub fn today(cx: &Context, token: Option<&TokenName>) -> String {
    let (date, _) = clock::local_day(cx.now);
    token.map_or(date.clone(), |token| format!("{date}@{token}"))
}

impl Tallies {
    pub fn load(cx: &Context, session: &ThreadId) -> Result<Self> {
        let token = cx.request.token_name();
        let load = |period, id| -> Result<Tally> {
            let mut tally = cx.tx.tally(period, id)?;
            tally.account.limit = cx.settings.session_limits.of(period);
            tally.scope = cx.request.scope.clone();
            tally.updated_at = cx.now;
            Ok(tally)
        };
        Ok(Self {
            session: load(Period::Session, session.to_string())?,
            day: load(Period::Day, today(cx, token))?,
            quota: cx.tx.quota(token)?,
        })
    }

    /// Adds the news in memory, and returns the threads with their meters moved past it.
    pub fn add(
        &mut self,
        cx: &Context,
        event: &HookEvent,
        news: &News,
    ) -> Result<Vec<SessionThread>> {
        if let HookKind::AfterSpawn(request) = &event.kind {
            self.session.count_spawn(request.fingerprint);
            self.day.count_spawn(request.fingerprint);
        }
        let mut threads = Vec::new();
        for read in &news.threads {
            // Another hook may have moved the meter on since the transcript was read.
            let mut thread = cx
                .tx
                .session_thread(&read.id)?
                .unwrap_or_else(|| read.clone());
            thread.meter.move_to(read.meter.transcript.clone());
            if let Some(reading) = news.readings.of(&thread.id) {
                self.quota.merge(&reading.quota);
                for response in thread.meter.advance(reading) {
                    self.charge(cx, &response);
                }
            }
            threads.push(thread);
        }
        Ok(threads)
    }

    fn charge(&mut self, cx: &Context, response: &Response) {
        let mut spent = Spending::default();
        spent.add(response);
        let model = response
            .model
            .as_ref()
            .or(cx.caller.thread_info.model.as_ref());
        let price = model.and_then(|model| cx.settings.session_limits.prices.get(model));
        spent.cost_micro_usd = price.map(|price| price.micro_usd(spent));

        self.session.account.recharge(Spending::default(), spent);
        // A resumed session can bring responses from earlier days.
        if response.at.is_none_or(|at| clock::local_day(at).1 > cx.now) {
            self.day.account.recharge(Spending::default(), spent);
        }
    }

    pub fn save(&self, cx: &Context) -> Result<()> {
        cx.tx.save_tally(&self.session)?;
        cx.tx.save_tally(&self.day)?;
        if self.quota.is_empty() {
            return Ok(());
        }
        cx.tx
            .save_quota(cx.request.token_name(), &self.quota, cx.now)
    }
}

/// Reads the caller's transcript. When a root thread pauses or ends, it reads all of the session's, since an interrupted
/// child has no last hook.
pub fn read_news(cx: &Context, event: &HookEvent) -> Result<News, Abort> {
    let reads_all = event.is_root()
        && matches!(
            event.kind,
            HookKind::AfterWait | HookKind::Stop { .. } | HookKind::SessionEnd
        );
    let mut threads = if reads_all {
        cx.tx.session_threads(&event.session)?
    } else {
        vec![]
    };
    threads.retain(|thread| thread.id != cx.caller.id);

    let known = cx.tx.session_thread(&cx.caller.id)?;
    let is_new = known.is_none() && event.transcript.is_some();
    if let Some(transcript) = event.transcript.clone() {
        let mut own = match known {
            Some(known) => known,
            None => new_thread(cx, event, transcript.clone())?,
        };
        own.meter.move_to(transcript);
        threads.push(own);
    }

    let meters: Vec<_> = threads
        .iter()
        .map(|thread| (thread.id.clone(), thread.meter.clone()))
        .collect();
    let readings = reading::read(cx, meters, MeterOf::Session)?;
    let has_moved = |thread: &SessionThread| {
        readings
            .of(&thread.id)
            .is_some_and(|reading| reading.cursor != thread.meter.cursor)
    };
    let needs_saving =
        is_new || matches!(event.kind, HookKind::AfterSpawn(_)) || threads.iter().any(has_moved);
    Ok(News {
        threads,
        readings,
        needs_saving,
    })
}

/// A fork's transcript opens with a copy of another thread's, which that thread has paid for.
fn new_thread(
    cx: &Context,
    event: &HookEvent,
    transcript: PathBuf,
) -> Result<SessionThread, Abort> {
    let origin = if event.is_root() {
        None
    } else {
        cx.need(FindOrigin {
            transcript: transcript.clone(),
        })?
    };
    let meter = if matches!(event.kind, HookKind::SessionStart(StartReason::New)) {
        cx.need(MeasureTranscript { transcript })?
    } else {
        let is_a_fork = origin.as_ref().is_some_and(|origin| origin.forked);
        let first_turn = if is_a_fork { event.turn.clone() } else { None };
        Meter {
            transcript,
            cursor: Cursor {
                first_turn,
                ..Cursor::default()
            },
            responses: 0,
        }
    };
    Ok(SessionThread {
        id: cx.caller.id.clone(),
        session: event.session.clone(),
        parent: origin
            .as_ref()
            .map(|origin| cx.request.own_thread(origin.parent_thread_id.clone())),
        path: origin.and_then(|origin| origin.agent_path),
        meter,
    })
}
