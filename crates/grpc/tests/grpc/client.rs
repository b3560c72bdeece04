use crate::fleet::{ATTEMPTS, RawCall, raw_call};
use crate::{proxy::Proxy, soon};
use regnal_core::Peer;
use regnal_grpc::{Client, ClientOptions, GrpcTransport, Routes, Security, fetch_status};
use regnal_node::{Node, ReadError, WriteError};
use regnal_replica::machine::{Context, Interface, Postcard, StateMachine, Whole};
use regnal_replica::wire::{Convert, proto};
use regnal_replica::{Batch, Cause, Change, Config, MAX_COMMAND_BYTES, Response, Role, store::MemoryStore};
use std::{convert::Infallible, net::SocketAddr, time::Duration};
use tokio::{net::TcpListener, task::JoinSet};
use tonic::codegen::{Service, http};
use tonic::{Code, Status, body::Body};

pub(crate) const PATIENT: Duration = Duration::from_secs(30);

/// Counts the bytes written to it. A query asks for padding as well, and is counted too.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Tally(usize, std::cell::Cell<usize>);

impl StateMachine for Tally {
    const NAME: &str = "tally";
    type Command = String;
    type Reply = usize;
    type Query = usize;
    type Answer = (usize, usize, String);
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, text: String) -> usize {
        self.0 += text.len();
        self.0
    }

    fn query(&self, padding: usize) -> Self::Answer {
        self.1.set(self.1.get() + usize::from(padding > 0));
        (self.0, self.1.get(), " ".repeat(padding))
    }
}

struct Other;

impl Interface for Other {
    const MACHINE: &str = "other";
    type Command = String;
    type Reply = usize;
    type Query = ();
    type Answer = ();
    type Codec = Postcard;
}

/// A user's service, which refuses every call in its own words.
#[derive(Clone)]
pub(crate) struct Own;

impl tonic::server::NamedService for Own {
    const NAME: &str = "own.Own";
}

impl Service<http::Request<Body>> for Own {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = std::future::Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), Infallible>> {
        Ok(()).into()
    }

    fn call(&mut self, _: http::Request<Body>) -> Self::Future {
        std::future::ready(Ok(Status::not_found("mine").into_http()))
    }
}

struct Cluster {
    nodes: Vec<Node<Tally>>,
    sockets: Vec<SocketAddr>,
}

impl Cluster {
    async fn start(size: usize) -> Cluster {
        let bind = |_| GrpcTransport::bind("127.0.0.1:0", Security::default()).unwrap();
        let transports: Vec<_> = (0..size).map(bind).collect();
        let sockets: Vec<_> = transports.iter().map(GrpcTransport::local_addr).collect();
        let peers: String = sockets.iter().enumerate().map(|(place, at)| format!("n{place}={at},")).collect();
        let mut nodes = Vec::new();
        for (place, transport) in transports.into_iter().enumerate() {
            let mut config = Config::new(&format!("n{place}"), peers.parse().unwrap()).unwrap();
            config.tuning.max_command_bytes = MAX_COMMAND_BYTES;
            let services = transport.services();
            let node = Node::start_with(config, Tally::default(), MemoryStore::default(), transport).await.unwrap();
            services.serve(node.raw(), Routes::new(Own));
            nodes.push(node.with_timeout(PATIENT));
        }
        for node in &nodes {
            node.read(0).await.unwrap();
        }
        Cluster { nodes, sockets }
    }

    fn client(&self) -> Client<Tally> {
        client_of(&self.sockets.iter().map(|socket| format!("{socket}, ")).collect::<String>())
    }

    async fn total(&self) -> usize {
        self.nodes[0].read(0).await.unwrap().0
    }

    async fn raw(&self, path: &str, version: &str) -> Result<RawCall, Status> {
        raw_call(self.sockets[0], path, version, Tally::NAME).await
    }
}

fn client_of(endpoints: &str) -> Client<Tally> {
    Client::new(endpoints).unwrap().with_timeout(PATIENT)
}

fn one() -> String {
    "1".to_owned()
}

