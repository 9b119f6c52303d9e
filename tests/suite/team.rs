//! Clients with homes of their own, on one server that may be slow, broken or gone.

use std::io::Read;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::support::*;
use crate::{assert_denied, assert_has, on_both_stores};

on_both_stores!(
    waiting_polls_hold_no_thread,
    a_changed_setting_applies_to_the_next_request,
    files_and_checks_stay_on_the_machine_that_made_the_result,
    the_servers_policies_and_budgets_reach_the_hooks,
    mail_crosses_machines_and_a_name_stays_with_its_token,
    a_worker_serves_through_the_server_for_whoever_started_it_last,
    a_retry_after_a_lost_reply_applies_once
);

/// A server with these settings, and a client for each of two agents' tokens.
pub fn team(settings: &str) -> (World, Served, World, World) {
    Store::Sqlite.team(settings)
}

/// A server that answers each request as `answer` says.
pub fn stand_in(mut answer: impl FnMut(tiny_http::Request) + Send + 'static) -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    std::thread::spawn(move || server.incoming_requests().for_each(&mut answer));
    url
}

fn files_and_checks_stay_on_the_machine_that_made_the_result(store: Store) {
    let (home, _server, first, second) = store.team("");
    home.write(
        home.home.join("config.toml"),
        "scopes.app = 'app.toml'\nserver.confine_missions = false",
    );
    home.write(
        home.home.join("app.toml"),
        "checks.show.run = ['sh', '-c', 'cat made.txt; echo \"[$HCX_TOKEN]\"']",
    );
    first.write(
        first.home.join("config.toml"),
        "sandbox.exempt = [['sh', '-c', 'cat made.txt; echo \"[$HCX_TOKEN]\"']]",
    );
    // The server's rules decide, whatever the client's own files say.
    first.write(
        ".codex/hcx.toml",
        "policies.spawn.mode = 'off'\ntoolsets.ledger = false",
    );
    let sol = first.mission(&[("a", json!({}))]);
    sol.refused(
        "task_allocate",
        json!({ "tasks": [spec("b", "luna", json!({}))] }),
        "may_spawn",
    );
    first.write("made.txt", "made here");
    first.agent("worker").produce("t1", &["made.txt"]);

    assert_has!(
        second
            .agent("judge")
            .refused("result_check", id("t1"), "forbidden"),
        "another machine"
    );
    second
        .agent("sol")
        .refused("task_cancel", because("t1"), "forbidden");
    second.agent("sol").refused(
        "mission_attach",
        json!({ "mission_id": "m1", "takeover": true }),
        "forbidden",
    );
    assert_eq!(sol.ok("result_verify", approval("t1"))["committed"], true);
    let task = second.task("t1");
    assert_eq!(task["candidate"]["producer"], "worker@first");
    let read = |sha256: &Value| {
        second
            .hcx(&["artifact", "get", sha256.as_str().unwrap()])
            .ok()
    };
    assert_eq!(read(&task["candidate"]["files"][0]["sha256"]), "made here");
    assert_eq!(
        read(&task["evidence"]["checks"][0]["output"]),
        "made here[]\n"
    );
    assert!(
        [&first, &second]
            .iter()
            .all(|client| !client.home.join("ledger.sqlite").exists())
    );
    assert_has!(
        first.refused(&["backup", "copy"], "invalid_state"),
        "Run this on that machine"
    );
}

fn the_servers_policies_and_budgets_reach_the_hooks(store: Store) {
    let (home, _server, first, second) = store.team("budget.ceiling.tokens = 1000");
    let root = Thread::director(&first, json!({}), &[("a", json!({}))]);
    let child = root.spawn("t1");
    assert_has!(child.brief, "Objective of a");
    child.spend(1_500);
    assert_denied!(child.shell(), "1500");
    // The same thread id under another token is somebody else.
    let namesake = Thread::root(&second, "root");
    assert_eq!(namesake.shell(), Value::Null);
    assert_has!(namesake.call("task_cancel", because("t1")), "forbidden");

    let probe = crate::policies::with_probe("tool", "deny", "enforce");
    home.write(
        home.home.join("config.toml"),
        format!("scopes.app = '{}/.codex/hcx.toml'", probe.project.display()),
    );
    assert_has!(second.json(&["policy", "list"]), "team.wasm");
    assert_denied!(namesake.shell(), "Bash");
}

fn mail_crosses_machines_and_a_name_stays_with_its_token(store: Store) {
    let (_home, _server, first, second) = store.team("");
    first.bus("register --agent cli-a", &[]);
    second.bus("register --agent cli-b", &[]);
    let waiting = second
        .hcx_command(&[
            "bus", "poll", "--agent", "cli-b", "--claim", "--wait", "60", "--json",
        ])
        .stdout(std::process::Stdio::piped())
        .spawn();
    first.bus(
        "send --from cli-a --to cli-b --type task",
        &[&format!("--text={HOSTILE}")],
    );
    assert_eq!(
        Ran::finish(waiting.unwrap()).json()["messages"][0]["text"],
        HOSTILE
    );
    second.bus("reply --from cli-b --message b1 --text done", &[]);
    assert_has!(
        second.refused(&["bus", "poll", "--agent", "cli-a"], "forbidden"),
        "belongs to another token"
    );
    assert_eq!(
        first.bus("poll --agent cli-a", &[])["messages"][0]["text"],
        "done"
    );
}

