//! What a replica puts into log entries and snapshots.

use crate::{Batch, MachineId, SealedBatch, Sequence, SessionId};
use bytes::Bytes;
use regnal_core::{Checkpoint, LoggedTime};
use std::{sync::Arc, time::Duration};

/// The payload of a log entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// A new leader's limits, which hold on every replica from here on.
    Limits(SessionLimits),
    /// Opens a session.
    Open,
    /// Forgets a session.
    Close(SessionId),
    /// Commands.
    Write(SealedBatch),
    /// Only moves logged time on, because something is due to expire.
    Tick,
}

/// Bounds what the cluster remembers in order to apply each write once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionLimits {
    /// How long an unused session is kept.
    pub session_lifetime: Duration,
    /// The most sessions. Beyond it, the longest unused goes.
    pub max_sessions: usize,
    /// The most bytes of replies kept for retries. Beyond it, the longest unused session goes.
    pub max_reply_bytes: usize,
    /// How long a request key is remembered.
    pub key_lifetime: Duration,
    /// The most bytes of keys and their replies. Beyond it, writes with new keys are refused.
    pub max_key_bytes: usize,
}

impl Default for SessionLimits {
    fn default() -> Self {
        SessionLimits {
            session_lifetime: Duration::from_secs(600),
            max_sessions: 16_384,
            max_reply_bytes: 64 << 20,
            key_lifetime: Duration::from_secs(600),
            max_key_bytes: 128 << 20,
        }
    }
}

/// The library's part of a snapshot file. The machine's own bytes follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotHeader {
    /// The state machine that saved it.
    pub machine: MachineId,
    /// What the snapshot covers.
    pub checkpoint: Checkpoint,
    /// The limits in force.
    pub limits: SessionLimits,
    /// The open sessions.
    pub sessions: Vec<SessionState>,
    /// The remembered request keys, oldest first.
    pub keys: Vec<Arc<KeyedReply>>,
}

/// What the cluster remembers of a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionState {
    /// Its name.
    pub id: SessionId,
    /// When it was last used.
    pub used_at: LoggedTime,
    /// Batches below this are never applied.
    pub floor: Sequence,
    /// The replies to the applied batches from the floor on.
    pub replies: Vec<(Sequence, Batch)>,
}

/// What the cluster remembers of a command that had a request key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyedReply {
    /// The key.
    pub key: Bytes,
    /// The command's CRC32C, to notice a key that is used for another.
    pub command_checksum: u32,
    /// When it was applied.
    pub applied_at: LoggedTime,
    /// The machine's reply.
    pub reply: Bytes,
}
