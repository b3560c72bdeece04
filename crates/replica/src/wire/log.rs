//! Entries, hard state and snapshots.

use super::check::{index, number, present, required};
use super::{Convert, WireError, proto};
use regnal_core::{
    Checkpoint, Entry, FileNumber, HardState, LogPosition, LoggedTime, Membership, NodeId, Payload, Snapshot,
    SnapshotFile, Term,
};

impl Convert for LogPosition {
    type Proto = proto::LogPosition;

    fn to_proto(&self) -> Self::Proto {
        proto::LogPosition { term: self.term.0, index: self.index.0 }
    }

    fn from_proto(position: Self::Proto) -> Result<Self, WireError> {
        Ok(LogPosition { term: Term(position.term), index: index(position.index)? })
    }
}

impl Convert for HardState {
    type Proto = proto::HardState;

    fn to_proto(&self) -> Self::Proto {
        proto::HardState { term: self.term.0, vote: self.vote.map(|id| id.0), commit: self.commit.0 }
    }

    fn from_proto(state: Self::Proto) -> Result<Self, WireError> {
        Ok(HardState { term: Term(state.term), vote: state.vote.map(NodeId), commit: index(state.commit)? })
    }
}

impl Convert for Entry {
    type Proto = proto::Entry;

    fn to_proto(&self) -> Self::Proto {
        use proto::entry::Payload as Kind;
        let payload = match &self.payload {
            Payload::Blank => Kind::Blank(proto::Empty {}),
            Payload::Data(data) => Kind::Data(data.clone()),
            Payload::Membership(membership) => Kind::Membership(membership.to_proto().into()),
        };
        let LogPosition { term, index } = self.position;
        proto::Entry { term: term.0, index: index.0, time: self.time.0, payload: Some(payload) }
    }

    fn from_proto(entry: Self::Proto) -> Result<Self, WireError> {
        use proto::entry::Payload as Kind;
        let payload = match present("payload of an entry", entry.payload)? {
            Kind::Blank(_) => Payload::Blank,
            Kind::Data(data) => Payload::Data(data),
            Kind::Membership(membership) => Payload::Membership(Membership::from_proto(*membership)?.into()),
        };
        let position = LogPosition { term: Term(entry.term), index: index(entry.index)? };
        Ok(Entry { position, time: LoggedTime(entry.time), payload })
    }
}

impl Convert for Checkpoint {
    type Proto = proto::Checkpoint;

    fn to_proto(&self) -> Self::Proto {
        let membership = Some(self.membership.to_proto());
        proto::Checkpoint { last: Some(self.last.to_proto()), time: self.time.0, membership }
    }

    fn from_proto(checkpoint: Self::Proto) -> Result<Self, WireError> {
        Ok(Checkpoint {
            last: required("position of a checkpoint", checkpoint.last)?,
            time: LoggedTime(checkpoint.time),
            membership: required::<Membership>("membership of a checkpoint", checkpoint.membership)?.into(),
        })
    }
}

impl Convert for SnapshotFile {
    type Proto = proto::SnapshotFile;

    fn to_proto(&self) -> Self::Proto {
        proto::SnapshotFile { number: self.number.0, length: self.length, checksum: self.checksum }
    }

    fn from_proto(file: Self::Proto) -> Result<Self, WireError> {
        let length = number("length of a snapshot", file.length)?;
        Ok(SnapshotFile { number: FileNumber(file.number), length, checksum: file.checksum })
    }
}

impl Convert for Snapshot {
    type Proto = proto::Snapshot;

    fn to_proto(&self) -> Self::Proto {
        proto::Snapshot { checkpoint: Some(self.checkpoint.to_proto()), file: Some(self.file.to_proto()) }
    }

    fn from_proto(snapshot: Self::Proto) -> Result<Self, WireError> {
        Ok(Snapshot {
            checkpoint: required("checkpoint of a snapshot", snapshot.checkpoint)?,
            file: required("file of a snapshot", snapshot.file)?,
        })
    }
}
