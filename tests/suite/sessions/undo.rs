//! `hcx undo`, `hcx redo`, and the commands that show a session.

use super::tree;
use crate::assert_has;
use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn project() -> World {
    let world = World::new();
    world.write("a", LINES);
    world.write(".gitignore", ".env\nbuild/\n");
    world.commit();
    world
}

#[test]
fn each_undo_goes_one_turn_back_and_each_redo_one_forward() {
    let world = project();
    let agent = Thread::root(&world, "one");
    let mut trees = vec![tree(&world)];
    for script in [
        "echo x > b; chmod 755 a",
        "rm a; mkdir d; mv b d/c",
        "echo y >> d/c",
    ] {
        agent.turn(script);
        agent.turn("true");
        trees.push(tree(&world));
    }
    assert_has!(
        world.hcx(&["undo", "--dry-run"]).ok(),
        "Would undo turn 5 of s1"
    );
    for expected in trees.iter().rev().skip(1) {
        world.hcx(&["undo"]).ok();
        assert_eq!(&tree(&world), expected);
    }
    world.refused(&["undo"], "not_found");
    for expected in &trees[1..] {
        world.hcx(&["redo"]).ok();
        assert_eq!(&tree(&world), expected);
    }
    world.refused(&["redo"], "not_found");
}

#[test]
fn the_persons_edits_stay_and_a_conflict_touches_nothing() {
    let world = project();
    let agent = Thread::root(&world, "one");
    agent.turn("sed -i s/2/agent/ a; echo new > b");
    world.sh("sed -i s/8/person/ a");
    world.hcx(&["undo"]).ok();
    assert_eq!(world.read("a"), LINES.replace('8', "person"));
    world.hcx(&["redo"]).ok();

    world.sh("sed -i s/agent/mine/ a");
    let before = tree(&world);
    assert_has!(world.refused(&["undo"], "conflict"), " a.", "--force");
    assert_eq!(tree(&world), before);
    world.hcx(&["undo", "--force"]).ok();
    assert!(!world.read("a").contains("mine"));
    world.hcx(&["redo"]).ok();
    assert_eq!(tree(&world), before);
}

#[test]
fn an_edit_saved_while_no_tool_ran_is_the_persons() {
    let world = project();
    let agent = Thread::root(&world, "one");
    agent.begin_turn("go");
    agent.run("echo x > theirs");
    std::thread::sleep(std::time::Duration::from_millis(30));
    world.write("mine", "kept");
    agent.end_turn();
    assert_eq!(world.changes("s1"), ["added theirs"]);
    world.hcx(&["undo"]).ok();
    assert_eq!(
        (
            world.read("mine").as_str(),
            world.project.join("theirs").exists()
        ),
        ("kept", false)
    );
}

#[test]
fn what_another_session_may_have_written_is_left_unless_it_is_named() {
    let world = project();
    let [one, two] = ["one", "two"].map(|id| Thread::root(&world, id));
    one.begin_turn("first");
    two.begin_turn("second");
    one.run_around("work", || two.run("echo x > either"));
    one.end_turn();
    two.end_turn();
    assert_eq!(world.json(&["undo"])["uncertain"], json!(["either"]));
    assert!(world.project.join("either").exists());
    world.hcx(&["undo", "either"]).ok();
    assert!(!world.project.join("either").exists());
}

#[test]
fn a_small_ignored_file_comes_back_and_is_never_shown() {
    let world = project();
    world.write(".env", "KEY=first-value\n");
    world.write("build/out", "built");
    let agent = Thread::root(&world, "one");
    agent.begin_turn("go");
    agent.run("echo KEY=second-value > .env; echo again > build/out");
    agent.end_turn();
    for command in ["diff", "report", "show"] {
        let shown = world.hcx(&[command, "s1"]).ok();
        assert_has!(shown, ".env");
        assert!(
            !shown.contains("KEY=") && !shown.contains("build/out"),
            "{shown}"
        );
    }
    world.hcx(&["undo"]).ok();
    assert_eq!(
        [".env", "build/out"].map(|it| world.read(it)),
        ["KEY=first-value\n", "again\n"]
    );
}

