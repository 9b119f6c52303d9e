//! A scratch user: a home folder, a project, and an environment with nothing of the real one's.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, LazyLock};

use super::{Cluster, Served, Value, approval, id, json, result, spec};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

/// The folder that holds all-MiniLM-L6-v2, as Hugging Face lays it out.
pub fn embedding_model() -> PathBuf {
    super::rig::tools().join("embedding-model")
}

pub struct World {
    _scratch: Arc<tempfile::TempDir>,
    pub user: PathBuf,
    pub project: PathBuf,
    /// hcx's home.
    pub home: PathBuf,
    pub program: PathBuf,
    pub env: BTreeMap<String, String>,
    /// A server that exists for this user alone, with its home.
    pub server: Option<Box<(Served, World)>>,
    /// The database that holds the ledger, if that is not in the home.
    pub database: Option<Arc<Cluster>>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || input.write_all(stdin));
            Self::finish(child)
        })
    }

    pub fn finish(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// All that a failed command said.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_eq!(self.code, Some(1), "{self:#?}");
        self.stdout + &self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

/// The built-in policies and the fixtures, compiled once for all tests. A debug build takes seconds over that.
pub fn compiled_policies() -> &'static Path {
    static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
        let (mut world, home) = (
            World::without_home(),
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("home"),
        );
        // A test that runs in its own namespaces was started by a process that has done this. The benchmark was not.
        if !super::rig::is_isolated() || !home.join("cache").exists() {
            world.set("HCX_HOME", home.display());
            world.write(".codex/hcx.toml", "[[rules]]\ncommands = ['x']");
            let fixtures = ["probe.wasm", "guard.wasm", "asker.wasm"]
                .map(|name| fixture(name).display().to_string());
            for policy in ["budget", "rules"]
                .into_iter()
                .chain(fixtures.iter().map(String::as_str))
            {
                world.hcx(&["policy", "inspect", policy]).ok();
            }
        }
        home.join("cache")
    });
    &CACHE
}

impl World {
    /// A user whose home holds only the compiled built-in policies.
    pub fn new() -> Self {
        let world = Self::without_home();
        let cache = world.home.join("cache");
        std::fs::create_dir_all(&cache).unwrap();
        for file in compiled_policies().read_dir().unwrap().flatten() {
            // Another test process may be replacing its temporary files.
            _ = std::fs::copy(file.path(), cache.join(file.file_name()));
        }
        world
    }

    /// A user who has never run hcx.
    pub fn without_home() -> Self {
        // Codex's sandbox leaves /tmp writable, and Codex will not keep its home there.
        let scratch = tempfile::Builder::new()
            .prefix("hcx-test-")
            .tempdir_in("/var/tmp")
            .unwrap();
        let user = scratch.path().canonicalize().unwrap();
        let (project, program) = (
            user.join("project"),
            PathBuf::from(env!("CARGO_BIN_EXE_hcx")),
        );
        let path = format!("{}:/usr/bin:/bin", program.parent().unwrap().display());
        let env = [("HOME", user.display().to_string()), ("PATH", path)]
            .map(|(name, value)| (name.into(), value))
            .into();
        let world = Self {
            _scratch: scratch.into(),
            home: user.join(".local/share/hcx"),
            user,
            project,
            program,
            env,
            server: None,
            database: None,
        };
        std::fs::create_dir(&world.project).unwrap();
        world.git(&["init", "-q", "-b", "main"]);
        world
    }

    /// With these project settings.
    pub fn with(settings: &str) -> Self {
        let world = Self::new();
        world.write(".codex/hcx.toml", settings);
        world
    }

    /// Writes the user's own settings.
    pub fn configure(&self, settings: &str) {
        self.write(self.home.join("config.toml"), settings);
    }

    pub fn set(&mut self, variable: &str, value: impl ToString) {
        self.env.insert(variable.into(), value.to_string());
    }

    /// The same user, in a shell that has this variable too.
    pub fn with_variable(&self, variable: &str, value: impl ToString) -> Self {
        let mut env = self.env.clone();
        env.insert(variable.into(), value.to_string());
        let [user, project, home, program] =
            [&self.user, &self.project, &self.home, &self.program].map(Clone::clone);
        Self {
            _scratch: self._scratch.clone(),
            user,
            project,
            home,
            program,
            env,
            server: None,
            database: self.database.clone(),
        }
    }

