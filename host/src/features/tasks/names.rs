//! The names by which people know Codex's threads.

use crate::domain::{Agent, AgentId, Result, Spawn, ThreadId};
use crate::engine::Context;

/// Such as `t3_parser`, `director` or `s12`, and failing those `agent_b46c`. On a team's server it ends in `@` and the token's name.
pub fn of_thread(cx: &Context, thread: &ThreadId) -> Result<String> {
    let agent = cx.tx.agent(&AgentId::Thread(thread.clone()))?;
    let name = match given_name(cx, &agent, thread)? {
        Some(name) => name,
        None => {
            // Threads that start together differ at the end of their ids.
            let id = thread.local();
            let end = &id[id.ceil_char_boundary(id.len().saturating_sub(6))..];
            format!(
                "{}_{end}",
                if agent.is_sub_agent() {
                    "agent"
                } else {
                    "session"
                }
            )
        }
    };
    Ok(match agent.id.token() {
        Some(token) => format!("{name}@{token}"),
        None => name,
    })
}

fn given_name(cx: &Context, agent: &Agent, thread: &ThreadId) -> Result<Option<String>> {
    if let Some(path) = &agent.seen.path
        && let Some((_, name)) = path.rsplit_once('/')
        && path != "/root"
    {
        return Ok(Some(name.into()));
    }
    // Under Codex's first protocol, and on the bus, a thread has no name of its own.
    if let Some((task, duty)) = agent.assignment {
        return Ok(Some(Spawn::first_name(&cx.tx.task(task)?, duty)));
    }
    if !cx.tx.missions_of_session(thread)?.is_empty() {
        return Ok(Some("director".into()));
    }
    Ok(cx.tx.session_of(thread)?.map(|it| it.id.to_string()))
}
