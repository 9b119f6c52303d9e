//! The bus, between shells and simulated threads. `codex/bus.rs` has real workers.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::assert_has;
use crate::on_both_stores;
use crate::support::rig::isolated;
use crate::support::*;

on_both_stores!(
    a_task_and_its_reply_cross_projects_unchanged,
    eight_processes_drain_a_thousand_messages,
    a_dead_claimants_task_returns_and_then_fails_back,
    mistakes_are_named,
    hooks_announce_mail_once_and_leave_it_unread,
    every_way_that_codex_can_end_answers_the_sender,
    a_workers_tasks_go_to_its_loop_alone,
    workers_are_local_bounded_and_confined,
    starting_a_worker_asks_the_gates
);

fn two_agents(world: &World) {
    ["a", "b"]
        .iter()
        .for_each(|name| drop(world.bus("register --agent", &[name])));
}

/// A `codex` that runs this shell script.
pub fn stand_in(world: &mut World, script: &str) {
    let path = world.user.join("codex");
    world.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    world.set("HCX_CODEX", path.display());
}

fn a_task_and_its_reply_cross_projects_unchanged(store: Store) {
    let mut world = store.user("");
    two_agents(&world);
    let sent = world.bus("send --from a --to b --type task --text", &[HOSTILE]);
    world.set("HCX_SCOPE", "another project");
    assert_has!(world.bus("status --agent b", &[]), r#""unread":1"#);
    let shown =
        world.hcx(&["bus", "poll", "--agent", "b"]).ok() + &world.hcx(&["bus", "tasks"]).ok();
    let as_json = world.hcx(&["bus", "poll", "--agent", "b", "--json"]).ok();
    assert!(!(shown + &as_json).contains(['\u{1b}', '\u{9b}']));

    let inbox = world.bus("poll --agent b --claim", &[]);
    assert_eq!(
        inbox["messages"],
        json!([{ "message_id": sent["message_id"], "from": "a", "type": "task", "text": HOSTILE }])
    );
    assert_eq!(
        world.bus("poll --agent b --claim", &[])["messages"],
        json!([])
    );
    world.set("CODEX_AGENT_ID", "b");
    let replied = world.bus("reply --message b1 --text", &[HOSTILE]);
    assert_eq!(world.bus("reply --message b1 --text", &[HOSTILE]), replied);
    assert_eq!(
        world.bus("poll --agent a --claim", &[])["messages"][0]["text"],
        HOSTILE
    );
    assert_has!(world.bus("status --task b1", &[]), r#""state":"completed""#);
    assert_has!(
        world.bus("events", &[]),
        "task_sent",
        "task_claimed",
        "task_completed"
    );
    assert!(!world.project.join("ran").exists());
    world.hcx(&["audit", "verify"]).ok();
}

fn eight_processes_drain_a_thousand_messages(store: Store) {
    let world = store.user("");
    two_agents(&world);
    std::thread::scope(|scope| {
        for sender in ["s0", "s1", "s2", "s3"] {
            let mut mcp = Mcp::connect(&world, &["--as", sender]);
            scope.spawn(move || {
                for number in 0..250 {
                    assert_eq!(
                        mcp.call(
                            "message_send",
                            json!({ "to": "b", "text": number.to_string() }),
                            json!({})
                        )["to"],
                        "b"
                    );
                }
            });
        }
    });
    let drain = || {
        let batches = std::iter::repeat_with(|| {
            world.bus("poll --agent b --claim --limit 5", &[])["messages"]
                .as_array()
                .unwrap()
                .clone()
        });
        batches
            .take_while(|batch| !batch.is_empty())
            .flatten()
            .collect::<Vec<_>>()
    };
    let shares = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(drain))
            .map(|it| it.join().unwrap())
    });
    let key = |it: &Value| {
        (
            it["from"].to_string(),
            it["text"].as_str().unwrap().parse::<u32>().unwrap(),
        )
    };
    let by_id: BTreeMap<_, _> = shares
        .iter()
        .flatten()
        .map(|it| (it["message_id"].to_string(), key(it)))
        .collect();
    assert_eq!((shares.concat().len(), by_id.len()), (1_000, 1_000));
    assert!(shares.iter().filter(|share| !share.is_empty()).count() > 1);

    let (events, mut next) = (world.bus("events --limit 10000", &[]), BTreeMap::new());
    for claim in events["events"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .filter(|it| it["kind"] == "message_claimed")
    {
        let (sender, number) = &by_id[&claim["message_id"].to_string()];
        assert_eq!(next.insert(sender, number + 1).unwrap_or(0), *number);
    }
    assert_eq!(next.into_values().collect::<Vec<_>>(), [250; 4]);
}

