//! Where a database is, and how it is reached. No error here quotes the URL, since it may hold a password.

use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::failure::describe;
use crate::config::{Secret, address_in};
use crate::domain::{Code, Error, Result};

/// A peer that has gone without a word is noticed after about this long.
const SILENCE: Duration = Duration::from_secs(15);

/// It shows as its host and its name, with no credentials.
#[derive(Clone, derive_more::Display)]
#[display("{name}")]
pub struct Database {
    pub(super) config: Config,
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
        let (url, options) = TlsOptions::take_from(url);
        let mut config: Config = url
            .parse()
            .map_err(|cause| invalid(format!("cannot be read: {}", describe(&cause)), EXAMPLE))?;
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
        config.ssl_mode(options.mode(is_local)?);
        if config.get_password().is_none()
            && let Ok(password) = std::env::var("PGPASSWORD")
        {
            config.password(password);
        }
        config
            .application_name("hcx")
            .keepalives_idle(SILENCE)
            .tcp_user_timeout(SILENCE);
        Ok(Self {
            config,
            tls: options.connector()?,
            name,
        })
    }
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
struct TlsOptions {
    mode: Option<String>,
    root_certificates: Option<String>,
}

impl TlsOptions {
    /// Also returns the URL without them.
    fn take_from(url: &str) -> (String, Self) {
        let mut options = Self::default();
        let after_password = url.find('@').unwrap_or(0);
        let Some(start) = url[after_password..].find('?') else {
            return (url.into(), options);
        };
        let (address, query) = url.split_at(after_password + start + 1);
        let mut others = Vec::new();
        for pair in query.split('&') {
            let decoded = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match pair.split_once('=') {
                Some(("sslmode", value)) => options.mode = decoded(value),
                Some(("sslrootcert", value)) => options.root_certificates = decoded(value),
                _ => others.push(pair),
            }
        }
        (format!("{address}{}", others.join("&")), options)
    }

    /// Unlike libpq, hcx verifies the certificate and its name in every mode that uses TLS.
    fn mode(&self, is_local: bool) -> Result<SslMode> {
        match self.mode.as_deref() {
            None if is_local && self.root_certificates.is_none() => Ok(SslMode::Disable),
            None | Some("require" | "verify-ca" | "verify-full") => Ok(SslMode::Require),
            Some("prefer") => Ok(SslMode::Prefer),
            Some("disable") => Ok(SslMode::Disable),
            Some(_) => Err(invalid(
                "has an unknown sslmode",
                "Use verify-full, prefer or disable.",
            )),
        }
    }

    fn connector(&self) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        match &self.root_certificates {
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
            Some(file) => {
                let certificates = CertificateDer::pem_file_iter(file)
                    .and_then(Iterator::collect::<Result<Vec<_>, _>>);
                roots.add_parsable_certificates(
                    certificates.map_err(|cause| Error::storage(Path::new(file), cause))?,
                );
            }
        }
        let config =
            ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .map_err(|cause| Error::internal(cause, "the database's TLS settings"))?;
        Ok(MakeRustlsConnect::new(
            config.with_root_certificates(roots).with_no_client_auth(),
        ))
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
                    database.config.get_ssl_mode()
                ),
                (name, mode)
            );
        }
    }
}
