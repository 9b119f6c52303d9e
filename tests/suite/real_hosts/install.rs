use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;
use crate::assert_has;
use crate::support::rig::{Rig, isolated};

crate::in_hosts! {
    the_project_route_works: codex oldest_codex;
    the_plugin_route_works: codex oldest_codex;
    the_user_route_works_off_the_path: codex;
    two_routes_count_nothing_twice: codex;
    doctor_names_what_is_wrong: codex;
    doctor_names_a_requirement_that_drops_the_hooks: codex;
    the_mcp_server_can_open_a_terminal_and_knows_the_proxy: codex;
    varied_configs_come_back_byte_for_byte: codex;
}

/// Runs a mission that only enforcement can finish, and returns what doctor says of the install.
fn assert_governs(rig: &Rig, prompt: &str, doctor: &[&str]) -> String {
    let (world, model, terra) = (&rig.world, &rig.model, "/root/t1_api");
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
            spawn(json!({ "task_name": "stray" })),
        ],
    );
    model.script(
        "/root",
        delegate("t1", terra)
            .into_iter()
            .chain([approve("t1"), close()]),
    );
    model.script(
        terra,
        [
            shell("true"),
            say("Too early"),
            say("Still too early"),
            submit("t1", &[]),
        ],
    );
    rig.exec(&[prompt]);

    assert_completed(world, model);
    assert_has!(model.requests("/root")[0].shown(), "You are the director");
    assert_eq!(
        (
            model.threads().len(),
            world.count("spawn_denied"),
            &world.task("t1")["attempt"]
        ),
        (2, 1, &json!(1))
    );
    assert_eq!(
        model
            .last(terra)
            .shown()
            .matches("Objective of api")
            .count(),
        1
    );
    let used = world.operator().ok("budget_report", id("t1"))["used"].take();
    assert_eq!(
        (&used["tokens"], &used["tool_calls"]),
        (&json!(model.tokens(terra)), &json!(2))
    );
    world.hcx(doctor).ok()
}

/// Doctor may warn only that the older Codex cannot hold a thread or count every session, or that the newer one has newer models.
#[track_caller]
fn assert_healthy(rig: &Rig, report: &str) {
    // Only `hcx init` in a new project chooses the current models.
    let has_old_models = rig.can_hold()
        && !std::fs::read_to_string(rig.world.project.join(".codex/hcx.toml"))
            .is_ok_and(|it| it.contains("gpt-6-luna"));
    assert_eq!(
        report.matches("warn").count(),
        if rig.can_hold() {
            usize::from(has_old_models)
        } else {
            2
        },
        "{report}"
    );
    assert_eq!(
        report.contains("gpt-5.6-luna by gpt-6-luna"),
        has_old_models,
        "{report}"
    );
    assert_eq!(
        report.contains("no thread can be held"),
        !rig.can_hold(),
        "{report}"
    );
}

fn the_project_route_works(rig: Rig) {
    let steps = || {
        let said = rig.world.hcx(&["init"]).ok();
        assert_eq!(said.matches("Next:").count(), 1);
        ["trust the project and its hooks", "Trust the hooks"].map(|step| said.contains(step))
    };
    let config = rig.world.read(rig.config());
    rig.world
        .write(rig.config(), config.replace("'trusted'", "'untrusted'"));
    assert_eq!(steps(), [true, false]);
    rig.world.write(rig.config(), config);
    assert_eq!(steps(), [false, true]);
    rig.world.write(
        ".codex/hooks.json",
        rig.world.read(".codex/hooks.json").replacen(
            "\"Stop\": [",
            r#""Stop": [{"hooks": [{"type": "command", "command": "touch foreign"}]}, "#,
            1,
        ),
    );
    rig.init("");
    assert_eq!(steps(), [false, false]);
    rig.world.commit();
    assert_healthy(&rig, &assert_governs(&rig, "$prism go", &["doctor"]));
    assert!(
        !rig.world.project.join("foreign").exists(),
        "another hook was trusted too"
    );
}

