//! The administrator's settings, and seeing which settings are in force.

use super::*;
use crate::support::rig::isolated;

/// The value in force, and whose it is.
#[track_caller]
fn in_force(world: &World, key: &str) -> (Value, String) {
    let all = world.json(&["config"]);
    let setting = all["settings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["key"] == key)
        .expect(key);
    (
        setting["value"].clone(),
        setting["origin"].as_str().unwrap().into(),
    )
}

/// Gives the test a private /etc, with the administrator's file in it. It must run inside `isolated`.
fn administer(world: &World, settings: &str) {
    world.write("../etc/hcx/config.toml", settings);
    world.sh("mount --bind ../etc /etc");
}

#[test]
fn neither_user_nor_project_can_loosen_the_administrators_settings() {
    isolated(|| {
        let loosening = "policies.rules.mode = 'off'\npolicies.budget.mode = 'off'\nbudget.session.tokens = '9M'\ntoolsets.ledger = false\n";
        let world = World::with(loosening);
        world.configure(&format!(
            "{loosening}budget.at_limit = 'hold'\nbudget.day.tokens = '3M'"
        ));
        administer(
            &world,
            &format!(
                "budget.at_limit = 'deny'\nbudget.session.tokens = 1000\nbudget.ceiling.tokens = '1M'\n{NO_PUSH}"
            ),
        );

        for (key, value, origin) in [
            ("budget.session.tokens", json!(1000), "administrator"),
            ("budget.at_limit", json!("deny"), "administrator"),
            ("budget.day.tokens", json!(3_000_000), "user"),
            ("policies.budget.mode", json!("enforce"), "default"),
            ("toolsets.ledger", json!(true), "default"),
        ] {
            assert_eq!(in_force(&world, key), (value, origin.into()), "{key}");
        }
        let root = Thread::root(&world, "root");
        assert_denied!(run(&root, "git push"), "Leave pushing");
        assert!(!is_denied(&root.shell()));
        root.spend(2_000);
        assert!(is_denied(&root.shell()));

        // Breaking their own file does not free the user of the administrator's.
        world.configure("not toml");
        assert!(is_denied(&run(&Thread::root(&world, "other"), "git push")));
    });
}

#[test]
fn an_administrators_pack_is_kept_beside_their_file() {
    isolated(|| {
        let (_pack, url) = packs::pack();
        let world = World::new();
        administer(&world, "");
        world
            .hcx(&["policy", "add", &url, "--in", "/etc/hcx/config.toml"])
            .ok();
        assert!(!world.home.join("packs").exists());
        assert_denied!(
            run(&Thread::root(&World::new(), "root"), "git push"),
            "Leave pushing"
        );
        assert_has!(world.hcx(&["config"]).ok(), "administrator's pack");
    });
}

#[test]
fn config_names_the_file_that_decides_and_shows_no_token() {
    let world = World::with(
        "budget.ceiling = { tokens = '2M', cost_usd = 1.5 }\nchecks.test.run = ['true']",
    );
    world.configure(&format!("budget.ceiling.tokens = '1M'\nserver = {{ url = 'http://127.0.0.1:1', token = 'hcx_secret' }}\n{NO_PUSH}"));
    assert_eq!(
        in_force(&world, "budget.ceiling.tokens"),
        (json!(1_000_000), "user".into())
    );
    assert_eq!(
        in_force(&world, "budget.ceiling.cost_usd"),
        (json!(1.5), "project".into())
    );
    assert_eq!(
        in_force(&world, "tasks.max_attempts"),
        (json!(3), "default".into())
    );
    assert_eq!(
        in_force(&world, "rules[1]").0["commands"],
        json!(["git push"])
    );
    let text = world.hcx(&["config"]).ok();
    assert_has!(text, "checks.test.run", "server.url", ".codex/hcx.toml");
    assert!(!text.contains("hcx_secret"));
}
