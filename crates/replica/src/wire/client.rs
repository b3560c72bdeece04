//! Requests and responses.

use super::check::{index, name, present, request_batch, required};
use super::{Convert, List, WireError, admin, proto};
use crate::{AppliedBatch, Batch, Cause, Epoch, Freshness, Page, Request, Response, SealedBatch, SessionId};
use proto::{Empty, operation::Kind as Operation};
use regnal_core::{LoggedTime, Revision};

impl Convert for Request {
    type Proto = proto::Request;

    fn to_proto(&self) -> Self::Proto {
        use proto::request::Kind;
        let operation = |kind| Kind::Operation(proto::Operation { kind: Some(kind) });
        let kind = match self {
            Request::Open => operation(Operation::Open(Empty {})),
            Request::Close(session) => operation(Operation::Close(session.to_proto())),
            Request::Write(batch) => operation(Operation::Write(batch.to_proto())),
            Request::Read { queries, freshness } => operation(match freshness {
                Freshness::Linearizable => Operation::Read(queries.bytes().clone()),
                Freshness::Stale => Operation::ReadStale(queries.bytes().clone()),
            }),
            Request::ReadIndex => operation(Operation::ReadIndex(Empty {})),
            Request::Follow { epoch, first } => {
                operation(Operation::Follow(proto::Follow { epoch: epoch.map(|epoch| epoch.0), first: first.0 }))
            }
            Request::Change { change, revision, repeated } => {
                Kind::Change(admin::change_to_proto(change, *revision, *repeated))
            }
            Request::Transfer(to) => Kind::Transfer(proto::TransferRequest { to: to[..].into() }),
        };
        proto::Request { kind: Some(kind) }
    }

    fn from_proto(request: Self::Proto) -> Result<Self, WireError> {
        use proto::request::Kind;
        let read = |queries, freshness| Ok(Request::Read { queries: request_batch(queries)?, freshness });
        match present("kind of a request", request.kind)? {
            Kind::Operation(operation) => match present("kind of an operation", operation.kind)? {
                Operation::Open(_) => Ok(Request::Open),
                Operation::Close(id) => SessionId::from_proto(id).map(Request::Close),
                Operation::Write(batch) => SealedBatch::from_proto(batch).map(Request::Write),
                Operation::Read(queries) => read(queries, Freshness::Linearizable),
                Operation::ReadStale(queries) => read(queries, Freshness::Stale),
                Operation::ReadIndex(_) => Ok(Request::ReadIndex),
                Operation::Follow(follow) => {
                    Ok(Request::Follow { epoch: follow.epoch.map(Epoch), first: index(follow.first)? })
                }
            },
            Kind::Change(change) => admin::change_from_proto(change),
            Kind::Transfer(transfer) => name(transfer.to).map(Request::Transfer),
        }
    }
}

impl Convert for Response {
    type Proto = proto::Response;

    fn to_proto(&self) -> Self::Proto {
        use proto::response::{Answers, Kind};
        let kind = match self {
            Response::Opened(session) => Kind::Opened(session.to_proto()),
            Response::Replies(replies) => Kind::Replies(replies.bytes().clone()),
            Response::Answers { at, answers } => Kind::Answers(Answers { at: at.0, answers: answers.bytes().clone() }),
            Response::ReadIndex(index) => Kind::ReadIndex(index.0),
            Response::History(page) => {
                Kind::History(proto::Page { epoch: page.epoch.0, batches: List::of(&page.batches), next: page.next.0 })
            }
            Response::Done => Kind::Done(Empty {}),
            Response::Refused(cause) => Kind::Refused(cause.to_proto()),
            Response::Lost(cause) => Kind::Lost(cause.to_proto()),
        };
        proto::Response { kind: Some(kind) }
    }

