//! Reading a mission's changes, here and on a team's server, and keeping them.

use super::*;
use crate::team::team;

#[test]
fn a_diff_is_a_patch_that_git_applies() {
    let world = project("");
    two_tasks(&world);
    world.refused(&["diff", "t1"], "not_found");
    claim(&world, "t1");
    world.sh(
        "echo more >> a/one; chmod +x a/two; echo new > 'a/é new'; printf 'caf\\351\\n' > a/latin",
    );
    assert_has!(
        world.hcx(&["diff", "t1", "--stat"]).ok(),
        "a/one",
        "+1 -0",
        "a/é new"
    );
    world.sh("hcx diff m1 > ../patch; git apply -R ../patch");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_has!(world.hcx(&["diff", "t1", "--stat"]).ok(), "No changes");
}

#[test]
fn a_report_has_what_a_pull_request_needs_and_keeps_text_as_text() {
    let world = project(CHECK);
    let sol = two_tasks(&world);
    work(&world, "t1", "echo broken > a/one");
    sol.ok("result_verify", rejection("t1", "It is broken"));
    claim(&world, "t1");
    world.sh("echo fine > a/one; echo x > 'a/b|c'");
    let result = json!({ "task_id": "t1", "summary": "<b>Done</b> | all\n# of it\u{1b}[2J", "unresolved": ["Slow on ARM"] });
    world
        .agent("worker-t1")
        .ok("result_submit_candidate", result);
    sol.ok("result_verify", approval("t1"));
    let report = world.hcx(&["report", "m1"]).ok();
    let headings: Vec<_> = report
        .lines()
        .filter_map(|line| line.strip_prefix('#'))
        .collect();
    assert_eq!(
        headings,
        [
            "# Objective",
            "# Tasks",
            "# Files",
            "# Checks",
            "# Reviews",
            "# Open points",
            "# Cost"
        ]
    );
    assert_has!(
        report,
        r"| t1 a | committed | \<b\>Done\</b\> \| all \# of it",
        "| `a/one` | changed | +1 -1 | t1 |",
        r"| a/b\|c | added |",
        "| t1 a | test | passed",
        "attempt 1 rejected by sol: It is broken",
        "approved by sol",
        "t1 a: Slow on ARM",
        "t2 b is ready"
    );
    assert!(!report.contains('\u{1b}'));
}

#[test]
fn a_diff_outlives_its_snapshots_and_is_backed_up() {
    let world = project("");
    let sol = world.mission(&[("a", writes(&["a"]))]);
    work(&world, "t1", "echo more >> a/one");
    sol.ok("result_verify", approval("t1"));
    let collect = || {
        let mut command = world.command("faketime");
        command
            .args(["-f", "+40d", "hcx", "gc", "--json"])
            .env("NO_FAKE_STAT", "1");
        Ran::of(&mut command, b"").json()["snapshots"].take()
    };
    assert_eq!(collect(), 0);
    sol.ok("mission_close", completed());
    assert_eq!(collect(), 1);
    assert_has!(
        world.refused(&["revert", "t1"], "not_found"),
        "git apply -R"
    );

    world.hcx(&["backup", "../backup"]).ok();
    std::fs::remove_dir_all(&world.home).unwrap();
    world.hcx(&["restore", "../backup"]).ok();
    for id in ["t1", "m1"] {
        assert_has!(world.hcx(&["diff", id]).ok(), "+more");
    }
}

#[test]
fn in_a_team_changes_are_judged_on_the_server_and_read_from_anywhere() {
    let (home, _server, first, second) = team("");
    first.write("notes", "old\n");
    let sol = two_tasks(&first);
    work(&first, "t1", "mkdir a; echo new > a/one; echo x >> notes");
    assert_has!(
        sol.refused("result_verify", approval("t1"), "outside_writes"),
        "notes"
    );
    assert_has!(second.hcx(&["diff", "t1"]).ok(), "+new", "+x");
    assert_has!(
        second.agent("reader").ok("task_diff", id("t1"))["text"],
        "+new"
    );
    first.refused(&["revert", "t1"], "forbidden");
    assert!(!home.home.join("snapshots").exists() && !second.home.join("snapshots").exists());
}

#[test]
fn git_can_take_out_a_diff_that_has_a_binary_file() {
    let world = project("");
    world.write("a/image", b"\0old");
    world.commit();
    two_tasks(&world);
    work(
        &world,
        "t1",
        "printf '\\0new' | tee a/image a/icon; echo x >> a/one",
    );
    assert_has!(world.hcx(&["diff", "t1", "--stat"]).ok(), "binary or large");
    assert_eq!(
        world.sh("hcx diff t1 | git apply -R; git status --porcelain a"),
        ""
    );
}
