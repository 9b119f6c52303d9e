//! Several servers on one database.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use crate::assert_has;
use crate::support::rig::isolated;
use crate::support::*;

fn metrics(server: &Served, client: &World) -> String {
    let bearer = format!("Bearer {}", client.env["HCX_TOKEN"]);
    http(
        &format!("{}/metrics", server.url),
        &[("authorization", &bearer)],
        None,
    )
    .1
}

#[test]
fn of_32_claimants_through_three_servers_one_wins() {
    isolated(|| {
        let fleet = Fleet::start("");
        assert_eq!(
            fleet
                .cluster
                .sql("SELECT format FROM migrations ORDER BY 1"),
            "2\n3"
        );
        let client = fleet.admit(World::new(), &["first"]);
        client.mission(&[("a", json!({}))]);
        let replies = std::thread::scope(|threads| {
            let client = &client;
            let claims = (0..32).map(|n| {
                threads.spawn(move || client.agent(&format!("w{n}")).call("task_claim", id("t1")))
            });
            Vec::from_iter(
                Vec::from_iter(claims)
                    .into_iter()
                    .map(|it| it.join().unwrap()),
            )
        });
        let losers = replies
            .iter()
            .filter(|it| it["error"]["code"] == "lease_conflict");
        assert_eq!(
            (losers.count(), client.count("task_claimed")),
            (31, 1),
            "{replies:#?}"
        );
        for server in &fleet.servers {
            assert_has!(metrics(server, &client), r#"route="/rpc/v3",status="409""#);
        }
    });
}

#[test]
fn what_one_server_takes_the_others_have() {
    isolated(|| {
        let fleet = Fleet::start("");
        let [sender, reader] = [0, 1].map(|n| {
            fleet.servers[n].admit(&fleet.homes[n], World::new(), &[&format!("client{n}")])
        });
        reader.bus("register --agent b", &[]);
        // A poll that nothing wakes looks again only after five seconds.
        let started = Instant::now();
        let mut poll = reader.hcx_command(&[
            "bus", "poll", "--agent", "b", "--claim", "--wait", "20", "--json",
        ]);
        let poll = poll.stdout(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(Duration::from_secs(1));
        sender.bus("send --from a --to b --text hello", &[]);
        assert_eq!(Ran::finish(poll).json()["messages"][0]["text"], "hello");
        assert!(started.elapsed() < Duration::from_secs(5));

        let stamp = |n: usize| {
            let bearer = format!("Bearer {}", reader.env["HCX_TOKEN"]);
            let url = format!("{}/api/about", fleet.servers[n].url);
            let (_, reply) = http(
                &url,
                &[("authorization", &bearer)],
                Some(r#"{"arguments":{}}"#),
            );
            reply.parse::<Value>().unwrap()["stamp"].take()
        };
        eventually("the dashboard's stamp is the same everywhere", || {
            stamp(1) == stamp(2)
        });
        let before = stamp(1);
        let content = "0123456789".repeat(700_000);
        sender.write("large.txt", &content);
        let stored = sender
            .agent("sol")
            .ok("artifact_put", json!({ "path": "large.txt" }));
        assert!(
            reader
                .hcx(&["artifact", "get", stored["sha256"].as_str().unwrap()])
                .ok()
                == content
        );
        assert_ne!(stamp(1), before);
        for home in &fleet.homes {
            assert_eq!(
                home.sh("find ../.local -name 'ledger*' -o -path '*/artifacts/*'"),
                ""
            );
        }

        fleet.homes[2].hcx(&["token", "revoke", "client1"]).ok();
        assert_has!(reader.refused(&["status"], "forbidden"), "revoked");
    });
}

#[test]
fn killing_servers_and_the_database_loses_and_doubles_nothing() {
    isolated(|| {
        let mut fleet = Fleet::start("");
        let clients = ["a", "b", "c"].map(|name| {
            let mut client = fleet.admit(World::new(), &[name]);
            client.set("HCX_SCOPE", name);
            client.bus("register --agent", &[name]);
            client.mission(&[]);
            client
        });
        let (is_over, acknowledged) = (AtomicBool::new(false), AtomicUsize::new(0));
        // Neither of these writes is the same the second time, so one that was applied twice would show.
        let write = |client: &World, writer: usize| {
            let name = &client.env["HCX_SCOPE"];
            let mut mcp = Mcp::connect(client, &["--as", name]);
            let steps = (0..).take_while(|_| !is_over.load(Relaxed)).map(|step| {
                let text = format!("{name}-{writer}-{step}");
                let reply = match writer {
                    0 => mcp.call(
                        "message_send",
                        json!({ "to": name, "text": text }),
                        json!({}),
                    ),
                    _ => mcp.call(
                        "mission_create",
                        json!({ "objective": text }),
                        json!({ "threadId": text }),
                    ),
                };
                let error = &reply["error"]["code"];
                assert!(
                    error.is_null() || error == "busy" || error == "storage_error",
                    "{reply}"
                );
                acknowledged.fetch_add(error.is_null().into(), Relaxed);
                (text, error.is_null())
            });
            Vec::from_iter(steps)
        };
        let writes: Vec<_> = std::thread::scope(|threads| {
            let write = &write;
            let writers = clients
                .iter()
                .flat_map(|client| [0, 1, 2].map(|n| threads.spawn(move || write(client, n))));
            let writers = Vec::from_iter(writers);
            let await_writes = || {
                let wanted = acknowledged.load(Relaxed) + 30;
                eventually("more is written", || {
                    acknowledged.load(Relaxed) > wanted || writers.iter().any(|it| it.is_finished())
                });
            };
            for round in 0..9 {
                await_writes();
                fleet.replace(round % 3);
                if round % 3 == 1 {
                    await_writes();
                    fleet.cluster.crash();
                    fleet.cluster.resume();
                }
            }
            await_writes();
            is_over.store(true, Relaxed);
            writers
                .into_iter()
                .flat_map(|it| it.join().unwrap())
                .collect()
        });

        let mut stored = BTreeMap::<String, u32>::new();
        for line in fleet.homes[0].hcx(&["export", "--all"]).ok().lines() {
            let record: Value = line.parse().unwrap();
            if record["type"] == "message" || record["type"] == "mission" {
                let text = record["text"].as_str().or(record["objective"].as_str());
                *stored.entry(text.unwrap().into()).or_default() += 1;
            }
        }
        for (text, was_acknowledged) in &writes {
            let count = stored.get(text).copied().unwrap_or(0);
            assert!(
                count == 1 || count == 0 && !was_acknowledged,
                "{text} is stored {count} times"
            );
        }
        assert_eq!(clients[0].json(&["audit", "verify"])["ok"], true);
    });
}

#[test]
fn a_server_is_ready_while_its_database_is_and_says_when_its_settings_differ() {
    isolated(|| {
        let mut fleet = Fleet::start("budget.ceiling.tokens = 1000\nserver.on_outage = 'allow'");
        let client = fleet.servers[0].admit(&fleet.homes[0], World::new(), &["first"]);
        let child = Thread::director(&client, json!({}), &[("a", json!({}))]).spawn("t1");
        let is_in_step =
            |fleet: &Fleet| (0..3).all(|n| fleet.readiness(n) == (200, "ready\n".into()));
        assert!(is_in_step(&fleet));

        fleet.homes[0].configure("budget.ceiling.tokens = 2000");
        eventually("it has noticed", || {
            fleet
                .readiness(0)
                .1
                .contains("differ from those of 2 of its peers")
        });
        eventually("a peer has noticed", || {
            fleet.readiness(1).1.contains("1 of its peers")
        });
        assert_eq!(fleet.readiness(0).0, 200);
        assert_has!(metrics(&fleet.servers[0], &client), "hcx_differing_peers 2");
        assert_has!(client.hcx(&["doctor"]).stdout, "2 of its peers");
        fleet.homes[0].configure(
            "# The same.\n[server]\non_outage = \"allow\"\n[budget]\nceiling = { tokens = 1_000 }",
        );
        eventually("they agree", || is_in_step(&fleet));

        // Without its database a server is down as far as a hook goes, and the call is counted later.
        fleet.cluster.crash();
        assert_eq!(fleet.readiness(0).0, 503);
        let payload = child.payload(
            "PreToolUse",
            json!({ "tool_name": "Bash", "tool_input": { "command": "ls" } }),
        );
        let ran = Ran::of(
            &mut client.hcx_command(&["hook"]),
            payload.to_string().as_bytes(),
        );
        assert_has!(
            ran.ok(),
            "other calls are judged",
            "database is unavailable"
        );
        fleet.cluster.resume();
        assert_eq!(fleet.readiness(0).0, 200);
        child.shell();
        assert_eq!(client.json(&["usage"])["by_task"][1]["tool_calls"], 2);
    });
}

#[test]
fn a_server_whose_clock_is_wrong_ends_no_lease() {
    let (home, _server, first, _) = Store::Postgres.team("server.mission_guests.first = ['third']");
    first.mission(&[("a", json!({}))]);
    first.agent("worker").ok("task_claim", id("t1"));
    let mut command = home.hcx_command(&["serve"]);
    // The `faketime` program would stay as the server's parent, so only its settings are taken.
    let library = home.sh("faketime -f +2d printenv LD_PRELOAD");
    command
        .env("LD_PRELOAD", library.trim())
        .env("FAKETIME", "+2d")
        .env("DONT_FAKE_MONOTONIC", "1");
    let ahead = Served::of(command, 0);
    let third = ahead.admit(&home, World::new(), &["third"]);
    third
        .agent("other")
        .refused("task_claim", id("t1"), "lease_conflict");
}

#[test]
fn a_project_whose_writer_is_stuck_delays_no_other() {
    let (home, _server, stuck, mut other) = Store::Postgres.team("");
    other.set("HCX_SCOPE", "other");
    stuck.mission(&[]);
    let cluster = home.database.as_ref().unwrap();
    let mut holder = cluster
        .psql()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(
        holder.stdin.as_ref().unwrap(),
        "BEGIN; SELECT id FROM scopes WHERE name = 'app' FOR UPDATE;"
    )
    .unwrap();
    BufReader::new(holder.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();

    std::thread::scope(|threads| {
        // More than the server runs at once.
        let remember = |n: usize| {
            stuck.agent("a").ok(
                "remember_memory",
                json!({ "text": format!("Fact number {n}") }),
            )
        };
        let writers = Vec::from_iter((0..12).map(|n| threads.spawn(move || remember(n))));
        eventually("they wait", || {
            cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()") == "4"
        });
        other.mission(&[("a", json!({}))]);
        assert_eq!(other.finish("t1", "worker")["committed"], true);
        assert!(writers.iter().all(|writer| !writer.is_finished()));
        drop(holder.stdin.take());
    });
    holder.wait().unwrap();
    assert_eq!(home.rows("memories"), 12);
}

#[test]
fn one_tokens_day_is_charged_in_full_from_many_projects_at_once() {
    let (home, _server, first, _) = Store::Postgres.team("budget.day.tokens = 1000000");
    std::thread::scope(|threads| {
        for project in 0..6 {
            let mut client = World::new();
            for variable in ["HCX_URL", "HCX_TOKEN"] {
                client.set(variable, &first.env[variable]);
            }
            client.set("HCX_SCOPE", project);
            threads.spawn(move || {
                let root = Thread::root(&client, &format!("root{project}"));
                for _ in 0..15 {
                    root.spend(100);
                    assert_eq!(root.shell(), Value::Null);
                }
            });
        }
    });
    assert_eq!(
        home.rows("limit_records WHERE key LIKE 'day %' AND doc LIKE '%\"tokens\":9000,%'"),
        1
    );
}
