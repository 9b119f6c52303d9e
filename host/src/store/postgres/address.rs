//! Where a database is, and how it is reached. No error here quotes the URL, since it may hold a password.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::describe;
use super::tls::{self, Scrutiny, TlsFiles};
use crate::config::{Secret, address_in};
use crate::domain::{Code, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Where there is another host to try, a client's hook should still get its answer.
const CONNECT_TIMEOUT_AMONG_SEVERAL: Duration = Duration::from_secs(2);
/// `psql` takes these, and they change nothing that hcx relies on.
const HARMLESS: [&str; 12] = [
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "sslcompression",
    "sslsni",
    "keepalives_count",
    "ssl_max_protocol_version",
    "sslcertmode",
    "load_balance_hosts",
    "max_protocol_version",
];
/// A peer that has gone without a word is noticed after about this long.
const SILENCE: Duration = Duration::from_secs(15);

/// It shows as its host and its name, with no credentials.
#[derive(Clone, derive_more::Display)]
#[display("{name}")]
pub struct Database {
    /// One for each host, in the URL's order.
    pub(super) hosts: Vec<Config>,
    /// The place of the host that last took a connection, which is tried first.
    pub(super) latest: Arc<AtomicUsize>,
    /// For each host, from the first packet until it is ready for a query.
    pub(super) connect_timeout: Duration,
    pub(super) tls: MakeRustlsConnect,
    name: String,
}

fn invalid(problem: impl std::fmt::Display, hint: &str) -> Error {
    Code::InvalidArgument.error(format!("The database's URL {problem}."), hint)
}

impl Database {
    pub fn at(url: &Secret) -> Result<Self> {
        const EXAMPLE: &str = "Write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE.";
        let url = url.0.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid("does not start with postgres://", EXAMPLE));
        }
        // The driver would take the rest of such a password for the host, which errors name.
        if url.matches('@').count() > 1 {
            return Err(invalid(
                "has more than one @",
                "Write an @ in the user or the password as %40.",
            ));
        }
        let (url, options) = Options::take_from(url)?;
        let mut config: Config = url
            .parse()
            .map_err(|cause| invalid(format!("cannot be read: {}", describe(&cause)), EXAMPLE))?;
        let variable = |names: &[&str]| names.iter().find_map(|name| std::env::var(name).ok());
        if let (None, Some(user)) = (config.get_user(), variable(&["PGUSER", "USER"])) {
            config.user(user);
        }
        if let (None, Some(password)) = (config.get_password(), variable(&["PGPASSWORD"])) {
            config.password(password);
        }
        let (Some(host), Some(user)) = (config.get_hosts().first(), config.get_user()) else {
            return Err(invalid("needs a user and a host", EXAMPLE));
        };
        let host = match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };
        let port = config.get_ports().first().unwrap_or(&5432);
        let name = format!("{host}:{port}/{}", config.get_dbname().unwrap_or(user));

        let is_local = config.get_hosts().iter().all(is_on_this_machine);
        let (mode, scrutiny) = options.security(is_local)?;
        config.ssl_mode(mode);
        let hosts =
            Vec::from_iter((0..config.get_hosts().len()).map(|place| for_one_host(&config, place)));
        let usual = if hosts.len() > 1 {
            CONNECT_TIMEOUT_AMONG_SEVERAL
        } else {
            CONNECT_TIMEOUT
        };
        Ok(Self {
            hosts,
            latest: Arc::default(),
            connect_timeout: config.get_connect_timeout().copied().unwrap_or(usual),
            tls: tls::connector(scrutiny, &options.files)?,
            name,
        })
    }
}

