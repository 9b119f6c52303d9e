//! Putting hcx into Claude Code, examining that, and taking it out.

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    the_persons_files_come_back_as_they_were: claude;
    doctor_finds_each_way_in_which_hooks_are_dropped: claude;
    one_host_is_taken_out_and_the_other_stays: codex;
}

const SHARED: &str = ".claude/settings.json";
const LOCAL: &str = ".claude/settings.local.json";

fn the_persons_files_come_back_as_they_were(rig: Rig) {
    let world = &rig.world;
    let own = "\u{feff}{\r\n\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"true\"}]}]},\r\n\t\"model\": \"opus\"\r\n}\r\n";
    world.write(SHARED, own);
    world.write(".claude/agents/hcx_luna.md", "Mine");
    world.commit();
    assert_has!(
        world.hcx(&["init"]).ok(),
        "Use Claude Code as usual",
        "`/prism <mission>`"
    );
    assert!(!world.project.join(".codex/hooks.json").exists());
    assert_has!(world.hcx(&["doctor"]).ok(), "ran hcx's hook", "hcx is on.");
    let installed = world.read(SHARED);
    world.hcx(&["init"]).ok();
    assert_eq!(world.read(SHARED), installed);
    world.hcx(&["uninstall"]).ok();
    assert_eq!(world.git(&["status", "--short", "--ignored"]), "");

    // What the person adds afterwards stays too.
    world.hcx(&["init"]).ok();
    rig.edit_json(".mcp.json", |it| {
        it["mcpServers"]["own"] = json!({ "command": "true" })
    });
    rig.edit_json(LOCAL, |_| ());
    world.hcx(&["uninstall"]).ok();
    assert_eq!(
        world.git(&["status", "--short", "--ignored"]),
        "?? .mcp.json\n"
    );
    assert_eq!(
        world.read(".mcp.json"),
        r#"{"mcpServers":{"own":{"command":"true"}}}"#
    );

    world.write(LOCAL, "{ broken");
    assert_has!(world.hcx(&["init"]).failed(), "settings.local.json");
    assert_eq!(world.read(SHARED), own);

    let settings = world.read(rig.config());
    world.hcx(&["install", "--user"]).ok();
    assert_has!(world.hcx(&["doctor"]).ok(), "hcx is on.");
    world.hcx(&["uninstall", "--user"]).ok();
    assert_eq!(world.read(rig.config()), settings);
    rig.edit_json("../.claude.json", |state| {
        assert!(state["mcpServers"]["hcx"].is_null())
    });
}

fn doctor_finds_each_way_in_which_hooks_are_dropped(rig: Rig) {
    let (world, model) = rig.init("rules = [{ commands = ['touch'] }]");
    world.write("sub/file", "");
    let doctor_in = |folder: &str| {
        Ran::of(
            world
                .hcx_command(&["doctor"])
                .current_dir(world.project.join(folder)),
            b"",
        )
    };
    assert_has!(doctor_in("sub").ok(), "hcx is on.");
    model.script(
        "/root",
        [
            shell("touch made"),
            hcx("search_memory", json!({ "query": "x" })),
        ],
    );
    rig.exec(&["-C", "sub", "go"]);
    assert_has!(model.last("/root").outputs()[0], "A rule forbids");
    assert_eq!(
        model.last("/root").replies().len(),
        1,
        "{:?}",
        model.last("/root").outputs()
    );

    // A colleague's clone has only the shared file.
    std::fs::remove_file(world.project.join(LOCAL)).unwrap();
    assert_has!(doctor_in(".").ok(), "starts in a subfolder loads none");
    assert_has!(doctor_in("sub").failed(), "in this subfolder");

    let sound = world.read(SHARED);
    for (key, value, cause) in [
        ("disableAllHooks", json!(true), "sets disableAllHooks"),
        (
            "cleanupPeriodDays",
            json!("soon"),
            "one value there is invalid",
        ),
    ] {
        world.write(SHARED, &sound);
        rig.edit_json(SHARED, |it| it[key] = value);
        assert_has!(doctor_in(".").failed(), cause);
    }
    world.write(SHARED, sound + ",");
    assert_has!(doctor_in(".").failed(), "not valid JSON");
    assert_eq!(model.request_count(), 3, "doctor has made a request");
}

fn one_host_is_taken_out_and_the_other_stays(mut rig: Rig) {
    rig.beside_claude();
    let world = &rig.world;
    let exists = |path: &str| world.project.join(path).exists();
    assert_has!(
        world.hcx(&["init", "--trust-hooks"]).ok(),
        "Use Codex and Claude Code as usual"
    );
    world.hcx(&["uninstall", "--host", "codex"]).ok();
    assert_eq!(
        [".codex/hooks.json", ".codex/hcx.toml", SHARED].map(exists),
        [false, true, true]
    );
    assert_has!(world.hcx(&["doctor"]).ok(), "hcx is on.");
}
