//! What hcx sees of the worktree, and what it does with that. The cases in real Codex are in `codex/changes.rs`.

mod attribution;
mod blind;
mod closing;
mod commands;
mod interrupted;
mod isolation;
mod not_ours;
mod repositories;
mod revert;
mod review;
mod workspaces;

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::assert_has;
use crate::support::*;

/// One check, which notes each of its runs beside the project.
const CHECK: &str = "checks.test.run = ['sh', 'test.sh']";

/// A repository with one commit, whose check passes while `a/one` does not say "broken".
fn project(settings: &str) -> World {
    let world = World::with(settings);
    world.configure("sandbox.exempt = [['sh', 'test.sh']]");
    world.write("test.sh", "echo run >> ../runs\n! grep broken a/one\n");
    for path in ["a/one", "a/two", "b/one", "notes"] {
        world.write(path, format!("{path}\n"));
    }
    world.write(".gitignore", "*.log\n");
    world.commit();
    world
}

fn writes(paths: &[&str]) -> Value {
    json!({ "writes": paths })
}

/// Opens m1, where t1 writes `a` and t2 writes `b`.
fn two_tasks(world: &World) -> Actor<'_> {
    world.mission(&[("a", writes(&["a"])), ("b", writes(&["b"]))])
}

fn claim(world: &World, task: &str) {
    world
        .agent(&format!("worker-{task}"))
        .ok("task_claim", id(task));
}

/// Submits without naming any file.
fn submit(world: &World, task: &str) -> Value {
    let result = json!({ "task_id": task, "summary": "Done" });
    world
        .agent(&format!("worker-{task}"))
        .ok("result_submit_candidate", result)
}

/// Has a worker do the task through its shell, and returns the reply to its submission.
fn work(world: &World, task: &str, script: &str) -> Value {
    claim(world, task);
    world.sh(script);
    submit(world, task)
}

/// Puts a `git` ahead of the real one, which runs `script` first.
fn wrap_git(world: &mut World, script: &str) {
    world.write(
        "../bin/git",
        format!("#!/bin/sh\n{script}\nexec /usr/bin/git \"$@\"\n"),
    );
    world.sh("chmod +x ../bin/git");
    world.set(
        "PATH",
        format!("{}/bin:{}", world.user.display(), world.env["PATH"]),
    );
}

fn completed() -> Value {
    json!({ "outcome": "completed" })
}

fn check_runs(world: &World) -> usize {
    world.read("../runs").lines().count()
}

/// What stands at each path under `folder`: its permissions, and its bytes or where it leads. Folders are left out.
fn contents(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .build();
    let mut found = BTreeMap::new();
    for entry in walk.map(Result::unwrap) {
        let about = entry.path().symlink_metadata().unwrap();
        let bytes = if about.is_symlink() {
            entry
                .path()
                .read_link()
                .unwrap()
                .into_os_string()
                .into_vec()
        } else if about.is_file() {
            std::fs::read(entry.path()).unwrap()
        } else {
            continue;
        };
        let path = entry.path().strip_prefix(folder).unwrap().to_owned();
        found.insert(path, (about.permissions().mode(), bytes));
    }
    found
}
