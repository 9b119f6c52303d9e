//! Search and recall by meaning, with the real embedding model.

mod figures;
mod installing;
mod recalling;

use crate::support::*;

const FACT: &str = "Timestamps are stored in UTC and converted only for display.";
/// It shares no word with `FACT`.
const PARAPHRASE: &str = "Why is the meeting hour wrong in another timezone?";

fn remember(world: &World, text: &str) {
    world.hcx(&["memory", "add", text]).ok();
}

/// The texts that a search finds, best first.
fn search(world: &World, query: &str) -> Vec<Value> {
    let found = world.json(&["memory", "search", query])["results"].take();
    found
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["text"].clone())
        .collect()
}
