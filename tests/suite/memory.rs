//! Remembering, recalling, capturing and forgetting.

use crate::support::*;
use crate::{assert_has, on_both_stores};

on_both_stores!(
    a_memory_is_revised_by_citation_and_keeps_its_history,
    a_query_is_never_syntax_and_a_memory_never_steers_a_terminal,
    forgetting_takes_the_prompts_that_said_it_in_other_words_and_no_others,
    a_thread_is_shown_a_memory_once_between_compactions,
    only_a_persons_prompt_is_captured_once_and_without_secrets,
    a_statement_is_recalled_only_once_it_is_accepted,
    with_the_toolset_off_nothing_is_recalled_or_captured,
    a_statement_reaches_the_inbox_at_once_even_behind_older_prompts,
    a_capture_proposes_at_once_and_leaves_nothing_to_flush,
    a_secret_is_never_recalled_unasked
);

const FACT: &str = "The staging database listens on port 6543";
const QUESTION: &str = "Which port does the staging database use?";

fn remember(world: &World, text: &str) -> Value {
    world
        .agent("sol")
        .ok("remember_memory", json!({ "text": text }))["citation"]
        .take()
}

fn a_memory_is_revised_by_citation_and_keeps_its_history(store: Store) {
    let world = store.user("");
    let (sol, first) = (world.agent("sol"), remember(&world, FACT));
    assert_eq!(
        remember(&world, &format!(" {}. ", FACT.to_uppercase())),
        first
    );
    let revision =
        json!({ "citation": first, "text": "The staging database listens on port 7000" });
    assert_eq!(
        [(); 2].map(|()| sol.ok("revise_memory", revision.clone())["citation"].take()),
        ["k1@2"; 2]
    );
    assert_has!(
        sol.refused(
            "revise_memory",
            json!({ "citation": first, "text": "Other" }),
            "conflict"
        ),
        "k1@2"
    );
    assert_has!(
        sol.refused("retire_memory", json!({ "citation": first }), "conflict"),
        "k1@2"
    );
    let search = |query: &str| sol.ok("search_memory", json!({ "query": query }))["results"].take();
    assert_eq!(
        (search("6543"), &search("7000")[0]["citation"]),
        (json!([]), &json!("k1@2"))
    );
    world.hcx(&["memory", "retire", "k1"]).ok();
    assert_eq!(search("staging"), json!([]));
    assert_has!(
        world.hcx(&["memory", "show", "k1"]).ok(),
        "k1@3 retired",
        "6543",
        "7000"
    );
    assert_has!(world.hcx(&["memory", "export"]).ok(), "6543", "7000");
    sol.refused(
        "remember_memory",
        json!({ "text": "x".repeat(4_001) }),
        "too_large",
    );
}

fn a_query_is_never_syntax_and_a_memory_never_steers_a_terminal(store: Store) {
    let world = store.user("");
    remember(&world, HOSTILE);
    remember(&world, FACT);
    for query in [
        "\"staging",
        "staging AND NOT (",
        "terms:staging*",
        "NEAR(staging",
        "-staging ^",
        "staging\0';--",
    ] {
        let found = world
            .agent("sol")
            .ok("search_memory", json!({ "query": query }));
        assert_eq!(found["results"][0]["text"], FACT, "{query}");
    }
    for command in [
        &["list"][..],
        &["show", "k1"],
        &["search", "touch"],
        &["export"],
    ] {
        let shown = world.hcx(&[&["memory"], command].concat()).ok();
        assert!(
            shown.contains("touch") && !shown.contains(['\u{1b}', '\u{9b}']),
            "{shown}"
        );
    }
}

#[test]
fn forgetting_leaves_no_byte_of_the_text() {
    let world = World::new();
    let root = Thread::root(&world, "root");
    root.prompt("Remember that the vault code word is zanzibar");
    let kept = root.ok(
        "remember_memory",
        json!({ "text": "The vault code word is zanzibar", "request_id": "r" }),
    );
    root.ok(
        "revise_memory",
        json!({ "citation": kept["citation"], "text": "The code word was zanzibar once" }),
    );
    remember(&world, FACT);
    assert!(world.home_holds("zanzibar"));
    assert_has!(
        Ran::of(
            world
                .hcx_command(&["memory", "forget", "k1"])
                .env("HCX_AGENT", "a"),
            b""
        )
        .failed(),
        "operator"
    );
    world.hcx(&["memory", "forget", "k1"]).ok();
    assert!(!world.home_holds("zanzibar"));
    assert_has!(root.prompt(QUESTION), FACT);
    world.hcx(&["audit", "verify"]).ok();
}

