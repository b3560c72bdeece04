//! Every decision that a Regnal node makes, with no I/O.

mod batch;
mod identity;
mod packet;
mod record;
mod request;
mod status;
pub mod store;
pub mod wire;

pub use batch::{Batch, BatchBuilder, MAX_BATCH_BYTES, MAX_COMMAND_BYTES, MAX_KEY_BYTES, TornBatch};
pub use identity::{Allegiance, Ballot, Charter, ClusterId, Epoch, Identity, Proposal};
pub use packet::{Content, Lane, MAX_PACKET_BYTES, Packet, Report, Ticket};
pub use record::{KeyedReply, Record, SessionLimits, SessionState, SnapshotHeader};
pub use request::{Cause, Change, Freshness, KeyVerdict, Request, Response, SealedBatch, Sequence, SessionId};
pub use status::{FollowerStatus, Role, Status};