    /// `path` is from the project, or absolute.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.project);
        command
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        Ran::of(
            self.command("git")
                .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
                .args(arguments),
            b"",
        )
        .ok()
    }

    /// Commits all that is in the project.
    pub fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "A commit"]);
    }

    /// Runs a script in the project, as a person's or an agent's shell would.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = self.command("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        Ran::of(command.args(["-ec", script]), b"").ok()
    }

    /// The files that a task or a mission has changed, each as `<kind> <path>`, with a `?` if it is uncertain.
    #[track_caller]
    pub fn changes(&self, id: &str) -> Vec<String> {
        let shown = self.json(&["diff", id, "--stat"]);
        let describe = |file: &Value| {
            let mark = if file["uncertain"] == true { "?" } else { "" };
            format!(
                "{} {}{mark}",
                file["kind"].as_str().unwrap(),
                file["path"].as_str().unwrap()
            )
        };
        let worktrees = shown["worktrees"].as_array().unwrap().iter();
        worktrees
            .flat_map(|tree| tree["files"].as_array().unwrap())
            .map(describe)
            .collect()
    }

    pub fn hcx_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.program);
        command.args(arguments);
        command
    }

    pub fn hcx(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.hcx_command(arguments), b"")
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.hcx(&[arguments, &["--json"]].concat()).ok()).unwrap()
    }

    /// Runs a command that must be refused with this code, and returns what it tells a person.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str], code: &str) -> String {
        let ran = self.hcx(&[&["--json"], arguments].concat());
        assert_eq!(ran.json()["error"]["code"], code, "{arguments:?}");
        self.hcx(arguments).failed()
    }

    /// A declared caller.
    pub fn agent(&self, name: &str) -> Actor<'_> {
        Actor {
            world: self,
            name: name.into(),
            cwd: self.project.clone(),
        }
    }

    pub fn operator(&self) -> Actor<'_> {
        self.agent("")
    }

    /// Opens m1 with one Terra task per entry, and returns its director.
    pub fn mission(&self, tasks: &[(&str, Value)]) -> Actor<'_> {
        let sol = self.agent("sol");
        sol.ok("mission_create", json!({ "objective": "A mission" }));
        let tasks: Vec<_> = tasks
            .iter()
            .map(|(name, extra)| spec(name, "terra", extra.clone()))
            .collect();
        if !tasks.is_empty() {
            sol.ok("task_allocate", json!({ "tasks": tasks }));
        }
        sol
    }

    /// Has `worker` do the task and `sol` commit it.
    pub fn finish(&self, task: &str, worker: &str) -> Value {
        self.agent(worker).produce(task, &[]);
        self.agent("sol").ok("result_verify", approval(task))
    }

    #[track_caller]
    pub fn task(&self, task: &str) -> Value {
        self.operator().ok("task_get", id(task))
    }

    /// Runs `hcx bus`, with the words of `line` and then `rest` as its arguments.
    #[track_caller]
    pub fn bus(&self, line: &str, rest: &[&str]) -> Value {
        self.json(
            &["bus"]
                .into_iter()
                .chain(line.split(' '))
                .chain(rest.iter().copied())
                .collect::<Vec<_>>(),
        )
    }

    /// What waits in the inbox.
    #[track_caller]
    pub fn inbox(&self) -> Vec<Value> {
        self.json(&["inbox"])["items"].as_array().unwrap().clone()
    }

    /// Installs the real embedding model where the ledger is, and waits until it has read every memory.
    pub fn install_model(&self) {
        let home = self.server.as_ref().map_or(self, |server| &server.1);
        let folder = embedding_model();
        home.hcx(&["memory", "model", "install", folder.to_str().unwrap()])
            .ok();
        self.await_vectors();
    }

    #[track_caller]
    pub fn await_vectors(&self) {
        super::eventually("every memory has its vector", || {
            let status = self.json(&["memory", "model", "status"]);
            status["embedded"] == status["memories"]
        });
    }

    /// Adds a team's policy under which only the operator may pass a result that touches `migrations/`.
    pub fn guard_migrations(&self) {
        self.hcx(&["policy", "add", fixture("guard.wasm").to_str().unwrap()])
            .ok();
    }

    pub fn events(&self) -> Vec<Value> {
        self.json(&["log", "-n", "10000"])["events"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn count(&self, kind: &str) -> usize {
        self.events()
            .iter()
            .filter(|event| event["kind"] == kind)
            .count()
    }

    /// Whether an `hcx mcp` is listening for hooks.
    pub fn has_resident(&self) -> bool {
        let mut entries = self
            .home
            .join("residents")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        entries.any(|entry| std::os::unix::net::UnixStream::connect(entry.path()).is_ok())
    }

    /// Whether any file in hcx's home holds the text, in any letter case.
    pub fn home_holds(&self, text: &str) -> bool {
        Ran::of(
            self.command("grep").args(["-rqiaF", text]).arg(&self.home),
            b"",
        )
        .code
            == Some(0)
    }

    pub fn ledger(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.join("ledger.sqlite")).unwrap()
    }

    /// How many rows the table has.
    pub fn rows(&self, table: &str) -> u32 {
        let sql = format!("SELECT count(*) FROM {table}");
        match &self.database {
            Some(cluster) => cluster.sql(&sql).parse().unwrap(),
            None => self.ledger().query_row(&sql, [], |row| row.get(0)).unwrap(),
        }
    }

    /// Changes the ledger behind hcx's back.
    pub fn tamper(&self, sql: &str) {
        match &self.database {
            Some(cluster) => drop(cluster.sql(sql)),
            None => self.ledger().execute_batch(sql).unwrap(),
        }
    }

    /// Adds `count` copies of a task beside it, far faster than allocating them would.
    pub fn copy_task(&self, task: u32, count: u32) {
        let sql = format!(
            "WITH RECURSIVE copy (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {count})
             INSERT INTO tasks (scope, id, mission, parent, name, state, live, doc)
             SELECT scope, last + n, mission, parent, 'copy-' || n, state, live, json_set(doc, '$.id', 't' || (last + n), '$.name', 'copy-' || n)
             FROM copy, tasks, (SELECT max(id) AS last FROM tasks) WHERE id = {task};
             UPDATE task_counts SET tasks = tasks + {count} WHERE (mission, state) = (SELECT mission, state FROM tasks WHERE id = {task});"
        );
        self.ledger().execute_batch(&sql).unwrap();
    }

    /// Blocks every writer until the file is dropped.
    pub fn lock_ledger(&self) -> std::fs::File {
        let lock = std::fs::File::open(self.home.join("ledger.sqlite-lock")).unwrap();
        lock.lock().unwrap();
        lock
    }
}

