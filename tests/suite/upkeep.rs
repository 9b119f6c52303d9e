//! Backing up, restoring, exporting and clearing up.

use crate::assert_has;
use crate::support::*;

fn populated() -> World {
    let mut world = World::new();
    world.set("HCX_SCOPE", "app");
    world.mission(&[("a", json!({})), ("b", json!({}))]);
    world.write("made.txt", "made");
    world.agent("worker").produce("t1", &["made.txt"]);
    world.agent("sol").ok(
        "remember_memory",
        json!({ "text": HOSTILE, "request_id": "r" }),
    );
    world
}

fn file_of(home: &std::path::Path, sha256: &Value) -> std::path::PathBuf {
    let name = sha256.as_str().unwrap();
    home.join("artifacts").join(&name[..2]).join(name)
}

#[test]
fn a_backup_made_under_load_restores_whole_elsewhere() {
    let (world, mut other) = (populated(), World::new());
    let folder = world.user.join("backups/first").display().to_string();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..20).for_each(|n| {
                _ = world
                    .agent("busy")
                    .ok("artifact_put", json!({ "text": n.to_string() }))
            })
        });
        eventually("the writer is under way", || world.rows("artifacts") > 3);
        assert_eq!(world.json(&["backup", &folder])["warnings"], json!([]));
    });
    assert_has!(world.refused(&["backup", &folder], "conflict"), "exists");

    other.set("HCX_SCOPE", "app");
    assert_eq!(
        other.json(&["restore", &folder])["artifacts"],
        other.rows("artifacts")
    );
    assert_eq!(other.task("t1"), world.task("t1"));
    assert_eq!(
        other
            .hcx(&[
                "artifact",
                "get",
                other.task("t1")["candidate"]["files"][0]["sha256"]
                    .as_str()
                    .unwrap()
            ])
            .ok(),
        "made"
    );
    assert_eq!(
        other.json(&["memory", "search", "第二行"])["results"][0]["text"],
        HOSTILE
    );
    other.finish("t2", "worker");
}

