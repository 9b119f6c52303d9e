//! Waits for the subscription's usage limit to lift. Failing the task would only fail every one queued behind it.

use std::time::Duration;

use super::Worker;
use super::turn::Ending;
use crate::domain::{MessageId, Result, Timestamp};
use crate::features::bus::worker_calls::{PROMPT_OPENING, WorkOrder};
use crate::os::clock;

/// Where Codex names no reset, or one that has passed, the wait doubles from the first of these to the second.
const FIRST_RETRY_SECONDS: u32 = 15;
const LONGEST_RETRY_SECONDS: u32 = 900;
/// The worker learns at a heartbeat that it has been stopped.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// When to try again after each refusal in a row.
pub struct Retries {
    seconds: u32,
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            seconds: FIRST_RETRY_SECONDS,
        }
    }
}

impl Retries {
    pub fn after(&mut self, resets_at: Option<Timestamp>) -> Timestamp {
        let (now, seconds) = (clock::now(), self.seconds);
        self.seconds = (seconds * 2).min(LONGEST_RETRY_SECONDS);
        resets_at
            .filter(|&reset| reset > now)
            .unwrap_or(now.plus_seconds(seconds))
    }
}

impl Worker {
    /// Resumes the thread until a turn ends for another reason than the usage limit, and returns that ending.
    pub(super) fn outlast_usage_limit(
        &mut self,
        order: &WorkOrder,
        id: MessageId,
        mut ending: Ending,
    ) -> Result<Ending> {
        let mut retries = Retries::default();
        while ending.result.is_err()
            && ending.began
            && !ending.is_cut_off
            && let Some(limit) = self
                .thread
                .as_ref()
                .and_then(|thread| self.host.usage_limit(thread))
        {
            let until = retries.after(limit.resets_at);
            self.log.note(&format!(
                "The usage limit was reached. Task {id} waits until {until}."
            ));
            self.show_progress(self.transcript())?;
            self.wait_until(until)?;
            let prompt =
                format!("{PROMPT_OPENING}{id} was cut off by a usage limit. Carry on with it.");
            ending = self.take_turn(order, &prompt)?;
        }
        Ok(ending)
    }

    fn wait_until(&self, until: Timestamp) -> Result<()> {
        while let Ok(left @ 1..) = u64::try_from(until.0 - clock::now().0) {
            std::thread::sleep(HEARTBEAT.min(Duration::from_millis(left)));
            self.show_progress(None)?;
        }
        Ok(())
    }
}
