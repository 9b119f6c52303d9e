//! A standby takes over from a primary that has crashed.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::cluster::PASSWORD;
use crate::support::rig::isolated;
use crate::support::*;

#[test]
fn a_promoted_standby_takes_over_under_load_with_nothing_lost_or_doubled() {
    const WORKERS: usize = 4;
    const ROUNDS: usize = 20;
    isolated(|| {
        let mut primary = Cluster::with("fsync = off");
        let standby = primary.standby("port = 5433");
        let mut home = World::new();
        home.set("HCX_DATABASE_URL", format!("postgres://hcx:{PASSWORD}@127.0.0.1:5432,127.0.0.1:5433/team?target_session_attrs=primary"));
        let server = Served::start(&home, &["serve"]);
        let client = server.admit(&home, World::new(), &["first"]);
        let names = Vec::from_iter((0..WORKERS).map(|n| format!("part{n}")));
        let root = Thread::director(
            &client,
            json!({}),
            &Vec::from_iter(names.iter().map(|name| (name.as_str(), json!({})))),
        );
        let children = Vec::from_iter((1..=WORKERS).map(|n| root.spawn(&format!("t{n}"))));
        let used = || client.json(&["usage"])["total"].take();
        let calls_before = used()["tool_calls"].as_u64().unwrap() as usize;

        let progress = AtomicUsize::new(0);
        std::thread::scope(|threads| {
            for (child, name) in children.into_iter().zip(&names) {
                let (client, progress) = (&client, &progress);
                threads.spawn(move || {
                    for round in 0..ROUNDS {
                        child.spend(100);
                        assert_eq!(child.shell()["permissionDecision"], Value::Null);
                        let message = json!({ "objective": format!("{name} {round}"), "request_id": format!("{name}-{round}") });
                        eventually("the write is acknowledged", || client.agent(&format!("{name}-{round}")).call("mission_create", message.clone())["error"].is_null());
                        progress.fetch_add(1, Relaxed);
                    }
                });
            }
            eventually("the work is under way", || {
                progress.load(Relaxed) > 3 * WORKERS
            });
            primary.crash();
            standby.sql("SELECT pg_promote()");
        });

        assert_eq!(client.count("mission_created"), 1 + WORKERS * ROUNDS);
        root.hook("PreModelRequest", json!({}));
        let used = client
            .operator()
            .ok("budget_report", json!({ "mission_id": "m1" }))["used"]
            .take();
        assert_eq!(
            json!([used["tokens"], used["tool_calls"]]),
            json!([100 * WORKERS * ROUNDS, calls_before + WORKERS * ROUNDS])
        );
        client.hcx(&["audit", "verify"]).ok();
    });
}
