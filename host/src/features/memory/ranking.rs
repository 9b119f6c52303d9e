//! Scores memories against a text. Search and recall both go through [`rank`].

use std::collections::{HashMap, HashSet};

use crate::domain::words::{self, Word};
use crate::domain::{Memory, Result, prompt};
use crate::store::{Indexed, Tx};

/// Only this much is read at each end of a long query. The middle is usually something pasted.
const END_BYTES: usize = 3_000;
/// The index is searched for the rarest terms, until they have this many matches together.
const MAX_MATCHES: u32 = 2_500;
const MAX_TERMS: usize = 48;
const CANDIDATES: u32 = 100;
/// BM25's constants, and the weight of an ordinary memory.
const K1: f32 = 1.2;
const B: f32 = 0.75;
const USUAL_WEIGHT: f32 = 8.0;

pub struct Hit {
    pub memory: Memory,
    /// Whether the memory matches well enough to be shown at a prompt, where nobody asked for it.
    pub is_relevant: bool,
}

/// Returns the memories that share words with the query, best first.
pub fn rank(tx: &Tx, query: &str) -> Result<Vec<Hit>> {
    let total = tx.count_memories()?;
    if total == 0 {
        return Ok(vec![]);
    }
    let query = ends_of(query);
    let mut passages: Vec<_> = [query.as_str()]
        .into_iter()
        .chain(prompt::sentences(&query))
        .map(words::of_query)
        .collect();
    let mut counts = HashMap::new();
    for term in passages.iter().flatten().flat_map(|word| &word.terms) {
        if !counts.contains_key(term) {
            counts.insert(term.clone(), tx.memories_holding(term)?);
        }
    }
    for word in passages.iter_mut().flatten() {
        let holders = word
            .terms
            .iter()
            .filter_map(|term| counts.get(term))
            .max()
            .map_or(1, |&count| count.max(1));
        // The total is raised by ten, so that in a small store not every word looks common.
        let all = total as f32 + 10.0;
        word.weight *= ((all / holders as f32).ln() / all.ln()).sqrt();
        word.terms.retain(|term| counts.get(term) > Some(&0));
    }
    let mut scored: Vec<_> = candidates(tx, &counts)?
        .into_iter()
        .map(|found| score(found, &passages))
        .collect();
    scored.sort_by(|(a, first), (b, second)| {
        b.total_cmp(a).then(second.memory.id.cmp(&first.memory.id))
    });
    Ok(scored.into_iter().map(|(_, hit)| hit).collect())
}

fn ends_of(query: &str) -> String {
    match query
        .len()
        .checked_sub(END_BYTES)
        .filter(|&tail| tail > END_BYTES)
    {
        Some(tail) => format!(
            "{}\n{}",
            &query[..query.floor_char_boundary(END_BYTES)],
            &query[query.floor_char_boundary(tail)..]
        ),
        None => query.into(),
    }
}

fn candidates(tx: &Tx, counts: &HashMap<String, u32>) -> Result<Vec<Indexed>> {
    let mut terms: Vec<_> = counts
        .iter()
        .filter(|(_, count)| **count > 0)
        .map(|(term, &count)| (count, term.as_str()))
        .collect();
    terms.sort();
    let mut matches = 0;
    let (rare, common): (Vec<_>, Vec<_>) =
        terms.into_iter().take(MAX_TERMS).partition(|(count, _)| {
            matches += count;
            matches <= MAX_MATCHES
        });
    let [rare, common] =
        [rare, common].map(|terms| terms.into_iter().map(|(_, term)| term).collect::<Vec<_>>());
    let mut found = tx.best_matches(&rare, CANDIDATES)?;
    // Common words are too costly to search one by one, but together they can still pick out a
    // memory.
    for together in (1..=common.len().min(3)).rev() {
        found.extend(tx.newest_matches(&common[..together], CANDIDATES / 2)?);
    }
    let mut seen = HashSet::new();
    found.retain(|it| seen.insert(it.memory.id));
    Ok(found)
}

/// Scores one memory. The first passage is the whole query, and the others are its sentences. A
/// long query shares words with anything, so relevance is judged on each passage.
fn score(found: Indexed, passages: &[Vec<Word>]) -> (f32, Hit) {
    let terms: HashSet<_> = found.terms.split(' ').collect();
    let shared = |words: &[Word]| {
        weight(
            words
                .iter()
                .filter(|word| word.terms.iter().any(|term| terms.contains(term.as_str()))),
        )
    };
    let is_relevant = passages.iter().any(|words| {
        let shared = shared(words);
        let asked = weight(words.iter());
        // It must share most of a short passage, or else about two words and a fair part of both
        // texts.
        shared >= 0.7 && shared >= 0.7 * asked
            || shared >= 1.25
                && shared >= 0.22 * (asked * found.weight.min(2.0 * USUAL_WEIGHT)).sqrt()
    });
    let score = passages.first().map_or(0.0, |words| shared(words))
        / (1.0 + K1 * (1.0 - B + B * found.weight / USUAL_WEIGHT));
    (
        score,
        Hit {
            memory: found.memory,
            is_relevant,
        },
    )
}

fn weight<'a>(words: impl Iterator<Item = &'a Word>) -> f32 {
    words.map(|word| word.weight).sum()
}
