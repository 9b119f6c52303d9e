//! Turns, the person's edits, undo and redo in any order.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::tree;
use crate::support::*;

const FILES: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Action {
    AgentAdds(usize, usize),
    AgentReplaces(usize),
    AgentDeletes(usize),
    PersonAdds(usize, usize),
    Undo,
    ForcedUndoAndRedo,
    Redo,
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
    3 => (0..FILES, 0..40usize).prop_map(|(file, line)| Action::AgentAdds(file, line)),
    1 => (0..FILES).prop_map(Action::AgentReplaces),
    1 => (0..FILES).prop_map(Action::AgentDeletes),
    3 => (0..FILES, 0..40usize).prop_map(|(file, line)| Action::PersonAdds(file, line)),
    3 => Just(Action::Undo),
    1 => Just(Action::ForcedUndoAndRedo),
    2 => Just(Action::Redo),
    ]
}

fn lines(world: &World, file: usize) -> Vec<String> {
    std::fs::read_to_string(world.project.join(file.to_string()))
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

fn insert(world: &World, file: usize, place: usize, line: String) {
    let mut all = lines(world, file);
    all.insert(place % (all.len() + 1), line);
    world.write(file.to_string(), all.join("\n") + "\n");
}

fn persons_lines(world: &World) -> Vec<String> {
    (0..FILES)
        .flat_map(|file| lines(world, file))
        .filter(|line| line.starts_with("person"))
        .collect()
}

/// An undo never removes a line of the person's. What a redo removes, as the turn once did, the next undo brings back.
fn play(actions: &[Action]) {
    let world = World::new();
    (0..FILES).for_each(|file| {
        (0..20).for_each(|line| insert(&world, file, line, format!("person {file} {line}")))
    });
    let agent = Thread::root(&world, "one");
    let turn = |work: &dyn Fn()| {
        agent.begin_turn("go");
        agent.run_around("work", work);
        agent.end_turn();
    };
    let assert_kept = |earlier: &[String]| {
        let now = persons_lines(&world);
        earlier
            .iter()
            .for_each(|line| assert!(now.contains(line), "{line} is lost"));
    };
    // Tells whether the command did anything. If it did not, no file may differ.
    let attempt = |arguments: &[&str]| {
        let (before, ran) = (tree(&world), world.hcx(arguments));
        assert!(ran.code == Some(0) || tree(&world) == before, "{ran:?}");
        ran.code == Some(0)
    };
    for (step, &action) in actions.iter().enumerate() {
        let (before, written) = (tree(&world), persons_lines(&world));
        match action {
            Action::AgentAdds(file, line) => {
                turn(&|| insert(&world, file, line, format!("agent {step}")))
            }
            Action::AgentReplaces(file) => {
                turn(&|| world.write(file.to_string(), format!("agent {step}\n")))
            }
            Action::AgentDeletes(file) => turn(&|| _ = world.sh(&format!("rm -f {file}"))),
            Action::PersonAdds(file, line) => insert(&world, file, line, format!("person {step}")),
            Action::Undo => {
                attempt(&["undo"]);
                assert_kept(&written);
            }
            Action::ForcedUndoAndRedo => {
                if attempt(&["undo", "--force"]) {
                    assert!(attempt(&["redo"]));
                    assert_eq!(tree(&world), before);
                }
            }
            Action::Redo => {
                if attempt(&["redo"]) {
                    let redone = tree(&world);
                    assert!(attempt(&["undo"]));
                    assert_kept(&written);
                    assert!(attempt(&["redo"]));
                    assert_eq!(tree(&world), redone);
                }
            }
        }
        if matches!(action, Action::AgentReplaces(_) | Action::AgentDeletes(_))
            && tree(&world) != before
        {
            assert!(attempt(&["undo"]) && tree(&world) == before && attempt(&["redo"]));
        }
    }
}

#[test]
fn no_line_that_the_person_wrote_is_lost() {
    let config = Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 40,
        cases: 8,
        ..Config::default()
    };
    TestRunner::new(config)
        .run(&prop::collection::vec(action(), 15..30), |actions| {
            play(&actions);
            Ok(())
        })
        .unwrap();
}
