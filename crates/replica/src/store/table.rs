//! Ordered storage for a machine whose state outgrows memory.

use super::StoreError;
use bytes::Bytes;
use parking_lot::RwLock;
use std::{collections::BTreeMap, io, ops::Bound, sync::Arc};

/// A key and its value.
pub type Row = (Bytes, Bytes);
/// Rows in order of key.
pub type Rows<'a> = Box<dyn Iterator<Item = Result<Row, StoreError>> + 'a>;
/// Rows to put, and with `None`, to delete.
pub type Changes = BTreeMap<Bytes, Option<Bytes>>;
/// A table as it was at one moment. It shows each row, in order of key, to the function that it is given.
pub type Frozen = Box<dyn FnOnce(&mut dyn FnMut(&[u8], &[u8]) -> io::Result<()>) -> Result<(), StoreError> + Send>;

/// An ordered map of bytes, which one thread changes while others may sync it or read what was frozen.
///
/// The log makes up for lost writes, so they need not be durable until [`sync`](Self::sync). But a crash
/// must leave each write or clear whole or absent, and none present without all those before it.
pub trait Table: Send + Sync {
    /// The value at `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError>;

    /// The rows from `start` up to, but not including, `end`. `start` is below `end`.
    fn range(&self, start: &[u8], end: &[u8]) -> Rows<'_>;

    /// Makes all the changes, or none.
    fn write(&self, changes: &Changes) -> Result<(), StoreError>;

    /// Deletes every row. No key starts with the byte `0xff`.
    fn clear(&self) -> Result<(), StoreError>;

    /// Makes every write so far durable.
    fn sync(&self) -> Result<(), StoreError>;

    /// Fixes the rows as they are now, without copying them to memory.
    fn freeze(&self) -> Frozen;
}

/// A [`Table`] in memory, for tests and the simulator. Clones share their rows.
#[derive(Clone, Debug, Default)]
pub struct MemoryTable(Arc<RwLock<Versions>>);

#[derive(Debug, Default)]
struct Versions {
    current: Arc<BTreeMap<Bytes, Bytes>>,
    synced: Arc<BTreeMap<Bytes, Bytes>>,
}

impl MemoryTable {
    /// Forgets what was written since the last sync, as a crash may.
    pub fn lose_unsynced(&self) {
        let versions = &mut *self.0.write();
        versions.current = versions.synced.clone();
    }
}

impl Table for MemoryTable {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.0.read().current.get(key).cloned())
    }

    fn range(&self, start: &[u8], end: &[u8]) -> Rows<'_> {
        let (mut from, end) = (Bound::Included(Bytes::copy_from_slice(start)), Bytes::copy_from_slice(end));
        Box::new(std::iter::from_fn(move || {
            let versions = self.0.read();
            let (key, value) = versions.current.range((from.clone(), Bound::Excluded(end.clone()))).next()?;
            from = Bound::Excluded(key.clone());
            Some(Ok((key.clone(), value.clone())))
        }))
    }

    fn write(&self, changes: &Changes) -> Result<(), StoreError> {
        let versions = &mut *self.0.write();
        let rows = Arc::make_mut(&mut versions.current);
        for (key, value) in changes {
            match value {
                Some(value) => rows.insert(key.clone(), value.clone()),
                None => rows.remove(key),
            };
        }
        Ok(())
    }

    fn clear(&self) -> Result<(), StoreError> {
        self.0.write().current = Arc::default();
        Ok(())
    }

    fn sync(&self) -> Result<(), StoreError> {
        let versions = &mut *self.0.write();
        versions.synced = versions.current.clone();
        Ok(())
    }

    fn freeze(&self) -> Frozen {
        let rows = self.0.read().current.clone();
        Box::new(move |visit| Ok(rows.iter().try_for_each(|(key, value)| visit(key, value))?))
    }
}
