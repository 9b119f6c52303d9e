//! Each command, tool, hook event and dashboard request, on a small project and on a large one.

use std::cell::RefCell;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::*;
use crate::{history, milliseconds, quantile, report, snapshots, timed};

const ROUNDS: usize = 5;
const HOSTS: [&str; 2] = ["codex", "claude"];
/// With 3,000 sessions, this makes 2 GB of transcripts.
const RESPONSES_PER_SESSION: u64 = 56;
const SETTINGS: &str = "presets = ['irreversible', 'secrets', 'git']
budget = { session.tokens = 900_000_000, day.cost_usd = 900_000 }
checks.test.run = ['true']
sandbox.exempt = [['true']]";

/// `{s}`, `{m}` and `{t}` are the latest session, mission and task.
const READING_COMMANDS: &str = "--help, sessions, status, status {m}, show {s}, show {t}, diff {s}, diff {t}, report {s}, report {m}, inbox, budget, \
    budget propose, usage, usage {m}, usage --since 7d, usage --sessions, log, config, scope, mission list, memory list, memory search retry, memory export, memory review, \
    handoff list, handoff show, bus list, bus tasks, bus events, policy list, policy show git, policy log, token list, undo --dry-run, audit verify, schema, \
    completions bash, man";
const OTHER_COMMANDS: &str = "undo, redo, check, budget {m} --tokens 900M, mission pause {m}, mission resume {m}, memory add timestamps-{r}, export, gc, \
    backup ../backup-{r}, token create ci-{r}, token revoke ci-{r}";

struct Row {
    name: String,
    only_reads: bool,
    times: Vec<f64>,
}

#[derive(Default)]
struct Table(RefCell<Vec<Row>>);

impl Table {
    fn time<T>(&self, name: String, only_reads: bool, call: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = call();
        let (time, mut rows) = (milliseconds(started), self.0.borrow_mut());
        match rows.iter_mut().find(|row| row.name == name) {
            Some(row) => row.times.push(time),
            None => rows.push(Row {
                name,
                only_reads,
                times: vec![time],
            }),
        }
        outcome
    }
}

/// A root thread of either host, with its transcript where that host keeps it.
struct Session {
    world: World,
    host: &'static str,
    id: String,
    transcript: PathBuf,
}

impl Session {
    fn new(world: &World, host: &'static str, id: String) -> Self {
        let mut world = world.with_variable("HCX_HOST", host);
        let folder = if host == "codex" {
            ".codex/sessions"
        } else {
            ".claude/projects/project"
        };
        let transcript = world.user.join(format!("{folder}/{id}.jsonl"));
        let header = json!({ "type": "session_meta", "payload": { "id": id, "cwd": world.project, "source": "exec" } });
        world.write(
            &transcript,
            if host == "codex" {
                format!("{header}\n")
            } else {
                String::new()
            },
        );
        if host == "claude" {
            world.set("CLAUDE_PROJECT_DIR", world.project.display().to_string());
        }
        Self {
            world,
            host,
            id,
            transcript,
        }
    }

    fn respond(&self, number: u64) {
        let line = |kind, message| {
            let at = jiff::Timestamp::now().to_string();
            format!(
                "{}\n",
                json!({ "parentUuid": "earlier", "type": kind, "sessionId": self.id, "cwd": self.world.project, "timestamp": at, "message": message })
            )
        };
        let lines = if self.host == "codex" {
            history::response(number)
        } else {
            let usage = json!({ "input_tokens": 600, "output_tokens": 50 });
            line(
                "assistant",
                json!({ "id": format!("{}-{number}", self.id), "model": "claude-sonnet-5-5", "content": [], "usage": usage }),
            ) + &line(
                "user",
                json!({ "content": [{ "type": "tool_result", "content": "a line of a file\n".repeat(600) }] }),
            )
        };
        let mut file = std::fs::File::options()
            .append(true)
            .open(&self.transcript)
            .unwrap();
        file.write_all(lines.as_bytes()).unwrap();
    }

    fn hook(&self, event: &str, step: Option<&str>) {
        let payload = json!({
            "hook_event_name": event, "session_id": self.id, "turn_id": "turn", "prompt_id": "turn", "cwd": self.world.project, "model": "gpt-5.6-sol",
            "transcript_path": self.transcript, "source": "startup", "prompt": "Make the retry wait longer", "tool_name": "Bash",
            "tool_input": { "command": "cargo test" }, "tool_use_id": "call",
        });
        let mut command = self.world.hcx_command(&["hook"]);
        command.envs(step.map(|step| ("HCX_HOOK", step)));
        timed(command, &payload.to_string());
    }

