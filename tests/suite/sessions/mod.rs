//! Ordinary sessions, which open no mission: their history, undo, and the checks at the end of a turn.

mod checks;
mod history;
mod seeded;
mod undo;

use crate::support::*;

/// Every file of the project with its mode and its bytes.
fn tree(world: &World) -> String {
    world.sh("find . -name .git -prune -o -type f -printf '%m ' -exec sha256sum {} ';' | sort -k3")
}