fn a_worker_serves_through_the_server_for_whoever_started_it_last(store: Store) {
    rig::isolated(|| {
        let (home, server, ..) = store.team("");
        for name in ["boss", "deputy"] {
            let mut client = server.admit(&home, World::new(), &[name, "--access", "operator"]);
            crate::bus::stand_in(
                &mut client,
                r#"echo '{"type":"thread.started","thread_id":"one"}'; exit 3"#,
            );
            client.bus("start-worker --agent w --replace", &[]);
            for _ in 0..2 {
                client.bus("send --to w --type task --text go", &[]);
                assert_has!(
                    client.bus("poll --claim --wait 60", &[])["messages"][0]["text"],
                    "exit status: 3"
                );
            }
        }
    });
}

fn a_retry_after_a_lost_reply_applies_once(store: Store) {
    let (home, server, mut client, _) = store.team("");
    client.bus("register --agent cli-a", &[]);
    let (url, token, losses) = (
        server.url.clone(),
        format!("Bearer {}", client.env["HCX_TOKEN"]),
        Arc::new(Mutex::new(1)),
    );
    let left = losses.clone();
    let lossy = stand_in(move |mut request| {
        let body = std::io::read_to_string(request.as_reader()).unwrap();
        let (_, reply) = http(
            &format!("{url}{}", request.url()),
            &[("authorization", &token)],
            Some(&body),
        );
        let mut left = left.lock().unwrap();
        let reply = if *left > 0 { &reply[..5] } else { &reply };
        *left -= 1;
        request
            .respond(tiny_http::Response::from_string(reply))
            .unwrap();
    });
    client.set("HCX_URL", lossy);
    let send = |extra| {
        client.agent("cli-a").call(
            "message_send",
            merged(json!({ "to": "cli-a", "text": "hello" }), extra),
        )
    };
    assert_eq!(
        (&send(json!({}))["message_id"], *losses.lock().unwrap()),
        (&json!("b1"), -1)
    );

    // When every try is lost, the error gives the id under which to repeat the call.
    *losses.lock().unwrap() = 3;
    let hint = send(json!({}))["error"]["hint"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        send(json!({ "request_id": hint.split('"').nth(1).unwrap() }))["message_id"],
        "b2"
    );
    assert_eq!(home.rows("messages"), 2);
}

#[test]
fn without_a_working_server_only_a_missions_spawns_and_writes_stop() {
    let (_home, mut server, client, _) = team("");
    Thread::director(&client, json!({}), &[("a", json!({}))]);
    kill("TERM", server.child.id());
    assert!(server.child.wait().unwrap().success());

    let (silent, elsewhere) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let location: tiny_http::Header =
        format!("Location: http://{}/", elsewhere.local_addr().unwrap())
            .parse()
            .unwrap();
    let cases = [
        (server.url.clone(), "unavailable"),
        (
            format!("http://{}", silent.local_addr().unwrap()),
            "timeout",
        ),
        (
            stand_in(|it| _ = it.respond(tiny_http::Response::from_string("<html>"))),
            "not hcx's",
        ),
        (
            stand_in(|it| {
                _ = it.respond(tiny_http::Response::from_string(
                    r#"{"done":{"reply":7,"effects":[]}}"#,
                ))
            }),
            "not hcx's",
        ),
        (
            stand_in(move |it| {
                _ = it.respond(tiny_http::Response::empty(307).with_header(location.clone()))
            }),
            "redirect",
        ),
    ];
    // Each case spends its time waiting, so they run side by side.
    let try_case = |(url, cause): &(String, &str)| {
        let client = client.with_variable("HCX_URL", url);
        let (root, plain, started) = (
            Thread::root(&client, "root"),
            Thread::root(&client, "plain"),
            Instant::now(),
        );
        assert_denied!(
            root.tool("collaborationspawn_agent", json!({ "task_name": "t1" })),
            url,
            cause
        );
        assert_eq!(
            [root.shell(), plain.tool("spawn_agent", json!({}))],
            [Value::Null, Value::Null]
        );
        assert_eq!(plain.prompt("How are migrations run?"), "");
        assert!(
            started.elapsed() < Duration::from_secs(16),
            "four hooks have four seconds each"
        );
        assert_has!(
            client
                .agent("a")
                .refused("remember_memory", json!({ "text": "x" }), "storage_error"),
            cause
        );
    };
    std::thread::scope(|threads| {
        cases
            .iter()
            .for_each(|case| _ = threads.spawn(|| try_case(case)))
    });
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err(), "a redirect was followed");
    assert!(!client.home.join("ledger.sqlite").exists());
}

