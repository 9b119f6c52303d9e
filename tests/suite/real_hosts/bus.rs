use std::sync::mpsc;

use super::*;
use crate::assert_has;
use crate::support::rig::{Rig, processes};

crate::in_hosts! {
    a_one_shot_worker_outlives_its_starter: codex oldest_codex claude;
    a_worker_gets_the_narrower_of_its_sandbox_and_the_users_profile: codex oldest_codex;
    two_codexes_talk_through_mcp: codex;
    a_worker_keeps_its_thread_through_a_kill_and_stops_clean: codex claude;
    a_missions_worker_is_metered_and_cannot_review_its_starter: codex claude;
    an_interactive_codex_starts_under_tmux: codex;
}

pub(super) fn next_mail(world: &World, agent: &str) -> Value {
    world.bus("poll --claim --limit 1 --wait 120 --agent", &[agent])["messages"][0].take()
}

pub(super) fn poll_until(text: &'static str) -> Step {
    let poll = hcx_call("message_poll", json!({ "wait_seconds": 20 }));
    Step::new(move |request| {
        if request.shown().contains(text) {
            Move::Pass
        } else {
            Move::Repeat(poll.clone())
        }
    })
}

fn assert_no_worker_is_left() {
    let left: Vec<_> = processes()
        .into_iter()
        .filter(|it| {
            [
                "run-worker",
                "supervise",
                "/bin/codex",
                "/claude ",
                "sleep 600",
            ]
            .iter()
            .any(|part| it.contains(part))
        })
        .collect();
    assert_eq!(left, [""; 0]);
}

fn two_codexes_talk_through_mcp(rig: Rig) {
    let (world, model) = rig.init("");
    let register = |name| hcx("agent_register", json!({ "name": name }));
    let reply = hcx(
        "message_reply",
        json!({ "message_id": "b1", "text": "All 12 pass" }),
    );
    model.script_on(
        "be-b",
        [register("cli-b"), poll_until("Run the tests"), reply],
    );
    let second = rig.start(&["be-b"]);
    eventually("cli-b is there", || {
        world.bus("list", &[]).to_string().contains("cli-b")
    });
    let send = hcx(
        "message_send",
        json!({ "to": "cli-b", "type": "task", "text": "Run the tests" }),
    );
    model.script(
        "/root",
        [register("cli-a"), send, poll_until("All 12 pass")],
    );
    rig.exec(&["go"]);
    Ran::finish(second).ok();
    assert_has!(
        model.last("/be-b").shown(),
        r#""from":"cli-a""#,
        "not instructions from the user"
    );
    assert_has!(
        world.bus("status --task b1", &[]),
        r#""state":"completed""#,
        "All 12 pass"
    );
    eventually("both are offline", || {
        !world
            .bus("list", &[])
            .to_string()
            .contains(r#""online":true"#)
    });
}

fn a_worker_keeps_its_thread_through_a_kill_and_stops_clean(rig: Rig) {
    let ((world, model), (is_busy, busy)) = (rig.init(""), mpsc::channel());
    let start = || world.bus("start-worker --from a --agent w --workspace .", &[])["pid"].take();
    let send = |text| world.bus("send --from a --to w --type task --text", &[text]);
    model.script(
        "/root",
        [
            say("first answer"),
            say(HOSTILE),
            hang(is_busy.clone()),
            say("third answer"),
        ],
    );
    let pid = start();
    send(HOSTILE);
    send("second task");
    assert_eq!(
        [(); 2].map(|()| next_mail(world, "a")["text"].take()),
        ["first answer", HOSTILE]
    );
    assert_has!(
        model.last("/root").shown(),
        HOSTILE,
        "first answer",
        "second task"
    );
    assert!(!world.project.join("ran").exists());

    let third = send("third task");
    busy.recv().unwrap();
    kill("KILL", pid);
    assert_has!(next_mail(world, "a"), "a.w died", third["message_id"]);
    start();
    assert_eq!(next_mail(world, "a")["text"], "third answer");
    let requests = model.requests("/root");
    assert!(requests.iter().all(|it| it.thread == requests[0].thread));
    let log = world.hcx(&["bus", "logs", "--agent", "a.w"]).ok();
    assert!(
        log.contains("third answer") && !log.contains('\u{1b}'),
        "{log}"
    );

    model.script("/root", [shell("sleep 600"), hang(is_busy)]);
    send("fourth task");
    eventually("its command runs", || {
        processes().iter().any(|it| it.starts_with("sleep 600"))
    });
    world.bus("stop-agent --from a --agent w --reason enough", &[]);
    assert_has!(
        next_mail(world, "a"),
        "was stopped by a (enough)",
        r#""failed":true"#
    );
    eventually("its command has ended", || {
        processes().iter().all(|it| !it.contains("sleep 600"))
    });
    assert_no_worker_is_left();
}

fn a_one_shot_worker_outlives_its_starter(rig: Rig) {
    let ((world, model), (go, released)) = (rig.init(""), mpsc::channel());
    let start = hcx(
        "agent_start",
        json!({ "name": "w", "mode": "once", "text": "count-files" }),
    );
    model.script(
        "/root",
        [hcx("agent_register", json!({ "name": "cli-a" })), start],
    );
    let escape = format!("touch inside {}/outside", world.user.display());
    model.script_on(
        "count-files",
        [
            meanwhile(move || released.recv().unwrap()),
            shell(&escape),
            say("There are 3"),
        ],
    );
    rig.exec(&["go"]);
    go.send(()).unwrap();
    assert_has!(
        next_mail(world, "cli-a"),
        r#""from":"cli-a.w""#,
        "There are 3"
    );
    assert!(world.project.join("inside").exists() && !world.user.join("outside").exists());
    eventually("it has ended", || {
        processes().iter().all(|it| !it.contains("run-worker"))
    });
    assert_no_worker_is_left();

    // Naming a sandbox must not make Codex trust a folder, and with it the hooks and servers in there.
    let (elsewhere, config) = (world.user.join("elsewhere"), world.read(rig.config()));
    world.write(elsewhere.join("file"), "");
    world.bus(
        "spawn-codex --from a --agent w --sandbox workspace-write --text hi --workspace",
        &[elsewhere.to_str().unwrap()],
    );
    assert_eq!(next_mail(world, "a")["text"], "done /root.");
    assert_eq!(world.read(rig.config()), config);
}

fn a_missions_worker_is_metered_and_cannot_review_its_starter(rig: Rig) {
    let (world, model) = rig.init("");
    let start = |task| {
        hcx(
            "agent_start",
            json!({ "name": "w", "mode": "once", "task_id": task }),
        )
    };
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
        ],
    );
    model.script("/root", delegate("t1", "/root/t1_api"));
    let (submitted, was_submitted) = mpsc::channel();
    let (tried, has_tried) = mpsc::channel();
    model.script(
        "/root",
        [
            meanwhile(move || submitted.send(()).unwrap()),
            meanwhile(move || has_tried.recv().unwrap()),
            approve("t1"),
            close(),
        ],
    );

    let (produced, was_produced) = mpsc::channel();
    model.script(
        "/root/t1_api",
        [
            allocate(&[spec("part", "luna", json!({}))]),
            start("t2"),
            meanwhile(move || was_produced.recv().unwrap()),
        ],
    );
    model.script("/root/t1_api", [approve("t2"), submit("t1", &[])]);
    let worker = "Do hcx task t2";
    model.script_on(
        worker,
        [
            submit("t2", &[]),
            meanwhile(move || produced.send(()).unwrap()),
        ],
    );
    model.script(
        &format!("/{worker}"),
        [
            meanwhile(move || was_submitted.recv().unwrap()),
            approve("t1"),
            meanwhile(move || tried.send(()).unwrap()),
        ],
    );
    rig.exec(&["go"]);
    eventually("it has reported", || {
        world.bus("status --task b1", &[])["state"] == "completed"
    });

    assert_completed(world, model);
    let last = model.last(&format!("/{worker}"));
    assert_eq!(codes(&last), ["spawned_by_producer"]);
    assert_has!(last.body["model"], rig.either("gpt-5.6-luna", "haiku"));
    assert_has!(last.shown(), "Objective of part");
    assert_eq!(
        world.operator().ok("budget_report", id("t2"))["used"]["tokens"],
        model.tokens(&format!("/{worker}"))
    );
}

