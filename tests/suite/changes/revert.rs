//! `hcx revert`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use proptest::prelude::*;

use super::*;

#[test]
fn a_later_edit_is_kept_and_a_conflict_touches_nothing() {
    let world = project("");
    world.sh("seq 20 > a/one");
    let sol = two_tasks(&world);
    work(
        &world,
        "t1",
        "sed -i 1s/.*/worker/ a/one; echo new > a/new; rm a/two",
    );
    sol.ok("result_verify", approval("t1"));
    let submitted = world.read("a/one");

    for (conflict, named, repair) in [
        (
            "sed -i 1s/.*/person/ a/one",
            "a/one",
            "sed -i 1s/.*/worker/ a/one",
        ),
        ("echo person >> a/new", "a/new", "echo new > a/new"),
        (
            "mkdir a/two; echo person > a/two/ignored.log",
            "a/two",
            "rm -r a/two",
        ),
    ] {
        world.sh(conflict);
        let before = contents(&world.project);
        assert_has!(world.refused(&["revert", "t1"], "conflict"), named);
        assert!(contents(&world.project) == before, "{conflict}");
        world.sh(repair);
    }

    world.sh("echo person >> a/one; chmod 600 a/one");
    assert_eq!(
        world.json(&["revert", "t1"])["files"],
        json!(["a/new", "a/one", "a/two"])
    );
    assert_eq!(world.read("a/one"), world.sh("seq 20; echo person"));
    assert_eq!(world.sh("stat -c %a a/one; ls a"), "600\none\ntwo\n");
    assert_eq!(world.json(&["revert", "t1"])["files"], json!([]));

    world.hcx(&["revert", "t1", "--undo"]).ok();
    assert_eq!(world.read("a/one"), submitted + "person\n");
    assert_eq!(world.sh("ls a"), "new\none\n");
    world.refused(&["revert", "t1", "--undo"], "invalid_state");
}

#[test]
fn an_uncertain_change_is_reverted_only_when_named() {
    let world = project("");
    two_tasks(&world);
    work(&world, "t1", "echo x >> a/one; echo person >> notes");
    let reverted = world.json(&["revert", "t1"]);
    assert_eq!(
        (&reverted["files"], &reverted["uncertain"]),
        (&json!(["a/one"]), &json!(["notes"]))
    );
    assert_eq!(world.read("notes"), "notes\nperson\n");
    world.refused(&["revert", "t1", "b/one"], "not_found");
    world.hcx(&["revert", "t1", "notes"]).ok();
    assert_eq!(world.read("notes"), "notes\n");
}

#[test]
fn a_revert_is_the_persons_and_no_running_task_answers_for_it() {
    let mut world = project("");
    let sol = two_tasks(&world);
    work(&world, "t1", "echo x >> a/one");
    sol.ok("result_verify", approval("t1"));
    claim(&world, "t2");
    world.refused(&["revert", "t2"], "invalid_state");
    world.set("CODEX_THREAD_ID", "agent");
    world.refused(&["revert", "t1"], "forbidden");
    world.env.remove("CODEX_THREAD_ID");
    world.hcx(&["revert", "t1"]).ok();
    assert_eq!(submit(&world, "t2")["warnings"], Value::Null);
    assert_has!(world.hcx(&["report"]).ok(), "t1 a was reverted in `a/one`");
}

/// Names that git, a shell or a pathspec would read as something else. The last two lie in a folder of the same name as
/// the first, so files and folders replace each other.
const NAMES: [&[u8]; 12] = [
    b"plain",
    b"with space ",
    b"-dash",
    b"line\nbreak",
    b"\"quo\\te\"\t",
    b":(glob)*",
    "名前é".as_bytes(),
    b"not\xffutf8",
    b"not\xfeutf8",
    b"aux.git~1",
    b"plain/inner",
    b"plain/deep/er",
];

#[derive(Clone, Debug)]
enum Edit {
    Write(usize, Vec<u8>),
    Delete(usize),
    Rename(usize, usize),
    ToggleExecutable(usize),
    Link(usize, usize),
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let name = || 0..NAMES.len();
    let bytes = prop_oneof![
        "[ab\r\n]{0,12}".prop_map(String::into_bytes),
        prop::collection::vec(any::<u8>(), 0..12)
    ];
    let edit = prop_oneof![
        3 => (name(), bytes).prop_map(|(name, bytes)| Edit::Write(name, bytes)),
        1 => name().prop_map(Edit::Delete),
        2 => (name(), name()).prop_map(|(from, to)| Edit::Rename(from, to)),
        2 => name().prop_map(Edit::ToggleExecutable),
        2 => (name(), name()).prop_map(|(name, target)| Edit::Link(name, target)),
    ];
    prop::collection::vec(edit, 0..14)
}

