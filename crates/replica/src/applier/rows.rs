//! For a machine on disk, the applier's own state goes into the same table and the same batch as the
//! machine's writes. Whatever a crash leaves of the table is then the whole state at one entry.

use super::{Applier, Keys, Sessions};
use crate::machine::{Space, Transaction};
use crate::store::{LogStore, Table};
use crate::wire::Wire;
use crate::{Fault, KeyedReply, SessionId, SessionState, SnapshotHeader};
use regnal_core::Checkpoint;
use std::sync::Arc;

fn session_key(id: SessionId) -> Vec<u8> {
    [id.epoch.0.to_be_bytes(), id.index.0.to_be_bytes()].concat()
}

/// Oldest first, which is the order in which they expire.
fn request_key(known: &KeyedReply) -> Vec<u8> {
    [&known.applied_at.0.to_be_bytes()[..], &known.key].concat()
}

fn decode<T: Wire>(bytes: bytes::Bytes) -> Result<T, Fault> {
    T::decode(bytes).map_err(|error| Fault::damaged(format!("a row of the state's table is unreadable: {error}")))
}

/// How far the state in a table has got, unless it has none.
pub(crate) fn table_checkpoint(table: &dyn Table) -> Result<Option<Checkpoint>, Fault> {
    table.get(&Space::Header.key(&[]))?.map(|row| Ok(decode::<SnapshotHeader>(row)?.checkpoint)).transpose()
}

impl Applier {
    /// Moves a machine on disk onto the store's table, and takes up the state there. Gives its checkpoint,
    /// unless the table is new or a restore into it was cut short.
    pub(crate) fn open_table(&mut self, store: &mut dyn LogStore) -> Result<Option<Checkpoint>, Fault> {
        let Some(state) = self.machine.transaction() else { return Ok(None) };
        *state = Transaction::new(store.table()?);
        // The log and the snapshot will be dropped on the strength of what is found here.
        state.table().sync()?;
        let header = state.get_in(Space::Header, &[]);
        state.check()?;
        let Some(header) = header else { return Ok(state.clear().map(|()| None)?) };
        let sessions =
            state.all_in(Space::Session).map(|(_, row)| decode::<SessionState>(row)).collect::<Result<_, _>>()?;
        let keys =
            state.all_in(Space::RequestKey).map(|(_, row)| decode::<Arc<KeyedReply>>(row)).collect::<Result<_, _>>()?;
        state.check()?;
        let header = SnapshotHeader { sessions, keys, ..decode(header)? };
        let checkpoint = header.checkpoint.clone();
        self.adopt(header)?;
        self.sessions.take_changes().for_each(drop);
        self.keys.take_changes().for_each(drop);
        Ok(Some(checkpoint))
    }

    /// Takes the library's part of a saved state.
    pub(super) fn adopt(&mut self, header: SnapshotHeader) -> Result<(), Fault> {
        self.spec.id().check(&header.machine)?;
        self.begin(header.checkpoint);
        self.limits = header.limits;
        self.sessions = Sessions::new(header.sessions, self.spec.is_on_disk);
        self.keys = Keys::new(header.keys, self.spec.is_on_disk);
        Ok(())
    }

    /// Writes all that has changed to the table, as one batch.
    pub(super) fn commit(&mut self) -> Result<(), Fault> {
        let Some(state) = self.machine.transaction() else { return Ok(()) };
        for (id, session) in self.sessions.take_changes() {
            state.set_in(Space::Session, &session_key(id), session.map(Wire::encode));
        }
        for (known, is_kept) in self.keys.take_changes() {
            state.set_in(Space::RequestKey, &request_key(&known), is_kept.then(|| known.encode()));
        }
        let checkpoint = self.checkpoint.clone().expect("an applier on disk is told where the log begins");
        let (machine, limits) = (self.spec.id(), self.limits);
        let header = SnapshotHeader { machine, checkpoint, limits, sessions: Vec::new(), keys: Vec::new() };
        state.set_in(Space::Header, &[], Some(header.encode()));
        Ok(state.commit()?)
    }
}
