//! What one hook writes down for later, since Claude Code will not say it again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::{Environment, Home};
use crate::domain::{Caller, Digest, Result, ThreadId};
use crate::hosts::CallOrigin;
use crate::os::files;

/// A child's report wakes its parent with a new prompt id. To the person that is still one turn, so it goes by their own prompt's id.
fn turn_file(home: &Home, session: &ThreadId) -> PathBuf {
    home.thread_record(session).with_extension("turn")
}

pub fn turn(session: &ThreadId) -> Option<String> {
    std::fs::read_to_string(turn_file(&Environment::home().ok()?, session)).ok()
}

pub fn begin_turn(home: &Home, session: &ThreadId, id: &str) -> Result<()> {
    write(turn_file(home, session), id.as_bytes())
}

/// One MCP server serves every thread, and a call names only its own id.
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub caller: Caller,
    pub turn: Option<String>,
}

fn call_file(home: &Home, id: &str) -> PathBuf {
    home.sessions().join(format!("{}.call", Digest::of(id)))
}

impl Call {
    pub fn store(&self, home: &Home, id: &str) -> Result<()> {
        write(call_file(home, id), &serde_json::to_vec(self)?)
    }
}

/// None where no hook has seen the call.
pub fn origin_of_call(meta: &Map<String, Value>) -> Result<Option<CallOrigin>> {
    let Some(id) = meta.get("claudecode/toolUseId").and_then(Value::as_str) else {
        return Ok(None);
    };
    let file = call_file(&Environment::home()?, id);
    let call = files::read_json(&file)?;
    _ = std::fs::remove_file(file);
    Ok(call.map(|Call { caller, turn }| CallOrigin { caller, turn }))
}

/// Neither need outlast a crash, so the disk is not flushed.
fn write(path: PathBuf, bytes: &[u8]) -> Result<()> {
    files::rewrite(&files::open_to_rewrite(&path)?, bytes)
        .map_err(|cause| crate::domain::Error::storage(&path, cause))
}
