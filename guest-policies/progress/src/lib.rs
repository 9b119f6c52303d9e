//! Breaks loops: the same call with the same output again and again, or compaction after compaction with no work done.

use hcx_policy::tool::Request;
use hcx_policy::{Repetition, Verdict, deny, facts, warn};

hcx_policy::gate!(tool, decide);

/// hcx stops a thread that keeps being denied under a rule of this name.
const RULE: &str = "no_progress";

const WARN_AT_REPEATS: u32 = 3;
const DENY_AT_REPEATS: u32 = 5;
const WARN_AT_COMPACTIONS: u32 = 2;
const DENY_AT_COMPACTIONS: u32 = 3;

/// A thread that waits at least this long between repeats is polling something.
const MIN_POLL_MS: u64 = 1_500;
/// A poll becomes a loop too once it has wasted this many tokens, if it wastes them faster than the rate below.
const MAX_POLL_TOKENS: u64 = 50_000;
const MAX_POLL_TOKENS_PER_SECOND: u64 = 20;

fn decide(request: Request) -> Verdict {
    let Some(it) = facts::current_repetition() else {
        return Verdict::Allow;
    };
    let is_edit = !request.paths.is_empty();
    let is_looping = it.is_repeated_call && !is_a_slow_poll(&it);
    let repeated = || {
        format!(
            "This call has given the same output {} times.",
            it.repeats + 1
        )
    };
    let compacted = || {
        format!(
            "Your context was compacted {} times with no patch or hcx update.",
            it.idle_compactions
        )
    };
    let advice = "Change your approach, or say that you are stuck. To wait for something, sleep 30 s between tries.";

    if is_looping && it.repeats >= DENY_AT_REPEATS {
        deny(RULE, format!("{} {advice}", repeated()))
    } else if !is_edit && it.idle_compactions >= DENY_AT_COMPACTIONS && is_in_mission() {
        deny(
            RULE,
            format!(
                "{} Write your work down with apply_patch, or report where you are.",
                compacted()
            ),
        )
    } else if is_looping && it.repeats >= WARN_AT_REPEATS {
        warn(RULE, format!("{} {advice}", repeated()))
    } else if !is_edit && it.idle_compactions >= WARN_AT_COMPACTIONS {
        warn(
            RULE,
            format!("{} Read less, and start on the result.", compacted()),
        )
    } else {
        Verdict::Allow
    }
}

/// Outside a mission, a long investigation rightly edits nothing.
fn is_in_mission() -> bool {
    facts::current_mission().is_some()
}

fn is_a_slow_poll(it: &Repetition) -> bool {
    let is_slow = it.waited_ms >= MIN_POLL_MS * u64::from(it.repeats);
    let is_costly = it.wasted_tokens >= MAX_POLL_TOKENS
        && it.wasted_tokens > MAX_POLL_TOKENS_PER_SECOND * (it.waited_ms / 1000);
    is_slow && !is_costly
}
