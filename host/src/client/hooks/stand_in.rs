//! Writes down the usage of a thread that keeps no transcript, in its host's own format. It is then metered like any other.

use std::borrow::Cow;
use std::io::Write;

use serde_json::Value;

use super::invocation::Invocation;
use crate::config::Home;
use crate::domain::{Error, Result, ThreadId};
use crate::hosts::Host;
use crate::os::files;

pub fn append(
    host: &dyn Host,
    home: &Home,
    (thread, [header, response]): (ThreadId, [Value; 2]),
) -> Result<()> {
    let path = host.stand_in_transcript(home, &thread);
    let mut file = files::open_to_append(&path)?;
    let mut write = || {
        file.lock()?;
        let is_new = file.metadata()?.len() == 0;
        // With two installs every hook runs twice.
        let id = response["payload"]["response_id"]
            .as_str()
            .unwrap_or_default();
        if !id.is_empty()
            && std::fs::read_to_string(&path)?
                .lines()
                .next_back()
                .is_some_and(|last| last.contains(&format!("\"{id}\"")))
        {
            return Ok(());
        }
        file.write_all(
            if is_new {
                format!("{header}\n{response}\n")
            } else {
                format!("{response}\n")
            }
            .as_bytes(),
        )
    };
    write().map_err(|cause| Error::storage(&path, cause))
}

/// The hook with that file as its transcript, if it has no other.
pub fn applied<'a>(home: &Home, hook: &'a Invocation) -> Cow<'a, Invocation> {
    let mut hook = Cow::Borrowed(hook);
    if hook.event.transcript.is_none() {
        let path = hook.host().stand_in_transcript(home, &hook.event.thread);
        hook.to_mut().event.transcript = path.exists().then_some(path);
    }
    hook
}
