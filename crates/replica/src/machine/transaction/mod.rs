#[cfg(test)]
mod tests;

use crate::store::{Changes, Frozen, Row, StoreError, Table};
use bytes::Bytes;
use std::cell::RefCell;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

/// What a write counts for beyond its bytes. It decides where a batch ends, so it is the same on every platform.
const WRITE_OVERHEAD: usize = 64;

/// The first byte of a key says whose row it is.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Space {
    /// The applied position, and the limits in force there.
    Header = 1,
    Session = 2,
    RequestKey = 3,
    Machine = 16,
}

impl Space {
    pub(crate) fn key(self, rest: &[u8]) -> Vec<u8> {
        [&[self as u8], rest].concat()
    }

    fn end(self) -> Vec<u8> {
        vec![self as u8 + 1]
    }
}

/// A [`DiskMachine`](super::DiskMachine)'s state: an ordered map of bytes that shows its own writes.
///
/// Nothing here returns an error. If the disk fails, reads come back empty, and the library throws the
/// transaction and its replies away and stops the node.
pub struct Transaction {
    table: Arc<dyn Table>,
    changes: Changes,
    changed_bytes: usize,
    failure: RefCell<Option<StoreError>>,
}

impl Transaction {
    pub(crate) fn new(table: Arc<dyn Table>) -> Transaction {
        Transaction { table, changes: Changes::new(), changed_bytes: 0, failure: RefCell::new(None) }
    }

    /// The value at `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Bytes> {
        self.get_in(Space::Machine, key.as_ref())
    }

    /// Sets the value at `key`.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl Into<Bytes>) {
        self.set_in(Space::Machine, key.as_ref(), Some(value.into()));
    }

    /// Removes the value at `key`, if there is one.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.set_in(Space::Machine, key.as_ref(), None);
    }

    /// The rows whose keys are in `keys`, in order, read as they are asked for.
    pub fn range<K: AsRef<[u8]>>(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = Row> {
        let at = |key: &K| Space::Machine.key(key.as_ref());
        let just_after = |key: &K| [at(key), vec![0]].concat();
        let start = match keys.start_bound() {
            Bound::Included(key) => at(key),
            Bound::Excluded(key) => just_after(key),
            Bound::Unbounded => Space::Machine.key(&[]),
        };
        let end = match keys.end_bound() {
            Bound::Included(key) => just_after(key),
            Bound::Excluded(key) => at(key),
            Bound::Unbounded => Space::Machine.end(),
        };
        self.rows(start, end)
    }

    /// The rows whose keys start with `prefix`, in order. With `after`, only those above that key.
    pub fn prefixed(&self, prefix: &[u8], after: Option<&[u8]>) -> impl Iterator<Item = Row> + use<'_> {
        let mut end = Space::Machine.key(prefix);
        while end.pop_if(|last| *last == u8::MAX).is_some() {}
        *end.last_mut().expect("the space's own byte is below 0xff") += 1;
        let just_after = after.map(|after| [&Space::Machine.key(after)[..], &[0]].concat());
        self.rows(Space::Machine.key(prefix).max(just_after.unwrap_or_default()), end)
    }

    pub(crate) fn table(&self) -> &Arc<dyn Table> {
        &self.table
    }

    /// At least the size of the changes that are not committed.
    pub(crate) fn changed_bytes(&self) -> usize {
        self.changed_bytes
    }

    pub(crate) fn get_in(&self, space: Space, key: &[u8]) -> Option<Bytes> {
        let key = space.key(key);
        self.changes.get(&key[..]).cloned().unwrap_or_else(|| self.noting_failure(self.table.get(&key))?)
    }

    pub(crate) fn set_in(&mut self, space: Space, key: &[u8], value: Option<Bytes>) {
        self.changed_bytes += key.len() + value.as_ref().map_or(0, Bytes::len) + WRITE_OVERHEAD;
        self.changes.insert(space.key(key).into(), value);
    }

    pub(crate) fn all_in(&self, space: Space) -> impl Iterator<Item = Row> {
        self.rows(space.key(&[]), space.end())
    }

    /// Merges the changes into the stored rows, and takes the space's byte off each key.
    fn rows(&self, start: Vec<u8>, end: Vec<u8>) -> impl Iterator<Item = Row> + use<'_> {
        let stored = (start < end).then(|| self.table.range(&start, &end)).into_iter().flatten();
        let mut stored = stored.map_while(|row| self.noting_failure(row)).fuse().peekable();
        let mut changed = self.changes.range(Bytes::from(start.min(end.clone()))..end.into()).peekable();
        let next = move || loop {
            let is_due = |(key, _): &(&Bytes, _)| stored.peek().is_none_or(|(stored_key, _)| *key <= stored_key);
            let Some((key, value)) = changed.next_if(is_due) else { return stored.next() };
            stored.next_if(|(stored_key, _)| stored_key == key);
            if let Some(value) = value {
                return Some((key.clone(), value.clone()));
            }
        };
        std::iter::from_fn(next).map(|(key, value)| (key.slice(1..), value))
    }

    fn noting_failure<T>(&self, result: Result<T, StoreError>) -> Option<T> {
        result.map_err(|error| self.failure.replace(Some(error))).ok()
    }

    /// Fixes the rows of every space as they are now, with the changes merged in.
    pub(crate) fn freeze(&self) -> Frozen {
        let (stored, mut changed) = (self.table.freeze(), self.changes.clone().into_iter().peekable());
        Box::new(move |visit| {
            stored(&mut |key, value| {
                while let Some((changed_key, changed_value)) = changed.next_if(|(changed_key, _)| **changed_key <= *key)
                {
                    changed_value.map_or(Ok(()), |changed_value| visit(&changed_key, &changed_value))?;
                    if changed_key == key {
                        return Ok(());
                    }
                }
                visit(key, value)
            })?;
            Ok(changed.try_for_each(|(key, value)| value.map_or(Ok(()), |value| visit(&key, &value)))?)
        })
    }

    /// Fails if any read has.
    pub(crate) fn check(&self) -> Result<(), StoreError> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Writes the changes to the table as one batch.
    pub(crate) fn commit(&mut self) -> Result<(), StoreError> {
        self.check()?;
        self.changed_bytes = 0;
        self.table.write(&std::mem::take(&mut self.changes))
    }

    pub(crate) fn clear(&mut self) -> Result<(), StoreError> {
        (self.changes, self.changed_bytes) = Default::default();
        self.table.clear()
    }
}
