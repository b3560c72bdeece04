//! Checks that a [`LogStore`] keeps its contract. Run it in a test of your own store:
//!
//! ```
//! use regnal_replica::store::{MemoryStore, conformance};
//!
//! // For a store on disk: `check(|| tempdir().unwrap(), |dir| MyStore::open(dir.path()))`.
//! conformance::check(MemoryStore::default, |place| Ok(place.clone())).unwrap();
//! // If it has a table, for a machine on disk:
//! conformance::check_table(MemoryStore::default, |place| Ok(place.clone())).unwrap();
//! ```
//!
//! The suite closes a store by dropping it. It cannot cut the power or damage a disk, so test yourself that a write
//! is synced before it returns, and that a store which has lost one refuses to open.

mod files;
mod log;
mod model;
mod random;
mod table;
#[cfg(test)]
mod tests;

pub use table::check_table;

use super::{LogStore, StoreError};
use model::Trial;
use std::fmt;

/// A store broke its contract.
#[derive(thiserror::Error)]
#[error("the store breaks the rule that {rule}: {detail}")]
pub struct Violation {
    /// The rule that was being checked.
    pub rule: &'static str,
    /// What the store did.
    pub detail: String,
}

/// As `Display`, since `unwrap` prints this one.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What went wrong, if anything did.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Case = fn(&mut Trial) -> Outcome;

const RULES: &[(&str, Case)] = &[
    ("a new store is empty", |trial| trial.compare()),
    ("a write changes only what it names", log::partial_writes),
    ("a read keeps to its range and its weight", log::limited_reads),
    ("new entries replace all that follow them", log::overwrites),
    ("a compaction drops only the start of the log", log::compactions),
    ("a reset drops the whole log", log::resets),
    ("the writes of one call take effect in order", log::ordered_writes),
    ("the largest entry is kept whole", log::largest_entry),
    ("a finished file is read back from any offset", files::finished),
    ("an unfinished file is listed and cannot be opened", files::unfinished),
    ("a file can be replaced and removed", files::replaced_and_removed),
    ("a sink touches no later file of the same number", files::abandoned_sink),
    ("random writes leave what they leave in a model", random::writes),
];

/// Runs the whole suite, the same way every time, and stops at the first violation.
///
/// `new_place` makes somewhere for a store to live, such as a temporary folder. `open` opens the store there: a new
/// one the first time, and the same one after that. It is called only once the store that it last gave is dropped.
pub fn check<Place, Store: LogStore>(
    mut new_place: impl FnMut() -> Place,
    mut open: impl FnMut(&Place) -> Result<Store, StoreError>,
) -> Result<(), Violation> {
    for &(rule, case) in RULES {
        let place = new_place();
        let mut open = || open(&place).map(|store| Box::new(store) as Box<dyn LogStore>);
        let outcome = Trial::start(&mut open).and_then(|mut trial| case(&mut trial).and_then(|()| trial.reopen()));
        outcome.map_err(|detail| Violation { rule, detail: detail.to_string() })?;
    }
    Ok(())
}
