//! Limits, health and reflection.

use crate::client::{PATIENT, Tally};
use crate::fleet::{ATTEMPTS, Fleet, bind, eventually, peer_list, plain_channel, raw_call, start};
use crate::soon;
use regnal_grpc::{Client, GrpcTransport, PortLimits, Security, fetch_status};
use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
use regnal_replica::wire::proto::{Attempt, Operation, operation::Kind};
use regnal_replica::{Batch, store::MemoryStore};
use std::{net::SocketAddr, time::Duration};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_reflection::pb::v1::{self as reflection, server_reflection_client::ServerReflectionClient};

fn limited(limits: PortLimits) -> GrpcTransport {
    bind(Security::default()).with_limits(limits)
}

#[tokio::test]
async fn peers_and_operators_get_in_when_clients_have_used_up_their_connections() {
    let limits = PortLimits { max_connections: 2, ..PortLimits::default() };
    let fleet = Fleet::<Tally>::on([(); 2].map(|()| limited(limits))).await;
    let address = fleet.sockets[0].to_string();
    let [first, second, third] = [(); 3].map(|()| Client::<Tally>::new(&address).unwrap().with_timeout(PATIENT));
    assert!(first.read(0).await.is_ok() && second.read(0).await.is_ok());
    let hasty = third.with_timeout(Duration::from_millis(500));
    eventually(async || hasty.read(0).await.unwrap_err().to_string().contains("limit of 2 client connections")).await;

    fetch_status(&address, PATIENT).await.unwrap();
    fleet.nodes[1].abort().await.unwrap();
    let transport = GrpcTransport::bind(&fleet.sockets[1].to_string(), Security::default()).unwrap();
    let b = start("b", &fleet.peers, Tally::default(), fleet.stores[1].clone(), transport).await;
    assert_eq!(b.write("1".into()).await, Ok(1));
    drop(first);
    assert_eq!(third.write("1".into()).await, Ok(2));
}

#[tokio::test]
async fn a_connection_that_never_finishes_its_handshake_or_preface_is_closed() {
    let wallet = crate::pki::Authority::new("ours").wallet("a", regnal_grpc::Rank::Node);
    let limits = PortLimits { handshake_timeout: Duration::from_millis(50), ..PortLimits::default() };
    for (security, beginning) in [(Security::default(), &b"PRI * HTTP"[..]), (Security::Tls(wallet.load()), &[22, 3])] {
        let fleet = Fleet::<Tally>::on([bind(security).with_limits(limits)]).await;
        for sent in [beginning, &[]] {
            let mut stream = TcpStream::connect(fleet.sockets[0]).await.unwrap();
            stream.write_all(sent).await.unwrap();
            let _closed_or_reset = soon(stream.read_to_end(&mut Vec::new())).await;
        }
    }
}

/// Applies at most a thousand commands a second, and counts them. A query asks for padding as well.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Slow(usize);

impl StateMachine for Slow {
    const NAME: &str = "slow";
    type Command = String;
    type Reply = ();
    type Query = usize;
    type Answer = (usize, String);
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, _: String) {
        std::thread::sleep(Duration::from_millis(1));
        self.0 += 1;
    }

    fn query(&self, padding: usize) -> (usize, String) {
        (self.0, " ".repeat(padding))
    }
}

async fn is_serving(socket: SocketAddr, service: &str) -> bool {
    let request = HealthCheckRequest { service: service.into() };
    let response = HealthClient::new(plain_channel(socket).await).check(request).await.unwrap();
    response.into_inner().status() == ServingStatus::Serving
}

#[tokio::test]
async fn nodes_that_start_only_once_the_one_before_is_ready_found_a_cluster() {
    let transports = [(); 2].map(|()| bind(Security::default()));
    let (peers, sockets, mut nodes) = (peer_list(&transports), transports.each_ref().map(|it| it.local_addr()), vec![]);
    for ((name, transport), socket) in ["a", "b"].into_iter().zip(transports).zip(sockets) {
        nodes.push(start(name, &peers, Tally::default(), MemoryStore::default(), transport).await);
        assert!(is_serving(socket, "liveness").await);
        eventually(async || is_serving(socket, "").await).await;
        assert!(name == "b" || !is_serving(socket, "quorum").await);
    }
    eventually(async || is_serving(sockets[0], "quorum").await).await;
}

