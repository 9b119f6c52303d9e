//! Keeps a process's connections to a team's server between its calls. `hcx mcp` and a worker make many, and each new
//! connection would cost a lookup, a handshake, and the server's time.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hyper_util::client::proxy::matcher::Matcher;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

use crate::config::Server;
use crate::domain::{Code, Error, Result};
use crate::os::files::read_if_present;

/// How long an idle connection, or an address, is used again. A server closes a connection after twice this.
const KEPT_FOR: Duration = Duration::from_secs(5);

/// The default is four times this, all of which would be cleared for each connection.
const BUFFER_BYTES: usize = 32 << 10;

/// The process's agent for this server. It is made anew if the server or its certificates have changed.
pub fn agent_for(server: &Server) -> Result<ureq::Agent> {
    type Key = (String, Option<String>);
    static LAST: Mutex<Option<(Key, ureq::Agent)>> = Mutex::new(None);

    let read = |file: &PathBuf| {
        read_if_present(file)?.ok_or_else(|| Error::storage(file, "there is no such file"))
    };
    let key = (
        server.url.clone(),
        server.ca_file.as_ref().map(read).transpose()?,
    );
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    last.take_if(|(earlier, _)| *earlier != key);
    let proxy = if server.is_loopback {
        None
    } else {
        proxy_for(&server.url)?
    };
    let (_, agent) = last.get_or_insert_with(|| (key.clone(), new_agent(proxy, key.1.as_deref())));
    Ok(agent.clone())
}

pub fn root_certificates(pem: &str) -> RootCerts {
    let certificates = ureq::tls::parse_pem(pem.as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    RootCerts::new_with_certs(&certificates.collect::<Vec<_>>())
}

/// The proxy that curl would choose. ureq's own choice puts `all_proxy` first, and reads `no_proxy` by other rules.
pub fn proxy_for(url: &str) -> Result<Option<ureq::Proxy>> {
    let uri: Uri = url.parse().unwrap_or_default();
    let variable = |name: &str| {
        [name.to_owned(), name.to_uppercase()]
            .into_iter()
            .find_map(|name| Some((std::env::var(&name).ok().filter(|it| !it.is_empty())?, name)))
    };
    let Some((address, name)) =
        variable(&format!("{}_proxy", uri.scheme_str().unwrap_or_default()))
            .or_else(|| variable("all_proxy"))
    else {
        return Ok(None);
    };
    let exceptions = variable("no_proxy").unwrap_or_default().0;
    if exceptions == "*"
        || Matcher::builder()
            .all("http://proxy")
            .no(exceptions)
            .build()
            .intercept(&uri)
            .is_none()
    {
        return Ok(None);
    }
    // The address is not quoted, since it may hold a password.
    let invalid = |_| {
        Code::InvalidArgument.error(
            format!("{name} is not a proxy's address."),
            "Write it as http://HOST:PORT or socks5h://HOST:PORT.",
        )
    };
    ureq::Proxy::new(address.trim()).map(Some).map_err(invalid)
}

fn new_agent(proxy: Option<ureq::Proxy>, roots: Option<&str>) -> ureq::Agent {
    let mut tls = TlsConfig::builder();
    if let Some(pem) = roots {
        tls = tls.root_certs(root_certificates(pem));
    }
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(proxy)
        .user_agent(concat!("hcx/", env!("CARGO_PKG_VERSION")))
        .max_idle_age(KEPT_FOR)
        .input_buffer_size(BUFFER_BYTES)
        .output_buffer_size(BUFFER_BYTES)
        .tls_config(tls.build());
    ureq::Agent::with_parts(
        config.build(),
        DefaultConnector::new(),
        RecentAddresses::default(),
    )
}

/// ureq looks a name up before every request, on a thread of its own, even if it has a connection already.
#[derive(Debug, Default)]
struct RecentAddresses(Mutex<Option<(Uri, Instant, ResolvedSocketAddrs)>>);

impl Resolver for RecentAddresses {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((earlier, at, addresses)) = &*last()
            && earlier == uri
            && at.elapsed() < KEPT_FOR
        {
            return Ok(addresses.clone());
        }
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        *last() = Some((uri.clone(), Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
