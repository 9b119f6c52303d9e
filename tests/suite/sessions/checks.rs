//! What happens when a turn that has changed files wants to end.

use crate::assert_has;
use crate::support::*;

/// The user's own check, outside the sandbox. It prints the file `says`, fails if there is a file `broken`, and counts its runs.
fn project(extra: &str) -> World {
    let world = World::new();
    let run = json!(["sh", "-c", "echo >> ../runs; cat says; test ! -e broken"]);
    world.configure(&format!(
        "sandbox.exempt = [{run}]\n[checks.test]\nrun = {run}\n{extra}"
    ));
    world.write("says", "test result: ok. 12 passed; 0 failed; 0 ignored\n");
    world.write("../runs", "");
    world.commit();
    world
}

fn runs(world: &World) -> usize {
    world.read("../runs").len()
}

#[track_caller]
fn reason(answer: &Value) -> &str {
    answer["reason"]
        .as_str()
        .unwrap_or_else(|| panic!("it was let go: {answer}"))
}

#[track_caller]
fn notice(answer: &Value) -> &str {
    assert_eq!(answer["decision"], Value::Null, "{answer}");
    answer["systemMessage"].as_str().unwrap_or_default()
}

#[test]
fn a_check_runs_only_for_files_that_it_has_not_passed() {
    let world = project("");
    let agent = Thread::root(&world, "one");
    for (script, expected) in [
        ("true", 0),
        ("touch a", 1),
        ("cat a", 1),
        ("touch b", 2),
        ("rm b", 2),
    ] {
        assert_eq!(
            (agent.turn(script), runs(&world)),
            (Value::Null, expected),
            "{script}"
        );
    }
}

#[test]
fn a_check_can_be_kept_for_missions_or_for_some_paths() {
    for (setting, expected) in [
        ("missions_only = true", [0, 0]),
        ("paths = ['web/']", [0, 1]),
        ("optional = true", [0, 0]),
    ] {
        let world = project(setting);
        let agent = Thread::root(&world, "one");
        assert_eq!(
            ["touch notes", "mkdir web; touch web/a"].map(|script| {
                agent.turn(script);
                runs(&world)
            }),
            expected,
            "{setting}"
        );
    }
}

#[test]
fn a_turn_is_sent_back_twice_at_most_and_then_the_person_is_told() {
    let world = project("");
    let agent = Thread::root(&world, "one");
    assert_has!(reason(&agent.turn("touch broken")), "12 passed");
    agent.run("touch second");
    reason(&agent.end_turn());
    agent.run("touch third");
    assert_has!(notice(&agent.end_turn()), "Check test fails");
    assert_eq!(world.inbox()[0]["kind"], "check");
    world.hcx(&["undo"]).ok();
    assert!(world.inbox().is_empty());
}

#[test]
fn a_check_that_already_failed_is_sent_back_once_in_a_session() {
    let world = project("");
    let agent = Thread::root(&world, "one");
    world.write("broken", "");
    world.hcx(&["check"]).failed();
    assert_has!(
        reason(&agent.turn("touch a")),
        "It failed before this turn too"
    );
    notice(&agent.end_turn());
    assert_has!(notice(&agent.turn("touch b")), "Check test fails");
    assert_eq!(agent.turn("rm broken"), Value::Null);
    assert!(world.inbox().is_empty());
}

#[test]
fn a_check_that_runs_no_tests_fails_and_one_that_runs_fewer_is_reported() {
    let world = project("");
    let agent = Thread::root(&world, "one");
    agent.turn("touch a");
    assert_has!(
        notice(&agent.turn("echo 'test result: ok. 9 passed; 0 failed; 3 ignored' > says")),
        "ran 9 tests where it used to run 12"
    );
    assert_has!(
        reason(&agent.turn("echo 'test result: ok. 0 passed; 0 failed; 12 ignored' > says")),
        "It ran no tests"
    );
}

#[test]
fn protected_files_and_path_rules_hold_against_the_shell() {
    for setting in ["protects = ['says']", "[[rules]]\npaths = ['says']"] {
        let world = project(setting);
        let agent = Thread::root(&world, "one");
        assert_has!(reason(&agent.turn("echo >> says")), "says");
        assert_has!(notice(&agent.end_turn()), "hcx accept s1 PATH");
        assert_eq!(world.inbox().len(), 1);
        world.hcx(&["accept", "s1", "says"]).ok();
        assert!(world.inbox().is_empty());
        assert_eq!(agent.turn("touch other"), Value::Null, "{setting}");
    }
}

#[test]
fn consent_is_asked_for_as_long_as_the_protected_change_stands() {
    let world = project("protects = ['says']");
    let agent = Thread::root(&world, "one");
    agent.turn("echo >> says; touch other");
    agent.end_turn();
    for (command, stands) in [
        (&["undo", "other"][..], true),
        (&["undo", "says"], false),
        (&["redo"], true),
        (&["undo"], false),
    ] {
        let told = world.hcx(command).ok().to_owned();
        assert_eq!(told.contains("part of"), command.len() > 1, "{told}");
        let verdict = &world.json(&["sessions"])["sessions"][0]["verdict"];
        assert_eq!(verdict["objection"].is_string(), stands, "{command:?}");
        assert_eq!(world.inbox().len(), usize::from(stands), "{command:?}");
    }
}

#[test]
fn a_turn_that_breaks_a_protection_and_a_rule_hears_of_both() {
    let world = project("protects = ['says']\n[[rules]]\npaths = ['1.sql']");
    let answer = Thread::root(&world, "one").turn("echo >> says; touch 1.sql");
    assert_has!(reason(&answer), "protects says", "forbids 1.sql");
    let verdict = |path| world.json(&["policy", "eval", "--edit", path])["verdict"].take();
    assert_eq!(["./1.sql", "2.sql"].map(verdict), ["deny", "allow"]);
}

#[test]
fn a_projects_check_waits_until_the_project_is_trusted() {
    let world = World::with("checks.test.run = ['sh', '-c', 'echo >> ../runs']");
    world.configure("sandbox.exempt = [['sh', '-c', 'echo >> ../runs']]");
    world.write("../runs", "");
    let agent = Thread::root(&world, "one");
    assert_has!(notice(&agent.turn("touch a")), "not trusted");
    world.write(
        "../.codex/config.toml",
        format!(
            "[projects.'{}']\ntrust_level = 'trusted'",
            world.project.display()
        ),
    );
    assert_eq!((agent.turn("touch b"), runs(&world)), (Value::Null, 1));
}

#[test]
fn one_command_exempts_a_check_for_this_project_alone() {
    let world = World::with("checks.test.run = ['sh', '-c', 'echo >> ../runs']");
    world.hcx(&["check", "test", "--exempt"]).ok();
    world.hcx(&["check"]).ok();

    world.sh("cp -r . ../other");
    assert_has!(
        Ran::of(
            world
                .hcx_command(&["check"])
                .current_dir(world.user.join("other")),
            b""
        )
        .failed(),
        "sandbox"
    );
    assert_eq!(runs(&world), 2);
}
