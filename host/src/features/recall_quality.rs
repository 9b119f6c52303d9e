//! The ranking against each of its two parts, on the model-labelled sets in `tests/fixtures/paraphrases`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::memory::meaning::Closeness;
use super::memory::ranking::rank;
use crate::config::{Environment, Home, Settings};
use crate::domain::{AgentId, MemoryId, Scope};
use crate::embedding::Installed;
use crate::engine::Service;
use crate::features::catalogue::CATALOGUE;
use crate::protocol::{Body, Request};
use crate::store::cluster::tools;

/// Each query has the place of its memory.
struct Set {
    memories: Vec<String>,
    queries: Vec<(String, usize)>,
}

fn paraphrases(file: &str) -> Set {
    #[derive(Deserialize)]
    struct Case {
        text: String,
        paraphrases: Vec<String>,
        worded: String,
    }
    #[derive(Deserialize)]
    struct File {
        memory: Vec<Case>,
    }
    let cases = toml_edit::de::from_str::<File>(file).unwrap().memory;
    let queries = cases.iter().zip(0..).flat_map(|(case, place)| {
        case.paraphrases
            .iter()
            .chain([&case.worded])
            .map(move |query| (query.clone(), place))
    });
    Set {
        queries: queries.collect(),
        memories: cases.into_iter().map(|case| case.text).collect(),
    }
}

/// The queries are for five of the services, and for the facts that nothing was tuned on.
fn named() -> Set {
    #[derive(Deserialize)]
    struct File {
        services: Vec<String>,
        asides: Vec<String>,
        openings: Vec<String>,
        facts: Vec<[String; 3]>,
    }
    let File {
        services,
        asides,
        openings,
        facts,
    } = toml_edit::de::from_str(include_str!(
        "../../../tests/fixtures/paraphrases/named.toml"
    ))
    .unwrap();
    let mut set = Set {
        memories: vec![],
        queries: vec![],
    };
    for (row, texts) in facts.iter().enumerate() {
        for (column, service) in services.iter().enumerate() {
            let place = set.memories.len();
            let number = 100 + place * 7_919 % 9_000;
            let [memory, queries @ ..] = texts.clone().map(|text| {
                let text = text
                    .replace("{s}", service)
                    .replace("{n}", &number.to_string());
                text.replace("{id}", &format!("OPS-{number}"))
                    .replace("{file}", &format!("etc/gen{number}.yaml"))
            });
            let aside = |step| &asides[place / step % asides.len()];
            set.memories
                .push(format!("{} {memory} {}", aside(1), aside(7)));
            if row % 2 == 1 && (row + column) % 10 == 0 {
                set.queries.extend(queries.map(|query| {
                    (
                        format!("{} {query}", openings[place % openings.len()]),
                        place,
                    )
                }));
            }
        }
    }
    set
}

/// Where each query's memory ranks, from 1: by words alone, by meaning alone, and by both.
fn ranks(set: &Set) -> Vec<[usize; 3]> {
    let folder = tempfile::tempdir().unwrap();
    let (home, scope) = (Home::at(folder.path().into()), Scope("test".into()));
    let read = |file| {
        std::fs::read(tools().join("embedding-model").join(file))
            .expect("the model is missing: run scripts/test")
    };
    let model = Installed::install(
        &home,
        "model",
        &read("onnx/model_quantized.onnx"),
        &read("tokenizer.json"),
    )
    .unwrap()
    .load(&home)
    .unwrap();
    let service = Service::open(
        Environment::at(home.clone()),
        Settings::of_user(&home).unwrap(),
        Duration::from_secs(10),
    )
    .unwrap();
    for text in &set.memories {
        let body = Body::Tool {
            name: "remember_memory".into(),
            arguments: json!({ "text": text }),
            unabridged: false,
        };
        CATALOGUE
            .handle(
                &service,
                &Request::new(scope.clone(), AgentId::Operator.into(), body),
                None,
            )
            .unwrap();
    }
    let vectors = Vec::from_iter(set.memories.iter().map(|text| model.embed(text).unwrap()));
    let mut ranks = vec![];
    for (query, place) in &set.queries {
        let (wanted, asked, mut closeness) = (
            MemoryId(*place as u32 + 1),
            model.embed(query).unwrap(),
            Closeness::default(),
        );
        closeness.cosines.extend(
            (1..)
                .map(MemoryId)
                .zip(vectors.iter().map(|it| it.cosine(&asked))),
        );
        let rank_with = |closeness: &Closeness| {
            let hits = service
                .ledger
                .read(&scope, |tx| rank(tx, query, closeness))
                .unwrap();
            hits.iter()
                .position(|hit| hit.memory.id == wanted)
                .map_or(usize::MAX, |place| place + 1)
        };
        let nearer = closeness
            .cosines
            .values()
            .filter(|&&cosine| cosine > closeness.cosines[&wanted])
            .count();
        ranks.push([
            rank_with(&Closeness::default()),
            nearer + 1,
            rank_with(&closeness),
        ]);
    }
    ranks
}

/// `scripts/test --nocapture both_measures` prints the figures.
#[test]
fn both_measures_together_beat_each_alone_on_names_and_keep_level_on_paraphrases() {
    let held_out = paraphrases(include_str!(
        "../../../tests/fixtures/paraphrases/held_out.toml"
    ));
    // Words have nothing to add where a query shares none with its memory, so there they must only do little harm.
    for (name, set, lead) in [("paraphrases", held_out, -0.02), ("names", named(), 0.02)] {
        let ranks = ranks(&set);
        let mean = |of: fn(usize) -> f64| {
            [0, 1, 2]
                .map(|way| ranks.iter().map(|it| of(it[way])).sum::<f64>() / ranks.len() as f64)
        };
        let (reciprocal, top_ten) = (
            mean(|rank| 1.0 / rank as f64),
            mean(|rank| f64::from(rank <= 10)),
        );
        let figures = format!(
            "{name}, {} queries, by words, meaning and both: mean reciprocal rank {reciprocal:.3?}, top ten {top_ten:.3?}",
            ranks.len()
        );
        println!("{figures}");
        let [words, meaning, both] = reciprocal;
        assert!(both > words.max(meaning) + lead, "{figures}");
    }
}
