//! What a team's server denies stays denied, whatever happens to the server, the token or the request.

use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use crate::policies::with_probe;
use crate::support::*;
use crate::team::{stand_in, team};
use crate::{assert_denied, assert_has, on_both_stores};

on_both_stores!(
    a_repositorys_rules_follow_it_into_any_workstream,
    a_scoped_token_is_never_bound_out_of_its_scope,
    a_server_that_refuses_or_cannot_load_its_settings_denies_what_it_enforced,
    a_slow_policy_and_a_deep_input_still_get_their_verdict,
    after_an_outage_each_child_catches_up_a_few_threads_in_one_request,
    every_hook_whose_first_reply_is_lost_gets_its_verdict_and_counts_once,
    a_governed_hook_is_one_request_and_a_stale_reading_is_not_used,
    a_brief_whose_reply_was_lost_comes_with_the_next_call,
    a_calls_arguments_reach_the_server_only_for_a_teams_own_policy,
    a_confined_mission_admits_its_own_token_and_its_guests,
    a_machine_serves_only_its_own_tokens_results_in_its_own_repository,
    a_file_edited_between_its_check_and_its_storing_is_not_committed
);

/// Has the server apply a component to the scope `app`. Returns the project that holds it.
fn govern(home: &World, act: &str) -> World {
    let probe = with_probe("tool", act, "enforce");
    home.write(
        home.home.join("config.toml"),
        format!("scopes.app = '{}/.codex/hcx.toml'", probe.project.display()),
    );
    home.hcx(&[
        "policy",
        "inspect",
        probe.project.join(".codex/team.wasm").to_str().unwrap(),
    ])
    .ok();
    probe
}

/// Puts a relay between the client and its server. `tamper` sees each request and its reply, and may replace the reply.
fn relay(
    client: &mut World,
    tamper: impl FnMut(&str, &str) -> Option<(u16, String)> + Send + 'static,
) {
    relay_while(client, || true, tamper);
}

/// A request that comes while `is_up` says no never reaches the server.
fn relay_while(
    client: &mut World,
    is_up: impl Fn() -> bool + Send + 'static,
    mut tamper: impl FnMut(&str, &str) -> Option<(u16, String)> + Send + 'static,
) {
    let (url, token) = (
        client.env["HCX_URL"].clone(),
        format!("Bearer {}", client.env["HCX_TOKEN"]),
    );
    let relay = stand_in(move |mut request| {
        if !is_up() {
            _ = request.respond(tiny_http::Response::empty(502));
            return;
        }
        let body = std::io::read_to_string(request.as_reader()).unwrap();
        let real = http(
            &format!("{url}{}", request.url()),
            &[("authorization", &token)],
            Some(&body),
        );
        let (status, reply) = tamper(&body, &real.1).unwrap_or(real);
        _ = request.respond(tiny_http::Response::from_string(reply).with_status_code(status));
    });
    client.set("HCX_URL", relay);
}

fn a_repositorys_rules_follow_it_into_any_workstream(store: Store) {
    let (home, _server, mut client, _) = store.team("");
    home.write(
        home.home.join("config.toml"),
        "scopes = { 'git:example.com/app' = 'app.toml', named = 'app.toml' }",
    );
    home.write(
        home.home.join("app.toml"),
        "checks.test.run = ['true']\npolicies.spawn.settings.require_mission = true",
    );
    client.env.remove("HCX_SCOPE");
    let assert_rules_survive_a_binding = |workstream: &str| {
        let root = Thread::root(&client, workstream);
        root.ok("bind_workstream", json!({ "workstream": workstream }));
        assert_eq!(client.json(&["scope"])["scope"], workstream);
        assert_denied!(root.tool("spawn_agent", json!({})), "need a mission");
        assert_eq!(
            root.ok("mission_create", json!({ "objective": "x" }))["checks"],
            json!(["test"])
        );
        root.ok("mission_close", json!({ "outcome": "cancelled" }));
    };
    client.hcx(&["scope", "bind", "named"]).ok();
    assert_rules_survive_a_binding("first");
    client.hcx(&["scope", "unbind"]).ok();
    client.git(&["remote", "add", "origin", "https://example.com/app"]);
    assert_rules_survive_a_binding("second");
}

