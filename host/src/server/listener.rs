//! Accepts connections, within bounds, until the process is asked to end.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tls_listener::AsyncAccept;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, rustls};

use super::connections::{Connection, Connections};
use super::metrics::Metrics;
use super::routes;
use super::site::{Backend, Site};
use crate::domain::{Code, Error, Result};
use crate::os::daemon;

/// The time allowed for a TLS handshake, and for the head of each request. It also ends an idle
/// connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// The time that requests under way are given to finish when the server is asked to end.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_CONNECTIONS: u64 = 4_000;

pub struct Listening {
    pub address: SocketAddr,
    /// The names that it answers to, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub behind_proxy: bool,
}

/// `announce` gets the server's URL once it listens.
pub fn serve(
    backend: Backend,
    options: Listening,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let address = options.address;
    if !address.ip().is_loopback() && options.tls.is_none() && !options.behind_proxy {
        return Code::InvalidArgument.refuse(
            format!("{address} is beyond loopback, where tokens need TLS."),
            "Give --tls-cert and --tls-key, or --behind-proxy if a proxy in front of it does TLS.",
        );
    }
    let tls = options.tls.as_ref().map(acceptor).transpose()?;
    let failed = |cause| {
        Code::InvalidState.error(
            format!("Cannot listen on {address}: {cause}."),
            "Choose another address with --listen.",
        )
    };
    // A connection takes two open files, and a poll on it two more.
    let max_connections = (daemon::raise_open_file_limit() / 4).min(MAX_CONNECTIONS) as usize;
    // With fewer requests than connections, there is always an idle connection to close.
    let max_requests = max_connections * 3 / 4;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()
        .map_err(failed)?;
    let outcome = runtime.block_on(async {
        let listener = listen(address).map_err(failed)?;
        let termination = daemon::termination().map_err(failed)?;
        let site = Site {
            backend,
            hosts: options.hosts,
            metrics: Metrics::new(),
        };
        let http = Http {
            router: routes::router(site.into(), max_requests),
            shutdown: GracefulShutdown::new(),
        };
        announce(&format!(
            "http{}://{}",
            if tls.is_some() { "s" } else { "" },
            listener.local_addr().map_err(failed)?
        ))?;
        tokio::select! {
            () = http.accept(Connections::new(listener, max_connections), tls) => {}
            () = termination => {}
        }
        _ = timeout(SHUTDOWN_TIMEOUT, http.shutdown.shutdown()).await;
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}

/// With the usual backlog of 128, a burst of connections would leave some waiting a second to try again.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4_096)
}

fn acceptor((chain, key): &(PathBuf, PathBuf)) -> Result<TlsAcceptor> {
    let unusable = |file: &PathBuf, cause: &dyn std::fmt::Display| -> Error {
        Code::InvalidArgument.error(
            format!("Cannot use {}: {cause}.", file.display()),
            "Give a certificate chain and its key, in PEM.",
        )
    };
    let certificates = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .map_err(|cause| unusable(chain, &cause))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable(key, &cause))?;
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .and_then(|config| {
        config
            .with_no_client_auth()
            .with_single_cert(certificates, key)
    });
    Ok(Arc::new(config.map_err(|cause| unusable(chain, &cause))?).into())
}

/// Speaks HTTP on each connection. `axum::serve` would set no time limit on a request's head.
struct Http {
    router: Router,
    shutdown: GracefulShutdown,
}

impl Http {
    async fn accept(&self, mut connections: Connections, tls: Option<TlsAcceptor>) {
        let Some(tls) = tls else {
            loop {
                match poll_fn(|context| Pin::new(&mut connections).poll_accept(context)).await {
                    Ok((stream, connection)) => self.spawn(stream, connection),
                    Err(cause) => back_off(cause).await,
                }
            }
        };
        let mut listener = tls_listener::builder(tls)
            .handshake_timeout(HEAD_TIMEOUT)
            .listen(connections);
        loop {
            match listener.accept().await {
                Ok((stream, connection)) => self.spawn(stream, connection),
                Err(tls_listener::Error::ListenerError(cause)) => back_off(cause).await,
                Err(cause) => tracing::debug!("a TLS handshake failed: {cause}"),
            }
        }
    }

    fn spawn(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        connection: Arc<Connection>,
    ) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(connection.clone());
            router.call(request)
        });
        let conversation = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), service);
        let conversation = self.shutdown.watch(conversation);
        tokio::spawn(async move {
            if let Err(cause) = conversation.await {
                tracing::debug!("a connection failed: {cause}");
            }
        });
    }
}

/// The usual cause is that the process is out of files, and trying again at once would only spin.
async fn back_off(cause: std::io::Error) {
    tracing::warn!("a connection was not accepted: {cause}");
    tokio::time::sleep(Duration::from_millis(50)).await;
}
