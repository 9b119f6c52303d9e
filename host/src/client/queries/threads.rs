//! Answers the queries about a host's threads, from their transcripts and their records.

use crate::client::machine::Machine;
use crate::client::thread_record::ThreadRecord;
use crate::domain::Result;
use crate::hosts;
use crate::protocol::queries::{Join, Joined, ReadTranscripts, Readings};

pub fn join(query: &Join, machine: &Machine) -> Result<Joined> {
    // This is written before the ledger commits. A mission too many only costs the hooks a look at the ledger, but a missing one
    // switches them off.
    let (record, ()) = ThreadRecord::update(&machine.environment.home, &query.session, |record| {
        record.mission = Some(machine.scope.clone())
    })?;
    let host = hosts::of(query.host);
    let seen = record
        .own_call
        .filter(|_| query.hooked)
        .and_then(|call| call.transcript);
    let meter = query
        .meter
        .as_ref()
        .filter(|meter| seen.as_ref().is_none_or(|path| *path == meter.transcript));
    let reading = meter
        .and_then(|meter| host.read_usage(meter).ok())
        .filter(|reading| !reading.is_full());
    Ok(
        match (
            reading,
            seen.or(meter.map(|meter| meter.transcript.clone())),
        ) {
            (Some(reading), _) => Joined::Since(reading),
            (None, Some(path)) => Joined::From(host.meter_from_now(&path)),
            (None, None) => Joined::Unmetered,
        },
    )
}

pub fn read_transcripts(query: &ReadTranscripts) -> Readings {
    let readings = query.meters.iter().filter_map(|(agent, meter)| {
        let reading = hosts::of(meter.host)
            .read_usage(meter)
            .inspect_err(|cause| tracing::debug!("{agent} was not metered: {cause}"));
        Some((agent.clone(), reading.ok()?))
    });
    Readings(readings.collect())
}
