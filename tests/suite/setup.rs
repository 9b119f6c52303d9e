//! The installer's care for the user's files, and the manners of the command itself.

use crate::assert_has;
use crate::support::*;

#[test]
fn edits_made_after_an_install_survive_another_and_the_uninstall() {
    let world = World::new();
    world.write(".codex/config.toml", "model = 'mine'\n");
    world.hcx(&["init"]).ok();
    let edit = |path: &str, old: &str, new: &str| {
        world.write(path, world.read(path).replacen(old, new, 1))
    };
    edit(".codex/config.toml", "= 12", "= 20");
    world.write(
        ".codex/config.toml",
        world.read(".codex/config.toml") + "\n[tui] # later\nanimations = false\n",
    );
    edit(
        ".codex/hooks.json",
        r#""timeout": 3}]}"#,
        r#""timeout": 3}]}, {"hooks": [{"type": "command", "command": "later"}]}"#,
    );
    edit(".codex/agents/hcx_luna.toml", "You do", "Use tabs. You do");
    world.write("AGENTS.md", world.read("AGENTS.md") + "A later rule\n");
    let again = world.json(&["init"]);
    assert_eq!(
        (&again["changes"], again["kept"].as_array().unwrap().len()),
        (&json!([]), 1)
    );

    world.hcx(&["uninstall"]).ok();
    let config = world.read(".codex/config.toml");
    assert_has!(config, "model = 'mine'", "= 20", "[tui] # later");
    assert!(
        !config.contains("hcx") && !config.contains("max_depth"),
        "{config}"
    );
    // The later hook keeps its position, and so its trust.
    let hooks: Value = serde_json::from_str(&world.read(".codex/hooks.json")).unwrap();
    assert_eq!(
        hooks,
        json!({ "hooks": { "SessionEnd": [{ "hooks": [] }, { "hooks": [{ "type": "command", "command": "later" }] }] } })
    );
    assert_eq!(world.read("AGENTS.md"), "A later rule\n");
    assert!(
        world
            .read(".codex/agents/hcx_luna.toml")
            .contains("Use tabs")
            && !world.project.join(".agents").exists()
    );
}

#[test]
fn a_failure_changes_nothing() {
    let world = World::new();
    let untouched = || world.git(&["status", "--porcelain", "-uall"]);
    for (path, content, says) in [
        (
            ".codex/hooks.json",
            "{ // mine\n}",
            "hooks.json does not parse",
        ),
        (".codex/config.toml", "agents = 3", "not a table"),
        (".agents", "a file", "SKILL.md"),
    ] {
        world.write(path, content);
        let before = untouched();
        assert_has!(world.hcx(&["init"]).failed(), says, "Nothing was changed");
        assert_eq!((untouched(), world.read(path).as_str()), (before, content));
        std::fs::remove_file(world.project.join(path)).unwrap();
    }
    assert_has!(
        world.refused(&["install-plugin"], "not_found"),
        "codex program was not found"
    );
    assert!(!world.user.join(".codex").exists() && !world.home.join("marketplace").exists());
    assert_has!(
        world.hcx(&["install-plugin", "--no-codex"]).ok(),
        "codex plugin add hcx@hcx-local"
    );
}

#[test]
fn a_project_never_lowers_the_users_limit_and_gets_profiles_for_its_roles() {
    let world = World::with("roles.scout = { models = ['m'], efforts = ['low'] }");
    world.write("../.codex/config.toml", "[agents]\nmax_threads = 50\n");
    world.hcx(&["init"]).ok();
    assert!(!world.read(".codex/config.toml").contains("max_concurrent"));
    assert_has!(
        world.read(".codex/agents/hcx_scout.toml"),
        "name = \"hcx_scout\""
    );
}

#[test]
fn this_repository_is_set_up_as_init_would() {
    let world = World::new();
    for change in world.json(&["init"])["changes"].as_array().unwrap() {
        let path = std::path::Path::new(change["path"].as_str().unwrap())
            .strip_prefix(&world.project)
            .unwrap();
        if path.ends_with("hcx.toml") {
            continue;
        }
        assert_eq!(
            world.read(path),
            world.read(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path))
        );
    }
}

#[test]
fn the_command_describes_itself_and_is_quiet_on_a_closed_pipe() {
    let world = World::new();
    let help = world.hcx(&["--help"]).ok();
    assert_has!(help, "Start:", "Examples:", "doctor");
    assert!(!help.contains('\u{1b}'));
    assert_has!(world.hcx(&["--version"]).ok(), env!("CARGO_PKG_VERSION"));
    assert_has!(
        world.hcx(&["man"]).ok(),
        ".TH hcx",
        "hcx mission budget",
        "trust\\-hooks"
    );
    assert_has!(world.hcx(&["completions", "bash"]).ok(), "install-plugin");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = Ran::finish(
        world
            .hcx_command(&["schema"])
            .stdout(writer)
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap(),
    );
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
}

