use super::intake::{Intake, Kind, Place};
use crate::{ReadError, Start, Subscription, WriteError};
use regnal_replica::machine::{Codec, CodecError, Interface};
use regnal_replica::{Cause, Change, KeyVerdict, Operation, Response, check_key, check_size, parse_name};
use std::cell::Cell;
use std::task::{Poll, Waker};
use std::{future::poll_fn, marker::PhantomData, sync::Arc, time::Duration};

/// A larger encoding buffer is freed after use.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Makes typed calls. When its last clone is dropped, its [`Dispatcher`](super::Dispatcher) closes.
pub struct Caller<M> {
    owner: Arc<Owner>,
    timeout: Duration,
    machine: PhantomData<fn() -> M>,
}

struct Owner(Arc<Intake>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<M> Clone for Caller<M> {
    fn clone(&self) -> Self {
        self.with_timeout(self.timeout)
    }
}

impl<M> Caller<M> {
    pub(super) fn new(intake: Arc<Intake>, timeout: Duration) -> Caller<M> {
        Caller { owner: Arc::new(Owner(intake)), timeout, machine: PhantomData }
    }

    /// The same caller, with another limit on how long each call may take.
    pub fn with_timeout(&self, timeout: Duration) -> Caller<M> {
        Caller { owner: self.owner.clone(), timeout, machine: PhantomData }
    }

    /// Refuses all later calls, on every clone. Those under way go on.
    pub fn close(&self) {
        self.owner.0.close();
    }

    /// Changes the membership, and waits until the change is committed.
    pub async fn change_members(&self, change: Change) -> Result<(), WriteError> {
        self.administer(Operation::Change(Box::new(change.normalized().map_err(WriteError::NotApplied)?))).await
    }

    /// Hands leadership to the voter called `name`, and waits until it leads.
    pub async fn transfer_leadership(&self, name: &str) -> Result<(), WriteError> {
        let name = parse_name(name).map_err(|error| WriteError::NotApplied(Cause::Invalid(error.0)))?;
        self.administer(Operation::Transfer(name)).await
    }

    async fn administer(&self, operation: Operation) -> Result<(), WriteError> {
        match self.call(operation).await {
            Response::Done => Ok(()),
            failure => Err(WriteError::of(&failure)),
        }
    }

    /// Makes a call that shares no batch.
    pub(crate) async fn call(&self, operation: Operation) -> Response {
        let join = |waker: &Waker| self.owner.0.add_alone(operation, self.timeout, waker);
        wait(join, |outcome| outcome.expect_err("only a batch has a result for each caller").clone()).await
    }

    #[inline]
    fn submit(
        &self,
        kind: Kind,
        key: &[u8],
        waker: &Waker,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), CodecError>,
    ) -> Result<Place, Cause> {
        let (intake, mut buffer) = (&self.owner.0, BUFFER.take());
        buffer.clear();
        encode(&mut buffer).map_err(|error| Cause::Invalid(format!("it does not survive encoding: {error}")))?;
        check_size(buffer.len(), intake.limits.max_command_bytes)?;
        let place = intake.add(kind, self.timeout, &buffer, key, waker);
        if buffer.capacity() <= KEPT_BUFFER_BYTES {
            BUFFER.set(buffer);
        }
        place
    }
}

impl<M: Interface> Caller<M> {
    /// Applies a command, at most once, and gives its reply.
    pub fn write(&self, command: M::Command) -> impl Future<Output = Result<M::Reply, WriteError>> {
        let join =
            move |waker: &Waker| self.submit(Kind::Write, &[], waker, |out| round_trip::<M::Codec, _>(&command, out));
        wait(join, |outcome| {
            M::Codec::decode_loosely(outcome.map_err(WriteError::of)?).map_err(WriteError::UnreadableReply)
        })
    }

    /// Like [`write`](Self::write), but a second write with the same key gets the first one's reply.
    pub async fn write_keyed(&self, key: &[u8], command: M::Command) -> Result<M::Reply, WriteError> {
        check_key(key).map_err(WriteError::NotApplied)?;
        let join = move |waker: &Waker| {
            self.submit(Kind::KeyedWrite, key, waker, |out| round_trip::<M::Codec, _>(&command, out))
        };
        wait(join, |outcome| match outcome.map_err(WriteError::of)? {
            [verdict, ..] if *verdict == KeyVerdict::Reused as u8 => Err(WriteError::NotApplied(Cause::KeyReused)),
            [verdict, ..] if *verdict == KeyVerdict::TableFull as u8 => {
                Err(WriteError::NotApplied(Cause::KeyTableFull))
            }
            bytes => M::Codec::decode_loosely(bytes.get(1..).unwrap_or_default()).map_err(WriteError::UnreadableReply),
        })
        .await
    }

    /// Answers a query from a state that has every write acknowledged before this call.
    pub fn read(&self, query: M::Query) -> impl Future<Output = Result<M::Answer, ReadError>> {
        self.ask(Kind::Read, query)
    }

    /// Answers a query from whatever the node has applied. It is not linearizable.
    pub fn read_stale(&self, query: M::Query) -> impl Future<Output = Result<M::Answer, ReadError>> {
        self.ask(Kind::StaleRead, query)
    }

    /// Follows the applied commands.
    pub async fn subscribe(&self, start: Start) -> Result<Subscription<M>, ReadError> {
        Subscription::open(self.clone(), start).await
    }

    fn ask(&self, kind: Kind, query: M::Query) -> impl Future<Output = Result<M::Answer, ReadError>> {
        let join = move |waker: &Waker| self.submit(kind, &[], waker, |out| round_trip::<M::Codec, _>(&query, out));
        wait(join, |outcome| {
            let answer = outcome.map_err(ReadError::of)?;
            M::Codec::decode_loosely(answer)
                .map_err(|error| ReadError(Cause::Invalid(format!("the answer cannot be decoded: {error}"))))
        })
    }
}

/// Some serde types encode to bytes that do not decode. One of those must fail its own caller here,
/// and not every replica later.
#[inline]
fn round_trip<C: Codec<T>, T>(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
    C::encode(value, out)?;
    C::admit(out).map(drop)
}

/// Kept small, since it is part of every caller's task.
enum Stage<J> {
    New(Option<J>),
    Joined(Place),
    Refused(Box<Response>),
}

/// Joins a batch when first polled, and reads the outcome once there is one.
#[inline]
fn wait<T>(
    join: impl FnOnce(&Waker) -> Result<Place, Cause>,
    read: impl Fn(Result<&[u8], &Response>) -> T,
) -> impl Future<Output = T> {
    let mut stage = Stage::New(Some(join));
    poll_fn(move |context| match &mut stage {
        Stage::New(join) => {
            stage = match join.take().expect("a call is not polled after a panic")(context.waker()) {
                Ok(place) => Stage::Joined(place),
                Err(cause) => {
                    // A refusal yields too, or a caller that retries in a loop would starve the node's own task.
                    context.waker().wake_by_ref();
                    Stage::Refused(Response::Refused(cause).into())
                }
            };
            Poll::Pending
        }
        Stage::Joined(place) => place.poll(context).map(&read),
        Stage::Refused(refusal) => Poll::Ready(read(Err(refusal))),
    })
}
