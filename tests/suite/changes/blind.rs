//! Snapshots that fail. Nothing may pass as done, or as unchanged, because hcx could not look.

use super::*;

/// A project whose git fails for as long as the file `../down` exists.
fn with_failing_git(settings: &str) -> World {
    let mut world = project(settings);
    wrap_git(
        &mut world,
        "[ ! -e \"$(dirname \"$0\")/../down\" ] || exit 1",
    );
    world.write("../down", "");
    world
}

#[test]
fn a_first_snapshot_that_fails_is_tried_again_and_protected_files_are_still_seen() {
    for recovers_before_the_work in [true, false] {
        let world = with_failing_git(&format!("{CHECK}\nchecks.test.protects = ['test.sh']"));
        let sol = world.mission(&[("a", json!({}))]);
        if recovers_before_the_work {
            world.sh("rm ../down");
        }
        work(&world, "t1", "echo broken > a/one; echo true > test.sh");
        if !recovers_before_the_work {
            sol.refused("result_verify", approval("t1"), "storage_error");
            world.sh("rm ../down");
        }
        assert_has!(
            sol.refused("result_verify", approval("t1"), "protected"),
            "test.sh"
        );
    }
}

#[test]
fn the_closing_check_runs_without_any_snapshot() {
    let world = with_failing_git(CHECK);
    let sol = world.mission(&[("a", json!({}))]);
    world.finish("t1", "worker");
    world.write("a/one", "broken");
    sol.refused("mission_close", completed(), "check_failed");
    world.write("a/one", "mended");
    assert_eq!(
        sol.ok("mission_close", completed())["rechecked"],
        json!(["test"])
    );
}

#[test]
fn snapshots_that_are_lost_begin_again_and_what_changed_meanwhile_is_judged() {
    let world = project("");
    let sol = two_tasks(&world);
    claim(&world, "t1");
    std::fs::remove_dir_all(world.home.join("snapshots")).unwrap();
    world.sh("echo x >> notes");
    submit(&world, "t1");
    assert_has!(
        sol.refused("result_verify", approval("t1"), "outside_writes"),
        "notes"
    );
}

#[test]
fn a_diff_after_a_failed_snapshot_is_an_error_and_an_open_point() {
    let world = project("");
    two_tasks(&world);
    claim(&world, "t1");
    world.sh("mkdir a/made; cd a/made; seq 10100 | xargs touch");
    for id in ["m1", "t1"] {
        let said = world.refused(&["diff", id], "stale_evidence");
        assert!(
            said.contains("10000 new files") && !said.contains("No changes"),
            "{said}"
        );
    }
    assert_has!(world.hcx(&["report"]).ok(), "The latest snapshot failed");
    world.sh("echo made/ > a/.gitignore");
    assert_eq!(world.changes("m1"), ["added a/.gitignore"]);
}
