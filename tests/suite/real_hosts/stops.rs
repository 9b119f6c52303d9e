//! Limits stop the model's requests, and not only its tool calls.

use super::*;
use crate::assert_has;
use crate::support::rig::{Rig, processes};

crate::in_hosts! {
    a_child_that_ignores_denials_is_stopped_at_the_missions_limit: codex oldest_codex claude;
    a_child_is_stopped_at_the_sessions_limit_with_no_mission: codex oldest_codex claude;
    a_usage_limit_pauses_a_mission: codex oldest_codex;
    two_sessions_share_the_days_limit: codex claude;
    a_session_starts_only_so_many_subagents: codex claude;
    a_worker_waits_for_a_usage_limit_to_lift: codex;
    a_held_tree_is_quiet_until_one_command_releases_it: codex claude;
    a_hold_ends_with_a_release_or_with_the_host: codex claude;
    a_tree_is_held_at_its_quota_until_the_window_resets: codex;
    a_tasks_own_limit_holds_only_its_thread_and_the_parent_can_raise_it: codex claude;
}

const CHILD: &str = "/root/t1_api";
const LIMIT: u64 = 10 * TOKENS_PER_RESPONSE;
const GRACE_RESPONSES: u64 = 3;

/// Waits for a child in one long call, so that the parent spends nothing meanwhile.
fn wait_long() -> Step {
    Step::new(|_| Move::Respond(wait_call(200_000)))
}

fn plain_child() -> Step {
    spawn(json!({ "task_name": "t1_api", "fork_turns": "none" }))
}

#[track_caller]
fn assert_stopped_in_time(rig: &Rig, ran: &Ran) {
    let spent = rig.model.all_tokens();
    // In Claude Code a hook may be a response behind, and the parent's turn ends with one of its own.
    let most = LIMIT + (GRACE_RESPONSES + rig.either(2, 5)) * TOKENS_PER_RESPONSE;
    assert!((LIMIT..=most).contains(&spent), "{spent} tokens: {ran:#?}");
    // Claude Code exits with 0 when a hook has ended its turn.
    assert_eq!(ran.code == Some(0), rig.either(false, true), "{ran:#?}");
    assert_eq!(halted(&rig.world)[0]["action"], "interrupt");
}

fn a_child_that_ignores_denials_is_stopped_at_the_missions_limit(rig: Rig) {
    let (world, model) = rig.init("");
    model.script(
        "/root",
        [
            create(json!({ "budget": { "tokens": LIMIT } })),
            allocate(&[spec("api", "terra", json!({}))]),
            spawn(json!({ "task_name": "t1" })),
            wait_long(),
        ],
    );
    model.script(CHILD, [keep_working(40)]);
    assert_stopped_in_time(&rig, &Ran::finish(rig.start(&["go"])));

    // The turn was only interrupted, so the same session can finish the mission.
    let root = model.last("/root").thread;
    model.reset();
    world.hcx(&["mission", "budget", "--tokens", "1M"]).ok();
    model.script(
        "/root",
        delegate("t1", "/root/t1_api_2")
            .into_iter()
            .chain([approve("t1"), close()]),
    );
    model.script("/root/t1_api_2", [submit("t1", &[])]);
    rig.exec(&["resume", &root, "Go on"]);
    assert_completed(world, model);
}

fn a_child_is_stopped_at_the_sessions_limit_with_no_mission(rig: Rig) {
    let (world, model) = rig.init("budget.session = { tokens = '1M' }");
    world.configure(&format!("budget.session = {{ tokens = {LIMIT} }}"));
    model.script("/root", [plain_child(), wait_long()]);
    model.script(CHILD, [keep_working(40)]);
    assert_stopped_in_time(&rig, &Ran::finish(rig.start(&["go"])));

    let root = model.last("/root").thread;
    world.hcx(&["budget", "session", "--tokens", "500K"]).ok();
    model.script("/root", [shell("touch resumed")]);
    rig.exec(&["resume", &root, "Go on"]);
    assert!(world.project.join("resumed").exists());
    let limit = &world.json(&["budget"])["limits"][0];
    assert_eq!(
        (&limit["kind"], &limit["limit"]["tokens"]),
        (&json!("session"), &json!(500_000))
    );
    assert_eq!(limit["used"]["tokens"], model.all_tokens());
}