#[test]
fn what_a_turn_made_and_then_destroyed_can_be_had_back() {
    let world = project();
    let agent = Thread::root(&world, "one");
    agent.begin_turn("go");
    agent.run("echo an hour of work >> a");
    agent.run("git checkout -- a");
    agent.end_turn();
    assert_has!(
        world.hcx(&["show", "s1"]).ok(),
        "hcx revert s1 --turn 1 PATH"
    );
    world.hcx(&["revert", "s1", "--turn", "1", "a"]).ok();
    assert_has!(world.read("a"), "an hour of work");
}

#[test]
fn git_is_never_written_and_the_way_back_is_printed() {
    let world = project();
    let first = world.git(&["rev-parse", "HEAD"]);
    Thread::root(&world, "one").turn("echo x >> a; git commit -qam work");
    let git = || world.sh("find .git -path .git/hcx -prune -o -type f -exec sha256sum {} + | sort");
    let before = git();
    assert_eq!(
        world.json(&["undo"])["head"],
        format!("git reset {}", &first[..12])
    );
    assert_eq!((world.read("a").as_str(), git()), (LINES, before));
}

#[test]
fn the_agent_hears_once_what_was_undone() {
    let world = project();
    let agent = Thread::root(&world, "one");
    agent.turn("echo x > b; echo y > c");
    world.hcx(&["undo", "b"]).ok();
    assert_eq!(
        agent.begin_turn("next"),
        "hcx: The user undid your changes to b."
    );
    agent.end_turn();
    assert_eq!(agent.begin_turn("again"), "");
}

#[test]
fn a_diff_can_be_narrowed_to_paths() {
    let world = project();
    Thread::root(&world, "one").turn("rm a; mkdir d; echo x > d/b; echo y > t3_c");
    for (arguments, expected) in [
        (&["s1"][..], &["a", "d/b", "t3_c"][..]),
        (&["s1", "a"], &["a"]),
        (&["./d/"], &["d/b"]),
        (&["t3_c", "a"], &["a", "t3_c"]),
    ] {
        let reply = world.json(&[&["diff", "--stat"], arguments].concat());
        let files = reply["worktrees"][0]["files"].as_array().unwrap();
        let paths: Vec<_> = files.iter().map(|file| &file["path"]).collect();
        assert_eq!(paths, expected, "{arguments:?}");
    }
    world.refused(&["diff", "m1", "d"], "invalid_argument");
    assert_eq!(world.hcx(&["diff", "s"]).code, Some(2));
}

#[test]
fn an_agent_cannot_undo_and_revert_needs_an_id() {
    let world = project();
    Thread::root(&world, "one").turn("echo x > b");
    world
        .with_variable("HCX_AGENT", "worker")
        .refused(&["undo"], "forbidden");
    assert_eq!(world.hcx(&["revert"]).code, Some(2));
    world.refused(&["diff", "s1", "--turn", "2"], "not_found");
    world.refused(&["show", "s2"], "not_found");
    assert!(world.project.join("b").exists());
}

#[test]
fn what_a_person_reads_of_sessions() {
    let world = project();
    world.configure("checks.test.run = ['sh', '-c', '! grep -q bad a && echo 3 passed in 0.1s']\nsandbox.exempt = [['sh', '-c', '! grep -q bad a && echo 3 passed in 0.1s']]");
    for (id, turns) in [
        (
            "one",
            [
                ("Rename the parser", "echo x > b"),
                ("What does it do?", "true"),
            ],
        ),
        (
            "two",
            [
                ("Add a flag", "sed -i s/5/five/ a"),
                ("And tidy up", "echo bad >> a; rm b"),
            ],
        ),
    ] {
        let agent = Thread::root(&world, id);
        for (prompt, script) in turns {
            agent.begin_turn(prompt);
            agent.run(script);
            agent.spend(12_000);
            while agent.end_turn()["decision"] == "block" {}
        }
    }
    let commands = [
        "sessions",
        "show s2",
        "status",
        "diff --stat",
        "diff s2 --turn 1",
        "usage s2",
        "inbox",
        "report",
        "undo",
        "redo",
    ];
    let shown = commands.map(|line| {
        format!(
            "$ hcx {line}\n{}",
            world.hcx(&Vec::from_iter(line.split(' '))).ok()
        )
    });
    insta::with_settings!({ filters => vec![(r"just now|\d+ s ago", "[when]"), (r"took \d+ s", "took [time]")] }, { insta::assert_snapshot!(shown.join("\n")) });
    assert_eq!(world.json(&["sessions"])["sessions"][1]["tokens"], 24_000);
}
