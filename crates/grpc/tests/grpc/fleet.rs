//! Nodes on transports that a test has set up.

use crate::client::{Own, PATIENT, Tally};
use crate::soon;
use regnal_grpc::{Client, ClientOptions, GrpcTransport, Routes, Security, Tls};
use regnal_node::Node;
use regnal_replica::{Config, machine::StateMachine, store::MemoryStore, wire::proto};
use std::{net::SocketAddr, time::Duration};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming, metadata::MetadataValue};

pub(crate) const NAMES: [&str; 3] = ["a", "b", "c"];
pub(crate) const ATTEMPTS: &str = "/regnal.v1.ClientService/Attempts";
/// What a node of a fleet keeps of its log, in each place, and what may wait at it.
pub(crate) const QUEUE_BYTES: usize = 1 << 20;

pub(crate) type RawCall = (mpsc::Sender<proto::Attempt>, Streaming<proto::Outcome>);

pub(crate) fn bind(security: Security) -> GrpcTransport {
    GrpcTransport::bind("127.0.0.1:0", security).unwrap()
}

pub(crate) fn peer_list(transports: &[GrpcTransport]) -> String {
    NAMES.iter().zip(transports).map(|(name, it)| format!("{name}={},", it.local_addr())).collect()
}

pub(crate) async fn start<M>(
    name: &str,
    peers: &str,
    machine: M,
    store: MemoryStore,
    transport: GrpcTransport,
) -> Node<M>
where
    M: StateMachine,
{
    let mut config = Config::new(name, peers.parse().unwrap()).unwrap();
    // Long, so that a busy machine does not move the leader.
    config.tuning.raft.election_timeout = Duration::from_secs(2);
    let tuning = &mut config.tuning;
    (tuning.max_pending_bytes, tuning.history_bytes, tuning.raft.tail_bytes) = (QUEUE_BYTES, QUEUE_BYTES, QUEUE_BYTES);
    tuning.snapshot_log_bytes = QUEUE_BYTES as u64;
    let services = transport.services();
    let node = Node::start_with(config, machine, store, transport).await.unwrap();
    services.serve(node.raw(), Routes::new(Own));
    node.with_timeout(PATIENT)
}

/// Nodes that all follow the first.
pub(crate) struct Fleet<M = Tally> {
    pub(crate) nodes: Vec<Node<M>>,
    pub(crate) sockets: Vec<SocketAddr>,
    pub(crate) stores: Vec<MemoryStore>,
    pub(crate) peers: String,
}

impl<M: StateMachine + Default> Fleet<M> {
    pub(crate) async fn on(transports: impl IntoIterator<Item = GrpcTransport>) -> Fleet<M> {
        let transports: Vec<_> = transports.into_iter().collect();
        Fleet::with_peers(peer_list(&transports), transports).await
    }

    pub(crate) async fn with_peers(peers: String, transports: Vec<GrpcTransport>) -> Fleet<M> {
        let mut fleet = Fleet { nodes: Vec::new(), sockets: Vec::new(), stores: Vec::new(), peers };
        for (name, transport) in NAMES.iter().zip(transports) {
            let store = MemoryStore::default();
            fleet.sockets.push(transport.local_addr());
            fleet.nodes.push(start(name, &fleet.peers, M::default(), store.clone(), transport).await);
            fleet.stores.push(store);
        }
        fleet.nodes[0].transfer_leadership("a").await.unwrap();
        for node in &fleet.nodes {
            soon(node.watch_status().wait_for(|it| it.leader.as_deref() == Some("a") && it.applied.0 > 0))
                .await
                .unwrap();
        }
        fleet
    }

    pub(crate) fn client(&self, tls: Option<Tls>) -> Client<M> {
        let options = ClientOptions { timeout: PATIENT, tls, ..ClientOptions::default() };
        Client::with_options(self.peers.parse().unwrap(), options)
    }

    pub(crate) async fn terms(&self) -> Vec<u64> {
        futures_util::future::join_all(self.nodes.iter().map(async |node| node.status().await.term.0)).await
    }
}

pub(crate) async fn plain_channel(socket: SocketAddr) -> Channel {
    Endpoint::from_shared(format!("http://{socket}")).unwrap().connect().await.unwrap()
}

/// Makes a streaming call with tonic alone, as a client in another language would.
pub(crate) async fn raw_call(socket: SocketAddr, path: &str, version: &str, machine: &str) -> Result<RawCall, Status> {
    let mut client = tonic::client::Grpc::new(plain_channel(socket).await);
    client.ready().await.unwrap();
    let (attempts, body) = mpsc::channel(1024);
    let mut request = tonic::Request::new(ReceiverStream::new(body));
    request.metadata_mut().insert("regnal-version", version.parse().unwrap());
    request.metadata_mut().insert_bin("regnal-machine-bin", MetadataValue::from_bytes(machine.as_bytes()));
    let outcomes = client.streaming(request, path.parse().unwrap(), tonic_prost::ProstCodec::default()).await?;
    Ok((attempts, outcomes.into_inner()))
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let mut pace = tokio::time::interval(Duration::from_millis(10));
    soon(async {
        while !holds().await {
            pace.tick().await;
        }
    })
    .await;
}

/// Waits until `node` says that something with these `words` keeps it from a peer.
pub(crate) async fn complains<M>(node: &Node<M>, words: &str) {
    eventually(async || node.status().await.peer_errors.iter().any(|error| error.cause.contains(words))).await;
}
