//! What the first release stored and built. Its fixtures are never made again.

use sha2::Digest;

use crate::support::*;
use crate::{assert_denied, assert_has};

const HEADS: [&str; 3] = [
    "4bd1f0791340344201f120d14949cff0ccbb5fe6a90ea240a92a4c0a3ce32c50",
    "faf09b401b73aed3f57fd46702290103e4425c97ba4382d8c900c2f9a091f386",
    "29548c29ef2189ca9c8fd50510afca3b3936bbad7857e061764fc8289b4d46f4",
];

#[test]
fn the_first_releases_ledger_opens_whole_and_carries_on() {
    let mut world = World::new();
    world.set("HCX_SCOPE", "demo");
    assert_has!(
        world.json(&["restore", fixture("release-1/backup").to_str().unwrap()]),
        r#""artifacts":5,"#,
        r#""warnings":[]"#
    );
    let records = world.hcx(&["export", "--all"]).ok();
    for (kind, count) in [
        ("mission", 2),
        ("task", 10),
        ("agent", 11),
        ("charge", 12),
        ("event", 79),
        ("decision", 90),
        ("memory", 4),
        ("source", 1),
        ("handoff", 1),
        ("contract", 1),
        ("member", 2),
        ("message", 2),
    ] {
        assert_eq!(
            records.matches(&format!(r#"{{"type":"{kind}","#)).count(),
            count,
            "{kind}"
        );
    }

    assert_has!(
        world.hcx(&["status", "m2"]).ok(),
        "t6 tokenise",
        "84K/400K tokens",
        "waits for t7 (checked)"
    );
    // As the first release reported them, by walking the tree.
    let reserved = [json!({ "mission_id": "m2" }), id("t3")]
        .map(|account| world.operator().ok("budget_report", account)["reserved"]["tokens"].take());
    assert_eq!(reserved, [225600, 50400]);
    let task = world.task("t6");
    assert_has!(
        task,
        "Accented letters are dropped",
        "codex:luna-tokenise-2"
    );
    assert_has!(
        world
            .hcx(&[
                "artifact",
                "get",
                task["evidence"]["checks"][0]["output"].as_str().unwrap()
            ])
            .ok(),
        "def tokenise"
    );
    assert_has!(
        Thread::root(&world, "new").prompt("How are slugs joined?"),
        "k1@2"
    );
    assert_has!(
        world.operator().ok("continue_handoff", json!({})),
        "The tokeniser is committed",
        "behind a flag"
    );
    assert_has!(world.bus("status --task b1", &[]), "They pass");
    assert_has!(world.json(&["token", "list"]), "reader", "read-only");
    assert_has!(world.json(&["policy", "log"]), "outside_writes");
    let reused = json!({ "citation": "k1@2", "text": "Other", "request_id": "first" });
    world
        .agent("cli-a")
        .refused("revise_memory", reused, "idempotency_conflict");

    let sol = world.agent("sol");
    sol.ok(
        "mission_attach",
        json!({ "mission_id": "m2", "takeover": true }),
    );
    assert_eq!(
        sol.ok(
            "task_allocate",
            json!({ "tasks": [spec("more", "terra", json!({}))] })
        )["tasks"][0]["task_id"],
        "t11"
    );
    assert_eq!(world.finish("t11", "worker")["committed"], true);
    HEADS
        .iter()
        .for_each(|head| _ = world.hcx(&["audit", "verify", "--head", head]).ok());
}

#[test]
fn the_first_releases_components_decide_on_every_gate() {
    let entry = |name: &str, file: &str, settings: &str| {
        let path = fixture(&format!("release-1/{file}.wasm"));
        let sha256 = hex::encode(sha2::Sha256::digest(std::fs::read(&path).unwrap()));
        format!(
            "policies.{name} = {{ path = '{}', sha256 = '{sha256}', settings = {{ {settings} }} }}\n",
            path.display()
        )
    };
    let frozen = ["effort", "budget", "reviewer"].map(|it| {
        format!(
            "policies.{it}.mode = 'off'\n{}",
            entry(&format!("old-{it}"), it, "")
        )
    });
    let world = World::with(&frozen.concat());
    let sol = world.mission(&[("a", json!({ "budget": { "tokens": 10 } }))]);
    let (worker, below) = (
        world.agent("worker"),
        |extra| json!({ "tasks": [spec("b", "luna", extra)] }),
    );
    assert_eq!(
        sol.refused(
            "task_set_effort",
            json!({ "task_id": "t1", "effort": "low" }),
            "policy_denied"
        )["policy"],
        "old-effort"
    );
    worker.ok("task_claim", id("t1"));
    assert_eq!(
        worker.refused(
            "task_allocate",
            below(json!({ "budget": { "tokens": 11 } })),
            "policy_denied"
        )["policy"],
        "old-budget"
    );
    worker.ok("result_submit_candidate", result("t1", &[]));
    assert_eq!(
        worker.refused("result_verify", approval("t1"), "self_review")["policy"],
        "old-reviewer"
    );

    for (gate, tool) in [("spawn", "spawn_agent"), ("tool", "Bash")] {
        world.write(
            ".codex/hcx.toml",
            entry("old", "probe", &format!("gate = '{gate}', act = 'deny'")),
        );
        assert_denied!(
            Thread::root(&world, "plain").tool(tool, json!({})),
            "probe saw"
        );
    }
}

#[test]
fn the_secrets_that_it_stored_in_handoffs_and_contracts_are_taken_out() {
    const KEY: &str = "ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8";
    let mut world = World::new();
    world.set("HCX_SCOPE", "demo");
    world.write(
        world.home.join("ledger.sqlite"),
        std::fs::read(fixture("release-1/backup/ledger.sqlite")).unwrap(),
    );
    for table in ["handoffs", "contracts"] {
        world.tamper(&format!(r#"UPDATE {table} SET doc = replace(doc, '"objective":"', '"objective":"Use {KEY} now. ')"#));
    }
    let continued = world
        .operator()
        .ok("continue_handoff", json!({}))
        .to_string();
    assert_eq!(
        continued.matches("Use [redacted] now").count(),
        2,
        "{continued}"
    );
    assert!(!world.hcx(&["export", "--all"]).ok().contains(KEY));
}
