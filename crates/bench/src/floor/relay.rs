//! Gathers the callers' bytes into batches, sends them out, and wakes the callers when they are synced.

use super::replica::{Ack, Frame};
use crate::load::Call;
use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{future::poll_fn, mem};
use tokio::sync::{Notify, mpsc::UnboundedSender};
use tonic::Streaming;

/// A batch of this size leaves at once, so that the disks work while the other callers run.
const FULL_BYTES: usize = 256 << 10;

/// Where batches go. A receiver that has gone is reported by its own task.
pub(super) struct Outlets {
    disk: mpsc::Sender<Bytes>,
    first: UnboundedSender<Frame>,
    spare: UnboundedSender<Frame>,
    spare_lag: Duration,
    held: Frame,
    held_bytes: usize,
    held_since: Instant,
}

impl Outlets {
    pub(super) fn new(
        disk: mpsc::Sender<Bytes>,
        first: UnboundedSender<Frame>,
        spare: UnboundedSender<Frame>,
        spare_lag: Duration,
    ) -> Outlets {
        Outlets { disk, first, spare, spare_lag, held: Frame::default(), held_bytes: 0, held_since: Instant::now() }
    }

    fn send(&mut self, batch: Bytes) {
        let _ = self.first.send(Frame { batches: vec![batch.clone()] });
        let _ = self.disk.send(batch.clone());
        self.held_bytes += batch.len();
        self.held.batches.push(batch);
        if self.held_bytes >= 4 * FULL_BYTES || self.held_since.elapsed() >= self.spare_lag {
            self.send_held();
        }
    }

    fn send_held(&mut self) {
        let _ = self.spare.send(mem::take(&mut self.held));
        (self.held_bytes, self.held_since) = (0, Instant::now());
    }
}

struct Queue {
    open: Vec<u8>,
    open_callers: Vec<Waker>,
    /// The place after the last byte of `open`.
    end: u64,
    /// The end of each batch on its way, with its callers.
    sent: VecDeque<(u64, Vec<Waker>)>,
    outlets: Option<Outlets>,
}

impl Queue {
    fn seal(&mut self) {
        let Some(outlets) = self.outlets.as_mut().filter(|_| !self.open.is_empty()) else { return };
        let (bytes, callers) = (Vec::with_capacity(self.open.len()), Vec::with_capacity(self.open_callers.len()));
        self.sent.push_back((self.end, mem::replace(&mut self.open_callers, callers)));
        outlets.send(mem::replace(&mut self.open, bytes).into());
    }
}

pub(super) struct Relay {
    queue: Mutex<Queue>,
    has_work: Notify,
    /// How far this process has synced.
    local: AtomicU64,
    /// How far the foremost replica has.
    remote: AtomicU64,
}

impl Relay {
    pub(super) fn new(outlets: Outlets) -> Relay {
        let queue =
            Queue { open: Vec::new(), open_callers: Vec::new(), end: 0, sent: VecDeque::new(), outlets: Some(outlets) };
        Relay { queue: queue.into(), has_work: Notify::new(), local: 0.into(), remote: 0.into() }
    }

    fn acknowledged(&self) -> u64 {
        self.local.load(SeqCst).min(self.remote.load(SeqCst))
    }

    /// Gives the place at which the payload ends.
    fn enqueue(&self, payload: &[u8], caller: &Waker) -> u64 {
        let mut queue = self.queue.lock();
        queue.open.extend_from_slice(payload);
        queue.open_callers.push(caller.clone());
        queue.end += payload.len() as u64;
        if queue.open.len() >= FULL_BYTES {
            queue.seal();
        } else if queue.open_callers.len() == 1 {
            self.has_work.notify_one();
        }
        queue.end
    }

    fn wake_acknowledged(&self) {
        let (acknowledged, mut queue) = (self.acknowledged(), self.queue.lock());
        while let Some((_, callers)) = queue.sent.pop_front_if(|(end, _)| *end <= acknowledged) {
            callers.into_iter().for_each(Waker::wake);
        }
    }

    /// It runs after all the callers that were woken together, and so makes one batch of their writes.
    pub(super) async fn pump(self: Arc<Relay>) {
        loop {
            self.has_work.notified().await;
            self.queue.lock().seal();
            self.wake_acknowledged();
        }
    }

    /// Called on the disk's thread, which disturbs the runtime only if a replica was quicker.
    pub(super) fn note_local(&self, synced: u64) {
        if self.local.swap(synced, SeqCst) < self.remote.load(SeqCst) {
            self.has_work.notify_one();
        }
    }

    pub(super) async fn follow(self: Arc<Relay>, mut acks: Streaming<Ack>) -> Result<()> {
        while let Some(Ack { synced }) = acks.message().await? {
            self.remote.fetch_max(synced, SeqCst);
            self.wake_acknowledged();
        }
        Ok(())
    }

    /// Ends the three streams, after all that they are owed.
    pub(super) fn close(&self) {
        if let Some(mut outlets) = self.queue.lock().outlets.take() {
            outlets.send_held();
        }
    }
}

/// A caller and its payload.
pub(super) struct Sender(pub(super) Arc<Relay>, pub(super) Vec<u8>);

impl Call for Sender {
    fn call(&mut self) -> impl Future<Output = Result<()>> + Send {
        let mut end = None;
        // A caller is a task of its own, so its waker never changes.
        poll_fn(move |context| {
            let end = *end.get_or_insert_with(|| self.0.enqueue(&self.1, context.waker()));
            if self.0.acknowledged() >= end { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
    }
}
