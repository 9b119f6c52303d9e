use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_mission_on_one_machine_is_seen_from_another: codex claude;
    codex_connects_straight_to_the_server: codex;
    a_mission_completes_while_servers_are_killed_in_turn: codex;
}

fn join(rig: Rig, home: &World) -> (Rig, Served) {
    let server = Served::start(home, &["serve"]);
    let rig = Rig {
        world: server.admit(home, rig.world, &["first"]),
        ..rig
    };
    rig.init("");
    (rig, server)
}

fn a_mission_on_one_machine_is_seen_from_another(rig: Rig) {
    let home = World::new();
    home.write(
        home.home.join("config.toml"),
        "checks.made.run = ['cat', 'api.txt']",
    );
    let (rig, server) = join(rig, &home);
    let (world, model, other) = (
        &rig.world,
        &rig.model,
        server.admit(&home, World::new(), &["second"]),
    );
    assert_has!(
        world.hcx(&["doctor"]).ok(),
        "is ready",
        "first has agent access",
        rig.either(
            format!("Both use app in {}", server.url),
            "ran hcx's hook".into()
        )
    );

    let fact = "Database migrations are applied with scripts/migrate.sh";
    model.script(
        "/root",
        [
            create(json!({})),
            spawn(json!({ "task_name": "stray" })),
            allocate(&[spec("api", "terra", json!({}))]),
        ],
    );
    model.script("/root", delegate("t1", "/root/t1_api"));
    model.script(
        "/root",
        [
            approve("t1"),
            hcx("remember_memory", json!({ "text": fact })),
            close(),
        ],
    );
    model.script(
        "/root/t1_api",
        [patch("api.txt", "made"), submit("t1", &["api.txt"])],
    );
    rig.exec(&["go"]);

    assert_completed(&other, model);
    assert_eq!((model.threads().len(), other.count("spawn_denied")), (2, 1));
    assert_eq!(
        other.json(&["usage", "m1"])["total"]["tokens"],
        model.tokens("/root") + model.tokens("/root/t1_api")
    );
    assert_eq!(other.task("t1")["evidence"]["checks"][0]["passed"], true);
    assert_has!(
        Thread::root(&other, "root").prompt("How do I apply a database migration?"),
        fact
    );
    assert!(!world.home.join("ledger.sqlite").exists());

    home.hcx(&["token", "revoke", "first"]).ok();
    assert_has!(world.hcx(&["doctor"]).failed(), "unknown or revoked");
    drop(server);
    assert_has!(world.hcx(&["doctor"]).failed(), "is unavailable");
}

fn codex_connects_straight_to_the_server(rig: Rig) {
    let home = World::new();
    let (rig, server) = join(rig, &home);
    let (world, model) = (&rig.world, &rig.model);
    let connect = |scope: &str| {
        let mut config: toml_edit::DocumentMut = world.read(".codex/config.toml").parse().unwrap();
        let entry = format!(
            "url = '{}/mcp'\nbearer_token_env_var = 'HCX_TOKEN'\nhttp_headers = {{ X-Hcx-Scope = '{scope}' }}",
            server.url
        );
        config["mcp_servers"]["hcx"] = entry.parse::<toml_edit::DocumentMut>().unwrap().into_item();
        world.write(".codex/config.toml", config.to_string());
    };
    connect("other");
    assert_has!(
        world.hcx(&["doctor"]).failed(),
        "the hooks use the scope app"
    );
    connect("app");
    world.hcx(&["doctor"]).ok();

    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&[spec("api", "terra", json!({}))]),
        ],
    );
    model.script(
        "/root",
        delegate("t1", "/root/t1_api")
            .into_iter()
            .chain([approve("t1"), close()]),
    );
    model.script(
        "/root/t1_api",
        [submit("t1", &["api.txt"]), submit("t1", &[])],
    );
    rig.exec(&["go"]);

    assert_completed(world, model);
    assert_has!(
        model.last("/root/t1_api").shown(),
        "Objective of api",
        "connected straight to the server"
    );
    assert_eq!(
        world.json(&["usage", "m1"])["by_task"][1]["tokens"],
        model.tokens("/root/t1_api")
    );
}

fn a_mission_completes_while_servers_are_killed_in_turn(rig: Rig) {
    let mut fleet = Fleet::start("checks.made.run = ['cat', 'api.txt']\nserver.on_outage = 'deny'");
    let rig = Rig {
        world: fleet.admit(rig.world, &["first"]),
        ..rig
    };
    let (world, model) = rig.init("");
    model.script(
        "/root",
        [
            create(json!({})),
            allocate(&["api", "docs"].map(|name| spec(name, "terra", json!({})))),
        ],
    );
    for (task, name) in [("t1", "api"), ("t2", "docs")] {
        let (thread, file) = (format!("/root/{task}_{name}"), format!("{name}.txt"));
        model.script(
            "/root",
            delegate(task, &thread).into_iter().chain([approve(task)]),
        );
        model.script(&thread, [patch(&file, "made"), submit(task, &[&file])]);
    }
    model.script("/root", [close()]);

    let mut codex = rig.start(&["go"]);
    let mut stdout = codex.stdout.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut stdout, &mut std::io::sink()));
    let mut kills = 0;
    while codex.try_wait().unwrap().is_none() {
        fleet.replace(kills % 3);
        kills += 1;
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    Ran::finish(codex).ok();
    assert!(kills >= 3, "{kills}");
    assert_completed(world, model);
    let spent = ["/root", "/root/t1_api", "/root/t2_docs"].map(|thread| model.tokens(thread));
    assert_eq!(
        world.json(&["usage", "m1"])["total"]["tokens"],
        spent.iter().sum::<u64>()
    );
    assert_eq!(world.count("task_committed"), 2);
}
