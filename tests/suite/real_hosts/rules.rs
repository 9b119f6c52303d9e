//! Rules and approvals, with no component of the user's own.

use super::*;
use crate::assert_has;
use crate::dashboard::browse;
use crate::support::rig::Rig;

crate::in_hosts! {
    hooks_are_decided_in_the_mcp_server_and_outlive_it: codex oldest_codex claude;
    unattended_a_patch_passes_once_after_it_is_approved: codex oldest_codex claude;
    three_lines_forbid_a_push: codex claude;
    a_worker_is_held_until_the_person_answers_in_the_dashboard: codex;
    out_of_a_mission_a_held_thread_carries_on_when_it_is_approved: codex claude;
    failing_closed_blocks_tool_calls_once_hcx_is_gone: codex claude;
    an_administrators_managed_hook_enforces_their_rules_with_no_trust_step: codex;
}

const ASKS: &str = "[[rules]]\npaths = ['migrations/**']\nverdict = 'ask'";

fn three_lines_forbid_a_push(rig: Rig) {
    let (world, model) = rig.init("[[rules]]\ncommands = ['git push']\nverdict = 'deny'");
    world.sh("mkdir x");
    let steps = [
        "cd x && git push; touch pushed",
        "git stash list; touch listed",
        "echo \"git push\" > said",
    ];
    model.script("/root", steps.map(shell));
    rig.exec(&["go"]);
    assert_has!(model.last("/root").shown(), "A rule forbids `git push`");
    assert_eq!(world.sh("ls listed said; ls x"), "listed\nsaid\n");
}

fn unattended_a_patch_passes_once_after_it_is_approved(rig: Rig) {
    let (world, model) = rig.init(ASKS);
    model.script("/root", [patch("migrations/2.sql", "one")]);
    rig.exec(&["go"]);
    assert!(!world.project.join("migrations").exists());
    world
        .hcx(&["approve", world.inbox()[0]["id"].as_str().unwrap()])
        .ok();

    let session = model.last("/root").thread;
    model.reset();
    model.script(
        "/root",
        [
            patch("migrations/2.sql", "one"),
            patch("migrations/2.sql", "two"),
        ],
    );
    rig.exec(&["resume", &session, "Go on"]);
    assert_eq!(world.read("migrations/2.sql"), "one\n");
    assert_has!(
        world.inbox()[0]["text"].to_string(),
        rig.either("+two", "\\n    two")
    );
}

fn a_worker_is_held_until_the_person_answers_in_the_dashboard(rig: Rig) {
    let (world, model) = rig.init(ASKS);
    world.configure("budget.at_limit = 'hold'");
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
        ],
    );
    model.script("/root", delegate("t1", "/root/t1_api"));
    model.script("/root", [approve("t1"), close()]);
    let patches = ["one", "one", "two", "two"].map(|line| patch("migrations/2.sql", line));
    model.script(
        "/root/t1_api",
        patches.into_iter().chain([submit("t1", &[])]),
    );
    let codex = rig.start(&["go"]);

    eventually("it is held", || !halted(world).is_empty());
    assert_held_quietly(world, model);
    assert_eq!(
        (world.inbox().len(), &world.task("t1")["state"]),
        (1, &json!("running"))
    );
    browse(world, "request", &Served::start(world, &["ui"]).url, "");

    eventually("a different patch asks again", || {
        world
            .inbox()
            .iter()
            .any(|item| item["text"].to_string().contains("+two"))
    });
    world
        .hcx(&[
            "reject",
            world.inbox()[0]["id"].as_str().unwrap(),
            "One is enough",
        ])
        .ok();
    Ran::finish(codex).ok();
    assert_has!(model.last("/root/t1_api").shown(), "One is enough");
    assert_eq!(world.read("migrations/2.sql"), "one\n");
    assert_completed(world, model);
}

