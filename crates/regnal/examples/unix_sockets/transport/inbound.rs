//! The way in: a task for each connection that a peer opens.

use super::{MAX_CONNECTIONS, frame};
use regnal::NodeId;
use regnal::transport::{Inbox, Lane};
use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, io, time::Duration};
use tokio::net::{UnixListener, UnixStream};
use tokio::{io::BufReader, task::JoinSet, time::sleep};

/// Accepting fails while the process has no file handle to spare.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct Inbound {
    inbox: Arc<dyn Inbox>,
    /// The number of each peer's newest control connection. The end of an older one says nothing of the peer.
    newest: Mutex<BTreeMap<NodeId, u64>>,
}

pub(super) async fn accept(listener: UnixListener, inbox: Arc<dyn Inbox>) {
    let (inbound, mut connections) = (Arc::new(Inbound { inbox, newest: Mutex::default() }), JoinSet::new());
    for number in 0.. {
        let accepted = listener.accept().await;
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok(_) if connections.len() >= MAX_CONNECTIONS => tracing::warn!("refused a connection: there are too many"),
            Ok((stream, _)) => drop(connections.spawn(inbound.clone().receive(stream, number))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

impl Inbound {
    async fn receive(self: Arc<Self>, stream: UnixStream, number: u64) {
        let (mut stream, mut control_of) = (BufReader::new(stream), None);
        let error = loop {
            let packet = match frame::read(&mut stream).await {
                Ok(packet) => packet,
                Err(error) => break error,
            };
            if control_of.is_none() && packet.lane() == Lane::Control {
                control_of = Some(packet.from.id);
                self.opened(packet.from.id, number);
            }
            self.inbox.deliver(packet);
        };
        if error.kind() == io::ErrorKind::InvalidData {
            tracing::warn!(%error, "closed a connection");
        }
        if let Some(peer) = control_of {
            self.closed(peer, number);
        }
    }

    fn opened(&self, peer: NodeId, number: u64) {
        let mut newest = self.newest.lock().expect("no holder panics");
        newest.entry(peer).and_modify(|it| *it = number.max(*it)).or_insert(number);
    }

    fn closed(&self, peer: NodeId, number: u64) {
        let mut newest = self.newest.lock().expect("no holder panics");
        if newest.get(&peer) == Some(&number) {
            newest.remove(&peer);
            self.inbox.link_closed(peer);
        }
    }
}