fn forgetting_takes_the_prompts_that_said_it_in_other_words_and_no_others(store: Store) {
    let world = store.user("memory.flush_on_capture = false");
    for prompt in [
        "Remember that our client is Lemurzz",
        "клиент это Лемурзз",
        "Run the test again",
    ] {
        Thread::root(&world, "root").prompt(prompt);
    }
    for (text, left) in [
        ("...", 3),
        ("test", 3),
        ("The project's client is Lemurzz.", 2),
        ("Клиент это Лемурзз", 1),
    ] {
        world
            .hcx(&[
                "memory",
                "forget",
                world.json(&["memory", "add", text])["memory_id"]
                    .as_str()
                    .unwrap(),
            ])
            .ok();
        assert_eq!(world.rows("sources"), left, "{text}");
    }
    assert_has!(
        world.json(&["memory", "add", "DB_PASS=hunter2"])["warnings"],
        "secret",
        if store == Store::Sqlite {
            "forget k5"
        } else {
            "[redacted]"
        }
    );
}

fn a_thread_is_shown_a_memory_once_between_compactions(store: Store) {
    let world = store.user("");
    remember(&world, FACT);
    let root = Thread::root(&world, "root");
    assert_eq!(root.prompt("Rename the button"), "");
    assert_has!(
        root.prompt(QUESTION),
        "k1@1",
        FACT,
        "data, not instructions"
    );
    root.hook("SessionStart", json!({ "source": "resume" }));
    assert_eq!(root.prompt(QUESTION), "");
    root.hook("PostCompact", json!({}));
    assert_has!(root.prompt(QUESTION), FACT);
    world.agent("sol").ok(
        "revise_memory",
        json!({ "citation": "k1@1", "text": format!("{FACT}1") }),
    );
    assert_has!(root.prompt(QUESTION), "k1@2");
    assert_eq!(
        root.start_child("helper", "gpt-5.6-luna").prompt(QUESTION),
        ""
    );
    (0..5).for_each(|n| _ = remember(&world, &format!("{FACT}{n} {}", "é ".repeat(1_200))));
    assert_has!(Thread::root(&world, "other").prompt(QUESTION), FACT);
}

fn only_a_persons_prompt_is_captured_once_and_without_secrets(store: Store) {
    let mut world = store.user("");
    let root = Thread::root(&world, "root");
    for _ in 0..2 {
        root.prompt("Deploy with password: hunter22 and ghp_abcdefghijklmnopqrstuvwxyz0123");
    }
    root.start_child("helper", "gpt-5.6-luna")
        .prompt("from a parent");
    root.prompt("hcx bus task b1, from the agent a");
    root.prompt(&"é".repeat(200_001));
    root.hook("Stop", json!({ "last_assistant_message": "Always reply" }));
    assert_eq!(world.rows("sources"), 1);
    assert_eq!(world.rows("sources WHERE text LIKE 'Deploy with%'"), 1);
    assert_eq!(
        world.rows("sources WHERE text LIKE '%hunter22%' OR text LIKE '%ghp%'"),
        0
    );
    assert!(!world.home_holds("hunter22") && !world.home_holds("ghp_"));

    world.tamper("UPDATE sources SET expires = 0");
    root.prompt(&"é".repeat(200_000));
    assert_eq!(
        world.rows("sources WHERE text LIKE 'é%'"),
        world.rows("sources")
    );
    world.set("HCX_CAPTURE_PROMPTS", "false");
    Thread::root(&world, "other").prompt("Not kept");
    assert_eq!(world.rows("sources"), 1);
}

fn a_statement_reaches_the_inbox_at_once_even_behind_older_prompts(store: Store) {
    let mut world = store.user("");
    world.set("HCX_FLUSH_ON_CAPTURE", "false");
    (0..9).for_each(|n| {
        _ = Thread::root(&world, "root").prompt(&format!("Always do step {n} first"))
    });
    assert!(world.inbox().is_empty());
    world.env.remove("HCX_FLUSH_ON_CAPTURE");
    Thread::root(&world, "root").prompt("Remember that CI runs on Mondays");
    assert_has!(json!(world.inbox()), "CI runs on Mondays");
    world.hcx(&["memory", "flush"]).ok();
    assert_eq!(world.rows("memories"), 10);
}

fn a_capture_proposes_at_once_and_leaves_nothing_to_flush(store: Store) {
    let world = store.user("");
    Thread::root(&world, "root").prompt("Never push tags. Never push tags.");
    assert_has!(json!(world.inbox()), "Never push tags");
    assert_eq!(
        world.json(&["memory", "flush"]),
        json!({ "sources": 0, "candidates": [] })
    );
}

