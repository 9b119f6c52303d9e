//! A hook has a running `hcx mcp` decide for it, and decides the same by itself whenever that cannot.

use std::fs::File;
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::support::*;
use crate::{assert_has, on_both_stores};

on_both_stores!(the_resident_enforces_rules_and_limits_and_counts_each_call_once);

const RULE: &str = "[[rules]]\ncommands = ['git push']\nmessage = 'Not now.'\n";

#[derive(Debug, PartialEq)]
enum By {
    Resident,
    Itself,
}

fn call(thread: &Thread, id: &str, command: &str) -> String {
    let fields =
        json!({ "tool_name": "Bash", "tool_input": { "command": command }, "tool_use_id": id });
    thread.payload("PreToolUse", fields).to_string()
}

/// Who decided, and what the hook printed.
fn run(mut hook: Command, event: &str) -> (By, String) {
    let ran = Ran::of(&mut hook, event.as_bytes());
    let by = if ran.stderr.contains("the resident has decided") {
        By::Resident
    } else {
        By::Itself
    };
    (by, ran.ok())
}

/// Who denied a `git push`.
#[track_caller]
fn push_is_denied(hook: Command, thread: &Thread) -> By {
    let (by, said) = run(hook, &call(thread, "push", "git push"));
    assert_has!(said, r#""deny""#, "Not now.");
    by
}

fn hook(world: &World) -> Command {
    world.hcx_command(&["hook"])
}

fn with_a_rule() -> World {
    let mut world = World::with(RULE);
    world.set("HCX_LOG", "debug");
    world
}

/// On a busy machine a resident may be too slow to take an event, so this tries until it has.
#[track_caller]
fn resident_denies_push(world: &World, thread: &Thread) {
    eventually("the resident decides", || {
        push_is_denied(hook(world), thread) == By::Resident
    });
}

fn files_of_residents(world: &World) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(
        world
            .home
            .join("residents")
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().path()),
    );
    files.sort();
    files
}

