use super::{tape::Tape, within_memory};
use crate::values::Values;
use bytes::Bytes;
use regnal_core::{Entry, HardState, LogPosition, Snapshot};
use regnal_replica::rescue::BackupLabel;
use regnal_replica::{machine::Position, wire::Wire, *};
use std::{fmt::Debug, sync::Arc};

/// Gives the input to every decoder and parser, and then a valid message that the input has edited.
pub(crate) fn decoders(input: &[u8]) {
    let mut tape = Tape(input);
    let valid = sample(tape.seed());
    for bytes in [input.to_vec(), tape.edit(&valid)] {
        within_memory(64 << 10, &bytes, || decode_as_each(bytes.clone().into()));
    }
}

/// A valid message of some kind.
pub(crate) fn sample(seed: u64) -> Bytes {
    let mut values = Values::seeded(seed);
    match seed % 16 {
        0 => values.request().encode(),
        1 => values.response().encode(),
        2 => values.status().encode(),
        3 => values.record().encode(),
        4 => values.header().encode(),
        5 => values.entry().encode(),
        6 => values.hard_state().encode(),
        7 => values.identity().encode(),
        8 => values.snapshot().encode(),
        _ => values.packet().encode(),
    }
}

fn decode_as_each(bytes: Bytes) {
    macro_rules! decode_as {
        ($($value:ty),*) => { $(round_trip::<$value>(&bytes);)* };
    }
    decode_as!(Packet, Request, Response, Status, Record, SnapshotHeader, Entry, HardState, Identity, Snapshot);
    decode_as!(LogPosition, SessionState, Arc<KeyedReply>, BackupLabel);
    if let Ok(batch) = Batch::checked(bytes.clone()) {
        assert_eq!(batch.iter().count(), batch.len());
    }
    let text = String::from_utf8_lossy(&bytes);
    drop((text.parse::<Peers>(), text.parse::<ClusterId>(), text.parse::<Position>(), parse_name(&text)));
}

fn round_trip<T: Wire + PartialEq + Debug>(bytes: &Bytes) {
    if let Ok(accepted) = T::decode(bytes.clone()) {
        assert_eq!(T::decode(accepted.encode()), Ok(accepted));
    }
}
