//! The wire and disk formats: Protocol Buffers, as `proto/regnal/v1` defines them.
//!
//! Decoding is the edge. Whatever it lets through, the rest of the library may rely on, and it
//! never panics or allocates out of proportion to its input.

mod admin;
mod check;
mod client;
mod heritage;
mod list;
mod log;
mod membership;
mod packet;
/// The generated messages. [`Convert`] turns them into checked values.
#[allow(missing_docs, clippy::large_enum_variant)]
#[rustfmt::skip]
pub mod proto;
mod record;

pub use list::List;

use crate::{Identity, KeyedReply, Packet, Record, Request, Response, SessionState, SnapshotHeader, Status, TornBatch};
use bytes::Bytes;
use prost::Message;
use regnal_core::{BrokenRun, Entry, HardState, InvalidMembership, LogPosition, Snapshot};

/// The version of what nodes and clients send. Every [`Packet`] and [`Status`] carries it.
pub const WIRE_VERSION: u32 = 1;
/// The version of what nodes store. Every [`Record`] and [`SnapshotHeader`] carries it, and an
/// [`Identity`] does for the rest of its store.
pub const DISK_VERSION: u32 = 1;

/// A value that is sent or stored on its own.
pub trait Wire: Sized {
    /// Appends the encoded value to `buffer`.
    fn encode_into(&self, buffer: &mut Vec<u8>);

    /// The encoded value.
    fn encode(&self) -> Bytes {
        let mut buffer = Vec::new();
        self.encode_into(&mut buffer);
        buffer.into()
    }

    /// Decodes and checks a value. Its payloads share `bytes`.
    fn decode(bytes: Bytes) -> Result<Self, WireError>;
}

/// A value that has a generated message, for transports that do their own encoding.
pub trait Convert: Sized {
    /// The message.
    type Proto: Message + Default + Clone + PartialEq + std::fmt::Debug;

    /// A message to encode. It shares the value's payloads.
    fn to_proto(&self) -> Self::Proto;

    /// Checks a message.
    fn from_proto(proto: Self::Proto) -> Result<Self, WireError>;
}

/// Why bytes were refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// They are not the message that was expected.
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
    /// They are in a format that this build does not know.
    #[error("the {what} has format version {found}, and this build knows only version {known}")]
    UnknownVersion {
        /// What carried the version.
        what: &'static str,
        /// Its version.
        found: u32,
        /// This build's.
        known: u32,
    },
    /// A required field is unset, or holds a kind that this build does not know.
    #[error("the {0} is missing or unknown")]
    Missing(&'static str),
    /// A number, a length or a count is too high.
    #[error("the {what} is over the limit of {limit}")]
    OverLimit {
        /// Which.
        what: &'static str,
        /// The most that it may be.
        limit: u64,
    },
    /// Fields contradict each other.
    #[error("{0}")]
    Inconsistent(&'static str),
    /// Entries do not follow one another.
    #[error(transparent)]
    BrokenRun(#[from] BrokenRun),
    /// A batch's framing is broken.
    #[error(transparent)]
    TornBatch(#[from] TornBatch),
    /// A membership cannot be used.
    #[error("a membership is invalid: {0}")]
    Membership(#[from] InvalidMembership),
}

macro_rules! impl_wire {
    ($($value:ty),*) => {$(
        impl Wire for $value {
            fn encode_into(&self, buffer: &mut Vec<u8>) {
                let proto = self.to_proto();
                buffer.reserve(proto.encoded_len());
                proto.encode_raw(buffer);
            }

            fn decode(bytes: Bytes) -> Result<Self, WireError> {
                Self::from_proto(Message::decode(bytes)?)
            }
        }
    )*};
}

impl_wire!(Packet, Request, Response, Status);
impl_wire!(Record, SnapshotHeader, Entry, HardState, Identity, Snapshot, LogPosition);
impl_wire!(crate::rescue::BackupLabel);
impl_wire!(SessionState, std::sync::Arc<KeyedReply>);
