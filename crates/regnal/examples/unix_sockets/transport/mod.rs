//! A [`Transport`] on Unix sockets, where an address is a path.
//!
//! Each peer and lane has a connection of its own, which carries packets one way. The kernel closes it when either
//! process dies, so it needs no keepalives. Whoever can connect is trusted: keep the sockets in a private folder.

mod frame;
mod inbound;
mod link;
mod socket;

use link::Link;
use regnal::transport::{Inbox, Lane, Packet, Transport};
use socket::Claim;
use std::{collections::HashMap, io, pin::Pin, sync::Arc, time::Duration};
use tokio::{net::UnixListener, task::JoinSet};

/// In each direction: two lanes for each of 64 members, and as many again for those that they replace.
const MAX_CONNECTIONS: usize = 256;
/// How long queued packets get to leave when the transport closes.
const LINGER: Duration = Duration::from_millis(250);

/// One node's socket, and its links to the others. Dropping it ends its tasks.
pub(crate) struct UnixTransport {
    listener: Option<UnixListener>,
    inbox: Option<Arc<dyn Inbox>>,
    links: HashMap<(Arc<str>, Lane), Link>,
    senders: JoinSet<()>,
    receiver: JoinSet<()>,
    _claim: Claim,
}

impl UnixTransport {
    /// Listens at `path`, unless a live node does. Call it on a tokio runtime.
    pub(crate) fn bind(path: &str) -> io::Result<UnixTransport> {
        let explain = |error: io::Error| io::Error::new(error.kind(), format!("cannot listen on {path}: {error}"));
        let (listener, claim) = socket::listen(path).map_err(explain)?;
        Ok(UnixTransport {
            listener: Some(listener),
            inbox: None,
            links: HashMap::new(),
            senders: JoinSet::new(),
            receiver: JoinSet::new(),
            _claim: claim,
        })
    }
}

impl Transport for UnixTransport {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        let listener = self.listener.take().expect("a transport is started once");
        self.receiver.spawn(inbound::accept(listener, inbox.clone()));
        self.inbox = Some(inbox);
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        let key = (address.clone(), packet.lane());
        if let Some(link) = self.links.get(&key).filter(|link| link.is_open()) {
            return link.push(packet);
        }
        self.links.retain(|_, link| link.is_open());
        while self.senders.try_join_next().is_some() {}
        if self.links.len() < MAX_CONNECTIONS {
            let inbox = self.inbox.clone().expect("a transport is started before it sends");
            let (link, sending) = Link::new(address.clone(), packet.lane(), inbox);
            link.push(packet);
            self.links.insert(key, link);
            self.senders.spawn(sending);
        }
    }

    fn close(mut self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            self.links.clear();
            let drained = async { while self.senders.join_next().await.is_some() {} };
            // Whatever is still queued then is lost, as any packet may be.
            let _ = tokio::time::timeout(LINGER, drained).await;
        })
    }
}
