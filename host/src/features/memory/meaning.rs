//! Compares memories with a text by their vectors. Whenever that cannot be done, the caller goes by words alone.

use std::collections::HashMap;
use std::time::Duration;

use crate::domain::memory::{prompt, words};
use crate::domain::{Digest, MemoryId, MemoryState, Result, TaskId, Vector};
use crate::embedding::{Installed, Model};
use crate::engine::Context;

/// The cosine from which a memory is recalled unasked, where only one is compared. Each further comparison is another
/// chance of a false match, so the threshold rises with their logarithm. It is 0.30 for 60 memories, and 0.48 for 10,000.
/// Both numbers were fitted to `tests/fixtures/paraphrases/tuning.toml`, for a constant share of false recalls.
const THRESHOLD_FOR_ONE: f32 = 0.15;
const THRESHOLD_GROWTH: f32 = 0.036;
/// A prompt with less than two real words, such as "go on" or "run the tests", is near to too much.
const MIN_PASSAGE_WEIGHT: f32 = 2.0;
/// One sentence of a longer prompt may be what a memory bears on. This many are read by themselves, from each end.
const SENTENCES_PER_END: usize = 2;
/// This many of the newest memories are embedded on the spot if they have no vector yet, so that a new one is found at once.
const MAX_EMBEDDED_ON_THE_SPOT: u32 = 4;
/// A prompt's hook has one second. A model that is slow, as on a busy machine, must leave time to recall by words.
const PROMPT_TIMEOUT: Duration = Duration::from_millis(500);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);

/// How near each memory is to a text.
#[derive(Default)]
pub struct Closeness {
    pub cosines: HashMap<MemoryId, f32>,
    comparisons: usize,
}

impl Closeness {
    pub fn is_close_enough_to_recall(&self, id: MemoryId) -> bool {
        let threshold = THRESHOLD_FOR_ONE + THRESHOLD_GROWTH * (self.comparisons as f32).ln();
        self.cosines
            .get(&id)
            .is_some_and(|&cosine| cosine >= threshold)
    }

    fn add(&mut self, id: MemoryId, memory: &Vector, passages: &[Vector]) {
        let cosines = passages.iter().map(|passage| passage.cosine(memory));
        self.cosines.insert(id, cosines.fold(f32::MIN, f32::max));
        self.comparisons += passages.len();
    }
}

/// For a search. A fault of the model is passed on as a warning.
pub fn to_query(cx: &Context, query: &str) -> Result<Closeness> {
    to_passages(cx, &[query], SEARCH_TIMEOUT)
}

pub fn to_prompt(cx: &Context, prompt: &str) -> Result<Closeness> {
    if !has_model(cx) {
        return Ok(Closeness::default());
    }
    let mut sentences: Vec<_> = prompt::sentences(prompt).collect();
    if sentences.len() > 2 * SENTENCES_PER_END {
        sentences.drain(SENTENCES_PER_END..sentences.len() - SENTENCES_PER_END);
    }
    if sentences.len() > 1 {
        sentences.push(prompt);
    }
    sentences.retain(|passage| says_enough(passage));
    to_passages(cx, &sentences, PROMPT_TIMEOUT)
}

/// Uses the vector that the task got when it was allocated, and loads no model.
pub fn to_task(cx: &Context, task: TaskId) -> Result<Closeness> {
    let Ok(Some(model)) = Installed::find(&cx.environment.home) else {
        return Ok(Closeness::default());
    };
    match cx.tx.task_vector(task, model.id)? {
        Some(vector) => compare_stored(cx, model.id, &[vector]),
        None => Ok(Closeness::default()),
    }
}

pub fn has_model(cx: &Context) -> bool {
    matches!(Installed::find(&cx.environment.home), Ok(Some(_)))
}

pub fn says_enough(passage: &str) -> bool {
    /// A text of this length says enough, or else nothing that a model would read.
    const READ_BYTES: usize = 500;
    let words = words::of_text(&passage[..passage.floor_char_boundary(READ_BYTES)]);
    words.iter().map(|word| word.weight).sum::<f32>() >= MIN_PASSAGE_WEIGHT
}

fn to_passages(cx: &Context, passages: &[&str], timeout: Duration) -> Result<Closeness> {
    if passages.is_empty() || cx.tx.count_memories()? == 0 {
        return Ok(Closeness::default());
    }
    match cx
        .service
        .embedder
        .embed_within(&cx.environment.home, passages, timeout)
    {
        Ok(Some((mut vectors, model))) => {
            vectors.retain(|vector| !vector.0.is_empty());
            compare_all(cx, &model, &vectors)
        }
        Ok(None) => Ok(Closeness::default()),
        Err(fault) => {
            tracing::warn!("only words were compared: {fault}");
            // A model can do nothing about it, and would pay for the warning at every prompt.
            if cx.is_operator() {
                cx.warn(format!("Only words were compared. {fault}"));
            }
            Ok(Closeness::default())
        }
    }
}

fn compare_all(cx: &Context, model: &Model, passages: &[Vector]) -> Result<Closeness> {
    if passages.is_empty() {
        return Ok(Closeness::default());
    }
    let mut closeness = compare_stored(cx, model.id, passages)?;
    if cx.service.lacks_vectors.get() {
        for memory in cx
            .tx
            .memories_without_vector(model.id, None, MAX_EMBEDDED_ON_THE_SPOT)?
        {
            closeness.add(
                memory.id,
                &model.embed(&memory.text).unwrap_or_default(),
                passages,
            );
        }
    }
    Ok(closeness)
}

fn compare_stored(cx: &Context, model: Digest, passages: &[Vector]) -> Result<Closeness> {
    let mut closeness = Closeness::default();
    cx.tx
        .each_memory_vector(model, |id, vector| closeness.add(id, vector, passages))?;
    if closeness.cosines.len() < cx.tx.count_memories_in(MemoryState::Active)? as usize {
        cx.service.lacks_vectors.set(true);
    }
    Ok(closeness)
}
