use crate::backup::Piece;
use parking_lot::Mutex;
use regnal_core::{Index, NodeId};
use regnal_replica::rescue::Export;
use regnal_replica::{Input, Lane, Packet, Request, Response, Status};
use std::task::{Context, Waker};
use tokio::sync::{mpsc, oneshot};

/// The most bytes of packets that may wait, for each lane. One packet always may.
const MAX_LANE_BYTES: usize = 32 << 20;

/// Something for the driver.
#[derive(Debug)]
pub(crate) enum Event {
    Input(Input),
    /// A request that has passed its check.
    Attempt(Request, oneshot::Sender<Response>),
    Status(oneshot::Sender<Status>),
    /// Fix the state, and send a backup of it.
    Backup(mpsc::Sender<Piece>),
    /// The apply thread has fixed it.
    Exported(Box<std::io::Result<Export>>, mpsc::Sender<Piece>),
    Snapshot(oneshot::Sender<Option<Index>>),
    Abort,
}

/// The driver's one queue.
#[derive(Debug, Default)]
pub(crate) struct Mailbox(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    events: Vec<Event>,
    lane_bytes: [usize; 2],
    driver: Option<Waker>,
    is_closed: bool,
}

impl Mailbox {
    /// Gives the event back if the driver has stopped.
    pub(crate) fn post(&self, event: Event) -> Option<Event> {
        self.post_weighed(event, Lane::Control, 0)
    }

    pub(crate) fn post_input(&self, input: Input) {
        self.post(Event::Input(input));
    }

    fn post_weighed(&self, event: Event, lane: Lane, weight: usize) -> Option<Event> {
        let mut state = self.0.lock();
        if state.is_closed || (weight > 0 && state.lane_bytes[lane as usize] >= MAX_LANE_BYTES) {
            return Some(event);
        }
        state.lane_bytes[lane as usize] += weight;
        state.events.push(event);
        let driver = state.driver.take();
        drop(state);
        driver.into_iter().for_each(Waker::wake);
        None
    }

    /// Swaps what has arrived for the empty `events`. If that is nothing, the task is woken when it is not.
    pub(crate) fn poll_take(&self, context: &mut Context<'_>, events: &mut Vec<Event>) -> bool {
        let mut state = self.0.lock();
        if state.events.is_empty() {
            state.driver.get_or_insert_with(|| context.waker().clone());
            return false;
        }
        std::mem::swap(&mut state.events, events);
        state.lane_bytes = [0; 2];
        true
    }

    pub(crate) fn close(&self) {
        let closed = std::mem::replace(&mut *self.0.lock(), State { is_closed: true, ..State::default() });
        drop(closed);
    }

    pub(crate) fn deliver(&self, packet: Packet) {
        let (lane, weight) = (packet.lane(), packet.weight());
        self.post_weighed(Event::Input(Input::Packet(packet)), lane, weight);
    }

    pub(crate) fn link_closed(&self, peer: NodeId) {
        self.post_weighed(Event::Input(Input::LinkClosed(peer)), Lane::Control, size_of::<Event>());
    }
}
