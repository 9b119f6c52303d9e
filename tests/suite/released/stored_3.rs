//! What the third release stored: ledger format 3 on both stores, and a worktree's snapshots. Its fixtures are never made again.

use super::{assert_keeps_its_export, with_released_ledger};
use crate::support::rig::isolated;
use crate::support::*;
use crate::{assert_has, on_both_stores};

on_both_stores!(the_third_releases_ledger_opens_whole_and_carries_on);

const HEAD: &str = "8d63fbb92e32857b915e0fd0e796b3f10b1ed5848bd6a67c073d8e8a82ae2ef9";

fn the_third_releases_ledger_opens_whole_and_carries_on(store: Store) {
    let world = with_released_ledger(store, 3);
    assert_keeps_its_export(&world, 3);
    let session = &world.json(&["sessions"])["sessions"][0];
    assert_eq!(
        (&session["id"], &session["thread"]),
        (&json!("s2"), &json!("root"))
    );
    assert_has!(
        world.hcx(&["status", "m1"]).ok(),
        "committed",
        "Pages or a cursor?"
    );
    assert_has!(world.hcx(&["memory", "search", "timestamps"]).ok(), "UTC");
    assert_has!(world.hcx(&["handoff", "show"]).ok(), "The slugs are done");
    assert_has!(world.hcx(&["token", "list"]).ok(), "laptop");

    world.hcx(&["answer", "t2", "A cursor"]).ok();
    assert_eq!(world.task("t2")["questions"][0]["answer"], "A cursor");
    world.hcx(&["audit", "verify", "--head", HEAD]).ok();
}

#[test]
fn the_third_releases_snapshots_undo_its_turns_and_tasks() {
    isolated(|| {
        let mut world = World::new();
        let (archive, home) = (
            fixture("release-3/home-and-project.tar.gz"),
            world.home.display(),
        );
        world.sh(&format!(
            "mount -t tmpfs none /mnt; tar xzf {} -C /mnt; cp -r {home}/cache /mnt/home",
            archive.display()
        ));
        (world.home, world.project) = ("/mnt/home".into(), "/mnt/project".into());
        world.set("HCX_HOME", "/mnt/home");
        world.set("HCX_SCOPE", "demo");
        assert_eq!(world.changes("t1"), ["added slug.py"]);
        world.hcx(&["revert", "t1"]).ok();
        assert!(!world.project.join("slug.py").exists());
        world.hcx(&["revert", "s1"]).ok();
        assert_eq!(
            ["tracked", "untracked", ".env"].map(|it| world.read(it)),
            ["one\n", "not committed\n", "PORT=1\n"]
        );
    });
}