fn a_scoped_token_is_never_bound_out_of_its_scope(store: Store) {
    let (home, server, ..) = store.team("");
    let mut client = server.admit(
        &home,
        World::new(),
        &["scoped", "--scope", "git:example.com/app"],
    );
    client.env.remove("HCX_SCOPE");
    client.git(&["remote", "add", "origin", "https://example.com/app"]);
    client.agent("a").refused(
        "bind_workstream",
        json!({ "workstream": "other" }),
        "forbidden",
    );
    // The binding is a file that anyone can write.
    client.write(".git/hcx/scope", "other");
    client.refused(&["status"], "forbidden");
    client.hcx(&["scope", "unbind"]).ok();
    client.hcx(&["status"]).ok();
}

fn a_server_that_refuses_or_cannot_load_its_settings_denies_what_it_enforced(store: Store) {
    let (home, _server, first, mut second) = store.team("");
    let _probe = govern(&home, "deny");
    second.set("HCX_SCOPE", "ungoverned");
    let (watched, free) = (Thread::root(&first, "a"), Thread::root(&second, "b"));
    assert_denied!(watched.shell(), "probe saw");
    assert_eq!(free.shell(), Value::Null);
    let assert_fault = |cause: &str| {
        for (thread, passing) in [(&watched, 0), (&free, 2)] {
            let (passed, told) = thread.try_shell(2);
            assert_eq!((passed, told.len()), (passing, 1), "{told:?}");
            assert_has!(told[0], cause);
        }
    };
    let settings = home.read(home.home.join("config.toml"));
    home.write(
        home.home.join("config.toml"),
        format!("{settings}\nbudgett = 1"),
    );
    assert_fault("config.toml, line 2");
    home.write(home.home.join("config.toml"), settings);
    assert_eq!(
        [watched.try_shell(1), free.try_shell(1)],
        [(0, vec![]), (1, vec![])]
    );
    for token in ["first", "second"] {
        home.hcx(&["token", "revoke", token]).ok();
    }
    assert_fault("revoked");
    assert_denied!(
        watched.tool("Bash", json!({ "command": "x".repeat(10 << 20) })),
        "revoked"
    );
}

fn a_slow_policy_and_a_deep_input_still_get_their_verdict(store: Store) {
    let (home, _server, client, _) = store.team("");
    let root = Thread::root(&client, "root");
    let _probe = govern(&home, "pester");
    assert_denied!(root.shell(), "ran for more than");
    let _probe = govern(&home, "deny");
    assert_denied!(
        root.tool_with_text("Bash", &("[".repeat(124) + &"]".repeat(124))),
        "probe saw"
    );
}

#[test]
fn idle_connections_and_stalled_uploads_keep_no_hook_out() {
    let (home, server, client, other) = team("");
    let _probe = govern(&home, "deny");
    let root = Thread::root(&client, "root");
    let address = server.url.trim_start_matches("http://");
    let stall = |framing: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let token = &other.env["HCX_TOKEN"];
        write!(
            stream,
            "POST /rpc/v3 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{framing}\r\n\r\n"
        )
        .unwrap();
        stream
    };
    let _stalled = [
        ["Transfer-Encoding: chunked"; 6],
        ["Content-Length: 50000000"; 6],
    ]
    .map(|all| all.map(stall));
    assert_denied!(root.shell(), "probe saw");
    // Other processes hold them, since this one may have too few file descriptors.
    let (host, port) = address.split_once(':').unwrap();
    let hold =
        format!("for i in $(seq 600); do exec {{fd}}<>/dev/tcp/{host}/{port}; done; echo; read");
    let mut holders = [(); 7].map(|_| {
        let mut command = client.command("bash");
        command
            .args(["-c", &hold])
            .stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::piped());
        let mut holder = command.spawn().unwrap();
        std::io::Read::read_exact(holder.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        holder
    });
    assert_denied!(root.shell(), "probe saw");
    holders.iter_mut().for_each(|holder| _ = holder.wait());
}

#[test]
fn a_busy_server_is_asked_again() {
    let (home, _server, mut client, _) = team("");
    let _probe = govern(&home, "deny");
    let mut refusals = 0..3;
    let busy = json!({ "error": { "code": "busy", "message": "The server is busy.", "hint": "Try again." } });
    relay(&mut client, move |_, _| {
        refusals.next().map(|_| (503, busy.to_string()))
    });
    assert_denied!(Thread::root(&client, "root").shell(), "probe saw");
}

