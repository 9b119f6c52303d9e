//! With nothing configured for it, no limit falls away, no token acts for another, and nothing is lost.

use crate::support::*;
use crate::{assert_denied, assert_has};

fn run(thread: &Thread, command: &str) -> Value {
    thread.tool("Bash", json!({ "command": command }))
}

#[test]
fn whatever_can_be_read_of_a_first_settings_file_applies() {
    let rule = "[[rules]]\ncommands = ['git push']\n";
    for broken in [
        "[budget]\nsession = { tokens = 100 }\ngrace_respnses = 2\nRULE",
        "[budget]\nsession = { tokens = 100, cost_used = 1 }\nRULEmesage = 'x'\n[chekcs.test]\nrun = ['x']",
        "[budget\nsession = { tokens = 100, cost_usd = $10 }\n[[rules]]\ncommands = 'git push'",
        "[budget]\ngrace_responses = 2\nRULE[budget]\nsession = { tokens = 100 }",
        "[budget]\nat_limit = hold\nsession = { tokens = 100 }\nRULE",
        "[budget]\nday = { tokens = '2M'\nsession = { tokens = 100 }\nRULE",
        "notify = ['x'\n[budget]\nsession = { tokens = 100 }\nRULE[tasks\nverdict = 'warn'",
        "[budget]\nsession = { tokens = 100 }\nquota = { 5h = 850 }\n[roles.luna]\nefforts = ['hihg']\nRULE",
    ] {
        let world = World::with("[[rules]]\ncommands = ['make deploy']");
        world.configure(&broken.replace("RULE", rule));
        let root = Thread::root(&world, "root");
        let (passed, told) = root.try_shell(2);
        assert_eq!((passed, told.len()), (2, 1), "{broken}: {told:?}");
        assert_denied!(run(&root, "git push"), "git push");
        assert_denied!(run(&root, "make deploy"), "make deploy");
        root.spend(200);
        assert_denied!(root.shell(), "100 tokens");
    }
}

#[test]
fn a_broken_edit_adds_what_can_be_read_to_the_last_good_settings() {
    let world = World::new();
    world.configure("budget.session = { tokens = 100 }");
    let root = Thread::root(&world, "root");
    root.shell();
    world.configure("budget.session = { tokns = 900 }\n[[rules]]\ncommands = ['git push']");
    assert_denied!(run(&root, "git push"), "git push");
    root.spend(200);
    assert_denied!(root.shell(), "100 tokens");
}

#[test]
fn a_release_does_not_lift_the_limit_on_children() {
    let world = World::new();
    world.configure("budget.session = { children = 0 }");
    let root = Thread::root(&world, "root");
    root.shell();
    world.hcx(&["release"]).ok();
    assert_denied!(
        root.tool("collaborationspawn_agent", json!({ "task_name": "a" })),
        "0 of 0 sub-agents"
    );
}

#[test]
fn a_mission_whose_record_is_damaged_unreadable_or_in_the_released_form_is_still_guarded() {
    let world = World::new();
    let root = Thread::director(&world, json!({}), &[]);
    let record = world.home.join("sessions/root.json");
    let spawn = || {
        root.hook("PreToolUse", json!({ "tool_name": "collaborationspawn_agent", "tool_input": { "task_name": "stray" } }))
    };
    world.write(&record, b"\xff");
    assert_denied!(spawn()["hookSpecificOutput"], "task ids");

    std::fs::remove_file(&record).unwrap();
    world.write(
        record.with_extension("mission"),
        world.json(&["scope"])["scope"].as_str().unwrap(),
    );
    assert_denied!(spawn()["hookSpecificOutput"], "task ids");

    std::fs::remove_file(&record).unwrap();
    std::fs::create_dir(&record).unwrap();
    let answer = spawn();
    assert_denied!(answer["hookSpecificOutput"], "could not decide");
    assert_has!(answer["systemMessage"], "root.json");
}

#[test]
fn a_request_that_has_expired_cannot_be_approved() {
    let world = World::with("[[rules]]\ncommands = ['make deploy']\nverdict = 'ask'");
    let root = Thread::root(&world, "root");
    run(&root, "make deploy");
    let id = world.inbox()[0]["id"].as_str().unwrap().to_owned();
    let week_later = Ran::of(
        world
            .command("faketime")
            .args(["-f", "+8d", "hcx", "approve", &id]),
        b"",
    );
    assert_has!(week_later.failed(), "expired");
    assert_denied!(run(&root, "make deploy"), "approval");
}