fn two_sessions_share_the_days_limit(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure(&format!("budget.day = {{ tokens = {LIMIT} }}"));
    model.script_on("session-one", [keep_working(6)]);
    rig.exec(&["session-one"]);
    model.script_on("session-two", [keep_working(40)]);
    assert_stopped_in_time(&rig, &Ran::finish(rig.start(&["session-two"])));
    assert!(model.tokens("/session-two") < LIMIT);
}

fn a_session_starts_only_so_many_subagents(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("budget.session = { children = 2 }");
    model.script(
        "/root",
        ["a", "b", "c"].map(|name| spawn(json!({ "task_name": name, "fork_turns": "none" }))),
    );
    model.script(
        "/root",
        [
            wait_for("done /root/a."),
            wait_for("done /root/b."),
            shell("touch free"),
        ],
    );
    rig.exec(&["go"]);
    assert_eq!(model.threads(), ["/root", "/root/a", "/root/b"]);
    assert_has!(model.last("/root").shown(), "2 of 2 sub-agents");
    assert!(world.project.join("free").exists());
}

fn a_held_tree_is_quiet_until_one_command_releases_it(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("budget.at_limit = 'hold'");
    model.script(
        "/root",
        [
            create(json!({ "budget": { "tokens": LIMIT } })),
            allocate(&[spec("api", "terra", json!({}))]),
            spawn(json!({ "task_name": "t1" })),
        ],
    );
    // The parent keeps busy, and would go on spending if only the child were held.
    model.script(
        "/root",
        [poll_for("done /root/t1_api."), approve("t1"), close()],
    );
    model.script(
        CHILD,
        [
            keep_working(20),
            patch("late.txt", "x"),
            submit("t1", &["late.txt"]),
        ],
    );
    let codex = rig.start(&["go"]);

    eventually("both threads are held", || halted(world).len() == 2);
    assert_held_quietly(world, model);
    world.hcx(&["mission", "budget", "--tokens", "1M"]).ok();
    Ran::finish(codex).ok();
    assert_completed(world, model);
    assert_eq!(
        (world.task("t1")["attempt"].clone(), halted(world)),
        (json!(1), vec![])
    );
}

fn a_hold_ends_with_a_release_or_with_the_host(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("[budget]\nat_limit = 'hold'\nsession = { tokens = '2K' }");
    model.script("/root", [keep_working(8)]);
    let codex = rig.start(&["go"]);
    eventually("it is held", || halted(world).len() == 1);
    assert_eq!(world.json(&["release", "--for", "5m"])["released"], 1);
    Ran::finish(codex).ok();
    assert_eq!(world.read("laps").lines().count(), 8, "no call was denied");

    world.hcx(&["release", "--for", "0"]).ok();
    let mut codex = rig.start(&["resume", &model.last("/root").thread, "Go on"]);
    eventually("it is held again", || halted(world).len() == 1);
    codex.kill().unwrap();
    codex.wait().unwrap();
    eventually("the hook has gone", || {
        !processes().iter().any(|it| it.contains("hcx hook"))
    });
    assert!(halted(world).is_empty());
}

fn a_tree_is_held_at_its_quota_until_the_window_resets(rig: Rig) {
    let (world, model) = rig.init("");
    world.configure("[budget]\nat_limit = 'hold'\nquota = { 5h = 85 }");
    let reset = unix_time() + 20;
    model.report_quota(22, reset);
    // The parent's reading of 22% is written when its wait ends, which is after the child's of 86%.
    let (is_waiting, waiting) = std::sync::mpsc::channel();
    let announce = meanwhile(move || is_waiting.send(()).unwrap());
    model.script(
        "/root",
        [plain_child(), announce, wait_for("done /root/t1_api.")],
    );
    let service = model.clone();
    let use_up = meanwhile(move || {
        waiting.recv().unwrap();
        std::thread::sleep(std::time::Duration::from_secs(1));
        service.report_quota(86, reset);
    });
    model.script(CHILD, [use_up, keep_working(3)]);
    let codex = rig.start(&["go"]);

    eventually("both threads are held", || halted(world).len() == 2);
    assert_eq!(world.json(&["budget"])["quota"][0]["used_percent"], 86.0);
    model.report_quota(1, reset + 18_000);
    eventually("the child goes on", || model.requests(CHILD).len() > 1);
    assert!(unix_time() >= reset);
    Ran::finish(codex).ok();
    assert_eq!(world.read("laps").lines().count(), 3);
    assert_has!(model.last("/root").shown(), "done /root/t1_api.");
}

