//! Tasks that work in a private copy. What hooks add to that is tested in real Codex.

use super::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn isolated() -> Value {
    json!({ "isolate": true })
}

fn two_copies(world: &World) -> Actor<'_> {
    world.write("a/one", LINES);
    world.mission(&[("a", isolated()), ("b", isolated())])
}

fn copy_of(world: &World, task: &str) -> String {
    world.task(task)["workspace"].as_str().unwrap().into()
}

fn work_in_copy(world: &World, task: &str, script: &str) {
    work(
        world,
        task,
        &format!("cd {} && {script}", copy_of(world, task)),
    );
}

#[test]
fn a_copy_has_uncommitted_work_and_leaves_no_trace() {
    let world = project("");
    world.sh("echo staged >> notes; git add notes; echo new > new; chmod 751 new; ln -s new link; echo x > junk.log; rm b/one");
    let state = "git status --short; git diff; git diff --cached; git branch --list; git worktree list | wc -l; stat -c %a new; readlink link";
    let before = world.sh(state);
    let sol = world.mission(&[("a", isolated())]);
    assert_eq!(
        world.sh(&format!(
            "cd {}; {state}; ls *.log 2>/dev/null || true",
            copy_of(&world, "t1")
        )),
        before
    );
    assert_eq!(world.sh(state), before);

    work_in_copy(
        &world,
        "t1",
        "echo more >> new; rm a/two; mkdir c; head -c 9000000 /dev/zero > c/large",
    );
    assert_eq!(world.sh(state), before);
    sol.ok("result_verify", approval("t1"));
    assert_eq!(
        world.sh("cat new; ls a; wc -c < c/large; ls -d .[a-z]*"),
        "new\nmore\none\n9000000\n.codex\n.git\n.gitignore\n"
    );
    assert_eq!(
        world.changes("m1"),
        ["deleted a/two", "added c/large", "changed new"]
    );
    assert_eq!(world.changes("t1"), world.changes("m1"));
    assert_eq!(sol.ok("mission_close", completed())["unowned"], Value::Null);
    world.hcx(&["revert", "t1"]).ok();
    assert_eq!(world.sh(state), before);
}

#[test]
fn a_review_stands_when_other_work_lands_unless_the_checks_then_fail() {
    for (second, outcome) in [
        ("sed -i s/9/nine/ a/one", None),
        ("echo '! grep one a/one' >> test.sh", Some("check_failed")),
    ] {
        let world = project(CHECK);
        let sol = two_copies(&world);
        work_in_copy(&world, "t1", "sed -i s/1/one/ a/one");
        work_in_copy(&world, "t2", second);
        sol.ok(
            "result_verify",
            json!({ "task_id": "t2", "approved": true }),
        );
        sol.ok("result_verify", approval("t1"));
        if let Some(code) = outcome {
            assert_has!(sol.refused("task_commit", id("t2"), code), "landed since");
            assert_eq!(world.changes("m1"), ["changed a/one"]);
            continue;
        }
        sol.ok("task_commit", id("t2"));
        assert_eq!(
            world.read("a/one"),
            LINES.replace('1', "one").replace('9', "nine")
        );
        assert!(!world.hcx(&["diff", "t2"]).ok().contains("+one"));
        sol.ok("mission_close", completed());
    }
}

#[test]
fn a_conflict_is_free_and_markers_that_are_left_are_not() {
    let world = project("");
    let sol = two_copies(&world);
    work_in_copy(
        &world,
        "t1",
        "sed -i s/5/five/ a/one; rm notes; echo a > new",
    );
    work_in_copy(
        &world,
        "t2",
        "sed -i s/5/V/ a/one; echo more >> notes; echo b > new",
    );
    sol.ok("result_verify", approval("t1"));
    let landed = world.read("a/one");
    for attempt in [1, 2] {
        let reply = sol.ok("result_verify", approval("t2"));
        assert_eq!(
            json!([reply["state"], world.task("t2")["attempt"]]),
            json!(["ready", 1]),
            "{attempt}"
        );
        assert_eq!(world.read("a/one"), landed);
        work_in_copy(&world, "t2", "grep -q '<<<<<<< yours' a/one");
    }
    sol.ok("result_verify", approval("t2"));
    assert_eq!(world.task("t2")["attempt"], 2);
    work_in_copy(&world, "t2", "sed -i '/^[<=>]/d' a/one new");
    assert_eq!(sol.ok("result_verify", approval("t2"))["committed"], true);
    assert_eq!(
        world.sh("sed -n 5,6p a/one; cat new notes"),
        "V\nfive\nb\na\nnotes\nmore\n"
    );
}

#[test]
fn a_cancelled_task_leaves_only_its_diff_and_a_dependant_starts_from_results() {
    let world = project("");
    let sol = world.mission(&[
        ("a", isolated()),
        ("b", isolated()),
        ("c", json!({ "isolate": true, "depends_on": ["a"] })),
    ]);
    let copy = copy_of(&world, "t2");
    claim(&world, "t2");
    world.sh(&format!("echo unfinished >> {copy}/notes"));
    sol.ok("task_cancel", because("t2"));
    assert_eq!(world.read("notes"), "notes\n");
    assert!(!std::path::Path::new(&copy).exists());
    work_in_copy(&world, "t1", "echo result > new");
    sol.ok("result_verify", approval("t1"));
    work_in_copy(&world, "t3", "cp new later");
    world.hcx(&["mission", "cancel"]).ok();
    world.sh("hcx diff t2 | git apply; hcx diff t3 | git apply");
    assert_eq!(
        world.sh("cat notes later; ls -A | grep -c hcx || true"),
        "notes\nunfinished\nresult\n0\n"
    );
}

