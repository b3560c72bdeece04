use super::{check, check_table, log::append, log::at};
use crate::store::{Changes, Frozen, MemoryTable, Rows, Table};
use crate::store::{LogStore, MemorySnapshots, MemoryStore, SnapshotStore, StoreError, Stored, Write};
use bytes::Bytes;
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
    IgnoresDeletes,
    RangeIncludesItsEnd,
    ClearsOnlyTheStart,
    FreezesLate,
    NeverSyncs,
}

struct Flawed {
    inner: MemoryStore,
    flaw: Flaw,
    own_files: MemorySnapshots,
}

impl Flawed {
    fn open(place: &MemoryStore, flaw: Flaw) -> Result<Flawed, StoreError> {
        let mut inner = place.clone();
        inner.rows().lose_unsynced();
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

    fn table(&mut self) -> Result<Arc<dyn Table>, StoreError> {
        Ok(Arc::new(FlawedTable(self.inner.rows().clone(), self.flaw)))
    }
}

struct FlawedTable(MemoryTable, Flaw);

impl Table for FlawedTable {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.0.get(key)
    }

    fn range(&self, start: &[u8], end: &[u8]) -> Rows<'_> {
        self.0.range(start, &[end, if self.1 == Flaw::RangeIncludesItsEnd { &[0] } else { &[] }].concat())
    }

    fn write(&self, changes: &Changes) -> Result<(), StoreError> {
        let is_kept = |(_, value): &(_, Option<_>)| value.is_some() || self.1 != Flaw::IgnoresDeletes;
        self.0.write(&changes.clone().into_iter().filter(is_kept).collect())
    }

    fn clear(&self) -> Result<(), StoreError> {
        match self.1 {
            Flaw::ClearsOnlyTheStart => self.write(&self.range(&[], &[2]).map(|row| (row.unwrap().0, None)).collect()),
            _ => self.0.clear(),
        }
    }

    fn sync(&self) -> Result<(), StoreError> {
        if self.1 == Flaw::NeverSyncs { Ok(()) } else { self.0.sync() }
    }

    fn freeze(&self) -> Frozen {
        let table = self.0.clone();
        if self.1 == Flaw::FreezesLate { Box::new(move |visit| table.freeze()(visit)) } else { table.freeze() }
    }
}

#[test]
fn the_memory_store_conforms() {
    check(MemoryStore::default, |place| Ok(place.clone())).unwrap();
    check_table(MemoryStore::default, |place| Ok(place.clone())).unwrap();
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
        (Flaw::IgnoresDeletes, "shows its writes"),
        (Flaw::RangeIncludesItsEnd, "its bounds"),
        (Flaw::ClearsOnlyTheStart, "a clear"),
        (Flaw::FreezesLate, "a frozen table"),
        (Flaw::NeverSyncs, "a reopened table"),
    ] {
        let open = |place: &MemoryStore| Flawed::open(place, flaw);
        let outcome = check(MemoryStore::default, open).and_then(|()| check_table(MemoryStore::default, open));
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
