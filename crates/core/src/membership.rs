use crate::NodeId;
use std::sync::Arc;

/// The most seats and invitations that a cluster can have together.
pub const MAX_MEMBERS: usize = 64;
/// How many of the latest retired ids are remembered, so that they can be told to stop.
pub const MAX_RETIRED: usize = 256;

/// A node as its operator knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    /// The operator's name for it.
    pub name: Arc<str>,
    /// Where the transport reaches it.
    pub address: Arc<str>,
}

/// A node with a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its store's id.
    pub id: NodeId,
    /// The operator's name for it.
    pub name: Arc<str>,
    /// Where the transport reaches it.
    pub address: Arc<str>,
}

/// A member's part in quorums. The last three occur only during a joint change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Counts in every quorum.
    Voter,
    /// Receives the log and counts in none.
    Learner,
    /// Counts among the incoming voters only.
    Promoting,
    /// Counts among the outgoing voters only, and will be a learner.
    Demoting,
    /// Counts among the outgoing voters only, and will be retired.
    Leaving,
}

/// A member's place in the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    /// Who holds it.
    pub member: Member,
    /// Its part in quorums.
    pub standing: Standing,
    /// The member of the same name, silent since it lost its disk, that this one takes over from
    /// once it has caught up.
    pub replaces: Option<NodeId>,
}

/// Who belongs to the cluster: one whole value, which takes effect when it is appended to the log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The members.
    pub seats: Vec<Seat>,
    /// Names that were added, and that no node has claimed yet.
    pub invited: Vec<Peer>,
    /// Ids that were removed or replaced, oldest first.
    pub retired: Vec<NodeId>,
    /// For the core's owner, which can tell by it whether a change has come between.
    pub revision: Revision,
}

/// Counts the changes of membership that callers have made. Those that a leader makes by itself keep it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Revision(pub u64);

/// Why a [`Membership`] cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidMembership {
    /// The incoming or the outgoing half is empty.
    #[error("it has no voter")]
    NoVoter,
    /// One id is seated twice, or is both seated and retired.
    #[error("it lists node {0} twice")]
    Repeated(NodeId),
    /// It is over [`MAX_MEMBERS`] or [`MAX_RETIRED`].
    #[error("it has more than {MAX_MEMBERS} members or {MAX_RETIRED} retired ids")]
    TooLarge,
}

impl Standing {
    /// Whether it votes once the current change is over.
    pub fn is_incoming(self) -> bool {
        matches!(self, Standing::Voter | Standing::Promoting)
    }

    /// Whether it voted before the current change.
    pub fn is_outgoing(self) -> bool {
        matches!(self, Standing::Voter | Standing::Demoting | Standing::Leaving)
    }
}

impl Membership {
    /// A cluster in which everyone votes.
    pub fn of_voters(members: impl IntoIterator<Item = Member>) -> Membership {
        let seat = |member| Seat { member, standing: Standing::Voter, replaces: None };
        Membership { seats: members.into_iter().map(seat).collect(), ..Membership::default() }
    }

    /// Checks what the protocol relies on. Call it on every membership that comes from outside.
    pub fn validate(&self) -> Result<(), InvalidMembership> {
        if self.seats.len() + self.invited.len() > MAX_MEMBERS || self.retired.len() > MAX_RETIRED {
            return Err(InvalidMembership::TooLarge);
        }
        if self.incoming().next().is_none() || self.outgoing().next().is_none() {
            return Err(InvalidMembership::NoVoter);
        }
        let is_repeated =
            |&id: &NodeId| self.retired.contains(&id) || self.ids().filter(|&other| other == id).count() > 1;
        self.ids().find(is_repeated).map_or(Ok(()), |id| Err(InvalidMembership::Repeated(id)))
    }

    /// The seat of `id`.
    pub fn seat(&self, id: NodeId) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.member.id == id)
    }

    /// The name and address of each seat, and then of each invitation.
    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        let peer = |Seat { member, .. }: &Seat| Peer { name: member.name.clone(), address: member.address.clone() };
        self.seats.iter().map(peer).chain(self.invited.iter().cloned())
    }

    /// Every member's id.
    pub fn ids(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.ids_where(|_| true)
    }

    /// The voters once the current change is over.
    pub fn incoming(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.ids_where(Standing::is_incoming)
    }

    /// The voters before the current change. Outside a change, the same as [`incoming`](Self::incoming).
    pub fn outgoing(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.ids_where(Standing::is_outgoing)
    }

    /// Whether `id` counts in either half.
    pub fn is_voter(&self, id: NodeId) -> bool {
        self.seat(id).is_some_and(|seat| seat.standing != Standing::Learner)
    }

    /// Whether the two halves differ, so that a quorum needs a majority of each.
    pub fn is_joint(&self) -> bool {
        self.seats.iter().any(|seat| seat.standing.is_incoming() != seat.standing.is_outgoing())
    }

    /// The membership that ends a joint change.
    pub(crate) fn settled(&self) -> Membership {
        let mut settled = self.clone();
        for seat in &mut settled.seats {
            seat.standing = if seat.standing.is_incoming() { Standing::Voter } else { Standing::Learner };
        }
        self.ids_where(|standing| standing == Standing::Leaving).for_each(|id| settled.retire(id));
        settled
    }

    /// Takes away the seat of `id` for good.
    pub fn retire(&mut self, id: NodeId) {
        self.seats.retain(|seat| seat.member.id != id);
        for seat in &mut self.seats {
            seat.replaces.take_if(|predecessor| *predecessor == id);
        }
        if self.retired.len() == MAX_RETIRED {
            self.retired.remove(0);
        }
        self.retired.push(id);
    }

    fn ids_where(&self, wanted: fn(Standing) -> bool) -> impl Iterator<Item = NodeId> + Clone {
        self.seats.iter().filter(move |seat| wanted(seat.standing)).map(|seat| seat.member.id)
    }
}

impl std::fmt::Display for Standing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Standing::Voter => "voter",
            Standing::Learner => "learner",
            Standing::Promoting => "promoting",
            Standing::Demoting => "demoting",
            Standing::Leaving => "leaving",
        })
    }
}
