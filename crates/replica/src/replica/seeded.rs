//! A store that was filled from a backup, until it has a cluster.

use super::outbox::Outbox;
use crate::heritage::handover;
use crate::store::{LogStore, Stored};
use crate::{Applier, Charter, Done, Fault, Job, Seed};
use regnal_core::{Recovery, Snapshot};

#[derive(Clone, Debug)]
pub(super) struct Seeded {
    pub(super) seed: Seed,
    pub(super) snapshot: Snapshot,
}

impl Seeded {
    /// Restores the machine now, so that a node that cannot use its backup founds nothing.
    pub(super) fn open(
        seed: Seed,
        store: &mut dyn LogStore,
        stored: &Stored,
        applier: &mut Applier,
    ) -> Result<Seeded, Fault> {
        let is_seed = |snapshot: &Snapshot| {
            (snapshot.checkpoint.last, stored.base, stored.last) == (seed.last, seed.last, seed.last.index)
        };
        let snapshot = stored.snapshot.clone().filter(is_seed);
        let snapshot = snapshot.ok_or_else(|| Fault::damaged(format!("the store does not hold {seed}")))?;
        applier.open_table(store)?;
        match applier.run(Job::Restore(snapshot.clone())) {
            Done::Failed(fault) => Err(fault),
            _ => Ok(Seeded { seed, snapshot }),
        }
    }

    /// Writes the handover, which every holder of the backup works out alike, and gives the log with it.
    ///
    /// A core may take it for synced: it shares its write with the charter, and no packet leaves before that.
    pub(super) fn hand_over(&self, out: &mut Outbox, charter: &Charter) -> Recovery {
        let (last, members) = (self.seed.last, charter.checkpoint().membership);
        let write = handover(last.term, last.index, charter.founded_at, members);
        let mut recovery = Recovery::new(write.hard_state.unwrap_or_default(), last, &self.snapshot.checkpoint);
        write.entries.iter().try_for_each(|entry| recovery.push(entry)).expect("the handover follows the backup");
        out.issue(None, write);
        recovery
    }
}

/// What a node holds, or what its cluster began with, in words.
pub(super) fn describe(seed: Option<Seed>) -> String {
    seed.map_or("no backup".into(), |seed| seed.to_string())
}
