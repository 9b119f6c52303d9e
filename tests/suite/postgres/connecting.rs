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

#[test]
fn the_databases_certificate_is_verified() {
    isolated(|| {
        let mut world = World::new();
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        world.write("ca.pem", issued.cert.pem());
        world.write("key.pem", issued.signing_key.serialize_pem());
        world.write("hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256");
        world.sh("chmod 600 key.pem");
        let folder = world.project.display().to_string();
        let _cluster = Cluster::with(&format!(
            "ssl = on\nssl_cert_file = '{folder}/ca.pem'\nssl_key_file = '{folder}/key.pem'\nhba_file = '{folder}/hba.conf'"
        ));
        for (address, refusal) in [
            ("127.0.0.1/team", Some("no encryption")),
            ("127.0.0.1/team?sslmode=require", Some("UnknownIssuer")),
            (
                "localhost/team?sslrootcert=ca.pem",
                Some("not valid for name"),
            ),
            ("127.0.0.1/team?sslrootcert=none.pem", Some("none.pem")),
            (
                "127.0.0.1/team?sslmode=verify-full&sslrootcert=ca.pem",
                None,
            ),
        ] {
            world.set(
                "HCX_DATABASE_URL",
                format!("postgres://hcx:{PASSWORD}@{address}"),
            );
            let ran = world.hcx(&["token", "list"]);
            match refusal {
                Some(cause) => assert_has!(ran.failed(), cause),
                None => drop(ran.ok()),
            }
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
