//! Making a policy, from an empty folder to a denial.

use crate::support::rig::tools;
use crate::support::*;
use crate::{assert_denied, assert_has};

/// A user who has the three toolchains, and the registry settings of whoever runs the tests.
fn author() -> World {
    let mut world = World::new();
    let guest_bin = tools()
        .join("guest-bin")
        .canonicalize()
        .expect("run scripts/test");
    world.env.extend(std::env::vars().filter(|(name, _)| {
        ["CARGO_REGISTR", "CARGO_HTTP", "SSL_", "HTTP"]
            .iter()
            .any(|it| name.to_uppercase().starts_with(it))
    }));
    let cargo_home = std::env::var("CARGO_HOME").unwrap_or_else(|_| {
        std::env::home_dir()
            .unwrap()
            .join(".cargo")
            .display()
            .to_string()
    });
    world.set("CARGO_HOME", cargo_home);
    world.set("CARGO_TARGET_DIR", tools().join("target").display());
    world.set(
        "PATH",
        format!(
            "{}:{}:{}",
            guest_bin.display(),
            tools().join("bin").display(),
            world.env["PATH"]
        ),
    );
    world
}

/// Returns a world whose project enforces the template's rule.
fn from_nothing_to_a_denial(language: &str) -> World {
    let world = author();
    let folder = format!("../no-push-{language}");
    world.write(
        ".codex/hcx.toml",
        "# Ours\r\ntasks.max_attempts = 2 # few\r\n",
    );
    world
        .hcx(&[
            "policy", "new", &folder, "--lang", language, "--gate", "tool",
        ])
        .ok();
    world.hcx(&["policy", "build", &folder]).ok();
    assert_has!(
        world.hcx(&["policy", "test", &folder]).ok(),
        "2 passed, 0 failed"
    );
    let evaluated = world.json(&["policy", "eval", &folder, r#"{"command":"git push"}"#]);
    assert!(
        evaluated["rule"] == "no_push" && evaluated["fuel"].as_u64() > Some(0),
        "{evaluated}"
    );
    world.hcx(&["policy", "add", &folder]).ok();
    assert!(
        world
            .read(".codex/hcx.toml")
            .starts_with("# Ours\r\ntasks.max_attempts = 2 # few\r\n")
    );
    let root = Thread::root(&world, "root");
    assert_denied!(
        root.tool("Bash", json!({ "command": "git push" })),
        "Leave pushing to a person"
    );
    assert_eq!(root.shell(), Value::Null);
    world
}

fn example_passes_its_cases(world: &World, name: &str) {
    let source = format!(
        "{}/guest-policies/examples/{name}",
        env!("CARGO_MANIFEST_DIR")
    );
    Ran::of(world.command("cp").args(["-r", &source, "."]), b"").ok();
    world.hcx(&["policy", "build", name]).ok();
    assert_has!(world.hcx(&["policy", "test", name]).ok(), " 0 failed");
}

#[test]
fn in_rust() {
    let world = from_nothing_to_a_denial("rust");
    example_passes_its_cases(&world, "protected");
    let cases = world.read("protected/cases.toml");
    for (edited, says) in [
        (
            format!(
                "\u{feff}{}",
                cases
                    .replace('\n', "\r\n")
                    .replacen("protected_path", "other", 1)
            ),
            "4 passed, 1 failed",
        ),
        (
            cases.replacen("paths = [\"src", "path = [\"src", 1),
            "Did you mean `paths`",
        ),
        (
            cases.replacen("tool = \"apply_patch\"", "tool = 1", 1),
            "tool: invalid type",
        ),
    ] {
        world.write("protected/cases.toml", edited);
        assert_has!(world.hcx(&["policy", "test", "protected"]).failed(), says);
    }
    for gate in ["spawn", "effort", "budget", "review"] {
        for step in [
            &["new", gate, "--gate", gate][..],
            &["build", gate],
            &["test", gate],
        ] {
            world.hcx(&[&["policy"], step].concat()).ok();
        }
    }
}

#[test]
fn in_javascript() {
    example_passes_its_cases(&from_nothing_to_a_denial("js"), "thrifty");
}

#[test]
fn in_python_with_a_slow_first_compile() {
    let world = from_nothing_to_a_denial("python");
    std::fs::remove_dir_all(&world.home).unwrap();
    let root = Thread::root(&world, "root");
    assert_denied!(root.shell(), "still being compiled");
    for _ in 0..10 {
        let push = || root.tool("Bash", json!({ "command": "git push" }));
        if (0..20)
            .map(|_| push())
            .inspect(|answer| assert_denied!(answer, "hcx: "))
            .any(|it| it.to_string().contains("Leave pushing"))
        {
            break;
        }
    }
    assert_eq!(root.shell(), Value::Null);
    example_passes_its_cases(&world, "sensitive-paths");
}

#[test]
fn a_missing_tool_is_named_with_its_install_command() {
    let mut world = World::new();
    world.set("PATH", "/nowhere");
    for (language, says) in [
        ("rust", "rustup target add"),
        ("js", "npm install"),
        ("python", "pip install componentize-py"),
    ] {
        world
            .hcx(&["policy", "new", language, "--lang", language])
            .ok();
        assert_has!(
            world.refused(&["policy", "build", language], "not_found"),
            "not installed",
            says
        );
    }
    assert_has!(
        world.refused(&["policy", "new", "rust"], "conflict"),
        "not empty"
    );
}

#[test]
fn add_refuses_what_is_no_policy_and_says_why() {
    let world = World::new();
    let exporting =
        |name: &str| format!(r#"(component (instance $none) (export "{name}" (instance $none)))"#);
    for (text, reason) in [
        ("(module)".into(), "core WebAssembly module"),
        (
            r#"(component (import "wasi:cli/environment@0.2.0" (instance)))"#.into(),
            "imports wasi:cli/environment",
        ),
        (exporting("acme:other/thing"), "no known gate"),
        (
            exporting("hcx:policy/tool-gate@2.0.0"),
            "built for hcx:policy@2.0.0",
        ),
        (exporting("hcx:policy/tool-gate@1.0.0"), "evaluate"),
    ] {
        world.write("bad.wasm", wat::parse_str(text).unwrap());
        assert_has!(
            world.refused(&["policy", "add", "bad.wasm"], "invalid_argument"),
            reason
        );
    }
    let probe = fixture("probe.wasm");
    assert_has!(
        world.refused(
            &["policy", "add", probe.to_str().unwrap()],
            "invalid_argument"
        ),
        "missing field `gate`",
        "--settings"
    );
    assert!(!world.project.join(".codex").exists());
}

#[test]
fn a_policy_is_replayed_then_monitored_then_enforced() {
    let world = World::new();
    let probe = fixture("probe.wasm");
    let with_probe = |command: &str, gate: &str, more: &[&str]| {
        let settings = json!({ "gate": gate, "act": "deny" }).to_string();
        world.json(
            &[
                &[
                    "policy",
                    command,
                    probe.to_str().unwrap(),
                    "--settings",
                    &settings,
                ],
                more,
            ]
            .concat(),
        )
    };
    let root = Thread::director(&world, json!({}), &[("a", json!({}))]);
    root.spawn("t1").shell();
    root.call(
        "task_allocate",
        json!({ "tasks": [spec("b", "luna", json!({}))] }),
    );
    let replay = with_probe("replay", "spawn", &[]);
    let changed: Vec<_> = replay["changed"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["request"]["step"], it["also_denied_by"]]))
        .collect();
    assert_eq!(
        json!(changed),
        json!([["allocate", null], ["spawn", null], ["allocate", "spawn"]])
    );
    assert_eq!(
        replay["only_counted"],
        json!([{ "gate": "tool", "policy": "writes", "allowed": 1 }])
    );

    with_probe("add", "tool", &["--mode", "monitor", "--user"]);
    assert_eq!(root.shell(), Value::Null);
    assert_has!(
        world.hcx(&["policy", "log", "--policy", "probe"]).ok(),
        "director",
        "probe (monitor)",
        "deny (probe)"
    );
    assert_eq!(with_probe("replay", "tool", &[])["changed"], json!([]));
    assert_has!(
        world.hcx(&["policy", "inspect", "probe"]).ok(),
        "spawn, tool",
        "1.2.0",
        "hcx:policy/facts"
    );
    world
        .hcx(&[
            "policy",
            "add",
            probe.to_str().unwrap(),
            "--mode",
            "enforce",
            "--user",
        ])
        .ok();
    assert_denied!(root.shell(), "probe saw");
    world.hcx(&["policy", "remove", "probe", "--user"]).ok();
    assert_eq!(
        (
            root.shell(),
            world.home.join("policies/probe.wasm").exists()
        ),
        (Value::Null, false)
    );
}
