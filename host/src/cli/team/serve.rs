//! `hcx ui` and `hcx serve`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::cli::terminal::output::Output;
use crate::cli::terminal::shell;
use crate::cli::terminal::shell::{Identity, prompt_for_token};
use crate::client::Client;
use crate::config::{Environment, Home};
use crate::domain::{Code, Result};
use crate::os::{desktop, files, process, random};
use crate::server;
use crate::server::{Backend, Gateway, Link, Listening};

#[derive(clap::Args)]
pub struct Ui {
    /// An address on loopback [default: any free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// In a team, ask for an operator's token, and keep it only in memory
    #[arg(long)]
    operator: bool,
}

impl Ui {
    pub fn run(self, output: &Output) -> Result<()> {
        Identity::require_operator("open the dashboard")?;
        let mut environment = shell::environment()?;
        if self.operator {
            environment.server.token = Some(prompt_for_token().ok_or_else(|| {
                Code::InvalidArgument.error("No token was typed.", "Run this in a terminal.")
            })?);
        }
        self.show(environment, ".".into(), output)
    }

    pub fn show(self, environment: Environment, cwd: PathBuf, output: &Output) -> Result<()> {
        let address = self.listen.unwrap_or(([127, 0, 0, 1], 0).into());
        if !address.ip().is_loopback() {
            return Code::InvalidArgument.refuse(
                format!("{address} is beyond loopback."),
                "Use `hcx serve` to share the dashboard.",
            );
        }
        Client::new(environment.clone(), &cwd)?;
        let secret = random::word()?;
        let ticket = random::word()?;
        let home = environment.home.clone();
        let backend = Backend::Personal {
            environment: environment.into(),
            cwd,
            link: Link {
                secret: secret.clone(),
                ticket: Some(ticket.clone()).into(),
            },
        };
        server::serve(
            backend,
            Listening {
                address,
                hosts: vec![],
                tls: None,
                behind_proxy: false,
            },
            |url| {
                let link = format!("{url}/?token={secret}");
                if !self.no_open
                    && std::io::stdout().is_terminal()
                    && let Err(error) = open(&home, &format!("{url}/?ticket={ticket}"))
                {
                    tracing::debug!("no browser was opened: {error}");
                }
                output.show(&json!({ "url": link }), || {
                    format!("The dashboard is at {link}\nPress Ctrl-C to stop it.")
                })
            },
        )
    }
}

/// By way of a private file, since every user of the machine can read a command's arguments.
fn open(home: &Home, link: &str) -> Result<()> {
    let file = home.root.join("dashboard.html");
    files::store(
        &file,
        format!("<!doctype html><meta http-equiv=refresh content='0; url={link}'>"),
    )?;
    let mut opener = Command::new(desktop::OPENER);
    process::detach(
        opener
            .arg(file)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null()),
    )
    .map(drop)
}

#[derive(clap::Args)]
pub struct Serve {
    /// Beyond loopback, this needs TLS or --behind-proxy
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7417")]
    listen: SocketAddr,
    /// A name that clients reach it by; may be repeated
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A proxy in front of it does TLS
    #[arg(long)]
    behind_proxy: bool,
    /// Keep the ledger in PostgreSQL, which several servers can share [default: HCX_DATABASE_URL]
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// How many hooks run at once, and how many other calls
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(4..=128))]
    workers: u8,
}

impl Serve {
    pub fn run(self, output: &Output) -> Result<()> {
        Identity::require_operator("start a server")?;
        let gateway = Gateway::open(
            Environment::load()?.with_database(self.database),
            self.workers.into(),
        )?;
        gateway.start()?;
        let tls = self.tls_cert.zip(self.tls_key);
        let listening = Listening {
            address: self.listen,
            hosts: self.hosts,
            tls,
            behind_proxy: self.behind_proxy,
        };
        server::serve(Backend::Team(gateway), listening, |url| {
            output.show(&json!({ "url": url }), || {
                format!("Serving on {url}. Give each client a token from `hcx token create`.")
            })
        })
    }
}
