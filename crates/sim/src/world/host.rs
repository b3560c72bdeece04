//! A computer: an address, a disk that outlives crashes, and at most one process.

use super::clients::Asker;
use super::clock::Clock;
use super::workers::Workers;
use crate::checks::Shadow;
use regnal_clock::Time;
use regnal_core::{FileNumber, Index, Moment, NodeId, WriteNumber};
use regnal_replica::store::MemoryStore;
use regnal_replica::{Caller, Config, Input, Replica};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub(super) const MAX_HOSTS: usize = 10;

/// A host's place in the world's list. Its address is this one digit.
pub(super) type HostId = usize;

/// Names one process, so that its events do not reach the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) host: HostId,
    pub(super) number: u32,
}

pub(super) struct Host {
    pub(super) address: Arc<str>,
    /// The name under which it runs a node. A vacant host has none.
    pub(super) name: Option<Arc<str>>,
    pub(super) disk: Disk,
    pub(super) process: Option<Box<Process>>,
    pub(super) runs: u32,
    /// No fault touches it, or its links to other spared hosts.
    pub(super) is_spared: bool,
    /// Another host has run under the same name.
    pub(super) has_had_rival: bool,
    /// Its Lamport clock after its latest turn.
    pub(super) stamp: Time,
}

/// What is synced. Writes that are not wait in the process's workers, and go with them.
#[derive(Default)]
pub(super) struct Disk {
    pub(super) store: MemoryStore,
    pub(super) synced: Shadow,
    /// How far the table of a machine on disk is known to be synced.
    pub(super) settled: Index,
    /// Of the latest packet from this store.
    pub(super) sent: Time,
    /// The latest snapshot file that was damaged.
    pub(super) damaged: Option<FileNumber>,
}

pub(super) struct Process {
    pub(super) run: Run,
    pub(super) config: Config,
    pub(super) replica: Replica,
    pub(super) clock: Clock,
    pub(super) workers: Workers,
    pub(super) mailbox: Vec<Input>,
    pub(super) askers: BTreeMap<Caller, Asker>,
    pub(super) last_caller: Caller,
    /// It takes no turn before this.
    pub(super) busy_until: Moment,
    pub(super) is_turn_scheduled: bool,
    pub(super) alarm_at: Moment,
    pub(super) is_shutting_down: bool,
    pub(super) observed: Observed,
}

/// What the checks remember of a process.
pub(super) struct Observed {
    /// Its store, once every write that it has asked for is done.
    pub(super) issued: Shadow,
    /// The weight of the entries in each write that it has not yet seen synced.
    pub(super) unsynced: VecDeque<(WriteNumber, usize)>,
    pub(super) commit: Index,
    /// Turns in a row that left a deadline in the past.
    pub(super) overdue_turns: u32,
}

/// The host that an address names.
pub(super) fn host_at(address: &str) -> HostId {
    usize::from(address.as_bytes()[0] - b'0')
}

impl Host {
    pub(super) fn vacant(id: HostId) -> Host {
        Host {
            address: id.to_string().into(),
            name: None,
            disk: Disk::default(),
            process: None,
            runs: 0,
            is_spared: false,
            has_had_rival: false,
            stamp: Time(0),
        }
    }

    pub(super) fn label(&self) -> String {
        format!("{}/{}", self.name.as_deref().unwrap_or("-"), self.address)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    pub(super) fn id(&self) -> Option<NodeId> {
        self.disk.synced.id()
    }

    /// Its store's id, if that store would survive a restart.
    pub(super) fn sound_id(&self) -> Option<NodeId> {
        self.id().filter(|_| !self.disk.is_damaged())
    }

    pub(super) fn process_of(&mut self, run: Run) -> Option<&mut Process> {
        self.process.as_deref_mut().filter(|process| process.run == run)
    }

    pub(super) fn leads(&self) -> bool {
        self.process.as_ref().and_then(|process| process.replica.core()).is_some_and(|core| core.is_leader())
    }
}

impl Disk {
    pub(super) fn snapshot_file(&self) -> Option<FileNumber> {
        self.synced.stored().snapshot.as_ref().map(|snapshot| snapshot.file.number)
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.damaged.is_some() && self.damaged == self.snapshot_file()
    }
}
