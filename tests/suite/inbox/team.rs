//! Taking part through a team's server.

use super::*;
use crate::on_both_stores;

on_both_stores!(
    an_agents_token_settles_nothing_and_a_terminal_asks_for_an_operators,
    an_approval_from_another_machine_covers_only_what_the_person_saw,
    the_users_own_limits_are_in_the_inbox_beside_the_teams_items,
    making_a_token_makes_no_project
);

const OPERATOR: [&str; 3] = ["lead", "--access", "operator"];

fn an_agents_token_settles_nothing_and_a_terminal_asks_for_an_operators(store: Store) {
    let (home, server, first, _) = store.team("");
    blocked(&first, "Which port?");
    assert_eq!(commands(&first), ["hcx answer t1 TEXT"]);
    for command in ["answer", "approve", "reject"] {
        assert_has!(
            first.refused(&[command, "t1", "8080"], "forbidden"),
            "operator's token"
        );
    }

    let token = server.admit(&home, World::new(), &OPERATOR).env["HCX_TOKEN"].clone();
    let tmux = |arguments: &[&str]| {
        Ran::of(
            first
                .command("tmux")
                .arg("-S")
                .arg(first.user.join("tmux"))
                .args(arguments),
            b"",
        )
        .ok()
    };
    let screen = || tmux(&["capture-pane", "-p"]);
    tmux(&[
        "new-session",
        "-d",
        "-x",
        "200",
        "hcx answer t1 8080; read done",
    ]);
    eventually("it asks", || screen().contains("operator's token"));
    // The prompt is written just before the echo is switched off.
    let terminal = tmux(&["list-panes", "-F", "#{pane_tty}"]);
    eventually("the echo is off", || {
        first
            .sh(&format!("stty -a -F {terminal}"))
            .contains("-echo ")
    });
    tmux(&["send-keys", &token, "Enter"]);
    eventually("it is done", || screen().contains("stored on t1"));
    assert!(!screen().contains(&token));
    tmux(&["send-keys", "Enter"]);
    assert_eq!(first.task("t1")["questions"][0]["answer"], "8080");
    let search = Ran::of(
        first
            .command("grep")
            .args(["-rlF", &token])
            .arg(&first.user),
        b"",
    );
    assert_eq!(search.stdout, "");
}

fn an_approval_from_another_machine_covers_only_what_the_person_saw(store: Store) {
    for edits_afterwards in [false, true] {
        let (home, server, first, _) = store.team("");
        home.hcx(&[
            "policy",
            "add",
            "--user",
            fixture("guard.wasm").to_str().unwrap(),
        ])
        .ok();
        let lead = server.admit(&home, World::new(), &OPERATOR);
        let root = referred(&first);
        assert_eq!(
            lead.json(&["approve", "t1", "It is safe"])["state"],
            "candidate"
        );
        assert!(lead.inbox().is_empty());
        assert_has!(next_hook(&root), "approved t1", "result_verify");

        if edits_afterwards {
            first.write("migrations/2.sql", "DROP DATABASE shop");
            assert_eq!(
                root.call("result_verify", approval("t1"))["error"]["rule"],
                "migration"
            );
            assert_eq!(commands(&lead), ["hcx approve t1"]);
        } else {
            assert_eq!(root.ok("result_verify", approval("t1"))["committed"], true);
            assert_eq!(
                lead.task("t1")["verified"],
                json!({ "by": "operator", "notes": "It is safe" })
            );
        }
    }
}

fn the_users_own_limits_are_in_the_inbox_beside_the_teams_items(store: Store) {
    let (_home, _server, first, _) = store.team("");
    first.configure("budget.at_limit = 'deny'\nbudget.day.tokens = 1000");
    let (root, _) = blocked(&first, "Which port?");
    root.spend(1_200);
    root.shell();
    assert_eq!(
        commands(&first),
        ["hcx answer t1 TEXT", "hcx budget day --tokens 1900"]
    );
}

fn making_a_token_makes_no_project(store: Store) {
    let home = store.home();
    let token = home
        .hcx(&["token", "create", "lead", "--access", "operator"])
        .ok();
    let server = Served::start(&home, &["serve"]);
    let bearer = format!("Bearer {}", token.trim());
    let (_, reply) = http(
        &format!("{}/api/scope_list", server.url),
        &[("authorization", &bearer)],
        Some(r#"{"arguments":{}}"#),
    );
    assert_eq!(reply, r#"{"scopes":[]}"#);
}