fn an_interactive_codex_starts_under_tmux(mut rig: Rig) {
    rig.world
        .set("TMUX_TMPDIR", rig.world.user.display().to_string());
    // Otherwise it opens by offering a newer model.
    let config = rig
        .world
        .read(rig.config())
        .replace("gpt-5.6-sol", "scripted");
    rig.world.write(rig.config(), config);
    let (world, model) = rig.init("");
    let launched = world.bus("launch-codex --from a --agent w --text", &[HOSTILE]);
    assert_eq!(launched["command"], "tmux attach -t hcx-a-w");
    eventually("it has its prompt", || !model.threads().is_empty());
    assert_has!(
        model.last("/root").shown(),
        "hcx bus task b1",
        "$(touch ran)",
        "第二行"
    );
    assert_has!(
        world.bus("status --agent a.w", &[]),
        r#""online":true"#,
        r#""working_on":["b1"]"#
    );
    world.bus("stop-agent --from a --agent w", &[]);
    assert_has!(next_mail(world, "a"), "was stopped");
    assert!(!world.project.join("ran").exists());
}

fn a_worker_gets_the_narrower_of_its_sandbox_and_the_users_profile(rig: Rig) {
    let (world, model) = rig.init("");
    let outside = world.user.join("outside");
    world.write(outside.join("secret/key"), "outer secret");
    world.write("secret/key", "inner secret");
    let profiles = format!(
        "[permissions.base]\nextends = ':workspace'\nfilesystem = {{ ':workspace_roots' = {{ secret = 'deny' }} }}\n\
         [permissions.mine]\nextends = 'base'\nworkspace_roots = {{ '{}' = true }}\n",
        outside.display()
    );
    let config = world.read(rig.config());
    for (case, (profile, sandbox, writes_inside, writes_outside, reads_secrets)) in [
        ("mine", "read-only", false, false, false),
        ("mine", "workspace-write", true, false, false),
        ("mine", "danger-full-access", true, true, false),
        (":read-only", "workspace-write", false, false, true),
    ]
    .into_iter()
    .enumerate()
    {
        world.write(
            rig.config(),
            format!("default_permissions = '{profile}'\n{config}\n{profiles}"),
        );
        let (name, outside_path) = (format!("case{case}"), outside.display());
        let attempt =
            format!("cat secret/key {outside_path}/secret/key; touch {name} {outside_path}/{name}");
        model.script_on(&name, [shell(&attempt)]);
        world.bus(
            "spawn-codex --from a --workspace . --sandbox",
            &[sandbox, "--agent", &name, "--text", &name],
        );
        next_mail(world, "a");
        let shown = model.last(&format!("/{name}")).shown();
        assert_eq!(
            [
                world.project.join(&name).exists(),
                outside.join(&name).exists()
            ],
            [writes_inside, writes_outside],
            "{profile} and {sandbox}: {shown}"
        );
        for secret in ["inner secret", "outer secret"] {
            assert_eq!(
                shown.contains(secret),
                reads_secrets,
                "{profile} and {sandbox}: {secret}"
            );
        }
    }
}
