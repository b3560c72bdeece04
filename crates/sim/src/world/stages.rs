//! A run has three stages. Safety is checked in all of them, and liveness in the last two.

use super::clock::{Clock, TRUE_RATE};
use super::host::{HostId, MAX_HOSTS};
use super::{Event, World};
use crate::checks::{CallNumber, is_quorum};
use crate::failure::{Checked, broken, require};
use crate::plan::Pace;
use crate::trace;
use regnal_core::{Moment, ReadId};
use regnal_replica::store::SnapshotStore;
use regnal_replica::{Batch, Done, Job, Response};
use std::time::Duration;

/// How many election timeouts a stage may take. Faults from before it can last for a quarter of them.
const PATIENCE: u32 = 120;
/// The calls that must succeed in the calm.
const WANTED_WRITES: u32 = 20;
const WANTED_READS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Anything may happen to anyone.
    Storm,
    /// A majority is spared, the faults go on around it, and calls from `first` on must succeed.
    Calm {
        until: Moment,
        first: CallNumber,
        writes: u32,
        reads: u32,
    },
    /// All faults and calls have ended, and every member must come to the same state.
    Rest {
        until: Moment,
    },
    Over,
}

impl Stage {
    pub(super) fn note_outcome(&mut self, call: CallNumber, outcome: &Response, is_stale_read: bool) {
        if let Stage::Calm { first, writes, reads, .. } = self
            && call >= *first
        {
            *writes += u32::from(matches!(outcome, Response::Replies(_)));
            *reads += u32::from(matches!(outcome, Response::Answers { .. }) && !is_stale_read);
        }
    }
}

