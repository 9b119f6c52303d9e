//! `hcx usage --sessions`, on transcripts that real Codex cannot be made to write here.

use std::io::Write;
use std::path::PathBuf;

use crate::assert_has;
use crate::support::*;

const PARENT: &str = "01a2ae34-5692-72c2-b685-d347727cc65a";
const FORK: &str = "01a2ae34-5ad0-71d1-b326-db72afbda98f";
const PARENTS_TURN: &str = "01a2ae34-56e0-7833-ae00-d12ed72c4aa8";
const FORKS_TURN: &str = "01a2ae34-5b18-7e81-8aa6-54a9657d5624";

fn line(hours_ago: u64, kind: &str, payload: Value) -> String {
    let at = jiff::Timestamp::from_second((unix_time() - hours_ago * 3_600) as i64).unwrap();
    format!(
        "{}\n",
        json!({ "timestamp": at.to_string(), "type": kind, "payload": payload })
    )
}

fn header(id: &str, extra: Value) -> String {
    line(
        100,
        "session_meta",
        merged(json!({ "id": id, "cwd": "/gone/app" }), extra),
    )
}

fn turn(id: &str) -> String {
    line(
        100,
        "turn_context",
        json!({ "turn_id": id, "model": "luna" }),
    )
}

fn count(hours_ago: u64, total: u64, last: u64) -> String {
    let info = json!({ "total_token_usage": { "input_tokens": total }, "last_token_usage": { "input_tokens": last } });
    line(
        hours_ago,
        "event_msg",
        json!({ "type": "token_count", "info": info }),
    )
}

fn path(world: &World, name: &str) -> PathBuf {
    world.user.join(".codex").join(name)
}

/// The total, and how many bytes were read for it.
fn read(world: &World) -> (u64, usize) {
    let report = world.json(&["usage", "--sessions"]);
    (
        report["tokens"].as_u64().unwrap(),
        report["bytes_read"].as_u64().unwrap() as usize,
    )
}

#[test]
fn a_fork_that_copies_its_parents_counts_and_a_revert_count_once() {
    let world = World::with("prices.luna = { input = 0, output = 0 }");
    world.configure("prices.luna = { input = 2, output = 2 }");
    let shared = [
        turn(PARENTS_TURN),
        count(50, 4_000, 4_000),
        count(50, 9_000, 5_000),
    ]
    .concat();
    world.write(
        path(&world, "sessions/a.jsonl"),
        header(PARENT, json!({})) + &shared + &count(1, 4_200, 200),
    );
    let origin = json!({ "subagent": { "thread_spawn": { "parent_thread_id": PARENT, "agent_path": HOSTILE } } });
    let own = turn(FORKS_TURN) + &count(1, 9_070, 70);
    world.write(
        path(&world, "sessions/b.jsonl"),
        header(FORK, json!({ "forked_from_id": PARENT, "source": origin })) + &shared + &own,
    );

    let report = world.json(&["usage", "--sessions"]);
    assert_eq!(
        (&report["tokens"], &report["cost_usd"]),
        (&json!(9_270), &json!(0.01854))
    );
    for (group, name, tokens) in [
        ("by_project", "/gone/app", 9_270),
        ("by_session", PARENT, 9_270),
        ("by_subagent", HOSTILE, 70),
        ("by_model", "luna", 9_270),
    ] {
        assert_eq!(
            (&report[group][0]["name"], &report[group][0]["tokens"]),
            (&json!(name), &json!(tokens))
        );
    }
    assert_eq!(report["by_day"][1]["tokens"], 270);
    assert_eq!(
        world.json(&["usage", "--sessions", "--since", "1d"])["tokens"],
        270
    );
    assert!(!world.hcx(&["usage", "--sessions"]).ok().contains('\u{1b}'));
    assert!(!world.home.join("ledger.sqlite").exists());
}

#[test]
fn only_what_is_new_is_read_again() {
    let world = World::new();
    assert_eq!(read(&world), (0, 0));
    let live = path(&world, "sessions/2026/01/02/a.jsonl");
    let mut text = header(PARENT, json!({})) + &count(1, 100, 100);
    world.write(&live, &text);
    assert_eq!([read(&world), read(&world)], [(100, text.len()), (100, 0)]);

    let more = count(1, 130, 30);
    let mut file = std::fs::File::options().append(true).open(&live).unwrap();
    for (piece, expected) in [(&more[..40], (100, 0)), (&more[40..], (130, more.len()))] {
        file.write_all(piece.as_bytes()).unwrap();
        assert_eq!(read(&world), expected);
    }

    text =
        header(PARENT, json!({})) + &count(1, 700, 700) + &count(1, 900, 200) + &count(1, 950, 50);
    world.write(&live, &text);
    assert_eq!(read(&world), (950, text.len()), "a file that was rewritten");

    let compressed = zstd::encode_all(text.as_bytes(), 0).unwrap();
    world.write(path(&world, "archived_sessions/a.jsonl.zst"), &compressed);
    assert_eq!(read(&world), (950, 0), "both forms at once");
    std::fs::remove_file(&live).unwrap();
    assert_eq!([read(&world), read(&world)], [(950, text.len()), (950, 0)]);

    world.write(world.home.join("transcript-summaries.json"), "{ damaged");
    world.write(path(&world, "sessions/broken.jsonl.zst"), "not compressed");
    let report = world.json(&["usage", "--sessions"]);
    assert_eq!(report["tokens"], 950);
    assert_has!(report["warnings"], "broken.jsonl.zst");
}

#[test]
fn a_fork_with_no_turn_ids_is_told_from_its_copy_by_the_parents_lines() {
    let world = World::new();
    let shared = count(50, 4_000, 4_000) + &count(50, 9_000, 5_000);
    world.write(
        path(&world, "sessions/a.jsonl.zst"),
        zstd::encode_all((header(PARENT, json!({})) + &shared).as_bytes(), 0).unwrap(),
    );
    world.write(
        path(&world, "sessions/b.jsonl"),
        header(FORK, json!({ "forked_from_id": PARENT })) + &shared + &count(1, 9_070, 70),
    );
    assert_eq!(read(&world).0, 9_070);
}

#[test]
fn several_homes_are_read_and_one_unknown_model_leaves_the_total_an_estimate() {
    let mut world = World::new();
    for (home, model, hours_ago) in [("one", "gpt-5.6-sol", 0), ("two", "mystery", 72)] {
        let text = header(home, json!({}))
            + &line(100, "turn_context", json!({ "model": model }))
            + &count(hours_ago, 100_000, 100_000);
        world.write(format!("../{home}/sessions/{home}.jsonl"), text);
    }
    world.set(
        "CODEX_HOME",
        format!("{0}/one, {0}/two", world.user.display()),
    );
    let date = jiff::Timestamp::now()
        .to_zoned_datetime(jiff::tz::TimeZone::UTC)
        .date()
        .saturating_sub(jiff::Span::new().days(5))
        .to_string();
    for (since, usd, is_estimate) in [
        ("today", 0.5, false),
        ("Yesterday", 0.5, false),
        (&date, 3.5, true),
        ("5d", 3.5, true),
    ] {
        let report = world.json(&["usage", "--since", since]);
        assert_eq!(
            json!([report["cost_usd"], report["is_estimate"]]),
            json!([usd, is_estimate]),
            "{since}"
        );
    }
    assert_has!(world.hcx(&["usage"]).ok(), "200K", "~$3.50");
    assert_eq!(world.hcx(&["usage", "--since", "soon"]).code, Some(2));
}
