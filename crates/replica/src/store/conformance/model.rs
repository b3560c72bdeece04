//! A store beside a model of it. The model shares no code with any store.

use super::Outcome;
use crate::store::{LogStore, StoreError, Stored, Write};
use regnal_core::{Entry, Index, LogStart};

type Open<'a> = &'a mut dyn FnMut() -> Result<Box<dyn LogStore>, StoreError>;

pub(super) struct Trial<'a> {
    open: Open<'a>,
    /// Absent only while it is being reopened.
    store: Option<Box<dyn LogStore>>,
    pub(super) model: Model,
}

#[derive(Clone, Default)]
pub(super) struct Model {
    pub(super) stored: Stored,
    pub(super) log: Vec<Entry>,
}

impl Model {
    pub(super) fn apply(&mut self, write: &Write) {
        let Model { stored, log } = self;
        stored.identity = write.identity.clone().or(stored.identity.take());
        stored.snapshot = write.snapshot.clone().or(stored.snapshot.take());
        stored.ceiling = write.ceiling.unwrap_or(stored.ceiling);
        stored.hard_state = write.log.hard_state.unwrap_or(stored.hard_state);
        if let Some(start @ (LogStart::Compact(base) | LogStart::Reset(base))) = write.log.start {
            log.retain(|entry| matches!(start, LogStart::Compact(_)) && entry.position.index > base.index);
            stored.base = base;
        }
        if let Some(first) = write.log.entries.first() {
            log.retain(|entry| entry.position.index < first.position.index);
            log.extend_from_slice(&write.log.entries);
        }
        stored.last = log.last().map_or(stored.base, |entry| entry.position).index;
    }

    fn entries(&self, first: Index, last: Index, max_bytes: usize) -> Vec<Entry> {
        let from_first = self.log.iter().skip_while(|entry| entry.position.index != first);
        let mut entries: Vec<_> = from_first.take_while(|entry| entry.position.index <= last).cloned().collect();
        while entries.len() > 1 && entries.iter().map(Entry::weight).sum::<usize>() > max_bytes {
            entries.pop();
        }
        entries
    }
}

impl<'a> Trial<'a> {
    pub(super) fn start(open: Open<'a>) -> Outcome<Trial<'a>> {
        Ok(Trial { store: Some(open()?), open, model: Model::default() })
    }

    pub(super) fn store(&mut self) -> &mut dyn LogStore {
        self.store.as_deref_mut().expect("a trial ends when its store fails to reopen")
    }

    /// Writes to both, and compares them.
    pub(super) fn write(&mut self, writes: &[Write]) -> Outcome {
        writes.iter().for_each(|write| self.model.apply(write));
        self.store().write(writes)?;
        self.compare()
    }

    pub(super) fn reopen(&mut self) -> Outcome {
        self.store = None;
        self.store = Some((self.open)().map_err(|error| format!("it did not reopen: {error}"))?);
        self.compare().map_err(|detail| format!("after reopening, {detail}").into())
    }

    /// Compares all that the store holds, and what lies just outside its log.
    pub(super) fn compare(&mut self) -> Outcome {
        let (found, expected) = (self.store().stored()?, self.model.stored.clone());
        if found != expected {
            return Err(format!("stored() gave {found:?}, not {expected:?}").into());
        }
        let edges = [expected.base.index, expected.base.index.next(), expected.last, expected.last.next()];
        edges.into_iter().try_for_each(|first| self.read(first, Index(u64::MAX), usize::MAX))
    }

    /// Reads from both, and compares the answers.
    pub(super) fn read(&mut self, first: Index, last: Index, max_bytes: usize) -> Outcome {
        let found = self.store().entries(first, last, max_bytes)?;
        let expected = self.model.entries(first, last, max_bytes);
        if found == expected {
            return Ok(());
        }
        let positions =
            |entries: &[Entry]| entries.iter().map(|entry| entry.position.to_string()).collect::<Vec<_>>().join(", ");
        let (found, expected) = (positions(&found), positions(&expected));
        let fault = if found == expected { "with altered contents".into() } else { format!("not [{expected}]") };
        Err(format!("entries({first}, {last}, {max_bytes}) gave [{found}], {fault}").into())
    }
}