fn the_resident_enforces_rules_and_limits_and_counts_each_call_once(store: Store) {
    let mut world = store.user(RULE);
    world.set("HCX_LOG", "debug");
    let _resident = Mcp::resident(&world);
    let root = Thread::director(
        &world,
        json!({}),
        &[("a", json!({ "budget": { "tool_calls": 3 } }))],
    );
    let worker = root.spawn("t1");
    resident_denies_push(&world, &worker);
    let outcomes = ["a", "a", "b", "c", "d"]
        .map(|id| run(hook(&world), &call(&worker, id, &format!("ls {id}"))));
    assert!(outcomes.iter().any(|(by, _)| *by == By::Resident));
    assert_eq!(
        outcomes.map(|(_, said)| said.contains(r#""deny""#)),
        [false, false, false, false, true]
    );
}

#[test]
fn the_resident_follows_the_settings_and_the_ledger_as_they_change() {
    let world = with_a_rule();
    let (_resident, root) = (Mcp::resident(&world), Thread::root(&world, "root"));
    resident_denies_push(&world, &root);
    world.write(".codex/hcx.toml", RULE.replace("git push", "git tag"));
    assert_eq!(run(hook(&world), &call(&root, "a", "git push")).1, "");
    world.write(".codex/hcx.toml", RULE);

    // The resident keeps only settings whose files have been left alone for a moment.
    let tag_is_denied = |id| {
        let is_denied = run(hook(&world), &call(&root, id, "git tag"))
            .1
            .contains(r#""deny""#);
        std::thread::sleep(std::time::Duration::from_millis(100));
        is_denied
    };
    assert_eq!(["c", "d", "e"].map(tag_is_denied), [false; 3]);
    world.configure(&RULE.replace("git push", "git tag"));
    assert_eq!(["f", "g", "h"].map(tag_is_denied), [true; 3]);
    world.configure("");
    assert!(!tag_is_denied("i"));

    world.sh("cd ~/.local/share/hcx; mkdir old; mv ledger.sqlite* old");
    resident_denies_push(&world, &Thread::root(&world, "other"));
    assert!(world.count("policy_denied") > 0);
    world.sh("cd ~/.local/share/hcx; rm ledger.sqlite*; echo damaged >ledger.sqlite");
    assert_has!(
        run(hook(&world), &call(&root, "b", "ls")).1,
        r#""deny""#,
        "could not decide"
    );
}

#[test]
fn a_stopped_or_killed_resident_lets_nothing_through_and_another_takes_over() {
    let world = with_a_rule();
    let root = Thread::root(&world, "root");
    assert_eq!(push_is_denied(hook(&world), &root), By::Itself);
    let mut first = Mcp::resident(&world);
    let mut second = Mcp::connect(&world, &[]);
    resident_denies_push(&world, &root);

    kill("STOP", first.child.id());
    assert_eq!(push_is_denied(hook(&world), &root), By::Itself);
    first.child.kill().unwrap();
    resident_denies_push(&world, &root);
    second.child.kill().unwrap();
    second.child.wait().unwrap();
    assert_eq!(push_is_denied(hook(&world), &root), By::Itself);

    let left = files_of_residents(&world);
    let mut world = world;
    world.set("HCX_SCOPE", "another");
    let _third = Mcp::resident(&world);
    eventually("the dead one's files are gone", || {
        left.iter().all(|file| !file.exists())
    });
}

#[test]
fn a_resident_that_dies_with_an_event_in_hand_leaves_it_to_the_hook() {
    let world = with_a_rule();
    let root = Thread::director(&world, json!({}), &[]);
    let mut resident = Mcp::resident(&world);
    resident_denies_push(&world, &root);
    let lock = world.lock_ledger();
    let (command, event) = (hook(&world), call(&root, "later", "git push"));
    let waiting = std::thread::spawn(move || run(command, &event));
    // Only a resident that has taken the event waits to record it.
    await_blocked_on_a_lock(resident.child.id());
    resident.child.kill().unwrap();
    resident.child.wait().unwrap();
    drop(lock);
    let (by, said) = waiting.join().unwrap();
    assert!(by == By::Itself && said.contains("Not now."), "{said}");
}

#[test]
fn a_hook_that_might_decide_otherwise_decides_by_itself() {
    let mut world = with_a_rule();
    let program = world.user.join("hcx");
    std::os::unix::fs::symlink(&world.program, &program).unwrap();
    world.sh("cp --remove-destination \"$(realpath ../hcx)\" ../hcx");
    world.program = program;
    let (_resident, root) = (Mcp::resident(&world), Thread::root(&world, "root"));
    resident_denies_push(&world, &root);

    let mut in_another_scope = hook(&world);
    in_another_scope.env("HCX_SCOPE", "another");
    let mut in_another_folder = hook(&world);
    in_another_folder.current_dir(world.project.join(".codex"));
    let mut of_another_parent = world.command("sh");
    of_another_parent.args(["-c", "../hcx hook; true"]);
    for command in [in_another_scope, in_another_folder, of_another_parent] {
        assert_eq!(push_is_denied(command, &root), By::Itself);
    }
    let long = format!("git push {}", "x".repeat(200_000));
    let (by, said) = run(hook(&world), &call(&root, "long", &long));
    assert!(by == By::Itself && said.contains("Not now."));

    world.sh("cp ../hcx ../upgrade; mv ../upgrade ../hcx");
    assert_eq!(push_is_denied(hook(&world), &root), By::Itself);
}

#[test]
fn only_a_process_that_can_write_the_home_is_heard() {
    let world = with_a_rule();
    let (_resident, root) = (Mcp::resident(&world), Thread::root(&world, "root"));
    let [socket, lock] = &files_of_residents(&world)[..] else {
        panic!()
    };
    // A turn's first call is never relayed.
    root.shell();
    let reply = |proof: Option<File>| {
        let mut stream = UnixStream::connect(socket).unwrap();
        let files = Vec::from_iter(proof.iter().map(File::as_fd));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        _ = sendmsg(
            &stream,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::empty(),
        );
        _ = stream.write_all(call(&root, "forged", "git push").as_bytes());
        _ = stream.shutdown(std::net::Shutdown::Write);
        let mut reply = String::new();
        _ = stream.read_to_string(&mut reply);
        reply
    };
    for proof in [
        None,
        File::open(lock).ok(),
        File::create(world.project.join("own")).ok(),
    ] {
        assert_eq!(reply(proof), "");
    }
    assert_has!(reply(File::create(lock).ok()), "Not now.");
}
