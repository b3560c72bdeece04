//! Shows the checks what a process does.

use super::World;
use super::host::Process;
use crate::Branch;
use crate::failure::{Checked, broken, require};
use regnal_core::{Body, Core, Entry, Index, LogStart, Message, RoleKind, WriteNumber};
use regnal_replica::store::Write;
use regnal_replica::{Content, Effect, Packet};

/// More than any request of a simulated client weighs beyond its commands.
const REQUEST_OVERHEAD: usize = 256;
/// A real driver would spin on a deadline that stays in the past.
const MAX_OVERDUE_TURNS: u32 = 20;

impl World<'_> {
    pub(super) fn inspect_effect(&mut self, process: &mut Process, effect: &Effect) -> Checked {
        match effect {
            Effect::Send(_, packet) => self.inspect_packet(process, packet),
            Effect::Write(number, write) => self.inspect_write(process, *number, write),
            Effect::Changed(transition) if transition.role == RoleKind::Leader => {
                self.ledger.note_leader(transition.term, process.replica.id())
            }
            _ => Ok(()),
        }
    }

    fn inspect_packet(&mut self, process: &Process, packet: &Packet) -> Checked {
        let disk = &mut self.hosts[process.run.host].disk;
        require!(
            packet.stamp > disk.sent,
            NoGoingBack,
            "{} stamped {} after {}",
            packet.from.name,
            packet.stamp,
            disk.sent
        );
        disk.sent = packet.stamp;
        if let Content::Raft(Message { term, body: Body::Append { .. } | Body::Heartbeat { .. } }) = packet.content {
            self.ledger.check_leads(term, packet.from.id)?;
        }
        disk.synced.check_backs(packet, &self.ledger)
    }

    fn inspect_write(&mut self, process: &mut Process, number: WriteNumber, write: &Write) -> Checked {
        let (observed, entries) = (&mut process.observed, &write.log.entries);
        let last = observed.issued.stored().last;
        match write.log.start {
            Some(LogStart::Reset(base)) => {
                self.report.reach(Branch::Installed);
                self.report.reach_if(last > base.index, Branch::InstalledOverConflict);
            }
            Some(LogStart::Compact(_)) => self.report.reach(Branch::Compacted),
            None => self
                .report
                .reach_if(entries.first().is_some_and(|first| first.position.index <= last), Branch::Truncated),
        }
        observed.issued.apply(write, self.hosts[process.run.host].disk.settled)?;
        observed.unsynced.push_back((number, entries.iter().map(Entry::weight).sum()));
        self.ledger.note_entries(process.replica.id(), entries, &observed.issued)
    }

    /// Looks at a process after its turn. One that has stopped did not flush, so its writes lag its state.
    pub(super) fn inspect_state(&mut self, process: &mut Process, has_stopped: bool) -> Checked {
        let is_overdue = process.replica.next_deadline() <= process.clock.read(self.now);
        process.observed.overdue_turns = if is_overdue { process.observed.overdue_turns + 1 } else { 0 };
        require!(
            process.observed.overdue_turns < MAX_OVERDUE_TURNS,
            Liveness,
            "a flush leaves its deadline in the past"
        );
        let Some(core) = process.replica.core().filter(|core| !has_stopped || core.is_leader()) else { return Ok(()) };
        let (commit, earlier) = (core.hard_state().commit, process.observed.commit);
        require!(commit >= earlier, NoGoingBack, "the commit index fell from {earlier} to {commit}");
        if commit > earlier {
            self.inspect_commit(process, commit)?;
        }
        self.ledger.judge_changes()?;
        if !has_stopped {
            self.inspect_queues(process, core)?;
        }
        process.observed.commit = commit;
        Ok(())
    }

    fn inspect_commit(&mut self, process: &Process, commit: Index) -> Checked {
        let Some(position) = process.observed.issued.position_at(commit) else {
            broken!(Agreement, "entry {commit} is committed, and is not in the log");
        };
        // Nobody can tell any more what a lost disk held.
        let is_synced_on = |id| {
            self.hosts.iter().find(|host| host.id() == Some(id)).is_none_or(|host| host.disk.synced.holds(position))
        };
        self.ledger.note_commit(position, is_synced_on, &mut self.report)
    }

    fn inspect_queues(&self, process: &Process, core: &Core) -> Checked {
        let (tuning, usage, entry) = (&self.plan.tuning, process.replica.usage(), self.ledger.heaviest_entry());
        let unsynced = process.observed.unsynced.iter().map(|(_, weight)| weight).sum();
        let window = core.followers().iter().map(|follower| follower.window_bytes()).max().unwrap_or(0);
        let queues = [
            (
                "requests",
                usage.pending_bytes,
                tuning.max_pending_bytes.max(self.witness.heaviest_call() + REQUEST_OVERHEAD),
            ),
            (
                "entries to apply",
                usage.apply_queue_bytes,
                tuning.apply_queue_bytes + entry.max(tuning.apply_queue_bytes / 8),
            ),
            ("entries in memory", usage.tail_bytes, tuning.raft.tail_bytes.max(unsynced)),
            ("entries in flight", window, tuning.raft.window_bytes + entry.max(tuning.raft.append_bytes)),
        ];
        for (what, bytes, limit) in queues {
            require!(bytes <= limit, Bounds, "{bytes} bytes of {what} are over the limit of {limit}");
        }
        Ok(())
    }
}