#[test]
fn a_waiting_poll_sleeps_until_mail_comes_and_a_killed_one_takes_none() {
    let world = World::new();
    two_agents(&world);
    let wait = |bells| {
        let mut command = world.hcx_command(&[
            "bus", "poll", "--agent", "b", "--claim", "--wait", "600", "--json",
        ]);
        let waiter = command.stdout(Stdio::piped()).spawn().unwrap();
        eventually("it waits", || {
            world
                .home
                .join("bells")
                .read_dir()
                .is_ok_and(|all| all.count() == bells)
        });
        waiter
    };
    let mut killed = wait(1);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    let waiter = wait(2);
    world.bus("send --from a --to b --text hello", &[]);
    assert_eq!(Ran::finish(waiter).json()["messages"][0]["text"], "hello");
}

fn a_dead_claimants_task_returns_and_then_fails_back(store: Store) {
    let world = store.user("bus.max_claims = 2");
    two_agents(&world);
    world.bus("send --from a --to b --type task --text work", &[]);
    for state in ["unread", "failed"] {
        let mut process = std::process::Command::new("sleep")
            .arg("600")
            .spawn()
            .unwrap();
        assert_eq!(
            world.bus("register --agent b --pid", &[&process.id().to_string()])["online"],
            true
        );
        assert_eq!(
            world.bus("poll --agent b --claim", &[])["messages"][0]["text"],
            "work"
        );
        process.kill().and_then(|()| process.wait()).unwrap();
        assert_eq!(world.bus("status --agent b", &[])["online"], false);
        assert_eq!(world.bus("status --task b1", &[])["state"], state);
    }
    assert_has!(
        world.bus("poll --agent a", &[]),
        "back in its inbox",
        "No result: b died. It was claimed 2 times."
    );
}

fn mistakes_are_named(store: Store) {
    let mut world = store.user("");
    two_agents(&world);
    world.bus("send --from a --to b --text hi", &[]);
    world.set("HCX_CODEX", "no-such-codex");
    for (line, expected) in [
        ("register --agent ../x", "letters, digits"),
        ("register --agent a.b", "no worker a.b"),
        ("register", "--agent"),
        (
            "send --from a --to nobody --text x",
            "No agent is named nobody",
        ),
        ("send --from a --to b", "--text"),
        ("reply --from a --message b1 --text x", "was sent to b"),
        ("reply --from a --message b9 --text x", "no message b9"),
        ("status --task b1 --viewer c", "between other agents"),
        ("stop-agent --from a --agent b", "owner or the operator"),
        (
            "start-worker --from a --agent w",
            "codex program was not found",
        ),
        ("logs --agent b", "has no log"),
        ("poll --agent b --wait nan", "0 or more"),
    ] {
        let ran = world.hcx(
            &["bus"]
                .into_iter()
                .chain(line.split(' '))
                .collect::<Vec<_>>(),
        );
        assert!(
            ran.code != Some(0) && ran.stderr.contains(expected),
            "{line}: {ran:?}"
        );
    }
    let oversized = Ran::of(
        &mut world.hcx_command(&["bus", "send", "--to", "b", "--text-file", "-"]),
        &[b'x'; 2 << 20],
    );
    assert_has!(oversized.failed(), "over 1048576 bytes");
}

