use crate::log::Log;
use crate::{Entry, HardState, Index, LogStart, LogWrite, Moment, WriteNumber};
use std::collections::VecDeque;

/// Behind this many unfinished writes, changes to the hard state alone wait and share one write.
/// Otherwise a peer could fill the queue of a hung disk just by raising the term.
const MAX_QUEUED_WRITES: usize = 256;

/// Tracks what is on disk, what is on its way there, and what has yet to be handed over.
#[derive(Debug)]
pub(crate) struct Journal {
    issued: WriteNumber,
    synced: WriteNumber,
    in_flight: VecDeque<InFlight>,
    /// The hard state in the latest write.
    written: HardState,
    /// The latest write that changed the term or the vote.
    promise_write: WriteNumber,
    /// The log in memory equals the log on disk up to here.
    synced_index: Index,
    /// The same, once the writes in flight are done.
    written_index: Index,
    start: Option<LogStart>,
    unsynced_bytes: usize,
}

#[derive(Debug)]
struct InFlight {
    number: WriteNumber,
    /// What `synced_index` may become when it completes.
    last: Index,
    bytes: usize,
    since: Moment,
}

impl Journal {
    pub(crate) fn new(written: HardState, last: Index) -> Journal {
        Journal {
            issued: WriteNumber::default(),
            synced: WriteNumber::default(),
            in_flight: VecDeque::new(),
            written,
            promise_write: WriteNumber::default(),
            synced_index: last,
            written_index: last,
            start: None,
            unsynced_bytes: 0,
        }
    }

    pub(crate) fn synced_index(&self) -> Index {
        self.synced_index
    }

    pub(crate) fn written_commit(&self) -> Index {
        self.written.commit
    }

    pub(crate) fn unsynced_bytes(&self) -> usize {
        self.unsynced_bytes
    }

    pub(crate) fn is_synced(&self, number: WriteNumber) -> bool {
        number <= self.synced
    }

    /// When the oldest unfinished write began.
    pub(crate) fn waiting_since(&self) -> Option<Moment> {
        self.in_flight.front().map(|write| write.since)
    }

    /// The write that makes the term and vote of `current` durable.
    pub(crate) fn write_of_promise(&self, current: HardState) -> WriteNumber {
        if self.promise_differs(current) { self.issued.next() } else { self.promise_write }
    }

    /// The write that makes the log durable up to `index`.
    pub(crate) fn write_of_index(&self, index: Index) -> WriteNumber {
        if index <= self.synced_index {
            return self.synced;
        }
        self.in_flight.iter().find(|write| write.last >= index).map_or(self.issued.next(), |write| write.number)
    }

    /// Entries after `kept` were replaced, so no earlier write vouches for those indexes.
    pub(crate) fn invalidate_after(&mut self, kept: Index) {
        self.synced_index = self.synced_index.min(kept);
        self.written_index = self.written_index.min(kept);
        self.in_flight.iter_mut().for_each(|write| write.last = write.last.min(kept));
    }

    pub(crate) fn move_start(&mut self, start: LogStart) {
        // Only applied entries are compacted, and nothing is applied past a reset that is not yet synced.
        assert!(!matches!((self.start, start), (Some(LogStart::Reset(_)), LogStart::Compact(_))));
        self.start = Some(start);
    }

    /// The next write, if anything must be saved. The commit index alone counts only if `with_commit`.
    pub(crate) fn take_write(
        &mut self,
        now: Moment,
        current: HardState,
        log: &Log,
        with_commit: bool,
    ) -> Option<(WriteNumber, LogWrite)> {
        let (first, last) = (self.written_index.max(log.base().index).next(), log.last().index);
        let promised = self.promise_differs(current);
        let saves_state =
            (promised || with_commit && current != self.written) && self.in_flight.len() < MAX_QUEUED_WRITES;
        if !(saves_state || first <= last || self.start.is_some()) {
            return None;
        }
        let entries = if first <= last { log.slice(first, last, usize::MAX) } else { Vec::new() };
        let bytes = entries.iter().map(Entry::weight).sum();
        let write =
            LogWrite { hard_state: (current != self.written).then_some(current), start: self.start.take(), entries };
        self.issued = self.issued.next();
        if promised {
            self.promise_write = self.issued;
        }
        (self.written, self.written_index) = (current, last);
        self.unsynced_bytes += bytes;
        self.in_flight.push_back(InFlight { number: self.issued, last, bytes, since: now });
        Some((self.issued, write))
    }

    /// Every write up to `number` is on disk.
    pub(crate) fn complete(&mut self, number: WriteNumber) {
        while let Some(write) = self.in_flight.pop_front_if(|write| write.number <= number) {
            self.synced = write.number;
            self.synced_index = self.synced_index.max(write.last);
            self.unsynced_bytes -= write.bytes;
        }
    }

    fn promise_differs(&self, current: HardState) -> bool {
        (current.term, current.vote) != (self.written.term, self.written.vote)
    }
}