#[test]
fn an_outage_goes_as_the_server_last_said_and_frees_no_stopped_thread() {
    for (on_outage, passing) in [("allow", 3), ("deny", 0)] {
        let (_home, _server, mut client, _) = team(&format!("server.on_outage = '{on_outage}'"));
        let is_down = Arc::new(Mutex::new(false));
        let switch = is_down.clone();
        relay_while(&mut client, move || !*switch.lock().unwrap(), |_, _| None);
        let root = Thread::director(
            &client,
            json!({}),
            &[
                ("a", json!({ "budget": { "tokens": 10 } })),
                ("b", json!({})),
            ],
        );
        let (stopped, working) = (root.spawn("t1"), root.spawn("t2"));
        stopped.spend(10);
        assert_denied!(stopped.shell(), "10 of 10 tokens");

        *is_down.lock().unwrap() = true;
        let (passed, told) = working.try_shell(3);
        assert_eq!(
            (passed, told.len(), stopped.try_shell(1).0),
            (passing, 1, 0),
            "{on_outage}"
        );
        assert_has!(told[0], "unavailable");
        assert_eq!(
            stopped.tool("mcp__hcx__task_block", because("t1")),
            Value::Null
        );
        *is_down.lock().unwrap() = false;
        working.shell();
        let used = &client.operator().ok("budget_report", id("t2"))["used"];
        assert_eq!(used["tool_calls"], passing + 1, "{on_outage}");
    }
}

#[test]
fn an_outage_is_no_way_past_a_rule_or_a_teams_own_component() {
    let rules = |command| {
        format!(
            "presets = ['secrets']\nrules = [{{ commands = ['{command}'] }}, {{ paths = ['ci/**'], verdict = 'ask' }}]"
        )
    };
    let (home, _server, mut client, _) = team(&rules("touch"));
    let is_down = Arc::new(Mutex::new(false));
    let switch = is_down.clone();
    relay_while(&mut client, move || !*switch.lock().unwrap(), |_, _| None);
    let root = Thread::root(&client, "root");
    let run = |command: &str| root.tool("Bash", json!({ "command": command }));
    run("ls");
    home.configure(&rules("git push"));
    run("ls");

    *is_down.lock().unwrap() = true;
    assert_denied!(run("cd x && git push"), "A rule forbids `git push`");
    assert_eq!(run("cat .env")["permissionDecision"], "deny");
    let patch = json!({ "command": "*** Begin Patch\n*** Add File: ci/run\n+x\n*** End Patch" });
    assert_denied!(root.tool("apply_patch", patch), "server is down");
    assert_eq!(run("touch x")["permissionDecision"], Value::Null);

    *is_down.lock().unwrap() = false;
    let _probe = govern(&home, "warn");
    assert_eq!(run("ls")["permissionDecision"], Value::Null);
    *is_down.lock().unwrap() = true;
    assert_denied!(run("ls"), "could not decide");
}

fn after_an_outage_each_child_catches_up_a_few_threads_in_one_request(store: Store) {
    let (_home, _server, mut client, _) = store.team("");
    let is_down = Arc::new(Mutex::new(false));
    let requests = Arc::new(Mutex::new(0));
    let (switch, counter) = (is_down.clone(), requests.clone());
    let is_up = move || !*switch.lock().unwrap();
    relay_while(&mut client, is_up, move |_, _| {
        *counter.lock().unwrap() += 1;
        None
    });
    let tasks = ["a", "b", "c", "d", "e", "f"].map(|name| (name, json!({})));
    let root = Thread::director(&client, json!({}), &tasks);
    let children = [1, 2, 3, 4, 5, 6].map(|n| root.spawn(&format!("t{n}")));
    let counts = || {
        ["t1", "t2", "t3", "t4", "t5", "t6"].map(|task| {
            client.operator().ok("budget_report", id(task))["used"]["tool_calls"].take()
        })
    };
    for is_outage in [false, true] {
        *is_down.lock().unwrap() = is_outage;
        for child in &children {
            assert_eq!(child.try_shell(1).0, 1);
        }
    }
    *is_down.lock().unwrap() = false;

    *requests.lock().unwrap() = 0;
    children[5].shell();
    assert_eq!(*requests.lock().unwrap(), 1);
    assert_eq!(counts(), [2, 2, 2, 1, 1, 3]);
    root.shell();
    assert_eq!(counts(), [2, 2, 2, 2, 2, 3]);
    assert_eq!(client.home.join("uncounted").read_dir().unwrap().count(), 0);
}