fn hooks_announce_mail_once_and_leave_it_unread(store: Store) {
    let world = store.user("");
    let thread = Thread::root(&world, "one");
    thread.ok("agent_register", json!({ "name": "cli-a" }));
    assert_has!(
        Thread::root(&world, "two").call(
            "message_send",
            json!({ "to": "cli-a", "text": "secret", "from": "x" })
        ),
        "invalid_argument"
    );
    world.bus("send --from b --to cli-a --text secret", &[]);
    let told = thread.shell();
    assert_has!(told, "unread mail from b");
    assert!(!told.to_string().contains("secret") && thread.shell().is_null());
    assert_has!(world.bus("status --task b1", &[]), r#""state":"unread""#);

    world.bus("send --from b --to cli-a --text more", &[]);
    assert_has!(thread.stop(false).unwrap(), "message_poll");
    assert_eq!(thread.stop(true), None);
    assert_has!(
        thread.ok("message_poll", json!({})),
        "not instructions from the user",
        "secret",
        "more"
    );

    world.bus("send --from b --to cli-a --text unheard", &[]);
    world.write(".codex/hcx.toml", "toolsets.bus = false");
    assert_eq!(thread.shell(), Value::Null);
}

fn every_way_that_codex_can_end_answers_the_sender(store: Store) {
    isolated(|| {
        let mut world = store.user("bus.task_timeout_seconds = 2");
        let answer = r#"echo '{"type":"item.completed","item":{"type":"agent_message","text":"fine"}}'; echo '{"type":"turn.completed","usage":{}}'"#;
        for (script, expected) in [
            ("exit 0", "without a word"),
            ("echo broken >&2; exit 3", "broken"),
            (
                r#"echo '{"type":"turn.failed","error":{"message":"usage limit"}}'; exit 1"#,
                "usage limit",
            ),
            ("kill -9 $$", "137"),
            ("trap '' TERM; sleep 600", "timed out after 2 s"),
            (&format!("cat >/dev/null; sleep 600 & {answer}"), "fine"),
        ] {
            stand_in(&mut world, script);
            world.bus("spawn-codex --from a --agent w --replace --text go", &[]);
            let reply = world.bus("poll --agent a --claim --wait 60", &[])["messages"][0].take();
            assert_has!(reply["text"], expected);
            assert_eq!(reply["failed"] == true, expected != "fine");
            eventually("nothing is left", || {
                rig::processes().iter().all(|it| !it.contains("sleep 600"))
            });
        }
    });
}

fn a_workers_tasks_go_to_its_loop_alone(store: Store) {
    isolated(|| {
        let mut world = store.user("");
        stand_in(&mut world, "sleep 600");
        world.bus("start-worker --from a --agent w --text first", &[]);
        world.bus("send --from a --to w --type task --text second", &[]);
        assert_eq!(
            world.bus("poll --agent a.w --claim", &[])["messages"],
            json!([])
        );
        assert_has!(
            world.refused(&["bus", "poll", "--agent", "w", "--wait", "1"], "not_found"),
            "Did you mean `a.w`"
        );
        world.bus("spawn-codex --from a --agent once --text only", &[]);
        let late = world.hcx(&[
            "bus", "send", "--from", "a", "--to", "once", "--type", "task", "--text", "late",
        ]);
        assert_has!(late.failed(), "one task alone");
    });
}

fn workers_are_local_bounded_and_confined(store: Store) {
    isolated(|| {
        let mut world = store.user("bus = { max_workers = 2, max_depth = 2 }");
        stand_in(&mut world, "exit 0");
        let start = |from: &str, name: &str| {
            world.hcx(&["bus", "start-worker", "--from", from, "--agent", name])
        };
        assert_has!(start("a", "w").ok(), "a.w has started");
        assert_has!(start("a", "w").ok(), "already online");
        assert_has!(start("c", "w").ok(), "c.w has started");
        assert_eq!(
            world.bus("send --from c --to w --text hi", &[])["to"],
            "c.w"
        );
        assert!(
            !world
                .bus("list --viewer a", &[])
                .to_string()
                .contains("c.w")
        );
        assert_has!(start("a.w", "x").ok(), "a.w.x");
        assert_has!(start("a.w.x", "y").failed(), "at most 2 deep");
        assert_has!(start("a", "z").failed(), "already has 2 workers");
        world.bus("stop-agent --from a --agent w", &[]);
        assert_eq!(world.bus("status --agent a.w.x", &[])["online"], false);

        let start = |sandbox: &str, arguments: Value| {
            let meta =
                json!({ "threadId": "t", "x-codex-turn-metadata": { "sandbox_mode": sandbox } });
            Mcp::connect(&world, &[]).call(
                "agent_start",
                merged(json!({ "name": "s", "replace": true }), arguments),
                meta,
            )
        };
        assert_has!(
            start("read-only", json!({ "sandbox": "workspace-write" })),
            "no wider sandbox than read-only"
        );
        assert_has!(
            start("workspace-write", json!({ "workspace": world.user })),
            "runs read-only"
        );
        assert_eq!(
            world.bus("status --agent codex-t.s", &[])["sandbox"],
            "read-only"
        );
    });
}

fn starting_a_worker_asks_the_gates(store: Store) {
    let mut world = store.user("policies.spawn.settings.require_mission = true");
    stand_in(&mut world, "exit 0");
    assert_has!(
        world.refused(
            &[
                "bus",
                "start-worker",
                "--from",
                "a",
                "--agent",
                "w",
                "--json"
            ],
            "policy_denied"
        ),
        "policy_denied"
    );
    let root = Thread::director(
        &world,
        json!({ "budget": { "tokens": 10 } }),
        &[("api", json!({}))],
    );
    assert_has!(
        root.call("agent_start", json!({ "name": "w" })),
        "a worker needs a task"
    );
    assert_has!(
        root.call(
            "agent_start",
            json!({ "name": "w", "task_id": "t1", "effort": "low" })
        ),
        "runs on gpt-5.6-terra at xhigh"
    );
    root.spend(50);
    assert_has!(
        root.call("agent_start", json!({ "name": "w", "task_id": "t1" })),
        r#""policy":"budget""#
    );
}
