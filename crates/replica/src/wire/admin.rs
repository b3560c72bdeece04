//! Membership changes and status.

use super::check::{self, index, name, nanos, present};
use super::{Convert, List, WIRE_VERSION, WireError, proto};
use crate::{Change, ClusterId, FollowerStatus, MAX_CAUSE_BYTES, PeerError, Request, Role, Status};
use regnal_core::{Membership, NodeId, Peer, Revision, Term};
use std::{sync::Arc, time::Duration};

/// One part of a [`Change`].
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Add(Peer),
    Promote(Arc<str>),
    Demote(Arc<str>),
    Remove(Arc<str>),
    Readdress(Peer),
}

pub(super) fn change_to_proto(change: &Change, revision: Option<Revision>, repeated: bool) -> proto::ChangeRequest {
    let Change { add, promote, demote, remove, readdress } = change.clone();
    let steps: Vec<Step> = (add.into_iter().map(Step::Add))
        .chain(promote.into_iter().map(Step::Promote))
        .chain(demote.into_iter().map(Step::Demote))
        .chain(remove.into_iter().map(Step::Remove))
        .chain(readdress.into_iter().map(Step::Readdress))
        .collect();
    proto::ChangeRequest { steps: List::of(&steps), repeated, revision: revision.map(|revision| revision.0) }
}

pub(super) fn change_from_proto(request: proto::ChangeRequest) -> Result<Request, WireError> {
    let mut change = Box::<Change>::default();
    for step in List::items(request.steps)? {
        match step {
            Step::Add(peer) => change.add.push(peer),
            Step::Promote(name) => change.promote.push(name),
            Step::Demote(name) => change.demote.push(name),
            Step::Remove(name) => change.remove.push(name),
            Step::Readdress(peer) => change.readdress.push(peer),
        }
    }
    Ok(Request::Change { change, revision: request.revision.map(Revision), repeated: request.repeated })
}

impl Convert for Step {
    type Proto = proto::Step;

    fn to_proto(&self) -> Self::Proto {
        use proto::step::Kind;
        let kind = match self {
            Step::Add(peer) => Kind::Add(peer.to_proto()),
            Step::Promote(name) => Kind::Promote(name[..].into()),
            Step::Demote(name) => Kind::Demote(name[..].into()),
            Step::Remove(name) => Kind::Remove(name[..].into()),
            Step::Readdress(peer) => Kind::Readdress(peer.to_proto()),
        };
        proto::Step { kind: Some(kind) }
    }

    fn from_proto(step: Self::Proto) -> Result<Self, WireError> {
        use proto::step::Kind;
        match present("kind of a change", step.kind)? {
            Kind::Add(peer) => Peer::from_proto(peer).map(Step::Add),
            Kind::Promote(who) => name(who).map(Step::Promote),
            Kind::Demote(who) => name(who).map(Step::Demote),
            Kind::Remove(who) => name(who).map(Step::Remove),
            Kind::Readdress(peer) => Peer::from_proto(peer).map(Step::Readdress),
        }
    }
}

impl Convert for Status {
    type Proto = proto::Status;

    fn to_proto(&self) -> Self::Proto {
        let role = match self.role {
            Role::Leader => proto::Role::Leader,
            Role::Follower => proto::Role::Follower,
            Role::Candidate => proto::Role::Candidate,
            Role::Learner => proto::Role::Learner,
            Role::Joining => proto::Role::Joining,
        };
        proto::Status {
            version: WIRE_VERSION,
            id: self.id.0,
            name: self.name[..].into(),
            machine: self.machine[..].into(),
            cluster: self.cluster.map(|id| id.0),
            epoch: self.epoch.0,
            role: role.into(),
            term: self.term.0,
            leader: self.leader.as_deref().map(String::from),
            last: self.last.0,
            commit: self.commit.0,
            applied: self.applied.0,
            snapshot: self.snapshot.0,
            membership: (*self.membership != Membership::default()).then(|| self.membership.to_proto()),
            followers: List::of(&self.followers),
            peer_errors: List::of(&self.peer_errors),
        }
    }

    fn from_proto(status: Self::Proto) -> Result<Self, WireError> {
        check::version("status", status.version, WIRE_VERSION)?;
        let role = match status.role() {
            proto::Role::Unspecified => return Err(WireError::Missing("role of a node")),
            proto::Role::Leader => Role::Leader,
            proto::Role::Follower => Role::Follower,
            proto::Role::Candidate => Role::Candidate,
            proto::Role::Learner => Role::Learner,
            proto::Role::Joining => Role::Joining,
        };
        Ok(Status {
            id: NodeId(status.id),
            name: name(status.name)?,
            machine: name(status.machine)?,
            cluster: status.cluster.map(ClusterId),
            epoch: crate::Epoch(status.epoch),
            role,
            term: Term(status.term),
            leader: status.leader.map(name).transpose()?,
            last: index(status.last)?,
            commit: index(status.commit)?,
            applied: index(status.applied)?,
            snapshot: index(status.snapshot)?,
            membership: status.membership.map(Membership::from_proto).transpose()?.unwrap_or_default().into(),
            followers: List::items(status.followers)?,
            peer_errors: List::items(status.peer_errors)?,
        })
    }
}

impl Convert for FollowerStatus {
    type Proto = proto::FollowerStatus;

    fn to_proto(&self) -> Self::Proto {
        proto::FollowerStatus { id: self.id.0, matched: self.matched.0, silent_for_nanos: self.silent_for.map(nanos) }
    }

    fn from_proto(follower: Self::Proto) -> Result<Self, WireError> {
        let silent_for = follower.silent_for_nanos.map(Duration::from_nanos);
        Ok(FollowerStatus { id: NodeId(follower.id), matched: index(follower.matched)?, silent_for })
    }
}

impl Convert for PeerError {
    type Proto = proto::PeerError;

    fn to_proto(&self) -> Self::Proto {
        proto::PeerError { address: self.address[..].into(), cause: self.cause[..].into(), age_nanos: nanos(self.age) }
    }

    fn from_proto(proto::PeerError { address, cause, age_nanos }: Self::Proto) -> Result<Self, WireError> {
        check::length("length of a cause", cause.len(), MAX_CAUSE_BYTES)?;
        Ok(PeerError { address: check::address(address)?, cause: cause.into(), age: Duration::from_nanos(age_nanos) })
    }
}