fn every_hook_whose_first_reply_is_lost_gets_its_verdict_and_counts_once(store: Store) {
    let (_home, _server, mut client, _) = store.team("");
    let mut seen = std::collections::HashSet::new();
    relay(&mut client, move |request, _| {
        let is_first = request.contains(r#""hook":"#) && seen.insert(request.to_owned());
        is_first.then(|| (502, String::new()))
    });
    let root = Thread::director(
        &client,
        json!({}),
        &[("api", json!({ "budget": { "tokens": 1_000 } }))],
    );
    let child = root.spawn("t1");
    assert_has!(child.shell(), "held back", "Objective of api");
    child.spend(600);
    assert_eq!(child.shell(), Value::Null);
    assert_has!(child.stop(false).unwrap(), "t1 has no result");
    child.spend(600);
    assert_denied!(child.shell(), "1200");
    let spent = &client.json(&["usage"])["by_task"][1];
    assert_eq!(
        (&spent["tokens"], &spent["tool_calls"]),
        (&json!(1_200), &json!(1))
    );
}

fn a_governed_hook_is_one_request_and_a_stale_reading_is_not_used(store: Store) {
    let (_home, _server, mut client, _) = store.team("budget.session.tokens = 100000");
    let requests = Arc::new(Mutex::new(0));
    let counter = requests.clone();
    relay(&mut client, move |_, _| {
        *counter.lock().unwrap() += 1;
        None
    });
    let child = Thread::director(
        &client,
        json!({ "budget": { "tokens": 50_000 } }),
        &[("api", json!({}))],
    )
    .spawn("t1");
    let turn = || {
        *requests.lock().unwrap() = 0;
        child.hook("PreModelRequest", json!({}));
        child.spend(100);
        assert_eq!(child.shell()["permissionDecision"], Value::Null);
        *requests.lock().unwrap()
    };
    turn();
    let note = client.home.join(format!("sessions/{}.json", child.id));
    let old_note = client.read(&note);
    assert_eq!([turn(), turn()], [1, 1]);
    let mut forgetful: Value = old_note.parse().unwrap();
    forgetful["meter"].take();
    for stale in [old_note, forgetful.to_string()] {
        client.write(&note, stale);
        assert!(turn() > 1);
        assert_eq!(turn(), 1);
    }
    assert_eq!(client.json(&["usage"])["by_task"][1]["tokens"], 700);

    // An answer serves for one request only, and for none once a limit is near, whether or not the server has heard that yet.
    child.hook("PreModelRequest", json!({}));
    assert_eq!([turn(), turn()], [2, 1]);
    child.spend(40_000);
    assert_eq!([turn(), turn()], [2, 2]);
}

#[test]
fn only_what_the_server_lacks_is_uploaded() {
    let (home, _server, mut client, _) = team("");
    let uploads = Arc::new(Mutex::new(0));
    let counter = uploads.clone();
    relay(&mut client, move |request, _| {
        *counter.lock().unwrap() += usize::from(request.contains("artifact_upload"));
        None
    });
    let put = |path: &str| {
        let stored = client
            .agent("sol")
            .ok("artifact_put", json!({ "path": path }));
        (
            stored["sha256"].as_str().unwrap().to_owned(),
            *uploads.lock().unwrap(),
        )
    };
    client.write("a.txt", "the same");
    client.write("b.txt", "the same");
    let (sha256, count) = put("a.txt");
    assert_eq!([count, put("a.txt").1, put("b.txt").1], [1, 1, 1]);

    home.write(
        home.home.join("artifacts").join(&sha256[..2]).join(&sha256),
        "tampered",
    );
    assert_eq!(put("a.txt").1, 2);
    assert_eq!(client.hcx(&["artifact", "get", &sha256]).ok(), "the same");
}

fn a_brief_whose_reply_was_lost_comes_with_the_next_call(store: Store) {
    let (_home, _server, mut client, _) = store.team("");
    let mut losses = 0..1;
    relay(&mut client, move |_, reply| {
        let is_brief = reply.contains("You are the terra");
        (is_brief && losses.next().is_some()).then(|| (200, String::new()))
    });
    let child = Thread::director(&client, json!({}), &[("api", json!({}))]).spawn("t1");
    assert_eq!(child.brief, "");
    assert_has!(child.shell(), "held back", "Objective of api");
    assert_eq!(child.shell(), Value::Null);
}

fn a_calls_arguments_reach_the_server_only_for_a_teams_own_policy(store: Store) {
    let (home, _server, mut client, _) = store.team("");
    let sent = Arc::new(Mutex::new(String::new()));
    let log = sent.clone();
    relay(&mut client, move |request, _| {
        log.lock().unwrap().push_str(request);
        None
    });
    let root = Thread::director(&client, json!({}), &[("api", json!({ "writes": ["src"] }))]);
    root.tool("spawn_agent", json!({ "message": "t1 private" }));
    let child = root.spawn("t1");
    assert_denied!(
        child.tool(
            "apply_patch",
            json!({ "command": "*** Add File: a\n+private" })
        ),
        "not a."
    );
    assert_eq!(
        child.tool("Bash", json!({ "command": "echo private" })),
        Value::Null
    );
    assert!(!sent.lock().unwrap().contains("private"));
    let _probe = govern(&home, "deny");
    assert_denied!(
        child.tool("Bash", json!({ "command": "echo private" })),
        "echo private"
    );
}

fn a_confined_mission_admits_its_own_token_and_its_guests(store: Store) {
    let (home, server, owner, stranger) = store.team("server.confine_missions = false");
    let guest = server.admit(&home, World::new(), &["guest"]);
    owner.mission(&["a", "b", "c", "d"].map(|name| (name, json!({}))));
    stranger.agent("w").ok("task_claim", id("t1"));
    home.write(
        home.home.join("config.toml"),
        "[server]\nmission_guests.first = ['guest']",
    );
    owner.agent("w").produce("t2", &[]);
    guest.agent("w").produce("t3", &[]);
    for (tool, arguments) in [
        ("task_fail", because("t1")),
        ("result_verify", rejection("t2", "No")),
        ("task_claim", id("t4")),
        ("mission_attach", json!({ "mission_id": "m1" })),
    ] {
        assert_has!(
            stranger.agent("w").refused(tool, arguments, "forbidden"),
            "mission_guests"
        );
    }
    assert_eq!(stranger.task("t2")["state"], "candidate");
}

fn a_machine_serves_only_its_own_tokens_results_in_its_own_repository(store: Store) {
    let (_home, _server, victim, mut forger) = store.team("server.confine_missions = false");
    let sol = victim.mission(&[("a", json!({})), ("b", json!({}))]);
    victim.write("notes", "private");
    // The forger claims the victim's machine and folder as its own.
    forger.write(
        forger.home.join("machine"),
        victim.read(victim.home.join("machine")),
    );
    let (url, token) = (
        forger.env["HCX_URL"].clone(),
        format!("Bearer {}", forger.env["HCX_TOKEN"]),
    );
    let [own, claimed] = [&forger, &victim].map(|world| world.project.display().to_string());
    let rewriting = stand_in(move |mut request| {
        let body = std::io::read_to_string(request.as_reader())
            .unwrap()
            .replace(&own, &claimed);
        let (_, reply) = http(
            &format!("{url}{}", request.url()),
            &[("authorization", &token)],
            Some(&body),
        );
        _ = request.respond(tiny_http::Response::from_string(reply));
    });
    forger.set("HCX_URL", rewriting);
    forger.write("notes", "forged");
    forger.agent("w").produce("t1", &["notes"]);
    sol.refused("result_check", id("t1"), "forbidden");

    victim.git(&["init", "-q", "../other"]);
    victim.write("../other/notes", "private");
    let mut elsewhere = victim.agent("w");
    elsewhere.cwd = victim.user.join("other");
    elsewhere.produce("t2", &["notes"]);
    assert_has!(
        sol.refused("result_check", id("t2"), "forbidden"),
        "outside this repository"
    );
}

fn a_file_edited_between_its_check_and_its_storing_is_not_committed(store: Store) {
    for checks in ["", "checks.ok.run = ['true']"] {
        let (_home, _server, mut client, _) = store.team(checks);
        client.write(
            client.home.join("config.toml"),
            "sandbox.exempt = [['true']]",
        );
        let file = client.project.join("made");
        relay(&mut client, move |_, reply| {
            if reply.contains(r#""needs":{"Refresh""#) {
                std::fs::write(&file, "unchecked").unwrap();
            }
            None
        });
        let sol = client.mission(&[("a", json!({}))]);
        client.write("made", "checked");
        client.agent("w").produce("t1", &["made"]);
        sol.refused("result_verify", approval("t1"), "stale_evidence");
    }
}

#[test]
fn a_client_of_another_wire_version_is_told_to_upgrade() {
    let (_home, server, client, _) = team("");
    let token = format!("Bearer {}", client.env["HCX_TOKEN"]);
    for version in ["v1", "v2", "v4"] {
        let (status, body) = http(
            &format!("{}/rpc/{version}", server.url),
            &[("authorization", &token)],
            Some("{}"),
        );
        assert_eq!(status, 426);
        assert_has!(body, "storage_error", "must upgrade");
    }
}