#[test]
fn a_remote_server_mixed_line_endings_and_broken_settings_are_left_alone() {
    let (world, config) = (
        World::new(),
        "model = 'mine'\r\n[mcp_servers.hcx]\nurl = 'https://example.com/mcp'\n",
    );
    world.write(".codex/config.toml", config);
    world.hcx(&["init"]).ok();
    let installed = world.read(".codex/config.toml");
    assert!(
        installed.starts_with(config) && !installed.contains("command"),
        "{installed}"
    );
    world.write(".codex/hcx.toml", "typo = 1");
    world.hcx(&["uninstall"]).ok();
    assert_eq!(world.read(".codex/config.toml"), config);
    assert_has!(
        Ran::of(world.hcx_command(&["init"]).current_dir(&world.user), b"").failed(),
        "Codex's own home"
    );
}

/// Removes the # before each line of settings, as the file tells its reader to.
fn switched_on(starter: &str) -> String {
    let (_, settings) = starter.split_once('\n').unwrap();
    settings.replace("\n# ", "\n")
}

#[test]
fn init_finds_the_test_command_and_leaves_an_untried_one_off() {
    let package = (
        "package.json",
        "\u{feff}{\"scripts\": {\"test\": \"vitest\"}}\r\n",
    );
    let placeholder = (
        "package.json",
        r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#,
    );
    let cases: [(&[(&str, &str)], &str); 9] = [
        (&[("Cargo.toml", ""), package], "cargo test"),
        (&[package], "npm test"),
        (&[package, ("pnpm-lock.yaml", "")], "pnpm test"),
        (&[placeholder, ("go.mod", "")], "go test ./..."),
        (&[("pyproject.toml", "")], "python3 -m pytest"),
        (
            &[("setup.py", ""), (".venv/bin/python", "")],
            ".venv/bin/python -m pytest",
        ),
        (
            &[("Makefile", "all:\r\n\techo\r\nlint test: all\r\n")],
            "make test",
        ),
        (
            &[("Makefile", ".PHONY: test\ntest := 1\ncheck:\n")],
            "make check",
        ),
        (
            &[("Makefile", "all:\n"), ("package.json", "{")],
            "your-test-command",
        ),
    ];
    for (files, command) in cases {
        let world = World::new();
        files
            .iter()
            .for_each(|(path, text)| world.write(path, text));
        world.hcx(&["init", "--no-check"]).ok();
        assert!(!world.hcx(&["config"]).ok().contains("checks."));

        world.write(
            ".codex/hcx.toml",
            switched_on(&world.read(".codex/hcx.toml")),
        );
        let words = json!(Vec::from_iter(command.split(' ')));
        assert_has!(
            world.json(&["config"]),
            words,
            "budget.day.cost_usd",
            "git push"
        );
    }
}

#[test]
fn init_sets_only_the_roles_that_it_is_asked_to() {
    let flat = r#"may_spawn = ["luna", "reviewer"]"#;
    for (before, after) in [
        (
            "# Ours\r\n[roles.sol]\r\nmay_spawn = ['terra'] # why\r\n",
            format!("# Ours\r\n[roles.sol]\r\n{flat} # why\r\n"),
        ),
        (
            "tasks.max_attempts = 2\n",
            format!("tasks.max_attempts = 2\n\n[roles.sol]\n{flat}\n"),
        ),
        (
            "roles = {}\n",
            format!("roles = {{ sol = {{ {flat} }} }}\n"),
        ),
    ] {
        let world = World::with(before);
        world.hcx(&["init"]).ok();
        assert_eq!(world.read(".codex/hcx.toml"), before);
        world.hcx(&["init", "--flat"]).ok();
        assert_eq!(world.read(".codex/hcx.toml"), after);
        assert_eq!(world.json(&["init", "--flat"])["changes"], json!([]));
        world.hcx(&["uninstall"]).ok();
        assert_eq!(world.read(".codex/hcx.toml"), before);
    }

    let world = World::new();
    world.refused(&["init", "--models", "latest"], "not_found");
    assert!(!world.project.join(".codex").exists());
    world.configure("roles.sol.may_spawn = ['terra', 'reviewer']");
    assert_has!(
        world.json(&["init", "--flat"])["next_steps"],
        "Widen roles.sol.may_spawn"
    );
}
