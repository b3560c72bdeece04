//! The Raft protocol, as a state machine with no I/O. Start at [`Core`].
//!
//! - **Terms** are a Lamport clock. One gate sees every incoming term before any handler does: a higher
//!   one is adopted and the node steps down, a lower one is refused.
//! - **Elections** begin with a pre-vote, which moves no term. A follower that hears a leader refuses
//!   others, and a leader that hears no majority steps down, so a bad link unseats nobody.
//! - **Durability** is an input. Writes are numbered, and whatever depends on one is held back until
//!   its number is reported as synced. A leader sends entries in parallel with its own write.
//! - **Replication** is pipelined within a window of bytes. A diverged follower is repaired a whole
//!   term at a time, and only entries that really conflict are cut off.
//! - **Reads** wait for one round of heartbeats that began after they arrived. There are no leases.
//! - **Membership** takes effect when appended, and voters change only through a joint membership.
//!
//! Payloads are opaque, and snapshots are only named here: moving their bytes is the owner's job.

mod config;
mod effect;
mod entry;
mod ids;
mod journal;
mod log;
mod membership;
mod message;
mod progress;
mod quorum;
mod raft;
mod recovery;
mod storage;
mod time;

pub use config::Config;
pub use effect::{Declined, Effect, Reason, RoleKind, Transition};
pub use entry::{BrokenRun, Entry, Payload, Run};
pub use ids::{Index, LogPosition, NodeId, ReadId, Round, WriteNumber};
pub use membership::{InvalidMembership, MAX_MEMBERS, MAX_RETIRED, Member, Membership, Peer, Revision, Seat, Standing};
pub use message::{Body, Message};
pub use progress::Progress;
pub use quorum::Poll;
pub use raft::Core;
pub use recovery::{BrokenLog, Recovered, Recovery};
pub use regnal_clock::Term;
pub use storage::{Checkpoint, FileNumber, HardState, Load, LogStart, LogWrite, Snapshot, SnapshotFile};
pub use time::{LoggedTime, Moment};
