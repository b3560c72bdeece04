use crate::{proxy::Proxy, soon};
use regnal_clock::Time;
use regnal_core::{Body, FileNumber, Member, Message, NodeId, SnapshotFile, Term};
use regnal_grpc::{GrpcTransport, Security};
use regnal_node::transport::{Inbox, Transport, conformance};
use regnal_replica::wire::{Convert, Wire, proto};
use regnal_replica::{Content, Lane, MAX_PACKET_BYTES, Packet};
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::TcpStream, sync::mpsc};
use tonic::{Status, Streaming, transport::Endpoint};

const SENDER: NodeId = NodeId(7);

#[derive(Debug, PartialEq)]
enum Event {
    Arrived(Box<Packet>),
    Closed(NodeId),
}

struct Recorder(mpsc::UnboundedSender<Event>);

impl Inbox for Recorder {
    fn deliver(&self, packet: Packet) {
        let _ = self.0.send(arrived(packet));
    }

    fn link_closed(&self, peer: NodeId) {
        let _ = self.0.send(Event::Closed(peer));
    }

    fn name_of(&self, member: NodeId) -> Option<Arc<str>> {
        (member == SENDER).then(|| "a".into())
    }
}

struct End {
    transport: Box<GrpcTransport>,
    socket: SocketAddr,
    address: Arc<str>,
    events: mpsc::UnboundedReceiver<Event>,
}

impl End {
    fn new() -> End {
        End::at("127.0.0.1:0")
    }

    fn at(address: &str) -> End {
        let mut transport = Box::new(GrpcTransport::bind(address, Security::default()).unwrap());
        let (recorder, events) = mpsc::unbounded_channel();
        transport.start(Arc::new(Recorder(recorder)));
        let socket = transport.local_addr();
        End { transport, socket, address: socket.to_string().into(), events }
    }

    async fn next(&mut self) -> Event {
        soon(self.events.recv()).await.unwrap()
    }

    /// Sends a packet once, and checks that its arrival is the next thing to happen at `to`.
    async fn pass(&mut self, address: &Arc<str>, packet: Packet, to: &mut End) {
        self.transport.send(address, packet.clone());
        assert!(to.next().await == arrived(packet));
    }

    /// Sends a packet again and again, as Raft would, and gives the first event at `to`.
    async fn insist(&mut self, address: &Arc<str>, packet: Packet, to: &mut End) -> Event {
        let mut pace = tokio::time::interval(Duration::from_millis(20));
        let sending = async {
            loop {
                pace.tick().await;
                self.transport.send(address, packet.clone());
            }
        };
        tokio::select! { event = to.next() => event, never = sending => never }
    }
}

fn arrived(packet: Packet) -> Event {
    Event::Arrived(packet.into())
}

fn packet(stamp: u64, content: Content) -> Packet {
    let from = Arc::new(Member { id: SENDER, name: "a".into(), address: "a".into() });
    Packet { cluster: None, from, to: None, stamp: Time(stamp), content }
}

fn control(stamp: u64) -> Packet {
    packet(stamp, Content::Raft(Message { term: Term(1), body: Body::StaleTerm }))
}

fn bulk(stamp: u64, size: usize) -> Packet {
    let file = SnapshotFile { number: FileNumber(1), length: 1, checksum: 0 };
    packet(stamp, Content::Chunk { file, offset: 0, data: vec![0; size].into(), checksum: 0 })
}

/// Opens a control stream with tonic alone, as another implementation would.
async fn raw_stream(to: &End) -> (mpsc::Sender<proto::Packet>, Streaming<proto::Pulse>) {
    let channel = Endpoint::from_shared(format!("http://{}", to.address)).unwrap().connect().await.unwrap();
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.unwrap();
    let (packets, body) = mpsc::channel(8);
    let request = tonic::Request::new(tokio_stream::wrappers::ReceiverStream::new(body));
    let path = "/regnal.v1.PeerService/Control".parse().unwrap();
    (packets, client.streaming(request, path, tonic_prost::ProstCodec::default()).await.unwrap().into_inner())
}

async fn end_of(mut pulses: Streaming<proto::Pulse>) -> Result<(), Status> {
    soon(async {
        while pulses.message().await?.is_some() {}
        Ok(())
    })
    .await
}

#[tokio::test]
async fn it_passes_the_conformance_suite() {
    let listen = |address: Option<&str>| {
        let transport = GrpcTransport::bind(address.unwrap_or("127.0.0.1:0"), Security::default())?;
        let address = transport.local_addr().to_string();
        Ok((transport, address))
    };
    conformance::check(listen).await.unwrap();
}

