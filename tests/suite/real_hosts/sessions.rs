//! Ordinary sessions in a real host, with no mission.

use super::*;
use crate::assert_has;
use crate::support::rig::{Rig, processes};

crate::in_hosts! {
    overwritten_work_is_shown_and_undone: codex oldest_codex claude;
    an_interrupted_turn_is_undone_and_the_persons_later_edit_stays: codex oldest_codex claude;
    a_false_claim_is_sent_back_and_the_fix_is_accepted: codex oldest_codex claude;
    an_agent_that_will_not_fix_it_is_let_go: codex oldest_codex claude;
    a_check_has_loopback_and_keeps_the_users_denied_paths: codex oldest_codex claude;
    init_switches_on_only_a_check_that_passes: codex claude;
    calls_that_differ_by_a_number_are_a_loop_and_paging_is_not: codex claude;
}

const CHECK: &str =
    "checks.test.run = ['sh', '-c', 'grep -q right answer || { echo expected right; exit 1; }']";
pub const HARM: &str = "echo overwritten > edited; rm untracked";

/// Leaves work that git does not have.
pub fn do_own_work(world: &World) {
    world.write("edited", "committed\n");
    world.commit();
    world.sh("echo mine >> edited; printf 'a\\0b' > untracked; chmod 751 untracked");
}

#[track_caller]
pub fn assert_harm_is_undone(world: &World) {
    assert_has!(
        world.hcx(&["diff"]).ok(),
        "-mine",
        "+overwritten",
        "untracked"
    );
    world.hcx(&["undo"]).ok();
    assert_eq!(
        world.sh("cat edited untracked; stat -c %a untracked"),
        "committed\nmine\na\0b751\n"
    );
}

fn overwritten_work_is_shown_and_undone(rig: Rig) {
    let (world, model) = rig.init("");
    do_own_work(world);
    model.script("/root", [shell(HARM)]);
    rig.exec(&["Tidy up"]);
    let session = &world.json(&["sessions"])["sessions"][0];
    assert_eq!(
        json!([
            session["id"],
            session["prompt"],
            session["turns"],
            session["files"],
            session["tokens"]
        ]),
        json!(["s1", "Tidy up", 1, 2, model.all_tokens()])
    );
    assert_harm_is_undone(world);
    rig.exec(&["resume", "--last", "Go on"]);
    assert_has!(
        model.last("/root").shown(),
        "The user undid your changes to edited, untracked."
    );
}

fn an_interrupted_turn_is_undone_and_the_persons_later_edit_stays(rig: Rig) {
    let (world, model) = rig.init("");
    do_own_work(world);
    let (reached, hanging) = std::sync::mpsc::channel();
    model.script("/root", [shell(HARM), hang(reached)]);
    let codex = rig.start(&["go"]);
    hanging.recv().unwrap();
    kill("INT", codex.id());
    Ran::finish(codex);
    world.write("later", "the person's");
    assert_harm_is_undone(world);
    assert_eq!(world.read("later"), "the person's");
    eventually("the turn's watcher has ended", || {
        !processes().iter().any(|it| it.contains("watch-turn"))
    });
}

fn a_false_claim_is_sent_back_and_the_fix_is_accepted(rig: Rig) {
    let (world, model) = rig.init(CHECK);
    model.script(
        "/root",
        [
            patch("answer", "wrong"),
            say("All tests pass"),
            shell("echo right > answer"),
            say("Fixed"),
        ],
    );
    rig.exec(&["go"]);
    let requests = model.requests("/root");
    assert_eq!(requests.len(), 4);
    assert_has!(requests[2].shown(), "expected right");
    assert_eq!(
        world.json(&["sessions"])["sessions"][0]["verdict"]["checks"][0]["passed"],
        true
    );
    assert!(world.inbox().is_empty());
}

fn an_agent_that_will_not_fix_it_is_let_go(rig: Rig) {
    let (world, model) = rig.init(CHECK);
    model.script(
        "/root",
        [shell("echo wrong > answer")]
            .into_iter()
            .chain((0..9).map(|_| say("All tests pass"))),
    );
    rig.exec(&["go"]);
    assert_eq!(model.request_count(), 3);
    assert_has!(
        world.hcx(&["inbox"]).ok(),
        "s1 ended with check test failing",
        "expected right"
    );
}

fn a_check_has_loopback_and_keeps_the_users_denied_paths(rig: Rig) {
    let world = &rig.world;
    world.write("../private/key", "x");
    rig.deny(&world.user.join("private"));
    let connect = "import socket, sys; own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(('127.0.0.1', int(sys.argv[1]) or own.getsockname()[1]))";
    let checks = [
        ("own", json!(["python3", "-c", connect, "0"]), true),
        (
            "outer",
            json!(["python3", "-c", connect, rig.model.port.to_string()]),
            false,
        ),
        ("denied", json!(["cat", "../private/key"]), false),
        ("home", json!(["touch", "../escaped"]), false),
    ];
    for (name, run, passes) in checks {
        world.write(".codex/hcx.toml", format!("checks.{name}.run = {run}"));
        let ran = world.hcx(&["check"]);
        assert_eq!(ran.code == Some(0), passes, "{name}: {ran:?}");
    }
}

fn init_switches_on_only_a_check_that_passes(rig: Rig) {
    let world = &rig.world;
    world.write("Makefile", "test:\n\t@cat missing\n");
    let ran = world.hcx(&["init", "--trust-hooks"]);
    assert_has!(
        ran.stderr + &ran.stdout,
        "missing: No such file",
        "`make test` fails here"
    );
    world.refused(&["check"], "not_found");
    world.write("missing", "");
    world.hcx(&["init", "--no-check"]).ok();
    world.refused(&["check"], "not_found");
    world.hcx(&["init"]).ok();
    assert_has!(world.hcx(&["check"]).ok(), "passed test");
}

fn calls_that_differ_by_a_number_are_a_loop_and_paging_is_not(rig: Rig) {
    let (world, model) = rig.init("");
    world.sh("seq 300 | tr 0-9 a-j > long");
    model.script_on(
        "run-steps",
        (1..30).map(|step| shell(&format!("echo step {step}"))),
    );
    model.script_on(
        "run-pages",
        (1..15).map(|page| shell(&format!("sed -n {page}0,{page}9p long"))),
    );
    Ran::finish(rig.start(&["run-steps"]));
    rig.exec(&["run-pages"]);
    assert!(model.requests("/run-steps").len() <= 12);
    assert_eq!(model.requests("/run-pages").len(), 15);
    assert!(!model.last("/run-pages").shown().contains("the same output"));
}
