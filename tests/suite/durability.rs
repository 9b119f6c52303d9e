//! Killed writers, full disks, damage, a clock that jumps, and an upgrade under a running server.

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use crate::assert_has;
use crate::support::rig::isolated;
use crate::support::*;

const WRITERS: u32 = 4;
const KILLS_EACH: u32 = 75;

/// Kills one call after another at a random moment, and repeats each. Returns how many calls it made.
fn write_under_fire(world: &World, name: &str) -> u32 {
    let (mut calls, mut kills, mut usual) = (0, 0, std::time::Duration::from_millis(20));
    while kills < KILLS_EACH {
        calls += 1;
        let (tool, mut arguments) = match calls % 2 {
            0 => ("artifact_put", json!({})),
            _ => ("message_send", json!({ "to": "inbox" })),
        };
        (arguments["text"], arguments["request_id"]) =
            (format!("{name} {calls}").into(), calls.to_string().into());
        let mut command = world.hcx_command(&["call", tool, &arguments.to_string(), "--as", name]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(
            usual.mul_f64(f64::from(getrandom::u32().unwrap()) / f64::from(u32::MAX) * 1.3),
        );
        child.kill().unwrap();
        let first = Ran::finish(child);
        kills += u32::from(first.code.is_none());

        let started = Instant::now();
        let again = world.agent(name).ok(tool, arguments);
        usual = started.elapsed();
        assert!(
            first.stdout.is_empty() || first.json() == again,
            "{first:?}, and then {again}"
        );
    }
    calls
}

#[test]
fn writers_killed_at_random_lose_and_repeat_nothing() {
    let world = &World::new();
    world.bus("register --agent inbox", &[]);
    let calls: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS)
            .map(|n| scope.spawn(move || write_under_fire(world, &format!("writer{n}"))))
            .collect();
        writers
            .into_iter()
            .map(|writer| writer.join().unwrap())
            .collect()
    });
    let (artifacts, all) = (
        calls.iter().map(|calls| calls / 2).sum::<u32>(),
        calls.iter().sum::<u32>(),
    );
    assert_eq!(
        ["artifacts", "messages"].map(|table| world.rows(table)),
        [artifacts, all - artifacts]
    );
    assert_eq!(world.count("artifact_stored") as u32, artifacts);
    assert_eq!(
        world.rows("(SELECT DISTINCT doc ->> 'text' FROM messages)"),
        all - artifacts
    );
    // A backup verifies the chains, and reads every artifact against its digest.
    assert_has!(
        world.json(&["backup", "copy"]),
        format!(r#""artifacts":{artifacts},"#),
        r#""warnings":[]"#
    );
    assert_eq!(
        world.rows("pragma_integrity_check WHERE integrity_check != 'ok'"),
        0
    );
}

#[test]
fn a_full_disk_and_a_read_only_home_are_named_and_lose_nothing() {
    isolated(|| {
        let world = World::new();
        let mount = |options: &str| {
            Ran::of(
                world
                    .command("mount")
                    .args(["-t", "tmpfs", "-o", options, "none"])
                    .arg(&world.home),
                b"",
            )
            .ok()
        };
        std::fs::create_dir_all(&world.home).unwrap();
        mount("size=8m");
        let sol = world.mission(&[("a", json!({}))]);
        let writes = [
            ("task_cancel", because("t1")),
            ("artifact_put", json!({ "text": "x" })),
            ("remember_memory", json!({ "text": "x" })),
        ];

        let mut filler = std::fs::File::create(world.home.join("filler")).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
        writes.iter().for_each(|(tool, it)| {
            assert_has!(sol.refused(tool, it.clone(), "storage_error"), "free space")
        });
        filler.set_len(0).unwrap();
        drop(filler);

        mount("remount,ro");
        writes.iter().for_each(|(tool, it)| {
            assert_has!(
                sol.refused(tool, it.clone(), "storage_error"),
                world.home.display(),
                "MCP"
            )
        });
        assert_eq!(world.task("t1")["state"], "ready");

        mount("remount,rw");
        writes
            .iter()
            .for_each(|(tool, it)| _ = sol.ok(tool, it.clone()));
        world.hcx(&["audit", "verify"]).ok();
        Ran::of(world.command("umount").arg(&world.home), b"").ok();
    });
}

#[test]
fn a_damaged_foreign_or_newer_ledger_is_named_and_left_as_it_is() {
    let world = World::new();
    let (sol, path) = (
        world.mission(&[("a", json!({}))]),
        world.home.join("ledger.sqlite"),
    );
    let spoiled_by = |sql: &str| {
        world.ledger().execute_batch(sql).unwrap();
        std::fs::read(&path).unwrap()
    };
    let whole = spoiled_by("PRAGMA wal_checkpoint(TRUNCATE)");
    for (content, says) in [
        (spoiled_by("PRAGMA user_version = 99"), "newer hcx"),
        (spoiled_by("PRAGMA application_id = 7"), "not an hcx ledger"),
        (vec![], "is empty"),
        (b"some notes".repeat(1_000), "hcx restore"),
        (whole[..whole.len() / 2].to_vec(), "hcx restore"),
    ] {
        std::fs::write(&path, &content).unwrap();
        assert_has!(
            sol.refused("task_cancel", because("t1"), "storage_error"),
            says
        );
        assert_has!(world.refused(&["gc"], "storage_error"), says);
        assert!(std::fs::read(&path).unwrap() == content, "it was changed");
    }
}

