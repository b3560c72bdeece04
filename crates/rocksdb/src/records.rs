//! The keys and values in the database.

use crate::{
    error::from_rocksdb,
    mark::{Mark, StoreId},
};
use regnal_clock::Time;
use regnal_core::{Entry, Index};
use regnal_replica::{
    store::{StoreError, Stored, Write},
    wire::Wire,
};
use rocksdb::{DB, MergeOperands, WriteBatch};

// These sort after the entries, so that a flush overlaps only the newest file before it.
const BASE: &str = "m/base";
const CEILING: &str = "m/ceiling";
const HARD_STATE: &str = "m/hard_state";
/// The number of the last batch, then the last index.
const HEAD: &str = "m/head";
const IDENTITY: &str = "m/identity";
const SNAPSHOT: &str = "m/snapshot";
const STORE_ID: &str = "m/store_id";
/// Each batch adds one. It falls short of the last batch's number if recovery skipped any before that.
const TALLY: &str = "m/tally";

/// All that the database holds, but for the entries.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Records {
    /// What the mark should say.
    pub(crate) mark: Mark,
    pub(crate) stored: Stored,
}

impl Records {
    /// The records of a new store, and the batch that saves them.
    pub(crate) fn begin(store: StoreId) -> (Records, WriteBatch) {
        let mut records = Records { mark: Mark { store, writes: 0 }, stored: Stored::default() };
        let mut batch = WriteBatch::default();
        batch.put(STORE_ID, store.0);
        records.seal(&mut batch);
        (records, batch)
    }

    pub(crate) fn load(db: &DB) -> Result<Records, StoreError> {
        let (Some(store), Some(head), Some(tally)) = (fixed(db, STORE_ID)?, fixed(db, HEAD)?, fixed(db, TALLY)?) else {
            return Err(StoreError::Damaged("the database has lost all its writes".into()));
        };
        let (head, tally) = (u128::from_be_bytes(head), u64::from_be_bytes(tally));
        let (writes, last) = ((head >> 64) as u64, Index(head as u64));
        if tally != writes {
            return Err(StoreError::Damaged(format!("the database holds only {tally} of its first {writes} writes")));
        }
        let stored = Stored {
            identity: decoded(db, IDENTITY)?,
            ceiling: Time(fixed(db, CEILING)?.map_or(0, u64::from_be_bytes)),
            snapshot: decoded(db, SNAPSHOT)?,
            hard_state: decoded(db, HARD_STATE)?.unwrap_or_default(),
            base: decoded(db, BASE)?.unwrap_or_default(),
            last,
        };
        Ok(Records { mark: Mark { store: StoreId(store), writes }, stored })
    }

    /// Takes in `writes`, and gives the batch that does the same to the database.
    pub(crate) fn apply(&mut self, writes: &[Write]) -> Result<WriteBatch, StoreError> {
        let weight: usize = writes.iter().flat_map(|write| &write.log.entries).map(Entry::weight).sum();
        let mut batch = WriteBatch::with_capacity_bytes(weight + 256);
        for write in writes {
            self.add(write, &mut batch)?;
        }
        self.seal(&mut batch);
        Ok(batch)
    }

    fn add(&mut self, write: &Write, batch: &mut WriteBatch) -> Result<(), StoreError> {
        let (old_base, old_last) = (self.stored.base.index, self.stored.last);
        self.stored.apply(write)?;
        let Stored { base, last, .. } = self.stored;
        for (after, through) in [(old_base, old_last.min(base.index)), (old_base.max(last), old_last)] {
            if after < through {
                batch.delete_range(entry_key(after.next()), entry_key(through.next()));
            }
        }
        for entry in &write.log.entries {
            let mut encoded = Vec::with_capacity(entry.weight());
            entry.encode_into(&mut encoded);
            batch.put(entry_key(entry.position.index), self.mask(encoded));
        }
        put(batch, BASE, write.log.start.map(|_| base).as_ref());
        put(batch, HARD_STATE, write.log.hard_state.as_ref());
        put(batch, IDENTITY, write.identity.as_ref());
        put(batch, SNAPSHOT, write.snapshot.as_ref());
        if let Some(ceiling) = write.ceiling {
            batch.put(CEILING, ceiling.0.to_be_bytes());
        }
        Ok(())
    }

    fn seal(&mut self, batch: &mut WriteBatch) {
        self.mark.writes += 1;
        batch.put(HEAD, (u128::from(self.mark.writes) << 64 | u128::from(self.stored.last.0)).to_be_bytes());
        batch.merge(TALLY, 1_u64.to_be_bytes());
    }

    /// Decodes what was `found` in the place of the entry at `index`.
    pub(crate) fn entry(&self, index: Index, found: Option<(&[u8], &[u8])>) -> Result<Entry, StoreError> {
        let damaged = |how| StoreError::Damaged(format!("entry {index} of the log {how}"));
        let (_, value) =
            found.filter(|(key, _)| *key == entry_key(index)).ok_or_else(|| damaged("is missing".into()))?;
        Entry::decode(self.mask(value.to_vec()).into()).map_err(|error| damaged(format!("is unreadable ({error})")))
    }

    /// Hides an entry's bytes, or reveals them. After a crash, RocksDB reads on into what a recycled WAL file held
    /// before, and would replay a command there that happened to hold a WAL record.
    fn mask(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let key = self.mark.store.0;
        let (blocks, rest) = bytes.as_chunks_mut();
        for block in blocks {
            *block = (u128::from_ne_bytes(*block) ^ u128::from_ne_bytes(key)).to_ne_bytes();
        }
        rest.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key);
        bytes
    }
}

pub(crate) fn entry_key(index: Index) -> [u8; 9] {
    let mut key = [b'e'; 9];
    key[1..].copy_from_slice(&index.0.to_be_bytes());
    key
}

/// RocksDB's merge operator. It reports `None` as corruption.
pub(crate) fn add_to_tally(_key: &[u8], tally: Option<&[u8]>, additions: &MergeOperands) -> Option<Vec<u8>> {
    let add = |sum: u64, bytes: &[u8]| sum.checked_add(u64::from_be_bytes(bytes.try_into().ok()?));
    Some(tally.into_iter().chain(additions).try_fold(0, add)?.to_be_bytes().into())
}

fn put(batch: &mut WriteBatch, key: &str, record: Option<&impl Wire>) {
    if let Some(record) = record {
        batch.put(key, record.encode());
    }
}

fn decoded<T: Wire>(db: &DB, key: &str) -> Result<Option<T>, StoreError> {
    read(db, key, |bytes| T::decode(bytes.into()).map_err(|error| error.to_string()))
}

fn fixed<const N: usize>(db: &DB, key: &str) -> Result<Option<[u8; N]>, StoreError> {
    read(db, key, |bytes| bytes.try_into().map_err(|_| format!("it is not {N} bytes long")))
}

fn read<T>(db: &DB, key: &str, decode: impl FnOnce(Vec<u8>) -> Result<T, String>) -> Result<Option<T>, StoreError> {
    let record = db.get(key).map_err(from_rocksdb)?.map(decode).transpose();
    record.map_err(|reason| StoreError::Damaged(format!("the record {key} is unreadable ({reason})")))
}
