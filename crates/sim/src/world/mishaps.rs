//! What goes wrong, and to whom.

use super::clients::OPERATOR;
use super::clock::{Clock, TRUE_RATE};
use super::host::{HostId, MAX_HOSTS, Process};
use super::network::Cut;
use super::stages::Stage;
use super::workers::Task;
use super::{Event, World};
use crate::Branch;
use crate::failure::Checked;
use regnal_core::Moment;
use regnal_replica::store::SnapshotStore;
use regnal_replica::{Input, Operation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mishap {
    Isolate,
    Split,
    /// Some pairs lose each other, and third hosts still reach both.
    Chain,
    CloseLink,
    Crash,
    Blackout,
    Pause,
    SlowDisk,
    HungDisk,
    FailingDisk,
    SlowApply,
    Drift,
    Jump,
    Shutdown,
    Wipe,
    Damage,
    Duplicate,
    Move,
    Change,
    Transfer,
}

impl Mishap {
    /// Those that are listed twice are drawn more often.
    pub(crate) const KINDS: &[Mishap] = {
        use Mishap::*;
        &[
            Isolate,
            Isolate,
            Split,
            Chain,
            CloseLink,
            Crash,
            Crash,
            Blackout,
            Pause,
            SlowDisk,
            HungDisk,
            FailingDisk,
            SlowApply,
            Drift,
            Jump,
            Shutdown,
            Wipe,
            Damage,
            Duplicate,
            Move,
            Change,
            Change,
            Change,
            Transfer,
        ]
    };
}

impl World<'_> {
    pub(super) fn next_mishap(&mut self) -> Checked {
        if matches!(self.stage, Stage::Rest { .. }) {
            return Ok(());
        }
        let lull = self.dice.within(self.plan.lull * 2);
        self.schedule(lull, Event::Mishap);
        let mishap = self.dice.choose(self.plan.mishaps.iter().copied());
        let Some((mishap, at)) = mishap.zip(self.victim()) else { return Ok(()) };
        self.announce(|world| format!("{mishap:?} at {}", world.hosts[at].label()));
        let until = self.now + self.spell();
        match mishap {
            Mishap::Isolate => self.partition(|host| host == at),
            Mishap::Split => {
                let side = self.dice.number();
                self.partition(|host| host == at || side >> host & 1 == 1);
            }
            Mishap::Chain => self.chain(at, until),
            Mishap::CloseLink => {
                let to = self.dice.choose((0..MAX_HOSTS).filter(|&to| self.hosts[to].name.is_some()));
                self.close_link(at, to.unwrap_or(at));
            }
            Mishap::Crash => self.strike_down(at)?,
            Mishap::Blackout => {
                for host in 0..MAX_HOSTS {
                    if !self.hosts[host].is_spared && !self.dice.one_in(5) {
                        self.crash(host)?;
                    }
                }
            }
            Mishap::Wipe if self.may_lose(at) => {
                self.report.reach_if(self.ledger.leaders() > 0, Branch::Wiped);
                self.wipe(at)?;
            }
            Mishap::Damage if self.may_lose(at) => self.damage(at),
            Mishap::Wipe | Mishap::Damage => {}
            // A leader that is only slow keeps its office, and may be as slow as it likes.
            Mishap::SlowApply | Mishap::SlowDisk if self.stage != Stage::Storm && self.hosts[at].leads() => {}
            Mishap::Duplicate => self.duplicate(at),
            Mishap::Move => self.relocate(at)?,
            // Promise 4 is about a cluster that is left alone.
            Mishap::Change | Mishap::Transfer if self.stage != Stage::Storm => {}
            Mishap::Change | Mishap::Transfer => {
                let transfer = self.hosts[at].name.clone().map(Operation::Transfer);
                if let Some(operation) = if mishap == Mishap::Change { self.draw_change() } else { transfer } {
                    self.submit(OPERATOR, operation);
                    self.flush_client(OPERATOR)?;
                }
            }
            _ => {
                if let Some(mut process) = self.hosts[at].process.take() {
                    self.afflict(&mut process, mishap, until);
                    self.hosts[at].process = Some(process);
                    self.wake(at)?;
                }
            }
        }
        Ok(())
    }

    /// The leader half the time, since most of what can go wrong involves it.
    fn victim(&mut self) -> Option<HostId> {
        let exposed = (0..MAX_HOSTS).filter(|&at| self.hosts[at].name.is_some() && !self.hosts[at].is_spared);
        let leader = self.dice.choose(exposed.clone().filter(|&at| self.hosts[at].leads()));
        leader.filter(|_| self.dice.one_in(2)).or_else(|| self.dice.choose(exposed))
    }

    fn afflict(&mut self, process: &mut Process, mishap: Mishap, until: Moment) {
        let (now, shown, workers) = (self.now, process.clock.read(self.now), &mut process.workers);
        let disk_tasks = [Task::Disk, Task::Files, Task::Save];
        match mishap {
            Mishap::Pause => {
                self.report.reach(Branch::NodePaused);
                process.busy_until = process.busy_until.max(until);
                // A suspended computer's clock may stand still too.
                if self.dice.one_in(2) {
                    let stopped_at = Moment(shown.0.saturating_sub(until.0 - now.0));
                    process.clock = Clock::showing(stopped_at, now, TRUE_RATE);
                }
            }
            Mishap::SlowDisk => disk_tasks.into_iter().for_each(|task| workers.thread(task).slow_until = until),
            Mishap::HungDisk => {
                self.report.reach(Branch::DiskHung);
                let until = until + self.dice.within(self.plan.tuning.raft.stall_timeout);
                disk_tasks.into_iter().for_each(|task| workers.thread(task).hung_until = until);
            }
            Mishap::FailingDisk => workers.is_disk_failing = true,
            Mishap::SlowApply => workers.thread(Task::Apply).slow_until = until,
            Mishap::Drift => process.clock = Clock::showing(shown, now, self.dice.pick(&[128, 512, 2048, 4096])),
            Mishap::Jump => {
                self.report.reach(Branch::ClockJumped);
                let leap = until.0 - now.0;
                let shown = if self.dice.one_in(3) { shown.0.saturating_sub(leap) } else { shown.0 + leap };
                process.clock = Clock::showing(Moment(shown), now, TRUE_RATE);
            }
            _ => {
                process.is_shutting_down = true;
                process.mailbox.push(Input::Shutdown);
            }
        }
    }

    fn draw_cut(&mut self) -> Cut {
        let period = self.dice.around(self.plan.timeout() / 2);
        self.dice.pick(&[Cut::Whole, Cut::Whole, Cut::Whole, Cut::Bulk, Cut::Flapping(period), Cut::Clogged])
    }

    /// Cuts the links between the hosts that are `inside` and the rest, in one direction or both.
    fn partition(&mut self, inside: impl Fn(HostId) -> bool) {
        let (cut, until) = (self.draw_cut(), self.now + self.spell() + self.spell());
        let (outward, inward) = self.dice.pick(&[(true, true), (true, true), (true, false), (false, true)]);
        self.announce(|_| {
            let side: Vec<_> = (0..MAX_HOSTS).filter(|&host| inside(host)).collect();
            format!("{cut:?} cut around {side:?} until {:.6}s, out {outward}, in {inward}", until.0 as f64 / 1e9)
        });
        for from in 0..MAX_HOSTS {
            for to in (0..MAX_HOSTS).filter(|&to| inside(to) != inside(from)) {
                if if inside(from) { outward } else { inward } {
                    self.network.cut(from, to, cut, until);
                }
            }
        }
    }

    fn chain(&mut self, at: HostId, until: Moment) {
        let cut = self.draw_cut();
        for one in 0..MAX_HOSTS {
            for other in 0..one {
                if self.dice.one_in(if one == at || other == at { 2 } else { 5 }) {
                    self.network.cut(one, other, cut, until);
                    self.network.cut(other, one, cut, until);
                }
            }
        }
    }

    /// A leader's snapshot is read only when a follower needs it, so that is when damage matters most.
    pub(super) fn spoil_offer(&mut self, at: HostId) {
        let is_planned = !self.hosts[at].is_spared && self.plan.mishaps.contains(&Mishap::Damage);
        if is_planned && self.dice.one_in(10) && self.may_lose(at) {
            self.announce(|world| format!("Damage at {}", world.hosts[at].label()));
            self.damage(at);
        }
    }

    /// Flips a bit of the current snapshot, cuts it short or removes it.
    fn damage(&mut self, at: HostId) {
        let disk = &mut self.hosts[at].disk;
        let Some(number) =
            disk.snapshot_file().filter(|&file| !disk.is_damaged() && disk.store.files().read(file).is_some())
        else {
            return;
        };
        let files = disk.store.files();
        let mut contents = files.read(number).unwrap_or_default().to_vec();
        let place = self.dice.below(contents.len());
        match self.dice.below(4) {
            0 => files.remove(number).expect("memory does not fail"),
            1 => files.replace(number, contents[..place].to_vec()),
            _ => {
                contents[place] ^= 1 << self.dice.below(8);
                files.replace(number, contents);
            }
        }
        disk.damaged = Some(number);
    }

    /// Strikes a host that has just taken `step`, if the plan says so. Says whether it is to crash.
    pub(super) fn ambush(&mut self, at: HostId, step: Branch) -> bool {
        let odds = self.plan.ambushes.iter().find(|(planned, _)| *planned == step).map_or(0, |(_, odds)| *odds);
        if self.hosts[at].is_spared || !self.dice.one_in(odds) {
            return false;
        }
        self.announce(|world| format!("ambush at {} ({step:?})", world.hosts[at].label()));
        if self.dice.one_in(3) {
            self.partition(|host| host == at);
            return false;
        }
        self.report.reach(step);
        true
    }
}
