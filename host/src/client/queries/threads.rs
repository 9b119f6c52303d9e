//! Answers the queries about Codex's threads, from their transcripts and their sessions' markers.

use crate::client::machine::Machine;
use crate::codex::transcript;
use crate::domain::{Meter, Result};
use crate::protocol::queries::{Join, ReadTranscripts, Readings};

pub fn join(query: &Join, machine: &Machine) -> Result<Option<Meter>> {
    let home = &machine.environment.home;
    // The marker is written before the ledger commits. A marker too many only costs the hooks a
    // look at the ledger, but a missing one switches them off.
    home.set_mission_marker(&query.session, &machine.scope)?;
    if !query.hooked {
        return Ok(None);
    }
    let path = home
        .hook_marker(&query.session)
        .and_then(|marker| marker.transcript);
    Ok(path.map(|path| transcript::meter_from_now(&path)))
}

pub fn read_transcripts(query: &ReadTranscripts) -> Readings {
    let readings = query.meters.iter().filter_map(|(agent, meter)| {
        let reading = transcript::read(meter)
            .inspect_err(|cause| tracing::debug!("{agent} was not metered: {cause}"));
        Some((agent.clone(), reading.ok()?))
    });
    Readings(readings.collect())
}