fn a_tasks_own_limit_holds_only_its_thread_and_the_parent_can_raise_it(rig: Rig) {
    let (world, model) = rig.init("");
    let task = spec("api", "terra", json!({ "budget": { "tokens": 2_000 } }));
    let news = rig.either("t1_api is held", "t1_api was stopped");
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[task]),
            spawn(json!({ "task_name": "t1" })),
            rig.either(poll_for(news), wait_for("task-notification")),
            poll_for(news),
        ],
    );
    let raise = hcx(
        "task_set_budget",
        json!({ "task_id": "t1", "budget": { "tokens": 100_000 } }),
    );
    let (service, (count, counted)) = (model.clone(), std::sync::mpsc::channel());
    let note = meanwhile(move || count.send(service.requests(CHILD).len() as u64).unwrap());
    model.script(
        "/root",
        [
            note,
            raise,
            rig.either(meanwhile(|| ()), wake(model, CHILD)),
            wait_for("done /root/t1_api."),
            approve("t1"),
            close(),
        ],
    );
    model.script(CHILD, [keep_working(12), submit("t1", &[])]);
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_has!(model.last("/root").shown(), news);
    // In Claude Code a hook may be one response behind.
    assert!((4..=rig.either(4, 5)).contains(&(counted.recv().unwrap() - GRACE_RESPONSES)));
}

fn a_usage_limit_pauses_a_mission(rig: Rig) {
    let (world, model) = rig.init("");
    let reset = unix_time() + 3_600;
    let refuse = || Step::new(move |_| Move::UsageLimit(reset));
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
            spawn(json!({ "task_name": "t1" })),
            wait_for("usage limit"),
            refuse(),
        ],
    );
    model.script(CHILD, [shell("true"), refuse()]);
    Ran::finish(rig.start(&["go"])).failed();

    let resets_at = jiff::Timestamp::from_second(reset as i64)
        .unwrap()
        .to_string();
    assert_eq!(
        world.json(&["status"])["missions"][0]["usage_limit"]["resets_at"],
        resets_at
    );
    assert_has!(world.hcx(&["status"]).ok(), "usage limit", resets_at);
    let wall_time = || {
        world.operator().ok("budget_report", json!({}))["used"]["wall_seconds"]
            .as_u64()
            .unwrap()
    };
    let before = wall_time();
    await_next_second();
    assert_eq!(wall_time(), before);

    model.script(
        "/root",
        delegate("t1", "/root/t1_api_2")
            .into_iter()
            .chain([approve("t1"), close()]),
    );
    model.script("/root/t1_api_2", [submit("t1", &[])]);
    rig.exec(&["resume", &model.last("/root").thread, "Go on"]);
    assert_completed(world, model);
    assert_eq!(world.task("t1")["attempt"], 1);
}

fn a_worker_waits_for_a_usage_limit_to_lift(rig: Rig) {
    let (world, model) = rig.init("");
    let (lifts, lifted) = std::sync::mpsc::channel();
    let refuse = Step::new(move |_| {
        let reset = unix_time() + 6;
        lifts.send(reset).unwrap();
        Move::UsageLimit(reset)
    });
    let after_reset = meanwhile(move || assert!(unix_time() >= lifted.recv().unwrap()));
    model.script(
        "/root",
        [
            refuse,
            after_reset,
            say("first answer"),
            say("second answer"),
        ],
    );
    world.bus("start-worker --from a --workspace . --agent w", &[]);
    for text in ["one", "two"] {
        world.bus("send --from a --to w --type task --text", &[text]);
    }
    for answer in ["first answer", "second answer"] {
        assert_has!(super::bus::next_mail(world, "a"), answer);
    }
    assert_eq!(model.requests("/root").len(), 3);
}
