//! A TCP proxy that can make the connections through it fail in silence.

use parking_lot::Mutex;
use std::{future::pending, net::SocketAddr, sync::Arc};
use tokio::io::{AsyncRead, AsyncWrite, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) struct Proxy {
    pub(crate) address: Arc<str>,
    connections: Arc<Mutex<Vec<Valves>>>,
    cut: CancellationToken,
    _task: JoinSet<()>,
}

/// Each stops one direction of a connection for good, and leaves its sockets open.
#[derive(Clone, Default)]
pub(crate) struct Valves {
    pub(crate) to_server: CancellationToken,
    pub(crate) to_client: CancellationToken,
}

impl Valves {
    pub(crate) fn shut_both(&self) {
        self.to_server.cancel();
        self.to_client.cancel();
    }
}

impl Proxy {
    pub(crate) async fn to(target: SocketAddr) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string().into();
        let connections = Arc::<Mutex<Vec<Valves>>>::default();
        let (accepted, mut task) = (connections.clone(), JoinSet::new());
        let cut = CancellationToken::new();
        let refusing = cut.clone();
        task.spawn(async move {
            let mut pipes = JoinSet::new();
            while let Some(Ok((client, _))) = refusing.run_until_cancelled(listener.accept()).await {
                let Ok(server) = TcpStream::connect(target).await else { continue };
                let valves = Valves::default();
                accepted.lock().push(valves.clone());
                let (client, server) = (client.into_split(), server.into_split());
                pipes.spawn(pipe(client.0, server.1, valves.to_server));
                pipes.spawn(pipe(server.0, client.1, valves.to_client));
            }
            drop(pipes);
            // It keeps the port, which another test could otherwise take.
            while listener.accept().await.is_ok() {}
        });
        Proxy { address, connections, cut, _task: task }
    }

    /// Closes every connection, and each later one as it comes.
    pub(crate) fn cut_and_refuse(&self) {
        self.cut.cancel();
    }

    /// Every connection so far, oldest first.
    pub(crate) fn connections(&self) -> Vec<Valves> {
        self.connections.lock().clone()
    }
}

async fn pipe(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, valve: CancellationToken) {
    tokio::select! {
        biased;
        () = valve.cancelled() => pending().await,
        _ = copy(&mut from, &mut to) => {}
    }
}
