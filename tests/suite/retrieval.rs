//! What search finds and what a prompt recalls, over the model-labelled cases in `fixtures/retrieval.toml`.

use serde::Deserialize;

use crate::on_both_stores;
use crate::support::*;

on_both_stores!(the_right_memory_comes_first_and_other_prompts_bring_none);

#[derive(Deserialize)]
struct Cases {
    nothing: Vec<String>,
    memory: Vec<Memory>,
}

#[derive(Deserialize)]
struct Memory {
    text: String,
    #[serde(default)]
    prompts: Vec<String>,
    #[serde(default)]
    searches: Vec<String>,
}

fn the_right_memory_comes_first_and_other_prompts_bring_none(store: Store) {
    let cases: Cases = toml_edit::de::from_str(include_str!("../fixtures/retrieval.toml")).unwrap();
    let (world, mut misses) = (store.user(""), Vec::new());
    let (mut mcp, root) = (Mcp::connect(&world, &[]), Thread::root(&world, "root"));
    for memory in &cases.memory {
        mcp.call("remember_memory", json!({ "text": memory.text }), json!({}));
    }
    let recall = |prompt: &str| {
        root.hook("PostCompact", json!({}));
        let context = root.prompt(prompt);
        let shown: Value = context
            .lines()
            .last()
            .map_or(json!({}), |line| line.parse().unwrap());
        shown
            .as_object()
            .unwrap()
            .values()
            .next()
            .cloned()
            .unwrap_or_default()
    };
    for memory in &cases.memory {
        let mut search = |query| {
            mcp.call("search_memory", json!({ "query": query }), json!({}))["results"][0]["text"]
                .clone()
        };
        let searched = memory.searches.iter().map(|query| (query, search(query)));
        let firsts = searched.chain(memory.prompts.iter().map(|prompt| (prompt, recall(prompt))));
        misses.extend(firsts.filter(|(_, first)| *first != memory.text));
    }
    misses.extend(
        cases
            .nothing
            .iter()
            .map(|prompt| (prompt, recall(prompt)))
            .filter(|(_, first)| !first.is_null()),
    );
    let misses: Vec<_> = misses
        .iter()
        .map(|(query, first)| format!("{query} → {first}"))
        .collect();
    assert!(misses.is_empty(), "{misses:#?}");
}
