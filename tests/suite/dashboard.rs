//! The dashboard, in headless Chromium and Firefox. The steps are the scenes in `tests/web`.

use crate::assert_has;
use crate::support::rig::{isolated, tools};
use crate::support::*;

const MARKUP: &str =
    "<img src=x onerror=\"document.title='ran'\"></script><script>document.title='ran'</script>";

/// Plays one scene. `given` is whatever else that scene needs.
pub fn browse(world: &World, scene: &str, link: &str, given: &str) {
    let mut node = world.command(tools().join("web/node"));
    node.env("NODE_PATH", tools().join("web/node_modules"))
        .arg(fixture("../web/dashboard.cjs"));
    Ran::of(node.args([scene, link, given]), b"").ok();
}

#[test]
fn an_operator_watches_and_steers_a_mission() {
    isolated(|| {
        let world = World::new();
        eventually("a candidate is proposed", || {
            Thread::root(&world, "root").prompt("Never use tabs in this project.");
            world.json(&["memory", "list", "--state", "candidate"])["memories"] != json!([])
        });
        let ui = Served::start(&world, &["ui"]);
        browse(&world, "steer", &ui.url, MARKUP);
        assert_eq!(
            [
                "mission_paused",
                "mission_resumed",
                "memory_accepted",
                "mission_closed"
            ]
            .map(|it| world.count(it)),
            [1; 4]
        );
        assert_eq!(world.task("t1")["budget"]["tokens"], 9_000);

        let (origin, token) = ui.url.split_once("/?token=").unwrap();
        let (question, token) = (
            Some(r#"{"arguments":{"name":"x"}}"#),
            format!("Bearer {token}"),
        );
        assert_eq!(http(&format!("{origin}/api/status"), &[], question).0, 401);
        assert_eq!(
            http(
                &format!("{origin}/api/agent_start"),
                &[("authorization", &token)],
                question
            )
            .0,
            404
        );
        assert_has!(
            Ran::of(
                world.hcx_command(&["ui"]).env("CODEX_THREAD_ID", "root"),
                b""
            )
            .failed(),
            "Only the operator"
        );
    });
}

#[test]
fn five_thousand_tasks_are_drawn_a_screen_at_a_time() {
    isolated(|| {
        let world = World::new();
        world.mission(&[("a", json!({}))]);
        world.copy_task(1, 4_999);
        browse(&world, "large", &Served::start(&world, &["ui"]).url, "");
    });
}

#[test]
fn a_read_only_visitor_signs_in_and_is_shut_out_when_revoked() {
    isolated(|| {
        let world = World::new();
        world.mission(&[("a", json!({}))]);
        let token = world
            .hcx(&["token", "create", "reader", "--access", "read-only"])
            .ok();
        browse(
            &world,
            "visit",
            &Served::start(&world, &["serve"]).url,
            token.trim(),
        );
    });
}

#[test]
fn the_demo_opens_on_a_mission_under_way_and_leaves_nothing() {
    let mut world = World::without_home();
    world.set("TMPDIR", world.project.display().to_string());
    let mut demo = Served::start(&world, &["demo", "--ui"]);
    let (origin, token) = demo.url.split_once("/?token=").unwrap();
    let question = Some(r#"{"arguments":{"mission_id":"m2"}}"#);
    let (_, reply) = http(
        &format!("{origin}/api/mission_timeline"),
        &[("authorization", &format!("Bearer {token}"))],
        question,
    );
    assert_has!(reply, "luna-tokenise-2", "task_blocked", "gpt-5.6-terra");
    kill("INT", demo.child.id());
    assert!(demo.child.wait().unwrap().success());
    assert_eq!(
        (
            world.project.read_dir().unwrap().count(),
            world.home.exists()
        ),
        (1, false)
    );
}

#[test]
fn the_address_keeps_the_project_the_mission_and_the_filter() {
    isolated(|| {
        let mut world = World::new();
        for scope in ["second", "first"] {
            world.set("HCX_SCOPE", scope);
            world.mission(&[(&format!("of-{scope}"), json!({})), ("other", json!({}))]);
        }
        browse(&world, "navigate", &Served::start(&world, &["ui"]).url, "");
    });
}

#[test]
fn each_press_does_one_thing_to_the_row_that_was_chosen() {
    isolated(|| {
        let world = World::new();
        let root = Thread::director(&world, json!({}), &[("a", json!({}))]);
        root.prompt("Never use tabs.\nNever use eval.\nNever use goto.");
        root.spend(1_234_567);
        root.shell();
        let prompt = root.payload(
            "UserPromptSubmit",
            json!({ "prompt": "Never use sudo.", "turn_id": "later" }),
        );
        browse(
            &world,
            "press",
            &Served::start(&world, &["ui"]).url,
            &prompt.to_string(),
        );
        assert_eq!(
            ["mission_paused", "mission_resumed", "memory_accepted"].map(|it| world.count(it)),
            [1, 0, 2]
        );
    });
}

#[test]
fn a_server_that_freezes_or_fails_is_not_called_live() {
    isolated(|| {
        let world = World::new();
        world.mission(&[("a", json!({}))]);
        let ui = Served::start(&world, &["ui"]);
        browse(&world, "outage", &ui.url, &ui.child.id().to_string());
    });
}

#[test]
fn a_task_is_shown_as_it_is_and_settled_in_place() {
    isolated(|| {
        let world = World::with("checks.test.run = ['sh', 'test.sh']");
        world.configure("sandbox.exempt = [['sh', 'test.sh']]");
        world.write(
            "test.sh",
            r"seq 40000; printf '\033[1;31mthe last line\033[0m\n'; exit 1",
        );
        let writes = |path| json!({ "writes": [path] });
        let tasks = [
            ("asks", writes("a")),
            ("fails", writes("b")),
            (
                "spends",
                json!({ "writes": ["c"], "budget": { "tokens": 10 } }),
            ),
        ];
        let root = Thread::director(&world, json!({}), &tasks);
        root.spawn("t1")
            .ok("task_block", json!({ "task_id": "t1", "reason": MARKUP }));
        for (attempt, verdict) in [
            ("first", rejection("t2", "Again")),
            ("second", approval("t2")),
        ] {
            let worker = root.spawn("t2");
            world.write(format!("b/{attempt}"), format!("the {attempt} try\n"));
            worker.ok("result_submit_candidate", result("t2", &[]));
            root.call("result_verify", verdict);
        }
        let spender = root.spawn("t3");
        let patch = format!(
            "*** Begin Patch\n*** Add File: {}end\n+x\n*** End Patch",
            "a-long-folder/".repeat(12)
        );
        spender.tool("apply_patch", json!({ "command": patch }));
        spender.spend(100);
        spender.shell();
        browse(&world, "truth", &Served::start(&world, &["ui"]).url, MARKUP);
        assert_eq!(world.task("t1")["questions"][0]["answer"], "A cursor");
        assert_eq!(world.task("t2")["rejections"][0]["notes"], "Fix the test");
    });
}

#[test]
fn long_lists_are_searched_and_paged_and_long_texts_are_whole() {
    isolated(|| {
        let world = World::new();
        for batch in 0..4 {
            let statements =
                (0..30).map(|n| format!("Never use the module number{}.\n", batch * 30 + n));
            Thread::root(&world, &format!("root{batch}")).prompt(&statements.collect::<String>());
        }
        let mut mcp = Mcp::connect(&world, &["--as", "sol"]);
        for n in 1..=23 {
            let notes = json!({
                "source_id": n.to_string(), "objective": format!("Handoff {n}."), "state": "Begun", "next_steps": ["Finish"],
                "decisions": ["Use a cursor"], "open_questions": ["How large is a page?"],
            });
            mcp.call("handoff_current_work", notes, json!({}));
            mcp.call(
                "commit_handoff",
                json!({ "handoff_id": format!("h{n}") }),
                json!({}),
            );
        }
        world.bus("register --agent cli-a", &[]);
        world.bus(
            "send --from cli-a --to cli-a --type message --text",
            &[&format!("{}its end", "word ".repeat(100))],
        );
        let token = world.hcx(&["token", "create", "visitor"]).ok();
        let server = Served::start(&world, &["serve"]);
        browse(
            &world,
            "lists",
            &Served::start(&world, &["ui"]).url,
            &format!("{}/?token={}", server.url, token.trim()),
        );
    });
}

#[test]
fn the_file_that_opens_the_browser_works_once_and_holds_no_token() {
    isolated(|| {
        let world = World::new();
        let mut tmux = world.command("tmux");
        tmux.arg("-S")
            .arg(world.user.join("tmux"))
            .args(["new-session", "-d", "hcx ui"]);
        Ran::of(&mut tmux, b"").ok();
        let file = world.home.join("dashboard.html");
        eventually("the file is written", || file.exists());
        let page = world.read(file);
        assert!(!page.contains("token"), "{page}");
        let link = page.split_once("url=").unwrap().1.trim_end_matches("'>");
        assert_eq!([(); 2].map(|()| http(link, &[], None).0), [200, 401]);
    });
}

fn in_ui(world: &World, scene: &str) {
    browse(world, scene, &Served::start(world, &["ui"]).url, "");
}

fn with_check(script: &str) -> World {
    let world = World::with("checks.test.run = ['sh', 'test.sh']");
    world.configure("sandbox.exempt = [['sh', 'test.sh']]");
    world.write("test.sh", script);
    world
}

#[test]
fn a_verdict_applies_only_to_the_result_that_was_shown() {
    isolated(|| {
        let world = with_check(
            r"while [ -e ../busy ]; do sleep 0.1; done; grep -q broken a || exit 0; seq 60; printf '\033[31mFAILED here\033[0m\n'; seq 60; exit 1",
        );
        world.mission(&[
            ("a", json!({ "writes": ["a"] })),
            ("b", json!({ "writes": ["b"] })),
        ]);
        in_ui(&world, "stale");
    });
}

#[test]
fn a_request_is_shown_whole_and_approved_only_as_it_was_shown() {
    isolated(|| {
        let world = World::with("rules = [{ commands = ['make'], verdict = 'ask' }]");
        let root = Thread::director(&world, json!({}), &[("asks", json!({}))]);
        let worker = root.spawn("t1");
        for command in [
            "make deploy-1; apply_patch <<'E'\n*** Begin Patch\n*** Add File: patched\n*** End Patch\nE",
            "echo harmless\nmake deploy-2",
            "make deploy-3",
        ] {
            worker.tool("Bash", json!({ "command": command }));
        }
        in_ui(&world, "requests");
    });
}

#[test]
fn a_draft_stays_with_its_question_and_back_undoes_no_sign_out() {
    isolated(|| {
        let world = World::new();
        world.mission(&[("a", json!({}))]);
        in_ui(&world, "drafts");
        in_ui(&world, "back");
    });
}

#[test]
fn another_project_is_judged_by_its_own_settings() {
    isolated(|| {
        let world = with_check("echo \"this project's check\"; exit 1");
        world.configure("sandbox.exempt = [['sh', 'test.sh'], ['sh', 'other.sh']]");
        world.write(
            "../other/.codex/hcx.toml",
            "checks.test.run = ['sh', 'other.sh']",
        );
        world.write(
            "../other/other.sh",
            "echo \"the other project's check\"; exit 1",
        );
        let mut other = world.with_variable("HCX_SCOPE", "other");
        other.project = world.project.with_file_name("other");
        other.mission(&[("theirs", json!({}))]);
        other.agent("worker").produce("t1", &[]);
        in_ui(&world, "elsewhere");
    });
}

#[test]
fn a_teams_tokens_are_offered_what_they_may_do() {
    isolated(|| {
        let home = World::new();
        home.configure("budget.day.tokens = 1000");
        let server = Served::start(&home, &["serve"]);
        let client = server.admit(&home, World::new(), &["laptop"]);
        let root = Thread::director(&client, json!({}), &[("a", json!({}))]);
        let worker = root.spawn("t1");
        worker.spend(2_000);
        worker.shell();
        let mut held = client
            .hcx_command(&["hook"])
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        std::io::Write::write_all(
            &mut held.stdin.take().unwrap(),
            worker
                .payload("PreModelRequest", json!({}))
                .to_string()
                .as_bytes(),
        )
        .unwrap();
        for (scene, name, scope) in [
            ("scoped", "lead", &["--scope", "app"][..]),
            ("everyToken", "chief", &[]),
        ] {
            let token = home
                .hcx(&[&["token", "create", name, "--access", "operator"], scope].concat())
                .ok();
            browse(
                &home,
                scene,
                &format!("{}/?token={}", server.url, token.trim()),
                "",
            );
        }
        held.kill().and_then(|()| held.wait()).unwrap();
    });
}

#[test]
fn sessions_are_read_undone_and_redone_by_keyboard_in_both_browsers() {
    isolated(|| {
        let mut world = with_check("echo expected right; grep right answer");
        world.configure("sandbox.exempt = [['sh', 'test.sh']]\nbudget.session.tokens = '1M'\nchecks.test.run = ['sh', 'test.sh']");
        let root = Thread::root(&world, "first");
        for (prompt, script) in [
            ("Write the answer", "echo right > answer"),
            ("Change it", "echo wrong > answer"),
        ] {
            root.begin_turn(prompt);
            root.spend(20_000);
            root.run(script);
            root.end_turn();
        }
        root.end_turn();
        Thread::root(&world, "second").begin_turn("Still thinking");
        for (browser, scene) in [
            ("firefox", "keyboard"),
            ("chromium", "keyboard"),
            ("chromium", "staleUndo"),
        ] {
            world.set("TEST_BROWSER", browser);
            in_ui(&world, scene);
        }
    });
}
