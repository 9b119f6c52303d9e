//! What a thread has been doing lately, as its transcript shows it. These are the facts that a loop is judged by.

use serde::{Deserialize, Serialize};

use crate::domain::{Digest, Timestamp};

/// A cycle of more calls than this is not recognised.
const RESULTS_KEPT: usize = 16;
const MAX_PENDING: usize = 8;

/// Activity since the thread's turn began. Calls and outputs are kept only as short digests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// The calls that have no output yet.
    pending: Vec<PendingCall>,
    /// The latest distinct results, oldest first.
    results: Vec<CallResult>,
    /// The tokens used since the last result that was new.
    pub wasted_tokens: u64,
    /// The time that the repeated calls have spent running since then.
    pub waited_ms: u64,
    /// The compactions since the last edit, or the last change to the ledger.
    pub idle_compactions: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingCall {
    id: u32,
    call: u32,
    /// Present if it only reads, so that another call that differs by a number may be the same again.
    numbered: Option<Numbered>,
    started: Option<Timestamp>,
    was_refused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Numbered {
    /// The call without its numbers.
    shape: u32,
    numbers: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CallResult {
    call: u32,
    /// What it has in common with the calls that differ from it by a number.
    shape: Option<u32>,
    /// Whether it has come again from such a call.
    #[serde(default)]
    varies: bool,
    output: u32,
    /// How often it has come again since the last result that was new.
    repeats: u32,
}

fn short_digest(text: &str) -> u32 {
    let Digest([a, b, c, d, ..]) = Digest::of(text);
    u32::from_le_bytes([a, b, c, d])
}

/// The text as runs of digits and runs of all else.
fn runs(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let chunks = text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    chunks.map(|chunk| {
        (
            str::from_utf8(chunk).unwrap_or_default(),
            chunk[0].is_ascii_digit(),
        )
    })
}

impl Numbered {
    /// A call that writes does work even if it says nothing new, as when it makes one numbered file after another. So does one
    /// that turns a page.
    fn of(call: &str) -> Option<Self> {
        const MAX_NUMBERS: usize = 12;
        const WRITERS: [&str; 11] = [
            "Patch", "touch", "mkdir", "mv", "cp", "ln", "rm", "tee", "commit", "add", "write",
        ];
        const PAGERS: [&str; 4] = ["sed", "head", "tail", "awk"];
        let mut words = call.split(|c: char| !c.is_ascii_alphabetic());
        let redirects = call
            .replace("2>&1", "")
            .replace("2>/dev/null", "")
            .contains('>');
        let numbers: Vec<_> = runs(call)
            .filter(|(_, is_number)| *is_number)
            .map(|(run, _)| short_digest(run))
            .take(MAX_NUMBERS + 1)
            .collect();
        let is_eligible = !redirects
            && (1..=MAX_NUMBERS).contains(&numbers.len())
            && !words.any(|word| WRITERS.contains(&word) || PAGERS.contains(&word));
        is_eligible.then(|| Self {
            shape: short_digest(&call.replace(|c: char| c.is_ascii_digit(), "")),
            numbers,
        })
    }

    /// An output that merely echoes the call's numbers has nothing new in them.
    fn digest_of(&self, output: &str) -> u32 {
        let kept = runs(output)
            .filter(|&(run, is_number)| !is_number || !self.numbers.contains(&short_digest(run)));
        short_digest(&kept.map(|(run, _)| run).collect::<String>())
    }
}

impl PendingCall {
    pub fn new(id: &str, call: &str, started: Option<Timestamp>) -> Self {
        Self {
            id: short_digest(id),
            call: short_digest(call),
            numbered: Numbered::of(call),
            started,
            was_refused: false,
        }
    }
}

impl Activity {
    /// A call that a hook has told of is not added again when the transcript shows it.
    pub fn start_call(&mut self, call: PendingCall) {
        if self.pending.iter().any(|it| it.id == call.id) {
            return;
        }
        if self.pending.len() == MAX_PENDING {
            self.pending.remove(0);
        }
        self.pending.push(call);
    }

    /// `output` is what the tool itself printed.
    pub fn end_call(&mut self, id: &str, output: &str, at: Option<Timestamp>) {
        let id = short_digest(id);
        let Some(index) = self.pending.iter().position(|it| it.id == id) else {
            return;
        };
        let PendingCall {
            call,
            numbered,
            started,
            was_refused,
            ..
        } = self.pending.remove(index);
        if was_refused {
            return;
        }

        // Silence is what most work prints.
        let numbered = numbered.filter(|_| !output.trim().is_empty());
        let shape = numbered.as_ref().map(|it| it.shape);
        let output = numbered.map_or_else(|| short_digest(output), |it| it.digest_of(output));
        let is_same = |it: &&mut CallResult| {
            it.output == output && (it.call == call || shape.is_some() && it.shape == shape)
        };
        if let Some(known) = self.results.iter_mut().find(is_same) {
            known.varies |= known.call != call;
            known.repeats += 1;
            self.waited_ms += started
                .zip(at)
                .map_or(0, |(from, to)| to.milliseconds_since(from));
            return;
        }
        if self.results.len() == RESULTS_KEPT {
            self.results.remove(0);
        }
        for earlier in &mut self.results {
            earlier.repeats = 0;
        }
        self.results.push(CallResult {
            call,
            output,
            shape,
            varies: false,
            repeats: 0,
        });
        self.wasted_tokens = 0;
        self.waited_ms = 0;
    }

    /// Notes that hcx has refused the pending calls for looping. The refusal is their output, and must not count as
    /// something new.
    pub fn refuse_pending(&mut self) {
        for call in &mut self.pending {
            call.was_refused = true;
        }
    }

    /// How often the most repeated result has come again, with nothing new in between.
    pub fn repeats(&self) -> u32 {
        self.results.iter().map(|it| it.repeats).max().unwrap_or(0)
    }

    /// Whether the call that is about to run is one of those that keep repeating.
    pub fn is_repeating_again(&self, unwritten: Option<&PendingCall>) -> bool {
        self.pending.iter().chain(unwritten).any(|pending| {
            let shape = pending.numbered.as_ref().map(|it| it.shape);
            self.results.iter().any(|it| {
                it.repeats > 0 && (it.call == pending.call || it.varies && it.shape == shape)
            })
        })
    }

    /// Whether there is anything for a loop breaker to judge.
    pub fn shows_repetition(&self) -> bool {
        self.repeats() > 0 || self.idle_compactions > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_with_nothing_new_counts_as_repeats() {
        // Each word is one call: a letter for the call, and a digit for its output.
        for (calls, repeats) in [
            ("a1 a1 a1", 2),
            ("a1 a2 a3", 0),
            ("a1 b1 a1 b1 a1", 2),
            ("a1 a1 a1 b1", 0),
            ("e1 t1 f1 t1 g1 t1", 1),
        ] {
            let mut activity = Activity::default();
            for word in calls.split(' ') {
                activity.start_call(PendingCall::new("id", &word[..1], None));
                activity.end_call("id", &word[1..], None);
            }
            assert_eq!(activity.repeats(), repeats, "{calls}");
        }
    }
}
