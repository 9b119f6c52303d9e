//! Moving a ledger between the stores, and looking after one in a database.

use crate::assert_has;
use crate::support::*;

fn export(world: &World) -> String {
    world.hcx(&["export", "--all"]).ok()
}

fn with_released_ledger() -> World {
    let mut world = World::new();
    world.set("HCX_SCOPE", "demo");
    world
        .hcx(&["restore", fixture("release-1/backup").to_str().unwrap()])
        .ok();
    world
}

fn artifacts(world: &World) -> Vec<String> {
    let records = export(world);
    let records = records.lines().map(|line| line.parse::<Value>().unwrap());
    let own = records.filter(|it| it["type"] == "artifact" && it["scope"] == "demo");
    own.map(|it| {
        world
            .hcx(&["artifact", "get", it["sha256"].as_str().unwrap()])
            .ok()
    })
    .collect()
}

#[test]
fn the_released_ledger_goes_to_postgres_and_back_unchanged() {
    let original = with_released_ledger();
    let mut moved = Store::Postgres.home();
    let mut back = World::new();
    let url = moved.env["HCX_DATABASE_URL"].clone();
    for world in [&mut moved, &mut back] {
        world.set("HCX_SCOPE", "demo");
    }
    let ran = original.hcx(&["migrate", "--to", &url]);
    assert_has!(ran.stderr, "events (79)", "artifact contents (5)");
    assert_has!(
        ran.ok(),
        "Copied 79 events and 5 artifacts",
        "verified 3 chains"
    );
    assert_has!(
        back.hcx(&["migrate", "--from", &url]).ok(),
        "Copied 79 events and 5 artifacts"
    );

    // Any other command would first end the leases that have run out since the fixture was made.
    let records = export(&original);
    assert!(export(&moved) == records && export(&back) == records);

    assert_eq!(artifacts(&original).len(), 5);
    let memory = original.json(&["memory", "list"])["memories"][0]["text"].take();
    let views = [
        &["policy", "log"][..],
        &["memory", "search", memory.as_str().unwrap()],
    ];
    for copy in [&moved, &back] {
        assert_eq!(artifacts(copy), artifacts(&original));
        for view in views {
            assert_eq!(copy.json(view), original.json(view), "{view:?}");
        }
        assert_has!(
            copy.hcx(&["status", "m2"]).ok(),
            "t6 tokenise",
            "84K/400K tokens"
        );
        copy.hcx(&["audit", "verify"]).ok();
    }

    assert_has!(
        original.refused(&["migrate", "--to", &url], "conflict"),
        "--force"
    );
    assert_has!(
        back.refused(&["migrate", "--from", &url], "conflict"),
        "--force"
    );
}

#[test]
fn a_moved_ledger_carries_on_with_its_tokens_and_reuses_no_id() {
    let (home, server, mut client, _) = Store::Sqlite.team("memory.flush_on_capture = false");
    client.mission(&[("a", json!({}))]);
    Thread::root(&client, "root").prompt("Always run migrations with sqlx");
    client.hcx(&["memory", "flush"]).ok();
    // The flush's cursor now points past every prompt that is left.
    home.tamper("DELETE FROM sources");
    drop(server);

    let cluster = Cluster::start();
    let url = cluster.url();
    for (direction, serve, fact) in [
        (
            "--to",
            &["serve", "--database", &url][..],
            "Never push tags",
        ),
        ("--from", &["serve"], "Never commit on Fridays"),
    ] {
        home.hcx(&["migrate", direction, &url, "--force"]).ok();
        let server = Served::start(&home, serve);
        client.set("HCX_URL", &server.url);
        Thread::root(&client, "root").prompt(fact);
        assert_eq!(
            client.json(&["memory", "flush"])["candidates"]
                .as_array()
                .unwrap()
                .len(),
            1,
            "{direction}"
        );
        client.agent("sol").ok(
            "task_allocate",
            json!({ "tasks": [spec(&direction[2..], "terra", json!({}))] }),
        );
        client.hcx(&["audit", "verify"]).ok();
        cluster.sql("DELETE FROM sources");
    }
    assert_eq!((home.rows("tasks"), home.rows("memories")), (3, 3));
}

#[test]
fn a_broken_chain_is_not_moved_and_a_damaged_artifact_is_named() {
    let world = with_released_ledger();
    let cluster = Cluster::start();
    world.sh("for file in ../.local/share/hcx/artifacts/*/*; do echo damaged > $file; break; done");
    assert_has!(
        world.hcx(&["migrate", "--to", &cluster.url()]).failed(),
        "4 artifacts",
        "no longer matches"
    );

    let other = Cluster::start();
    world.tamper("UPDATE events SET actor = 'someone' WHERE seq = 2");
    assert_has!(
        world.refused(&["migrate", "--to", &other.url()], "storage_error"),
        "event 2"
    );
    assert_eq!(other.sql("SELECT count(*) FROM events"), "0");
    cluster.sql("UPDATE events SET actor = 'someone' WHERE seq = 2");
    assert_has!(
        World::new().refused(&["migrate", "--from", &cluster.url()], "storage_error"),
        "event 2"
    );
}

