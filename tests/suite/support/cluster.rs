//! A real PostgreSQL. The unit tests use this file too, so it needs nothing else here.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// The password of the role `hcx`, which owns the database `team` and has no other right.
pub const PASSWORD: &str = "tiger-lily";

/// Where `scripts/test` installs what the tests need.
pub fn tools() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(
        || std::env::home_dir().unwrap().join(".cache"),
        PathBuf::from,
    );
    std::env::var_os("HCX_TEST_TOOLS").map_or(cache.join("hcx-tools"), PathBuf::from)
}

pub struct Cluster {
    folder: PathBuf,
    database: String,
    /// None for a database in the shared cluster.
    own: Option<Own>,
}

struct Own {
    _folder: tempfile::TempDir,
    postmaster: Option<Child>,
}

/// One cluster for all tests of this process, with the process that ends it when this one's end closes its input.
static SHARED: LazyLock<(Cluster, Child)> = LazyLock::new(|| {
    // The machine outlives every test, so nothing is flushed to the disk.
    let cluster = Cluster::with(
        "listen_addresses = ''\nfsync = off\nshared_buffers = 64MB\nmax_connections = 400",
    );
    let script = "read _; kill -s QUIT $(head -1 \"$0/data/postmaster.pid\"); while ! rm -rf \"$0\"; do :; done";
    let mut reaper = Command::new("sh");
    reaper
        .args(["-c", script])
        .arg(&cluster.folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    (cluster, reaper.spawn().unwrap())
});

impl Cluster {
    /// A new database in the shared cluster.
    pub fn start() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let (shared, _) = &*SHARED;
        let database = format!("team{}", COUNT.fetch_add(1, Ordering::Relaxed));
        shared.sql(&format!("CREATE DATABASE {database} OWNER hcx"));
        Self {
            folder: shared.folder.clone(),
            database,
            own: None,
        }
    }

    /// A cluster of the test's own, with these lines of `postgresql.conf`. Unless they say otherwise it takes port 5432, so it needs a network of its own.
    pub fn with(settings: &str) -> Self {
        Self::from_data(settings, |data| {
            let mut copy = Command::new("cp");
            copy.arg("-a")
                .arg(tools().join("postgres/template"))
                .arg(data);
            copy
        })
    }

    /// A standby that has every commit before that is acknowledged. It needs a `port` among its settings.
    #[allow(dead_code, reason = "the unit tests have no use for it")]
    pub fn standby(&self, settings: &str) -> Self {
        let standby = Self::from_data(settings, |data| {
            let mut copy = Command::new(tools().join("postgres/bin/pg_basebackup"));
            copy.args([
                "--username=admin",
                "--write-recovery-conf",
                "--checkpoint=fast",
                "--no-sync",
                "--host",
            ])
            .arg(&self.folder)
            .arg("--pgdata")
            .arg(data);
            copy
        });
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
        self.sql("SELECT pg_reload_conf()");
        while self.sql("SELECT sync_state FROM pg_stat_replication") != "sync" {
            std::thread::sleep(Duration::from_millis(20));
        }
        standby
    }

    fn from_data(settings: &str, copy_to: impl FnOnce(&std::path::Path) -> Command) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("hcx-postgres-")
            .tempdir_in("/var/tmp")
            .unwrap();
        let data = folder.path().join("data");
        let copied = copy_to(&data).status();
        assert!(
            copied.unwrap().success(),
            "PostgreSQL is missing: run scripts/test"
        );
        let mut file = std::fs::File::options()
            .append(true)
            .open(data.join("postgresql.conf"))
            .unwrap();
        writeln!(
            file,
            "unix_socket_directories = '{}'\n{settings}",
            folder.path().display()
        )
        .unwrap();
        let mut cluster = Self {
            folder: folder.path().into(),
            database: "team".into(),
            own: Some(Own {
                _folder: folder,
                postmaster: None,
            }),
        };
        cluster.resume();
        cluster
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://hcx:{PASSWORD}@/{}?host={}",
            self.database,
            self.folder.as_path().display()
        )
    }

    /// Starts it, and waits until it takes connections.
    pub fn resume(&mut self) {
        let log = self.folder.as_path().join("log");
        // PostgreSQL will not run as root, so it gets a user namespace in which it is somebody else.
        let mut command = Command::new("unshare");
        command
            .args(["--user", "--map-user=nobody", "--map-group=65534"])
            .arg(tools().join("postgres/bin/postgres"));
        command
            .arg("-D")
            .arg(self.folder.as_path().join("data"))
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log).unwrap());
        self.own.as_mut().unwrap().postmaster = Some(command.spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        while !std::fs::read_to_string(&log)
            .unwrap()
            .contains("is ready to accept")
        {
            assert!(
                Instant::now() < deadline,
                "{}",
                std::fs::read_to_string(&log).unwrap()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Ends it as a crash would, with no checkpoint and no word to its clients.
    pub fn crash(&mut self) {
        if let Some(mut postmaster) = self.own.as_mut().and_then(|own| own.postmaster.take()) {
            _ = Command::new("kill")
                .args(["-s", "QUIT", &postmaster.id().to_string()])
                .status();
            _ = postmaster.wait();
        }
    }

    /// A `psql` on hcx's tables, as the administrator.
    pub fn psql(&self) -> Command {
        let mut command = Command::new(tools().join("postgres/bin/psql"));
        command
            .env_clear()
            .env("PGOPTIONS", "-c search_path=hcx")
            .arg("--host")
            .arg(self.folder.as_path());
        // The fourth line of this file is the port.
        let process =
            std::fs::read_to_string(self.folder.join("data/postmaster.pid")).unwrap_or_default();
        command.args(process.lines().nth(3).map(|port| format!("--port={port}")));
        command.args([
            "--username=admin",
            &format!("--dbname={}", self.database),
            "--no-align",
            "--tuples-only",
            "--quiet",
            "--no-psqlrc",
        ]);
        command
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let output = self
            .psql()
            .args(["--command", sql])
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}
