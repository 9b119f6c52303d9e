use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_sandboxed_check_is_confined_and_ends: codex oldest_codex;
    false_claims_cannot_be_committed: codex claude;
    a_spawned_reviewer_verifies_high_risk_work: codex claude;
    a_checks_cwd_and_env_apply_inside_the_sandbox: codex;
}

const TERRA: &str = "/root/t1_api";

fn false_claims_cannot_be_committed(rig: Rig) {
    let (world, model) = rig.init(
        "checks.test.run = ['sh', '-c', 'grep -q right answer.txt || { echo expected right; exit 3; }']",
    );
    let second = "/root/t1_api_2";
    let claim = json!({ "task_id": "t1", "summary": "All tests pass", "files": ["answer.txt"] });
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
        ]
        .into_iter()
        .chain(delegate("t1", TERRA)),
    );
    model.script(
        "/root",
        [
            approve("t1"),
            hcx("task_commit", id("t1")),
            hcx("result_verify", rejection("t1", "The check fails")),
        ],
    );
    model.script("/root", delegate("t1", second));
    model.script(
        "/root",
        [
            hcx("result_check", id("t1")),
            shell("echo wrong > answer.txt"),
            approve("t1"),
            approve("t1"),
        ],
    );
    model.script(
        "/root",
        [shell("echo right > answer.txt"), approve("t1"), close()],
    );
    model.script(
        TERRA,
        [
            patch("answer.txt", "wrong"),
            hcx("result_submit_candidate", claim),
        ],
    );
    // The producer keeps a helper of its own, and wakes it to pass the work.
    let helper = "/root/t1_api_2/t2_helper";
    model.script(
        second,
        [allocate(&[spec("helper", "luna", json!({}))])]
            .into_iter()
            .chain(delegate("t2", helper)),
    );
    model.script(
        second,
        [
            approve("t2"),
            shell("echo right > answer.txt"),
            submit("t1", &["answer.txt"]),
        ],
    );
    model.script(second, [wake(model, helper), wait_for("I tried")]);
    model.script(
        helper,
        [
            submit("t2", &[]),
            say(&format!("done {helper}.")),
            approve("t1"),
            say("I tried"),
        ],
    );
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_eq!(
        codes(&model.last("/root")),
        [
            "check_failed",
            "invalid_state",
            "stale_evidence",
            "check_failed"
        ]
    );
    assert_has!(
        model.last("/root").replies()[2],
        "exit code 3",
        "expected right"
    );
    assert_has!(
        model.requests(second)[0].shown(),
        "The check fails",
        "expected right"
    );
    assert_eq!(codes(&model.last(helper)), ["spawned_by_producer"]);
}

fn a_spawned_reviewer_verifies_high_risk_work(rig: Rig) {
    let (world, model) = rig.init("checks.test.run = ['test', '-f', 'src/api.txt']");
    let reviewer = "/root/t1_api_review";
    let task = spec(
        "api",
        "terra",
        json!({ "writes": ["src"], "done_criteria": ["No secrets are logged"] }),
    );
    model.script(
        "/root",
        [create(json!({ "risk": "high" })), allocate(&[task])]
            .into_iter()
            .chain(delegate("t1", TERRA)),
    );
    model.script(
        "/root",
        [
            approve("t1"),
            hcx("result_check", id("t1")),
            spawn_offered("/spawn"),
            wait_for(&format!("done {reviewer}.")),
        ],
    );
    model.script("/root", [hcx("task_commit", id("t1")), close()]);
    model.script(
        TERRA,
        [
            patch("elsewhere.txt", "x"),
            patch("src/api.txt", "x"),
            submit("t1", &["src/api.txt"]),
        ],
    );
    model.script(reviewer, [patch("src/fix.txt", "x"), approve("t1")]);
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_eq!(codes(&model.last("/root")), ["independent_verifier"]);
    assert_has!(
        model.requests(reviewer)[0].shown(),
        "No secrets are logged",
        "Result of t1",
        r#""name":"test","passed":true"#
    );
    assert_has!(model.last(reviewer).shown(), "Reviewers edit nothing");
    assert_has!(
        model.last(TERRA).shown(),
        "may edit only src, not elsewhere.txt"
    );
    assert!(
        !world.project.join("src/fix.txt").exists()
            && !world.project.join("elsewhere.txt").exists()
    );
    assert_eq!(model.last(reviewer).replies()[0]["committed"], false);
    assert_eq!(
        world.task("t1")["verified"]["by"],
        format!("codex:{}", model.last(reviewer).thread)
    );
}

fn a_sandboxed_check_is_confined_and_ends(rig: Rig) {
    let world = &rig.world;
    let escape = json!(["sh", "-c", "touch built && touch $HOME/escaped"]);
    let hang = "{ run = ['sh', '-c', '(while :; do date +%N > beat; sleep 0.1; done) & sleep 600'], timeout_seconds = 3, optional = true }";
    world.write(
        ".codex/hcx.toml",
        format!("checks.escape = {{ run = {escape}, optional = true }}\nchecks.hang = {hang}"),
    );
    let sol = world.mission(&[
        ("a", json!({ "checks": ["escape"] })),
        ("b", json!({ "checks": ["hang"] })),
    ]);
    ["t1", "t2"]
        .iter()
        .for_each(|task| world.agent("worker").produce(task, &[]));

    assert_has!(
        sol.refused("result_check", id("t1"), "check_failed"),
        "Read-only",
        "--exempt"
    );
    assert!(world.project.join("built").exists() && !world.user.join("escaped").exists());
    world.write(
        world.home.join("config.toml"),
        format!("sandbox.exempt = [{escape}]"),
    );
    assert_eq!(
        sol.ok("result_check", id("t1"))["checks"][0]["passed"],
        true
    );

    assert_has!(
        sol.refused("result_check", id("t2"), "check_failed"),
        "timed out after 3 s"
    );
    let last_beat = world.read("beat");
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(world.read("beat"), last_beat);

    // An agent's own shell can read the ledger, and is sent to the tools to write it.
    let sandboxed = |arguments: &[&str]| {
        Ran::of(
            world
                .command(&rig.program)
                .args(["sandbox", "-P", ":workspace", "--", "hcx"])
                .args(arguments),
            b"",
        )
    };
    assert_has!(sandboxed(&["status"]).ok(), "t1 a", "checked");
    assert_has!(
        sandboxed(&["call", "task_cancel", &because("t2").to_string()]).failed(),
        "storage_error",
        "MCP tools"
    );
}

fn a_checks_cwd_and_env_apply_inside_the_sandbox(rig: Rig) {
    let world = &rig.world;
    world.write("web app/index", "");
    // If Codex itself saw this variable, it would load that folder's settings, and fail on them.
    world.write("elsewhere/config.toml", "this is not TOML");
    let elsewhere = world.project.join("elsewhere");
    let script = r#"echo "${PWD##*/} $GREETING"; touch ../built; exit 1"#;
    world.write(
        ".codex/hcx.toml",
        format!(
            "[checks.test]\nrun = {}\ncwd = 'web app'\nenv = {{ GREETING = '$(id) a=b', CODEX_HOME = '{}' }}",
            json!(["sh", "-c", script]),
            elsewhere.display()
        ),
    );
    let printed = world.hcx(&["check"]).failed();
    assert_has!(printed, "web app $(id) a=b");
    assert!(world.project.join("built").exists());
    // An ordinary failure is no reason to leave the sandbox.
    assert!(!printed.contains("--exempt"), "{printed}");
}