#[test]
fn a_linked_worktree_has_the_settings_that_are_not_committed_yet() {
    let world = World::new();
    world.sh("git commit -q --allow-empty -m first; git worktree add -q ../linked");
    world.write(".codex/hcx.toml", "tasks.max_attempts = 1");
    assert_has!(
        world.sh("cd ../linked; hcx config | grep max_attempts"),
        "project"
    );
}

#[test]
fn init_hides_no_instructions_and_its_own_are_not_cut_off() {
    for (file, codex_config) in [
        ("CLAUDE.md", ""),
        ("TEAM.md", "project_doc_fallback_filenames = ['TEAM.md']"),
    ] {
        for was_installed in [false, true] {
            let world = World::new();
            if was_installed {
                world.hcx(&["init"]).ok();
            }
            world.write("../.codex/config.toml", codex_config);
            world.write(file, "Our rules");
            world.hcx(&["init"]).ok();
            assert!(!world.project.join("AGENTS.md").exists(), "{file}");
        }
    }
    let world = World::new();
    let long = "A rule.\n".repeat(5_000);
    world.write("AGENTS.md", &long);
    world.hcx(&["init"]).ok();
    assert_has!(world.read("AGENTS.md")[..32 << 10], "$prism");
    world.hcx(&["uninstall"]).ok();
    assert_eq!(world.read("AGENTS.md"), long);
}

#[test]
fn a_token_cannot_touch_anothers_tasks_or_set_its_workers_to_work() {
    let (home, _server, mut first, second) = Store::Sqlite.team("");
    first.mission(&[("a", json!({}))]);
    first.write("../codex", "#!/bin/sh\n");
    first.sh("chmod +x ../codex");
    first.set("HCX_CODEX", first.user.join("codex").display());
    first.bus(
        "start-worker --from owner --agent builder --workspace .",
        &[],
    );
    let task = json!({ "to": "owner.builder", "type": "task", "text": "Run this" });

    let stranger = second.agent("stranger");
    stranger.refused("task_claim", id("t1"), "forbidden");
    stranger.refused("task_fail", because("t1"), "forbidden");
    assert_has!(
        stranger.refused("message_send", task.clone(), "forbidden"),
        "mission_guests"
    );

    home.configure("server.mission_guests = { first = ['second'] }");
    stranger.ok("message_send", task);
    stranger.ok("task_claim", id("t1"));
    first.bus("stop-agent --from owner --agent builder", &[]);
}

#[test]
fn mail_that_could_not_be_printed_stays_unread() {
    let world = World::new();
    world.bus("register --agent reader", &[]);
    world.bus("send --from me --to reader --text hello", &[]);
    for poll in [
        &["bus", "poll", "--agent", "reader", "--claim"][..],
        &["call", "message_poll", "--as", "reader"],
    ] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        world.hcx_command(poll).stdout(closed).status().unwrap();
        assert_eq!(
            world.bus("poll --agent reader", &[])["messages"][0]["text"],
            "hello",
            "{poll:?}"
        );
    }
}

#[test]
fn gc_on_a_teams_client_keeps_the_snapshots_of_an_open_mission() {
    let (_home, _server, client, _) = Store::Sqlite.team("");
    let sol = client.mission(&[]);
    let collected = || {
        Ran::of(
            client
                .command("faketime")
                .env("NO_FAKE_STAT", "1")
                .args(["-f", "+40d", "hcx", "gc", "--json"]),
            b"",
        )
        .json()["snapshots"]
            .clone()
    };
    assert_eq!(collected(), 0);
    sol.ok("mission_close", json!({ "outcome": "cancelled" }));
    assert_eq!(collected(), 1);
}

#[test]
fn only_one_package_has_binaries_so_cargo_install_needs_no_name() {
    let root = env!("CARGO_MANIFEST_DIR");
    let manifests = ignore::Walk::new(root)
        .flatten()
        .filter(|entry| entry.file_name() == "Cargo.toml");
    let has_binaries = |manifest: &ignore::DirEntry| {
        let has = |path| manifest.path().with_file_name(path).exists();
        has("src/main.rs")
            || has("src/bin")
            || std::fs::read_to_string(manifest.path())
                .unwrap()
                .contains("[[bin]]")
    };
    assert_eq!(manifests.filter(has_binaries).count(), 1);
}

#[test]
fn a_new_rule_that_cannot_be_read_denies_calls_whatever_the_last_good_copy_has() {
    for broken in [
        "[[Rules]]\ntools = ['Bash']",
        "[[rules]]\ncommands = ['git push | cat']",
    ] {
        let old = "[[rules]]\ncommands = ['make deploy']\n";
        let world = World::with(old);
        let root = Thread::root(&world, "root");
        root.shell();
        world.write(".codex/hcx.toml", format!("{old}{broken}"));
        assert_denied!(root.shell(), "could not decide");
    }
}
