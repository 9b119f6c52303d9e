//! A revert that meets a full disk, an editor or a kill. It happens whole or not at all.

use std::process::Stdio;
use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::support::rig::isolated;

/// Every file, link and folder under `a`.
fn tree(world: &World) -> (BTreeMap<PathBuf, (u32, Vec<u8>)>, String) {
    (
        contents(&world.project.join("a")),
        world.sh("find . -name .git -prune -o -printf '%p %m\n' | sort"),
    )
}

#[test]
fn on_a_full_disk_nothing_changes_and_nothing_is_lost() {
    isolated(|| {
        for full in ["a", "../.local/share/hcx"] {
            let world = project("");
            world.sh(&format!("cp -a {full} ../copy; mount -t tmpfs -o size=12m none {full}; cp -a ../copy/. {full}; seq 90000 > a/one"));
            two_tasks(&world);
            work(&world, "t1", "sed -i 5,80000d a/one; echo new > a/new");
            world.sh("echo person >> a/one");
            world.changes("t1");
            let before = tree(&world);

            world.sh(&format!("cat /dev/zero > {full}/filler.log || true"));
            world.refused(&["revert", "t1"], "storage_error");
            world.sh(&format!("rm {full}/filler.log"));
            assert!(tree(&world) == before, "{full}");
            world.hcx(&["revert", "t1"]).ok();
            assert_eq!(world.read("a/one"), world.sh("seq 90000; echo person"));
            world.sh(&format!("umount {full}"));
        }
    });
}

#[test]
fn an_edit_that_is_saved_while_it_runs_is_kept() {
    for (edit, file) in [
        ("echo person >> a/one", "a/one"),
        ("echo person >> a/new", "a/new"),
        ("echo person > a/two", "a/two"),
    ] {
        let mut world = project("");
        two_tasks(&world);
        work(&world, "t1", "echo x >> a/one; echo x > a/new; rm a/two");
        // The edit comes when the revert has made its plan, and asks git for the old bytes.
        wrap_git(
            &mut world,
            &format!("case \"$*\" in *--batch=*|*checkout-index*) {edit};; esac"),
        );
        assert_has!(
            world.hcx(&["revert", "t1"]).failed(),
            file,
            "edited just now"
        );
        assert_has!(world.read(file), "person");
        assert_eq!(
            world.sh("head -qn2 a/one; head -n1 a/new; find . -name '.hcx*'"),
            "a/one\nx\nx\n"
        );
    }
}

#[test]
fn wherever_it_is_killed_one_command_brings_back_the_exact_tree() {
    let world = project("");
    world.sh("for n in $(seq 60); do mkdir a/$n; seq $n > a/$n/edited; echo $n > a/$n/deleted; done; mkdir a/swapped; echo x > a/swapped/in");
    two_tasks(&world);
    let script = "for n in $(seq 60); do echo x >> a/$n/edited; rm a/$n/deleted; mkdir a/new$n; echo $n > a/new$n/added; done
        rm -r a/swapped; ln -s one a/swapped; chmod 600 a/two";
    work(&world, "t1", script);
    world.sh("echo person | cat - a/9/edited > ../x; cp ../x a/9/edited");
    let worked = tree(&world);

    // Returns how long the revert ran after it had begun to touch the worktree.
    let revert_killed_after = |delay: Duration| {
        let stamp = || {
            world
                .project
                .join("a/1")
                .metadata()
                .unwrap()
                .modified()
                .unwrap()
        };
        let untouched = stamp();
        let mut child = world
            .hcx_command(&["revert", "t1"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        while stamp() == untouched && child.try_wait().unwrap().is_none() {}
        let began = Instant::now();
        while began.elapsed() < delay && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
        began.elapsed()
    };
    let whole = revert_killed_after(Duration::MAX);
    let reverted = tree(&world);
    world.hcx(&["revert", "t1", "--undo"]).ok();

    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let (mut runs, mut half_done) = (0, 0);
    while runs < 20 || half_done < 5 {
        revert_killed_after(whole.mul_f64(f64::from(random.next_u32() % 1000) / 1000.0));
        let left = tree(&world);
        half_done += usize::from(left != worked && left != reverted);
        world.hcx(&["revert", "t1", "--undo"]).ok();
        assert!(tree(&world) == worked, "run {runs}");
        runs += 1;
        assert!(runs < 200, "only {half_done} kills came in mid-revert");
    }
}
