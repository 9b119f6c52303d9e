//! What Codex says about the thread behind an MCP call or a shell command.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::domain::{AgentId, Caller, Code, HostId, Result, Sandbox, ThreadId, ThreadInfo};
use crate::hosts::host::CallOrigin;

#[derive(Debug, Default, Deserialize)]
struct TurnMeta {
    thread_id: Option<ThreadId>,
    session_id: Option<ThreadId>,
    parent_thread_id: Option<ThreadId>,
    model: Option<String>,
    reasoning_effort: Option<String>,
    sandbox_mode: Option<Value>,
    turn_id: Option<String>,
}

pub fn origin_of_call(meta: &Map<String, Value>) -> Result<Option<CallOrigin>> {
    let meta = TurnMeta::read(meta)?;
    Ok(meta.caller().map(|caller| CallOrigin {
        caller,
        turn: meta.turn_id,
    }))
}

impl TurnMeta {
    /// Reads a call's `_meta`, in which other clients name no thread.
    fn read(meta: &Map<String, Value>) -> Result<Self> {
        let read = || {
            let turn = Option::<Self>::deserialize(
                meta.get("x-codex-turn-metadata").unwrap_or(&Value::Null),
            )?;
            let thread =
                Option::<ThreadId>::deserialize(meta.get("threadId").unwrap_or(&Value::Null))?;
            let turn = turn.unwrap_or_default();
            serde_json::Result::Ok(Self {
                thread_id: thread.or(turn.thread_id.clone()),
                ..turn
            })
        };
        read().map_err(|cause| {
            Code::InvalidArgument.error(
                format!("The call's _meta is not Codex's: {cause}."),
                "Upgrade hcx.",
            )
        })
    }

    fn caller(&self) -> Option<Caller> {
        let thread_info = ThreadInfo {
            host: Some(HostId::Codex),
            session: self.session_id.clone(),
            parent: self.parent_thread_id.clone(),
            path: None,
            model: self.model.clone(),
            effort: self.reasoning_effort.clone(),
            // A mode that this version does not know may be narrower than any that it does.
            sandbox: self
                .sandbox_mode
                .as_ref()
                .map(|mode| Sandbox::deserialize(mode).unwrap_or(Sandbox::ReadOnly)),
        };
        Some(Caller {
            thread_info,
            ..AgentId::Thread(self.thread_id.clone()?).into()
        })
    }
}

/// The thread whose shell is running this process, if any.
pub fn caller_of_shell() -> Result<Option<Caller>> {
    let thread = |variable: &str| {
        let value = std::env::var(variable)
            .ok()
            .filter(|value| !value.is_empty());
        value
            .map(|value| value.parse())
            .transpose()
            .map_err(|cause| {
                Code::InvalidArgument.error(
                    format!("{variable}: {cause}."),
                    "Unset it; Codex sets it for its own shells.",
                )
            })
    };
    Ok(TurnMeta {
        thread_id: thread("CODEX_THREAD_ID")?,
        session_id: thread("CODEX_SESSION_ID")?,
        ..TurnMeta::default()
    }
    .caller())
}
