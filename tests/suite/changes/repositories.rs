//! Snapshots in the repositories that people really have.

use super::*;

/// What the worker does in each case. It must come out as exactly these changes, and revert to the same bytes.
const WORK: &str = "echo more >> a/one; rm a/two; echo new > a/new";
const CHANGES: [&str; 3] = ["added a/new", "changed a/one", "deleted a/two"];

#[test]
fn changes_are_seen_and_reverted_whatever_state_git_is_in() {
    let submodule =
        "mv a ../lib; git commit -qam gone; (cd ../lib; git init -q; git add .; git commit -qm lib)
        git -c protocol.file.allow=always submodule -q add ../lib a; git commit -qm module";
    let conflict =
        "git switch -qc other; echo theirs > a/one; git commit -qam theirs; git switch -q main
        echo ours > a/one; git commit -qam ours; git merge -q other || true";
    let prune = "git add -A; git commit -q --amend -m all; git reflog expire --expire=now --all; git gc -q --prune=now";
    for (before, afterwards) in [
        ("true", "true"),
        (
            "echo staged >> a/one; git add a; echo dirty >> a/one; echo dirty >> notes; echo x > untracked",
            "true",
        ),
        ("rm -rf .git; git init -q", "true"),
        ("rm -rf .git; git init -q; git add .", "true"),
        ("rm -rf .git", "true"),
        (
            "rm -rf .git",
            "git init -q; git add .; git commit -qm first",
        ),
        (
            "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm first",
            "true",
        ),
        (submodule, "true"),
        (
            "git rm -qr --cached a; git commit -qm gone; cd a; git init -q; git add .; git commit -qm nested",
            "true",
        ),
        (conflict, "true"),
        ("git update-index --split-index", "true"),
        ("git update-index --skip-worktree a/one", "true"),
        (
            "echo 'a/* text eol=crlf' > .gitattributes; rm a/*; git checkout -q a",
            "true",
        ),
        (
            "git config core.autocrlf true; rm a/*; git checkout -q a",
            "true",
        ),
        ("git worktree add -q inside", "true"),
        ("true", prune),
    ] {
        let world = project("# This marks the project's root where git does not.");
        world.sh(before);
        let files = || {
            let mut files = contents(&world.project.join("a"));
            files.retain(|path, _| !path.starts_with(".git"));
            files
        };
        let original = files();
        let sol = two_tasks(&world);
        work(&world, "t1", WORK);
        world.sh(afterwards);
        sol.ok("result_verify", approval("t1"));
        assert_eq!(world.changes("t1"), CHANGES, "{before}, then {afterwards}");
        assert_eq!(world.changes("m1"), CHANGES, "{before}, then {afterwards}");
        assert_has!(world.hcx(&["diff", "t1"]).ok(), "+more\n", "-a/two");
        world.hcx(&["revert", "t1"]).ok();
        assert_eq!(files(), original, "{before}, then {afterwards}");
    }
}

#[test]
fn a_rebase_in_mid_mission_is_no_tasks_certain_change() {
    let world = project("");
    world.sh("git switch -qc upstream; echo theirs > a/two; echo theirs > notes; git commit -qam theirs; git switch -q main");
    let sol = two_tasks(&world);
    work(
        &world,
        "t1",
        "echo mine > a/one; git commit -qam mine; git rebase -q upstream; git gc -q --prune=now",
    );
    assert_has!(
        world.changes("t1").join(" "),
        "changed a/one",
        "changed a/two?",
        "changed notes?"
    );
    sol.ok(
        "result_verify",
        merged(approval("t1"), json!({ "accept": ["notes"] })),
    );
    world.hcx(&["revert", "t1"]).ok();
    assert_eq!([world.read("a/two"), world.read("notes")], ["theirs\n"; 2]);
}

