//! The Raft protocol, as a state machine with no I/O.

mod entry;
mod ids;
mod membership;
mod message;
mod quorum;
mod storage;
mod time;

pub use entry::{BrokenRun, Entry, Payload, Run};
pub use ids::{Index, LogPosition, NodeId, ReadId, Round, WriteNumber};
pub use membership::{InvalidMembership, MAX_MEMBERS, MAX_RETIRED, Member, Membership, Peer, Seat, Standing};
pub use message::{Body, Message};
pub use quorum::Poll;
pub use regnal_clock::Term;
pub use storage::{Checkpoint, FileNumber, HardState, Load, LogStart, LogWrite, Snapshot, SnapshotFile};
pub use time::{LoggedTime, Moment};
