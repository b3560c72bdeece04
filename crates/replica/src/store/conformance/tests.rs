use super::{check, log::append, log::at};
use crate::store::{LogStore, MemorySnapshots, MemoryStore, SnapshotStore, StoreError, Stored, Write};
use regnal_core::{Entry, Index, LogStart, Payload};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    ForgetsVoteOnReopening,
    KeepsOldVote,
    IgnoresWeight,
    ReadsFromBeforeTheLog,
    KeepsEntriesAfterAnOverwrite,
    IgnoresCompaction,
    TakesResetForCompaction,
    TakesOnlyTheLastWrite,
    CutsLargeEntries,
    ForgetsFilesOnReopening,
    DropsCeilingBesideEntries,
}

struct Flawed {
    inner: MemoryStore,
    flaw: Flaw,
    own_files: MemorySnapshots,
}

impl Flawed {
    fn open(place: &MemoryStore, flaw: Flaw) -> Result<Flawed, StoreError> {
        let mut inner = place.clone();
        if flaw == Flaw::ForgetsVoteOnReopening {
            let mut write = Write::default();
            write.log.hard_state.insert(inner.stored()?.hard_state).vote = None;
            inner.write(&[write])?;
        }
        Ok(Flawed { inner, flaw, own_files: MemorySnapshots::default() })
    }

    fn distort(&mut self, mut write: Write) -> Result<Write, StoreError> {
        let log = &mut write.log;
        match (self.flaw, log.start, &mut log.hard_state, log.entries.last()) {
            (Flaw::KeepsOldVote, _, Some(state), _) => state.vote = state.vote.or(self.inner.stored()?.hard_state.vote),
            (Flaw::IgnoresCompaction, Some(LogStart::Compact(_)), ..) => log.start = None,
            (Flaw::TakesResetForCompaction, Some(LogStart::Reset(to)), ..) => log.start = Some(LogStart::Compact(to)),
            (Flaw::DropsCeilingBesideEntries, .., Some(_)) => write.ceiling = None,
            (Flaw::KeepsEntriesAfterAnOverwrite, .., Some(last)) => {
                log.entries.extend(self.inner.entries(last.position.index.next(), Index::LIMIT, usize::MAX)?);
            }
            (Flaw::CutsLargeEntries, ..) => {
                for entry in &mut log.entries {
                    if let Payload::Data(data) = &mut entry.payload {
                        data.truncate(4 << 20);
                    }
                }
            }
            _ => {}
        }
        Ok(write)
    }
}

impl LogStore for Flawed {
    fn stored(&mut self) -> Result<Stored, StoreError> {
        self.inner.stored()
    }

    fn write(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        let skipped = if self.flaw == Flaw::TakesOnlyTheLastWrite { writes.len().saturating_sub(1) } else { 0 };
        writes[skipped..].iter().try_for_each(|write| {
            let write = self.distort(write.clone())?;
            self.inner.write(&[write])
        })
    }

    fn entries(&mut self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError> {
        let start = self.stored()?.base.index.next();
        match self.flaw {
            Flaw::IgnoresWeight => self.inner.entries(first, last, usize::MAX),
            Flaw::ReadsFromBeforeTheLog => self.inner.entries(first.max(start), last, max_bytes),
            _ => self.inner.entries(first, last, max_bytes),
        }
    }

    fn snapshots(&self) -> Arc<dyn SnapshotStore> {
        match self.flaw {
            Flaw::ForgetsFilesOnReopening => Arc::new(self.own_files.clone()),
            _ => self.inner.snapshots(),
        }
    }
}

#[test]
fn the_memory_store_conforms() {
    check(MemoryStore::default, |place| Ok(place.clone())).unwrap();
}

#[test]
fn each_flaw_is_caught_by_the_rule_that_it_breaks() {
    for (flaw, rule) in [
        (Flaw::ForgetsVoteOnReopening, "only what it names"),
        (Flaw::KeepsOldVote, "only what it names"),
        (Flaw::IgnoresWeight, "its weight"),
        (Flaw::ReadsFromBeforeTheLog, "only what it names"),
        (Flaw::KeepsEntriesAfterAnOverwrite, "replace all"),
        (Flaw::IgnoresCompaction, "a compaction"),
        (Flaw::TakesResetForCompaction, "a reset"),
        (Flaw::TakesOnlyTheLastWrite, "in order"),
        (Flaw::CutsLargeEntries, "largest entry"),
        (Flaw::ForgetsFilesOnReopening, "a finished file"),
        (Flaw::DropsCeilingBesideEntries, "random writes"),
    ] {
        let outcome = check(MemoryStore::default, |place| Flawed::open(place, flaw));
        assert!(outcome.as_ref().is_err_and(|violation| violation.rule.contains(rule)), "{flaw:?}: {outcome:?}");
    }
}

#[test]
fn entries_that_would_leave_a_gap_are_refused_and_change_nothing() {
    let mut store = MemoryStore::default();
    store.write(&[append(1, 1..=5)]).unwrap();
    let before = store.stored().unwrap();
    let mut torn = append(1, 6..=8);
    torn.log.entries.remove(1);
    let mut compacted = append(2, 3..=4);
    compacted.log.start = Some(LogStart::Compact(at(1, 3)));
    for write in [append(1, 7..=7), torn, compacted] {
        assert!(store.write(&[write]).unwrap_err().to_string().contains("cannot be stored"));
        assert_eq!(store.stored().unwrap(), before);
    }
}
