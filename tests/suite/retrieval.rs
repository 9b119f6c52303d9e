//! What search finds and what a prompt recalls, over the model-labelled cases in `fixtures/retrieval.toml`.

use serde::Deserialize;

use crate::on_both_stores;
use crate::support::*;

on_both_stores!(the_right_memory_comes_first_and_other_prompts_bring_none);

#[test]
fn the_model_loses_nothing_that_words_find() {
    let (home, _server, world, _) = Store::Sqlite.team("");
    remember_all(&world);
    home.install_model();
    // Meaning may bring more, and in another order.
    let misses = misses(&world, 5);
    assert!(misses.is_empty(), "{misses:#?}");
}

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

fn cases() -> Cases {
    toml_edit::de::from_str(include_str!("../fixtures/retrieval.toml")).unwrap()
}

fn remember_all(world: &World) {
    let mut mcp = Mcp::connect(world, &[]);
    for memory in cases().memory {
        mcp.call("remember_memory", json!({ "text": memory.text }), json!({}));
    }
}

fn recall(root: &Thread, prompt: &str) -> Vec<Value> {
    root.hook("PostCompact", json!({}));
    let context = root.prompt(prompt);
    let shown: Value = context
        .lines()
        .last()
        .map_or(json!({}), |line| line.parse().unwrap());
    shown.as_object().unwrap().values().cloned().collect()
}

/// The searches and prompts that do not have their memory among the first few.
fn misses(world: &World, few: usize) -> Vec<String> {
    let (mut mcp, root) = (Mcp::connect(world, &[]), Thread::root(world, "root"));
    let mut search = |query| -> Vec<Value> {
        let reply = mcp.call("search_memory", json!({ "query": query }), json!({}));
        reply["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["text"].clone())
            .collect()
    };
    let mut misses = Vec::new();
    for memory in cases().memory {
        let searched = memory
            .searches
            .iter()
            .map(|query| (query, search(query.clone())));
        let recalled = memory
            .prompts
            .iter()
            .map(|prompt| (prompt, recall(&root, prompt)));
        for (query, texts) in searched.chain(recalled) {
            if !texts.iter().take(few).any(|text| *text == memory.text) {
                misses.push(format!("{query} → {texts:?}"));
            }
        }
    }
    misses
}

fn the_right_memory_comes_first_and_other_prompts_bring_none(store: Store) {
    let world = store.user("");
    remember_all(&world);
    let misses = misses(&world, 1);
    assert!(misses.is_empty(), "{misses:#?}");
    let root = Thread::root(&world, "other");
    for prompt in cases().nothing {
        assert_eq!(recall(&root, &prompt), [Value::Null; 0], "{prompt}");
    }
}