    fn timed_turn(&self, table: &Table) {
        let hook = |event, step: Option<_>| {
            let name = format!(
                "{event}{} in {}",
                step.map_or("", |_| " with a check"),
                self.host
            );
            table.time(name, false, || self.hook(event, step));
        };
        hook("SessionStart", None);
        hook("UserPromptSubmit", None);
        if self.host == "codex" {
            hook("PreModelRequest", None);
        }
        // The model thinks.
        std::thread::sleep(Duration::from_secs(1));
        self.respond(1);
        hook("PreToolUse", None);
        self.world.write(snapshots::path(7), &self.id);
        hook("PostCompact", None);
        hook("Stop", None);
        hook("Stop", Some("checks"));
        hook("SessionEnd", None);
    }
}

fn project(files: usize, sessions: usize) -> World {
    let world = World::new();
    world.configure(SETTINGS);
    let resident = Mcp::resident(&world);
    std::thread::scope(|threads| {
        for host in HOSTS {
            let world = world.with_variable("HCX_HOST", host);
            threads.spawn(move || {
                for number in 0..sessions / HOSTS.len() {
                    let session = Session::new(&world, host, format!("old-{host}-{number}"));
                    session.hook("UserPromptSubmit", None);
                    (1..=RESPONSES_PER_SESSION).for_each(|number| session.respond(number));
                    session.hook("PreToolUse", None);
                    world.write(format!("{host}.txt"), number.to_string());
                    session.hook("Stop", None);
                }
            });
        }
    });
    drop(resident);
    snapshots::fill(&world, files);
    world
}

