//! The node's end of a client's stream.
//!
//! A task reads each attempt as it comes, even from a client that reads no outcomes. Left to HTTP/2's flow
//! control, attempts would wait where no budget counts them.

use super::{backlog::Backlog, pace::Pace};
use crate::generated::client_service_server::ClientService;
use crate::port::{Charge, Visitor};
use crate::{Rank, handshake};
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, Stream, StreamExt};
use prost::Message;
use regnal_node::RawNode;
use regnal_replica::wire::Convert;
use regnal_replica::wire::proto::{Attempt, Operation, Outcome, operation, request};
use regnal_replica::{Cause, Request, Response};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::{collections::VecDeque, pin::Pin, sync::Arc, time::Duration};
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

/// The most attempts of one stream that follow history at the node. The rest wait their turn.
const MAX_FOLLOWING: usize = 256;
/// The same for all others. It is lower, since a small request can make a large response.
const MAX_WORKING: usize = 32;
/// No attempt starts while a stream's responses, unsent or expected, come to this.
const MAX_RESPONSE_BYTES: usize = 4 << 20;
/// What a response is expected to weigh until there have been some.
const FIRST_GUESS_BYTES: usize = 1 << 20;
/// What an attempt or an outcome takes up besides its weight.
const OVERHEAD_BYTES: usize = 256;

/// Tonic never shrinks a stream's buffers. So one that has carried this much at once is ended when it has been idle
/// for a while, and its client opens another.
const LARGE_BYTES: usize = 64 << 10;
const IDLE_TIME: Duration = Duration::from_secs(5);

pub(super) struct Clients {
    node: RawNode,
    pace: Arc<Pace>,
    closing: CancellationToken,
}

/// The body of the response.
pub(super) struct Outcomes {
    receiver: mpsc::UnboundedReceiver<Result<(Outcome, Charge), Status>>,
    unsent: Arc<Unsent>,
}

#[derive(Default)]
struct Unsent {
    bytes: AtomicUsize,
    has_shrunk: Notify,
}

/// One client's way to the node.
struct Access {
    node: RawNode,
    pace: Arc<Pace>,
    visitor: Visitor,
}

struct Clerk {
    access: Arc<Access>,
    waiting_work: Backlog<(Slip, Option<Operation>)>,
    /// Apart from the work, since a subscriber with no news keeps its place for a while.
    waiting_followers: VecDeque<(Slip, Option<Operation>)>,
    under_way: FuturesUnordered<BoxFuture<'static, (Slip, Response)>>,
    /// How many of those under way do more than follow history, whose pages share the node's memory.
    working: usize,
    expected_bytes: usize,
    largest_bytes: usize,
    outcomes: mpsc::UnboundedSender<Result<(Outcome, Charge), Status>>,
    unsent: Arc<Unsent>,
}

/// An attempt that is owed an outcome.
struct Slip {
    id: u64,
    is_work: bool,
    charge: Charge,
}

impl Clients {
    pub(super) fn new(node: RawNode, closing: CancellationToken) -> Clients {
        Clients { node, pace: Arc::default(), closing }
    }
}

#[tonic::async_trait]
impl ClientService for Clients {
    type AttemptsStream = Outcomes;

    async fn attempts(&self, request: tonic::Request<Streaming<Attempt>>) -> Result<tonic::Response<Outcomes>, Status> {
        let knows_machine = handshake::check_client(request.metadata(), self.node.machine())?;
        let ((outcomes, receiver), unsent) = (mpsc::unbounded_channel(), Arc::<Unsent>::default());
        let visitor = Visitor::of(request.extensions()).clone();
        let clerk = Clerk {
            access: Arc::new(Access { node: self.node.clone(), pace: self.pace.clone(), visitor }),
            waiting_work: Backlog::new(),
            waiting_followers: VecDeque::new(),
            under_way: FuturesUnordered::new(),
            working: 0,
            expected_bytes: FIRST_GUESS_BYTES,
            largest_bytes: 0,
            outcomes,
            unsent: unsent.clone(),
        };
        let refusal = || Status::failed_precondition("a client that names no state machine cannot write or read");
        let attempts = request.into_inner().map(move |attempt| if knows_machine { attempt } else { Err(refusal()) });
        tokio::spawn(clerk.run(Box::pin(attempts.take_until(self.closing.child_token().cancelled_owned()))));
        let mut response = tonic::Response::new(Outcomes { receiver, unsent });
        handshake::introduce_node(response.metadata_mut(), self.node.watch_status().borrow().cluster);
        Ok(response)
    }
}

