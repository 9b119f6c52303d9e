//! A team's client chooses its proxy as curl does.

use crate::support::rig::isolated;
use crate::support::*;

#[test]
fn the_proxy_is_the_one_that_curl_would_use() {
    isolated(|| {
        // These names and this address exist only inside the test's own namespaces.
        const NAME: &str = "hcx.team.test";
        let home = World::new();
        home.write("hosts", format!("192.0.2.1 {NAME}\n"));
        home.sh("PATH=$PATH:/usr/sbin:/sbin; ip address add 192.0.2.1/32 dev lo; mount --bind hosts /etc/hosts");
        let issued = rcgen::generate_simple_self_signed([NAME.into(), "192.0.2.1".into()]).unwrap();
        home.write("cert.pem", issued.cert.pem());
        home.write("key.pem", issued.signing_key.serialize_pem());
        let mut serve = home.hcx_command(&[
            "serve",
            "--json",
            "--listen",
            "192.0.2.1:7417",
            "--host",
            NAME,
            "--tls-cert",
            "cert.pem",
            "--tls-key",
            "key.pem",
        ]);
        let server = Served {
            child: serve.spawn().unwrap(),
            url: String::new(),
        };
        let mut socks = home
            .command("microsocks")
            .args(["-i", "127.0.0.1", "-p", "1080"])
            .stderr(std::fs::File::create(home.project.join("log")).unwrap())
            .spawn()
            .unwrap();
        for address in ["127.0.0.1:1080", "192.0.2.1:7417"] {
            eventually("it listens", || {
                std::net::TcpStream::connect(address).is_ok()
            });
        }
        let mut client = server.admit(&home, World::new(), &["first"]);
        let certificate = home.project.join("cert.pem").display().to_string();
        client.set("HCX_CA_FILE", &certificate);

        let connections = || home.read("log").matches("connected to").count();
        let (live, dead) = ("socks5h://127.0.0.1:1080", "http://127.0.0.1:9");
        for (host, variables, is_proxied) in [
            (NAME, [("all_proxy", live), ("no_proxy", "")], true),
            (
                NAME,
                [
                    ("ALL_PROXY", "socks5://127.0.0.1:1080"),
                    ("http_proxy", dead),
                ],
                true,
            ),
            (NAME, [("all_proxy", dead), ("https_proxy", live)], true),
            (
                NAME,
                [("all_proxy", live), ("no_proxy", "team.test")],
                false,
            ),
            (
                NAME,
                [("all_proxy", live), ("NO_PROXY", "other, .Team.test")],
                false,
            ),
            (
                NAME,
                [("all_proxy", live), ("no_proxy", ".hcx.team.test")],
                false,
            ),
            (NAME, [("all_proxy", live), ("no_proxy", "*")], false),
            (NAME, [("all_proxy", live), ("no_proxy", "eam.test")], true),
            (
                "192.0.2.1",
                [("all_proxy", live), ("no_proxy", "192.0.2.0/24")],
                false,
            ),
            ("192.0.2.1", [("all_proxy", live), ("no_proxy", "*")], false),
        ] {
            let url = format!("https://{host}:7417");
            let mut curl = client.command("curl");
            curl.args([
                "--fail",
                "--silent",
                "--cacert",
                &certificate,
                &format!("{url}/healthz"),
            ]);
            for mut command in [curl, client.hcx_command(&["status"])] {
                let before = connections();
                Ran::of(command.env("HCX_URL", &url).envs(variables), b"").ok();
                assert_eq!(connections() > before, is_proxied, "{command:?}");
            }
        }
        socks.kill().and_then(|()| socks.wait()).unwrap();
    });
}
