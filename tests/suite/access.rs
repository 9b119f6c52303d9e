//! Who reaches what on a team's server.

use crate::support::rig::{isolated, tools};
use crate::support::*;
use crate::{assert_has, on_both_stores};

on_both_stores!(
    each_route_refuses_the_tokens_that_it_should,
    each_tool_refuses_the_tokens_that_it_should,
    a_direct_client_is_told_why_it_cannot_name_files_or_checks
);

fn bearer(client: &World) -> String {
    format!("Bearer {}", client.env["HCX_TOKEN"])
}

fn mcp(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

/// Calls a tool straight on `/mcp`.
fn direct(server: &Served, client: &World, tool: &str, arguments: Value) -> Value {
    let body = mcp(
        "tools/call",
        json!({ "name": tool, "arguments": arguments }),
    );
    let (_, reply) = http(
        &format!("{}/mcp", server.url),
        &[("authorization", &bearer(client)), ("x-hcx-scope", "app")],
        Some(&body),
    );
    let reply: Value = reply.parse().unwrap();
    reply["result"]["content"][0]["text"]
        .as_str()
        .map_or(reply.clone(), |text| text.parse().unwrap())
}

/// The least that a schema accepts.
fn least(name: &str, schema: &Value) -> Value {
    let ids = [
        ("task_id", "t1"),
        ("mission_id", "m1"),
        ("message_id", "b1"),
        ("handoff_id", "h1"),
        ("contract_id", "c1"),
        ("citation", "k1@1"),
        ("role", "terra"),
    ];
    let required = schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    match schema["type"].as_str().unwrap() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        // `task_set_effort` needs one of its two optional arguments.
        "object"
            if schema["required"] == json!(["task_id"])
                && schema["properties"]["effort"].is_object() =>
        {
            json!({ "task_id": "t1", "effort": "max" })
        }
        "object" => required
            .map(|key| (key, least(key, &schema["properties"][key])))
            .collect(),
        "array" => json!([least(name, &schema["items"])]),
        "boolean" => true.into(),
        "integer" => 1.into(),
        _ => ids
            .iter()
            .find(|(key, _)| name.ends_with(key))
            .map_or("x", |(_, id)| id)
            .into(),
    }
}

fn each_route_refuses_the_tokens_that_it_should(store: Store) {
    let home = store.home();
    let server = Served::start(&home, &["serve", "--host", "hcx.example.com"]);
    let [agent, revoked] =
        ["agent", "revoked"].map(|name| server.admit(&home, World::new(), &[name]));
    let outsider = server.admit(
        &home,
        World::new(),
        &["outsider", "--scope", "other", "--access", "operator"],
    );
    revoked.hcx(&["status"]).ok();
    home.hcx(&["token", "revoke", "revoked"]).ok();
    assert_has!(revoked.refused(&["status"], "forbidden"), "revoked");

    let rpc = json!({
        "scope": "app", "caller": { "id": "operator", "thread_info": {} }, "answers": {},
        "body": { "tool": { "name": "status", "arguments": {}, "unabridged": true } },
    });
    let question = json!({ "scope": "app", "arguments": {} }).to_string();
    let routes = [
        ("/", None),
        ("/metrics", None),
        ("/api/status", Some(question)),
        ("/rpc/v3", Some(rpc.to_string())),
        ("/mcp", Some(mcp("tools/list", json!({})))),
    ];
    for (path, body) in &routes {
        let status = |headers: &[(&str, &str)]| {
            http(
                &format!("{}{path}", server.url),
                &[headers, &[("x-hcx-scope", "app")]].concat(),
                body.as_deref(),
            )
            .0
        };
        let with = |header| status(&[("authorization", &bearer(&agent)), header]);
        assert_eq!(
            [
                status(&[]),
                status(&[("authorization", &bearer(&revoked))]),
                status(&[("authorization", "Bearer ")])
            ],
            [401; 3],
            "{path}"
        );
        assert_eq!(
            status(&[("authorization", &bearer(&outsider))]),
            if *path == "/" { 200 } else { 403 },
            "{path}"
        );
        assert_eq!(
            [
                with(("origin", &server.url)),
                with(("host", "hcx.example.com"))
            ],
            [200; 2],
            "{path}"
        );
        assert_eq!(
            [
                with(("origin", "https://other.example")),
                with(("origin", "null")),
                with(("host", "other.example"))
            ],
            [403; 3],
            "{path}"
        );
    }
    let open = |path| http(&format!("{}{path}", server.url), &[], None).0;
    assert_eq!(
        ["/healthz", "/readyz", "/nothing"].map(open),
        [200, 200, 401]
    );
    let metrics = http(
        &format!("{}/metrics", server.url),
        &[("authorization", &bearer(&agent))],
        None,
    )
    .1;
    assert_has!(
        metrics,
        r#"hcx_http_requests_total{route="/mcp",status="401"} 3"#,
        "hcx_http_request_seconds_bucket"
    );
    let secret = &agent.env["HCX_TOKEN"];
    assert_eq!(
        home.rows(&format!("tokens WHERE digest || doc LIKE '%{secret}%'")),
        0
    );
    assert_eq!(
        Ran::of(
            home.command("grep").args(["-rqaF", secret]).arg(&home.home),
            b""
        )
        .code,
        Some(1)
    );
    home.write(home.home.join("config.toml"), "[broken");
    assert_eq!(["/healthz", "/readyz"].map(open), [200, 503]);
}