/// Removes whatever stands at `path` or in the way to it, and makes its folder.
fn make_room(folder: &Path, path: &Path) {
    let mut on_the_way: Vec<_> = path.ancestors().take_while(|it| *it != folder).collect();
    on_the_way.reverse();
    for blocker in on_the_way {
        _ = fs::remove_file(blocker);
    }
    _ = fs::remove_dir_all(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
}

fn apply(folder: &Path, edits: &[Edit]) {
    let name = |index: usize| Path::new(OsStr::from_bytes(NAMES[index]));
    for edit in edits {
        let present = contents(folder);
        match *edit {
            Edit::Write(file, ref bytes) => {
                make_room(folder, &folder.join(name(file)));
                fs::write(folder.join(name(file)), bytes).unwrap();
            }
            Edit::Link(file, target) => {
                make_room(folder, &folder.join(name(file)));
                std::os::unix::fs::symlink(name(target), folder.join(name(file))).unwrap();
            }
            Edit::Delete(file) if present.contains_key(name(file)) => {
                fs::remove_file(folder.join(name(file))).unwrap()
            }
            Edit::Rename(from, to) if present.contains_key(name(from)) => {
                let aside = folder.join("aside");
                fs::rename(folder.join(name(from)), &aside).unwrap();
                make_room(folder, &folder.join(name(to)));
                fs::rename(aside, folder.join(name(to))).unwrap();
            }
            Edit::ToggleExecutable(file)
                if present.contains_key(name(file)) && !folder.join(name(file)).is_symlink() =>
            {
                let mode = present[name(file)].0 ^ 0o111;
                fs::set_permissions(folder.join(name(file)), fs::Permissions::from_mode(mode))
                    .unwrap();
            }
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 60, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reverting_one_worker_leaves_all_else_byte_for_byte(
        committed in edits(),
        uncommitted in edits(),
        first in edits(),
        second in edits(),
        afterwards in edits(),
    ) {
        let world = project("");
        let [ours, theirs, persons] = ["a", "b", "c"].map(|name| world.project.join(name));
        world.write("c/kept", "");
        let everywhere = |edits| [&ours, &theirs, &persons].map(|folder| apply(folder, edits));
        everywhere(&committed);
        world.git(&["add", "-A"]);
        world.git(&["commit", "-qm", "More"]);
        everywhere(&uncommitted);
        let originals = [&ours, &theirs].map(|folder| contents(folder));

        let sol = two_tasks(&world);
        claim(&world, "t1");
        let (early, late) = first.split_at(first.len() / 2);
        apply(&ours, early);
        claim(&world, "t2");
        apply(&theirs, &second);
        apply(&ours, late);
        for task in ["t1", "t2"] {
            submit(&world, task);
        }
        for (task, folder, original) in [("t1", &ours, &originals[0]), ("t2", &theirs, &originals[1])] {
            sol.ok("result_verify", approval(task));
            let now = contents(folder);
            let differing = now.iter().filter(|&(path, file)| original.get(path) != Some(file)).count();
            let deleted = original.keys().filter(|path| !now.contains_key(*path)).count();
            let changes = world.changes(task);
            prop_assert_eq!(changes.len(), differing + deleted, "{:?}", changes);
            let prefix = format!(" {}/", folder.file_name().unwrap().display());
            prop_assert!(changes.iter().all(|it| it.contains(&prefix) && !it.ends_with('?')), "{:?}", changes);
        }
        apply(&persons, &afterwards);

        let all = || [&ours, &theirs, &persons].map(|folder| contents(folder));
        let before = all();
        world.hcx(&["revert", "t1"]).ok();
        prop_assert_eq!(all(), [&originals[0], &before[1], &before[2]].map(Clone::clone));
        if before[0] != originals[0] {
            world.hcx(&["revert", "t1", "--undo"]).ok();
            prop_assert_eq!(all(), before);
        }
    }
}

#[test]
fn a_file_that_was_only_ignored_is_neither_shown_nor_deleted() {
    let world = project("");
    world.sh(
        "printf '.env\\nprivate/\\ndraft\\n' > .gitignore; git add .; git commit -qm ignore
        mkdir private; echo secret | tee .env private/key draft",
    );
    world.mission(&[("a", json!({}))]);
    work(
        &world,
        "t1",
        "echo '*.log' > .gitignore; echo more >> draft",
    );
    assert_eq!(
        world.changes("t1"),
        ["changed .gitignore", "changed draft?"]
    );
    world.hcx(&["revert", "t1"]).ok();
    assert_eq!(
        world.sh("cat .env private/key draft"),
        "secret\nsecret\nsecret\nmore\n"
    );
}
