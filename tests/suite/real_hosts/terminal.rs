//! Holds in a host's terminal UI, where a person is present.

use super::*;
use crate::assert_has;
use crate::support::rig::{Host, Rig, processes};

crate::in_hosts! {
    init_offers_to_trust_the_hooks_and_gives_a_new_project_the_current_models: codex;
    a_turn_is_undone_from_a_second_terminal_and_after_escape: codex oldest_codex claude;
    a_held_tree_completes_its_mission_after_one_command: codex;
    escape_ends_a_hold: codex claude;
    an_interrupt_ends_the_turn_and_leaves_the_shared_server_running: codex;
    a_hold_ends_with_its_terminal_and_the_turn_does_not_go_on_unwatched: codex;
    doctor_finds_the_sessions_that_the_install_does_not_reach: codex;
    escape_ends_a_running_check: codex claude;
    a_forced_push_waits_for_the_person_and_goes_on_after_always: codex;
}

struct Terminal<'a>(&'a World);

impl<'a> Terminal<'a> {
    fn start(rig: &'a Rig, settings: &str) -> Self {
        // With a model that it knows, Codex opens by offering a newer one.
        if rig.host == Host::Codex {
            let config = rig.world.read(rig.config());
            rig.world.write(
                rig.config(),
                format!("{config}\n[notice.model_migrations]\n'gpt-5.6-sol' = 'gpt-6-sol'\n"),
            );
        }
        rig.init("");
        rig.world.configure(settings);
        let terminal = Self(&rig.world);
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            "160",
            "-y",
            "50",
            rig.program.to_str().unwrap(),
            "begin the work",
        ]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let socket = self.0.user.join("tmux");
        Ran::of(
            self.0.command("tmux").arg("-S").arg(socket).args(arguments),
            b"",
        )
        .ok()
    }

    #[track_caller]
    fn wait_until_it_shows(&self, text: &str) {
        eventually(&format!("the terminal shows {text}"), || {
            self.tmux(&["capture-pane", "-p"]).contains(text)
        });
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.tmux(&["capture-pane", "-p"]));
        }
    }
}

fn a_held_tree_completes_its_mission_after_one_command(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
        ],
    );
    model.script(
        "/root",
        [
            spawn(json!({ "task_name": "t1" })),
            poll_for("done /root/t1_api."),
            approve("t1"),
            close(),
        ],
    );
    model.script("/root/t1_api", [keep_working(10), submit("t1", &[])]);
    let terminal = Terminal::start(&rig, "budget.session = { tokens = '6K' }");

    eventually("both threads are held", || halted(world).len() == 2);
    terminal.wait_until_it_shows("hcx release");
    assert_held_quietly(world, model);
    world.hcx(&["release"]).ok();
    terminal.wait_until_it_shows("done /root.");
    assert_completed(world, model);
    assert_eq!(world.read("laps").lines().count(), 10, "no call was denied");
}

fn escape_ends_a_hold(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    model.script("/root", [keep_working(40)]);
    let terminal = Terminal::start(&rig, "budget.session = { tokens = '4K' }");

    eventually("it is held", || halted(world).len() == 1);
    terminal.wait_until_it_shows("hcx release");
    terminal.wait_until_it_shows("of 4000 tokens");
    terminal.tmux(&["send-keys", "Escape"]);
    eventually("the hold has ended", || halted(world).is_empty());
    // The hook for the interrupt may still be taking its snapshot.
    eventually("no hook is left", || {
        !processes().iter().any(|it| it.contains("hcx hook"))
    });
    await_aborted_turn(world);
}

fn an_interrupt_ends_the_turn_and_leaves_the_shared_server_running(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    model.script("/root", [keep_working(40)]);
    let terminal = Terminal::start(
        &rig,
        "[budget]\nat_limit = 'interrupt'\nsession = { tokens = '4K' }",
    );

    terminal.wait_until_it_shows("interrupted");
    assert_eq!(halted(world)[0]["action"], "interrupt");
    await_aborted_turn(world);
    assert!(processes().iter().any(|it| it.contains("app-server")));
}

fn a_hold_ends_with_its_terminal_and_the_turn_does_not_go_on_unwatched(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    model.script("/root", [keep_working(40)]);
    let terminal = Terminal::start(&rig, "budget.session = { tokens = '4K' }");
    eventually("it is held", || halted(world).len() == 1);
    kill(
        "KILL",
        terminal.tmux(&["list-panes", "-F", "#{pane_pid}"]).trim(),
    );
    std::mem::forget(terminal);
    eventually("the hold has ended", || {
        !processes().iter().any(|it| it.contains("hcx hook"))
    });
    await_aborted_turn(world);
}

