//! Reaching a database, and failing to.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::assert_has;
use crate::support::cluster::PASSWORD;
use crate::support::rig::isolated;
use crate::support::*;

/// Passes connections on to the real server, and has it claim to be PostgreSQL 11.
fn pose_as_old_server(port: u16) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect("127.0.0.1:5432").unwrap();
            let (mut requests, mut forwarded) =
                (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut requests, &mut forwarded));
            std::thread::spawn(move || {
                const KEY: &[u8] = b"server_version\0";
                let mut buffer = [0; 8_192];
                while let Ok(length @ 1..) = server.read(&mut buffer) {
                    if let Some(at) = buffer[..length].windows(KEY.len()).position(|it| it == KEY) {
                        buffer[at + KEY.len()..][..2].copy_from_slice(b"11");
                    }
                    _ = client.write_all(&buffer[..length]);
                }
            });
        }
    });
}

#[test]
fn a_wrong_url_password_or_version_is_named_and_no_password_is_shown() {
    isolated(|| {
        let cluster = Cluster::with("fsync = off");
        cluster.sql("CREATE DATABASE latin OWNER hcx ENCODING LATIN1 TEMPLATE template0");
        pose_as_old_server(5_433);
        let mut world = World::new();
        world.hcx(&["memory", "add", "A fact"]).ok();
        world.set("HCX_LOG", "trace");
        for (url, cause) in [
            (
                "mysql://hcx:SECRET@127.0.0.1/team",
                "does not start with postgres://",
            ),
            (
                "host=127.0.0.1 password=SECRET",
                "does not start with postgres://",
            ),
            ("postgres://hcx:SECRET/team", "cannot be read"),
            ("postgres://hcx:my@SECRET@127.0.0.1/team", "%40"),
            (
                "postgres://hcx:SECRET@127.0.0.1/team?sslmod=disable",
                "sslmod",
            ),
            (
                "postgres://hcx:SECRET@127.0.0.1/team?sslmode=require",
                "TLS",
            ),
            (
                "postgres://hcx:SECRET@127.0.0.1:1/team",
                "Connection refused",
            ),
            (
                "postgres://hcx:SECRETS@127.0.0.1/team",
                "password authentication failed",
            ),
            (
                "postgres://hcx:SECRET@127.0.0.1/teem",
                "\"teem\" does not exist",
            ),
            ("postgres://hcx:SECRET@127.0.0.1/latin", "needs UTF8"),
            (
                "postgres://hcx:SECRET@127.0.0.1/postgres",
                "permission denied",
            ),
            (
                "postgres://hcx:SECRET@127.0.0.1:5433/team",
                "PostgreSQL 11.",
            ),
        ] {
            let url = url.replace("SECRET", PASSWORD);
            let mut by_variable = world.hcx_command(&["token", "list"]);
            let by_variable = Ran::of(by_variable.env("HCX_DATABASE_URL", &url), b"");
            for ran in [
                world.hcx(&["serve", "--database", &url]),
                world.hcx(&["migrate", "--to", &url]),
                by_variable,
            ] {
                let said = ran.failed();
                assert!(
                    said.contains(cause) && !said.contains(PASSWORD),
                    "{url}: {said}"
                );
            }
        }
        let url = format!("postgres://hcx:{PASSWORD}@127.0.0.1/team");
        let misplaced = world.hcx(&["migrate", &url]);
        assert!(
            misplaced.code == Some(2) && !misplaced.stderr.contains(PASSWORD),
            "{misplaced:?}"
        );

        world.set("HCX_DATABASE_URL", "postgres://hcx@127.0.0.1/team");
        world.set("PGPASSWORD", PASSWORD);
        assert_has!(
            world.refused(&["backup", "copy"], "not_found"),
            "127.0.0.1:5432/team holds no ledger"
        );
        world.hcx(&["token", "create", "first"]).ok();
        cluster.sql("INSERT INTO migrations VALUES (99)");
        assert_has!(world.refused(&["serve"], "storage_error"), "newer hcx");
    });
}

/// Whether `psql` gets in with this URL.
fn psql_connects(world: &World, url: &str) -> bool {
    let mut psql = world.command(rig::tools().join("psql/bin/psql"));
    Ran::of(
        psql.args([url, "--no-password", "--command", "SELECT 1"]),
        b"",
    )
    .code
        == Some(0)
}