#[test]
fn a_backup_of_a_database_restores_into_either_store_under_a_running_server() {
    let (home, _server, client, _) = Store::Postgres.team("");
    client.mission(&[("a", json!({}))]);
    client.write("made.txt", "made");
    client.agent("worker").produce("t1", &["made.txt"]);
    home.hcx(&["backup", "first"]).ok();
    let before = export(&home);
    let backup = home.project.join("first");
    let local = World::new();
    local.hcx(&["restore", backup.to_str().unwrap()]).ok();
    assert_eq!(export(&local), before);

    client.agent("sol").ok("task_cancel", because("t1"));
    let after = export(&home);
    assert_has!(home.refused(&["restore", "first"], "conflict"), "--force");
    let kept = home.json(&["restore", "first", "--force"])["kept"].take();
    assert_eq!(export(&home), before);
    assert_eq!(
        client.agent("sol").ok("result_verify", approval("t1"))["committed"],
        true
    );
    local
        .hcx(&["restore", kept.as_str().unwrap(), "--force"])
        .ok();
    assert_eq!(export(&local), after);
}

#[test]
fn gc_removes_the_old_artifacts_that_nothing_names_and_storing_one_again_repairs_it() {
    let (home, _server, client, _) = Store::Postgres.team("");
    client.mission(&[("a", json!({}))]);
    client.write("made.txt", "named by a result");
    client.agent("worker").produce("t1", &["made.txt"]);
    let put = |arguments| {
        client.agent("sol").ok("artifact_put", arguments)["sha256"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let stray = put(json!({ "text": "stray" }));
    home.tamper("UPDATE artifact_contents SET stored_at = 0; UPDATE receipts SET at = 0");
    let young = put(json!({ "text": "young" }));

    let planned = home.json(&["gc", "--dry-run"]);
    assert_eq!(
        (&planned["artifacts"], &planned["bytes"]),
        (&json!(1), &json!(5))
    );
    assert_eq!(home.json(&["gc"]), planned);
    assert_eq!(home.rows("receipts"), 1);
    client.refused(&["artifact", "get", &stray], "not_found");
    assert_eq!(client.hcx(&["artifact", "get", &young]).ok(), "young");

    let named = client.task("t1")["candidate"]["files"][0]["sha256"].take();
    let get = ["artifact", "get", named.as_str().unwrap()];
    assert_eq!(client.hcx(&get).ok(), "named by a result");
    home.tamper("UPDATE artifact_contents SET bytes = 'damaged'");
    assert_has!(client.refused(&get, "storage_error"), "no longer matches");
    put(json!({ "path": "made.txt" }));
    assert_eq!(client.hcx(&get).ok(), "named by a result");
}

#[test]
fn forgetting_empties_every_table_and_says_what_it_cannot_reach() {
    let world = Store::Postgres.user("");
    Thread::root(&world, "root").prompt("Remember that the vault code word is zanzibar");
    world
        .hcx(&["memory", "add", "The vault code word is zanzibar"])
        .ok();
    let holds = || {
        let cluster = world.database.as_ref().unwrap();
        cluster
            .sql("SELECT schema_to_xml('hcx', true, false, '')")
            .contains("zanzibar")
    };
    assert!(holds());
    assert_has!(
        world.json(&["memory", "forget", "k1"])["warnings"],
        "write-ahead log",
        "backups"
    );
    assert!(!holds());
}

#[test]
fn text_that_postgres_cannot_hold_or_index_is_kept_as_it_is() {
    let mut world = Store::Postgres.user("");
    // It is random enough not to be compressed to fit an index.
    let long: String = (0..400u64)
        .map(|n| format!("{:010x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24))
        .collect();
    let odd = "a\0b\u{1}\u{2}c";
    world.set("HCX_SCOPE", &long);
    Thread::root(&world, "root").prompt(odd);
    let sol = world.agent("sol");
    let put = json!({ "text": odd, "media_type": odd, "request_id": odd });
    let stored = sol.ok("artifact_put", put.clone());
    assert_eq!(sol.ok("artifact_put", put), stored);
    let piece = sol.ok("artifact_get", json!({ "sha256": stored["sha256"] }));
    assert_eq!([&piece["text"], &piece["media_type"]], [odd; 2]);
    sol.ok("mission_create", json!({ "objective": odd }));
    assert_eq!(sol.ok("mission_get", json!({}))["objective"], odd);

    let (_, home) = &**world.server.as_ref().unwrap();
    assert_eq!(
        export(home)
            .matches(&format!(r#""text":{}"#, json!(odd)))
            .count(),
        2
    );
    home.hcx(&["audit", "verify"]).ok();
}
