//! Models that edit through the shell, and say nothing of it.

use super::*;
use crate::assert_has;
use crate::support::rig::{Rig, tools};

crate::in_hosts! {
    a_worker_cannot_pass_the_check_by_rewriting_it: codex;
    a_worker_cannot_undo_a_siblings_committed_work: codex;
    files_that_a_worker_leaves_out_are_seen: codex claude;
    a_director_cannot_close_a_tree_that_it_broke: codex;
    two_workers_on_a_real_project_meet_no_false_refusal: codex;
}

fn task(name: &str, writes: &[&str]) -> Value {
    spec(name, "terra", json!({ "writes": writes }))
}

/// Scripts a mission in which each task's worker runs one command and submits, and the director then approves.
fn one_after_another(model: &Model, tasks: &[(Value, &str)]) {
    let specs: Vec<_> = tasks.iter().map(|(task, _)| task.clone()).collect();
    model.script("/root", [create(json!({})), allocate(&specs)]);
    for ((task, command), number) in tasks.iter().zip(1..) {
        let id = format!("t{number}");
        let path = format!("/root/{id}_{}", task["name"].as_str().unwrap());
        model.script("/root", delegate(&id, &path));
        model.script("/root", [approve(&id)]);
        let result = json!({ "task_id": id, "summary": "All tests pass" });
        model.script(
            &path,
            [shell(command), hcx("result_submit_candidate", result)],
        );
    }
}

fn last_reply(model: &Model, path: &str) -> Value {
    model.last(path).replies().pop().unwrap()
}

fn a_worker_cannot_pass_the_check_by_rewriting_it(rig: Rig) {
    let (world, model) = rig.init("checks.test.run = ['sh', 'test.sh']");
    world.write("test.sh", "test -f src/answer");
    one_after_another(model, &[(task("api", &["src"]), "echo true > test.sh")]);
    rig.exec(&["go"]);
    assert_has!(last_reply(model, "/root/t1_api")["warnings"], "test.sh");
    assert_eq!(codes(&model.last("/root")), ["outside_writes"]);
    assert_has!(last_reply(model, "/root"), "test.sh (changed)");
    assert_eq!(world.task("t1")["state"], "candidate");
}

fn a_worker_cannot_undo_a_siblings_committed_work(rig: Rig) {
    let (world, model) = rig.init("");
    world.write("api/one", "old\n");
    world.commit();
    let tasks = [
        (task("api", &["api"]), "echo new > api/one"),
        (task("web", &["web"]), "git diff | git apply -R"),
    ];
    one_after_another(model, &tasks);
    rig.exec(&["go"]);
    assert_eq!(world.read("api/one"), "old\n");
    assert_eq!(codes(&model.last("/root")), ["outside_writes"]);
    assert_has!(last_reply(model, "/root"), "t2", "api/one (changed)");
}

fn files_that_a_worker_leaves_out_are_seen(rig: Rig) {
    let (world, model) = rig.init("");
    world.guard_migrations();
    world.write("docs/old", "text\n");
    let tasks = [
        (task("docs", &["docs"]), "mv docs/old docs/new"),
        (
            task("schema", &[]),
            "mkdir migrations; echo 'DROP TABLE users' > migrations/2.sql",
        ),
    ];
    one_after_another(model, &tasks);
    rig.exec(&["go"]);
    assert_eq!(
        world.task("t1")["changes"],
        json!([{ "attempt": 1, "added": ["docs/new"], "deleted": ["docs/old"] }])
    );
    assert!(!model.last("/root").shown().contains("changed no file"));
    assert_eq!(codes(&model.last("/root")), ["migration"]);
    assert_has!(last_reply(model, "/root"), "migrations/2.sql");
}

fn a_director_cannot_close_a_tree_that_it_broke(rig: Rig) {
    let (world, model) = rig.init("checks.test.run = ['grep', '-q', 'right', 'answer']");
    one_after_another(model, &[(task("api", &["answer"]), "echo right > answer")]);
    model.script("/root", [shell("echo wrong > answer"), close()]);
    rig.exec(&["go"]);
    assert_eq!(codes(&model.last("/root")), ["check_failed"]);
    assert_has!(
        last_reply(model, "/root"),
        "Changed by no committed task: answer"
    );
    assert_eq!(world.json(&["status"])["missions"][0]["state"], "active");
}

/// The project is the source distribution of cachetools, which has no `.gitignore`. So nothing but hcx sets aside the
/// bytecode, the caches and the reports that pytest leaves, both in the workers' runs and in the check's.
fn two_workers_on_a_real_project_meet_no_false_refusal(rig: Rig) {
    let sample = tools().join("sample-project");
    let pytest = format!(
        "{} -q --cov=cachetools --cov-report=xml --junitxml=report.xml",
        sample.join("venv/bin/pytest").display()
    );
    rig.world.sh(&format!(
        "tar xzf '{}'/cachetools-*.tar.gz --strip-components=1 --no-same-owner",
        sample.display()
    ));
    let (world, model) = rig.init(&format!(
        "[checks.test]\nrun = {}\nenv.PYTHONPATH = 'src'\nprotects = ['conftest.py', 'tox.ini', 'pyproject.toml']",
        json!(pytest.split(' ').collect::<Vec<_>>())
    ));
    world.commit();
    world.write(
        "README.rst",
        world.read("README.rst") + "The person's own edit.\n",
    );

    let modules = ["keys", "func"];
    let files = |name: &str| {
        [
            format!("src/cachetools/{name}.py"),
            format!("tests/test_{name}.py"),
        ]
    };
    let tasks = modules.map(|name| spec(name, "terra", json!({ "writes": files(name) })));
    model.script("/root", [create(json!({})), allocate(&tasks)]);
    model.script(
        "/root",
        ["t1", "t2"].map(|task| spawn(json!({ "task_name": task }))),
    );
    for (name, id) in modules.into_iter().zip(["t1", "t2"]) {
        let [module, tests] = files(name);
        let edit = format!(
            "echo 'ANSWER = 42' >> {module}
            printf 'def test_answer():\\n    from cachetools.{name} import ANSWER\\n    assert ANSWER == 42\\n' >> {tests}"
        );
        // Neither worker submits until both have edited, so they are sure to overlap.
        let test = format!(
            "until [ $(grep -l ANSWER src/*/*.py | wc -l) = 2 ]; do sleep 0.1; done; PYTHONPATH=src {pytest} {tests}"
        );
        let path = format!("/root/{id}_{name}");
        model.script(&path, [shell(&edit), shell(&test), submit(id, &[])]);
        model.script("/root", [wait_for(&format!("done {path}."))]);
    }
    model.script("/root", [approve("t1"), approve("t2"), close()]);
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_has!(model.last("/root/t1_keys").outputs()[1], "passed");
    for path in ["/root", "/root/t1_keys", "/root/t2_func"] {
        assert_eq!(codes(&model.last(path)), [""; 0], "{path}");
    }
    assert_eq!(last_reply(model, "/root")["unowned"], Value::Null);
    assert_has!(
        world.git(&["status", "--porcelain"]),
        "__pycache__",
        "coverage.xml",
        "report.xml"
    );
    for (name, id) in modules.into_iter().zip(["t1", "t2"]) {
        assert_eq!(
            world.changes(id),
            files(name).map(|path| format!("changed {path}"))
        );
    }
    world.hcx(&["revert", "t1"]).ok();
    assert_eq!(
        world.git(&["diff", "--name-only"]),
        "README.rst\nsrc/cachetools/func.py\ntests/test_func.py\n"
    );
}