#[test]
fn a_url_that_psql_takes_works() {
    isolated(|| {
        let mut world = World::new();
        // This is the command in PostgreSQL's manual. Its certificate is its own authority, and has only a common name.
        for name in ["server", "other"] {
            world.sh(&format!("openssl req -new -x509 -days 365 -nodes -text -out {name}.crt -keyout {name}.key -subj /CN=localhost 2>&1; chmod 600 {name}.key"));
        }
        world.sh("openssl req -new -x509 -nodes -out client.crt -keyout client.key -subj /CN=hcx 2>&1; chmod 600 client.key");
        world.write("hba.conf", "hostssl mutual all 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 scram-sha-256\nlocal all all trust");
        let folder = world.project.display().to_string();
        let cluster = Cluster::with(&format!(
            "fsync = off\nlisten_addresses = '127.0.0.1'\nssl = on\nssl_cert_file = '{folder}/server.crt'\nssl_key_file = '{folder}/server.key'\nssl_ca_file = '{folder}/client.crt'\nhba_file = '{folder}/hba.conf'"
        ));
        cluster.sql("CREATE DATABASE mutual OWNER hcx");
        world.set("SSL_CERT_FILE", format!("{folder}/server.crt"));
        let _silent = TcpListener::bind("127.0.0.1:5499").unwrap();
        let trusted = "sslrootcert=server.crt";
        // Each has whether `psql` takes it, and why hcx does not.
        for (address, by_psql, refusal) in [
            (
                format!("localhost/team?sslmode=verify-full&{trusted}"),
                true,
                None,
            ),
            (format!("localhost/team?{trusted}"), true, None),
            ("localhost/team?sslrootcert=system".into(), true, None),
            (
                format!("127.0.0.1/team?sslmode=verify-ca&{trusted}"),
                true,
                None,
            ),
            ("127.0.0.1/team?sslmode=prefer".into(), true, None),
            (
                format!(
                    "localhost/team?{trusted}&target_session_attrs=primary&gssencmode=disable&client_encoding=UTF8"
                ),
                true,
                None,
            ),
            (
                format!("localhost:5499,localhost:5432/team?{trusted}&connect_timeout=2"),
                true,
                None,
            ),
            (
                format!("localhost/mutual?{trusted}&sslcert=client.crt&sslkey=client.key"),
                true,
                None,
            ),
            (
                format!("127.0.0.1/team?sslmode=verify-full&{trusted}"),
                false,
                Some("not valid for name"),
            ),
            (
                "127.0.0.1/team?sslrootcert=system".into(),
                false,
                Some("not valid for name"),
            ),
            (
                "localhost/team?sslmode=verify-ca&sslrootcert=other.crt".into(),
                false,
                Some("UnknownIssuer"),
            ),
            (
                "localhost/team?sslmode=verify-full&sslrootcert=none.crt".into(),
                false,
                Some("none.crt"),
            ),
            (
                format!("localhost/team?{trusted}&target_session_attrs=standby"),
                false,
                Some("must write"),
            ),
            (
                format!("localhost/team?{trusted}&gssencmode=require"),
                false,
                Some("gssencmode"),
            ),
            // Here hcx is the stricter on purpose.
            (
                "localhost/team?sslmode=require".into(),
                true,
                Some("sslrootcert=FILE"),
            ),
            (
                format!("127.0.0.1/team?sslmode=require&{trusted}"),
                true,
                Some("not valid for name"),
            ),
            ("127.0.0.1/team".into(), true, Some("no encryption")),
        ] {
            let url = format!("postgres://hcx:{PASSWORD}@{address}");
            assert_eq!(psql_connects(&world, &url), by_psql, "psql and {address}");
            let ran = world
                .with_variable("HCX_DATABASE_URL", url)
                .hcx(&["token", "list"]);
            match refusal {
                Some(cause) => assert_has!(ran.failed(), cause),
                None => assert_eq!(ran.code, Some(0), "{address}: {ran:?}"),
            }
        }
        let mut later = world.command("faketime");
        later
            .arg("+2 years")
            .arg(&world.program)
            .args(["token", "list"])
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        later.env(
            "HCX_DATABASE_URL",
            format!("postgres://hcx:{PASSWORD}@localhost/team?{trusted}"),
        );
        assert_has!(Ran::of(&mut later, b"").failed(), "Expired");
    });
}

#[test]
fn pgbouncer_serves_in_session_mode_and_is_refused_in_transaction_mode() {
    isolated(|| {
        let _cluster = Cluster::with("fsync = off");
        let world = World::new();
        world.write("users", format!("\"hcx\" \"{PASSWORD}\""));
        for (port, settings, is_refused) in [
            (6_001, "pool_mode = session", false),
            (6_002, "pool_mode = transaction", true),
            (
                6_003,
                "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2",
                true,
            ),
        ] {
            world.write("pool.ini", format!("[databases]\nteam = host=127.0.0.1\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n{settings}"));
            // Like PostgreSQL, it will not run as root.
            let mut command = world.command("unshare");
            command.args([
                "--user",
                "--map-user=nobody",
                "--map-group=65534",
                "/usr/sbin/pgbouncer",
                "--quiet",
                "pool.ini",
            ]);
            let mut pooler = command.spawn().unwrap();
            let url = format!("postgres://hcx:{PASSWORD}@127.0.0.1:{port}/team");
            eventually("PgBouncer listens", || psql_connects(&world, &url));
            let home = world.with_variable("HCX_DATABASE_URL", &url);
            if is_refused {
                assert_has!(
                    home.refused(&["serve"], "storage_error"),
                    "transaction mode",
                    "direct address"
                );
            } else {
                let server = Served::start(&home, &["serve"]);
                server
                    .admit(&home, World::new(), &["first"])
                    .mission(&[("a", json!({}))]);
            }
            let mut psql = world.command(rig::tools().join("psql/bin/psql"));
            assert_eq!(
                Ran::of(
                    psql.args([&url, "-At", "--command", "SHOW enable_seqscan"]),
                    b""
                )
                .ok(),
                "on\n"
            );
            pooler.kill().and_then(|()| pooler.wait()).unwrap();
        }
    });
}

#[test]
fn nothing_that_codex_runs_talks_to_the_database() {
    let mut world = World::new();
    world.set("HCX_DATABASE_URL", "postgres://hcx@/team?host=/nowhere");
    let child = Thread::director(&world, json!({}), &[("a", json!({}))]).spawn("t1");
    assert_has!(child.brief, "Objective of a");
    Ran::of(
        world
            .hcx_command(&["status"])
            .env("CODEX_THREAD_ID", "root"),
        b"",
    )
    .ok();
    assert_has!(world.refused(&["status"], "storage_error"), "/nowhere");

    let home = Store::Postgres.home();
    home.write("a.txt", "a");
    assert_has!(
        home.operator()
            .refused("artifact_put", json!({ "path": "a.txt" }), "invalid_state"),
        "HCX_URL"
    );
}
