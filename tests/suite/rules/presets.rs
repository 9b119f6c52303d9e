//! The rules that come with hcx, and approving a command for good.

use super::*;
use crate::assert_has;

#[test]
fn each_preset_passes_its_cases() {
    for preset in ["irreversible", "secrets", "git"] {
        World::new()
            .hcx(&[
                "policy",
                "test",
                &format!(
                    "{}/host/assets/presets/{preset}",
                    env!("CARGO_MANIFEST_DIR")
                ),
            ])
            .ok();
    }
}

#[test]
fn a_delete_is_asked_about_only_if_no_snapshot_holds_what_it_takes() {
    let world = World::with("presets = ['irreversible']");
    world.sh("printf 'data/\\ndist/\\n.env\\n' > .gitignore; mkdir -p src/a app/data data dist ../notes; touch src/a/f app/data/f data/f dist/f src/.env ../notes/f; ln -s ../notes link; truncate -s 9M large");
    let root = Thread::root(&world, "root");
    let asked = [
        "rm -rf data",
        "rm -r app",
        "rm -rf data/*",
        "rm -rf .git",
        "rm -rf .",
        "rm -rf *",
        "rm -rf ../notes",
        "rm -rf ~/notes",
        "cd .. && rm -R notes",
        "rm -rf link/",
        "rm -rf {src,data}",
        "d=data; rm -rf \"$d\"",
        "find data -delete",
        "npx rimraf data",
        "rm -rf large",
        "rm -rf /",
    ];
    let passed = [
        "rm -rf src",
        "rm -rf src/*",
        "rm -rf dist",
        "rm -rf missing",
        "rm -rf link",
        "rm -rf /tmp/x",
        "rm -rf \"$TMPDIR/x\"",
        "rm -rf ~/.cache/x",
        "rm data/f",
        "find . -name '*.pyc' -delete",
    ];
    asked
        .iter()
        .for_each(|command| assert_has!(run(&root, command), "Undo cannot bring it back"));
    passed
        .iter()
        .for_each(|command| assert!(!is_denied(&run(&root, command)), "{command}"));
    world.configure("history.enabled = false");
    assert!(is_denied(&run(&root, "rm -rf src")));
}

#[test]
fn always_remembers_one_exact_command_for_one_project() {
    let world = World::with("presets = ['irreversible']");
    let root = Thread::root(&world, "root");
    assert!(is_denied(&run(&root, "git push -f origin topic")));
    assert_has!(world.hcx(&["inbox"]).ok(), "--always");
    world
        .hcx(&[
            "approve",
            world.inbox()[0]["id"].as_str().unwrap(),
            "--always",
        ])
        .ok();
    let later = Thread::root(&world, "later");
    assert_eq!(
        [
            "git push -f origin topic",
            "git push -f origin topic",
            "git push -f origin main"
        ]
        .map(|it| is_denied(&run(&later, it))),
        [false, false, true]
    );

    world.sh("cp -r . ../other");
    let verdict = |folder: &str| {
        Ran::of(
            world
                .hcx_command(&["policy", "eval", "git push -f origin topic", "--json"])
                .current_dir(world.user.join(folder)),
            b"",
        )
        .json()["verdict"]
            .take()
    };
    assert_eq!(["project", "other"].map(verdict), ["allow", "ask"]);
    world.write(".codex/hcx.toml", NO_PUSH);
    assert!(is_denied(&run(&later, "git push -f origin topic")));
}

#[test]
fn always_does_not_answer_a_servers_rule() {
    let (home, _server, first, _) = crate::team::team("presets = ['irreversible']");
    let root = Thread::root(&first, "root");
    first.configure(&format!(
        "[projects.'{}']\nalways = [{{ command = 'git push -f' }}]",
        first.project.display()
    ));
    assert!(is_denied(&run(&root, "git push -f")));
    assert_eq!(first.inbox()[0]["may_be_remembered"], Value::Null);
    drop(home);
}

#[test]
fn what_a_person_reads_of_the_rules() {
    let world = World::with(&format!("presets = ['git']\n{NO_PUSH}"));
    world.configure("presets = ['git']");
    let commands = [
        &["list"][..],
        &["show"],
        &["eval", "cd x && git push"],
        &["eval", "git reset --hard"],
        &["eval", "ls"],
    ];
    let shown = commands
        .map(|words| {
            format!(
                "$ hcx policy {}\n{}",
                words.join(" "),
                world.hcx(&[&["policy"], words].concat()).ok()
            )
        })
        .join("\n");
    insta::with_settings!({ filters => vec![(r"\b[0-9a-f]{12}\b", "[digest]")] }, { insta::assert_snapshot!(shown.replace(world.user.to_str().unwrap(), "~")) });
    world.write(".codex/hcx.toml", "[budget]\npresets = ['git']");
    assert_has!(
        world.refused(&["policy", "list"], "invalid_argument"),
        "top of the file"
    );
}