#[tokio::test]
async fn a_node_that_is_behind_is_ready_only_once_it_has_caught_up() {
    let fleet = Fleet::<Slow>::on([(); 3].map(|()| bind(Security::default()))).await;
    fleet.nodes[2].abort().await.unwrap();
    futures_util::future::try_join_all((0..1000).map(|_| fleet.nodes[0].write(String::new()))).await.unwrap();
    let transport = GrpcTransport::bind(&fleet.sockets[2].to_string(), Security::default()).unwrap();
    let c = start("c", &fleet.peers, Slow::default(), fleet.stores[2].clone(), transport).await;
    eventually(async || {
        is_serving(fleet.sockets[2], "quorum").await && is_serving(fleet.sockets[2], "readiness").await
    })
    .await;
    assert!(c.status().await.applied >= fleet.nodes[0].status().await.commit);
}

#[tokio::test]
async fn reflection_lists_the_services_and_bad_descriptors_are_refused() {
    use reflection::{server_reflection_request::MessageRequest, server_reflection_response::MessageResponse};
    let fleet = Fleet::<Tally>::on([bind(Security::default())]).await;
    let message_request = Some(MessageRequest::ListServices(String::new()));
    let request = tokio_stream::once(reflection::ServerReflectionRequest { host: String::new(), message_request });
    let mut client = ServerReflectionClient::new(plain_channel(fleet.sockets[0]).await);
    let response = client.server_reflection_info(request).await.unwrap().into_inner().message().await.unwrap().unwrap();
    let Some(MessageResponse::ListServicesResponse(list)) = response.message_response else { panic!("{response:?}") };
    for name in ["regnal.v1.AdminService", "grpc.health.v1.Health"] {
        assert!(list.service.iter().any(|service| service.name == name), "{list:?}");
    }
    assert!(bind(Security::default()).services().reflect(&[b"\x0a\x09"]).is_err());
}

#[tokio::test]
async fn a_stream_that_has_carried_a_large_message_is_ended_once_it_is_idle() {
    let fleet = Fleet::<Slow>::on([bind(Security::default())]).await;
    let read = async |padding: &[u8]| {
        let (attempts, mut outcomes) = raw_call(fleet.sockets[0], ATTEMPTS, "1", Slow::NAME).await.unwrap();
        let kind = Some(Kind::ReadStale(Batch::from_iter([padding]).bytes().clone()));
        attempts.send(Attempt { id: 1, operation: Some(Operation { kind }) }).await.unwrap();
        outcomes.message().await.unwrap().unwrap();
        (attempts, outcomes)
    };
    let (mut small, mut large) = (read(&[0]).await, read(&[0x80, 0x80, 0x10]).await);
    assert_eq!(soon(large.1.message()).await.unwrap(), None);
    small.0.send(Attempt::default()).await.unwrap();
    assert!(small.1.message().await.unwrap().is_some());
}

/// As a node finds them after a pause, if their deadlines have passed.
#[tokio::test]
async fn a_hundred_calls_that_are_cancelled_before_they_are_read_leave_their_connection_open() {
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;
    const SETTINGS: u8 = 4;
    const PING: u8 = 6;
    const GO_AWAY: u8 = 7;
    let frame = |kind: u8, flags: u8, stream: u32, body: &[u8]| {
        [&(body.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), body].concat()
    };
    let (end_of_headers, post_http_root, cancel) = (4, [0x83, 0x86, 0x84], 8_u32.to_be_bytes());
    let mut sent = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), frame(SETTINGS, 0, 0, &[])].concat();
    for stream in (1..200).step_by(2) {
        sent.extend(frame(HEADERS, end_of_headers, stream, &post_http_root));
        sent.extend(frame(RESET, 0, stream, &cancel));
    }
    sent.extend(frame(PING, 0, 0, &[0; 8]));
    let fleet = Fleet::<Tally>::on([bind(Security::default())]).await;
    let (mut connection, mut head) = (TcpStream::connect(fleet.sockets[0]).await.unwrap(), [0; 9]);
    connection.write_all(&sent).await.unwrap();
    while head[3] != PING {
        soon(connection.read_exact(&mut head)).await.unwrap();
        assert_ne!(head[3], GO_AWAY);
        connection.read_exact(&mut vec![0; head[2].into()]).await.unwrap();
    }
}
