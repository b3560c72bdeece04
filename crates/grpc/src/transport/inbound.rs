//! The receiving end of every link.

use super::{ADDRESS_KEY, PULSE_INTERVAL};
use crate::generated::peer_service_server::PeerService;
use crate::{net::BytesRead, port::Visitor};
use parking_lot::Mutex;
use regnal_core::{Member, NodeId};
use regnal_node::transport::Inbox;
use regnal_replica::wire::proto::{self, Pulse};
use regnal_replica::wire::{Convert, WireError};
use regnal_replica::{Lane, Packet};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, metadata::AsciiMetadataValue};

type Pulses = ReceiverStream<Result<Pulse, Status>>;

#[derive(Clone)]
pub(super) struct Inbound(Arc<Shared>);

struct Shared {
    inbox: Arc<dyn Inbox>,
    closing: CancellationToken,
    opened: AtomicU64,
    newest: Mutex<HashMap<Source, Claim>>,
}

/// Streams with the same source replace one another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    node: NodeId,
    /// Unlike the id, this is what a certificate vouches for.
    name: Arc<str>,
    lane: Lane,
    /// A peer may know this node by two addresses, and those links must not keep ending each other.
    dialled: Option<AsciiMetadataValue>,
}

#[derive(Clone)]
struct Claim {
    /// Rises with each stream that is opened.
    number: u64,
    end: CancellationToken,
}

/// One stream. It learns its source from its first packet.
struct Reader {
    shared: Arc<Shared>,
    visitor: Visitor,
    lane: Lane,
    dialled: Option<AsciiMetadataValue>,
    claim: Claim,
    source: Option<Source>,
}

impl Inbound {
    pub(super) fn new(inbox: Arc<dyn Inbox>, closing: CancellationToken) -> Inbound {
        Inbound(Arc::new(Shared { inbox, closing, opened: AtomicU64::new(0), newest: Mutex::default() }))
    }

    fn open(&self, lane: Lane, request: Request<Streaming<proto::Packet>>) -> Response<Pulses> {
        let (metadata, extensions, packets) = request.into_parts();
        let visitor = Visitor::of(&extensions).clone();
        let bytes = visitor.read.clone();
        let claim = Claim { number: self.0.opened.fetch_add(1, Relaxed), end: self.0.closing.child_token() };
        let end = claim.end.clone();
        let dialled = metadata.get(ADDRESS_KEY).cloned();
        let reader = Reader { shared: self.0.clone(), visitor, lane, dialled, claim, source: None };
        let (pulses, body) = mpsc::channel(1);
        tokio::spawn(async move {
            let count = AtomicU64::new(0);
            let outcome = tokio::select! {
                biased;
                () = end.cancelled() => Err(Status::unavailable("it closed the stream")),
                never = send_pulses(&pulses, &count, &bytes) => match never {},
                outcome = reader.read(packets, &count) => outcome,
            };
            if let Err(status) = outcome {
                let _ = pulses.send(Err(status)).await;
            }
        });
        Response::new(body.into())
    }
}

#[tonic::async_trait]
impl PeerService for Inbound {
    type ControlStream = Pulses;
    type BulkStream = Pulses;

    async fn control(&self, request: Request<Streaming<proto::Packet>>) -> Result<Response<Pulses>, Status> {
        Ok(self.open(Lane::Control, request))
    }

    async fn bulk(&self, request: Request<Streaming<proto::Packet>>) -> Result<Response<Pulses>, Status> {
        Ok(self.open(Lane::Bulk, request))
    }
}

async fn send_pulses(
    pulses: &mpsc::Sender<Result<Pulse, Status>>,
    packets: &AtomicU64,
    bytes: &BytesRead,
) -> Infallible {
    loop {
        tokio::time::sleep(PULSE_INTERVAL).await;
        if pulses.send(Ok(Pulse { packets: packets.load(Relaxed), bytes: bytes.get() })).await.is_err() {
            // What has already arrived is still to be read, and the reader will see the end itself.
            return std::future::pending().await;
        }
    }
}

impl Reader {
    async fn read(mut self, mut packets: Streaming<proto::Packet>, count: &AtomicU64) -> Result<(), Status> {
        let mut has_warned = false;
        while let Some(packet) = packets.message().await? {
            count.fetch_add(1, Relaxed);
            match Packet::from_proto(packet) {
                Ok(packet) => {
                    self.visitor.check_node(&packet.from.name).map_err(Status::permission_denied)?;
                    // Under another member's id, a stream's end would pass for that member's death.
                    let is_own_id =
                        || self.shared.inbox.name_of(packet.from.id).is_none_or(|name| name == packet.from.name);
                    if self.source.is_none() && is_own_id() {
                        self.claim_source(&packet.from);
                    }
                    self.shared.inbox.deliver(packet);
                }
                Err(error) if self.source.is_none() || matches!(error, WireError::UnknownVersion { .. }) => {
                    return Err(Status::invalid_argument(error.to_string()));
                }
                // One bad packet from a peer is no reason to lose those behind it.
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(node = %self.shared.inbox.own_name(), %error, "refused a packet");
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Ends the older of this stream and any other from the same source.
    fn claim_source(&mut self, from: &Member) {
        let source = Source { node: from.id, name: from.name.clone(), lane: self.lane, dialled: self.dialled.take() };
        let mut newest = self.shared.newest.lock();
        let held = newest.entry(source.clone()).or_insert_with(|| self.claim.clone());
        if held.number < self.claim.number {
            std::mem::replace(held, self.claim.clone()).end.cancel();
        } else if held.number > self.claim.number {
            self.claim.end.cancel();
        }
        self.source = Some(source);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let Some(source) = &self.source else { return };
        let mut newest = self.shared.newest.lock();
        if newest.get(source).is_some_and(|held| held.number == self.claim.number) {
            newest.remove(source);
            drop(newest);
            if self.lane == Lane::Control && !self.shared.closing.is_cancelled() {
                self.shared.inbox.link_closed(source.node);
            }
        }
    }
}
