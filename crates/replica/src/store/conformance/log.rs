//! Scripted writes to the log and the records beside it.

use super::{Outcome, model::Trial};
use crate::{
    Allegiance, Ballot, Charter, ClusterId, Epoch, Identity, MAX_BATCH_BYTES, MachineId, Proposal, store::Write,
};
use regnal_clock::{Term, Time};
use regnal_core::{
    Checkpoint, Entry, FileNumber, HardState, Index, LogPosition, LogStart, LogWrite, LoggedTime, Member, Membership,
    NodeId, Payload, Snapshot, SnapshotFile,
};
use std::{ops::RangeInclusive, sync::Arc};

pub(super) fn partial_writes(trial: &mut Trial) -> Outcome {
    let vote = |term, vote| {
        let hard_state = Some(HardState { term: Term(term), vote, commit: Index(term - 1) });
        Write { log: LogWrite { hard_state, ..LogWrite::default() }, ..Write::default() }
    };
    for round in 1..=2 {
        trial.write(&[Write { identity: Some(identity(round)), ..Write::default() }])?;
        trial.write(&[Write { ceiling: Some(Time(round << 40)), ..Write::default() }])?;
        trial.write(&[vote(round, Some(NodeId(u64::MAX)))])?;
        trial.write(&[append(round, round..=round)])?;
        trial.write(&[Write { snapshot: Some(snapshot(at(round, round))), ..Write::default() }])?;
        trial.write(&[Write::default()])?;
        trial.write(&[])?;
        trial.reopen()?;
    }
    trial.write(&[vote(3, None)])
}

pub(super) fn limited_reads(trial: &mut Trial) -> Outcome {
    // Past 255, so that keys in the wrong byte order come out of order.
    trial.write(&[append(1, 1..=300)])?;
    let three: usize = trial.model.log[253..256].iter().map(Entry::weight).sum();
    for max_bytes in [0, 1, three - 1, three, three + 1, usize::MAX] {
        for last in [253, 254, 255, 260, 301] {
            trial.read(Index(254), Index(last), max_bytes)?;
        }
    }
    Ok(())
}

pub(super) fn overwrites(trial: &mut Trial) -> Outcome {
    trial.write(&[append(1, 1..=10)])?;
    trial.write(&[append(2, 8..=12)])?;
    trial.write(&[append(3, 4..=5)])?;
    trial.reopen()?;
    trial.write(&[append(3, 6..=6)])?;
    trial.write(&[append(4, 1..=1)])
}

pub(super) fn compactions(trial: &mut Trial) -> Outcome {
    trial.write(&[append(1, 1..=10)])?;
    trial.write(&[starting(LogStart::Compact(at(1, 4)), Write::default())])?;
    trial.reopen()?;
    trial.write(&[starting(LogStart::Compact(at(1, 6)), append(2, 7..=8))])?;
    trial.write(&[starting(LogStart::Compact(at(2, 8)), Write::default())])?;
    trial.reopen()?;
    trial.write(&[append(2, 9..=9)])
}

pub(super) fn resets(trial: &mut Trial) -> Outcome {
    trial.write(&[append(1, 1..=10)])?;
    trial.write(&[starting(LogStart::Reset(at(2, 5)), Write::default())])?;
    trial.reopen()?;
    trial.write(&[append(2, 6..=7)])?;
    let far = 1 << 40;
    trial.write(&[starting(LogStart::Reset(at(3, far)), append(3, far + 1..=far + 2))])
}

pub(super) fn ordered_writes(trial: &mut Trial) -> Outcome {
    trial.write(&[append(1, 1..=9), append(2, 5..=7), append(3, 3..=3)])?;
    trial.reopen()?;
    let compaction = starting(LogStart::Compact(at(3, 5)), Write::default());
    trial.write(&[append(3, 4..=9), compaction, starting(LogStart::Reset(at(4, 7)), append(4, 8..=8))])
}

pub(super) fn largest_entry(trial: &mut Trial) -> Outcome {
    let mut write = append(1, 1..=3);
    let pattern: Vec<u8> = (0..=250).collect();
    write.log.entries[1].payload = Payload::Data(pattern.repeat(MAX_BATCH_BYTES.div_ceil(pattern.len())).into());
    trial.write(&[write])
}

pub(super) fn at(term: u64, index: u64) -> LogPosition {
    LogPosition { term: Term(term), index: Index(index) }
}

/// Entries of every kind.
pub(super) fn append(term: u64, indexes: RangeInclusive<u64>) -> Write {
    let entry = |index: u64| {
        let payload = match (index + term) % 7 {
            0 => Payload::Blank,
            1 => Payload::Membership(membership()),
            kind => Payload::Data(format!("{index}@{term}").repeat(kind as usize - 2).into()),
        };
        Entry { position: at(term, index), time: LoggedTime(index + term), payload }
    };
    Write { log: LogWrite { entries: indexes.map(entry).collect(), ..LogWrite::default() }, ..Write::default() }
}

fn starting(start: LogStart, mut write: Write) -> Write {
    write.log.start = Some(start);
    write
}

pub(super) fn identity(variety: u64) -> Identity {
    let proposal = Proposal { ballot: Ballot(variety), founders: members().collect() };
    let (id, heritage) = (ClusterId(7), Default::default());
    let allegiance = match variety % 2 {
        0 => Allegiance::Member(Charter { id, epoch: Epoch(1), founded_at: LoggedTime(9), proposal, heritage }),
        _ => Allegiance::Empty(Some(proposal)),
    };
    let machine = MachineId { name: "conformance".into(), is_on_disk: variety % 2 == 1 };
    Identity { id: NodeId(1), name: "n1".into(), machine, allegiance, seed: None }
}

pub(super) fn snapshot(last: LogPosition) -> Snapshot {
    Snapshot {
        checkpoint: Checkpoint { last, time: LoggedTime(last.index.0), membership: membership() },
        file: SnapshotFile { number: FileNumber(last.index.0), length: 1 << 33, checksum: u32::MAX },
    }
}

fn membership() -> Arc<Membership> {
    Arc::new(Membership::of_voters(members()))
}

fn members() -> impl Iterator<Item = Member> {
    (1..=3).map(|n| Member { id: NodeId(n), name: format!("n{n}").into(), address: format!("127.0.0.1:700{n}").into() })
}
