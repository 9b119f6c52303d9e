//! What a prompt's hook costs over a large memory.

use crate::load::cost;
use crate::support::*;
use crate::{race, report, timed};

/// Twelve words out of 30,000, as uneven as a language's. Each is its own stem.
fn words(seed: usize) -> std::collections::BTreeSet<String> {
    use std::hash::BuildHasher;
    let dice = |index| {
        std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one((seed, index))
    };
    (0..12)
        .map(|index| {
            format!(
                "w{}",
                30_000f64.powf(dice(index) as f64 / u64::MAX as f64) as u32
            )
        })
        .collect()
}

/// Adds synthetic memories after the first, until there are `count`.
fn fill(world: &World, count: usize) {
    let mut ledger = world.ledger();
    let filling = ledger.transaction().unwrap();
    for id in 2..=count {
        let (words, run) = (
            Vec::from_iter(words(id)),
            |sql, values: &[&dyn rusqlite::ToSql]| {
                filling
                    .prepare_cached(sql)
                    .unwrap()
                    .execute(values)
                    .unwrap()
            },
        );
        let sql = "INSERT INTO memories SELECT ?1, scope, ?1, state, ?1, ?2, ?3, json_set(doc, '$.id', 'k' || ?1, '$.text', ?2) FROM memories WHERE entry = 1";
        run(
            sql,
            &[&(id as i64), &words.join(" "), &(words.len() as f64)],
        );
        run(
            "INSERT INTO memory_index (rowid, terms) VALUES (?, '1_' || ?)",
            &[&(id as i64), &words.join(" 1_")],
        );
        for word in words.iter().chain([&String::new()]) {
            run(
                "INSERT INTO memory_terms VALUES (1, ?, 1) ON CONFLICT DO UPDATE SET memories = memories + 1",
                &[word],
            );
        }
    }
    filling.commit().unwrap();
}

pub fn recall() {
    by_words();
    by_meaning();
}

fn by_words() {
    let world = World::new();
    world.hcx(&["memory", "add", "The first"]).ok();
    fill(&world, 100_000);

    let found = std::cell::Cell::new(0);
    let [time] = race(
        190,
        [&|round| {
            let (wanted, thread) = (
                2 + round * 499,
                Thread::root(&world, &format!("thread{round}")),
            );
            let prompt = format!(
                "Please look at how we handle {}, and tell me what you find.",
                Vec::from_iter(words(wanted))[2..].join(" ")
            );
            let (time, said) = timed(
                world.hcx_command(&["hook"]),
                &thread
                    .payload("UserPromptSubmit", json!({ "prompt": prompt }))
                    .to_string(),
            );
            found.set(found.get() + u32::from(said.contains(&format!("k{wanted}@1"))));
            time
        }],
    );
    report(
        "A prompt's hook, over 100,000 memories",
        format!("{time:.1} ms; it recalled {} of 200", found.get()),
        Some(("< 20 ms", time < 20.0)),
    );
}

fn by_meaning() {
    let world = World::new();
    world
        .hcx(&[
            "memory",
            "add",
            "Timestamps are stored in UTC and converted only for display.",
        ])
        .ok();
    world.install_model();
    fill(&world, 10_000);
    // Comparing takes as long whatever a vector holds.
    world.tamper("INSERT INTO memory_vectors SELECT m.scope, m.id, model, randomblob(384) FROM memories m, memory_vectors WHERE m.id > 1");
    let prompt = "The calendar page is misbehaving again. Why does the meeting time show in the wrong timezone? Please find the cause. Add a test for it.";
    let event = |thread| {
        Thread::root(&world, thread)
            .payload("UserPromptSubmit", json!({ "prompt": prompt }))
            .to_string()
    };
    let (time, memory) = cost(&world, &["hook"], &event("measured"));
    let (_, said) = timed(world.hcx_command(&["hook"]), &event("checked"));
    assert!(said.contains("k1@1"), "the model was not used");
    report(
        "A prompt's hook with the model, over 10,000 memories",
        format!("{time:.0} ms, {memory:.0} MiB"),
        Some(("< 250 ms and 150 MiB", time < 250.0 && memory < 150.0)),
    );
}
