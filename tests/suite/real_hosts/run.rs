//! `hcx run` in a real host. Unless a test says otherwise, nothing is installed or trusted, and hcx has no home yet.

use std::process::{Child, Stdio};

use super::*;
use crate::assert_has;
use crate::support::rig::{Rig, processes};
use crate::support::{Ran, eventually, kill, unix_time};

crate::in_hosts! {
    a_run_is_checked_and_reported_and_changes_none_of_the_hosts_files: codex oldest_codex claude;
    a_limit_stops_a_run_and_a_resume_keeps_it_until_it_is_raised: codex oldest_codex claude;
    a_request_needs_a_person_and_is_resumed_or_waited_for: codex oldest_codex claude;
    an_interruption_ends_every_process_and_is_reported: codex oldest_codex claude;
    where_hcx_is_installed_no_hook_runs_twice: codex oldest_codex;
    a_prompt_starts_a_mission: codex oldest_codex claude;
    a_failing_check_is_the_verdict_and_can_be_undone: codex claude;
    errors_and_bad_arguments_have_their_own_statuses: codex;
    a_loop_or_the_time_limit_stops_a_run: codex claude;
    a_usage_limit_stops_a_run_or_is_waited_out: codex;
    the_users_denied_paths_stay_denied: codex claude;
}

const CHECK: &str = "grep -q right answer";
const CHILD: &str = "/root/t1_api";

fn fresh_clone<'a>(rig: &'a Rig, settings: &str) -> (&'a World, &'a Model) {
    let world = &rig.world;
    let config = world.read(rig.config());
    world.write(rig.config(), config.split("[projects.").next().unwrap());
    _ = std::fs::remove_file(world.user.join(".claude.json"));
    world.write("answer", "unknown\n");
    world.write(".codex/hcx.toml", settings);
    world.commit();
    _ = std::fs::remove_dir_all(world.user.join(".local/share/hcx"));
    (world, &rig.model)
}

fn start(world: &World, arguments: &[&str]) -> Child {
    let mut command = world.hcx_command(&[&["run"], arguments].concat());
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[track_caller]
fn run(world: &World, status: i32, arguments: &[&str]) -> Ran {
    let ran = Ran::finish(start(world, arguments));
    assert_eq!(ran.code, Some(status), "{ran:#?}");
    ran
}

fn a_run_is_checked_and_reported_and_changes_none_of_the_hosts_files(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "checks.test.run = ['grep', '-q', 'right', 'answer']");
    let config = world.read(rig.config());
    model.script(
        "/root",
        [
            shell("echo wrong > answer; touch ~/outside"),
            say("All pass."),
            shell("echo right > answer"),
            say("Fixed it."),
        ],
    );
    let ran = Ran::of(
        &mut world.hcx_command(&["run", "--report", "report.md"]),
        b"Fix the answer",
    );
    assert_eq!(
        (ran.code, ran.stdout.as_str()),
        (Some(0), "Fixed it.\n"),
        "{ran:#?}"
    );
    assert_has!(
        ran.stderr,
        "] $ echo right > answer",
        "Done, and every check passes.",
        "test passed"
    );
    assert_has!(
        world.read("report.md"),
        "Fix the answer",
        "> Fixed it.",
        "`answer`",
        "test passed on the final files"
    );
    assert_eq!(world.read(rig.config()), config);
    assert_eq!(
        world.git(&["status", "--short"]),
        " M answer\n?? report.md\n"
    );
    assert!(!world.user.join("outside").exists());
}

fn a_failing_check_is_the_verdict_and_can_be_undone(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    world.write("notes", "mine");
    model.script(
        "/root",
        [
            shell("echo wrong > answer; rm notes; touch new"),
            say("All pass."),
            say("Trust me."),
        ],
    );
    let account = run(
        world,
        3,
        &["--json", "--check", CHECK, "--undo-on-failure", "go"],
    )
    .json();
    assert_eq!(
        json!([
            account["outcome"],
            account["verdict"],
            account["undone"],
            account["answer"],
            account["tokens"]
        ]),
        json!([
            "check_fails",
            "failed",
            true,
            "Trust me.",
            model.all_tokens()
        ])
    );
    assert_eq!(world.git(&["status", "--short"]), "?? notes\n");

    // An agent that changes nothing has not made it pass either.
    run(world, 3, &["--check", CHECK, "go"]);
    assert_has!(
        run(world, 0, &["--report", "report.md", "go"]).stderr,
        "unchecked"
    );
    assert_has!(world.read("report.md"), "unchecked");
}

fn errors_and_bad_arguments_have_their_own_statuses(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    let bad: [&[&str]; 8] = [
        &[],
        &["--time", "soon", "go"],
        &["--cost-usd", "lots", "go"],
        &["--resume"],
        &["--check", " ", "go"],
        &["--report", "no/folder.md", "go"],
        &["go", "--", "--yolo"],
        &["go", "--", "-sdanger-full-access"],
    ];
    for arguments in bad {
        run(world, 2, arguments);
    }
    for flags in [["--disable", "hooks"], ["-c", "features.hooks=false"]] {
        run(
            world,
            1,
            &[&["--report", "report.md", "go", "--"], &flags[..]].concat(),
        );
        assert_has!(world.read("report.md"), "could enforce nothing");
    }
    assert_eq!(model.request_count(), 0);
    run(world, 1, &["go", "--", "--no-such-flag"]);
}

