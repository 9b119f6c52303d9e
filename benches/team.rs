//! A team's server, on each store. It shares the machine with its clients and its database.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::latency::{leaf, shell_call};
use crate::load::{at_once, bare_sqlite, mutations, rate};
use crate::support::cluster::PASSWORD;
use crate::support::rig::tools;
use crate::support::*;
use crate::{milliseconds, quantile, report, timed};

const SETTINGS: &str = "policies.spawn.settings.max_children = 1_000_000";

struct Team {
    server: Served,
    home: World,
    store: &'static str,
    is_released: bool,
}

pub fn team() {
    for store in [Store::Sqlite, Store::Postgres] {
        let team = Team::start(store, None);
        team.cpu();
        team.writes();
        team.quiet_project();
    }
}

pub fn clients() {
    for store in [Store::Sqlite, Store::Postgres] {
        let team = Team::start(store, None);
        let released = Team::start(store, Some(tools().join("hcx-6204dda/bin/hcx")));
        let [before, now] = [&released, &team].map(Team::crowd);
        report(
            &format!("{}: their CPU for a response and its tool call", team.store),
            format!(
                "{now:.2} ms, {:.2}× that of 6204dda ({before:.2} ms)",
                now / before
            ),
            Some(("≤ a third", 3.0 * now <= before)),
        );
    }
}

fn database_url() -> String {
    format!("postgres://hcx:{PASSWORD}@127.0.0.1/team")
}

/// The CPU time that a process has used, in milliseconds.
fn cpu_time(pid: &str) -> f64 {
    const MS_PER_TICK: f64 = 10.0;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    fields
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() * MS_PER_TICK)
        .sum()
}

/// The benchmark has its processes to itself, so every `postgres` is the team's.
fn database_cpu_time() -> f64 {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let own = processes
        .filter(|it| std::fs::read(it.path().join("comm")).is_ok_and(|name| name == b"postgres\n"));
    own.map(|it| cpu_time(it.file_name().to_str().unwrap()))
        .sum()
}

fn bare_postgres(cluster: &Cluster) -> f64 {
    cluster.sql("CREATE TABLE bare_tasks (id BIGINT PRIMARY KEY, step BIGINT); CREATE TABLE bare_events (data TEXT); GRANT ALL ON bare_tasks, bare_events TO hcx");
    rate(|index| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .unwrap();
        let (client, connection) = runtime
            .block_on(tokio_postgres::connect(
                &database_url(),
                tokio_postgres::NoTls,
            ))
            .unwrap();
        runtime.spawn(connection);
        move |step| {
            let sql = format!(
                "BEGIN; INSERT INTO hcx.bare_tasks VALUES ({index}, {step}) ON CONFLICT (id) DO UPDATE SET step = {step};
                 INSERT INTO hcx.bare_events VALUES (repeat('x', 200)); COMMIT"
            );
            runtime.block_on(client.batch_execute(&sql)).unwrap();
        }
    })
}

impl Team {
    /// PostgreSQL has its default settings, so it flushes each commit, and is reached over TCP.
    /// `program` is the released hcx, where that is what is measured.
    fn start(store: Store, program: Option<PathBuf>) -> Self {
        let (mut home, is_released) = (World::new(), program.is_some());
        home.program = program.unwrap_or(home.program);
        if store == Store::Postgres {
            let port = 5_432 + u16::from(is_released);
            home.database = Some(Arc::new(Cluster::with(&format!(
                "max_wal_size = 1GB\nport = {port}"
            ))));
            home.set(
                "HCX_DATABASE_URL",
                database_url().replace("/team", &format!(":{port}/team")),
            );
        }
        home.configure(SETTINGS);
        let store = if store == Store::Postgres {
            "PostgreSQL"
        } else {
            "SQLite"
        };
        Self {
            server: Served::start(&home, &["serve"]),
            home,
            store,
            is_released,
        }
    }

    /// A client with a token and a project of its own.
    fn client(&self, name: &str) -> World {
        let mut client = self.server.admit(&self.home, World::new(), &[name]);
        client.set("HCX_SCOPE", name);
        client.program.clone_from(&self.home.program);
        client
    }

