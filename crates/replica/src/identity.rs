use crate::{ConfigError, Heritage, Seed};
use regnal_core::{Checkpoint, LogPosition, LoggedTime, Member, Membership, NodeId};
use std::{fmt, sync::Arc};

/// Names a cluster. It is drawn at random by the founder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterId(pub u64);

/// Counts a cluster's lives. It leads every position, so that fencing tokens keep rising when the
/// data moves to a new cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);

/// Numbers the attempts to found a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ballot(pub u64);

/// An attempt to found a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    /// Higher than any that its founders had promised.
    pub ballot: Ballot,
    /// The first voters, in order of name. The first is the founder.
    pub founders: Vec<Member>,
}

/// How a cluster began. It never changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charter {
    /// The cluster's id.
    pub id: ClusterId,
    /// Its epoch.
    pub epoch: Epoch,
    /// Where logged time starts.
    pub founded_at: LoggedTime,
    /// The proposal that all its founders promised.
    pub proposal: Proposal,
    /// What it took over from an earlier cluster.
    pub heritage: Heritage,
}

/// Tells one state machine's saved state from another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineId {
    /// Its name.
    pub name: Arc<str>,
    /// Whether its state is in the store's table. Neither kind can read what the other saves.
    pub is_on_disk: bool,
}

/// Whose store this is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The store's id.
    pub id: NodeId,
    /// The node's name.
    pub name: Arc<str>,
    /// The state machine whose bytes it holds.
    pub machine: MachineId,
    /// Where it stands with its cluster.
    pub allegiance: Allegiance,
    /// The backup that it was filled from.
    pub seed: Option<Seed>,
}

/// Where a store stands with its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allegiance {
    /// It has none yet. It may have promised to found one.
    Empty(Option<Proposal>),
    /// It belongs to this one.
    Member(Charter),
    /// The cluster removed or replaced it.
    Retired(Charter),
    /// It was found to lack entries that it had acknowledged.
    WentBack(Charter),
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl MachineId {
    /// Refuses `saved` state unless it is this machine's.
    pub(crate) fn check(&self, saved: &MachineId) -> Result<(), ConfigError> {
        let kind = |machine: &MachineId| if machine.is_on_disk { "DiskMachine" } else { "StateMachine" };
        let (theirs, ours) = (&saved.name, &self.name);
        if theirs != ours {
            Err(ConfigError(format!("the data belongs to the state machine {theirs:?}, not to {ours:?}")))
        } else if saved.is_on_disk != self.is_on_disk {
            let (theirs, kind) = (kind(saved), kind(self));
            Err(ConfigError(format!("the data was saved by {ours:?} as a {theirs}, and this node runs it as a {kind}")))
        } else {
            Ok(())
        }
    }
}

impl Allegiance {
    /// How its cluster began, if it has one.
    pub fn charter(&self) -> Option<&Charter> {
        match self {
            Allegiance::Empty(_) => None,
            Allegiance::Member(charter) | Allegiance::Retired(charter) | Allegiance::WentBack(charter) => Some(charter),
        }
    }
}

impl Charter {
    /// The state of the log before its first entry.
    pub fn checkpoint(&self) -> Checkpoint {
        let membership = Arc::new(Membership::of_voters(self.proposal.founders.iter().cloned()));
        Checkpoint { last: LogPosition::default(), time: self.founded_at, membership }
    }
}

impl Epoch {
    /// The epoch of a cluster that begins at `time`: its Unix time in seconds.
    pub fn at(time: LoggedTime) -> Epoch {
        Epoch(time.since(LoggedTime(0)).as_secs())
    }
}