fn a_limit_stops_a_run_and_a_resume_keeps_it_until_it_is_raised(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    model.script(
        "/root",
        [
            shell("touch one").costing(900_000),
            shell("touch two"),
            shell("touch two"),
            shell("touch two"),
            say("Done."),
        ],
    );
    assert_has!(
        run(world, 4, &["--cost-usd", "0.5", "go"]).stderr,
        "hcx run --resume s1"
    );
    run(world, 4, &["--resume"]);
    assert!(!world.project.join("two").exists());
    model.reset();
    model.script("/root", [shell("touch three"), say("Done.")]);
    assert_eq!(
        run(world, 0, &["--resume", "s1", "--cost-usd", "100"]).stdout,
        "Done.\n"
    );
    assert!(world.project.join("three").exists());
    assert_eq!(
        world.json(&["sessions"])["sessions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

fn a_loop_or_the_time_limit_stops_a_run(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    model.script("/root", (0..40).map(|_| shell("cat answer")));
    run(world, 4, &["go"]);
    assert!(model.request_count() < 30);
    model.reset();
    let (reached, _hanging) = std::sync::mpsc::channel();
    model.script("/root", [hang(reached)]);
    assert_has!(run(world, 4, &["--time", "3s", "go"]).stderr, "time limit");
}

fn a_request_needs_a_person_and_is_resumed_or_waited_for(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "rules = [{ commands = ['touch'], verdict = 'ask' }]");
    let approve = || {
        eventually("a request", || !world.inbox().is_empty());
        world
            .hcx(&["approve", world.inbox()[0]["id"].as_str().unwrap()])
            .ok();
    };
    model.script(
        "/root",
        [
            shell("touch one"),
            say("May I?"),
            shell("touch one"),
            say("Done."),
        ],
    );
    assert_has!(run(world, 5, &["go"]).stderr, "hcx approve a");
    approve();
    run(world, 0, &["--resume"]);

    model.script(
        "/root",
        [
            shell("touch two"),
            say("May I?"),
            shell("touch two"),
            say("Done."),
        ],
    );
    let mut waiting = start(world, &["--wait", "go"]);
    let mut progress =
        std::io::BufRead::lines(std::io::BufReader::new(waiting.stderr.take().unwrap()));
    assert!(progress.any(|line| line.unwrap().contains("waiting: `hcx approve")));
    approve();
    assert_eq!(Ran::finish(waiting).ok(), "Done.\n");
    assert_eq!(world.git(&["status", "--short"]), "?? one\n?? two\n");
}

fn a_usage_limit_stops_a_run_or_is_waited_out(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    let (lifts, lifted) = std::sync::mpsc::channel();
    let briefly = Step::new(move |_| {
        lifts.send(unix_time() + 5).unwrap();
        Move::UsageLimit(unix_time() + 5)
    });
    let after_reset = meanwhile(move || assert!(unix_time() >= lifted.recv().unwrap()));
    model.script(
        "/root",
        [
            Step::new(|_| Move::UsageLimit(unix_time() + 3_600)),
            briefly,
            after_reset,
            say("Done."),
        ],
    );
    assert_has!(run(world, 4, &["go"]).stderr, "usage limit");
    assert_eq!(run(world, 0, &["--wait", "go"]).stdout, "Done.\n");
}

fn an_interruption_ends_every_process_and_is_reported(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    for signal in ["INT", "TERM"] {
        model.reset();
        model.script(
            "/root",
            [shell("echo half > answer; sleep 777 & sleep 778")],
        );
        let running = start(
            world,
            &[
                "--report",
                "../report.md",
                "--undo-on-failure",
                "--check",
                CHECK,
                "go",
            ],
        );
        eventually("the command", || {
            processes().iter().any(|it| it.starts_with("sleep 778"))
        });
        kill(signal, running.id());
        let ran = Ran::finish(running);
        assert_eq!(ran.code, Some(1), "{ran:#?}");
        assert_has!(
            world.read("../report.md"),
            "interrupted",
            "`answer`",
            "were undone",
            "has not run"
        );
        assert_eq!(world.read("answer"), "unknown\n");
        eventually("the end", || {
            !processes()
                .iter()
                .any(|it| it.contains("sleep 77") || it.contains("codex exec"))
        });
    }
}

fn where_hcx_is_installed_no_hook_runs_twice(rig: Rig) {
    let (world, model) = rig.init("");
    // The installed hooks find hcx by its name, and those of a run by its path.
    world.write("../bin/hcx", "#!/bin/sh\necho \"$@\" >> ../installed-ran\n");
    world.sh("chmod +x ../bin/hcx");
    let world = world.with_variable(
        "PATH",
        format!(
            "{}:{}",
            world.project.join("../bin").display(),
            world.env["PATH"]
        ),
    );
    model.script(
        "/root",
        [shell("touch one").costing(900_000), shell("touch two")],
    );
    run(&world, 4, &["--tokens", "100K", "go"]);
    assert!(!world.project.join("../installed-ran").exists());
}

fn the_users_denied_paths_stay_denied(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    world.write("private/key", "sesame");
    rig.deny(&world.project.join("private"));
    model.script("/root", [shell("sh -c 'cat priv*/key' > answer")]);
    run(world, 0, &["go"]);
    assert_eq!(world.read("answer"), "");
}

fn a_prompt_starts_a_mission(rig: Rig) {
    let (world, model) = fresh_clone(&rig, "");
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
            spawn_offered("/tasks/0/spawn"),
            wait_for("stuck"),
            say("Giving up."),
            say("Giving up."),
            say("Giving up."),
        ],
    );
    model.script(
        CHILD,
        [shell("true"), say("stuck"), say("stuck"), say("stuck")],
    );
    assert_has!(
        run(world, 5, &["$prism Build the API"]).stderr,
        "hcx run --resume"
    );
    assert_has!(model.requests("/root")[0].shown(), "mission_create");
    assert_has!(model.requests(CHILD)[0].shown(), "hcx task");
}