    fn requests(&self, client: &World) -> f64 {
        let bearer = format!("Bearer {}", client.env["HCX_TOKEN"]);
        let (_, metrics) = http(
            &format!("{}/metrics", self.server.url),
            &[("authorization", &bearer)],
            None,
        );
        let counts = metrics
            .lines()
            .filter(|line| line.starts_with(r#"hcx_http_requests_total{route="/rpc/v3""#));
        counts
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    fn cpu(&self) {
        const HOOKS: usize = 3_000;
        let client = self.client("cpu");
        let leaf = leaf(&client);
        let mut hooks = (0..).map(|round| governed(&client, &leaf, round));
        hooks.by_ref().take(100).for_each(drop);
        let totals = || {
            [
                cpu_time(&self.server.child.id().to_string()),
                database_cpu_time(),
                self.requests(&client),
            ]
        };
        let before = totals();
        let time = quantile(hooks.take(HOOKS).collect(), 0.5);
        let after = totals();
        let [server, database, requests] =
            [0, 1, 2].map(|index| (after[index] - before[index]) / HOOKS as f64);
        let database = if self.home.database.is_some() {
            format!(", and {database:.2} ms of the database's")
        } else {
            String::new()
        };
        report(
            &format!("{}: a governed hook, alone", self.store),
            format!(
                "{server:.2} ms of the server's CPU{database}; {requests:.2} requests; {time:.1} ms in all"
            ),
            None,
        );
    }

    fn writes(&self) {
        let bare = self
            .home
            .database
            .as_deref()
            .map_or_else(bare_sqlite, bare_postgres);
        let served = mutations(&self.client("writers"));
        report(
            &format!("{}: mutations per second, 16 writers", self.store),
            format!(
                "{served:.0}; the bare driver {bare:.0}, which is {:.1}×",
                bare / served
            ),
            Some(("≤ 20×", bare <= 20.0 * served)),
        );
    }

    fn quiet_project(&self) {
        let (quiet, busy) = (self.client("quiet"), self.client("busy"));
        let leaf = leaf(&quiet);
        let mut hooks = (0..).map(|round| governed(&quiet, &leaf, round));
        let idle = quantile(hooks.by_ref().skip(50).take(1_000).collect(), 0.99);
        let is_allocating = AtomicBool::new(true);
        let during: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(|| {
                allocate_5000(&busy);
                is_allocating.store(false, Relaxed);
            });
            hooks.take_while(|_| is_allocating.load(Relaxed)).collect()
        });
        let (count, during) = (during.len(), quantile(during, 0.99));
        report(
            &format!(
                "{}: a quiet project's p99, while another allocates 5,000 tasks",
                self.store
            ),
            format!(
                "{:.1}× its idle one ({idle:.1} → {during:.1} ms, over {count} hooks)",
                during / idle
            ),
            self.home
                .database
                .is_some()
                .then_some(("≤ 3×", during <= 3.0 * idle)),
        );
    }

    /// All are children in one mission, under one token, so all of their writes take turns at one lock. Returns the CPU time of the
    /// server and the database for each response with its tool call.
    fn crowd(&self) -> f64 {
        const CLIENTS: usize = 200;
        const CALLS: usize = 15;
        self.home.configure(&format!(
            "{SETTINGS}\n[[rules]]\ncommands = ['git push']\nmessage = 'Not now.'"
        ));
        let client = self.client("crowd");
        let root = Thread::director(&client, json!({ "budget": { "tokens": 900_000_000 } }), &[]);
        for batch in 0..CLIENTS / 50 {
            let tasks = (0..50).map(|n| spec(&format!("part{batch}x{n}"), "terra", json!({})));
            root.ok("task_allocate", json!({ "tasks": Vec::from_iter(tasks) }));
        }
        let children = Vec::from_iter(
            (1..=CLIENTS).map(|n| std::sync::Mutex::new(root.spawn(&format!("t{n}")))),
        );
        let counted = || {
            client.json(&["usage"])["total"]["tool_calls"]
                .as_u64()
                .unwrap() as usize
        };
        let cpu = || cpu_time(&self.server.child.id().to_string()) + database_cpu_time();
        let (before, cpu_before, started) = (counted(), cpu(), Instant::now());
        let outcomes = at_once(CLIENTS, |index, start| {
            let child = children[index].lock().unwrap();
            start.wait();
            Vec::from_iter((0..CALLS).map(|round| {
                child.hook("PreModelRequest", json!({}));
                child.spend(1_000);
                let is_forbidden = round == 7;
                let input = json!({ "command": if is_forbidden { "git push" } else { "ls" } });
                let call = json!({ "tool_name": "Bash", "tool_input": input, "tool_use_id": format!("call-{round}") });
                let started = Instant::now();
                let ran = Ran::of(&mut client.hcx_command(&["hook"]), child.payload("PreToolUse", call).to_string().as_bytes());
                let is_governed = ran.stderr.is_empty() && ran.stdout.contains("Not now.") == is_forbidden;
                (milliseconds(started), is_governed, is_forbidden)
            }))
        })
        .concat();
        let cpu = (cpu() - cpu_before) / outcomes.len() as f64;
        let per_second = outcomes.len() as f64 / started.elapsed().as_secs_f64();
        let ungoverned = outcomes
            .iter()
            .filter(|(_, is_governed, _)| !is_governed)
            .count();
        let allowed = outcomes
            .iter()
            .filter(|(.., is_forbidden)| !is_forbidden)
            .count();
        let uncounted = allowed.abs_diff(counted() - before);
        let p99 = quantile(outcomes.iter().map(|(time, ..)| *time).collect(), 0.99);
        report(
            &format!(
                "{}: {CLIENTS} clients{}",
                self.store,
                if self.is_released { " of 6204dda" } else { "" }
            ),
            format!(
                "{ungoverned} ungoverned and {uncounted} uncounted of {}; {per_second:.0} a second, p99 {p99:.0} ms",
                outcomes.len()
            ),
            (!self.is_released).then_some(("none", ungoverned + uncounted == 0)),
        );
        cpu
    }
}

fn governed(world: &World, thread: &Thread, round: usize) -> f64 {
    thread.spend(1_000);
    timed(world.hcx_command(&["hook"]), &shell_call(thread, round)).0
}

fn allocate_5000(world: &World) {
    let mut mcp = Mcp::connect(world, &["--as", "sol"]);
    mcp.call(
        "mission_create",
        json!({ "objective": "x", "budget": { "tokens": 1_000_000_000 } }),
        json!({}),
    );
    for batch in 0..100 {
        let task = |n| {
            let name = format!("part{batch}x{n}");
            spec(
                &name,
                "terra",
                json!({ "budget": { "tokens": 1_000 }, "writes": [name] }),
            )
        };
        let reply = mcp.call(
            "task_allocate",
            json!({ "tasks": Vec::from_iter((0..50).map(task)) }),
            json!({}),
        );
        assert!(reply["tasks"].is_array(), "{reply}");
    }
}