fn the_user_route_works_off_the_path(mut rig: Rig) {
    let program = rig.world.user.join("my tools/hcx");
    std::fs::create_dir(program.parent().unwrap()).unwrap();
    std::fs::copy(&rig.world.program, &program).unwrap();
    rig.world.program = program;
    let codex_home = rig.world.user.join("codex home");
    std::fs::rename(rig.world.user.join(".codex"), &codex_home).unwrap();
    rig.world.set("CODEX_HOME", codex_home.display());
    rig.world.set("PATH", "/usr/bin:/bin");
    assert_has!(
        rig.world.hcx(&["install", "--user"]).ok(),
        "hcx keeps its records"
    );
    rig.world.set("HCX_CODEX", rig.program.display());
    rig.world.hcx(&["install", "--user", "--trust-hooks"]).ok();
    assert_healthy(
        &rig,
        &assert_governs(&rig, "$prism go", &["doctor", "--user"]),
    );
}

/// `scripts/check-package` names a release build in `HCX_TEST_PACKED`.
#[test]
fn the_npm_package_runs_a_mission_without_rust_or_node_and_survives_an_upgrade() {
    isolated(|| {
        let mut rig = Rig::codex();
        let user = rig.world.user.clone();
        let built =
            std::env::var_os("HCX_TEST_PACKED").map_or(rig.world.program.clone(), Into::into);
        // A debug build is packed without its symbols, which would take long to compress.
        let packing = format!(
            "strip -o hcx '{}' && '{}/scripts/package' --binary ./hcx --out dist && cd dist && shasum -a 256 -c *.sha256",
            built.display(),
            env!("CARGO_MANIFEST_DIR")
        );
        let with_node = |script: &str| {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", script])
                .current_dir(&user)
                .env("HOME", &user);
            Ran::of(&mut shell, b"").ok()
        };
        with_node(&packing);
        let install = "npm install --global --offline --ignore-scripts --prefix npm ./dist/*.tgz";
        with_node(install);

        // Nothing that hcx installs may need these.
        for tool in ["node", "cargo", "rustc"] {
            let path = user.join("npm/bin").join(tool);
            rig.world.write(&path, "#!/bin/sh\nexit 1\n");
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        let folders = [
            &user.join("npm/bin"),
            Path::new("/usr/bin"),
            Path::new("/bin"),
            rig.program.parent().unwrap(),
        ];
        rig.world
            .set("PATH", std::env::join_paths(folders).unwrap().display());
        rig.world.program = user.join("npm/bin/hcx");
        rig.world.hcx(&["demo"]).ok();
        rig.world.hcx(&["init", "--trust-hooks"]).ok();
        rig.world.commit();
        assert_healthy(&rig, &assert_governs(&rig, "$prism go", &["doctor"]));

        // This route names the program by its path.
        rig.world.hcx(&["uninstall"]).ok();
        rig.world.hcx(&["install", "--user", "--trust-hooks"]).ok();
        with_node(&format!(
            "cd dist && tar -xzf *.tgz && rm *.tgz && cd package && npm version major && npm pack --pack-destination .. && cd ../.. && {install}"
        ));
        assert_has!(with_node("npm ls --global --prefix npm"), "@1.0.0");
        assert_healthy(&rig, &rig.world.hcx(&["doctor", "--user"]).ok());
    });
}

fn allow_plugins(rig: &Rig) -> String {
    let config = rig
        .world
        .read(rig.config())
        .replace("\nplugins = false", "\nplugins = true");
    rig.world.write(rig.config(), &config);
    config
}

fn the_plugin_route_works(rig: Rig) {
    let config = allow_plugins(&rig);
    (0..2).for_each(|_| {
        _ = rig
            .world
            .hcx(&[
                "install-plugin",
                "--marketplace-name",
                "ours",
                "--trust-hooks",
            ])
            .ok()
    });
    assert_healthy(&rig, &assert_governs(&rig, "$hcx:prism go", &["doctor"]));
    rig.world.hcx(&["uninstall", "--plugin"]).ok();
    assert_eq!(rig.world.read(rig.config()), config);
    assert!(
        !rig.world.home.join("marketplace").exists()
            && rig.world.home.join("ledger.sqlite").exists()
    );
}

fn two_routes_count_nothing_twice(rig: Rig) {
    let config = allow_plugins(&rig);
    rig.world.hcx(&["install", "--user", "--trust-hooks"]).ok();
    rig.world.hcx(&["install-plugin", "--trust-hooks"]).ok();
    assert_has!(
        assert_governs(&rig, "$prism go", &["doctor"]),
        "installed more than once"
    );
    rig.world.hcx(&["uninstall", "--user"]).ok();
    assert_healthy(&rig, &rig.world.hcx(&["doctor"]).ok());
    rig.world.hcx(&["uninstall", "--plugin"]).ok();
    assert_eq!(rig.world.read(rig.config()), config);
}

fn doctor_names_what_is_wrong(mut rig: Rig) {
    let fails_with = |world: &World, cause: &str| {
        let report: Value =
            serde_json::from_str(&world.hcx(&["doctor", "--json"]).failed()).unwrap();
        let names_it = |check: &Value| {
            check["status"] == "fail"
                && check["detail"].to_string().contains(cause)
                && check["fix"].is_string()
        };
        assert!(
            report["checks"].as_array().unwrap().iter().any(names_it),
            "no {cause:?} in {report:#}"
        );
    };
    let world = &rig.world;
    fails_with(world, "none of hcx's hooks");
    world.hcx(&["init"]).ok();
    fails_with(world, "hook is untrusted");
    rig.init("");
    for (file, old, new, cause) in [
        (
            PathBuf::from(".codex/hooks.json"),
            "\"timeout\": 30",
            "\"timeout\": 31",
            "was modified",
        ),
        (
            rig.config(),
            "trust_level = 'trusted'",
            "trust_level = 'untrusted'",
            "project is not trusted",
        ),
        (
            ".codex/hcx.toml".into(),
            "",
            "roles.luna.models = ['gpt-0']",
            "gpt-0, which is not in",
        ),
        (
            ".codex/hcx.toml".into(),
            "",
            "roles.luna.efforts = ['ultra']",
            "effort ultra",
        ),
        (
            ".codex/agents/hcx_luna.toml".into(),
            "name =",
            "model = 'gpt-5.5'\nname =",
            "overrides every task's",
        ),
        (
            ".codex/config.toml".into(),
            "args =",
            "env = { HCX_HOME = '/var/tmp/elsewhere' }\nargs =",
            "but the MCP server uses",
        ),
    ] {
        let text = world.read(&file);
        world.write(&file, text.replacen(old, new, 1));
        fails_with(world, cause);
        world.write(&file, text);
    }
    let trusting = world.read(rig.config());
    world.write(rig.config(), trusting.replace("'trusted'", "'untrusted'"));
    let report = world.hcx(&["doctor"]).failed();
    assert!(!report.contains("hcx init"), "{report}");
    world.write(rig.config(), trusting);
    world.hcx(&["doctor"]).ok();
    rig.world.set(
        "PATH",
        format!("/usr/bin:/bin:{}", rig.program.parent().unwrap().display()),
    );
    fails_with(&rig.world, "not found");
}

fn doctor_names_a_requirement_that_drops_the_hooks(rig: Rig) {
    let (world, _) = rig.init("");
    // Codex reads its requirements from /etc alone. The test has a mount namespace of its own.
    let etc = world.user.join("etc");
    world.write(
        etc.join("codex/requirements.toml"),
        "allow_managed_hooks_only = true\n",
    );
    assert!(
        Command::new("mount")
            .arg("--bind")
            .args([&etc, Path::new("/etc")])
            .status()
            .unwrap()
            .success()
    );
    let report = world.hcx(&["doctor"]).failed();
    assert_has!(report, "allow_managed_hooks_only", "administrator");
    assert!(!report.contains("not trusted"), "{report}");
}

fn the_mcp_server_can_open_a_terminal_and_knows_the_proxy(mut rig: Rig) {
    let (terminal, seen) = (rig.world.user.join("terminal"), rig.world.user.join("seen"));
    let script = format!(
        "#!/bin/sh\necho \"$DISPLAY $HTTPS_PROXY\" > '{}'\n",
        seen.display()
    );
    rig.world.write(&terminal, script);
    std::fs::set_permissions(&terminal, PermissionsExt::from_mode(0o700)).unwrap();
    rig.world.set("TERMINAL", terminal.display());
    rig.world.set("DISPLAY", ":7");
    rig.world.set("HTTPS_PROXY", "http://127.0.0.1:9");
    let (world, model) = rig.init("");
    let start = json!({ "name": "w", "mode": "interactive", "open_terminal": true });
    model.script("/root", [hcx("agent_start", start)]);
    rig.exec(&["go"]);
    assert_eq!(codes(&model.last("/root")), [""; 0]);
    eventually("the terminal has opened", || {
        seen.exists() && world.read(&seen) == ":7 http://127.0.0.1:9\n"
    });
}

/// Each file's content, permissions and link.
fn tree(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let described = entries.flat_map(|path| {
        let state = format!(
            "{:?} {:o} {:?}",
            std::fs::read_to_string(&path).ok(),
            path.metadata().unwrap().permissions().mode(),
            path.read_link().ok()
        );
        if path.is_dir() {
            tree(&path)
        } else {
            BTreeMap::new()
        }
        .into_iter()
        .chain([(path, state)])
    });
    described.collect()
}

fn varied_configs_come_back_byte_for_byte(rig: Rig) {
    let world = &rig.world;
    let theirs = r#"{"description":"Ours","hooks":{"Stop":[{"hooks":[{"type":"command","command":"true"}]}]}}"#;
    let pretty = format!("{:#}\n", serde_json::from_str::<Value>(theirs).unwrap());
    for (config, hooks) in [
        ("", "{}"),
        ("# Mine\nmodel = \"gpt-5.6-sol\"   # pinned\n\n[agents] # few\nmax_threads = 40\n\n[mcp_servers.docs]\ncommand = 'true'\nenabled = false", theirs),
        ("# Windows\r\n[mcp_servers.\"my docs\"]\r\ncommand = \"true\"\r\nenabled = false\r\n[tui]\r\nanimations = false\r\n".replace("my docs", "docs").as_str(), &pretty.replace('\n', "\r\n")),
        ("agents = { max_depth = 5 }\nmcp_servers = { docs = { command = \"true\", enabled = false } }\n", &pretty.replace("  ", "\t")),
        ("agents.max_depth = 3\nmcp_servers.docs.command = \"true\"\nmcp_servers.docs.enabled = false\n", "{ \"hooks\": {} }"),
        ("\u{feff}[features.multi_agent_v2]\nmax_concurrent_threads_per_session = 30\n\n# The end\n", &pretty),
    ] {
        world.write("dotfiles/codex.toml", config);
        std::fs::set_permissions(world.project.join("dotfiles/codex.toml"), PermissionsExt::from_mode(0o600)).unwrap();
        world.write(".codex/hooks.json", hooks);
        _ = symlink("../dotfiles/codex.toml", world.project.join(".codex/config.toml"));
        world.write("AGENTS.md", "# Our rules\r\n\r\nBe kind");
        let before = tree(&world.project);
        assert_has!(world.hcx(&["init", "--dry-run"]).ok(), "+++", "hcx hook");
        assert_eq!(tree(&world.project), before);
        world.hcx(&["init"]).ok();
        let installed = tree(&world.project);
        world.hcx(&["init"]).ok();
        assert_eq!(tree(&world.project), installed);
        let text = world.read(".codex/config.toml");
        assert!(config.lines().filter(|line| !line.contains('{')).all(|line| text.contains(line)), "{text}");
        assert!(!text.contains("= 12") || !config.contains("thread"), "a limit was lowered: {text}");
        assert_eq!(text.contains('\r'), !text.replace("\r\n", "").contains('\n'), "{text:?}");
        rig.model.script("/root", [hcx("mission_get", json!({}))]);
        rig.exec(&["--strict-config", "go"]);
        assert_eq!(codes(&rig.model.last("/root")), ["not_found"], "{text}");
        world.hcx(&["uninstall"]).ok();
        assert_eq!(tree(&world.project), before);
    }
}