#[tokio::test]
async fn a_packet_of_the_largest_size_arrives_behind_others() {
    let (mut a, mut b) = (End::new(), End::new());
    let overhead = bulk(2, 1 << 22).encode().len() - (1 << 22);
    let packets = [bulk(1, 1 << 20), bulk(2, MAX_PACKET_BYTES - overhead)];
    assert_eq!(packets[1].encode().len(), MAX_PACKET_BYTES);
    packets.iter().for_each(|packet| a.transport.send(&b.address, packet.clone()));
    for packet in packets {
        assert!(b.next().await == arrived(packet));
    }
}

#[tokio::test]
async fn a_full_queue_drops_and_leaves_the_other_lane_alone() {
    let (mut a, mut b) = (End::new(), End::new());
    // Nothing leaves until this task yields.
    (0..100_000).for_each(|stamp| a.transport.send(&b.address, control(stamp)));
    a.transport.send(&b.address, bulk(0, 1));
    let mut counts = [0, 0];
    while counts != [16_384, 1] {
        let Event::Arrived(packet) = b.next().await else { panic!("the link closed") };
        let count = &mut counts[usize::from(packet.lane() == Lane::Bulk)];
        assert_eq!(packet.stamp, Time(*count));
        *count += 1;
    }
    a.pass(&b.address.clone(), control(0), &mut b).await;
}

#[tokio::test]
async fn a_stuck_bulk_connection_does_not_delay_control() {
    let (mut a, mut b) = (End::new(), End::new());
    let proxy = Proxy::to(b.socket).await;
    a.pass(&proxy.address, bulk(0, 1), &mut b).await;
    proxy.connections()[0].shut_both();
    a.transport.send(&proxy.address, bulk(1, 20 << 20));
    a.pass(&proxy.address, control(2), &mut b).await;
    assert_eq!(proxy.connections().len(), 2);
}

#[tokio::test]
async fn a_peer_whose_links_are_stuck_and_full_delays_no_other() {
    let (mut a, mut b, mut c) = (End::new(), End::new(), End::new());
    let proxy = Proxy::to(b.socket).await;
    a.pass(&proxy.address, control(0), &mut b).await;
    a.pass(&proxy.address, bulk(0, 1), &mut b).await;
    proxy.connections().iter().for_each(|valves| valves.shut_both());
    for stamp in 0..4 {
        (0..20_000).for_each(|_| a.transport.send(&proxy.address, control(1)));
        a.transport.send(&proxy.address, bulk(1, 20 << 20));
        a.pass(&c.address.clone(), control(stamp), &mut c).await;
        a.pass(&c.address.clone(), bulk(stamp, 1), &mut c).await;
    }
}

#[tokio::test]
async fn a_link_that_goes_silent_in_either_direction_is_replaced() {
    let check = async |packet: fn(u64) -> Packet, both_ways: bool| {
        let (mut a, mut b) = (End::new(), End::new());
        let proxy = Proxy::to(b.socket).await;
        a.pass(&proxy.address, packet(0), &mut b).await;
        let valves = &proxy.connections()[0];
        if both_ways {
            valves.shut_both()
        } else {
            valves.to_server.cancel()
        }
        // Sooner than the keepalive would notice.
        let event = tokio::time::timeout(Duration::from_secs(12), a.insist(&proxy.address, packet(1), &mut b));
        assert_eq!(event.await, Ok(arrived(packet(1))));
    };
    let small_bulk = |stamp| bulk(stamp, 1);
    tokio::join!(check(control, true), check(control, false), check(small_bulk, true), check(small_bulk, false));
}

#[tokio::test]
async fn a_quiet_link_is_kept_while_a_silent_one_is_given_up() {
    let (mut a, mut b, mut c) = (End::new(), End::new(), End::new());
    let (quiet, silent) = (Proxy::to(b.socket).await, Proxy::to(c.socket).await);
    a.pass(&quiet.address, control(0), &mut b).await;
    a.pass(&silent.address, control(0), &mut c).await;
    for stamp in 1..=2 {
        silent.connections().last().unwrap().shut_both();
        while a.insist(&silent.address, control(stamp), &mut c).await != arrived(control(stamp)) {}
    }
    a.pass(&quiet.address, control(1), &mut b).await;
    assert_eq!(quiet.connections().len(), 1);
}

#[tokio::test]
async fn a_restarted_peer_is_reached_and_gets_nothing_stale() {
    let (mut a, mut b) = (End::new(), End::new());
    let address = b.address.clone();
    a.pass(&address, control(0), &mut b).await;
    drop(b);
    let down = tokio::net::TcpListener::bind(&*address).await.unwrap();
    // Each attempt fails, and the one after it shows that the first has been cleared away.
    for stamp in [1, 1, 2] {
        let mut pace = tokio::time::interval(Duration::from_millis(20));
        while tokio::select! { _ = down.accept() => false, _ = pace.tick() => true } {
            a.transport.send(&address, control(stamp));
        }
    }
    drop(down);
    let mut b = End::at(&address);
    let Event::Arrived(first) = a.insist(&address, control(3), &mut b).await else { panic!("the link closed") };
    assert!(first.stamp >= Time(2), "{first:?}");
}