fn out_of_a_mission_a_held_thread_carries_on_when_it_is_approved(rig: Rig) {
    let (world, model) = rig.init(ASKS);
    world.configure("budget.at_limit = 'hold'");
    model.script(
        "/root",
        [
            patch("migrations/2.sql", "one"),
            patch("migrations/2.sql", "one"),
        ],
    );
    let codex = rig.start(&["go"]);
    eventually("it is held", || !halted(world).is_empty());
    assert_held_quietly(world, model);
    world
        .hcx(&["approve", world.inbox()[0]["id"].as_str().unwrap()])
        .ok();
    Ran::finish(codex).ok();
    assert_eq!(world.read("migrations/2.sql"), "one\n");
}

fn failing_closed_blocks_tool_calls_once_hcx_is_gone(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    let copy = world.user.join("moved/hcx");
    std::fs::create_dir(world.user.join("moved")).unwrap();
    std::fs::copy(&world.program, &copy).unwrap();
    let install = |flags: &[&str]| {
        Ran::of(
            world.command(&copy).args(["install", "--user"]).args(flags),
            b"",
        )
        .ok()
    };
    install(&["--trust-hooks"]);
    assert_eq!(
        install(&["--fail-closed"]).contains("Trust the hooks"),
        rig.either(true, false)
    );
    // A later install keeps the choice.
    install(&["--trust-hooks"]);

    model.script("/root", [shell("touch before")]);
    rig.exec(&["go"]);
    std::fs::remove_file(&copy).unwrap();
    model.reset();
    model.script("/root", [shell("touch after")]);
    rig.exec(&["go"]);
    assert_eq!(
        ["before", "after"].map(|name| world.project.join(name).exists()),
        [true, false]
    );

    world.hcx(&["uninstall", "--user"]).ok();
    assert!(!rig.config().with_file_name("hooks.json").exists());
    assert!(!world.read(rig.config()).contains("hcx hook"));
}

/// This is the example in docs/install.md.
fn an_administrators_managed_hook_enforces_their_rules_with_no_trust_step(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    let handler = format!(
        "{{ type = 'command', command = '{} hook', timeout = 30, onFailure = 'block' }}",
        world.program.display()
    );
    world.write("../etc/codex/requirements.toml", format!("allow_managed_hooks_only = true\n[features]\nhooks = true\n[[hooks.PreToolUse]]\nhooks = [{handler}]\n"));
    world.write(
        "../etc/hcx/config.toml",
        "[[rules]]\ncommands = ['git push']",
    );
    world.sh("mount --bind ../etc /etc");
    model.script(
        "/root",
        [shell("git push; touch pushed"), shell("touch other")],
    );
    rig.exec(&["go"]);
    assert_eq!(
        ["pushed", "other"].map(|name| world.project.join(name).exists()),
        [false, true]
    );
}

fn hooks_are_decided_in_the_mcp_server_and_outlive_it(mut rig: Rig) {
    rig.init("[[rules]]\ncommands = ['git push']\nmessage = 'Not now.'");
    // Codex drops what a hook logs, so this stands in for hcx on the path and keeps it.
    let (user, program) = (
        rig.world.user.clone(),
        rig.world.program.display().to_string(),
    );
    let wrapper =
        format!("#!/bin/sh\n[ $1 = hook ] || echo $$ >~/server\nexec '{program}' \"$@\" 2>>~/log");
    rig.world.write(user.join("bin/hcx"), wrapper);
    rig.world.sh("chmod +x ~/bin/hcx");
    rig.world.set(
        "PATH",
        format!("{}/bin:{}", user.display(), rig.world.env["PATH"]),
    );
    rig.world.set("HCX_LOG", "debug");
    let log = user.join("log");
    let kill_server = meanwhile(move || {
        kill(
            "KILL",
            std::fs::read_to_string(user.join("server")).unwrap().trim(),
        )
    });
    let steps = [
        hcx("search_memory", json!({ "query": "x" })),
        shell("mkdir -p sub && cd sub"),
        meanwhile(move || std::fs::write(&log, "").unwrap()),
        shell("git push 1"),
        shell("git push 2"),
        kill_server,
        shell("git push 3"),
    ];
    rig.model.script("/root", steps);
    rig.exec(&["go"]);

    assert_has!(rig.world.read("../log"), "the resident has decided");
    assert_eq!(rig.world.count("policy_denied"), 3);
}