#[tokio::test]
async fn a_client_writes_and_reads_through_any_node() {
    let cluster = Cluster::start(3).await;
    for (before, socket) in cluster.sockets.iter().enumerate() {
        let client = client_of(&socket.to_string());
        assert_eq!(client.write(one()).await, Ok(before + 1));
        assert_eq!(client.read(0).await.unwrap().0, before + 1);
        assert_eq!(client.read_stale(0).await.unwrap().0, before + 1);
        soon(client.close()).await;
        assert_eq!(client.write(one()).await, Err(WriteError::NotApplied(Cause::Stopped)));
    }
    for _ in 0..2 {
        assert_eq!(cluster.client().write_keyed(b"key", one()).await, Ok(4));
    }
}

#[tokio::test]
async fn the_largest_command_and_answer_pass_and_one_byte_more_is_refused() {
    let cluster = Cluster::start(1).await;
    let options = ClientOptions { timeout: PATIENT, attempt_timeout: PATIENT, ..ClientOptions::default() };
    let client = Client::<Tally>::with_options(cluster.sockets[0].to_string().parse().unwrap(), options);
    let largest = MAX_COMMAND_BYTES - 4;
    assert_eq!(client.write("x".repeat(largest)).await, Ok(largest));
    assert_eq!(client.read(largest).await.unwrap().2.len(), largest);
    let refused = client.write("x".repeat(largest + 1)).await;
    assert!(matches!(refused, Err(WriteError::NotApplied(Cause::TooLarge { .. }))), "{refused:?}");
}

