//! One set of policies for many repositories.

use super::*;
use crate::team::team;

/// A pack as `policy new` writes it, committed and tagged `v1`, with its URL.
pub fn pack() -> (World, String) {
    let pack = World::new();
    pack.hcx(&["policy", "new", "--pack", "."]).ok();
    pack.commit();
    pack.git(&["tag", "v1"]);
    let url = format!("file://{}", pack.project.display());
    (pack, url)
}

fn forbid_deploying_instead(pack: &World) {
    pack.write(
        "hcx.toml",
        pack.read("hcx.toml").replace("git push", "make deploy"),
    );
    pack.commit();
}

/// Whether a push and a deployment are denied.
fn denies(world: &World) -> [bool; 2] {
    let root = Thread::root(world, "root");
    ["git push", "make deploy"].map(|command| is_denied(&run(&root, command)))
}

#[test]
fn a_new_pack_passes_its_own_tests_and_fails_them_when_a_rule_is_lost() {
    let (pack, _) = pack();
    assert_eq!(pack.json(&["policy", "test"])["passed"], 3);
    forbid_deploying_instead(&pack);
    assert_has!(pack.hcx(&["policy", "test"]).stdout, "2 passed, 1 failed");
}

#[test]
fn two_repositories_share_a_pack_and_one_update_moves_each() {
    let (pack, url) = pack();
    let projects = [World::with("# Ours\n"), World::new()];
    projects[0].hcx(&["policy", "add", &url]).ok();
    projects[1]
        .hcx(&["policy", "add", "--user", pack.project.to_str().unwrap()])
        .ok();
    forbid_deploying_instead(&pack);

    for (world, flags) in projects.iter().zip([&[][..], &["--user"]]) {
        let update = |more: &[&str]| {
            world
                .hcx(&[&["policy", "update"], flags, more].concat())
                .ok()
        };
        assert_eq!(denies(world), [true, false]);
        assert_has!(
            update(&["--dry-run"]),
            "+commands = [\"make deploy\"]",
            "1 of 1 recorded requests would change",
            "would move"
        );
        assert_eq!(denies(world), [true, false]);
        update(&[]);
        assert_eq!(denies(world), [false, true]);
        assert_has!(update(&[]), "up to date");
    }
    assert!(projects[0].read(".codex/hcx.toml").contains("# Ours"));
}

#[test]
fn a_rewritten_tag_changes_nothing_and_a_missing_pack_fails_closed() {
    let (pack, url) = pack();
    let first = World::new();
    first
        .hcx(&["policy", "add", &format!("{url}@v1"), "--name", "team"])
        .ok();
    pack.write("hcx.toml", "[[rules]]\ncommands = ['make deploy']");
    pack.git(&[
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@example.com",
        "commit",
        "-a",
        "--amend",
        "-m",
        "Rewritten",
    ]);
    pack.git(&["tag", "--force", "v1"]);
    assert_has!(first.hcx(&["policy", "update"]).ok(), "has been moved");
    assert_eq!(denies(&first), [true, false]);

    let clone = World::with(&first.read(".codex/hcx.toml"));
    assert_denied!(
        Thread::root(&clone, "root").shell(),
        "team",
        "hcx policy fetch"
    );
    assert_eq!(clone.json(&["policy", "fetch"])["fetched"], json!(["team"]));
    assert_eq!(denies(&clone), [true, false]);

    clone.hcx(&["policy", "update", "--to", "v1"]).ok();
    assert_eq!(denies(&clone), [false, true]);
    clone.hcx(&["policy", "remove", "team"]).ok();
    assert_eq!(denies(&clone), [false, false]);
}

#[test]
fn a_pack_ships_components_and_can_be_monitored_first() {
    let (pack, url) = pack();
    pack.write(
        "policies/asker.wasm",
        std::fs::read(fixture("asker.wasm")).unwrap(),
    );
    pack.write(
        "hcx.toml",
        format!(
            "policies.asker.path = 'policies/asker.wasm'\npolicies.spawn.mode = 'off'\n{NO_PUSH}"
        ),
    );
    pack.commit();
    let world = World::new();
    let root = Thread::root(&world, "spawner");
    let spawn = || {
        root.tool(
            "collaborationspawn_agent",
            json!({ "task_name": "helper", "message": "x" }),
        )
    };

    world
        .hcx(&["policy", "add", &url, "--mode", "monitor"])
        .ok();
    assert_eq!(
        (denies(&world), is_denied(&spawn())),
        ([false, false], false)
    );
    assert_has!(
        world.hcx(&["policy", "log"]).ok(),
        "rules (monitor)",
        "asker (monitor)"
    );
    assert_eq!(
        world.json(&["policy", "list"])["policies"][0]["mode"],
        "enforce"
    );

    // The change of mode leaves the pin where it is.
    forbid_deploying_instead(&pack);
    world
        .hcx(&["policy", "add", &url, "--mode", "enforce"])
        .ok();
    assert_eq!((denies(&world), is_denied(&spawn())), ([true, false], true));
}

#[test]
fn a_pack_is_trusted_no_more_than_the_file_that_names_it() {
    let (pack, url) = pack();
    let world = World::with("# Ours\n");
    for (settings, expected) in [
        (
            "budget.at_limit = 'deny'",
            "a project cannot set budget.at_limit",
        ),
        ("notify = ['sh']", "a pack cannot set notify"),
        ("sandbox.exempt = [['sh']]", "a pack cannot set sandbox"),
        (
            "policies.mine = { path = '../mine.wasm' }",
            "outside the pack",
        ),
        (
            "policies.mine = { path = 'mine.wasm' }",
            "which is not in it",
        ),
        ("[[rules]\n", "hcx.toml, line 1"),
    ] {
        pack.write("hcx.toml", settings);
        pack.commit();
        assert_has!(
            world.refused(&["policy", "add", &url], "invalid_argument"),
            expected
        );
        assert_eq!(world.read(".codex/hcx.toml"), "# Ours\n");
    }
    world.refused(&["policy", "add", &format!("{url}@v9")], "not_found");
    world.refused(&["policy", "add", &format!("{url}/absent")], "not_found");

    pack.write(
        "hcx.toml",
        "policies.rules.mode = 'off'\nbudget.ceiling.tokens = 900",
    );
    pack.commit();
    world.configure(&format!("budget.ceiling.tokens = 500\n{NO_PUSH}"));
    world.hcx(&["policy", "add", &url]).ok();
    assert_eq!(denies(&world), [true, false]);
    assert_eq!(
        Thread::director(&world, json!({}), &[]).ok("mission_get", json!({}))["budget"]["tokens"],
        500
    );
}

#[test]
fn a_servers_pack_binds_its_clients_from_their_next_call() {
    let (_pack, url) = pack();
    let (home, _server, first, _) = team("");
    assert_eq!(denies(&first), [false, false]);
    home.hcx(&["policy", "add", "--user", &url]).ok();
    assert_eq!(denies(&first), [true, false]);
}
