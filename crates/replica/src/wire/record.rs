//! Records and the session table.

use super::check::{self, length, name, nanos, number, present, request_batch, required};
use super::{Convert, DISK_VERSION, List, WireError, proto};
use crate::{
    Batch, Epoch, KeyedReply, MAX_KEY_BYTES, MachineId, Record, SealedBatch, Sequence, SessionId, SessionLimits,
    SessionState, SnapshotHeader,
};
use regnal_core::LoggedTime;
use std::{sync::Arc, time::Duration};

fn sequence(sequence: u64) -> Result<Sequence, WireError> {
    number("sequence number", sequence).map(Sequence)
}

fn check_key(key: &[u8]) -> Result<(), WireError> {
    length("length of a request key", key.len(), MAX_KEY_BYTES)
}

impl Convert for Record {
    type Proto = proto::Record;

    fn to_proto(&self) -> Self::Proto {
        use proto::record::Kind;
        let kind = match self {
            Record::Limits(limits) => Kind::Limits(limits.to_proto()),
            Record::Open => Kind::Open(proto::Empty {}),
            Record::Close(session) => Kind::Close(session.to_proto()),
            Record::Write(batch) => Kind::Write(batch.to_proto()),
            Record::Tick => Kind::Tick(proto::Empty {}),
        };
        proto::Record { version: DISK_VERSION, kind: Some(kind) }
    }

    fn from_proto(record: Self::Proto) -> Result<Self, WireError> {
        use proto::record::Kind;
        check::version("log record", record.version, DISK_VERSION)?;
        Ok(match present("kind of a log record", record.kind)? {
            Kind::Limits(limits) => Record::Limits(SessionLimits::from_proto(limits)?),
            Kind::Open(_) => Record::Open,
            Kind::Close(id) => Record::Close(SessionId::from_proto(id)?),
            Kind::Write(batch) => Record::Write(SealedBatch::from_proto(batch)?),
            Kind::Tick(_) => Record::Tick,
        })
    }
}

impl Convert for SessionId {
    type Proto = proto::SessionId;

    fn to_proto(&self) -> Self::Proto {
        proto::SessionId { epoch: self.epoch.0, index: self.index.0 }
    }

    fn from_proto(id: Self::Proto) -> Result<Self, WireError> {
        Ok(SessionId { epoch: Epoch(id.epoch), index: check::index(id.index)? })
    }
}

impl Convert for SealedBatch {
    type Proto = proto::SealedBatch;

    fn to_proto(&self) -> Self::Proto {
        proto::SealedBatch {
            session: Some(self.session.to_proto()),
            sequence: self.sequence.0,
            floor: self.floor.0,
            commands: self.commands.bytes().clone(),
            keys: self.keys.bytes().clone(),
        }
    }

    fn from_proto(batch: Self::Proto) -> Result<Self, WireError> {
        let (commands, keys) = (request_batch(batch.commands)?, request_batch(batch.keys)?);
        if !keys.is_empty() && keys.len() != commands.len() {
            return Err(WireError::Inconsistent("a batch has request keys, but not one for each command"));
        }
        keys.iter().try_for_each(check_key)?;
        Ok(SealedBatch {
            session: required("session of a batch", batch.session)?,
            sequence: sequence(batch.sequence)?,
            floor: sequence(batch.floor)?,
            commands,
            keys,
        })
    }
}

impl Convert for SessionLimits {
    type Proto = proto::SessionLimits;

    fn to_proto(&self) -> Self::Proto {
        proto::SessionLimits {
            session_lifetime_nanos: nanos(self.session_lifetime),
            max_sessions: self.max_sessions as u64,
            max_reply_bytes: self.max_reply_bytes as u64,
            key_lifetime_nanos: nanos(self.key_lifetime),
            max_key_bytes: self.max_key_bytes as u64,
        }
    }

    fn from_proto(limits: Self::Proto) -> Result<Self, WireError> {
        let size = |limit: u64| usize::try_from(limit).unwrap_or(usize::MAX);
        Ok(SessionLimits {
            session_lifetime: Duration::from_nanos(limits.session_lifetime_nanos),
            max_sessions: size(limits.max_sessions),
            max_reply_bytes: size(limits.max_reply_bytes),
            key_lifetime: Duration::from_nanos(limits.key_lifetime_nanos),
            max_key_bytes: size(limits.max_key_bytes),
        })
    }
}

impl Convert for SnapshotHeader {
    type Proto = proto::SnapshotHeader;

    fn to_proto(&self) -> Self::Proto {
        proto::SnapshotHeader {
            version: DISK_VERSION,
            machine: self.machine.name[..].into(),
            is_on_disk: self.machine.is_on_disk,
            checkpoint: Some(self.checkpoint.to_proto()),
            limits: Some(self.limits.to_proto()),
            sessions: List::of(&self.sessions),
            keys: List::of(&self.keys),
        }
    }

    fn from_proto(header: Self::Proto) -> Result<Self, WireError> {
        check::version("snapshot", header.version, DISK_VERSION)?;
        Ok(SnapshotHeader {
            machine: MachineId { name: name(header.machine)?, is_on_disk: header.is_on_disk },
            checkpoint: required("checkpoint of a snapshot", header.checkpoint)?,
            limits: required("session limits of a snapshot", header.limits)?,
            sessions: List::items(header.sessions)?,
            keys: List::items(header.keys)?,
        })
    }
}

impl Convert for SessionState {
    type Proto = proto::SessionState;

    fn to_proto(&self) -> Self::Proto {
        let (id, used_at) = (Some(self.id.to_proto()), Some(self.used_at.0));
        proto::SessionState { id, used_at, floor: self.floor.0, replies: List::of(&self.replies) }
    }

    fn from_proto(state: Self::Proto) -> Result<Self, WireError> {
        Ok(SessionState {
            id: required("id of a session", state.id)?,
            used_at: LoggedTime(present("time of a session", state.used_at)?),
            floor: sequence(state.floor)?,
            replies: List::items(state.replies)?,
        })
    }
}

impl Convert for (Sequence, Batch) {
    type Proto = proto::KeptReply;

    fn to_proto(&self) -> Self::Proto {
        proto::KeptReply { sequence: Some(self.0.0), replies: self.1.bytes().clone() }
    }

    fn from_proto(kept: Self::Proto) -> Result<Self, WireError> {
        Ok((sequence(present("sequence number of a reply", kept.sequence)?)?, Batch::checked(kept.replies)?))
    }
}

impl Convert for Arc<KeyedReply> {
    type Proto = proto::KeyedReply;

    fn to_proto(&self) -> Self::Proto {
        proto::KeyedReply {
            key: self.key.clone(),
            command_checksum: self.command_checksum,
            applied_at: Some(self.applied_at.0),
            reply: self.reply.clone(),
        }
    }

    fn from_proto(keyed: Self::Proto) -> Result<Self, WireError> {
        let proto::KeyedReply { key, command_checksum, applied_at, reply } = keyed;
        check_key(&key)?;
        let applied_at = LoggedTime(present("time of a request key", applied_at)?);
        Ok(Arc::new(KeyedReply { key, command_checksum, applied_at, reply }))
    }
}
