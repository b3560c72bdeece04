//! The packets that wait for one link.

use parking_lot::Mutex;
use regnal_replica::Packet;
use regnal_replica::wire::{Convert, proto};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use tokio_stream::Stream;

/// A lossy queue, bounded in bytes. The connection reads it directly, with no task in between.
pub(super) struct Queue {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    packets: VecDeque<(Packet, usize)>,
    weight: usize,
    /// How many packets have ever left, sent or discarded.
    departed: u64,
    /// Numbers the one [`Drain`] that may take packets.
    drain: u64,
    reader: Option<Waker>,
    is_closed: bool,
}

/// Parts the packets that were queued before some moment from those that came after.
#[derive(Clone, Copy)]
pub(super) struct Mark(u64);

/// The body of one stream. Tonic puts all the packets that are ready into one write.
pub(super) struct Drain {
    queue: Arc<Queue>,
    number: u64,
}

impl State {
    fn pop(&mut self) -> Option<Packet> {
        let (packet, weight) = self.packets.pop_front()?;
        self.weight -= weight;
        self.departed += 1;
        Some(packet)
    }
}

impl Queue {
    pub(super) fn new(limit: usize) -> Queue {
        Queue { limit, state: Mutex::default() }
    }

    /// Drops the packet if the queue is at its limit. Below it, a packet of any size gets in.
    pub(super) fn push(&self, packet: Packet) {
        let weight = packet.weight();
        self.change(|state| {
            if state.weight < self.limit {
                state.weight += weight;
                state.packets.push_back((packet, weight));
            }
        });
    }

    /// Ends the stream, after the packets that are queued.
    pub(super) fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    /// Waits for a packet. False if none will come.
    pub(super) async fn has_packets(&self) -> bool {
        poll_fn(|context| {
            let mut state = self.state.lock();
            if state.packets.is_empty() && !state.is_closed {
                state.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(!state.packets.is_empty())
        })
        .await
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub(super) fn departed(&self) -> u64 {
        self.state.lock().departed
    }

    pub(super) fn mark(&self) -> Mark {
        let state = self.state.lock();
        Mark(state.departed + state.packets.len() as u64)
    }

    pub(super) fn discard_before(&self, mark: Mark) {
        let mut state = self.state.lock();
        while state.departed < mark.0 && state.pop().is_some() {}
    }

    pub(super) fn drain(self: &Arc<Self>) -> Drain {
        Drain { queue: self.clone(), number: self.state.lock().drain }
    }

    /// Stops the current drain, so that its connection takes nothing more. Its stream stays open, since the
    /// other end would take the end of it for this node's death.
    pub(super) fn end_drain(&self) {
        self.change(|state| state.drain += 1);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }
}

impl Stream for Drain {
    type Item = proto::Packet;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<proto::Packet>> {
        let mut state = self.queue.state.lock();
        if state.drain != self.number {
            return Poll::Pending;
        }
        let packet = state.pop();
        if packet.is_none() && !state.is_closed {
            state.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        drop(state);
        Poll::Ready(packet.map(|packet| packet.to_proto()))
    }
}
