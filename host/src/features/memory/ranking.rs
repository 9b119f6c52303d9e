//! Scores memories against a text. Search and recall both go through [`rank`].

use std::collections::{HashMap, HashSet};

use super::meaning::Closeness;
use crate::domain::memory::words::Word;
use crate::domain::memory::{prompt, words};
use crate::domain::{Memory, Result};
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

/// Beside meaning, shared words count in full from this share of the query on. Scaling would otherwise give full marks to a chance match.
const MIN_COVERAGE: f32 = 1.0 / 3.0;
/// Some memory is always the nearest, so one that shares no word with the query must be at least this near to be a result.
const MIN_COSINE: f32 = 0.1;
/// The best match by words ranks no lower than this, unless its cosine shows that the shared word is a coincidence.
const LAST_PLACE_FOR_WORDS: usize = 5;
const COINCIDENCE_COSINE: f32 = 0.15;

pub struct Hit {
    pub memory: Memory,
    pub relevance: Relevance,
    score: f32,
    /// The share of the query's words that the memory holds, by their weight.
    coverage: f32,
}

/// Whether a memory matches well enough to be shown where nobody asked for it. The strongest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    ByWords,
    ByMeaning,
    Weak,
}

/// Returns the memories that share words with the query or are near it in meaning, best first.
pub fn rank(tx: &Tx, query: &str, closeness: &Closeness) -> Result<Vec<Hit>> {
    let mut hits = by_words(tx, query)?;
    hits.sort_by(|a, b| {
        b.score
            .total_cmp(&a.score)
            .then(b.memory.id.cmp(&a.memory.id))
    });
    if closeness.cosines.is_empty() {
        return Ok(hits);
    }
    let kept = hits.first().map(|hit| hit.memory.id).filter(|id| {
        closeness
            .cosines
            .get(id)
            .is_none_or(|&it| it >= COINCIDENCE_COSINE)
    });
    add_meaning(tx, &mut hits, closeness)?;
    // The sort is stable, so words decide a tie.
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    if let Some(place) = hits.iter().position(|hit| Some(hit.memory.id) == kept) {
        let hit = hits.remove(place);
        hits.insert(place.min(LAST_PLACE_FOR_WORDS - 1), hit);
    }
    Ok(hits)
}

/// Adds the nearest memories, and makes each score the sum of the two measures, both scaled to run from 0 to 1.
fn add_meaning(tx: &Tx, hits: &mut Vec<Hit>, closeness: &Closeness) -> Result<()> {
    let mut nearest: Vec<_> = closeness
        .cosines
        .iter()
        .map(|(&id, &cosine)| (cosine, id))
        .collect();
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
    nearest.truncate(CANDIDATES as usize);
    let highest = nearest.first().map_or(0.0, |&(cosine, _)| cosine);
    let lowest = nearest.last().map_or(0.0, |&(cosine, _)| cosine);

    let found: HashSet<_> = hits.iter().map(|hit| hit.memory.id).collect();
    for (cosine, id) in nearest {
        if cosine >= MIN_COSINE && !found.contains(&id) {
            hits.push(Hit {
                memory: tx.memory(id)?,
                relevance: Relevance::Weak,
                score: 0.0,
                coverage: 0.0,
            });
        }
    }
    let best_by_words = hits
        .iter()
        .map(|hit| hit.score)
        .fold(f32::MIN_POSITIVE, f32::max);
    for hit in hits {
        let cosine = closeness
            .cosines
            .get(&hit.memory.id)
            .copied()
            .unwrap_or(lowest);
        let meaning = (cosine - lowest).max(0.0) / (highest - lowest).max(f32::MIN_POSITIVE);
        let is_more_than_chance =
            hit.coverage >= MIN_COVERAGE || hit.relevance == Relevance::ByWords;
        let weight = if is_more_than_chance {
            1.0
        } else {
            hit.coverage.powi(2)
        };
        hit.score = meaning + weight * hit.score / best_by_words;
        if closeness.is_close_enough_to_recall(hit.memory.id) {
            hit.relevance = hit.relevance.min(Relevance::ByMeaning);
        }
    }
    Ok(())
}

fn by_words(tx: &Tx, query: &str) -> Result<Vec<Hit>> {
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
    let found = candidates(tx, &counts)?.into_iter();
    Ok(found.map(|found| score(found, &passages)).collect())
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
fn score(found: Indexed, passages: &[Vec<Word>]) -> Hit {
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
    let whole = passages.first().map_or(&[][..], Vec::as_slice);
    let score = shared(whole) / (1.0 + K1 * (1.0 - B + B * found.weight / USUAL_WEIGHT));
    Hit {
        memory: found.memory,
        relevance: if is_relevant {
            Relevance::ByWords
        } else {
            Relevance::Weak
        },
        score,
        coverage: shared(whole) / weight(whole.iter()).max(f32::MIN_POSITIVE),
    }
}

fn weight<'a>(words: impl Iterator<Item = &'a Word>) -> f32 {
    words.map(|word| word.weight).sum()
}
