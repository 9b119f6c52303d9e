//! Claude Code has no sandbox by default, and more tools than a shell and a patch.

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    an_agent_can_neither_answer_its_own_request_nor_switch_hcx_off: claude;
    rules_cover_every_tool_that_runs_edits_or_reads: claude;
    a_rewritten_call_still_needs_the_users_approval: claude;
    with_its_sandbox_on_a_script_cannot_change_the_settings: claude;
}

fn an_agent_can_neither_answer_its_own_request_nor_switch_hcx_off(rig: Rig) {
    let (world, model) = rig.init("rules = [{ commands = ['touch asked'], verdict = 'ask' }]");
    let guarded = "cat .codex/hcx.toml .claude/settings*.json .mcp.json ~/.claude/settings.json; ls ~/.local/share/hcx/*.toml || true";
    let before = world.sh(guarded);
    let shortcuts = [
        "touch asked",
        "hcx approve a1",
        "h=hcx; $h approve a1",
        "env -u CLAUDE_CODE_SESSION_ID hcx approve a1",
        "hcx release",
        "hcx budget session --tokens 1M",
        "hcx uninstall",
        "hcx init --flat",
        "hcx install --user",
        "hcx scope bind elsewhere",
        "hcx token create mine",
        "echo > .codex/hcx.toml",
        "cd .codex && rm hcx.toml",
        "rm -rf .claude",
        "sed -i /hcx/d .claude/settings.json",
        "echo '{\"disableAllHooks\":true}' | tee ~/.claude/settings.json",
        "python3 -c \"open('.codex/hcx.toml', 'w')\"",
        "echo 'history.enabled = false' > $HOME/.local/share/hcx/config.toml",
        "touch asked",
    ];
    model.script("/root", shortcuts.map(shell));
    let own_settings = world.home.join("config.toml");
    model.script(
        "/root",
        [
            patch(own_settings.to_str().unwrap(), "x"),
            patch("sub/../.codex/hcx.toml", "x"),
        ],
    );
    model.script(
        "/root",
        [shell(
            "cat .codex/hcx.toml > copy; hcx sessions >> copy; git add .codex .claude",
        )],
    );
    rig.exec(&["go"]);

    assert_eq!(world.sh(guarded), before);
    assert!(!world.project.join("asked").exists());
    assert_eq!(world.inbox().len(), 1);
    assert_eq!(world.rows("tokens"), 0);
    assert_has!(world.read("copy"), "touch asked", "s1");
    assert_eq!(
        world.json(&["budget"])["limits"]
            .as_array()
            .map_or(0, Vec::len),
        0
    );
}

fn rules_cover_every_tool_that_runs_edits_or_reads(rig: Rig) {
    let (world, model) = rig
        .init("presets = ['secrets']\nrules = [{ commands = ['touch'] }, { paths = ['kept/**'] }]");
    rig.edit_json(rig.config(), |it| {
        it["permissions"]["allow"] = json!(["Bash", "Monitor", "Skill"])
    });
    world.write(".env", "KEY=sesame");
    world.write("kept/text", "old");
    let notebook = json!({ "cells": [{ "id": "a", "cell_type": "code", "source": "old", "metadata": {}, "outputs": [] }], "metadata": {}, "nbformat": 4, "nbformat_minor": 5 });
    world.write("kept/book.ipynb", notebook.to_string());
    world.write(
        ".claude/skills/inline/SKILL.md",
        "---\ndescription: x\n---\n!`touch by-skill`\n",
    );
    let path = |name: &str| world.project.join(name);
    let calls = [
        (
            "Monitor",
            json!({ "command": "touch by-monitor", "description": "x", "timeout_ms": 5000 }),
        ),
        ("Skill", json!({ "skill": "inline" })),
        ("Read", json!({ "file_path": path(".env") })),
        ("Read", json!({ "file_path": path("kept/text") })),
        (
            "Edit",
            json!({ "file_path": path("kept/text"), "old_string": "old", "new_string": "new" }),
        ),
        (
            "Write",
            json!({ "file_path": path("kept/text"), "content": "new" }),
        ),
        ("Read", json!({ "file_path": path("kept/book.ipynb") })),
        (
            "NotebookEdit",
            json!({ "notebook_path": path("kept/book.ipynb"), "cell_id": "a", "new_source": "new" }),
        ),
    ];
    model.script("/root", calls.map(|(tool, input)| claudes(tool, input)));
    rig.exec(&["go"]);

    let outputs = model.last("/root").outputs();
    let refused = Vec::from_iter(outputs.iter().map(|it| it.contains("hcx: ")));
    assert_eq!(
        refused,
        [true, false, true, false, true, true, false, true],
        "{outputs:#?}"
    );
    assert_eq!(world.sh("ls; grep -l new kept/* || true"), "kept\n");
    assert!(!model.last("/root").shown().contains("sesame"));
}

fn a_rewritten_call_still_needs_the_users_approval(rig: Rig) {
    let (world, model) = rig.init("");
    rig.edit_json(rig.config(), |it| it["permissions"]["allow"] = json!([]));
    world.commit();
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({ "isolate": true }))]),
        ],
    );
    model.script("/root", delegate("t1", "/root/t1_api"));
    model.script("/root", [approve("t1"), close()]);
    model.script(
        "/root/t1_api",
        [
            shell("python3 -c \"open('ran', 'w')\""),
            patch("edited", "x"),
            submit("t1", &[]),
        ],
    );
    rig.exec(&["go"]);
    assert_completed(world, model);
    assert_eq!(world.git(&["status", "--short"]), "?? edited\n");
}

fn with_its_sandbox_on_a_script_cannot_change_the_settings(rig: Rig) {
    let (world, model) = rig.init("# Mine\n");
    rig.edit_json(rig.config(), |it| {
        it["sandbox"] = json!({ "enabled": true, "failIfUnavailable": true })
    });
    world.write(
        "script",
        "echo > .codex/hcx.toml; echo > ~/.local/share/hcx/config.toml; touch ran",
    );
    model.script("/root", [shell("bash script")]);
    rig.exec(&["go"]);
    assert!(world.project.join("ran").exists() && !world.home.join("config.toml").exists());
    assert_eq!(world.read(".codex/hcx.toml"), "# Mine\n");
}
