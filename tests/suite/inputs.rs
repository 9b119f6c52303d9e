//! Bad input gets a clear error and changes nothing. Untidy input is as good as tidy.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::assert_has;
use crate::support::*;

#[test]
fn bad_arguments_are_named_and_write_nothing() {
    let mut world = World::new();
    world.set("HCX_MAX_ARTIFACT_BYTES", 100);
    let sol = world.mission(&[("a", json!({}))]);
    let worker = world.agent("worker");
    worker.ok("task_claim", id("t1"));
    world.write("small", "x");
    world.write("large", "x".repeat(101));
    world.write("../secret", "x");
    symlink(world.user.join("secret"), world.project.join("link")).unwrap();
    symlink(&world.user, world.project.join("folder")).unwrap();
    Ran::of(world.command("mkfifo").arg("pipe"), b"").ok();
    // The first of the two is good, and must not be left behind.
    let tasks = |extra| json!({ "tasks": [spec("good", "terra", json!({ "depends_on": ["bad"] })), spec("bad", "terra", extra)] });
    let events = world.events().len();
    for (actor, tool, arguments, code, says) in [
        (
            &sol,
            "task_gett",
            json!({}),
            "not_found",
            "Did you mean `task_get`",
        ),
        (
            &sol,
            "task_get",
            json!([]),
            "invalid_argument",
            "JSON object",
        ),
        (
            &sol,
            "task_get",
            json!({}),
            "invalid_argument",
            "task_id: is missing",
        ),
        (
            &sol,
            "task_get",
            json!({ "task_id": true }),
            "invalid_argument",
            "task_id: must be a string",
        ),
        (
            &sol,
            "task_get",
            id("t99999999999"),
            "invalid_argument",
            "task id such as t3",
        ),
        (&sol, "task_get", id("t9"), "not_found", "no task t9"),
        (
            &sol,
            "task_get",
            json!({ "taskid": "t1" }),
            "invalid_argument",
            "Did you mean `task_id`",
        ),
        (
            &sol,
            "task_cancel",
            json!({ "task_id": "t1", "reason": " " }),
            "invalid_argument",
            "blank",
        ),
        (
            &sol,
            "task_cancel",
            merged(because("t1"), json!({ "expected_version": "two" })),
            "invalid_argument",
            "whole number",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "depends_on": ["good"] })),
            "invalid_argument",
            "bad → good → bad",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "depends_on": ["nothing"] })),
            "not_found",
            "nothing",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "name": "t7" })),
            "invalid_argument",
            "cannot name a task",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "name": "a", "objective": "Other" })),
            "conflict",
            "already named",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "role": "mars" })),
            "invalid_argument",
            "no role",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "risk": "hihg" })),
            "invalid_argument",
            "Did you mean `high`",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "checks": ["rm -rf /"] })),
            "invalid_argument",
            "no check",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "budget": { "tokens": -1 } })),
            "invalid_argument",
            "tasks[1].budget.tokens: must be at least 0",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "writes": ["../x"] })),
            "forbidden",
            "outside the project",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "writes": ["*.rs"] })),
            "invalid_argument",
            "write_patterns",
        ),
        (
            &sol,
            "task_allocate",
            tasks(json!({ "objective": "x".repeat(70_000) })),
            "too_large",
            "objective",
        ),
        (
            &worker,
            "task_allocate",
            json!({ "tasks": [spec("c", "luna", json!({ "depends_on": ["t1"] }))] }),
            "invalid_argument",
            "cycle",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "text": "a", "path": "small" }),
            "invalid_argument",
            "exactly one",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "base64": "!" }),
            "invalid_argument",
            "base64",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "text": "x".repeat(101) }),
            "too_large",
            "100 bytes",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "path": "link" }),
            "forbidden",
            "outside the project",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "path": "folder/secret" }),
            "forbidden",
            "outside the project",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "path": world.user.join("secret") }),
            "forbidden",
            "outside the project",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "path": "pipe" }),
            "invalid_argument",
            "not a file",
        ),
        (
            &worker,
            "artifact_put",
            json!({ "path": "nul\0" }),
            "invalid_argument",
            "Cannot read",
        ),
        (
            &worker,
            "result_submit_candidate",
            result("t1", &["small", "large"]),
            "too_large",
            "large",
        ),
        (
            &worker,
            "result_submit_candidate",
            result("t1", &["small", "missing"]),
            "not_found",
            "missing",
        ),
    ] {
        assert_has!(actor.refused(tool, arguments, code), says);
    }
    assert_eq!(
        (
            world.events().len(),
            &sol.ok("mission_get", json!({}))["counts"]
        ),
        (events, &json!({ "leased": 1 }))
    );
    assert_eq!(world.home.join("artifacts").read_dir().unwrap().count(), 0);
    assert_has!(
        world.refused(&["call", "task_get", "{"], "invalid_argument"),
        "not JSON"
    );
    assert_has!(
        world.refused(
            &["call", "task_get", "--as", "operator"],
            "invalid_argument"
        ),
        "cannot name an agent"
    );
}

