//! Every response is charged once, whatever becomes of the running totals in its transcript.

use crate::support::*;

/// A line of a transcript.
#[derive(Clone, Copy, Debug)]
enum Line {
    /// A `token_count`: the running total, and what the last response used.
    Count(u64, u64),
    /// A `token_usage_record`: the running total, and what its response used.
    Record(u64, u64),
    /// Something that the model said.
    Output,
    Compacted,
}
use Line::*;

fn write(thread: &Thread, lines: &[Line]) {
    let usage = |tokens: u64| json!({ "input_tokens": tokens });
    for line in lines {
        match *line {
            Count(total, last) => {
                let info =
                    json!({ "total_token_usage": usage(total), "last_token_usage": usage(last) });
                thread.record("event_msg", json!({ "type": "token_count", "info": info }));
            }
            Record(total, own) => thread.record(
                "token_usage_record",
                json!({ "usage": usage(own), "thread_token_usage": usage(total) }),
            ),
            Output => thread.record(
                "response_item",
                json!({ "type": "message", "role": "assistant" }),
            ),
            Compacted => thread.record("compacted", json!({})),
        }
    }
}

fn charged(world: &World) -> Value {
    world.json(&["usage"])["total"]["tokens"].take()
}

#[test]
fn each_response_is_charged_once() {
    let cases: [(&str, &[Line], &[Line], u64); 11] = [
        (
            "a resume",
            &[],
            &[
                Count(1000, 1000),
                Count(5000, 4000),
                Count(700, 700),
                Count(2000, 1300),
            ],
            7000,
        ),
        (
            "a revert",
            &[],
            &[
                Count(1000, 1000),
                Count(5000, 4000),
                Count(700, 200),
                Count(2000, 1300),
            ],
            6500,
        ),
        (
            "an overflow",
            &[],
            &[Count(1000, 1000), Count(0, 0), Count(700, 700)],
            1700,
        ),
        (
            "a resume past the old total",
            &[],
            &[Count(1000, 1000), Count(3000, 3000)],
            4000,
        ),
        (
            "a resume at the old total",
            &[],
            &[Output, Count(110, 110), Output, Count(110, 110)],
            220,
        ),
        (
            "repeats",
            &[],
            &[
                Count(900, 900),
                Count(900, 900),
                Compacted,
                Count(900, 0),
                Count(950, 50),
            ],
            950,
        ),
        (
            "a count that was never written",
            &[],
            &[Count(100, 100), Count(900, 300)],
            900,
        ),
        (
            "records ahead of counts",
            &[Record(1_400_000, 400_000), Count(1_000_000, 500)],
            &[Record(1_401_000, 1000), Count(1_001_000, 1000)],
            1000,
        ),
        (
            "a remote compaction before and in the mission",
            &[
                Count(100, 100),
                Record(500, 400),
                Compacted,
                Record(530, 30),
            ],
            &[Count(130, 30), Record(930, 400), Compacted, Count(130, 0)],
            430,
        ),
        ("a forked root", &[], &[Count(2_001_000, 1000)], 1000),
        (
            "a forked root with records",
            &[Record(2_001_000, 1000)],
            &[Count(2_001_000, 1000)],
            1000,
        ),
    ];
    for (case, before_the_mission, in_it, expected) in cases {
        // The hooks may read the lines one by one, or all at once.
        for lines_per_hook in [1, in_it.len()] {
            let world = World::new();
            let root = Thread::root(&world, "root");
            write(&root, before_the_mission);
            root.ok("mission_create", json!({ "objective": "A mission" }));
            for lines in in_it.chunks(lines_per_hook) {
                write(&root, lines);
                root.shell();
            }
            assert_eq!(
                charged(&world),
                expected,
                "{case}, {lines_per_hook} at a time"
            );
        }
    }
}

#[test]
fn a_transcript_that_moves_or_is_cut_short_is_not_charged_again() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[]);
    let line = |second: u32, total: u64, last: u64| {
        let info = json!({ "total_token_usage": { "input_tokens": total }, "last_token_usage": { "input_tokens": last } });
        let payload = json!({ "type": "token_count", "info": info });
        format!(
            "{}\n",
            json!({ "timestamp": format!("2026-01-01T00:00:0{second}Z"), "type": "event_msg", "payload": payload })
        )
    };
    let first_two = line(1, 1000, 1000) + &line(2, 5000, 4000);
    for (case, file, lines, expected) in [
        ("the start", "a", first_two.clone(), 5000),
        (
            "a copy with one more response",
            "b",
            first_two + &line(3, 5030, 30),
            5030,
        ),
        (
            "cut back to the first response",
            "b",
            line(1, 1000, 1000) + &line(4, 1200, 200),
            5230,
        ),
        ("a revert into a new file", "c", line(5, 1007, 7), 5237),
    ] {
        let path = world.user.join(file);
        world.write(&path, lines);
        root.hook(
            "PreToolUse",
            json!({ "tool_name": "Bash", "transcript_path": path }),
        );
        assert_eq!(charged(&world), expected, "{case}");
    }
}

#[test]
fn cache_writes_and_the_priority_tier_have_their_own_rates() {
    let plain = "input = 10, cached_input = 1, output = 100";
    let with_tier = format!("{plain}, cache_write = 20, priority = {{ input = 30, output = 200 }}");
    for (rates, expected) in [(plain, 2.0 * 0.0172), (&with_tier, 0.0202 + 0.047)] {
        let world = World::with(&format!("prices.'gpt-5.6-sol' = {{ {rates} }}"));
        let root = Thread::director(&world, json!({}), &[]);
        let usage = json!({ "input_tokens": 900, "cached_input_tokens": 200, "cache_write_input_tokens": 300, "output_tokens": 100 });
        for tier in ["default", "priority"] {
            let settings = json!({ "type": "thread_settings_applied", "thread_settings": { "service_tier": tier } });
            root.record("event_msg", settings);
            root.record("token_usage_record", json!({ "usage": usage }));
        }
        root.shell();
        let total = &world.json(&["usage"])["total"];
        assert_eq!(total["tokens"], 1600);
        assert!(
            (total["cost_usd"].as_f64().unwrap() - expected).abs() < 1e-9,
            "{rates}: {total}"
        );
    }
}
