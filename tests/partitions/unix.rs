//! The example transport on Unix sockets: the conformance suite, and what that cannot see.

use crate::unix_transport::UnixTransport;
use regnal::transport::wire::Wire;
use regnal::transport::{Content, Inbox, MAX_PACKET_BYTES, Packet, Transport, conformance};
use regnal::{Member, NodeId};
use regnal_core::{FileNumber, SnapshotFile};
use std::{error::Error, fs, sync::Arc, time::Duration};
use tempfile::{TempDir, tempdir};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

type Listening = Result<(UnixTransport, String), Box<dyn Error + Send + Sync>>;

/// Gives out sockets in a temporary folder.
pub(crate) fn sockets() -> impl FnMut(Option<&str>) -> Listening + Send + Sync {
    let (folder, mut count) = (tempdir().unwrap(), 0);
    move |address| {
        count += 1;
        let address = address.map_or_else(|| path(&folder, &count.to_string()), str::to_owned);
        Ok((UnixTransport::bind(&address)?, address))
    }
}

fn path(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_str().unwrap().into()
}

#[derive(Debug, PartialEq)]
enum Event {
    Arrived(NodeId),
    Closed(NodeId),
}

struct Recorder(mpsc::UnboundedSender<Event>);

impl Inbox for Recorder {
    fn deliver(&self, packet: Packet) {
        self.0.send(Event::Arrived(packet.from.id)).unwrap();
    }

    fn link_closed(&self, peer: NodeId) {
        self.0.send(Event::Closed(peer)).unwrap();
    }
}

fn start(address: &str) -> (UnixTransport, mpsc::UnboundedReceiver<Event>) {
    let (mut transport, (recorder, events)) = (UnixTransport::bind(address).unwrap(), mpsc::unbounded_channel());
    transport.start(Arc::new(Recorder(recorder)));
    (transport, events)
}

const PEER: NodeId = NodeId(7);
const FILE: SnapshotFile = SnapshotFile { number: FileNumber(1), length: 1 << 30, checksum: 0 };

fn packet(content: Content) -> Packet {
    let from = Member { id: PEER, name: "peer".into(), address: "peer".into() }.into();
    Packet { cluster: Some(regnal::ClusterId(1)), from, to: Some(NodeId(1)), stamp: Default::default(), content }
}

fn control() -> Packet {
    packet(Content::Fetch { file: FILE, offset: 0, length: 1 })
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it did not happen")
}

/// Opens a control connection by hand.
async fn connect(address: &str) -> UnixStream {
    let (mut stream, bytes) = (UnixStream::connect(address).await.unwrap(), control().encode());
    stream.write_u32(bytes.len() as u32).await.unwrap();
    stream.write_all(&bytes).await.unwrap();
    stream
}

#[tokio::test]
async fn it_passes_the_conformance_suite() {
    conformance::check(sockets()).await.unwrap();
}

#[tokio::test]
async fn a_bad_frame_ends_its_connection_and_only_the_newest_is_reported() {
    let folder = tempdir().unwrap();
    let address = path(&folder, "a");
    let (_transport, mut events) = start(&address);
    let too_long = (MAX_PACKET_BYTES as u32 + 1).to_be_bytes();
    let mut streams = Vec::new();
    for bad_frame in [&too_long[..], &[0, 0, 0, 1, 0xff]] {
        streams.push((connect(&address).await, bad_frame));
        assert_eq!(soon(events.recv()).await, Some(Event::Arrived(PEER)));
    }
    for ((mut stream, bad_frame), report) in streams.into_iter().zip([None, Some(Event::Closed(PEER))]) {
        stream.write_all(bad_frame).await.unwrap();
        assert!(soon(stream.read_u8()).await.is_err());
        assert_eq!(events.try_recv().ok(), report);
    }
}

#[tokio::test]
async fn a_bulk_lane_that_is_never_read_delays_no_control_packet() {
    let folder = tempdir().unwrap();
    let (mut transport, _events) = start(&path(&folder, "a"));
    let address = path(&folder, "b").into();
    let peer = UnixListener::bind(path(&folder, "b")).unwrap();
    let data = vec![0; 8 << 20].into();
    transport.send(&address, packet(Content::Chunk { file: FILE, offset: 0, data, checksum: 0 }));
    let _bulk = soon(peer.accept()).await.unwrap();
    transport.send(&address, control());
    let (mut stream, _) = soon(peer.accept()).await.unwrap();
    assert_eq!(soon(stream.read_u32()).await.unwrap() as usize, control().encode().len());
}

#[tokio::test]
async fn it_takes_over_a_dead_nodes_socket_but_not_a_live_ones_or_a_file() {
    let folder = tempdir().unwrap();
    let (socket, file) = (path(&folder, "socket"), path(&folder, "file"));
    let refusal = |address| UnixTransport::bind(address).err().unwrap().to_string();
    drop(UnixListener::bind(&socket).unwrap());
    let _live = UnixTransport::bind(&socket).unwrap();
    assert!(refusal(&socket).ends_with("another node listens there"));
    UnixStream::connect(&socket).await.unwrap();

    fs::write(&file, "data").unwrap();
    assert!(refusal(&file).ends_with("not a socket"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "data");
}