fn each_tool_refuses_the_tokens_that_it_should(store: Store) {
    let home = store.home();
    let server = Served::start(&home, &["serve"]);
    let admit =
        |token: &str| server.admit(&home, World::new(), &token.split(' ').collect::<Vec<_>>());
    let (agent, reader, operator) = (
        admit("agent"),
        admit("reader --access read-only"),
        admit("boss --access operator"),
    );
    let (insider, outsider) = (
        admit("insider --scope app --access operator"),
        admit("outsider --scope other"),
    );
    agent.mission(&[("a", json!({}))]);
    let events = home.rows("events");

    for tool in Mcp::connect(&agent, &[]).request("tools/list", json!({}))["tools"]
        .as_array()
        .unwrap()
    {
        let (name, mut arguments) = (
            tool["name"].as_str().unwrap(),
            least("", &tool["inputSchema"]),
        );
        assert_has!(
            outsider
                .operator()
                .refused(name, arguments.clone(), "forbidden"),
            "does not reach"
        );
        // With no more than that, these two only read.
        match name {
            "review_memory" => arguments["accept"] = json!(["k1"]),
            "budget_report" => arguments["usage"] = json!({ "tokens": 1 }),
            _ => {}
        }
        if tool["annotations"]["readOnlyHint"] != true {
            assert_has!(
                reader
                    .operator()
                    .refused(name, arguments.clone(), "forbidden"),
                "read-only"
            );
            assert_has!(direct(&server, &reader, name, arguments), "read-only");
        }
    }
    assert_eq!(Thread::root(&reader, "root").prompt("Always use tabs"), "");
    assert_eq!(reader.task("t1")["state"], "ready");
    reader.operator().ok(
        "message_poll",
        json!({ "claim": false, "wait_seconds": 0.1 }),
    );
    for line in [
        "mission pause",
        "mission cancel",
        "mission budget --tokens 5",
        "memory forget k1",
        "token list",
        "token create more",
        "token revoke boss",
    ] {
        let words: Vec<_> = line.split(' ').collect();
        [&agent, &reader].iter().for_each(|client| {
            assert_has!(
                client.refused(&[&words[..], &["--json"]].concat(), "forbidden"),
                "forbidden"
            )
        });
    }
    for line in [&["token", "list"], &["bus", "list"]] {
        assert_has!(insider.refused(line, "forbidden"), "spans scopes");
    }
    assert_eq!((home.rows("events"), home.rows("sources")), (events, 0));
    assert_eq!(
        insider.json(&["audit", "verify"])["chains"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert!(
        !Mcp::connect(&insider, &[])
            .request("tools/list", json!({}))
            .to_string()
            .contains("message_send")
    );

    operator.hcx(&["mission", "pause"]).ok();
    assert_eq!(operator.events().pop().unwrap()["data"]["token"], "boss");
    assert_has!(operator.hcx(&["token", "list"]).ok(), "outsider", "other");
}

fn a_direct_client_is_told_why_it_cannot_name_files_or_checks(store: Store) {
    let home = store.home();
    home.write(
        home.home.join("config.toml"),
        "checks.lint = { run = ['true'], optional = true }",
    );
    let server = Served::start(&home, &["serve"]);
    let client = server.admit(&home, World::new(), &["first"]);
    let call = |tool, arguments| direct(&server, &client, tool, arguments);
    let task = |extra| json!({ "tasks": [spec("a", "terra", extra)] });
    call("mission_create", json!({ "objective": "A mission" }));
    for (tool, arguments) in [
        ("task_allocate", task(json!({ "checks": ["lint"] }))),
        ("task_allocate", task(json!({ "writes": ["src"] }))),
        ("artifact_put", json!({ "path": ".git/HEAD" })),
        ("agent_start", json!({ "name": "worker" })),
    ] {
        assert_has!(
            call(tool, arguments),
            "connected straight to the server",
            "hcx mcp"
        );
    }
    assert_eq!(
        call("task_allocate", task(json!({})))["tasks"][0]["state"],
        "ready"
    );
    client.agent("worker").produce("t1", &[]);
    assert_eq!(call("result_verify", approval("t1"))["committed"], true);
    assert_eq!(
        call("mission_close", json!({ "outcome": "completed" }))["snapshots"],
        false
    );
    let unscoped = http(
        &format!("{}/mcp", server.url),
        &[("authorization", &bearer(&client))],
        Some(&mcp("ping", json!({}))),
    );
    assert_has!(unscoped.1, "X-Hcx-Scope");
}

#[test]
fn the_mcp_conformance_suite_passes() {
    isolated(|| {
        let home = World::new();
        let server = Served::start(&home, &["serve"]);
        let client = server.admit(&home, World::new(), &["suite", "--scope", "app"]);
        let (web, script) = (tools().join("web"), fixture("../web/conformance.cjs"));
        let said = Ran::of(
            client
                .command(web.join("node"))
                .arg(script)
                .arg(web.join("node_modules/.bin/conformance")),
            b"",
        )
        .ok();
        assert_eq!(said.matches(", 0 failed").count(), 6, "{said}");
    });
}
