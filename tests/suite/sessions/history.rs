//! Where history is kept, where it is not, and for how long.

use crate::assert_has;
use crate::support::rig::isolated;
use crate::support::*;

fn stored_bytes(world: &World) -> u64 {
    world
        .sh(&format!(
            "du -sb {}/snapshots 2>/dev/null | cut -f1",
            world.home.display()
        ))
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn sessions_and_missions_share_one_copy_of_the_untracked_files() {
    let world = World::new();
    world.sh("head -c 4000000 /dev/urandom > data");
    ["one", "two"]
        .iter()
        .for_each(|id| _ = Thread::root(&world, id).turn(&format!("touch {id}")));
    for _ in 0..2 {
        world
            .mission(&[])
            .ok("mission_close", json!({ "outcome": "cancelled" }));
    }
    assert!((4_000_000..5_000_000).contains(&stored_bytes(&world)));
}

#[test]
fn only_the_user_can_switch_history_off() {
    let world = World::with("history.enabled = false");
    Thread::root(&world, "one").turn("touch a");
    assert_eq!(world.hcx(&["undo"]).code, Some(0));

    let world = World::new();
    world.configure("history.enabled = false");
    Thread::root(&world, "one").turn("touch a");
    assert!(!world.home.join("snapshots").exists());
    world.refused(&["undo"], "not_found");
    assert_eq!(world.json(&["sessions"])["sessions"][0]["turns"], 1);
}

#[test]
fn in_a_home_folder_the_person_is_told_once_and_the_session_goes_on() {
    let mut world = World::new();
    world.project = world.user.clone();
    let agent = Thread::root(&world, "one");
    let mut told = Vec::new();
    for _ in 0..2 {
        agent.begin_turn("go");
        let (passed, notices) = agent.try_shell(2);
        assert_eq!(passed, 2);
        told.extend(notices);
        agent.end_turn();
    }
    assert_eq!(told.len(), 1, "{told:?}");
    assert_has!(told[0], "This session cannot be undone.");
}

#[test]
fn paths_that_the_permission_profile_denies_are_not_copied() {
    let world = World::new();
    world.write("../.codex/config.toml", "default_permissions = 'mine'\n[permissions.mine.filesystem.':workspace_roots']\n'.' = 'write'\n'**/*.key' = 'deny'\nprivate = 'deny'");
    world.sh(
        "mkdir private sub; head -c 1000000 /dev/urandom | tee private/a sub/b.key > /dev/null",
    );
    Thread::root(&world, "one").turn("echo x >> private/a; echo x >> sub/b.key; touch seen");
    assert_eq!(world.changes("s1"), ["added seen"]);
    assert!(stored_bytes(&world) < 500_000);
}

#[test]
fn with_only_the_defaults_a_fault_denies_no_call() {
    for damage in [
        "echo damaged > ledger.sqlite; rm -f ledger.sqlite-*",
        "rm -r snapshots; touch snapshots",
        "rm -r sessions; touch sessions",
        "rm -r cache; touch cache",
    ] {
        let world = World::new();
        let agent = Thread::root(&world, "one");
        agent.turn("touch a");
        world.sh(&format!("cd {}; {damage}", world.home.display()));
        agent.begin_turn("go");
        assert_eq!(agent.try_shell(3).0, 3, "{damage}");
        assert_eq!(agent.end_turn()["decision"], Value::Null, "{damage}");
    }
}

#[test]
fn pruning_takes_old_snapshots_and_scratch_files_but_no_record_or_open_mission() {
    let world = World::new();
    Thread::root(&world, "old").turn("head -c 2000000 /dev/urandom > data");
    Thread::root(&world, "older").turn("rm data");
    world.mission(&[("a", json!({}))]);
    world.agent("worker").ok("task_claim", id("t1"));
    world.write("of-the-task", "x");
    let home = world.home.display();
    world.sh(&format!(
        "touch -d '30 days ago' {home}/sessions/* {home}/pruned"
    ));

    Thread::root(&world, "new").begin_turn("go");
    eventually("the old sessions' files are gone", || {
        !world.home.join("sessions/old.json").exists()
    });
    assert!(stored_bytes(&world) > 2_000_000);

    // A turn's key is the time at which it began.
    world.sh(&format!(r#"cd {home}; touch -d '2 days ago' pruned; sed -i 's/"key":[0-9]*/"key":1/' snapshots/*/turns/*/*; for turn in snapshots/*/turns/*/*; do mv $turn ${{turn%/*}}/1.json; done"#));
    Thread::root(&world, "newer").begin_turn("go");
    eventually("the old turns' bytes are gone", || {
        stored_bytes(&world) < 500_000
    });
    assert_eq!(
        world.json(&["sessions"])["sessions"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert_has!(world.refused(&["diff", "s1"], "not_found"), "pruned");
    assert_eq!(world.changes("t1"), ["added of-the-task"]);
}

/// The fixture is a home and a project under `/mnt`, as the second release left them with t1 committed and t2 at work.
#[test]
fn the_released_snapshots_of_a_mission_carry_over() {
    isolated(|| {
        let mut world = World::new();
        world.sh(&format!(
            "mount -t tmpfs none /mnt; tar xzf {} -C /mnt; cp -r {}/cache /mnt/home",
            fixture("release-2-snapshots.tar.gz").display(),
            world.home.display()
        ));
        (world.home, world.project) = ("/mnt/home".into(), "/mnt/project".into());
        world.set("HCX_HOME", "/mnt/home");
        // Its lease has run out since.
        world.agent("w2").produce("t2", &[]);
        assert_eq!(world.changes("t2"), ["added second?"]);
        world.hcx(&["revert", "t1"]).ok();
        assert_eq!(
            ["tracked", "untracked"].map(|it| world.read(it)),
            ["one\ntwo\nthree\n", "not committed\n"]
        );
        Thread::root(&world, "one").turn("rm untracked");
        world.hcx(&["undo"]).ok();
        assert_eq!(world.read("untracked"), "not committed\n");
    });
}
