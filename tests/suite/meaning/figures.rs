//! The figures in `docs/memory.md`, over the model-labelled cases that no threshold was fitted to.

use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize)]
struct Cases {
    unrelated: Vec<String>,
    memory: Vec<Memory>,
}

#[derive(Deserialize)]
struct Memory {
    text: String,
    paraphrases: Vec<String>,
    worded: String,
}

/// What one prompt brings.
struct Outcome {
    /// The results of a search, best first.
    found: Vec<String>,
    recalled: Vec<String>,
}

impl Outcome {
    fn is_in_top_five(&self, memory: &String) -> bool {
        self.found.iter().take(5).any(|it| it == memory)
    }
}

fn outcomes(world: &World, prompts: &[&String]) -> Vec<Outcome> {
    let (mut mcp, root) = (Mcp::connect(world, &[]), Thread::root(world, "root"));
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    let outcome = |prompt: &&String| {
        let reply = mcp.call(
            "search_memory",
            json!({ "query": prompt, "limit": 60 }),
            json!({}),
        );
        root.hook("PostCompact", json!({}));
        let shown = root
            .prompt(prompt)
            .lines()
            .last()
            .map_or(json!({}), |line| line.parse().unwrap());
        Outcome {
            found: reply["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| text(&it["text"]))
                .collect(),
            recalled: shown.as_object().unwrap().values().map(text).collect(),
        }
    };
    prompts.iter().map(outcome).collect()
}

#[test]
fn held_out_paraphrases_are_found_and_nothing_that_words_found_is_lost() {
    let cases: Cases =
        toml_edit::de::from_str(include_str!("../../fixtures/paraphrases/held_out.toml")).unwrap();
    // A server loads the model once for all of these prompts.
    let (home, _server, world, _) = Store::Sqlite.team("memory.capture_prompts = false");
    let mut related = Vec::new();
    for memory in &cases.memory {
        world
            .agent("a")
            .ok("remember_memory", json!({ "text": memory.text }));
        related.extend(
            memory
                .paraphrases
                .iter()
                .chain([&memory.worded])
                .map(|prompt| (prompt, &memory.text)),
        );
    }
    let prompts: Vec<_> = related
        .iter()
        .map(|(prompt, _)| *prompt)
        .chain(&cases.unrelated)
        .collect();
    let by_words = outcomes(&world, &prompts);
    home.install_model();
    let by_meaning = outcomes(&world, &prompts);

    let (mut wordless, mut in_top_five, mut recalled, mut lost) = (0, 0, 0, Vec::new());
    for (((prompt, memory), before), after) in related.iter().zip(&by_words).zip(&by_meaning) {
        if !before.found.contains(memory) {
            wordless += 1;
            in_top_five += usize::from(after.is_in_top_five(memory));
            recalled += usize::from(after.recalled.contains(memory));
        }
        let search_lost_it = before.is_in_top_five(memory) && !after.is_in_top_five(memory);
        let recall_lost_it = before.recalled.contains(memory) && !after.recalled.contains(memory);
        if search_lost_it || recall_lost_it {
            lost.push(prompt);
        }
    }
    let false_recalls = |outcomes: &[Outcome]| {
        outcomes[related.len()..]
            .iter()
            .filter(|it| !it.recalled.is_empty())
            .count()
    };
    let figures = format!(
        "Of {wordless} prompts that share no word with their memory, {in_top_five} have it in the top five and {recalled} recall it. \
         Of {} unrelated prompts, {} recall something, and {} did by words alone. Lost: {lost:?}",
        cases.unrelated.len(),
        false_recalls(&by_meaning),
        false_recalls(&by_words),
    );
    println!("{figures}");
    assert!(wordless >= 100 && lost.is_empty(), "{figures}");
    assert!(
        100 * in_top_five >= 65 * wordless && 100 * recalled >= 25 * wordless,
        "{figures}"
    );
    assert!(
        10 * false_recalls(&by_meaning) <= cases.unrelated.len(),
        "{figures}"
    );
}