/// Calls every tool but the two that start and stop a host. Returns the mission, which is still open, and a committed task.
fn call_tools(world: &World, table: &Table, round: usize) -> [String; 2] {
    let [sol, worker] =
        ["sol", "worker"].map(|name| RefCell::new(Mcp::connect(world, &["--as", name])));
    let call = |agent: &RefCell<Mcp>, tool: &str, arguments: Value| {
        let only_reads = [
            "_get",
            "_list",
            "_report",
            "_snapshot",
            "_activity",
            "search_memory",
        ]
        .iter()
        .any(|end| tool.ends_with(end));
        let reply = table.time(format!("`{tool}`"), only_reads, || {
            agent.borrow_mut().call(tool, arguments, json!({}))
        });
        assert!(reply.get("error").is_none(), "{tool}: {reply}");
        reply
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    if round > 0 {
        call(&sol, "mission_close", json!({ "outcome": "cancelled" }));
    }
    call(&sol, "bind_workstream", json!({ "workstream": "main" }));
    let mission = text(
        &call(
            &sol,
            "mission_create",
            json!({ "objective": "Tune the retries" }),
        )["mission_id"],
    );
    let tasks = ["done", "failing", "old", "new"]
        .map(|name| spec(name, "terra", json!({ "writes": [name] })));
    let tasks = call(&sol, "task_allocate", json!({ "tasks": tasks }))["tasks"].take();
    let [done, failing, old, new] = [0, 1, 2, 3].map(|place| text(&tasks[place]["task_id"]));
    let on = |task: &str, more| merged(id(task), more);

    call(&sol, "mission_attach", json!({ "mission_id": mission }));
    call(
        &sol,
        "task_set_effort",
        on(&done, json!({ "effort": "xhigh" })),
    );
    call(
        &sol,
        "task_set_writes",
        on(&done, json!({ "writes": ["src"] })),
    );
    call(
        &sol,
        "task_set_budget",
        on(&done, json!({ "budget": { "tokens": 9_000_000 } })),
    );
    for tool in ["task_claim", "task_start", "task_heartbeat", "task_get"] {
        call(&worker, tool, id(&done));
    }
    world.write(snapshots::path(8), format!("round {round}"));
    let artifact = call(
        &worker,
        "artifact_put",
        on(&done, json!({ "text": "A log" })),
    );
    call(
        &worker,
        "artifact_get",
        json!({ "sha256": artifact["sha256"] }),
    );
    call(&worker, "result_submit_candidate", result(&done, &[]));
    call(&sol, "task_diff", id(&done));
    call(&sol, "result_check", id(&done));
    call(
        &sol,
        "result_verify",
        merged(approval(&done), json!({ "commit": false })),
    );
    call(&sol, "task_commit", id(&done));
    for (task, tool) in [
        (&failing, "task_release"),
        (&failing, "task_fail"),
        (&old, "task_block"),
    ] {
        call(&worker, "task_claim", id(task));
        call(&worker, tool, because(task));
    }
    call(
        &sol,
        "task_supersede",
        merged(because(&old), json!({ "replacement_task_id": new })),
    );
    call(&sol, "task_cancel", because(&new));

    for agent in [&sol, &worker] {
        call(agent, "agent_register", json!({}));
    }
    let message = call(
        &sol,
        "message_send",
        json!({ "to": "worker", "text": "Which retry?", "type": "task" }),
    )["message_id"]
        .take();
    call(&worker, "message_poll", json!({ "claim": true }));
    call(
        &worker,
        "message_reply",
        json!({ "message_id": message, "text": "The last" }),
    );
    call(&sol, "message_get", json!({ "message_id": message }));

    let citation = call(
        &sol,
        "remember_memory",
        json!({ "text": format!("The retry waits {round} seconds.") }),
    )["citation"]
        .take();
    call(&sol, "search_memory", json!({ "query": "retry" }));
    let citation = call(
        &sol,
        "revise_memory",
        json!({ "citation": citation, "text": format!("The retry waits {round} minutes.") }),
    )["citation"]
        .take();
    call(&sol, "retire_memory", json!({ "citation": citation }));

    let contract = call(
        &sol,
        "create_work_contract",
        json!({ "objective": "Tune the retries" }),
    )["contract_id"]
        .take();
    call(
        &sol,
        "record_task_outcome",
        json!({ "contract_id": contract, "outcome": "partial", "summary": "Half done" }),
    );
    let notes = json!({ "source_id": format!("round-{round}"), "objective": "Tune the retries", "state": "Half done", "next_steps": ["Finish"] });
    let handoff = call(&sol, "handoff_current_work", notes)["handoff_id"].take();
    let revision =
        call(&sol, "commit_handoff", json!({ "handoff_id": handoff }))["revision"].take();
    call(&worker, "continue_handoff", json!({}));
    call(
        &worker,
        "acknowledge_handoff",
        json!({ "revision": revision }),
    );

    for tool in [
        "mission_get",
        "budget_report",
        "recovery_snapshot",
        "agent_list",
        "bus_activity",
        "review_memory",
        "select_handoff_workstream",
    ] {
        call(&sol, tool, json!({}));
    }
    [mission, done]
}

fn ask_as_the_dashboard(ui: &Served, table: &Table, [session, mission, task]: [&str; 3]) {
    let (origin, token) = ui.url.split_once("/?token=").unwrap();
    for (names, arguments) in [
        (
            "about scope_list inbox_list limit_list agent_list",
            json!({}),
        ),
        (
            "session_list mission_list memory_list handoff_list policy_log bus_activity",
            json!({ "limit": 50 }),
        ),
        ("spending_days", json!({ "since": 0 })),
        (
            "session_show session_files",
            json!({ "session_id": session }),
        ),
        (
            "status usage mission_timeline",
            json!({ "mission_id": mission }),
        ),
        ("task_show log", json!({ "task_id": task })),
    ] {
        for name in names.split(' ') {
            let body = json!({ "arguments": arguments }).to_string();
            let ask = || {
                http(
                    &format!("{origin}/api/{name}"),
                    &[("authorization", &format!("Bearer {token}"))],
                    Some(&body),
                )
            };
            let (status, reply) = table.time(format!("The dashboard's `{name}`"), true, ask);
            assert_eq!(status, 200, "{name}: {reply}");
        }
    }
}

fn time_everything(world: &World) -> Vec<Row> {
    let (table, _resident, ui) = (
        Table::default(),
        Mcp::resident(world),
        Served::start(world, &["ui"]),
    );
    for round in 0..ROUNDS {
        let [mission, task] = call_tools(world, &table, round);
        for host in HOSTS {
            Session::new(world, host, format!("{host}-{round}")).timed_turn(&table);
        }
        let latest = world.json(&["sessions"])["sessions"][0]["id"].take();
        let session = latest.as_str().unwrap();
        for (commands, only_reads) in [(READING_COMMANDS, true), (OTHER_COMMANDS, false)] {
            for command in commands.split(", ") {
                let line = command
                    .replace("{s}", session)
                    .replace("{m}", &mission)
                    .replace("{t}", &task)
                    .replace("{r}", &round.to_string());
                let name = command
                    .replace("{s}", "s1")
                    .replace("{m}", "m1")
                    .replace("{t}", "t1")
                    .replace("-{r}", "");
                table.time(format!("`hcx {name}`"), only_reads, || {
                    world.hcx(&Vec::from_iter(line.split(' '))).ok()
                });
            }
        }
        ask_as_the_dashboard(&ui, &table, [session, &mission, &task]);
    }
    table.0.into_inner()
}

pub fn small_and_large() {
    let [small, large] = [(100, 10), (50_000, 3_000)]
        .map(|(files, sessions)| time_everything(&project(files, sessions)));
    for (small, large) in small.into_iter().zip(large) {
        let first = large.times[0];
        let [on_small, on_large] = [small.times, large.times].map(|times| quantile(times, 0.5));
        let result =
            format!("{on_small:.1} ms small, {on_large:.1} ms large, {first:.0} ms the first time");
        report(
            &large.name,
            result,
            large.only_reads.then_some(("≤ 100 ms", on_large <= 100.0)),
        );
    }
}
