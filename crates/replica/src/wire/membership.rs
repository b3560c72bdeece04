//! Members, memberships and how a cluster was founded.

use super::check::{self, address, name, number, present, required};
use super::{Convert, DISK_VERSION, List, WireError, proto};
use crate::{Allegiance, Ballot, Charter, ClusterId, Epoch, Heritage, Identity, MachineId, Proposal, Seed};
use regnal_core::{LoggedTime, Member, Membership, NodeId, Peer, Revision, Seat, Standing};

impl Convert for Peer {
    type Proto = proto::Peer;

    fn to_proto(&self) -> Self::Proto {
        proto::Peer { name: self.name[..].into(), address: self.address[..].into() }
    }

    fn from_proto(peer: Self::Proto) -> Result<Self, WireError> {
        if peer.name.is_empty() {
            return Err(WireError::Missing("name of a peer"));
        }
        Ok(Peer { name: name(peer.name)?, address: address(peer.address)? })
    }
}

impl Convert for Member {
    type Proto = proto::Member;

    fn to_proto(&self) -> Self::Proto {
        proto::Member { id: Some(self.id.0), name: self.name[..].into(), address: self.address[..].into() }
    }

    fn from_proto(member: Self::Proto) -> Result<Self, WireError> {
        let id = NodeId(present("id of a member", member.id)?);
        Ok(Member { id, name: name(member.name)?, address: address(member.address)? })
    }
}

impl Convert for Seat {
    type Proto = proto::Seat;

    fn to_proto(&self) -> Self::Proto {
        let standing = match self.standing {
            Standing::Voter => proto::Standing::Voter,
            Standing::Learner => proto::Standing::Learner,
            Standing::Promoting => proto::Standing::Promoting,
            Standing::Demoting => proto::Standing::Demoting,
            Standing::Leaving => proto::Standing::Leaving,
        };
        let replaces = self.replaces.map(|id| id.0);
        proto::Seat { member: Some(self.member.to_proto()), standing: standing.into(), replaces }
    }

    fn from_proto(seat: Self::Proto) -> Result<Self, WireError> {
        let standing = match seat.standing() {
            proto::Standing::Unspecified => return Err(WireError::Missing("standing of a member")),
            proto::Standing::Voter => Standing::Voter,
            proto::Standing::Learner => Standing::Learner,
            proto::Standing::Promoting => Standing::Promoting,
            proto::Standing::Demoting => Standing::Demoting,
            proto::Standing::Leaving => Standing::Leaving,
        };
        Ok(Seat { member: required("member of a seat", seat.member)?, standing, replaces: seat.replaces.map(NodeId) })
    }
}

impl Convert for Membership {
    type Proto = proto::Membership;

    fn to_proto(&self) -> Self::Proto {
        let retired = self.retired.iter().map(|id| id.0).collect();
        let (seats, invited) = (List::of(&self.seats), List::of(&self.invited));
        proto::Membership { seats, invited, retired, revision: self.revision.0 }
    }

    fn from_proto(membership: Self::Proto) -> Result<Self, WireError> {
        let membership = Membership {
            seats: List::items(membership.seats)?,
            invited: List::items(membership.invited)?,
            retired: membership.retired.into_iter().map(NodeId).collect(),
            revision: Revision(membership.revision),
        };
        membership.validate()?;
        Ok(membership)
    }
}

impl Convert for Proposal {
    type Proto = proto::Proposal;

    fn to_proto(&self) -> Self::Proto {
        proto::Proposal { ballot: self.ballot.0, founders: List::of(&self.founders) }
    }

    fn from_proto(proposal: Self::Proto) -> Result<Self, WireError> {
        let founders = List::items(proposal.founders)?;
        Membership::of_voters(founders.iter().cloned()).validate()?;
        if (1..founders.len()).any(|at| founders[..at].iter().any(|earlier| earlier.name == founders[at].name)) {
            return Err(WireError::Inconsistent("two founders have the same name"));
        }
        Ok(Proposal { ballot: Ballot(number("ballot", proposal.ballot)?), founders })
    }
}

impl Convert for Option<Proposal> {
    type Proto = proto::Promise;

    fn to_proto(&self) -> Self::Proto {
        proto::Promise { proposal: self.as_ref().map(Proposal::to_proto) }
    }

    fn from_proto(promise: Self::Proto) -> Result<Self, WireError> {
        promise.proposal.map(Proposal::from_proto).transpose()
    }
}

impl Convert for Charter {
    type Proto = proto::Charter;

    fn to_proto(&self) -> Self::Proto {
        let (proposal, heritage) = (Some(self.proposal.to_proto()), Some(self.heritage.to_proto()));
        proto::Charter { id: self.id.0, epoch: self.epoch.0, founded_at: self.founded_at.0, proposal, heritage }
    }

    fn from_proto(charter: Self::Proto) -> Result<Self, WireError> {
        Ok(Charter {
            id: ClusterId(charter.id),
            epoch: Epoch(number("epoch", charter.epoch)?),
            founded_at: LoggedTime(charter.founded_at),
            proposal: required("proposal of a charter", charter.proposal)?,
            heritage: Heritage::from_proto(charter.heritage.unwrap_or_default())?,
        })
    }
}

impl Convert for Identity {
    type Proto = proto::Identity;

    fn to_proto(&self) -> Self::Proto {
        use proto::identity::Allegiance as Kind;
        let allegiance = match &self.allegiance {
            Allegiance::Empty(promise) => Kind::Empty(promise.to_proto()),
            Allegiance::Member(charter) => Kind::Member(charter.to_proto()),
            Allegiance::Retired(charter) => Kind::Retired(charter.to_proto()),
            Allegiance::WentBack(charter) => Kind::WentBack(charter.to_proto()),
        };
        proto::Identity {
            version: DISK_VERSION,
            id: self.id.0,
            name: self.name[..].into(),
            machine: self.machine.name[..].into(),
            is_on_disk: self.machine.is_on_disk,
            allegiance: Some(allegiance),
            seed: self.seed.map(|seed| seed.to_proto()),
        }
    }

    fn from_proto(identity: Self::Proto) -> Result<Self, WireError> {
        use proto::identity::Allegiance as Kind;
        check::version("store", identity.version, DISK_VERSION)?;
        let allegiance = match present("allegiance of a store", identity.allegiance)? {
            Kind::Empty(promise) => Allegiance::Empty(Convert::from_proto(promise)?),
            Kind::Member(charter) => Allegiance::Member(Charter::from_proto(charter)?),
            Kind::Retired(charter) => Allegiance::Retired(Charter::from_proto(charter)?),
            Kind::WentBack(charter) => Allegiance::WentBack(Charter::from_proto(charter)?),
        };
        Ok(Identity {
            id: NodeId(identity.id),
            name: name(identity.name)?,
            machine: MachineId { name: name(identity.machine)?, is_on_disk: identity.is_on_disk },
            allegiance,
            seed: identity.seed.map(Seed::from_proto).transpose()?,
        })
    }
}
