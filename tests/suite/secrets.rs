//! A secret reaches no ledger and no other machine, and hiding it hides nothing else.

use base64::prelude::*;

use crate::assert_has;
use crate::support::*;

const TOKEN: &str = "ghp_a1B2c3D4e5F6g7H8i9J0a1B2c3D4e5F6g7H8";

#[test]
fn nothing_that_a_mission_stores_on_a_server_holds_a_secret() {
    let (home, server, first, _) =
        Store::Sqlite.team("checks.test.run = ['sh', 'test.sh']\n[[rules]]\ncommands = ['deploy']");
    first.configure("sandbox.exempt = [['sh', 'test.sh']]");
    first.write("test.sh", "cat config; ! grep -q broken config");
    first.write("config", format!("token = {TOKEN}\n"));
    first.commit();
    let sol = first.mission(&[("a", json!({ "objective": format!("Use {TOKEN}") }))]);
    let worker = first.agent("worker");
    worker.ok("task_claim", id("t1"));
    first.sh("echo broken >> config");
    worker.ok(
        "artifact_put",
        json!({ "base64": BASE64_STANDARD.encode(TOKEN) }),
    );
    worker.ok(
        "remember_memory",
        json!({ "text": format!("The bot's is {TOKEN}") }),
    );
    assert_has!(
        worker.ok(
            "task_block",
            json!({ "task_id": "t1", "reason": format!("{TOKEN} is refused") })
        )["warnings"],
        "[redacted]"
    );
    worker.ok("task_start", id("t1"));
    worker.ok(
        "result_submit_candidate",
        json!({ "task_id": "t1", "summary": format!("Set {TOKEN}"), "files": ["config"] }),
    );
    assert_has!(
        sol.refused("result_verify", approval("t1"), "check_failed"),
        "token = [redacted]"
    );
    first.sh("sed -i s/broken/mended/ config");
    sol.ok("result_verify", approval("t1"));
    Thread::root(&first, "root").tool("Bash", json!({ "command": format!("deploy {TOKEN}") }));

    assert!(!home.home_holds(TOKEN));
    assert!(!first.hcx(&["report"]).ok().contains(TOKEN));
    assert_has!(
        first.hcx(&["diff", "t1"]).ok(),
        format!(" token = {TOKEN}\n+mended")
    );

    let reader = server.admit(&home, World::new(), &["reader", "--access", "read-only"]);
    let shared = reader.hcx(&["diff", "t1"]).ok();
    assert_has!(
        shared,
        "This diff is redacted",
        " token = [redacted]\n+mended"
    );
    reader.write("config", "token = [redacted]\n");
    assert_ne!(
        Ran::of(reader.command("git").arg("apply"), shared.as_bytes()).code,
        Some(0)
    );
    assert_eq!(reader.read("config"), "token = [redacted]\n");
}

#[test]
fn a_local_ledger_holds_none_either_and_mail_arrives_as_it_was_sent() {
    let world = World::new();
    world.mission(&[("a", json!({ "objective": format!("Use {TOKEN}") }))]);
    assert!(!world.home_holds(TOKEN));

    world.bus("register --agent friend", &[]);
    world.bus("send --from me --to friend --text", &[TOKEN]);
    assert_eq!(
        world.bus("poll --agent friend", &[])["messages"][0]["text"],
        TOKEN
    );
}

#[test]
fn the_person_sees_all_that_an_approved_command_will_run() {
    for (command, shown) in [
        (
            "grep -l -e '-----BEGIN PRIVATE KEY-----' *.tf; terraform apply -destroy",
            None,
        ),
        ("token=\"$(terraform apply -destroy)\"", None),
        (
            "echo passphrase: open sesame; terraform apply -destroy",
            Some("echo passphrase: [redacted]; terraform apply -destroy"),
        ),
    ] {
        let world = World::with("[[rules]]\ncommands = ['terraform apply']\nverdict = 'ask'");
        Thread::root(&world, "root").tool("Bash", json!({ "command": command }));
        assert_eq!(world.inbox()[0]["text"], shown.unwrap_or(command));
    }
}

fn a_restore_brings_back_nothing_that_was_revoked_or_erased(store: Store) {
    for is_ledger_lost in [false, store == Store::Sqlite] {
        let home = store.home();
        home.hcx(&["token", "create", "stolen"]).ok();
        home.hcx(&["memory", "add", "The vault is behind the painting"])
            .ok();
        home.hcx(&["memory", "add", "Releases are cut from main"])
            .ok();
        home.hcx(&["backup", "../backup"]).ok();
        home.hcx(&["token", "revoke", "stolen"]).ok();
        home.hcx(&["memory", "forget", "k1"]).ok();
        home.sh(if is_ledger_lost {
            "rm ../.local/share/hcx/ledger.sqlite*"
        } else {
            "rm -f ../.local/share/hcx/withdrawn.jsonl"
        });

        home.hcx(&["restore", "../backup", "--force"]).ok();
        assert_ne!(
            home.json(&["token", "list"])["tokens"][0]["revoked_at"],
            Value::Null
        );
        let listed = home.hcx(&["memory", "list"]).ok();
        assert!(
            listed.contains("Releases")
                && !listed.contains("vault")
                && !home.home_holds("painting"),
            "{listed}"
        );
        home.hcx(&["audit", "verify"]).ok();
    }
}

crate::on_both_stores!(a_restore_brings_back_nothing_that_was_revoked_or_erased);

#[test]
fn a_restore_erases_no_other_memory_that_has_come_to_have_the_same_id() {
    let world = World::new();
    world.sh("hcx memory add First; hcx backup ../early; hcx memory add Erased; hcx memory forget k2; hcx restore ../early --force
        hcx memory add Unrelated; hcx backup ../late; hcx restore ../late --force");
    assert_has!(world.hcx(&["memory", "show", "k2"]).ok(), "Unrelated");
}