    fn from_proto(response: Self::Proto) -> Result<Self, WireError> {
        use proto::response::Kind;
        Ok(match present("kind of a response", response.kind)? {
            Kind::Opened(id) => Response::Opened(SessionId::from_proto(id)?),
            Kind::Replies(replies) => Response::Replies(Batch::checked(replies)?),
            Kind::Answers(read) => Response::Answers { at: index(read.at)?, answers: Batch::checked(read.answers)? },
            Kind::ReadIndex(at) => Response::ReadIndex(index(at)?),
            Kind::History(page) => Response::History(Page {
                epoch: Epoch(page.epoch),
                batches: List::items(page.batches)?,
                next: index(page.next)?,
            }),
            Kind::Done(_) => Response::Done,
            Kind::Refused(cause) => Response::Refused(Cause::from_proto(cause)?),
            Kind::Lost(cause) => Response::Lost(Cause::from_proto(cause)?),
        })
    }
}

impl Convert for AppliedBatch {
    type Proto = proto::AppliedBatch;

    fn to_proto(&self) -> Self::Proto {
        let (commands, replies) = (self.commands.bytes().clone(), self.replies.bytes().clone());
        proto::AppliedBatch {
            entry: Some(self.entry.to_proto()),
            time: self.time.0,
            commands,
            replies,
            keyed: self.is_keyed,
        }
    }

    fn from_proto(batch: Self::Proto) -> Result<Self, WireError> {
        let (commands, replies) = (request_batch(batch.commands)?, Batch::checked(batch.replies)?);
        if commands.len() != replies.len() {
            return Err(WireError::Inconsistent("an applied batch does not have a reply for each command"));
        }
        let entry = required("position of an applied batch", batch.entry)?;
        Ok(AppliedBatch { entry, time: LoggedTime(batch.time), commands, replies, is_keyed: batch.keyed })
    }
}

impl Convert for Cause {
    type Proto = proto::Cause;

    fn to_proto(&self) -> Self::Proto {
        use proto::cause::{Kind, TooLarge};
        let kind = match self {
            Cause::NotJoined => Kind::NotJoined(Empty {}),
            Cause::NoLeader => Kind::NoLeader(Empty {}),
            Cause::LeaderChanged => Kind::LeaderChanged(Empty {}),
            Cause::Overloaded => Kind::Overloaded(Empty {}),
            Cause::TimedOut => Kind::TimedOut(Empty {}),
            Cause::Unreachable(why) => Kind::Unreachable(why.clone()),
            Cause::Stopped => Kind::Stopped(Empty {}),
            Cause::SessionExpired => Kind::SessionExpired(Empty {}),
            &Cause::TooLarge { size, limit } => Kind::TooLarge(TooLarge { size, limit }),
            Cause::Invalid(why) => Kind::Invalid(why.clone()),
            Cause::NotReady(why) => Kind::NotReady(why.clone()),
            Cause::KeyReused => Kind::KeyReused(Empty {}),
            Cause::KeyTableFull => Kind::KeyTableFull(Empty {}),
            Cause::Compacted { oldest } => Kind::Compacted(oldest.0),
            Cause::Outdated(latest) => Kind::Outdated(latest.0),
        };
        proto::Cause { kind: Some(kind) }
    }

    fn from_proto(cause: Self::Proto) -> Result<Self, WireError> {
        use proto::cause::{Kind, TooLarge};
        Ok(match present("kind of a cause", cause.kind)? {
            Kind::NotJoined(_) => Cause::NotJoined,
            Kind::NoLeader(_) => Cause::NoLeader,
            Kind::LeaderChanged(_) => Cause::LeaderChanged,
            Kind::Overloaded(_) => Cause::Overloaded,
            Kind::TimedOut(_) => Cause::TimedOut,
            Kind::Unreachable(why) => Cause::Unreachable(why),
            Kind::Stopped(_) => Cause::Stopped,
            Kind::SessionExpired(_) => Cause::SessionExpired,
            Kind::TooLarge(TooLarge { size, limit }) => Cause::TooLarge { size, limit },
            Kind::Invalid(why) => Cause::Invalid(why),
            Kind::NotReady(why) => Cause::NotReady(why),
            Kind::KeyReused(_) => Cause::KeyReused,
            Kind::KeyTableFull(_) => Cause::KeyTableFull,
            Kind::Compacted(oldest) => Cause::Compacted { oldest: index(oldest)? },
            Kind::Outdated(latest) => Cause::Outdated(Revision(latest)),
        })
    }
}
