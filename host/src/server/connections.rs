//! The open connections. When there are too many, an idle one makes way, so that nobody can shut others out just by
//! connecting.

use std::io;
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use tls_listener::AsyncAccept;
use tokio::net::{TcpListener, TcpStream};

#[derive(Debug)]
pub struct Connection {
    has_shown_token: AtomicBool,
    is_serving: AtomicBool,
    /// A second handle on the socket, by which it can be shut while another task is reading it.
    socket: std::net::TcpStream,
}

/// Keeps its connection from being closed for room, until it is dropped.
pub struct Serving(Arc<Connection>);

impl Connection {
    /// Marks the connection as busy with a request whose token has been accepted.
    pub fn start_serving(self: Arc<Self>) -> Serving {
        self.has_shown_token.store(true, Relaxed);
        self.is_serving.store(true, Relaxed);
        Serving(self)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.is_serving.store(false, Relaxed);
    }
}

/// A listener that keeps track of its connections.
pub struct Connections {
    listener: TcpListener,
    max_open: usize,
    /// Oldest first.
    open: Vec<Weak<Connection>>,
}

impl Connections {
    pub fn new(listener: TcpListener, max_open: usize) -> Self {
        Self {
            listener,
            max_open,
            open: vec![],
        }
    }

    fn track(&mut self, stream: TcpStream) -> io::Result<(TcpStream, Arc<Connection>)> {
        if self.open.len() >= self.max_open {
            self.open.retain(|it| it.strong_count() > 0);
        }
        if self.open.len() >= self.max_open {
            self.evict_one();
        }
        _ = stream.set_nodelay(true);
        let stream = stream.into_std()?;
        let connection = Arc::new(Connection {
            has_shown_token: false.into(),
            is_serving: false.into(),
            socket: stream.try_clone()?,
        });
        self.open.push(Arc::downgrade(&connection));
        Ok((TcpStream::from_std(stream)?, connection))
    }

    /// Closes the oldest connection that never showed a token, or else the oldest that is between
    /// requests.
    fn evict_one(&mut self) {
        let open = self
            .open
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it.upgrade()?)));
        let idle = open.filter(|(_, it)| !it.is_serving.load(Relaxed));
        if let Some((index, oldest)) = idle.min_by_key(|(_, it)| it.has_shown_token.load(Relaxed)) {
            _ = oldest.socket.shutdown(Shutdown::Both);
            self.open.remove(index);
        }
    }
}

/// A connection is tracked from before its TLS handshake, so one that stalls in the handshake can be closed too.
impl AsyncAccept for Connections {
    type Connection = TcpStream;
    type Address = Arc<Connection>;
    type Error = io::Error;

    fn poll_accept(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<(TcpStream, Arc<Connection>)>> {
        let (stream, _) = ready!(self.listener.poll_accept(context))?;
        Poll::Ready(self.track(stream))
    }
}