#[test]
fn broken_settings_are_named_with_the_next_step() {
    for (settings, says) in [
        (
            "\n[budget]\ncieling = {}",
            ["line 3", "Did you mean `ceiling`"],
        ),
        ("[roles.luna", ["line 1", "Correct that line"]),
        ("[budget]\n[budget]", ["line 2", "Merge the two"]),
        ("roles.sol.may_spawn = ['tera']", ["no role", "terra"]),
        (
            "policies.spwan.mode = 'off'",
            ["not built in", "Did you mean `spawn`"],
        ),
        ("policies.x.path = 'x.wasm'", ["not pinned", "sha256"]),
        (
            "sandbox.exempt = [['make']]",
            ["a project cannot", "config.toml"],
        ),
        ("home = '/elsewhere'", ["unknown field `home`", "hcx.toml"]),
    ] {
        let error = World::with(settings).agent("sol").refused(
            "mission_create",
            json!({ "objective": "x" }),
            "invalid_argument",
        );
        assert_has!(error, says[0], says[1]);
    }
}

#[test]
fn settings_and_arguments_read_the_same_however_they_were_saved() {
    let world = World::with("\u{feff}# mine\r\n[budget]\r\nceiling = { tokens = 1_000 }  \r\n\r\n");
    let created = Ran::of(
        &mut world.hcx_command(&["call", "mission_create", "-", "--as", "sol"]),
        "\u{feff}{\r\n\"objective\": \"x\"}\r\n".as_bytes(),
    );
    assert_eq!(created.json()["budget"]["tokens"], 1000);
}

#[test]
fn garbage_for_the_hook_is_an_error_and_no_answer() {
    let world = World::without_home();
    let traversal = br#"{"hook_event_name":"Stop","session_id":"../x"}"#;
    for garbage in [
        &b""[..],
        b"\xff\xfe",
        b"[]",
        b"{\"hook_event_name\":7}",
        traversal,
        &b"[".repeat(100_000),
    ] {
        let ran = Ran::of(&mut world.hcx_command(&["hook"]), garbage);
        assert_eq!(ran.stdout, "");
        assert_has!(ran.failed(), "input is not valid");
    }
    assert!(!world.home.exists());
}

#[test]
fn the_environment_places_the_home_or_is_refused() {
    let mut world = World::new();
    world.set("HIERARCHICAL_CODEX_HOME", world.user.join("old").display());
    world.mission(&[]);
    assert_eq!(
        world
            .user
            .join("old")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    world.write("../file", "");
    world.set("HCX_HOME", world.user.join("file/hcx").display());
    assert_has!(
        world.agent("sol").refused(
            "mission_create",
            json!({ "objective": "x" }),
            "storage_error"
        ),
        "file/hcx"
    );
    world.set("HCX_MAX_LEASE_SECONDS", "soon");
    assert_has!(
        world.refused(&["status"], "invalid_argument"),
        "HCX_MAX_LEASE_SECONDS"
    );
}
