//! How fast `hcx usage --sessions` reads transcripts.

use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::time::Instant;

use crate::support::*;
use crate::{milliseconds, quantile, report};

const FILES: u64 = 200;
const RESPONSES_PER_FILE: u64 = 800;
const TOKENS_PER_RESPONSE: u64 = 650;

/// The lines of one response, as Codex 0.177 writes them: reasoning, a call, its output twice, and two lines of usage.
pub fn response(number: u64) -> String {
    let usage = |times: u64| json!({ "input_tokens": 1_000 * times, "cached_input_tokens": 400 * times, "cache_write_input_tokens": 0, "output_tokens": 50 * times, "reasoning_output_tokens": 0, "total_tokens": 1_050 * times });
    let window = json!({ "used_percent": 10.0, "window_minutes": 300, "resets_at": 1_798_282_889 });
    let output = "a line of a file, with \"quotes\" in it\n".repeat(110);
    let lines = [
        (
            "response_item",
            json!({ "type": "reasoning", "encrypted_content": "x".repeat(1_500) }),
        ),
        (
            "response_item",
            json!({ "type": "custom_tool_call", "call_id": "c", "input": "y".repeat(300) }),
        ),
        (
            "token_usage_record",
            json!({ "turn_id": "t", "usage": usage(1), "turn_token_usage": usage(number), "thread_token_usage": usage(number) }),
        ),
        (
            "event_msg",
            json!({ "type": "item_completed", "item": { "output": output } }),
        ),
        (
            "response_item",
            json!({ "type": "custom_tool_call_output", "call_id": "c", "output": output }),
        ),
        (
            "event_msg",
            json!({ "type": "token_count", "info": { "total_token_usage": usage(number), "last_token_usage": usage(1) }, "rate_limits": { "limit_id": "codex", "primary": window, "secondary": window } }),
        ),
    ];
    let at = jiff::Timestamp::from_second(1_790_000_000 + 20 * number as i64)
        .unwrap()
        .to_string();
    lines
        .map(|(kind, payload)| {
            format!(
                "{}\n",
                json!({ "timestamp": at, "type": kind, "payload": payload })
            )
        })
        .concat()
}

pub fn transcripts() {
    let world = World::new();
    let folder = world.user.join(".codex/sessions");
    std::fs::create_dir_all(&folder).unwrap();
    let body: String = (1..=RESPONSES_PER_FILE).map(response).collect();
    let paths = Vec::from_iter((0..FILES).map(|n| folder.join(format!("{n}.jsonl"))));
    for (n, path) in paths.iter().enumerate() {
        let mut file = BufWriter::new(std::fs::File::create(path).unwrap());
        let header = json!({ "type": "session_meta", "payload": { "id": format!("thread-{n}"), "cwd": world.project } });
        write!(file, "{header}\n{body}").unwrap();
        file.into_inner().unwrap().sync_all().unwrap();
    }

    let run = || {
        let started = Instant::now();
        let ran = Ran::of(
            world.command("/usr/bin/time").args([
                "-f",
                "%M",
                "hcx",
                "usage",
                "--sessions",
                "--json",
            ]),
            b"",
        );
        let time = milliseconds(started);
        assert_eq!(
            ran.json()["tokens"],
            FILES * RESPONSES_PER_FILE * TOKENS_PER_RESPONSE
        );
        (time, ran.stderr.trim().parse::<f64>().unwrap() / 1024.0)
    };
    let rounds = Vec::from_iter((0..5).map(|_| {
        let started = Instant::now();
        assert!(
            world
                .command("cat")
                .args(&paths)
                .stdout(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
        let cat = milliseconds(started);
        _ = std::fs::remove_file(world.home.join("transcript-summaries.json"));
        let (first, mebibytes) = run();
        [cat, first, mebibytes, run().0]
    }));
    let [cat, first, mebibytes, second] = [0, 1, 2, 3]
        .map(|column| quantile(rounds.iter().map(|round| round[column]).collect(), 0.5));
    report(
        &format!(
            "`hcx usage --sessions` over {:.1} GB, against `cat`",
            FILES as f64 * body.len() as f64 / 1e9
        ),
        format!(
            "{:.1}× ({first:.0} ms), {mebibytes:.0} MiB; {second:.0} ms the second time",
            first / cat
        ),
        Some((
            "≤ 5×, and < 100 MiB",
            first <= 5.0 * cat && mebibytes < 100.0,
        )),
    );
}
