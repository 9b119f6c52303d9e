//! What a server learns of the others on its database: the mail that they have taken, and whether their settings agree.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::json;

use super::mailboxes::Mailboxes;
use crate::config::{Environment, Settings};
use crate::domain::Digest;
use crate::domain::text::printable;
use crate::embedding::Installed;
use crate::os::clock;
use crate::store::{Database, Listener};

const COMPARE_EVERY: Duration = Duration::from_secs(1);
const RECONNECT_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Peers {
    pub mailboxes: Mailboxes,
    differing: AtomicU32,
}

impl Peers {
    /// How many other servers have settings that differ from this one's.
    pub fn differing(&self) -> u32 {
        self.differing.load(Relaxed)
    }

    /// Follows the database on a thread of its own, for as long as the process runs.
    pub fn follow(self: Arc<Self>, database: Database, environment: Environment) {
        std::thread::spawn(move || {
            let mut last_cause = None;
            loop {
                let Err(cause) = Listener::connect(&database).and_then(|listener| {
                    if last_cause.take().is_some() {
                        tracing::warn!("the database {database} is back");
                    }
                    self.listen(listener, &environment)
                });
                if last_cause.as_ref() != Some(&cause) {
                    tracing::warn!(
                        "the database {database} is unavailable: {}",
                        printable(&cause)
                    );
                }
                last_cause = Some(cause);
                std::thread::sleep(RECONNECT_EVERY);
            }
        });
    }

    fn listen(
        &self,
        mut listener: Listener,
        environment: &Environment,
    ) -> Result<Infallible, String> {
        // Mail may have come while nobody listened.
        self.mailboxes.wake_all();
        loop {
            self.note_differing(listener.compare_settings(digest_of_settings(environment))?);
            let next = Instant::now() + COMPARE_EVERY;
            while let Some(left) = next.checked_duration_since(Instant::now()) {
                if let Some(name) = listener.next_mail(left)? {
                    self.mailboxes.wake(&name);
                }
            }
        }
    }

    fn note_differing(&self, count: u32) {
        match (self.differing.swap(count, Relaxed), count) {
            (0, 1..) => tracing::warn!("{}", warning(count)),
            (1.., 0) => tracing::warn!("the servers' settings agree again"),
            _ => {}
        }
    }
}

pub fn warning(differing: u32) -> String {
    format!(
        "this server's settings, version or time zone differ from those of {differing} of its peers"
    )
}

/// Covers all that could make two servers answer one request differently. Settings that do not load are like no others.
fn digest_of_settings(environment: &Environment) -> Digest {
    let files = Settings::digest_of_servers_files(&environment.home).ok();
    // A day's limit starts again at the server's midnight.
    let (_, midnight) = clock::local_day(clock::now());
    Digest::of_json(json!([
        env!("CARGO_PKG_VERSION"),
        files,
        midnight.0 % 86_400_000,
        Installed::find(&environment.home)
            .ok()
            .flatten()
            .map(|model| model.id),
        environment.max_artifact_bytes,
        environment.default_lease_seconds,
        environment.max_lease_seconds,
        environment.event_page_size,
    ]))
}