impl World<'_> {
    pub(super) fn review(&mut self) -> Checked {
        self.schedule(self.plan.timeout() / 2, Event::Review);
        self.tend()?;
        let until = self.now + self.patience();
        match self.stage {
            Stage::Storm if self.now.since(Moment(0)) < self.plan.storm => {}
            // A disk can be lost just as a change comes to need it, and founding risks any disks.
            _ if (self.is_founded() || self.awaits_lost_cluster()) && !self.has_majority(None) => {
                self.report.excused = 1;
                self.stage = Stage::Over;
            }
            Stage::Storm => {
                self.stage = Stage::Calm { until, first: self.witness.next_call(), writes: 0, reads: 0 };
                self.spare_a_majority();
            }
            Stage::Calm { writes, reads, .. }
                if writes >= WANTED_WRITES && (reads >= WANTED_READS || !self.workload.has_queries()) =>
            {
                self.stage = Stage::Rest { until };
                (0..MAX_HOSTS).for_each(|at| self.spare(at));
            }
            Stage::Calm { until, writes, reads, .. } => {
                require!(
                    self.now < until,
                    Liveness,
                    "a connected majority served {writes} writes and {reads} reads{}",
                    self.survey()
                );
                self.spare_a_majority();
            }
            Stage::Rest { until } => match self.unrest() {
                Some(unrest) if self.now >= until => {
                    broken!(Liveness, "with no faults or calls, {unrest}{}", self.survey())
                }
                Some(_) => {}
                None => {
                    self.question_machines()?;
                    self.stage = Stage::Over;
                }
            },
            Stage::Over => {}
        }
        Ok(())
    }

    /// How long a stage may take. With the tiniest limits, a log is sent and applied one entry at a time.
    fn patience(&self) -> Duration {
        let entries = self.hosts.iter().map(|host| host.disk.synced.stored().last.0).max().unwrap_or(0);
        let Pace { network, disk, apply, turn } = self.plan.pace;
        let backlog = if self.plan.has_tiny_batches() {
            (network * 2 + disk * 3 + apply + turn * 4) * entries as u32
        } else {
            Duration::ZERO
        };
        self.plan.timeout() * PATIENCE + backlog
    }

    fn is_founded(&self) -> bool {
        self.hosts.iter().any(|host| host.disk.synced.charter().is_some())
    }

    /// A node that is given a cluster id never founds another, even when every disk of that cluster is gone.
    fn awaits_lost_cluster(&self) -> bool {
        self.hosts.iter().filter_map(|host| host.process.as_ref()).any(|process| process.config.cluster_id.is_some())
    }

    /// Spares hosts until they are a majority of every membership that may be in force. Founding needs them all.
    fn spare_a_majority(&mut self) {
        loop {
            let is_spared = |id| self.hosts.iter().any(|host| host.is_spared && host.sound_id() == Some(id));
            let short = self.ledger.memberships().find(|members| !is_quorum(members, is_spared));
            let is_needed = |&at: &HostId| match self.is_founded() {
                true => short.zip(self.hosts[at].sound_id()).is_some_and(|(members, id)| members.is_voter(id)),
                false => self.hosts[at].name.is_some(),
            };
            let needed: Vec<_> = (0..MAX_HOSTS).filter(|&at| !self.hosts[at].is_spared).filter(is_needed).collect();
            let Some(at) = self.dice.choose(needed.into_iter()) else { return };
            self.spare(at);
        }
    }

    fn spare(&mut self, at: HostId) {
        if std::mem::replace(&mut self.hosts[at].is_spared, true) {
            return;
        }
        self.announce(|world| format!("{} is spared", world.hosts[at].label()));
        if let Some(process) = &mut self.hosts[at].process {
            process.clock = Clock::showing(process.clock.read(self.now), self.now, TRUE_RATE);
            process.alarm_at = self.now;
            self.agenda.push(self.now, Event::Alarm(process.run));
        }
        self.schedule(Duration::ZERO, Event::Start(at));
    }

    /// What keeps the cluster from being at rest.
    fn unrest(&self) -> Option<String> {
        let Some(members) = self.ledger.memberships().last().filter(|_| self.ledger.memberships().count() == 1) else {
            return Some("a membership is still not committed".into());
        };
        if members.is_joint() || !members.invited.is_empty() || members.seats.iter().any(|seat| seat.replaces.is_some())
        {
            return Some("a change of members is unfinished".into());
        }
        if let Some(lost) =
            members.seats.iter().find(|seat| self.hosts.iter().all(|host| host.id() != Some(seat.member.id)))
        {
            return Some(format!("the lost disk of {} is not replaced", lost.member.name));
        }
        let roster = self.roster();
        let mut needed =
            (0..MAX_HOSTS).filter(|&at| self.hosts[at].name.as_ref().is_some_and(|name| roster.contains(name)));
        let restless = needed.find_map(|at| Some(format!("{} {}", self.hosts[at].label(), self.unrest_at(at)?)));
        restless.or_else(|| (!self.are_clients_idle()).then(|| "a call never ends".into()))
    }

    fn unrest_at(&self, at: HostId) -> Option<&'static str> {
        let (host, commit) = (&self.hosts[at], self.ledger.commit());
        let Some(process) = &host.process else { return Some("is down") };
        let Some(core) = process.replica.core().filter(|_| self.is_seated(at)) else {
            return Some("is neither let in nor refused");
        };
        let (usage, files) = (process.replica.usage(), host.disk.store.files().list().unwrap_or_default());
        let complaints = [
            (core.leader().is_none(), "knows no leader"),
            (core.last() != commit || process.replica.applied() != commit.index, "is not level with the others"),
            (!process.askers.is_empty(), "has not answered a request"),
            (
                usage != Default::default() || core.followers().iter().any(|follower| follower.window_bytes() > 0),
                "has bytes queued",
            ),
            (files.len() > 1, "keeps old snapshots"),
        ];
        complaints.into_iter().find_map(|(applies, complaint)| applies.then_some(complaint))
    }

    /// Asks every replica the same queries, so that a state that no client happened to read is checked too.
    fn question_machines(&mut self) -> Checked {
        let Some(queries) = (0..4).map(|_| self.workload.query()).collect::<Checked<Option<Batch>>>()? else {
            return Ok(());
        };
        for process in self.hosts.iter_mut().filter_map(|host| host.process.as_mut()) {
            let done = process.workers.applier.run(Job::Query(ReadId(0), queries.clone()));
            if let Done::Answered(_, Response::Answers { at, answers }) = done {
                self.witness.note_answers(at, queries.clone(), answers);
            }
        }
        Ok(())
    }

    /// How every host stands, for a report of a stall.
    fn survey(&self) -> String {
        let memberships =
            self.ledger.memberships().map(|members| format!("\n  members: {}", trace::membership(members)));
        let hosts = (0..MAX_HOSTS).filter(|&at| self.hosts[at].name.is_some()).map(|at| {
            let host = &self.hosts[at];
            let state = host.process.as_ref().map(|process| process.replica.status()).map_or("down".into(), |status| {
                let (role, term, leader) = (status.role, status.term, status.leader.as_deref().unwrap_or("nobody"));
                format!(
                    "{role} in term {term} under {leader}, last {}, commit {}, applied {}",
                    status.last, status.commit, status.applied
                )
            });
            let marks = [
                (host.is_spared, ", spared"),
                (!self.is_seated(at), ", no seat"),
                (host.disk.is_damaged(), ", damaged"),
            ];
            let marks: String = marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
            format!("\n  {}: {state}{marks}", host.label())
        });
        memberships.chain(hosts).collect()
    }
}
