//! Carries out each [`ClientEffect`] on this machine.

use super::machine::Machine;
use super::snapshots::Leased;
use super::thread_record::ThreadRecord;
use crate::domain::{Code, Result};
use crate::os::{lock, process};
use crate::protocol::ClientEffect;

pub fn apply(effect: &ClientEffect, machine: &Machine) -> Result<()> {
    let home = &machine.environment.home;
    // HCX_SCOPE overrides any binding.
    let is_scope_set = machine.environment.scope.is_some();
    match effect {
        ClientEffect::PinScope {} if is_scope_set => {}
        ClientEffect::PinScope {} => {
            if let Err(error) = machine.project.bind(home, &machine.scope) {
                tracing::debug!("the scope was not pinned: {error}");
            }
        }
        ClientEffect::Rebind { .. } if is_scope_set => {
            return Code::InvalidState.refuse(
                "HCX_SCOPE is set, and overrides any binding.",
                "The user can unset it.",
            );
        }
        ClientEffect::Rebind { scope } => machine.project.rebind(home, scope.as_ref())?,
        ClientEffect::Join { session } => {
            _ = ThreadRecord::update(home, session, |record| {
                record.mission = Some(machine.scope.clone())
            })?
        }
        ClientEffect::ListenForMail { thread } => {
            _ = ThreadRecord::update(home, thread, |record| record.on_bus = true)?
        }
        // A failure only means that a memory is shown again.
        ClientEffect::NoteShown { thread, citations } => {
            _ = ThreadRecord::update(home, thread, |record| record.shown.extend(citations))
        }
        // A failure only keeps ignored files in view for a day longer.
        ClientEffect::EndLease { series } => _ = Leased::of(home, &machine.scope, series).end(),
        // A failure only leaves it on the disk.
        ClientEffect::RemoveCopy { copy } => {
            _ = machine
                .require_own(copy)
                .and_then(|()| super::copies::remove(home, &copy.root))
        }
        ClientEffect::Terminate { process, turn_of } => {
            process::terminate(process);
            // The worker's supervisor holds this lock for as long as its Codex runs.
            if let Some(name) = turn_of {
                _ = lock::acquire(&home.worker_file(name, "lock"), process::GRACE * 2);
            }
        }
    }
    Ok(())
}
