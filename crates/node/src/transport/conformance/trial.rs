//! Transports under test, and ways to wait for them.

use super::packets;
use crate::transport::{Inbox, Transport};
use regnal_core::NodeId;
use regnal_replica::Packet;
use std::{sync::Arc, time::Duration};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What went wrong, if anything did.
pub(super) type Outcome<T = ()> = Result<T, String>;
type Listen<'a> = &'a mut dyn FnMut(Option<&str>) -> Outcome<(Box<dyn Transport>, String)>;

pub(super) struct Trial<'a> {
    pub(super) listen: Listen<'a>,
    pub(super) patience: Duration,
}

/// A transport that has started.
pub(super) struct End {
    pub(super) transport: Box<dyn Transport>,
    pub(super) address: Arc<str>,
    arrivals: mpsc::UnboundedReceiver<Packet>,
    /// All that may arrive here, early or late, once or often.
    pub(super) expected: Vec<Packet>,
}

struct Recorder(mpsc::UnboundedSender<Packet>);

impl Inbox for Recorder {
    fn deliver(&self, packet: Packet) {
        let _ = self.0.send(packet);
    }

    fn link_closed(&self, _: NodeId) {}
}

impl Trial<'_> {
    pub(super) fn start(&mut self, address: Option<&str>) -> Outcome<End> {
        let (mut transport, address) = (self.listen)(address)?;
        let (recorder, arrivals) = mpsc::unbounded_channel();
        transport.start(Arc::new(Recorder(recorder)));
        Ok(End { transport, address: address.into(), arrivals, expected: Vec::new() })
    }

    /// Starts on an address that is being freed.
    pub(super) async fn start_when_free(&mut self, address: &str) -> Outcome<End> {
        let began = tokio::time::Instant::now();
        loop {
            match self.start(Some(address)) {
                Err(_) if began.elapsed() < self.patience => sleep(FIRST_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn close(&self, end: End) -> Outcome<Arc<str>> {
        self.within("closing did not end", end.transport.close()).await.map(|()| end.address)
    }

    pub(super) async fn within<T>(&self, otherwise: &str, work: impl Future<Output = T>) -> Outcome<T> {
        timeout(self.patience, work).await.map_err(|_| format!("{otherwise} within {:?}", self.patience))
    }

    /// Sends a packet again and again, as Raft would, until it arrives. Gives the weight of what came first.
    pub(super) async fn pass(&self, from: &mut End, to: &mut End, packet: Packet) -> Outcome<usize> {
        to.expected.push(packet.clone());
        let address = to.address.clone();
        let sending = async {
            let mut pause = FIRST_PAUSE;
            loop {
                from.transport.send(&address, packet.clone());
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        let passing = async {
            tokio::select! { outcome = to.receive(&packet) => outcome, never = sending => never }
        };
        self.within(&format!("{} did not arrive", packets::describe(&packet)), passing).await?
    }

    /// Passes a packet on each lane.
    pub(super) async fn pass_both(&self, from: &mut End, to: &mut End, stamp: u64) -> Outcome<usize> {
        let control = self.pass(from, to, packets::control(&from.address, stamp)).await?;
        Ok(control + self.pass(from, to, packets::bulk(&from.address, stamp, "chunk".into())).await?)
    }
}

impl End {
    async fn receive(&mut self, wanted: &Packet) -> Outcome<usize> {
        let mut weight_before = 0;
        loop {
            let packet = self.arrivals.recv().await.ok_or("it dropped its inbox")?;
            if packet == *wanted {
                return Ok(weight_before);
            }
            if !self.expected.contains(&packet) {
                let (found, wanted) = (packets::describe(&packet), packets::describe(wanted));
                return Err(format!("{found} arrived, which was never sent there; the last one sent was {wanted}"));
            }
            weight_before += packet.weight();
        }
    }
}