#[test]
fn a_restore_keeps_what_it_replaces_and_a_noted_head_shows_the_loss() {
    let mut world = populated();
    world.hcx(&["backup", "copy"]).ok();
    let head = |world: &World| {
        world.json(&["audit", "verify"])["chains"][0]["head"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let early = head(&world);
    world.finish("t2", "worker");
    let (late, mut running) = (head(&world), Mcp::connect(&world, &[]));
    world
        .hcx(&["audit", "verify", "--head", &early, "--head", &late])
        .ok();

    assert_has!(world.refused(&["restore", "copy"], "conflict"), "--force");
    world.write(
        "bad/ledger.sqlite",
        "not a ledger at all, but long enough to be read as one",
    );
    assert_has!(
        world.refused(&["restore", "bad", "--force"], "storage_error"),
        "backup cannot be used"
    );
    let kept = world.json(&["restore", "copy", "--force"])["kept"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        running.call("task_get", id("t2"), json!({}))["state"],
        "ready"
    );
    assert_has!(
        world.refused(&["audit", "verify", "--head", &late], "storage_error"),
        "cut off"
    );

    ["", "-wal"].iter().for_each(|suffix| {
        world.write(
            world.home.join(format!("ledger.sqlite{suffix}")),
            "damaged".repeat(999),
        )
    });
    let damaged = world.json(&["restore", "copy", "--force"])["kept"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        (head(&world), &world.read(damaged)[..7]),
        (early, "damaged")
    );
    assert_has!(world.json(&["memory", "forget", "k1"])["warnings"], kept);
    world.set("HCX_DB", kept);
    assert_eq!(head(&world), late);
}

#[test]
fn a_damaged_artifact_is_named_and_a_restore_repairs_it() {
    let world = populated();
    world.hcx(&["backup", "copy"]).ok();
    let sha256 = world.task("t1")["candidate"]["files"][0]["sha256"].clone();
    world.write(file_of(&world.home, &sha256), "mode");
    assert_has!(
        world
            .operator()
            .refused("artifact_get", json!({ "sha256": sha256 }), "storage_error"),
        "no longer matches"
    );
    assert_has!(
        world.hcx(&["backup", "second"]).failed(),
        "no longer matches",
        "Copied"
    );
    world.hcx(&["restore", "copy", "--force"]).ok();
    assert_eq!(
        world
            .operator()
            .ok("artifact_get", json!({ "sha256": sha256 }))["text"],
        "made"
    );
}

#[test]
fn an_export_has_one_record_to_a_line() {
    let mut world = populated();
    world.bus("register --agent cli-a", &[]);
    let records = |world: &World, line: &[&str]| -> Vec<Value> {
        world
            .hcx(line)
            .ok()
            .lines()
            .map(|it| it.parse().unwrap())
            .collect()
    };
    let own = records(&world, &["export"]);
    let of = |kind: &str| {
        own.iter()
            .filter(|it| it["type"] == kind)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ["mission", "task", "artifact", "event", "member"].map(|kind| of(kind).len()),
        [1, 2, 1, world.events().len(), 0]
    );
    assert_eq!(
        (
            &of("memory")[0]["text"],
            &of("task")[1]["id"],
            &of("task")[1]["scope"]
        ),
        (&json!(HOSTILE), &json!("t2"), &json!("app"))
    );
    world.set("HCX_SCOPE", "other");
    assert_eq!(records(&world, &["export"]), [] as [Value; 0]);
    assert_has!(
        json!(records(&world, &["export", "--all"])),
        r#""type":"member""#,
        r#""scope":"app""#
    );
}

#[test]
fn gc_takes_only_what_is_old_and_unreferenced() {
    let world = populated();
    let put = |text: &str| {
        world
            .agent("sol")
            .ok("artifact_put", json!({ "text": text }))["sha256"]
            .clone()
    };
    let (stray, cited, renewed) = (put("stray"), put("cited"), put("renewed"));
    world.agent("sol").ok(
        "remember_memory",
        json!({ "text": format!("The dump is in {cited}.") }),
    );
    for (file, content) in [
        ("workers/a.log", "x"),
        ("checks/run/report", "x"),
        ("sessions/gone.mission", "other"),
        ("sessions/live.mission", "app"),
    ] {
        world.write(world.home.join(file), content);
    }
    assert_has!(
        world.hcx(&["gc"]).ok(),
        "Removed 0 artifacts, 0 logs, 0 sets of snapshots, 0 markers, 0 receipts"
    );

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
    world
        .ledger()
        .execute_batch("UPDATE receipts SET at = 0")
        .unwrap();
    assert_eq!(put("renewed"), renewed);
    let (events, planned) = (world.events(), world.json(&["gc", "--dry-run"]));
    assert_eq!(
        planned,
        json!({ "artifacts": 1, "logs": 2, "snapshots": 0, "markers": 1, "receipts": 1, "prompts": 0, "decisions": 0, "messages": 0, "bytes": 12 })
    );
    assert!(file_of(&world.home, &stray).exists() && world.rows("artifacts") == 4);
    assert_eq!(world.json(&["gc"]), planned);

    world
        .operator()
        .refused("artifact_get", json!({ "sha256": stray }), "not_found");
    assert!(
        !file_of(&world.home, &stray).exists() && world.home.join("sessions/live.mission").exists()
    );
    assert_has!(
        world.json(&["backup", "copy"]),
        r#""artifacts":3,"#,
        r#""warnings":[]"#
    );
    assert_eq!(world.events(), events);
}

#[test]
fn no_piece_of_a_damaged_artifact_is_given_out() {
    let world = World::new();
    let mut mcp = Mcp::connect(&world, &[]);
    let sha256 = mcp.call(
        "artifact_put",
        json!({ "text": "first half, second half" }),
        json!({}),
    )["sha256"]
        .take();
    std::thread::sleep(std::time::Duration::from_millis(200));
    let later_piece = json!({ "sha256": sha256, "offset": 12 });
    assert_eq!(
        mcp.call("artifact_get", later_piece.clone(), json!({}))["text"],
        "second half"
    );
    world.write(file_of(&world.home, &sha256), "first half, second HALF");
    assert_eq!(
        mcp.call("artifact_get", later_piece.clone(), json!({}))["error"]["code"],
        "storage_error"
    );
    world
        .operator()
        .refused("artifact_get", later_piece, "storage_error");
}
