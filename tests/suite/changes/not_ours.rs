//! Files that a task did not create, and bytes that git does not have. A revert must lose none of them.

use super::*;
use crate::support::rig::isolated;

const SUBMODULE: &str = "mkdir ../lib; cd ../lib; git init -q; echo lib > lib.c; git add .; git commit -qm lib; cd ../project
    git -c protocol.file.allow=always submodule -q add ../lib a/lib; git commit -qm module";

#[test]
fn a_file_that_comes_into_view_is_neither_shown_nor_deleted() {
    let ignore = "mkdir app data; echo x > app/main; printf '/app/.env\\n/data/\\n' > .gitignore; git add .; git commit -qm app";
    let (secret, in_folder) = ("echo swordfish > app/.env", "echo swordfish > data/key");
    for (before, meanwhile, script, kept) in [
        (secret, "true", "git mv app server", "server/.env"),
        (
            secret,
            "true",
            "git mv app server; echo more >> server/.env",
            "server/.env",
        ),
        (secret, "true", "mv app/.env moved", "moved"),
        ("true", secret, "git mv app server", "server/.env"),
        ("true", secret, ": > .gitignore", "app/.env"),
        (in_folder, "true", "mv data store", "store/key"),
        (in_folder, "true", "mv data/key key", "key"),
        (
            in_folder,
            "true",
            "sed -i s/$/!/ data/key; git add -f data",
            "data/key",
        ),
        ("echo swordfish > ../key", "true", "mv ../key key", "key"),
    ] {
        let world = project("");
        world.sh(&format!("{ignore}; {before}"));
        world.mission(&[("a", json!({}))]);
        claim(&world, "t1");
        world.sh(meanwhile);
        world.sh(script);
        submit(&world, "t1");
        for id in ["t1", "m1"] {
            assert!(
                !world.hcx(&["diff", id]).ok().contains("swordfish"),
                "{script}"
            );
        }
        world.hcx(&["revert", "t1"]).ok();
        assert_has!(world.read(kept), "swordfish");
        assert_eq!(world.read("app/main"), "x\n");
    }
}

#[test]
fn a_known_file_that_is_moved_and_edited_is_the_tasks_own() {
    let world = project("");
    two_tasks(&world);
    work(&world, "t1", "mv a/one a/moved; echo more >> a/moved");
    assert_eq!(world.changes("t1"), ["added a/moved", "deleted a/one"]);
}

#[test]
fn a_submodule_or_a_sparse_checkout_that_appears_is_nobodys_change() {
    let absent = format!("{SUBMODULE}; git submodule -q deinit -f a/lib");
    for (before, script, kept) in [
        (
            &*absent,
            "git -c protocol.file.allow=always submodule -q update --init",
            "a/lib/lib.c",
        ),
        (
            "git sparse-checkout set a .codex",
            "git sparse-checkout disable",
            "b/one",
        ),
        ("true", "git sparse-checkout set a .codex", "a/two"),
    ] {
        let world = project("");
        world.sh(before);
        two_tasks(&world);
        work(&world, "t1", &format!("{script}; echo more >> a/one"));
        assert_eq!(world.changes("t1"), ["changed a/one"], "{script}");
        world.hcx(&["revert", "t1"]).ok();
        assert!(world.project.join(kept).exists(), "{script}");
    }
}

#[test]
fn a_submodule_goes_by_its_own_ignore_rules() {
    let world = project("");
    world.sh(SUBMODULE);
    two_tasks(&world);
    work(
        &world,
        "t1",
        "echo x > a/lib/seen.log; echo x > a/unseen.log",
    );
    assert_eq!(world.changes("t1"), ["added a/lib/seen.log"]);
}

#[test]
fn a_large_file_that_git_has_converted_is_never_replaced_by_gits_copy() {
    let lfs = "git config filter.lfs.clean 'cat >/dev/null; echo pointer'; echo 'large filter=lfs' > .gitattributes";
    for setting in [lfs, "git config core.autocrlf true"] {
        let world = project("");
        world.sh(setting);
        world.write("a/large", "a line\r\n".repeat(1_200_000));
        world.sh("touch -d '1 hour ago' a/large");
        world.commit();
        two_tasks(&world);
        work(&world, "t1", "echo small > a/large");
        assert_has!(world.refused(&["revert", "t1"], "not_found"), "a/large");
    }
}

