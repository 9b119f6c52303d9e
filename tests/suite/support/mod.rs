//! What the tests share.

pub mod cluster;
mod fleet;
pub mod model;
pub mod rig;
mod server;
mod session;
mod stores;
mod world;

pub use cluster::Cluster;
pub use fleet::Fleet;
pub use serde_json::{Value, json};
pub use server::{Served, http};
pub use session::Thread;
pub use stores::Store;
pub use world::{Actor, Mcp, Ran, World, embedding_model, fixture};

/// Asserts that a text, or a value as JSON, contains each of the pieces.
#[macro_export]
macro_rules! assert_has {
    ($whole:expr, $($piece:expr),+ $(,)?) => {{
        let whole = $whole.to_string();
        $(assert!(whole.contains(&$piece.to_string()), "no {:?} in: {whole}", $piece.to_string());)+
    }};
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while !holds() {
        assert!(
            std::time::Instant::now() < deadline,
            "still waiting until {what}"
        );
        std::thread::sleep(std::time::Duration::from_millis(25));
    }
}

pub fn unix_time() -> u64 {
    std::time::SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap()
        .as_secs()
}

/// For a test that a clock which counts whole seconds stands still.
pub fn await_next_second() {
    let now = std::time::Instant::now();
    eventually("a second has passed", || now.elapsed().as_millis() > 1_000);
}

/// Waits until a process is blocked on a file's lock.
#[track_caller]
pub fn await_blocked_on_a_lock(pid: u32) {
    let is_its_wait = |line: &str| line.contains("->") && line.contains(&format!(" {pid} "));
    eventually("it waits for the lock", || {
        std::fs::read_to_string("/proc/locks")
            .unwrap()
            .lines()
            .any(is_its_wait)
    });
}

pub fn kill(signal: &str, pid: impl ToString) {
    assert!(
        std::process::Command::new("kill")
            .args(["-s", signal, &pid.to_string()])
            .status()
            .unwrap()
            .success()
    );
}

/// Quotes, a command substitution, a leading dash, line breaks, CJK and a terminal escape.
pub const HOSTILE: &str =
    "--x 'a' \"b\" $(touch ran) `touch ran`; \\\n\n第二行 \u{1b}[2J\u{9b}31m end";

/// One task for `task_allocate`, with `extra` fields.
pub fn spec(name: &str, role: &str, extra: Value) -> Value {
    merged(
        json!({ "name": name, "role": role, "objective": format!("Objective of {name}") }),
        extra,
    )
}

pub fn merged(mut base: Value, extra: Value) -> Value {
    extra
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| base[key] = value.clone());
    base
}

pub fn approval(task: &str) -> Value {
    json!({ "task_id": task, "approved": true, "notes": "Meets the criteria", "commit": true })
}

pub fn rejection(task: &str, notes: &str) -> Value {
    json!({ "task_id": task, "approved": false, "notes": notes })
}

pub fn result(task: &str, files: &[&str]) -> Value {
    json!({ "task_id": task, "summary": format!("Result of {task}"), "files": files })
}

pub fn id(task: &str) -> Value {
    json!({ "task_id": task })
}

pub fn because(task: &str) -> Value {
    json!({ "task_id": task, "reason": "A reason" })
}

/// JSON that is well formed, and that hcx cannot hold: too deep, half a character, out of range, too many values.
pub fn unreadable_json() -> [String; 4] {
    [
        "[".repeat(130) + &"]".repeat(130),
        r#""\ud800""#.into(),
        "1e999".into(),
        format!("[{}0]", "0,".repeat(200_000)),
    ]
}

/// The most memory that a running process has held, in bytes.
pub fn peak_memory(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM"))
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<usize>()
        .unwrap()
        << 10
}
