//! Processes start, crash and stop, and disks are lost.

use super::clock::{Clock, TRUE_RATE};
use super::host::{Disk, HostId, MAX_HOSTS, Observed, Process, Run};
use super::workers::Workers;
use super::{Event, World};
use crate::Branch;
use crate::checks::is_quorum;
use crate::failure::{Checked, broken, require};
use regnal_core::{LoggedTime, Moment, NodeId};
use regnal_replica::store::{LogStore, StoreError};
use regnal_replica::{Applier, Caller, Cause, Entropy, Fault, Replica, Response};
use std::time::Duration;

/// Wall clocks are anywhere in the year after this.
const EARLIEST_WALL: LoggedTime = LoggedTime(1_700_000_000_000_000);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

impl World<'_> {
    pub(super) fn start(&mut self, at: HostId) -> Checked {
        if self.hosts[at].name.is_none() || self.hosts[at].process.is_some() {
            return Ok(());
        }
        let config = self.configure(at);
        self.announce(|world| {
            format!("start {} with {:?}, {:?}", world.hosts[at].label(), config.peers(), config.cluster_id)
        });
        let entropy = Entropy { seed: self.dice.number(), wall: EARLIEST_WALL + self.dice.within(YEAR) };
        let host = &mut self.hosts[at];
        let snapshots = host.disk.store.snapshots();
        let mut applier = Applier::new(self.workload.machine(), snapshots.clone());
        let replica = match Replica::start(config.clone(), &mut host.disk.store, &mut applier, entropy, Moment(0)) {
            Ok(replica) => replica,
            Err(fault) => return self.handle_stop(at, Err(fault)),
        };
        // A machine on disk needs its snapshot only in the middle of an install, and otherwise removes it.
        host.disk.damaged.take_if(|file| applier.spec().is_on_disk && host.disk.store.files().read(*file).is_none());
        require!(!host.disk.is_damaged(), Snapshot, "{} started from a damaged snapshot", host.label());
        host.disk.settled = replica.snapshot().max(host.disk.settled);
        host.runs += 1;
        let (issued, drift) = (host.disk.synced.clone(), self.dice.below(100) as u64);
        host.process = Some(Box::new(Process {
            run: Run { host: at, number: host.runs },
            config,
            replica,
            clock: Clock::showing(Moment(0), self.now, TRUE_RATE - 50 + drift),
            workers: Workers::new(applier, snapshots),
            mailbox: Vec::new(),
            askers: Default::default(),
            last_caller: Caller(0),
            busy_until: self.now,
            is_turn_scheduled: false,
            alarm_at: Moment::NEVER,
            is_shutting_down: false,
            observed: Observed {
                commit: issued.stored().hard_state.commit,
                issued,
                unsynced: Default::default(),
                overdue_turns: 0,
            },
        }));
        self.wake(at)
    }

    /// Ends a host's process, if it has one, and starts another later.
    pub(super) fn crash(&mut self, at: HostId) -> Checked {
        if let Some(process) = self.hosts[at].process.take() {
            self.announce(|world| format!("{} is down", world.hosts[at].label()));
            self.cut_power(&process)?;
            // A killed process has its connections closed for it. A dead computer just goes silent.
            if self.dice.one_in(2) {
                (0..MAX_HOSTS).for_each(|to| self.close_link(at, to));
                for asker in process.askers.into_values() {
                    self.respond(asker, Response::Lost(Cause::Unreachable("the connection closed".into())));
                }
            }
        }
        self.start_later(at);
        Ok(())
    }

    pub(super) fn start_later(&mut self, at: HostId) {
        let is_quick = self.dice.one_in(3) || self.hosts[at].is_spared;
        let downtime = if is_quick { self.dice.within(self.plan.pace.network * 4) } else { self.spell() };
        self.schedule(downtime, Event::Start(at));
    }

    /// A crash at an awkward step. Founding must survive the loss of any disks, so then it may be a wipe.
    pub(super) fn strike_down(&mut self, at: HostId) -> Checked {
        if self.ledger.leaders() == 0 && self.dice.one_in(self.plan.founding_wipes) {
            self.wipe(at)
        } else {
            self.crash(at)
        }
    }

    pub(super) fn wipe(&mut self, at: HostId) -> Checked {
        self.crash(at)?;
        self.announce(|world| format!("{} has an empty disk", world.hosts[at].label()));
        self.report.reach_if(self.ledger.leaders() == 0, Branch::WipedWhileFounding);
        self.hosts[at].disk = Disk::default();
        Ok(())
    }

    pub(super) fn vacate(&mut self, at: HostId) -> Checked {
        self.wipe(at)?;
        self.hosts[at].name = None;
        Ok(())
    }

    /// Whether every membership that may be in force has a majority of sound disks, leaving out `without`.
    pub(super) fn has_majority(&self, without: Option<NodeId>) -> bool {
        let is_sound = |id| Some(id) != without && self.hosts.iter().any(|host| host.sound_id() == Some(id));
        self.ledger.memberships().all(|members| is_quorum(members, is_sound))
    }

    pub(super) fn may_lose(&self, at: HostId) -> bool {
        self.has_majority(self.hosts[at].id())
    }

    /// A node stopped by itself, or did not start. Does what its message tells an operator to do.
    pub(super) fn handle_stop(&mut self, at: HostId, result: Result<(), Fault>) -> Checked {
        self.announce(|world| format!("{} stopped: {result:?}", world.hosts[at].label()));
        let (host, process) = (&self.hosts[at], self.hosts[at].process.as_ref());
        require!(
            process.is_none_or(|process| process.askers.is_empty()),
            Liveness,
            "{} stopped with requests unanswered",
            host.label()
        );
        let is_retired = |id| self.ledger.memberships().any(|members| members.retired.contains(&id));
        let is_damage = |error: &StoreError| matches!(error, StoreError::Damaged(_));
        let (branch, remedy): (_, fn(&mut Self, HostId) -> Checked) = match result {
            Ok(()) if process.is_some_and(|process| process.is_shutting_down) => (Branch::ShutDown, Self::crash),
            Err(Fault::Store(error)) if is_damage(&error) && host.disk.damaged.is_some() => {
                (Branch::DamageRefused, Self::wipe)
            }
            Err(Fault::Store(error))
                if !is_damage(&error) && process.is_some_and(|process| process.workers.is_disk_failing) =>
            {
                (Branch::DiskFailed, Self::crash)
            }
            Err(Fault::Retired) if host.id().is_some_and(is_retired) => (Branch::Retired, Self::vacate),
            Err(Fault::NameTaken(_)) if host.has_had_rival => {
                (Branch::NameTaken, if self.may_lose(at) { Self::vacate } else { Self::crash })
            }
            Ok(()) => broken!(NoFailure, "{} stopped unasked", host.label()),
            Err(fault) => broken!(NoFailure, "{} stopped: {fault}", host.label()),
        };
        self.report.reach(branch);
        remedy(self, at)
    }
}