#[test]
fn large_files_permissions_and_tracked_files_that_are_ignored_come_back_as_they_were() {
    let world = project("");
    world.write("a/large", vec![b'x'; 9 << 20]);
    world.sh("mkdir -m 700 a/closed; echo x | tee a/closed/key a/kept.log; chmod 600 a/one; git add -f a; git commit -qm more");
    let state = || {
        (
            contents(&world.project.join("a")),
            world.sh("find a -type d -printf '%p %m\n' | sort"),
        )
    };
    let original = state();
    two_tasks(&world);
    work(
        &world,
        "t1",
        "echo more >> a/large; cp a/large a/copy; rm -r a/one a/closed a/kept.log; chmod 640 a/two",
    );
    let worked = state();
    world.hcx(&["revert", "t1"]).ok();
    assert!(state() == original);
    world.hcx(&["revert", "t1", "--undo"]).ok();
    assert!(state() == worked);
}

#[test]
fn a_change_of_case_is_a_rename_on_a_disk_that_ignores_case() {
    isolated(|| {
        let world = World::new();
        // The loop device needs real root.
        world.sh("PATH=$PATH:/usr/sbin:/sbin; rm -r .git; cd ..; truncate -s 32M disk; mkfs.exfat disk; mount -t exfat-fuse -o loop disk project");
        world.sh("git init -q; echo text > Readme.md; mkdir Docs; echo page > Docs/page");
        world.commit();
        world.mission(&[("a", json!({}))]);
        work(
            &world,
            "t1",
            "git mv Readme.md README.md; mv Docs other; mv other docs",
        );
        assert_eq!(
            world.changes("t1"),
            [
                "deleted Docs/page",
                "added README.md",
                "deleted Readme.md",
                "added docs/page"
            ]
        );
        world.hcx(&["revert", "t1"]).ok();
        assert_eq!(
            world.sh("ls -A; cat Readme.md Docs/page"),
            ".git\nDocs\nReadme.md\ntext\npage\n"
        );
        world.sh("cd ..; umount project");
    });
}

#[test]
fn snapshots_and_packs_work_with_the_oldest_git() {
    let mut world = project("");
    let oldest = crate::support::rig::tools().join("git-2.34/bin");
    world.set(
        "PATH",
        format!("{}:{}", oldest.display(), world.env["PATH"]),
    );
    assert_has!(world.git(&["version"]), "2.34");
    two_tasks(&world);
    work(&world, "t1", "echo more >> a/one; rm a/two");
    assert_has!(world.hcx(&["diff", "t1"]).ok(), "+more");
    world.hcx(&["revert", "t1"]).ok();
    assert_eq!(world.git(&["status", "--short"]), "");

    world.sh(
        "hcx policy new --pack ../pack; cd ../pack; git init -q; git add .; git commit -qm pack",
    );
    world.hcx(&["policy", "add", "../pack"]).ok();
    world.hcx(&["policy", "update"]).ok();
}

#[test]
fn doctor_names_a_git_that_is_too_old() {
    let mut world = project("");
    wrap_git(
        &mut world,
        "[ $1 != version ] || exec echo git version 2.25.1",
    );
    assert_has!(
        world.hcx(&["doctor"]).failed(),
        "git 2.25 is too old",
        "2.34"
    );
}

#[test]
fn the_persons_safe_directory_reaches_git() {
    let mut world = project("");
    world.sh("echo old > a/kept.log; git add -f a/kept.log");
    // Git's own tests use this variable to make a repository look like someone else's.
    wrap_git(&mut world, "export GIT_TEST_ASSUME_DIFFERENT_OWNER=1");
    for (name, value) in [
        ("COUNT", "1"),
        ("KEY_0", "safe.directory"),
        ("VALUE_0", "*"),
    ] {
        world.set(&format!("GIT_CONFIG_{name}"), value);
    }
    two_tasks(&world);
    work(&world, "t1", "echo new > a/kept.log");
    assert_eq!(world.changes("t1"), ["changed a/kept.log"]);
}
