//! The sending end of one lane to one address.

use super::queue::Queue;
use super::{ADDRESS_KEY, PULSE_INTERVAL};
use crate::generated::peer_service_client::PeerServiceClient;
use crate::net::{self, Address, BoxError, Security};
use regnal_replica::{Lane, wire::proto::Pulse};
use std::{sync::Arc, time::Duration};
use tokio::time::{MissedTickBehavior, interval, sleep};

const FIRST_BACKOFF: Duration = Duration::from_millis(2);
const LONGEST_BACKOFF: Duration = Duration::from_millis(50);
/// A connection is given up after this many pulse intervals with no sign of life. They are
/// counted, not timed, so that a pause of this process is not blamed on the other.
const SILENT_INTERVALS: u32 = 8;

pub(super) struct Link {
    address: Arc<str>,
    lane: Lane,
    security: Security,
    queue: Arc<Queue>,
    backoff: Duration,
    /// Why it is down, so that a lasting cause is logged once.
    fault: Option<String>,
}

impl Link {
    pub(super) fn new(address: Arc<str>, lane: Lane, security: Security, queue: Arc<Queue>) -> Link {
        Link { address, lane, security, queue, backoff: FIRST_BACKOFF, fault: None }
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

    /// Sends over one connection for as long as it lasts.
    async fn carry(&mut self) -> Result<(), BoxError> {
        let address: Address = self.address.parse()?;
        let connection = net::connect(&address, &self.security).await?;
        let mut client = PeerServiceClient::new(connection.channel.clone());
        let departed_before = self.queue.departed();
        let mut request = tonic::Request::new(self.queue.drain());
        request.metadata_mut().insert(ADDRESS_KEY, address.as_str().parse()?);
        let mut silence = Silence::new();
        let opening = async {
            match self.lane {
                Lane::Control => client.control(request).await,
                Lane::Bulk => client.bulk(request).await,
            }
        };
        let mut pulses = tokio::select! {
            opened = opening => opened?.into_inner(),
            () = silence.too_long() => return Err("it accepted the connection and did not answer".into()),
        };
        let mut last = Pulse::default();
        loop {
            let pulse = tokio::select! {
                pulse = pulses.message() => pulse?,
                () = silence.too_long() => {
                    self.queue.discard_before(self.queue.mark());
                    return Err("the connection went silent".into());
                }
            };
            let Some(pulse) = pulse else {
                return if self.queue.is_closed() { Ok(()) } else { Err("it ended the stream".into()) };
            };
            // A pulse alone does not show that our direction works.
            if pulse.bytes != last.bytes || pulse.packets == self.queue.departed() - departed_before {
                silence.intervals = 0;
                self.recover();
            }
            last = pulse;
        }
    }

    fn report(&mut self, cause: String) {
        if self.fault.as_ref() != Some(&cause) {
            match self.lane {
                Lane::Control => tracing::warn!(address = &*self.address, cause, "cannot reach a peer"),
                Lane::Bulk => tracing::debug!(address = &*self.address, cause, "cannot send bulk data to a peer"),
            }
            self.fault = Some(cause);
        }
    }

    fn recover(&mut self) {
        self.backoff = FIRST_BACKOFF;
        if self.fault.take().is_some() && self.lane == Lane::Control {
            tracing::info!(address = &*self.address, "reached a peer again");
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
