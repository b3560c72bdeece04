//! Every decision that a Regnal node makes, with no I/O. A real node and the simulator both run
//! exactly this code.
//!
//! A write's way: a [`Session`] seals a batch of commands and retries it. A [`Replica`] forwards it to
//! the leader, whose core appends and commits it. An [`Applier`] applies it once, and keeps the reply
//! for a retry.

mod admission;
mod applier;
mod batch;
mod config;
mod fault;
mod files;
mod heritage;
mod history;
mod identity;
pub mod machine;
mod packet;
mod record;
mod replica;
mod request;
pub mod rescue;
mod session;
mod status;
pub mod store;
pub mod wire;

pub use admission::{check_key, check_size};
pub use applier::{Applier, Done, Job};
pub use batch::{Batch, BatchBuilder, MAX_BATCH_BYTES, MAX_COMMAND_BYTES, MAX_KEY_BYTES, TornBatch};
pub use config::{Config, ConfigError, MAX_NAME_BYTES, Peers, Tuning, parse_name};
pub use fault::{Fault, panic_text};
pub use files::{FileDone, FileJob, Files, Save};
pub use heritage::{Era, Heritage, Seed};
pub use history::{AppliedBatch, Page};
pub use identity::{Allegiance, Ballot, Charter, ClusterId, Epoch, Identity, MachineId, Proposal};
pub use packet::{Content, Lane, MAX_PACKET_BYTES, Packet, Report, Ticket};
pub use record::{KeyedReply, Record, SessionLimits, SessionState, SnapshotHeader};
pub use replica::{Caller, Effect, Entropy, Input, Replica, Usage};
pub use request::{Cause, Change, Freshness, KeyVerdict, Request, Response, SealedBatch, Sequence, SessionId};
pub use session::{Attempt, CallId, Operation, Session};
pub use status::{FollowerStatus, MAX_CAUSE_BYTES, PeerError, Role, Status};
