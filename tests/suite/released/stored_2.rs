//! What the second release stored and built: ledger format 2 on both stores, and components of `hcx:policy@1.1.0`. Its fixtures
//! are never made again.

use sha2::Digest;

use crate::support::*;
use crate::{assert_denied, assert_has, on_both_stores};

on_both_stores!(
    the_second_releases_ledger_opens_whole_and_carries_on,
    a_session_that_it_was_metering_is_not_charged_again
);

const HEADS: [&str; 2] = [
    "aff443ffcf597408f0c0d1811e12683c9063edf770505ae102c248089585070e",
    "89a0c2c3ff234eaae7a014efac8d222c3ca645157fed4864a0afb1f6ac65ca23",
];

fn with_released_ledger(store: Store) -> World {
    let mut world = store.home();
    world.set("HCX_SCOPE", "demo");
    match &world.database {
        Some(database) => {
            let mut psql = database.psql();
            psql.args([
                "--set",
                "ON_ERROR_STOP=1",
                "--command",
                "SET ROLE hcx",
                "--file",
            ])
            .arg(fixture("release-2/postgres.sql"));
            Ran::of(&mut psql, b"").ok();
        }
        None => {
            _ = world
                .hcx(&["restore", fixture("release-2/backup").to_str().unwrap()])
                .ok()
        }
    }
    world
}

/// A later release may add fields.
fn keeps(released: &Value, now: &Value) -> bool {
    match (released, now) {
        (Value::Object(fields), _) => fields.iter().all(|(name, field)| keeps(field, &now[name])),
        (Value::Array(items), Value::Array(items_now)) => {
            items.len() == items_now.len() && items.iter().zip(items_now).all(|(a, b)| keeps(a, b))
        }
        _ => released == now,
    }
}

fn the_second_releases_ledger_opens_whole_and_carries_on(store: Store) {
    let world = with_released_ledger(store);
    let records =
        |text: String| Vec::from_iter(text.lines().map(|it| it.parse::<Value>().unwrap()));
    let exported = records(world.hcx(&["export", "--all"]).ok());
    for released in records(std::fs::read_to_string(fixture("release-2/export.jsonl")).unwrap()) {
        assert!(
            exported.iter().any(|now| keeps(&released, now)),
            "{released}"
        );
    }
    // An export leaves these out.
    for table in [
        "limit_records",
        "notified",
        "subtrees",
        "memory_vectors",
        "task_vectors",
    ] {
        assert_ne!(world.rows(table), 0, "{table}");
    }

    assert_has!(
        world.hcx(&["status", "m1"]).ok(),
        "33.2K/400K tokens",
        "Pages or a cursor?"
    );
    assert_has!(
        world.hcx(&["diff", "t1"]).ok(),
        "+    return '-'.join(title.lower().split())"
    );
    assert_has!(world.hcx(&["memory", "search", "timestamps"]).ok(), "UTC");
    assert_has!(
        world.hcx(&["handoff", "show"]).ok(),
        "The slugs are committed"
    );

    world.hcx(&["answer", "t2", "A cursor"]).ok();
    assert_eq!(world.task("t2")["questions"][0]["answer"], "A cursor");
    for head in HEADS {
        world.hcx(&["audit", "verify", "--head", head]).ok();
    }
}

fn a_session_that_it_was_metering_is_not_charged_again(store: Store) {
    let world = with_released_ledger(store);
    // The ledger as the release left it, had this thread been in no mission.
    if world.database.is_none() {
        std::fs::copy(
            fixture("release-2/backup/ledger.sqlite"),
            world.home.join("ledger.sqlite"),
        )
        .unwrap();
        ["wal", "shm"].iter().for_each(|it| {
            _ = std::fs::remove_file(world.home.join(format!("ledger.sqlite-{it}")))
        });
    }
    world.tamper("DELETE FROM agents WHERE id = 'codex:t3_docs'");
    let exported = world.hcx(&["export", "--all"]).ok();
    let agent = exported
        .lines()
        .find(|line| line.contains(r#""type":"agent""#) && line.contains("t3_docs.jsonl"));
    assert_has!(
        agent.unwrap(),
        r#""offset":237"#,
        r#""path":"/root/t3_docs""#
    );
    assert_eq!(
        (
            world.rows("agents WHERE session = 'root'"),
            world.rows("limit_records WHERE kind = 'thread'")
        ),
        (4, 0)
    );
}

/// Settings in which the released component takes the place of the built-in one.
fn in_place_of_built_in(name: &str, settings: &str) -> String {
    let path = fixture(&format!("release-2/{name}.wasm"));
    let sha256 = hex::encode(sha2::Sha256::digest(std::fs::read(&path).unwrap()));
    let off = if name == "rules" {
        String::new()
    } else {
        format!("policies.{name}.mode = 'off'\n")
    };
    format!(
        "{off}policies.old-{name} = {{ path = '{}', sha256 = '{sha256}', settings = {{ {settings} }} }}\n",
        path.display()
    )
}

#[test]
fn the_second_releases_components_decide_with_its_new_facts_and_gate() {
    let rules = "rules = [{ commands = ['git push'] }, { paths = ['a/secret'], verdict = 'ask' }]";
    let mut settings = in_place_of_built_in("rules", rules);
    for name in [
        "spawn", "effort", "budget", "reviewer", "writes", "progress",
    ] {
        settings += &in_place_of_built_in(name, "");
    }
    let world = World::with(&settings);
    world.write("b/theirs", "");
    world.commit();
    let root = Thread::director(&world, json!({}), &[("a", json!({ "writes": ["a"] }))]);
    let worker = root.spawn("t1");

    let push = json!({ "command": "cd a && git push" });
    assert_denied!(worker.tool("Bash", push), "git push");
    let patch = json!({ "command": "*** Begin Patch\n*** Add File: a/secret\n+x\n*** End Patch" });
    assert_denied!(worker.tool("apply_patch", patch), "user's approval");

    world.write("b/theirs", "edited through the shell");
    worker.ok("result_submit_candidate", result("t1", &[]));
    let error = &root.call("result_verify", approval("t1"))["error"];
    assert_eq!(
        (&error["policy"], &error["rule"]),
        (&json!("old-writes"), &json!("outside_writes"))
    );
}
