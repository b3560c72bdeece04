//! The sending end of one lane to one address.

use super::{ADDRESS_KEY, PULSE_INTERVAL};
use super::{addressee::Addressee, queue::Queue};
use crate::generated::peer_service_client::PeerServiceClient;
use crate::net::{self, Address, BoxError, Connection, Dialer};
use regnal_core::NodeId;
use regnal_node::transport::Inbox;
use regnal_replica::{Lane, wire::proto::Pulse};
use std::{sync::Arc, time::Duration};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_stream::StreamExt;
use tonic::Streaming;

const FIRST_BACKOFF: Duration = Duration::from_millis(2);
const LONGEST_BACKOFF: Duration = Duration::from_millis(50);
/// A connection is given up after this many pulse intervals with no sign of life. They are
/// counted, not timed, so that a pause of this process is not blamed on the other.
const SILENT_INTERVALS: u32 = 8;

pub(super) struct Link {
    address: Arc<str>,
    lane: Lane,
    dialer: Dialer,
    inbox: Arc<dyn Inbox>,
    queue: Arc<Queue>,
    backoff: Duration,
    /// Why it is down, so that a lasting cause is logged once.
    fault: Option<String>,
}

/// A stream of packets, on its connection.
struct Stream {
    pulses: Streaming<Pulse>,
    addressee: Arc<Addressee>,
    departed_before: u64,
    /// The one before, which stays open until this has taken its place at the other end.
    superseded: Option<Box<Stream>>,
    _connection: Connection,
}

impl Link {
    pub(super) fn new(address: Arc<str>, lane: Lane, dialer: Dialer, inbox: Arc<dyn Inbox>, queue: Arc<Queue>) -> Link {
        Link { address, lane, dialer, inbox, queue, backoff: FIRST_BACKOFF, fault: None }
    }

    /// Connects whenever there is something to send, until the queue is closed.
    pub(super) async fn run(mut self) {
        while self.queue.has_packets().await {
            let began = self.queue.mark();
            let outcome = self.carry().await;
            self.queue.end_drain();
            if let Err(error) = outcome {
                // What has sat through a whole failed attempt is stale, and Raft sends afresh.
                self.queue.discard_before(began);
                self.report(net::root_cause(&*error));
                sleep(self.backoff).await;
                self.backoff = LONGEST_BACKOFF.min(2 * self.backoff);
            }
        }
    }

    /// Sends until a connection fails. With new TLS files it moves to a new one, with no gap that could start an
    /// election, before the other end can cut the old one for a certificate that is past its time.
    async fn carry(&mut self) -> Result<(), BoxError> {
        let (address, dialer): (Address, _) = (self.address.parse()?, self.dialer.clone());
        let mut renewals = dialer.security.tls().map(crate::Tls::renewals);
        let mut stream = self.open(&address, dialer.connect(&address).await?).await?;
        loop {
            let renewal = async {
                renewals.as_mut()?.changed().await.ok()?;
                Some(dialer.connect(&address).await)
            };
            let connection = tokio::select! {
                outcome = self.watch(&mut stream) => return outcome,
                Some(connection) = renewal => connection?,
            };
            self.queue.end_drain();
            let next = self.open(&address, connection).await?;
            stream = Stream { superseded: Some(Box::new(Stream { superseded: None, ..stream })), ..next };
        }
    }

    async fn open(&self, address: &Address, connection: Connection) -> Result<Stream, BoxError> {
        let mut client = PeerServiceClient::new(connection.channel.clone());
        let departed_before = self.queue.departed();
        let addressee = Arc::new(Addressee::new(self.address.clone(), connection.node.clone(), self.inbox.clone()));
        let judge = addressee.clone();
        let mut request = tonic::Request::new(self.queue.drain().filter(move |it| judge.may_have(it.to.map(NodeId))));
        request.metadata_mut().insert(ADDRESS_KEY, address.as_str().parse()?);
        let mut silence = Silence::new();
        let opening = async {
            match self.lane {
                Lane::Control => client.control(request).await,
                Lane::Bulk => client.bulk(request).await,
            }
        };
        let pulses = tokio::select! {
            opened = opening => opened.map_err(|status| self.dialer.explain(&status))?.into_inner(),
            () = silence.too_long() => return Err("it accepted the connection and did not answer".into()),
        };
        Ok(Stream { pulses, addressee, departed_before, superseded: None, _connection: connection })
    }

    /// Waits until the stream ends or goes silent.
    async fn watch(&mut self, stream: &mut Stream) -> Result<(), BoxError> {
        let (mut last, mut silence) = (Pulse::default(), Silence::new());
        loop {
            let pulse = tokio::select! {
                pulse = stream.pulses.message() => pulse?,
                () = silence.too_long() => {
                    self.queue.discard_before(self.queue.mark());
                    return Err("the connection went silent".into());
                }
            };
            let Some(pulse) = pulse else {
                return if self.queue.is_closed() { Ok(()) } else { Err("it ended the stream".into()) };
            };
            stream.superseded.take_if(|_| pulse.packets > 0);
            let sent = (self.queue.departed() - stream.departed_before).saturating_sub(stream.addressee.withheld());
            // A pulse alone does not show that our direction works.
            if pulse.bytes != last.bytes || pulse.packets == sent {
                silence.intervals = 0;
                self.recover();
            }
            last = pulse;
        }
    }

    fn report(&mut self, cause: String) {
        self.inbox.link_failed(&self.address, &cause);
        if self.fault.as_ref() != Some(&cause) {
            let (node, address) = (self.inbox.own_name(), &*self.address);
            match self.lane {
                Lane::Control => tracing::warn!(%node, address, cause, "cannot reach a peer"),
                Lane::Bulk => tracing::debug!(%node, address, cause, "cannot send bulk data to a peer"),
            }
            self.fault = Some(cause);
        }
    }

    fn recover(&mut self) {
        self.backoff = FIRST_BACKOFF;
        if self.fault.take().is_some() && self.lane == Lane::Control {
            tracing::info!(node = %self.inbox.own_name(), address = &*self.address, "reached a peer again");
        }
    }
}

struct Silence {
    ticks: tokio::time::Interval,
    intervals: u32,
}

impl Silence {
    fn new() -> Silence {
        let mut ticks = interval(PULSE_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Silence { ticks, intervals: 0 }
    }

    async fn too_long(&mut self) {
        while self.intervals < SILENT_INTERVALS {
            self.ticks.tick().await;
            self.intervals += 1;
        }
    }
}
