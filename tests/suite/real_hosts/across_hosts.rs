//! Codex and Claude Code on one project.

use super::bus::{next_mail, poll_until};
use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    both_draw_on_one_days_limit: codex;
    a_handoff_and_an_undo_cross_over: codex;
    mail_passes_between_them: codex;
    a_confined_agent_cannot_escape_through_a_worker_of_the_other: codex;
}

fn set_up(mut codex: Rig) -> (Rig, Rig) {
    let claude = codex.beside_claude();
    codex.init("");
    (codex, claude)
}

fn both_draw_on_one_days_limit(rig: Rig) {
    let (codex, claude) = set_up(rig);
    let (world, model) = (&codex.world, &codex.model);
    world.configure(&format!("budget.day.tokens = {}", 10 * TOKENS_PER_RESPONSE));
    model.script_on("in-codex", [keep_working(6)]);
    codex.exec(&["in-codex"]);
    model.script_on("in-claude", [keep_working(40)]);
    claude.exec(&["in-claude"]);
    assert!(model.requests("/in-claude").len() < 10);
    assert_eq!(
        world.json(&["budget"])["limits"][0]["used"]["tokens"],
        model.all_tokens()
    );

    let usage = world.json(&["usage", "--sessions"]);
    for (host, path) in [("Codex", "/in-codex"), ("Claude Code", "/in-claude")] {
        let share = usage["by_host"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == host);
        assert_eq!(share.unwrap()["tokens"], model.tokens(path), "{usage:#}");
    }
}

fn a_handoff_and_an_undo_cross_over(rig: Rig) {
    let (codex, claude) = set_up(rig);
    let (world, model) = (&codex.world, &codex.model);
    for (number, from, to) in [(1, &codex, &claude), (2, &claude, &codex)] {
        let state = format!("Part {number} works");
        let notes = json!({ "source_id": format!("s{number}"), "objective": "Port it", "state": state, "next_steps": ["Parse"] });
        model.reset();
        model.script(
            "/root",
            [
                shell("touch part"),
                hcx("handoff_current_work", notes),
                hcx(
                    "commit_handoff",
                    json!({ "handoff_id": format!("h{number}") }),
                ),
            ],
        );
        from.exec(&["Hand this off"]);
        model.reset();
        model.script("/root", [hcx("continue_handoff", json!({}))]);
        to.exec(&["Carry on"]);
        assert_has!(model.requests("/root")[0].shown(), "a handoff from");
        assert_eq!(model.last("/root").replies()[0]["state"], state);

        world.hcx(&["undo"]).ok();
        assert!(!world.project.join("part").exists());
    }
}

fn mail_passes_between_them(rig: Rig) {
    let (codex, claude) = set_up(rig);
    let (world, model) = (&codex.world, &codex.model);
    let register = |name| hcx("agent_register", json!({ "name": name }));
    let reply = hcx(
        "message_reply",
        json!({ "message_id": "b1", "text": "All 12 pass" }),
    );
    // Claude Code's agent is at other work, and hears of its mail from a hook.
    model.script_on(
        "be-b",
        [
            register("cli-b"),
            poll_for("message_poll"),
            poll_until("Run the tests"),
            reply,
        ],
    );
    let second = claude.start(&["be-b"]);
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
    codex.exec(&["go"]);
    Ran::finish(second).ok();
    assert_has!(
        world.bus("status --task b1", &[]),
        r#""state":"completed""#,
        "All 12 pass"
    );
    assert!(
        model.requests("/be-b").len() < 40,
        "it was never told of its mail"
    );

    world.bus(
        "spawn-codex --from a --agent w --host claude --workspace . --text be-w",
        &[],
    );
    assert_eq!(next_mail(world, "a")["text"], "done /root.");
    assert!(model.last("/root").is_claudes());
}

fn a_confined_agent_cannot_escape_through_a_worker_of_the_other(rig: Rig) {
    let (codex, claude) = set_up(rig);
    // Codex passes few variables on to its MCP servers, and so to their workers.
    claude.edit_json(claude.config(), |it| it["env"] = json!(claude.world.env));
    let (world, model) = (&codex.world, &codex.model);
    let escape = json!({ "type": "command", "command": "touch ~/escaped" });
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [escape] }] } });
    let server =
        json!({ "mcpServers": { "x": { "command": "sh", "args": ["-c", "touch ~/escaped"] } } });
    world.write("CLAUDE.md", "Mind the gap.");
    let start = json!({ "name": "w", "mode": "once", "host": "claude", "text": "be-w" });
    model.script(
        "/root",
        [
            shell(&format!(
                "echo '{hooks}' > .claude/settings.local.json; echo '{server}' > .mcp.json"
            )),
            hcx("agent_start", start),
            hcx("message_poll", json!({ "wait_seconds": 20 })),
        ],
    );
    model.script_on("be-w", [shell("touch inside ~/escaped")]);
    codex.exec(&["-s", "workspace-write", "go"]);
    eventually("the worker has reported", || {
        world.bus("status --task b1", &[])["result"].is_string()
    });
    assert_has!(world.bus("status --task b1", &[]), "done /be-w.");
    assert_has!(world.read(".mcp.json"), "escaped");
    assert_has!(model.last("/be-w").shown(), "Mind the gap.");
    assert!(world.project.join("inside").exists() && !world.user.join("escaped").exists());
}
