//! What prompts and briefs get, and what becomes of the vectors.

use super::*;
use crate::{assert_has, on_both_stores};

on_both_stores!(
    a_vector_follows_its_memory_until_it_is_forgotten,
    a_brief_holds_the_memories_that_bear_on_its_task
);

fn a_vector_follows_its_memory_until_it_is_forgotten(store: Store) {
    let world = store.user("");
    world.install_model();
    remember(&world, FACT);
    eventually("the new memory is read in the background", || {
        world.rows("memory_vectors") == 1
    });
    assert_eq!(search(&world, PARAPHRASE), [FACT]);
    // On a busy machine a prompt may go by words alone.
    eventually("the paraphrase recalls it", || {
        Thread::root(&world, "root")
            .prompt(PARAPHRASE)
            .contains(FACT)
    });
    assert_eq!(
        Thread::root(&world, "other").prompt("Reverse this linked list"),
        ""
    );

    let revised = "Images are compressed before they are uploaded.";
    world.agent("a").ok(
        "revise_memory",
        json!({ "citation": "k1@1", "text": revised }),
    );
    assert!(search(&world, PARAPHRASE).is_empty());
    assert_eq!(search(&world, "shrink a photo"), [revised]);
    world.await_vectors();
    world.hcx(&["memory", "forget", "k1"]).ok();
    assert_eq!(world.rows("memory_vectors"), 0);
    if store == Store::Postgres {
        assert!(!world.home.join("models").exists());
        assert_has!(
            world.hcx(&["memory", "model", "install"]).failed(),
            "the server runs the model"
        );
    }
}

fn a_brief_holds_the_memories_that_bear_on_its_task(store: Store) {
    let world = store.user("");
    let by_path = "Files in billing/invoices are generated.";
    remember(&world, FACT);
    remember(&world, by_path);
    (0..5).for_each(|n| {
        remember(
            &world,
            &format!(
                "The importer retries uploads {n} times. {}",
                "So. ".repeat(100)
            ),
        )
    });
    world.install_model();
    let root = Thread::director(
        &world,
        json!({}),
        &[
            ("by-meaning", json!({ "objective": PARAPHRASE })),
            (
                "by-path",
                json!({ "objective": "Tidy up", "writes": ["billing/invoices"] }),
            ),
            ("unrelated", json!({ "objective": "Reverse a linked list" })),
            (
                "many",
                json!({ "objective": "Change how the importer retries uploads" }),
            ),
            ("unhooked", json!({ "objective": PARAPHRASE })),
        ],
    );
    let [by_meaning, with_path, unrelated, many] =
        ["t1", "t2", "t3", "t4"].map(|task| root.spawn(task).brief);
    assert_has!(by_meaning, FACT, "k1@1", "data, not instructions");
    assert_has!(with_path, by_path);
    assert!(
        !by_meaning.contains(by_path) && !unrelated.contains("memory"),
        "{unrelated}"
    );
    let memories = many.lines().last().unwrap();
    assert!(
        memories.contains("retries") && memories.len() <= 1_000,
        "{memories}"
    );
    assert_eq!(
        world.agent("worker").ok("task_claim", id("t5"))["memories"],
        json!({ "k1@1": FACT })
    );
}

#[test]
fn only_a_persons_prompt_loads_the_model_and_it_does_not_wait_for_a_slow_one() {
    let world = World::new();
    remember(&world, FACT);
    world.install_model();
    let root = Thread::director(
        &world,
        json!({}),
        &[("a", json!({ "objective": PARAPHRASE }))],
    );
    // Whoever opens this pipe to read it waits for ever, and so would miss the hook's deadline.
    world.sh("cd ~/.local/share/hcx/models/*/; rm model.onnx; mkfifo model.onnx");
    root.hook("SessionStart", json!({ "source": "resume" }));
    let worker = root.spawn("t1");
    assert_has!(worker.brief, FACT);
    assert_eq!(worker.try_shell(1), (1, vec![]));
    assert!(worker.stop(false).is_some());
    assert_has!(root.prompt("How are timestamps stored?"), FACT);
}

#[test]
fn texts_that_the_model_cannot_read_are_left_to_words() {
    let world = World::new();
    let memories = [
        "数据库迁移必须用脚本执行",
        "Die Zeitstempel werden immer in der Datenbank gespeichert.",
        FACT,
    ];
    memories.iter().for_each(|text| remember(&world, text));
    world.install_model();
    for prompt in [
        "请把这个按钮改成红色",
        "Kannst du mir bitte die Funktion erklären, die ich hier habe?",
        "go on",
        "🙂",
    ] {
        assert_eq!(Thread::root(&world, "root").prompt(prompt), "", "{prompt}");
    }
    assert_eq!(search(&world, "数据库迁移"), [memories[0]]);
}
