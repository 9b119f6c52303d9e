//! Gets what threads' transcripts hold beyond their meters, with as few requests as it can.

use crate::domain::{AgentId, Meter};
use crate::engine::{Abort, Context};
use crate::protocol::Body;
use crate::protocol::queries::{ReadTranscripts, Readings};

/// A thread has one meter for its mission and another for its session.
#[derive(Clone, Copy, PartialEq)]
pub enum MeterOf {
    Mission,
    Session,
}

pub fn read(cx: &Context, meters: Vec<(AgentId, Meter)>, of: MeterOf) -> Result<Readings, Abort> {
    for (id, meter) in &meters {
        note_position(cx, id, meter, of);
    }
    match &meters[..] {
        [] => return Ok(Readings::default()),
        [(id, meter)] if let Some(readings) = read_ahead(cx, id, meter) => return Ok(readings),
        _ => {}
    }
    cx.need(ReadTranscripts {
        meters,
        of_session: of == MeterOf::Session,
    })
}

/// The reading that came with the hook, if the client began it exactly where the meter stands.
fn read_ahead(cx: &Context, id: &AgentId, meter: &Meter) -> Option<Readings> {
    let Body::Hook(hook) = &cx.request.body else {
        return None;
    };
    if hook.read_ahead.is_empty() || *id != cx.caller.id {
        return None;
    }
    let position = meter.position();
    let (_, reading) = hook
        .read_ahead
        .iter()
        .find(|(start, _)| *start == position)?;
    Some(Readings(vec![(id.clone(), reading.clone())]))
}

/// If the meter is the caller's own, its client is told where it now stands, so that the next hook can read ahead.
pub fn note_position(cx: &Context, id: &AgentId, meter: &Meter, of: MeterOf) {
    if *id == cx.caller.id {
        let mut meters = cx.pending.meters.borrow_mut();
        match of {
            MeterOf::Mission => meters.of_mission = Some(meter.clone()),
            MeterOf::Session => meters.of_session = Some(meter.clone()),
        }
    }
}