#[test]
fn the_users_repository_is_never_written_and_none_of_its_programs_run() {
    let world = project("");
    let tell = format!("touch {}/ran", world.user.display());
    world.write("../tell", format!("#!/bin/sh\n{tell}\ncat\n"));
    world.sh(
        "chmod +x ../tell; echo '* filter=spy diff=spy' > .gitattributes; git add .; git commit -qm attributes
        for hook in post-index-change reference-transaction post-checkout; do cp ../tell .git/hooks/$hook; done
        for key in filter.spy.clean filter.spy.smudge diff.spy.textconv diff.external core.fsmonitor; do
            git config $key $HOME/tell; git config --global $key $HOME/tell
        done",
    );
    // The only thing that hcx keeps there is the project's scope, which its first write pins.
    world
        .operator()
        .ok("remember_memory", json!({ "text": "A fact" }));
    let state = || {
        (
            contents(&world.project.join(".git")),
            world.sh("find .git -type f -printf '%p %T@\n' | sort"),
        )
    };
    let before = state();

    let sol = two_tasks(&world);
    // The copy has bytes that git has already, whose file it would touch.
    work(&world, "t1", &format!("{WORK}; cp b/one a/copy"));
    sol.ok("result_verify", approval("t1"));
    sol.ok("task_cancel", because("t2"));
    for command in [
        &["diff", "m1"][..],
        &["revert", "t1"],
        &["revert", "t1", "--undo"],
        &["mission", "close"],
    ] {
        world.hcx(command).ok();
    }
    assert!(state() == before, "hcx changed .git");
    assert!(!world.user.join("ran").exists());
}

#[test]
fn what_git_ignores_is_left_out_unless_it_is_tracked() {
    let world = project("");
    world.sh("echo old > a/kept.log; git add -f a/kept.log; echo '*.local' >> .git/info/exclude; mkdir -p ../.config/git; echo '*.swp' > ../.config/git/ignore");
    two_tasks(&world);
    work(
        &world,
        "t1",
        "for name in new.log kept.log x.local x.swp; do echo new > a/$name; done; mkfifo a/pipe",
    );
    assert_eq!(world.changes("t1"), ["changed a/kept.log"]);
}

#[test]
fn a_large_file_is_known_by_its_digest_and_cannot_be_reverted() {
    let world = project("");
    world.write("a/large", vec![b'x'; 9 << 20]);
    two_tasks(&world);
    work(&world, "t1", "echo more >> a/large; echo more >> a/one");
    assert_eq!(world.changes("t1"), ["changed a/large", "changed a/one"]);
    assert_has!(
        world.hcx(&["diff", "t1"]).ok(),
        "# a/large was changed",
        "+more"
    );
    let kept: usize = contents(&world.home.join("snapshots"))
        .values()
        .map(|(_, bytes)| bytes.len())
        .sum();
    assert!(kept < 30_000, "{kept} bytes");

    assert_has!(world.refused(&["revert", "t1"], "not_found"), "a/large");
    assert_eq!(world.read("a/one"), "a/one\nmore\n");
}

#[test]
fn a_home_folder_or_too_large_a_tree_falls_back_to_files() {
    let mut home = World::new();
    home.set("HCX_HOME", home.home.clone().display());
    home.set("HOME", home.project.clone().display());
    let large = World::new();
    large.sh("truncate -s 250M 1 2 3 4 5");
    for (world, cause) in [(home, "home folder"), (large, "1 GiB")] {
        let sol = world.agent("sol");
        assert_has!(
            sol.ok("mission_create", json!({ "objective": "A mission" }))["warnings"],
            "by `files` alone",
            cause
        );
        sol.ok(
            "task_allocate",
            json!({ "tasks": [spec("a", "terra", json!({}))] }),
        );
        world.write("made", "x");
        world.agent("worker").produce("t1", &["made"]);
        sol.ok("result_verify", approval("t1"));
        assert_eq!(sol.ok("mission_close", completed())["snapshots"], false);
        assert_has!(
            world.hcx(&["report"]).ok(),
            "No snapshots were taken",
            "`made`"
        );
    }
}