#[test]
fn a_child_lands_in_its_parents_copy() {
    let world = project("");
    let sol = world.mission(&[("a", isolated())]);
    claim(&world, "t1");
    let terra = world.agent("worker-t1");
    terra.ok(
        "task_allocate",
        json!({ "tasks": [spec("part", "luna", isolated())] }),
    );
    work_in_copy(&world, "t2", "echo part > new");
    terra.ok("result_verify", approval("t2"));
    assert!(!world.project.join("new").exists());
    submit(&world, "t1");
    sol.ok("result_verify", approval("t1"));
    assert_eq!(world.read("new"), "part\n");
    assert_eq!(sol.ok("mission_close", completed())["unowned"], Value::Null);
}

#[test]
fn a_copy_is_no_way_out_of_the_project_or_the_sandbox() {
    let world = project("[isolate]\ncopy = ['out/secret', 'kept.log']\nsetup = ['sh', 'test.sh']");
    world.sh("mkdir ../elsewhere; echo key > ../elsewhere/secret; ln -s ../elsewhere out; echo kept > kept.log");
    let sol = world.mission(&[("a", isolated())]);
    work_in_copy(
        &world,
        "t1",
        "test -e kept.log && test -e ../runs && test ! -e out/secret && echo '# mine' >> .codex/hcx.toml",
    );
    sol.refused("result_verify", approval("t1"), "forbidden");
    assert!(!world.read(".codex/hcx.toml").contains("mine"));
    for path in ["../elsewhere", "/etc"] {
        world.write(".codex/hcx.toml", format!("isolate.share = ['{path}']"));
        world.refused(&["config"], "invalid_argument");
    }
}

#[test]
fn others_work_survives_a_careless_worker() {
    let world = project("");
    world.sh("echo mine >> notes; printf 'a\\0' > binary; git init -q nested; git -C nested -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m inner");
    let sol = two_copies(&world);
    work_in_copy(
        &world,
        "t1",
        "git -C nested log --format=%s | grep -q inner && printf 'b\\0' > binary && echo \"cd $PWD/a\" > script",
    );
    sol.ok("result_verify", approval("t1"));
    assert_eq!(
        world.read("script"),
        format!("cd {}/a\n", world.project.display())
    );

    work_in_copy(
        &world,
        "t2",
        "printf 'c\\0' > binary; git checkout -q notes",
    );
    assert_eq!(sol.ok("result_verify", approval("t2"))["state"], "ready");
    claim(&world, "t2");
    world.write("b/one", "the person's\n");
    let in_main_tree = world.project.join("b/one");
    world.agent("worker-t2").ok(
        "result_submit_candidate",
        json!({ "task_id": "t2", "summary": "Done", "revert": [in_main_tree] }),
    );
    let accepting = |paths| merged(approval("t2"), json!({ "accept": paths }));
    assert_has!(
        sol.refused(
            "result_verify",
            accepting(json!([in_main_tree])),
            "stale_evidence"
        ),
        "uncommitted work in notes"
    );
    assert_eq!(
        world.sh("cat notes b/one binary"),
        "notes\nmine\nthe person's\nb\0"
    );
    sol.ok("result_verify", accepting(json!(["notes"])));
    assert_eq!(world.sh("cat notes binary"), "notes\nb\0");
}

/// The process is killed at each of the calls to git that a merge makes.
#[test]
fn a_merge_that_is_killed_lands_whole_or_not_at_all() {
    for survived in (0..).step_by(5) {
        let mut world = project("");
        let sol = two_copies(&world);
        work_in_copy(
            &world,
            "t1",
            "sed -i s/1/one/ a/one; echo new > new; rm a/two",
        );
        work_in_copy(&world, "t2", "sed -i s/9/nine/ a/one; rm notes");
        sol.ok("result_verify", approval("t1"));
        let (sound, calls) = (world.env["PATH"].clone(), world.user.join("calls"));
        wrap_git(
            &mut world,
            &format!(
                "echo >> {0}; [ $(wc -l < {0}) -gt {survived} ] && kill -9 $PPID",
                calls.display()
            ),
        );
        let was_killed = world.hcx(&["approve", "t2"]).code.is_none();
        world.set("PATH", sound);
        assert_eq!(
            world.read("a/one").contains("nine"),
            !world.project.join("notes").exists()
        );
        world.hcx(&["approve", "t2"]).ok();
        assert_eq!(
            world.read("a/one"),
            LINES.replace('1', "one").replace('9', "nine")
        );
        assert_eq!(
            world.changes("t2"),
            ["changed a/one", "deleted notes"],
            "after {survived}"
        );
        if !was_killed {
            return;
        }
    }
}

#[test]
fn an_answer_can_widen_what_a_task_may_edit() {
    let world = project("");
    let sol = two_tasks(&world);
    claim(&world, "t1");
    world.agent("worker-t1").ok("task_block", because("t1"));
    world.hcx(&["answer", "t1", "--allow", "notes"]).ok();
    assert_has!(world.task("t1"), "You may now edit a, notes.");
    world.sh("echo more >> notes");
    submit(&world, "t1");
    sol.ok("result_verify", approval("t1"));
}
