//! A running `hcx serve` or `hcx ui`, and plain HTTP to it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::{Value, World};

pub struct Served {
    pub child: Child,
    pub url: String,
}

impl Served {
    /// On a free port.
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        Self::of(world.hcx_command(arguments), 0)
    }

    pub fn of(mut command: Command, port: u16) -> Self {
        let mut child = command
            .args(["--json", "--listen", &format!("127.0.0.1:{port}")])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let url = line.parse::<Value>().unwrap()["url"]
            .as_str()
            .unwrap_or_else(|| panic!("{line}"))
            .into();
        Self { child, url }
    }

    /// Points `client` at this server, in the scope `app`, with a new token from the server's own `home`.
    pub fn admit(&self, home: &World, mut client: World, token: &[&str]) -> World {
        client.set(
            "HCX_TOKEN",
            home.json(&[&["token", "create"], token].concat())["token"]
                .as_str()
                .unwrap(),
        );
        client.set("HCX_URL", &self.url);
        client.set("HCX_SCOPE", "app");
        client
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The status and the body. With a body it is a POST.
pub fn http(url: &str, headers: &[(&str, &str)], body: Option<&str>) -> (u16, String) {
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .into();
    let request = ureq::http::Request::builder()
        .uri(url)
        .method(if body.is_some() { "POST" } else { "GET" });
    let request = request
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream");
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    let mut response = agent
        .run(request.body(body.unwrap_or_default()).unwrap())
        .unwrap();
    (
        response.status().as_u16(),
        response.body_mut().read_to_string().unwrap(),
    )
}
