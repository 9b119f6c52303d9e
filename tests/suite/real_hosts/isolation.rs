//! Isolated workers in real Codex. They are never told of their copies.

use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    two_workers_edit_one_file_unseen_by_each_other: codex oldest_codex claude;
    the_second_of_two_workers_resolves_a_conflict: codex oldest_codex;
    changes_that_fail_together_do_not_both_land: codex oldest_codex;
    every_way_to_name_a_file_leads_to_the_copy_and_codexs_rules_hold: codex oldest_codex;
    tests_run_the_copys_code_in_python_and_javascript: codex oldest_codex;
    a_whole_run_is_isolated: codex oldest_codex claude;
}

const CHECK: &str = "checks.test.run = ['sh', 'test.sh']";
const WORKERS: [&str; 2] = ["/root/t1_a", "/root/t2_b"];

/// Each worker does its steps and submits. The director waits for all, and then does `review`.
fn run_workers(rig: &Rig, workers: Vec<Vec<Step>>, review: Vec<Step>) {
    let tasks: Vec<_> = ["a", "b"][..workers.len()]
        .iter()
        .map(|name| spec(name, "terra", json!({ "isolate": true })))
        .collect();
    let mut steps = vec![create(json!({})), allocate(&tasks)];
    steps.extend(
        (1..=workers.len()).map(|number| spawn(json!({ "task_name": format!("t{number}") }))),
    );
    for (index, mut work) in workers.into_iter().enumerate() {
        let (task, last_words) = (format!("t{}", index + 1), format!("Finished {index}."));
        work.extend([
            hcx(
                "result_submit_candidate",
                json!({ "task_id": task, "summary": "Done" }),
            ),
            say(&last_words),
        ]);
        rig.model.script(WORKERS[index], work);
        steps.push(wait_for(&last_words));
    }
    rig.model.script("/root", steps.into_iter().chain(review));
    rig.exec(&["go"]);
}

fn project<'a>(rig: &'a Rig, test: &str) -> (&'a World, &'a Model) {
    let (world, model) = rig.init(CHECK);
    world.write("file", "1\n2\n3\n4\n5\n6\n");
    world.write("test.sh", test);
    world.commit();
    (world, model)
}

fn approve(task: &str) -> Step {
    hcx("result_verify", approval(task))
}

fn two_workers_edit_one_file_unseen_by_each_other(rig: Rig) {
    let (world, model) = project(&rig, "echo saw $(cat file)");
    let work = |edit| vec![shell(edit), shell("sleep 1; sh test.sh")];
    run_workers(
        &rig,
        vec![work("sed -i s/1/one/ file"), work("sed -i s/6/six/ file")],
        vec![
            approve("t1"),
            approve("t2"),
            hcx("mission_close", json!({ "outcome": "completed" })),
        ],
    );
    assert_has!(
        model.last(WORKERS[0]).shown(),
        "saw one 2 3 4 5 6",
        "test (`sh test.sh`)"
    );
    assert_has!(model.last(WORKERS[1]).shown(), "saw 1 2 3 4 5 six");
    assert_eq!(world.read("file"), "one\n2\n3\n4\n5\nsix\n");
    assert_eq!(world.git(&["status", "--short", "--ignored"]), " M file\n");
    for task in ["t1", "t2"] {
        assert!(!world.task(task).to_string().contains("uncertain"));
    }
    assert_has!(world.hcx(&["report", "m1"]).ok(), "is completed");
    world.hcx(&["undo"]).ok();
    assert_eq!(world.git(&["status", "--short"]), "");
}

fn the_second_of_two_workers_resolves_a_conflict(rig: Rig) {
    let (world, model) = project(&rig, "true");
    model.script(
        "/root/t2_b_2",
        [
            shell("sed -i '/^[<=>]/d' file"),
            hcx(
                "result_submit_candidate",
                json!({ "task_id": "t2", "summary": "Resolved" }),
            ),
            say("Resolved it."),
        ],
    );
    let review = vec![
        approve("t1"),
        approve("t2"),
        spawn_offered("/spawn"),
        wait_for("Resolved it."),
        approve("t2"),
    ];
    run_workers(
        &rig,
        vec![
            vec![shell("sed -i s/3/three/ file")],
            vec![shell("sed -i s/3/III/ file")],
        ],
        review,
    );
    assert_has!(
        model.last("/root/t2_b_2").shown(),
        "conflicts with yours in file"
    );
    assert_eq!(world.read("file"), "1\n2\nIII\nthree\n4\n5\n6\n");
    assert_eq!(
        json!([world.task("t2")["state"], world.task("t2")["attempt"]]),
        json!(["committed", 1])
    );
}