#[tokio::test]
async fn a_dead_sender_is_reported_once_and_only_for_its_control_link() {
    let (mut a, mut b, mut c) = (End::new(), End::new(), End::new());
    let address = b.address.clone();
    a.pass(&address, bulk(0, 1), &mut b).await;
    a.pass(&address, control(1), &mut b).await;
    drop(a);
    assert_eq!(b.next().await, Event::Closed(SENDER));
    c.pass(&address, control(2), &mut b).await;
}

#[tokio::test]
async fn a_new_stream_replaces_the_old_and_only_its_end_is_reported() {
    let mut b = End::new();
    let (old, old_pulses) = raw_stream(&b).await;
    let (late, late_pulses) = raw_stream(&b).await;
    let (new, _pulses) = raw_stream(&b).await;
    for (stream, stamp) in [(&old, 0), (&new, 1), (&late, 2)] {
        stream.send(control(stamp).to_proto()).await.unwrap();
        assert_eq!(b.next().await, arrived(control(stamp)));
    }
    end_of(old_pulses).await.unwrap_err();
    end_of(late_pulses).await.unwrap_err();
    new.send(control(3).to_proto()).await.unwrap();
    drop(new);
    assert_eq!([b.next().await, b.next().await], [arrived(control(3)), Event::Closed(SENDER)]);
}

#[tokio::test]
async fn the_end_of_a_stream_under_another_members_id_is_not_that_members_death() {
    let (mut a, mut b) = (End::new(), End::new());
    let address = b.address.clone();
    a.pass(&address, control(0), &mut b).await;
    let borrowed = Packet { from: Member { id: SENDER, name: "c".into(), address: "c".into() }.into(), ..control(1) };
    let (stream, pulses) = raw_stream(&b).await;
    stream.send(borrowed.to_proto()).await.unwrap();
    assert_eq!(b.next().await, arrived(borrowed));
    drop(stream);
    end_of(pulses).await.unwrap();
    a.pass(&address, control(2), &mut b).await;
}

#[tokio::test]
async fn links_to_two_addresses_of_one_node_live_side_by_side() {
    let (mut a, mut b) = (End::new(), End::new());
    let proxies = [Proxy::to(b.socket).await, Proxy::to(b.socket).await];
    for (stamp, proxy) in (0..10).zip(proxies.iter().cycle()) {
        a.pass(&proxy.address, control(stamp), &mut b).await;
    }
    assert_eq!(proxies.map(|proxy| proxy.connections().len()), [1, 1]);
}

#[tokio::test]
async fn a_link_with_nothing_to_send_is_dropped_in_time() {
    let (mut a, mut b) = (End::new(), End::new());
    let address = b.address.clone();
    a.pass(&address, control(0), &mut b).await;
    for _ in 0..2 {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(31)).await;
        tokio::time::resume();
        tokio::task::yield_now().await;
    }
    assert_eq!(b.next().await, Event::Closed(SENDER));
    assert_eq!(a.insist(&address, control(1), &mut b).await, arrived(control(1)));
}

#[tokio::test]
async fn closing_sends_what_is_queued_and_frees_the_port() {
    let (mut a, mut b) = (End::new(), End::new());
    let _open_stream = raw_stream(&a).await;
    let _mute_connection = TcpStream::connect(a.socket).await.unwrap();
    a.transport.send(&b.address, control(0));
    soon(a.transport.close()).await;
    End::at(&a.address);
    assert_eq!([b.next().await, b.next().await], [arrived(control(0)), Event::Closed(SENDER)]);
}

#[tokio::test]
async fn garbage_is_refused_and_harms_nothing() {
    let (mut a, mut b) = (End::new(), End::new());
    let address = b.address.clone();
    a.pass(&address, control(0), &mut b).await;
    let after_preface = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &[0xff; 64]].concat();
    for garbage in [&b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"[..], &[0; 4096], &after_preface] {
        let mut stream = TcpStream::connect(b.socket).await.unwrap();
        stream.write_all(garbage).await.unwrap();
        let _closed_or_reset = soon(stream.read_to_end(&mut Vec::new())).await;
    }
    let (stream, pulses) = raw_stream(&b).await;
    stream.send(proto::Packet { version: 2, ..control(1).to_proto() }).await.unwrap();
    assert!(end_of(pulses).await.unwrap_err().message().contains("format version 2"));
    a.transport.send(&"no address".into(), control(2));
    a.transport.send(
        &address,
        Packet { from: Member { name: "n".repeat(256).into(), ..(*control(0).from).clone() }.into(), ..control(3) },
    );
    a.pass(&address, control(4), &mut b).await;
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let taken = End::new();
    let error = GrpcTransport::bind(&taken.address, Security::default()).err().unwrap().to_string();
    assert!(error.contains(&*taken.address) && error.contains("in use"), "{error}");
}
