//! A real PostgreSQL of the test's own. The unit tests use this file too, so it needs nothing else here.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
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
    folder: tempfile::TempDir,
    postmaster: Option<Child>,
}

impl Cluster {
    /// It listens on a socket in its own folder. The machine outlives every test, so nothing is flushed to the disk.
    pub fn start() -> Self {
        Self::with("listen_addresses = ''\nfsync = off\nshared_buffers = 16MB")
    }

    /// With these lines of `postgresql.conf`. Unless they say otherwise it takes port 5432, so it needs a network of its own.
    pub fn with(settings: &str) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("hcx-postgres-")
            .tempdir_in("/var/tmp")
            .unwrap();
        let data = folder.path().join("data");
        let copied = Command::new("cp")
            .arg("-a")
            .arg(tools().join("postgres/template"))
            .arg(&data)
            .status();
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
            folder,
            postmaster: None,
        };
        cluster.resume();
        cluster
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://hcx:{PASSWORD}@/team?host={}",
            self.folder.path().display()
        )
    }

    /// Starts it, and waits until it takes connections.
    pub fn resume(&mut self) {
        let log = self.folder.path().join("log");
        // PostgreSQL will not run as root, so it gets a user namespace in which it is somebody else.
        let mut command = Command::new("unshare");
        command
            .args(["--user", "--map-user=nobody", "--map-group=65534"])
            .arg(tools().join("postgres/bin/postgres"));
        command
            .arg("-D")
            .arg(self.folder.path().join("data"))
            .stderr(std::fs::File::create(&log).unwrap());
        self.postmaster = Some(command.spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        while !std::fs::read_to_string(&log)
            .unwrap()
            .contains("is ready to accept connections")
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
        if let Some(mut postmaster) = self.postmaster.take() {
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
            .arg(self.folder.path());
        command.args([
            "--username=admin",
            "--dbname=team",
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