pub struct Actor<'a> {
    world: &'a World,
    name: String,
    pub cwd: PathBuf,
}

impl Actor<'_> {
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let mut command = self.world.hcx_command(&["call", tool, "-"]);
        let ran = Ran::of(
            command.env("HCX_AGENT", &self.name).current_dir(&self.cwd),
            arguments.to_string().as_bytes(),
        );
        let reply = ran.json();
        assert_eq!(
            ran.code,
            Some(reply.get("error").is_some().into()),
            "{ran:?}"
        );
        assert!(
            ran.stdout.len() < 16_000,
            "{tool} replied with {} bytes",
            ran.stdout.len()
        );
        reply
    }

    #[track_caller]
    pub fn ok(&self, tool: &str, arguments: Value) -> Value {
        let reply = self.call(tool, arguments);
        assert!(reply.get("error").is_none(), "{tool}: {reply}");
        reply
    }

    /// Returns the error, which must have this code, or this policy rule.
    #[track_caller]
    pub fn refused(&self, tool: &str, arguments: Value, code: &str) -> Value {
        let reply = self.call(tool, arguments);
        let error = &reply["error"];
        assert!(
            error["code"] == code || error["rule"] == code,
            "{tool} should give {code}: {reply}"
        );
        assert!(
            error["hint"].as_str().is_some_and(|hint| !hint.is_empty()),
            "{reply}"
        );
        error.clone()
    }

    #[track_caller]
    pub fn produce(&self, task: &str, files: &[&str]) {
        self.ok("task_claim", id(task));
        self.ok("result_submit_candidate", result(task, files));
    }
}

/// A client of `hcx mcp`.
pub struct Mcp {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Mcp {
    /// A server that is deciding for this world's hooks.
    pub fn resident(world: &World) -> Self {
        let mcp = Self::connect(world, &[]);
        super::eventually("the server takes hooks", || world.has_resident());
        mcp
    }

    pub fn start(world: &World, arguments: &[&str]) -> Self {
        let mut child = world
            .hcx_command(&["mcp"])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(if world.env.contains_key("HCX_LOG") {
                Stdio::null()
            } else {
                Stdio::inherit()
            })
            .spawn()
            .unwrap();
        Self {
            output: BufReader::new(child.stdout.take().unwrap()),
            child,
        }
    }

    pub fn connect(world: &World, arguments: &[&str]) -> Self {
        let mut mcp = Self::start(world, arguments);
        mcp.request("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "0" } }));
        mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }

    pub fn send(&mut self, message: impl std::fmt::Display) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        self.receive()["result"].take()
    }

    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub fn call(&mut self, tool: &str, arguments: Value, meta: Value) -> Value {
        let result = self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments, "_meta": meta }),
        );
        let reply: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(
            result["isError"] == true,
            reply.get("error").is_some(),
            "{result}"
        );
        reply
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = self.child.wait();
    }
}
