//! Accepts connections, within bounds, until the process is asked to end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, rustls};

use super::Backend;
use super::connections::{Connection, Connections};
use super::routes::Site;
use crate::domain::{Code, Error, Result};
use crate::os::daemon;

/// For a handshake, and for the head of each request. It also ends an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For the requests under way when the server is asked to end.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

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
    // Each request holds several files open.
    daemon::raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()
        .map_err(failed)?;
    let outcome = runtime.block_on(async {
        let listener = listen(address).map_err(failed)?;
        let termination = daemon::termination().map_err(failed)?;
        let (site, connections) = (
            Arc::new(Site::new(backend, options.hosts)),
            GracefulShutdown::new(),
        );
        announce(&format!(
            "http{}://{}",
            if tls.is_some() { "s" } else { "" },
            listener.local_addr().map_err(failed)?
        ))?;
        tokio::select! {
            () = accept(listener, tls, site, &connections) => {}
            () = termination => {}
        }
        _ = timeout(SHUTDOWN_TIMEOUT, connections.shutdown()).await;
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

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    site: Arc<Site>,
    connections: &GracefulShutdown,
) {
    let mut open = Connections::default();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let (tls, site, watcher) = (tls.clone(), site.clone(), connections.watcher());
        let connection = open.open();
        tokio::spawn(async move {
            let conversation = async {
                match tls {
                    None => converse(stream, connection.clone(), site, watcher).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
                            converse(stream, connection.clone(), site, watcher).await;
                        }
                    }
                }
            };
            tokio::select! {
                () = conversation => {}
                () = connection.evicted() => {}
            }
        });
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Arc<Connection>,
    site: Arc<Site>,
    watcher: Watcher,
) {
    let service = hyper::service::service_fn(move |request: hyper::Request<_>| {
        let (site, connection) = (site.clone(), connection.clone());
        async move {
            Ok::<_, Infallible>(
                site.respond(request.map(axum::body::Body::new), connection)
                    .await,
            )
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(64 << 10)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(cause) = watcher.watch(connection).await {
        tracing::debug!("a connection failed: {cause}");
    }
}
