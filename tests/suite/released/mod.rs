//! The two promises: what a release stored still opens, and what was written against it still works.

mod interfaces;
mod stored_1;
mod stored_2;
mod wire;

use crate::support::{Value, fixture};

fn recorded(name: &str) -> String {
    std::fs::read_to_string(fixture(&format!("release-1-interfaces/{name}"))).unwrap()
}

fn recorded_lines(name: &str) -> Vec<Value> {
    recorded(name)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