fn changes_that_fail_together_do_not_both_land(rig: Rig) {
    let (world, model) = project(&rig, "test ! -e a || test ! -e b");
    run_workers(
        &rig,
        vec![vec![shell("touch a")], vec![shell("touch b")]],
        vec![approve("t1"), approve("t2")],
    );
    assert_has!(model.last("/root").shown(), "Check test failed");
    assert_eq!(world.git(&["status", "--short"]), "?? a\n");
}

fn every_way_to_name_a_file_leads_to_the_copy_and_codexs_rules_hold(rig: Rig) {
    let (world, _) = project(&rig, "true");
    world.write("sub/kept", "");
    world.write(
        world.user.join(".codex/rules/own.rules"),
        "prefix_rule(pattern=[\"touch\"], decision=\"forbidden\")",
    );
    let root = world.project.display();
    let in_sub = json!({ "cmd": "echo > by-workdir", "workdir": format!("{root}/sub") });
    let steps = vec![
        patch("patched", "x"),
        patch(&format!("{root}/sub/patched"), "x"),
        shell(
            "cd sub && apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: in-shell\n+x\n*** End Patch\nEOF",
        ),
        shell(&format!(
            "true & echo > {root}/absolute; echo > ~/project/by-home; echo > relative"
        )),
        Step::new(move |_| Move::Respond(script(format!("await tools.exec_command({in_sub})")))),
        shell("touch forbidden"),
    ];
    run_workers(&rig, vec![steps], vec![]);
    assert_eq!(world.git(&["status", "--short"]), "?? sub/\n");
    assert_eq!(world.sh("ls sub"), "kept\n");
    assert_eq!(
        world.changes("t1"),
        [
            "absolute",
            "by-home",
            "patched",
            "relative",
            "sub/by-workdir",
            "sub/in-shell",
            "sub/patched"
        ]
        .map(|file| format!("added {file}"))
    );
}

/// Each is laid out as `pip install -e` and npm's workspaces leave it, and the environment is activated.
fn tests_run_the_copys_code_in_python_and_javascript(mut rig: Rig) {
    let path = format!(
        "{}/.venv/bin:{}",
        rig.world.project.display(),
        rig.world.env["PATH"]
    );
    rig.world.set("PATH", path);
    let (world, model) = project(
        &rig,
        "set -e; show | grep new; .venv/bin/python -E -c 'import app' | grep new; node -e 'require(\"@x/lib\"); require(\"dep\")' | grep new",
    );
    for (file, text) in [
        (".gitignore", ".venv/\nnode_modules/\n__pycache__/\n"),
        ("pyproject.toml", ""),
        ("src/app.py", "print('old')"),
        ("lib/index.js", "console.log('old')"),
        ("node_modules/dep/index.js", ""),
    ] {
        world.write(file, text);
    }
    world.sh("python3 -m venv --without-pip .venv; echo $PWD/src > $(echo .venv/lib/*/site-packages)/app.pth; printf '#!%s -E\\nimport app' $PWD/.venv/bin/python > .venv/bin/show; \
              chmod +x .venv/bin/show; mkdir node_modules/@x; ln -s ../../lib node_modules/@x/lib");
    world.commit();
    run_workers(
        &rig,
        vec![vec![shell(
            "sed -i s/old/new/ src/app.py lib/index.js; sh test.sh && echo all-$((1+1))",
        )]],
        vec![approve("t1")],
    );
    assert_has!(model.last(WORKERS[0]).shown(), "all-2");
    assert_eq!(world.sh("sh test.sh"), "new\nnew\nnew\n");
}

fn a_whole_run_is_isolated(rig: Rig) {
    let (world, model) = project(&rig, "! grep wrong file");
    let person = {
        let file = world.project.join("file");
        meanwhile(move || {
            assert_eq!(std::fs::read(&file).unwrap(), b"1\n2\n3\n4\n5\n6\n");
            std::fs::write(&file, "1\n2\n3\n4\n5\nmine\n").unwrap();
        })
    };
    model.script(
        "/root",
        [
            shell("sed -i s/1/wrong/ file"),
            person,
            say("Done."),
            say("Done."),
            shell("sed -i s/wrong/right/ file"),
            say("Mended."),
        ],
    );
    let failed = world.hcx(&["run", "--isolate", "go"]);
    assert_eq!(failed.code, Some(3), "{failed:#?}");
    assert_eq!(world.read("file"), "1\n2\n3\n4\n5\nmine\n");
    world
        .hcx(&["run", "--resume", "--report", "report.md"])
        .ok();
    assert_eq!(world.read("file"), "right\n2\n3\n4\n5\nmine\n");
    assert_eq!(
        world.git(&["status", "--short", "--ignored"]),
        " M file\n?? report.md\n"
    );
    assert_has!(world.hcx(&["diff", "s1"]).ok(), "+right");
}
