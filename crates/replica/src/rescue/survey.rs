//! Reading a store as a node would at its start, with no state machine and no change.

use crate::applier::table_checkpoint;
use crate::files::open_snapshot;
use crate::replica::{choose_state, visit_log};
use crate::store::{LogStore, Stored, Table};
use crate::wire::Wire;
use crate::{Fault, Job, Record};
use regnal_core::{Checkpoint, Index, LoggedTime, Membership, Payload, Recovery, Snapshot, Term};
use std::sync::Arc;

/// What a store holds.
#[derive(Clone, Debug)]
pub struct Survey {
    /// Its identity, hard state and the bounds of its log.
    pub stored: Stored,
    /// The last entry that its saved state covers, or 0.
    pub saved: Index,
    /// The snapshot that a node would start from.
    pub snapshot: Option<Snapshot>,
    /// Its newest membership, committed or not. It is empty until there is a cluster or a backup.
    pub membership: Arc<Membership>,
    /// The term of its last entry.
    pub last_term: Term,
    /// The logged time of its last entry.
    pub time: LoggedTime,
    /// Where the node was last said to be, if any membership here has it.
    pub(super) address: Option<Arc<str>>,
}

impl Survey {
    /// Reads and checks the whole log. `table` is the store's, if it has one.
    pub fn of(store: &mut dyn LogStore, table: Option<&dyn Table>) -> Result<Survey, Fault> {
        let stored = store.stored()?;
        let charter = stored.identity.as_ref().and_then(|identity| identity.allegiance.charter()).cloned();
        let (membership, snapshot, last_term) = (Arc::default(), stored.snapshot.clone(), stored.base.term);
        let mut survey =
            Survey { stored, saved: Index(0), snapshot, membership, last_term, time: LoggedTime(0), address: None };
        let Some(charter) = charter else {
            survey.snapshot.clone().inspect(|seeded| survey.begin_at(&seeded.checkpoint));
            return Ok(survey);
        };
        let in_table = table.map(table_checkpoint).transpose()?.flatten();
        let (checkpoint, job) = choose_state(&survey.stored, &charter, in_table, table.is_some());
        survey.snapshot.take_if(|_| !matches!(job, Job::Restore(_)));
        survey.note(&charter.checkpoint().membership);
        survey.begin_at(&checkpoint);
        let stored = survey.stored.clone();
        let mut recovery = Recovery::new(stored.hard_state, stored.base, &checkpoint);
        visit_log(store, &stored, |entry| {
            recovery.push(entry).map_err(Fault::damaged)?;
            let index = entry.position.index;
            match &entry.payload {
                Payload::Data(data) => drop(
                    Record::decode(data.clone())
                        .map_err(|error| Fault::Undecodable { index, cause: error.to_string() })?,
                ),
                Payload::Membership(membership) if index > checkpoint.last.index => survey.note(membership),
                _ => {}
            }
            (survey.last_term, survey.time) = (entry.position.term, entry.time);
            Ok(())
        })?;
        recovery.finish().map_err(Fault::damaged)?;
        Ok(survey)
    }

    /// Like [`of`](Self::of), and also reads all of the snapshot and the table, against their checksums.
    pub fn verified(store: &mut dyn LogStore, table: Option<&dyn Table>) -> Result<Survey, Fault> {
        let survey = Survey::of(store, table)?;
        if let Some(snapshot) = &survey.snapshot {
            open_snapshot(&*store.snapshots(), snapshot)?;
        }
        if let Some(table) = table {
            table.freeze()(&mut |_, _| Ok(()))?;
        }
        Ok(survey)
    }

    /// The last entry that the store knows to be committed.
    pub fn commit(&self) -> Index {
        self.stored.hard_state.commit.max(self.saved)
    }

    fn begin_at(&mut self, checkpoint: &Checkpoint) {
        (self.saved, self.time) = (checkpoint.last.index, checkpoint.time);
        self.note(&checkpoint.membership);
    }

    fn note(&mut self, membership: &Arc<Membership>) {
        let name = self.stored.identity.as_ref().map(|identity| &identity.name);
        let own = membership.peers().filter(|peer| Some(&peer.name) == name).last();
        self.address = own.map(|peer| peer.address).or(self.address.take());
        self.membership = membership.clone();
    }
}
