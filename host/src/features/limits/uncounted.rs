//! Tool calls that ran while the ledger could not be written. The client keeps them aside and sends them with each
//! later hook, until they have been added.

use super::metering;
use crate::domain::{Agent, AgentId, Result, ThreadId};
use crate::engine::Context;
use crate::protocol::{HookCall, UncountedCall};

/// After an outage, every child of a session comes back with the same list of calls. If each added them all under the
/// write lock, the hooks behind it would time out, and keep yet more calls aside. So a child's hook adds its own calls, and
/// those of only this many other threads, which may have ended. The root thread's hook adds them all.
const OTHER_THREADS_PER_CHILD: usize = 3;

/// Returns each agent that has calls kept aside, with how many of them the ledger lacks. The
/// agent's record is updated in memory, so that once it is saved the same calls are not counted
/// again.
pub(super) fn by_agent<'a>(
    cx: &Context,
    calls: impl IntoIterator<Item = &'a UncountedCall>,
) -> Result<Vec<(Agent, u64)>> {
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|call| (call.thread.local(), call.serial));
    let mut agents = Vec::new();
    for calls in calls.chunk_by(|a, b| a.thread == b.thread) {
        let mut agent = cx.tx.agent(&AgentId::Thread(
            cx.request.own_thread(calls[0].thread.clone()),
        ))?;
        let mut lacking = 0;
        for call in calls {
            if call.serial > agent.hook_state.counted_to {
                agent.hook_state.counted_to = call.serial;
                // The ledger may have counted the call, and only its answer was lost on the way
                // back.
                if agent.hook_state.was_denied(call.fingerprint) != Some(false) {
                    agent.hook_state.note_call(call.fingerprint, false);
                    lacking += 1;
                }
            }
        }
        agents.push((agent, lacking));
    }
    Ok(agents)
}

/// Adds the calls of some threads to the ledger, and returns those threads.
pub fn record(cx: &Context, hook: &HookCall) -> Result<Vec<ThreadId>> {
    let threads = threads_to_record(hook);
    let calls = hook
        .uncounted
        .iter()
        .filter(|call| threads.contains(&call.thread));
    for (mut agent, lacking) in by_agent(cx, calls)? {
        // Another hook has often added them already.
        if lacking == 0 {
            cx.tx.save_agent(&agent)?;
        } else {
            metering::charge(cx, &mut agent, None, lacking, false)?;
        }
    }
    Ok(threads)
}

/// The hook's own thread, and the others whose calls have waited longest.
fn threads_to_record(hook: &HookCall) -> Vec<ThreadId> {
    let mut threads = Vec::new();
    let mut others = 0;
    for call in &hook.uncounted {
        let is_own = call.thread.local() == hook.event.thread.local();
        let has_room = hook.event.is_root() || others < OTHER_THREADS_PER_CHILD;
        if (is_own || has_room) && !threads.contains(&call.thread) {
            threads.push(call.thread.clone());
            others += usize::from(!is_own);
        }
    }
    threads
}
