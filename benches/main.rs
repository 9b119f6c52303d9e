//! What hcx costs, as the table in `docs/performance.md`. `scripts/bench` runs this.

mod building;
mod claude;
mod codex;
mod everything;
mod history;
mod latency;
mod load;
mod memory;
mod reading;
mod snapshots;
#[path = "../tests/suite/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod team;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

const PARTS: [(&str, fn()); 18] = [
    ("latency", latency::hooks_and_reads),
    ("codex", codex::added_time),
    ("crowd", load::crowd),
    ("size", reading::tool_lists),
    ("bytes", reading::per_leaf),
    ("writers", load::writers),
    ("recall", memory::recall),
    ("wake", latency::wake),
    ("growth", load::growth),
    ("allocation", load::allocation),
    ("transcripts", history::transcripts),
    ("snapshots", snapshots::snapshots),
    ("turns", snapshots::turns),
    ("copies", snapshots::copies),
    ("team", team::team),
    ("clients", team::clients),
    ("everything", everything::small_and_large),
    ("build", building::from_cold),
];

fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    println!("| Measure | Result | Bar |\n|---|---|---|");
    PARTS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
        .for_each(|(_, run)| run());
}

fn report(measure: &str, result: String, bar: Option<(&str, bool)>) {
    let bar =
        bar.map(|(bar, is_met)| format!("{bar}: {}", if is_met { "met" } else { "**missed**" }));
    println!("| {measure} | {result} | {} |", bar.unwrap_or_default());
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

/// The time from a process's start to its exit, and what it printed. Its input already waits in a pipe.
fn timed(mut command: Command, input: &str) -> (f64, String) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(input.as_bytes()).unwrap();
    drop(writer);
    command
        .stdin(reader)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let started = Instant::now();
    let output = command.spawn().unwrap().wait_with_output().unwrap();
    let time = milliseconds(started);
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{command:?}: {output:?}"
    );
    (time, String::from_utf8(output.stdout).unwrap())
}

/// Each contestant's median. Every round runs each once, in a new order.
fn race<const N: usize>(rounds: usize, contestants: [&dyn Fn(usize) -> f64; N]) -> [f64; N] {
    const WARM_UP: usize = 10;
    let (mut samples, mut order) = ([const { Vec::new() }; N], Vec::from_iter(0..N));
    for round in 0..WARM_UP + rounds {
        order.sort_by_cached_key(|_| getrandom::u32().unwrap());
        order
            .iter()
            .for_each(|&index| samples[index].push(contestants[index](round)));
    }
    samples.map(|mut it| quantile(it.split_off(WARM_UP), 0.5))
}
