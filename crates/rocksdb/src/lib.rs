//! Regnal's durable log store, on RocksDB.
//!
//! RocksDB can open without a word and lack synced writes. So the store keeps a *mark* beside it, with the number of
//! the last synced write, and refuses to open if the database is behind. `docs/storage.md` has the details.

mod database;
mod error;
mod folder;
mod mark;
mod offline;
mod options;
mod records;
mod snapshots;
mod store;
mod table;
mod turnover;

pub use offline::{StoppedStore, restore};
pub use store::RocksStore;