impl Access {
    async fn attempt(&self, operation: Option<Operation>, bytes: usize) -> Result<Response, Cause> {
        use Request::{Close, Follow, Open, Read, ReadIndex, Write};
        self.pace.pass(bytes).await;
        let request = super::decode(operation.map(request::Kind::Operation))?;
        // By list, so that a new kind of request is closed to clients until it is named here.
        if !matches!(request, Open | Close(_) | Write(_) | Read { .. } | ReadIndex | Follow { .. }) {
            self.visitor.check_rank(Rank::Admin).map_err(Cause::Invalid)?;
        }
        Ok(self.node.attempt(request).await)
    }
}

impl Clerk {
    async fn run(mut self, mut attempts: impl Stream<Item = Result<Attempt, Status>> + Unpin) {
        let outcomes = self.outcomes.clone();
        let (mut is_open, mut client_left) = (true, std::pin::pin!(outcomes.closed()));
        while is_open || self.any_waits() || !self.under_way.is_empty() {
            let is_large_and_idle = self.largest_bytes > LARGE_BYTES && self.under_way.is_empty() && !self.any_waits();
            tokio::select! {
                biased;
                Some((slip, response)) = self.under_way.next() => self.finish(&slip, &response),
                next = attempts.next(), if is_open => match next {
                    Some(Ok(attempt)) => self.take(attempt),
                    Some(Err(status)) => return drop(outcomes.send(Err(status))),
                    None => is_open = false,
                },
                () = self.unsent.has_shrunk.notified(), if self.any_waits() => {}
                () = &mut client_left => return,
                () = async { tokio::time::sleep(IDLE_TIME).await }, if is_large_and_idle => return,
            }
            self.start_what_fits();
            // One frame can hold thousands of attempts, and decoding them never yields.
            tokio::task::consume_budget().await;
        }
    }

    /// Looks no further into an attempt than it must, so that a refusal is cheap.
    fn take(&mut self, Attempt { id, operation }: Attempt) {
        let (account, bytes) = (self.access.visitor.account(), operation.as_ref().map_or(0, Message::encoded_len));
        self.largest_bytes = self.largest_bytes.max(bytes);
        let is_work = !matches!(operation, Some(Operation { kind: Some(operation::Kind::Follow(_)) }));
        if !account.admits_more() || (is_work && !self.waiting_work.admits_more()) {
            return self.answer(id, &Response::Refused(Cause::Overloaded));
        }
        let charge = account.charge(bytes + OVERHEAD_BYTES);
        let waiting = (Slip { id, is_work, charge }, operation);
        if is_work { self.waiting_work.push(waiting) } else { self.waiting_followers.push_back(waiting) }
    }

    fn any_waits(&self) -> bool {
        !self.waiting_work.is_empty() || !self.waiting_followers.is_empty()
    }

    fn next_that_fits(&mut self) -> Option<(Slip, Option<Operation>)> {
        let (unsent, following) = (self.unsent.bytes.load(Relaxed), self.under_way.len() - self.working);
        let work_fits = self.working < MAX_WORKING && self.working * self.expected_bytes + unsent < MAX_RESPONSE_BYTES;
        let follower_fits = following < MAX_FOLLOWING && unsent < MAX_RESPONSE_BYTES;
        self.waiting_work.pop_if(work_fits).or_else(|| self.waiting_followers.pop_front_if(|_| follower_fits))
    }

    fn start_what_fits(&mut self) {
        while let Some((slip, _)) = self.waiting_work.pop_overdue() {
            self.answer(slip.id, &Response::Refused(Cause::Overloaded));
        }
        while let Some((slip, operation)) = self.next_that_fits() {
            self.working += usize::from(slip.is_work);
            let (access, bytes) = (self.access.clone(), slip.charge.bytes());
            let response = async move { access.attempt(operation, bytes).await.unwrap_or_else(Response::Refused) };
            self.under_way.push(Box::pin(async { (slip, response.await) }));
        }
    }

    fn finish(&mut self, slip: &Slip, response: &Response) {
        self.largest_bytes = self.largest_bytes.max(response.weight());
        if slip.is_work {
            self.working -= 1;
            self.expected_bytes = response.weight().max(self.expected_bytes / 2);
        }
        self.answer(slip.id, response);
    }

    fn answer(&self, id: u64, response: &Response) {
        let charge = self.access.visitor.account().charge(response.weight() + OVERHEAD_BYTES);
        self.unsent.bytes.fetch_add(charge.bytes(), Relaxed);
        let _ = self.outcomes.send(Ok((Outcome { id, response: Some(response.to_proto()) }, charge)));
    }
}

impl Stream for Outcomes {
    type Item = Result<Outcome, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some((outcome, charge)) = ready!(self.receiver.poll_recv(context)).transpose()? else {
            return Poll::Ready(None);
        };
        self.unsent.bytes.fetch_sub(charge.bytes(), Relaxed);
        self.unsent.has_shrunk.notify_one();
        Poll::Ready(Some(Ok(outcome)))
    }
}
