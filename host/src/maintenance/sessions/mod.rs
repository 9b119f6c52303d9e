//! What all of this user's Codex sessions have used, from Codex's own transcripts. The ledger is not involved.

mod proposal;
mod report;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

pub use proposal::Proposal;
pub use report::{Figures, Report, Share};
use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::domain::{Digest, PRICE_LIST, Prices, Result};
use crate::hosts;
use crate::hosts::Host;
use crate::hosts::history::{Summary, Transcript};
use crate::os::files;

/// Raise this when transcripts come to be read differently, so that earlier summaries are thrown away.
const CACHE_VERSION: u32 = 2;
const MAX_READERS: usize = 8;

/// The summary of each transcript, by its name. It is derived data: without it, the transcripts are read again.
#[derive(Default, Serialize, Deserialize)]
struct Cache {
    /// Stands for [`CACHE_VERSION`] and the prices.
    version: Digest,
    summaries: BTreeMap<String, Summary>,
}

pub struct History {
    files: BTreeMap<String, (&'static dyn Host, PathBuf)>,
    summaries: BTreeMap<String, Summary>,
    /// How much text had to be read this time.
    bytes_read: u64,
    warnings: Vec<String>,
}

impl History {
    /// Reads what is new in the transcripts. `progress` is told how many bytes are done, and of how many.
    pub fn read(home: &Home, prices: &Prices, progress: impl Fn(u64, u64) + Sync) -> Result<Self> {
        let version = Digest::of_json(serde_json::json!([CACHE_VERSION, PRICE_LIST.date, prices]));
        let cached = std::fs::read(home.transcript_summaries())
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Cache>(&bytes).ok());
        let mut known = cached
            .filter(|cache| cache.version == version)
            .unwrap_or_default()
            .summaries;

        let mut entries = Vec::new();
        for host in hosts::ALL {
            for (name, transcript) in host.transcripts(home)? {
                let name = name.to_string_lossy().into_owned();
                let summary = known.remove(&name).unwrap_or_default();
                entries.push((name, (host, transcript), summary));
            }
        }
        let changed: Vec<_> = entries
            .iter_mut()
            .filter_map(|(_, transcript, summary)| {
                Some((summary.unread_bytes(&transcript.1)?, &*transcript, summary))
            })
            .collect();
        let is_outdated = !changed.is_empty() || !known.is_empty();
        let (bytes_read, warnings) = update_in_parallel(changed, prices, progress);
        let files = entries
            .iter()
            .map(|(name, (host, transcript), _)| (name.clone(), (*host, transcript.path.clone())))
            .collect();

        let cache = Cache {
            version,
            summaries: entries
                .into_iter()
                .map(|(name, _, summary)| (name, summary))
                .collect(),
        };
        // In Codex's sandbox the home cannot be written, and the figures are right all the same.
        if is_outdated
            && let Err(error) =
                files::store(&home.transcript_summaries(), serde_json::to_vec(&cache)?)
        {
            tracing::debug!("the summaries of transcripts were not cached: {error}");
        }
        Ok(Self {
            files,
            summaries: cache.summaries,
            bytes_read,
            warnings,
        })
    }
}

/// Returns how much was read, and a warning for each file that could not be read to its end.
fn update_in_parallel(
    mut changed: Vec<(u64, &(&dyn Host, Transcript), &mut Summary)>,
    prices: &Prices,
    progress: impl Fn(u64, u64) + Sync,
) -> (u64, Vec<String>) {
    // The largest are taken first, so that the readers finish together.
    changed.sort_by_key(|&(bytes, ..)| bytes);
    let total = changed.iter().map(|(bytes, ..)| bytes).sum();
    let queue = Mutex::new(changed);
    let done = AtomicU64::new(0);
    let read_some = || {
        let mut outcomes = Vec::new();
        while let Some((bytes, (host, transcript), summary)) =
            queue.lock().ok().and_then(|mut queue| queue.pop())
        {
            let outcome = host.summarise(transcript, summary);
            summary.settle(prices);
            outcomes.push(outcome.map_err(|cause| {
                format!(
                    "{} could not be read to its end, so some usage may be missing: {cause}.",
                    transcript.path.display()
                )
            }));
            progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes, total);
        }
        outcomes
    };
    let readers = std::thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(MAX_READERS);
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let readers: Vec<_> = (0..readers).map(|_| scope.spawn(read_some)).collect();
        readers
            .into_iter()
            .flat_map(|reader| {
                reader
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    (
        outcomes.iter().flatten().sum(),
        outcomes.into_iter().filter_map(Result::err).collect(),
    )
}