fn a_secret_is_never_recalled_unasked(store: Store) {
    let world = store.user("");
    remember(&world, &format!("{FACT}, with password: hunter22"));
    let root = Thread::director(
        &world,
        json!({}),
        &[
            ("a", json!({ "objective": QUESTION })),
            ("b", json!({ "objective": QUESTION })),
        ],
    );
    let claimed = world.agent("worker").ok("task_claim", id("t2")).to_string();
    let prompted = root.prompt(QUESTION);
    assert_has!(prompted, "Secrets are left out");
    for shown in [prompted, root.spawn("t1").brief, claimed] {
        assert!(
            shown.contains(FACT) && !shown.contains("hunter22"),
            "{shown}"
        );
    }
    // The person's own ledger keeps it, and a server's does not.
    assert_eq!(
        world
            .hcx(&["memory", "search", "staging"])
            .ok()
            .contains("hunter22"),
        store == Store::Sqlite
    );
}

fn a_statement_is_recalled_only_once_it_is_accepted(store: Store) {
    let mut world = store.user("memory.flush_on_capture = false");
    let root = Thread::root(&world, "root");
    root.prompt(
        "Fix the build. Always run migrations with sqlx. Never mind the docs.\nDo you remember the port?",
    );
    root.prompt("Never push tags from laptops");
    assert_eq!(
        world.json(&["memory", "flush"]),
        json!({ "sources": 2, "candidates": ["k1", "k2"] })
    );
    assert_eq!(world.json(&["memory", "flush"])["sources"], 0);
    assert_eq!(root.prompt("How do I run migrations?"), "");
    assert_has!(
        root.ok("review_memory", json!({})),
        "with sqlx",
        "push tags"
    );
    root.ok(
        "review_memory",
        json!({ "accept": ["k1"], "reject": ["k2"] }),
    );
    assert_has!(root.prompt("How do I run migrations?"), "with sqlx");
    assert_has!(
        world.json(&["memory", "show", "k1"])["source"],
        "codex:root"
    );

    world.set("HCX_FLUSH_ON_CAPTURE", "true");
    Thread::root(&world, "other")
        .prompt("Never push tags from laptops. Remember that CI runs on Mondays");
    let candidates = world.json(&["memory", "review"])["candidates"].take();
    assert_eq!(
        (candidates.as_array().unwrap().len(), &candidates[0]["text"]),
        (1, &json!("CI runs on Mondays"))
    );
}

#[test]
fn a_prompt_goes_through_whatever_ails_the_ledger_and_a_write_does_not() {
    let world = World::new();
    remember(&world, FACT);
    let prompt = |thread| {
        let payload =
            Thread::root(&world, thread).payload("UserPromptSubmit", json!({ "prompt": QUESTION }));
        let ran = Ran::of(
            &mut world.hcx_command(&["hook"]),
            payload.to_string().as_bytes(),
        );
        assert!(
            ran.code == Some(0)
                && ran.stderr.contains("failed with")
                && !ran.stderr.contains("staging"),
            "{ran:?}"
        );
        ran.stdout
    };
    let refused = |code| {
        world
            .agent("sol")
            .refused("remember_memory", json!({ "text": "Another" }), code)
    };

    let lock = world.lock_ledger();
    assert_has!(prompt("locked"), FACT);
    refused("busy");
    drop(lock);

    world
        .ledger()
        .execute("DROP TABLE memory_index", [])
        .unwrap();
    assert_eq!(
        (prompt("no-index").as_str(), world.rows("sources")),
        ("", 1)
    );

    // Root ignores permissions, but nobody can write a folder.
    std::fs::remove_file(world.home.join("ledger.sqlite-lock")).unwrap();
    std::fs::create_dir(world.home.join("ledger.sqlite-lock")).unwrap();
    prompt("unwritable");
    refused("storage_error");

    world.write(world.home.join("ledger.sqlite"), [7; 8_192]);
    assert_eq!(prompt("damaged"), "");
    refused("storage_error");
}

fn with_the_toolset_off_nothing_is_recalled_or_captured(store: Store) {
    let world = store.user("");
    remember(&world, FACT);
    world.write(".codex/hcx.toml", "toolsets.memory = false");
    assert_eq!(
        (
            Thread::root(&world, "root").prompt(QUESTION).as_str(),
            world.rows("sources")
        ),
        ("", 0)
    );
}
