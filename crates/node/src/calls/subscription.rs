use super::Caller;
use crate::ReadError;
use regnal_core::{Index, LoggedTime};
use regnal_replica::machine::{Codec, CodecError, Interface, Position};
use regnal_replica::{AppliedBatch, Batch, Cause, Epoch, Freshness, Operation, Response};
use std::{collections::VecDeque, fmt};

/// Where a subscription begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// With the cluster's first command.
    First,
    /// After every command that was acknowledged before the subscription was asked for.
    Now,
    /// After the command at this position.
    After(Position),
}

/// A command that was applied.
pub struct Applied<M: Interface> {
    /// Its place in the one order. Subscribe after it to carry on from here.
    pub position: Position,
    /// When the leader logged it.
    pub time: LoggedTime,
    /// The command.
    pub command: M::Command,
    /// What the machine made of it.
    pub reply: M::Reply,
}

/// Every applied command, once, in the order that is the same everywhere.
///
/// It fetches only when asked, so a slow subscriber holds up nothing.
pub struct Subscription<M: Interface> {
    caller: Caller<M>,
    epoch: Option<Epoch>,
    /// The first index that has not been fetched.
    next: Index,
    after: Position,
    fetched: VecDeque<AppliedBatch>,
    decoded: VecDeque<Applied<M>>,
}

impl<M: Interface> Subscription<M> {
    pub(super) async fn open(caller: Caller<M>, start: Start) -> Result<Subscription<M>, ReadError> {
        let (epoch, next, after) = match start {
            Start::First => (None, Index(1), Position::default()),
            Start::After(position) if position.index > Index::LIMIT => {
                return Err(ReadError(Cause::Invalid(format!("no command is at {position}"))));
            }
            Start::After(position) => (Some(position.epoch), position.index.max(Index(1)), position),
            Start::Now => match caller.call(Operation::Read(Batch::default(), Freshness::Linearizable)).await {
                Response::Answers { at, .. } => (None, at.next(), Position::default()),
                failure => return Err(ReadError::of(&failure)),
            },
        };
        Ok(Subscription { caller, epoch, next, after, fetched: VecDeque::new(), decoded: VecDeque::new() })
    }

    /// Waits for the next command, for as long as that takes, across changes of leader and of node.
    ///
    /// It never skips one. [`Cause::Compacted`] says that the next one is gone for good. After any other
    /// error, or if the future is dropped, a new call carries on where this one was.
    pub async fn next(&mut self) -> Result<Applied<M>, ReadError> {
        loop {
            if let Some(applied) = self.decoded.pop_front() {
                return Ok(applied);
            }
            if let (Some(batch), Some(epoch)) = (self.fetched.front(), self.epoch) {
                let unreadable = |error| ReadError(Cause::Invalid(format!("the history cannot be decoded: {error}")));
                self.decoded = decode(batch, epoch, self.after).map_err(unreadable)?;
                self.fetched.pop_front();
                continue;
            }
            match self.caller.call(Operation::Follow(self.epoch, self.next)).await {
                Response::History(page) => {
                    (self.epoch, self.next, self.fetched) = (Some(page.epoch), page.next, page.batches.into())
                }
                failure => return Err(ReadError::of(&failure)),
            }
        }
    }
}

fn decode<M: Interface>(
    batch: &AppliedBatch,
    epoch: Epoch,
    after: Position,
) -> Result<VecDeque<Applied<M>>, CodecError> {
    let wanted = batch.commands(epoch).filter(|(context, ..)| context.position > after);
    wanted
        .map(|(context, command, reply)| {
            let (command, reply) = (M::Codec::decode_loosely(command)?, M::Codec::decode_loosely(reply)?);
            Ok(Applied { position: context.position, time: context.time, command, reply })
        })
        .collect()
}

impl<M: Interface<Command: fmt::Debug, Reply: fmt::Debug>> fmt::Debug for Applied<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} -> {:?}", self.position, self.command, self.reply)
    }
}