/// The driver would wait for ever for a host that accepts a connection and never answers, so it is given one host at a time.
fn for_one_host(all: &Config, place: usize) -> Config {
    let mut config = Config::new();
    match &all.get_hosts()[place] {
        Host::Tcp(name) => config.host(name),
        Host::Unix(folder) => config.host_path(folder),
    };
    all.get_hostaddrs()
        .get(place)
        .map(|&address| config.hostaddr(address));
    all.get_ports()
        .get(place)
        .or(all.get_ports().first())
        .map(|&port| config.port(port));
    all.get_user().map(|user| config.user(user));
    all.get_password().map(|password| config.password(password));
    all.get_dbname().map(|name| config.dbname(name));
    all.get_options().map(|options| config.options(options));
    if all.get_hosts().len() > 1 {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    config
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .application_name("hcx")
        .keepalives_idle(SILENCE)
        .tcp_user_timeout(SILENCE);
    config
}

fn is_on_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || address_in(name).is_some_and(|address| address.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

/// The options of a URL that the driver does not know in full.
#[derive(Default)]
struct Options {
    mode: Option<String>,
    files: TlsFiles,
}

impl Options {
    /// Also returns the URL without them. One that is left there and that the driver does not know is refused by name.
    fn take_from(url: &str) -> Result<(String, Self)> {
        let mut options = Self::default();
        let after_password = url.find('@').unwrap_or(0);
        let Some(start) = url[after_password..].find('?') else {
            return Ok((url.into(), options));
        };
        let (address, query) = url.split_at(after_password + start + 1);
        let mut others = Vec::new();
        for pair in query.split('&') {
            let decoded = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match pair.split_once('=').unwrap_or((pair, "")) {
                ("sslmode", value) => options.mode = decoded(value),
                ("ssl", "true") => options.mode = decoded("require"),
                ("sslrootcert", value) => options.files.roots = decoded(value),
                ("sslcert", value) => options.files.certificate = decoded(value),
                ("sslkey", value) => options.files.key = decoded(value),
                ("target_session_attrs", "any" | "primary" | "read-write")
                | ("gssencmode", "disable" | "prefer")
                | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2") => {}
                ("target_session_attrs", _) => {
                    return Err(invalid(
                        "asks for a standby, and hcx must write",
                        "Use target_session_attrs=primary.",
                    ));
                }
                (name, _) if HARMLESS.contains(&name) => {}
                _ => others.push(pair),
            }
        }
        Ok((format!("{address}{}", others.join("&")), options))
    }

    /// Unlike libpq, hcx verifies the certificate and its name unless the URL says otherwise.
    fn security(&self, is_local: bool) -> Result<(SslMode, Scrutiny)> {
        // Anyone can get a certificate from a public authority, so only its name would show whose it is.
        let has_own_roots = self
            .files
            .roots
            .as_ref()
            .is_some_and(|roots| roots != "system");
        Ok(match self.mode.as_deref() {
            None if is_local && self.files.roots.is_none() => (SslMode::Disable, Scrutiny::Nothing),
            Some("verify-ca") if has_own_roots => (SslMode::Require, Scrutiny::Issuer),
            None | Some("require" | "verify-ca" | "verify-full") => {
                (SslMode::Require, Scrutiny::IssuerAndName)
            }
            Some("prefer" | "allow") if has_own_roots => (SslMode::Prefer, Scrutiny::Issuer),
            Some("prefer" | "allow") => (SslMode::Prefer, Scrutiny::Nothing),
            Some("disable") => (SslMode::Disable, Scrutiny::Nothing),
            Some(_) => {
                return Err(invalid(
                    "has an unknown sslmode",
                    "Use verify-full, prefer or disable.",
                ));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_beyond_this_machine_unless_the_url_says_otherwise() {
        for (url, name, mode) in [
            (
                "postgres://me:pw@db.example.com/team",
                "db.example.com:5432/team",
                SslMode::Require,
            ),
            (
                " postgresql://me:p?w@localhost:6000/team\n",
                "localhost:6000/team",
                SslMode::Disable,
            ),
            (
                "postgres://me@[::1]/team?sslmode=verify-full",
                "::1:5432/team",
                SslMode::Require,
            ),
            (
                "postgres://me@db?connect_timeout=3&sslmode=disable",
                "db:5432/me",
                SslMode::Disable,
            ),
            (
                "postgres://me@/team?host=%2Frun%2Fpostgresql",
                "/run/postgresql:5432/team",
                SslMode::Disable,
            ),
        ] {
            let database = Database::at(&Secret(url.into())).unwrap();
            assert_eq!(
                (
                    database.to_string().as_str(),
                    database.hosts[0].get_ssl_mode()
                ),
                (name, mode)
            );
        }
    }
}