#[tokio::test]
async fn writes_count_once_each_while_their_node_and_leader_dies() {
    let cluster = Cluster::start(3).await;
    let client = cluster.client();
    client.transfer_leadership("N0").await.unwrap();
    let mut writers = JoinSet::new();
    for _ in 0..20 {
        let (client, leader) = (client.clone(), cluster.nodes[0].clone());
        writers.spawn(async move {
            for _ in 0..50 {
                if client.write(one()).await.unwrap() == 300 {
                    leader.abort().await.unwrap();
                }
            }
        });
    }
    writers.join_all().await;
    assert_eq!(client.read(0).await.unwrap().0, 1000);
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_moves_on_and_counts_once() {
    let cluster = Cluster::start(1).await;
    let proxy = Proxy::to(cluster.sockets[0]).await;
    let client = client_of(&format!("{},{}", proxy.address, cluster.sockets[0]));
    assert_eq!(client.write(one()).await, Ok(1));
    proxy.connections()[0].to_client.cancel();
    assert_eq!(client.write(one()).await, Ok(2));
    assert_eq!(cluster.total().await, 2);
}

#[tokio::test]
async fn a_stalled_connection_to_the_only_endpoint_is_replaced() {
    let cluster = Cluster::start(1).await;
    let proxy = Proxy::to(cluster.sockets[0]).await;
    let options = ClientOptions { timeout: Duration::from_secs(1), ..ClientOptions::default() };
    // Sooner than the keepalive would notice.
    let client = Client::<Tally>::with_options(proxy.address.parse().unwrap(), options).with_timeout(PATIENT / 3);
    assert_eq!(client.write(one()).await, Ok(1));
    proxy.connections().last().unwrap().shut_both();
    assert_eq!(client.write(one()).await, Ok(2));
}

#[tokio::test]
async fn a_broken_stream_is_unknown_and_a_failed_connection_is_not_applied() {
    let cluster = Cluster::start(1).await;
    let proxy = Proxy::to(cluster.sockets[0]).await;
    let client = client_of(&proxy.address);
    assert_eq!(client.write(one()).await, Ok(1));
    proxy.connections()[0].to_client.cancel();
    let hasty = client.with_timeout(Duration::from_secs(1));
    let (broken, ()) = tokio::join!(hasty.write(one()), async {
        soon(async { while cluster.total().await < 2 {} }).await;
        proxy.cut_and_refuse();
    });
    assert!(matches!(broken, Err(WriteError::Unknown(_))), "{broken:?}");

    let never_sent = Client::<Tally>::new(&proxy.address).unwrap().with_timeout(Duration::from_secs(1));
    let refused = never_sent.write(one()).await.unwrap_err();
    assert!(matches!(refused, WriteError::NotApplied(Cause::Unreachable(_))), "{refused:?}");
    assert!(refused.to_string().contains(&*proxy.address), "{refused}");
}

#[tokio::test]
async fn dead_mute_and_leaderless_endpoints_are_passed_over() {
    let cluster = Cluster::start(3).await;
    let dead = Proxy::to(cluster.sockets[0]).await;
    dead.cut_and_refuse();
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mute = mute.local_addr().unwrap();
    let transport = GrpcTransport::bind("127.0.0.1:0", Security::default()).unwrap();
    let (waiting, services) = (transport.local_addr(), transport.services());
    let config = Config::new("a", format!("a={waiting},b={}", dead.address).parse().unwrap()).unwrap();
    let node = Node::start_with(config, Tally::default(), MemoryStore::default(), transport).await.unwrap();
    services.serve(node.raw(), Routes::default());
    let client = client_of(&format!("{} {mute} {waiting} {}", dead.address, cluster.sockets[1]));
    assert_eq!(client.write(one()).await, Ok(1));
    assert_eq!(fetch_status(&waiting.to_string(), PATIENT).await.unwrap().role, Role::Joining);
}

#[tokio::test]
async fn another_machine_or_version_is_refused_by_name() {
    let cluster = Cluster::start(1).await;
    let client = Client::<Other>::new(&cluster.sockets[0].to_string()).unwrap().with_timeout(2 * PATIENT);
    let Err(WriteError::NotApplied(Cause::Invalid(why))) = soon(client.write(one())).await else { panic!("applied") };
    assert!(why.contains(r#"runs the state machine "tally", not "other""#), "{why}");
    assert!(cluster.raw(ATTEMPTS, "2").await.unwrap_err().message().contains("wire version 2"));
    assert_eq!(cluster.total().await, 0);
}

#[tokio::test]
async fn a_client_never_strays_into_another_cluster() {
    let (first, second) = (Cluster::start(1).await, Cluster::start(1).await);
    let proxy = Proxy::to(first.sockets[0]).await;
    let client = client_of(&format!("{},{}", proxy.address, second.sockets[0]));
    assert_eq!(client.write(one()).await, Ok(1));
    proxy.cut_and_refuse();
    let hasty = client.with_timeout(Duration::from_millis(500));
    let (write, read) = tokio::join!(hasty.write(one()), hasty.read(0));
    assert!(write.is_err() && matches!(read, Err(ReadError(_))), "{write:?} {read:?}");
    assert_eq!(second.total().await, 0);
}

#[tokio::test]
async fn a_client_passes_over_what_is_left_of_an_old_cluster_and_never_goes_back() {
    let (old, new) = (Cluster::start(2).await, Cluster::start(1).await);
    old.nodes[1].abort().await.unwrap();
    soon(old.nodes[0].watch_status().wait_for(|status| status.leader.is_none())).await.unwrap();
    let proxy = Proxy::to(new.sockets[0]).await;
    let client = client_of(&format!("{},{}", old.sockets[0], proxy.address));
    assert_eq!(client.write(one()).await, Ok(1));
    proxy.cut_and_refuse();
    // The old node could answer this, and the client has had a connection to it.
    assert!(client.with_timeout(Duration::from_millis(500)).read_stale(0).await.is_err());
}

#[tokio::test]
async fn idle_subscribers_hold_up_no_other_attempt_on_their_stream() {
    const SUBSCRIBERS: u64 = 10_000;
    let cluster = Cluster::start(1).await;
    let (attempts, mut outcomes) = cluster.raw(ATTEMPTS, "1").await.unwrap();
    for id in 0..=SUBSCRIBERS {
        let follow = proto::operation::Kind::Follow(proto::Follow { epoch: None, first: 1000 });
        let kind = Some(if id < SUBSCRIBERS { follow } else { proto::operation::Kind::Open(proto::Empty {}) });
        attempts.send(proto::Attempt { id, operation: Some(proto::Operation { kind }) }).await.unwrap();
    }
    let mut before = 0;
    while soon(outcomes.message()).await.unwrap().unwrap().id != SUBSCRIBERS {
        before += 1;
    }
    assert!(before < SUBSCRIBERS * 9 / 10, "it waited for {before} subscribers");
}

#[tokio::test]
async fn an_operator_changes_members_and_sees_it_in_the_status() {
    let cluster = Cluster::start(3).await;
    let (client, unused) = (cluster.client(), Proxy::to(cluster.sockets[0]).await);
    unused.cut_and_refuse();
    let newcomer = Peer { name: "new".into(), address: unused.address.clone() };
    client.change_members(Change { add: vec![newcomer.clone()], ..Change::default() }).await.unwrap();
    client.transfer_leadership("n2").await.unwrap();
    cluster.nodes[2].write(one()).await.unwrap();
    let status = fetch_status(&cluster.sockets[2].to_string(), PATIENT).await.unwrap();
    assert_eq!((&*status.name, status.role, &status.membership.invited[..]), ("n2", Role::Leader, &[newcomer][..]));
    assert!(matches!(client.transfer_leadership("nobody").await, Err(WriteError::NotApplied(Cause::Invalid(_)))));
    assert_eq!(fetch_status(&unused.address, PATIENT).await.unwrap_err().endpoint, *unused.address);
}

#[tokio::test]
async fn own_services_share_the_port_and_open_streams_do_not_hold_it() {
    let cluster = Cluster::start(1).await;
    let status = cluster.raw("/own.Own/Call", "1").await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::NotFound, "mine"));
    let (_attempts, mut outcomes) = cluster.raw(ATTEMPTS, "1").await.unwrap();
    soon(cluster.nodes[0].shutdown()).await.unwrap();
    std::net::TcpListener::bind(cluster.sockets[0]).unwrap();
    assert!(!matches!(soon(outcomes.message()).await, Ok(Some(_))));
}

#[tokio::test]
async fn a_malformed_attempt_is_refused_and_its_stream_goes_on() {
    let cluster = Cluster::start(1).await;
    let (attempts, mut outcomes) = cluster.raw(ATTEMPTS, "1").await.unwrap();
    let torn = proto::Operation { kind: Some(proto::operation::Kind::Read(b"\x09"[..].into())) };
    for (id, operation, why) in [(1, None, "missing"), (2, Some(torn), "cut short")] {
        attempts.send(proto::Attempt { id, operation }).await.unwrap();
        let outcome = soon(outcomes.message()).await.unwrap().unwrap();
        let response = Response::from_proto(outcome.response.unwrap()).unwrap();
        assert!(outcome.id == id && matches!(&response, Response::Refused(Cause::Invalid(it)) if it.contains(why)));
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_is_not_served_and_what_has_waited_too_long_is_refused() {
    const SENT: u64 = 300;
    let cluster = Cluster::start(1).await;
    let (attempts, mut outcomes) = cluster.raw(ATTEMPTS, "1").await.unwrap();
    let a_quarter_mebibyte = Batch::from_iter([[0x80, 0x80, 0x10]]);
    let read = proto::Operation { kind: Some(proto::operation::Kind::ReadStale(a_quarter_mebibyte.bytes().clone())) };
    for id in 0..SENT {
        attempts.send(proto::Attempt { id, operation: Some(read.clone()) }).await.unwrap();
    }
    let client = cluster.client();
    soon(async { while client.read(0).await.unwrap().1 == 0 {} }).await;
    // Each round trip gives the stream every chance to run ahead.
    for _ in 0..SENT {
        assert!(client.read(0).await.unwrap().1 < 64);
    }
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(2)).await;
    tokio::time::resume();
    let mut refused = 0;
    for _ in 0..SENT {
        let response = soon(outcomes.message()).await.unwrap().unwrap().response.unwrap();
        refused += u64::from(Response::from_proto(response) == Ok(Response::Refused(Cause::Overloaded)));
    }
    assert!(refused > SENT / 2, "{refused}");
    let (attempt, before) = (proto::Attempt { id: SENT, operation: Some(read) }, client.read(0).await.unwrap().1);
    attempts.send(attempt).await.unwrap();
    soon(async { while client.read(0).await.unwrap().1 == before {} }).await;
}