#[test]
fn beyond_loopback_both_sides_need_tls() {
    let (home, mut client) = (World::new(), World::new());
    assert_has!(
        home.refused(&["serve", "--listen", "0.0.0.0:0"], "invalid_argument"),
        "--tls-cert",
        "--behind-proxy"
    );
    client.set("HCX_TOKEN", "secret");
    for (url, says) in [
        ("http://hcx.invalid", "HTTPS"),
        ("https://me:hunter2@localhost", "credentials"),
        ("localhost:1", "plain HTTP"),
    ] {
        client.set("HCX_URL", url);
        let said = client.refused(&["status"], "invalid_argument");
        assert!(said.contains(says) && !said.contains("hunter2"), "{said}");
    }
    assert_has!(
        World::with("server.url = 'https://localhost'").refused(&["status"], "invalid_argument"),
        "a project cannot set server"
    );

    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    home.write("cert.pem", issued.cert.pem());
    home.write("key.pem", issued.signing_key.serialize_pem());
    let (server, mut client) = (
        Served::start(
            &home,
            &["serve", "--tls-cert", "cert.pem", "--tls-key", "key.pem"],
        ),
        World::new(),
    );
    let token = home.hcx(&["token", "create", "first"]).ok();
    let settings = format!(
        "[server]\nurl = '{}/'\ntoken = '{}'\n",
        server.url,
        token.trim()
    );
    client.write(client.home.join("config.toml"), &settings);
    assert_has!(client.refused(&["status"], "storage_error"), "certificate");
    client.write(
        client.home.join("config.toml"),
        format!("{settings}ca_file = '{}/cert.pem'", home.project.display()),
    );
    assert_has!(client.hcx(&["status"]).ok(), "No sessions or missions yet");
    client.set("HCX_URL", "https://127.0.0.1:1");
    ["status", "export"].iter().for_each(|command| {
        assert_has!(client.refused(&[command], "forbidden"), "no usable token")
    });
}

#[test]
fn a_body_past_the_limit_is_refused_unread() {
    let (_home, server, client, _) = team("");
    let mut stream =
        std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nContent-Length: 9999999999\r\n\r\n",
        client.env["HCX_TOKEN"]
    );
    std::io::Write::write_all(&mut stream, head.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_has!(answer, "413", "too_large");
}

fn waiting_polls_hold_no_thread(store: Store) {
    const POLLS: usize = 100;
    let (home, server, client, _) = store.team("");
    let bearer = format!("Bearer {}", client.env["HCX_TOKEN"]);
    let call = |caller: &str, name: &str, arguments: Value| {
        let headers = [
            ("authorization", bearer.as_str()),
            ("x-hcx-scope", "app"),
            ("x-hcx-agent", caller),
        ];
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
        http(
            &format!("{}/mcp", server.url),
            &headers,
            Some(&body.to_string()),
        )
        .1
    };
    let threads_of_server = || {
        std::fs::read_dir(format!("/proc/{}/task", server.child.id()))
            .unwrap()
            .count()
    };
    let before = threads_of_server();
    std::thread::scope(|threads| {
        let call = &call;
        let poll = |n| {
            threads.spawn(move || {
                call(
                    &format!("w{n}"),
                    "message_poll",
                    json!({ "wait_seconds": 25 }),
                )
            })
        };
        let polls = Vec::from_iter((0..POLLS).map(poll));
        eventually("all have checked in", || {
            home.rows("members") == POLLS as u32
        });
        assert!(threads_of_server() < before + POLLS / 2);
        for (n, poll) in polls.into_iter().enumerate() {
            call(
                "boss",
                "message_send",
                json!({ "to": format!("w{n}"), "text": format!("for w{n}.") }),
            );
            assert_has!(poll.join().unwrap(), format!("for w{n}."));
        }
    });
}

fn a_changed_setting_applies_to_the_next_request(store: Store) {
    let (home, _server, client, _) = store.team("");
    let root = Thread::root(&client, "root");
    let rule = |message: &str| format!("[[rules]]\ncommands = ['ls']\nmessage = '{message}'");
    let own_file = home.home.join("app.toml");
    home.write(&own_file, "");
    for (file, text, expected) in [
        ("config.toml", rule("First."), "First."),
        ("config.toml", rule("Other."), "Other."),
        ("config.toml", "scopes.app = 'app.toml'".into(), "null"),
        ("app.toml", rule("Third."), "Third."),
    ] {
        home.write(home.home.join(file), text);
        // The server keeps a file only once it has stood still for a moment.
        for pause in [0, 100, 0] {
            std::thread::sleep(Duration::from_millis(pause));
            assert_has!(root.tool("Bash", json!({ "command": "ls" })), expected);
        }
    }
}
