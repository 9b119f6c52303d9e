//! Three servers on one PostgreSQL, behind HAProxy as `deploy/haproxy.cfg` sets it up. It needs a network of its own.

use std::process::{Child, Command};

use super::cluster::PASSWORD;
use super::{Cluster, Served, World, eventually, http};

pub struct Fleet {
    /// Each has a home of its own.
    pub servers: [Served; 3],
    pub homes: [World; 3],
    pub cluster: Cluster,
    proxy: Child,
}

fn serve(home: &World, index: usize) -> Served {
    Served::of(
        home.hcx_command(&["serve", "--behind-proxy"]),
        7_001 + index as u16,
    )
}

impl Fleet {
    /// The servers start together, on a database that is still empty.
    pub fn start(settings: &str) -> Self {
        let cluster = Cluster::with("fsync = off");
        let homes = [(); 3].map(|()| {
            let mut home = World::new();
            home.set(
                "HCX_DATABASE_URL",
                format!("postgres://hcx:{PASSWORD}@127.0.0.1/team"),
            );
            home.set("HCX_SCOPE", "app");
            home.configure(settings);
            home
        });
        let servers = std::thread::scope(|threads| {
            let homes = &homes;
            [0, 1, 2]
                .map(|index| threads.spawn(move || serve(&homes[index], index)))
                .map(|it| it.join().unwrap())
        });

        let folder = &homes[0].user;
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        homes[0].write(folder.join("ca.pem"), issued.cert.pem());
        homes[0].write(
            folder.join("tls.pem"),
            issued.cert.pem() + &issued.signing_key.serialize_pem(),
        );
        let config = include_str!("../../../deploy/haproxy.cfg")
            .replace("/etc/hcx", folder.to_str().unwrap())
            .replace("server-1:7417", "127.0.0.1:7001")
            .replace(
                "server-2:7417",
                "127.0.0.1:7002\n    server third 127.0.0.1:7003",
            );
        homes[0].write(folder.join("haproxy.cfg"), config);
        let mut command = Command::new("haproxy");
        let proxy = command
            .env("PATH", "/usr/sbin:/usr/bin")
            .args(["-q", "-f"])
            .arg(folder.join("haproxy.cfg"))
            .spawn();
        let fleet = Self {
            servers,
            homes,
            cluster,
            proxy: proxy.expect("HAProxy is missing: run scripts/test"),
        };
        eventually("the proxy listens", || {
            std::net::TcpStream::connect("127.0.0.1:7417").is_ok()
        });
        fleet
    }

    /// Points `client` at the proxy, in the scope `app`.
    pub fn admit(&self, client: World, token: &[&str]) -> World {
        let mut client = self.servers[0].admit(&self.homes[0], client, token);
        client.set("HCX_URL", "https://127.0.0.1:7417");
        client.set("HCX_CA_FILE", self.homes[0].user.join("ca.pem").display());
        client
    }

    /// Kills a server, and starts another in its place.
    pub fn replace(&mut self, index: usize) {
        let child = &mut self.servers[index].child;
        child.kill().and_then(|()| child.wait()).unwrap();

        self.servers[index] = serve(&self.homes[index], index);
    }

    /// What a server's `/readyz` answers.
    pub fn readiness(&self, index: usize) -> (u16, String) {
        http(&format!("{}/readyz", self.servers[index].url), &[], None)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        _ = self.proxy.kill();
        _ = self.proxy.wait();
    }
}