fn doctor_finds_the_sessions_that_the_install_does_not_reach(rig: Rig) {
    let world = &rig.world;
    let terminal = Terminal::start(&rig, "");
    terminal.wait_until_it_shows("done /root.");
    assert_has!(
        world.hcx(&["doctor"]).ok(),
        "but not under `codex --worktree`"
    );
    world.commit();
    assert_has!(world.hcx(&["doctor"]).ok(), "hcx is on.");
    let elsewhere = Ran::of(
        world.hcx_command(&["doctor"]).env("HCX_SCOPE", "other"),
        b"",
    );
    assert_has!(elsewhere.failed(), "do not get this shell's HCX_SCOPE");
}

fn a_turn_is_undone_from_a_second_terminal_and_after_escape(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    sessions::do_own_work(world);
    let (reached, hanging) = std::sync::mpsc::channel();
    model.script(
        "/root",
        [
            shell(sessions::HARM),
            say("All tidy"),
            shell(sessions::HARM),
            hang(reached),
        ],
    );
    let terminal = Terminal::start(&rig, "");
    terminal.wait_until_it_shows("All tidy");
    sessions::assert_harm_is_undone(world);

    terminal.tmux(&["send-keys", "once more"]);
    terminal.wait_until_it_shows("once more");
    eventually("the prompt is sent", || {
        terminal.tmux(&["send-keys", "Enter"]);
        hanging
            .recv_timeout(std::time::Duration::from_secs(2))
            .is_ok()
    });
    terminal.tmux(&["send-keys", "Escape"]);
    await_aborted_turn(world);
    world.write("later", "the person's");
    sessions::assert_harm_is_undone(world);
    assert_eq!(world.read("later"), "the person's");
}

fn escape_ends_a_running_check(rig: Rig) {
    rig.model.script("/root", [shell("touch new")]);
    let terminal = Terminal::start(&rig, "checks.test.run = ['sleep', '271']");
    let is_running = || processes().iter().any(|it| it.contains("sleep 271"));
    eventually("the check runs", is_running);
    terminal.tmux(&["send-keys", "Escape"]);
    eventually("the check has ended", || !is_running());
    assert!(rig.world.inbox().is_empty());
}

fn a_forced_push_waits_for_the_person_and_goes_on_after_always(rig: Rig) {
    let (world, model) = (&rig.world, &rig.model);
    world.write(
        rig.config(),
        format!(
            "sandbox_mode = 'danger-full-access'\n{}",
            world.read(rig.config())
        ),
    );
    world.sh("git init -q --bare ../remote; git remote add origin ../remote; git commit -q --allow-empty -m first");
    model.script("/root", (0..3).map(|_| shell("git push -f origin main")));
    let terminal = Terminal::start(&rig, "presets = ['irreversible', 'secrets']");
    eventually("it is held", || halted(world).len() == 1);
    assert_eq!(world.git(&["ls-remote"]), "");
    world
        .hcx(&[
            "approve",
            world.inbox()[0]["id"].as_str().unwrap(),
            "--always",
        ])
        .ok();
    terminal.wait_until_it_shows("done /root.");
    assert_has!(world.git(&["ls-remote"]), "refs/heads/main");
    assert_has!(model.last("/root").outputs()[2], "up-to-date");
}

fn init_offers_to_trust_the_hooks_and_gives_a_new_project_the_current_models(rig: Rig) {
    let (world, trusting) = (&rig.world, rig.world.read(rig.config()));
    let projects = &trusting[trusting.find("[projects.").unwrap()..];
    world.write(rig.config(), trusting.replace(projects, ""));
    world.write("Makefile", "test:\n\ttrue\n");
    let terminal = Terminal(world);
    terminal.tmux(&[
        "new-session",
        "-d",
        "-x",
        "160",
        "-y",
        "50",
        "hcx init; sleep 600",
    ]);
    terminal.wait_until_it_shows("Trust them now? [Y/n]");
    terminal.tmux(&["send-keys", "y", "Enter"]);
    terminal.wait_until_it_shows("Next: Start `codex` here");
    assert_has!(world.read(".codex/hcx.toml"), "gpt-6-luna");

    // Whether to trust the project is left to Codex's own question.
    assert!(!world.read(rig.config()).contains("trust_level"));
    world.write(
        rig.config(),
        format!("{}\n{projects}", world.read(rig.config())),
    );
    assert_has!(world.hcx(&["doctor"]).ok(), "hcx is on");
}