#[test]
fn a_ledger_that_was_moved_aside_keeps_its_log_and_artifacts() {
    let world = World::new();
    world
        .mission(&[])
        .ok("artifact_put", json!({ "text": "kept" }));
    Ran::of(
        world.command("find").arg(&world.home).args([
            "-exec",
            "touch",
            "-d",
            "2001-01-01",
            "{}",
            "+",
        ]),
        b"",
    )
    .ok();
    std::fs::rename(world.home.join("ledger.sqlite"), world.home.join("old")).unwrap();
    assert_eq!(world.json(&["status"])["missions"], json!([]));
    assert!(world.home.join("ledger.sqlite.aside-1-wal").exists());
    assert_eq!(world.json(&["gc"])["artifacts"], 0);
}

#[test]
fn a_result_waits_out_a_busy_ledger_and_an_idle_server_holds_no_lock() {
    let world = World::new();
    world.mission(&[("a", json!({}))]);
    let mut mcp = Mcp::connect(&world, &["--as", "worker"]);
    mcp.call("task_claim", id("t1"), json!({}));
    mcp.call("task_get", id("t1"), json!({}));
    // The log can be emptied only while no other connection has a transaction open, even one that only reads.
    let is_held: bool = world
        .ledger()
        .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        .unwrap();
    assert!(!is_held);

    let pid = mcp.child.id();
    let lock = world.lock_ledger();
    let submitting = std::thread::spawn(move || {
        mcp.call("result_submit_candidate", result("t1", &[]), json!({}))
    });
    await_blocked_on_a_lock(pid);
    assert_eq!(world.task("t1")["state"], "leased");
    drop(lock);
    assert_eq!(submitting.join().unwrap()["state"], "candidate");
}

#[test]
fn a_lease_keeps_its_time_when_the_clock_jumps() {
    let world = World::new();
    world.mission(&[("long", json!({})), ("short", json!({}))]);
    world.agent("worker").ok("task_claim", id("t1"));
    let call_at = |shift: &str, tool: &str, arguments: Value| {
        let mut command = world.command("faketime");
        command.env("DONT_FAKE_MONOTONIC", "1").args([
            "-f",
            shift,
            "hcx",
            "call",
            tool,
            &arguments.to_string(),
            "--as",
            "worker",
        ]);
        Ran::of(&mut command, b"").json()
    };
    assert_eq!(call_at("+3d", "task_get", id("t1"))["state"], "leased");
    call_at(
        "+3d",
        "task_claim",
        json!({ "task_id": "t2", "lease_seconds": 1 }),
    );
    assert!(
        world.events().last().unwrap()["at"].as_str() > Some(&jiff::Timestamp::now().to_string()),
        "the clock did not move"
    );

    // Set back again, the clock does not make a lease last for days either.
    world
        .agent("worker")
        .ok("remember_memory", json!({ "text": "Any write" }));
    eventually("the short lease ends", || {
        world.task("t2")["state"] == "ready"
    });
    assert_eq!(world.task("t1")["state"], "leased");
}

#[test]
fn a_running_server_outlives_an_upgrade_or_says_to_restart() {
    let mut world = World::with("checks.ok.run = ['true']");
    world.write(
        world.home.join("config.toml"),
        "sandbox.exempt = [['true']]",
    );
    let (built, installed) = (world.program.clone(), world.user.join("hcx"));
    // Another process copies it, since a handle open for writing here could leak into a parallel test's child.
    let install = |world: &World| {
        Ran::of(
            world
                .command("cp")
                .arg("--remove-destination")
                .args([&built, &installed]),
            b"",
        )
        .ok()
    };
    install(&world);
    world.program = installed.clone();
    world.mission(&[("a", json!({}))]);
    world.agent("worker").produce("t1", &[]);

    let mut mcp = Mcp::connect(&world, &["--as", "sol"]);
    install(&world);
    assert_eq!(
        mcp.call("result_verify", approval("t1"), json!({}))["committed"],
        true
    );
    world
        .ledger()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    assert_has!(
        mcp.call("task_get", id("t1"), json!({})),
        "newer hcx",
        "restart your agent"
    );
}

#[test]
fn endless_input_is_refused_under_a_cap_on_memory() {
    let world = World::new();
    let capped = |line: &str| {
        Ran::of(
            world
                .command("sh")
                .args(["-c", &format!("ulimit -d 400000; {line}")]),
            b"",
        )
    };
    for line in [
        "hcx hook",
        "hcx call artifact_put -",
        "hcx bus send --from a --to a --type message --text-file -",
    ] {
        assert_has!(capped(&format!("yes | {line}")).failed(), "is over");
    }
    let head = r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":""#;
    let ping = r#"{"jsonrpc":"2.0","id":8,"method":"ping"}"#;
    let said = capped(&format!(
        "(printf %s '{head}'; head -c 900000000 /dev/zero; echo; echo '{ping}'; sleep 1) | hcx mcp"
    ))
    .ok();
    assert_has!(said, r#""id":7,"error""#, "too_large", r#""id":8,"result""#);
    std::fs::create_dir(world.project.join(".codex")).unwrap();
    std::os::unix::fs::symlink("/dev/zero", world.project.join(".codex/hcx.toml")).unwrap();
    assert_has!(capped("hcx status").failed(), "hcx.toml is over");
}
