//! What the second release stored: ledger format 2 on both stores. Its fixtures are never made again.

use super::{assert_keeps_its_export, with_released_ledger};
use crate::support::*;
use crate::{assert_has, on_both_stores};

on_both_stores!(
    the_second_releases_ledger_opens_whole_and_carries_on,
    a_session_that_it_was_metering_is_not_charged_again
);

const HEADS: [&str; 2] = [
    "aff443ffcf597408f0c0d1811e12683c9063edf770505ae102c248089585070e",
    "89a0c2c3ff234eaae7a014efac8d222c3ca645157fed4864a0afb1f6ac65ca23",
];

fn the_second_releases_ledger_opens_whole_and_carries_on(store: Store) {
    let world = with_released_ledger(store, 2);
    assert_keeps_its_export(&world, 2);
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
    let world = with_released_ledger(store, 2);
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
