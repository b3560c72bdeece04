//! A member at work: passes each input and each word of the core to the part that it concerns.

use super::apply_queue::ApplyQueue;
use super::archive::Archive;
use super::desk::Desk;
use super::download::Download;
use super::outbox::{IssuedWrite, Outbox};
use super::steward::Steward;
use super::{Caller, Effect, note};
use crate::machine::Spec;
use crate::wire::Wire;
use crate::{Charter, Config, Content, Done, FileDone, FileJob, Record, Report, Request, Tuning};
use regnal_core::{Checkpoint, Core, Effect as CoreEffect, Member, Membership, Moment, NodeId, RoleKind, Snapshot};
use regnal_core::{MAX_MEMBERS, Transition};
use std::{collections::VecDeque, sync::Arc};

#[derive(Debug)]
pub(super) struct Serving {
    pub(super) core: Core,
    pub(super) desk: Desk,
    pub(super) queue: ApplyQueue,
    pub(super) archive: Archive,
    pub(super) went_back: bool,
    pub(super) is_retired: bool,
    tuning: Tuning,
    pub(super) download: Option<Download>,
    steward: Steward,
    addresses: Addresses,
    /// The committed membership that has been acted on.
    committed: Option<Arc<Membership>>,
    is_handing_over: bool,
    give_way_at: Moment,
}

/// Where members last said that they are. A lagging node's membership may lack the leader, or have
/// its old address, so a sender's own word comes first.
#[derive(Debug, Default)]
pub(super) struct Addresses(VecDeque<Arc<Member>>);

impl Addresses {
    fn note(&mut self, member: &Arc<Member>) {
        match self.0.iter_mut().find(|known| known.id == member.id) {
            Some(known) if known.address == member.address => {}
            Some(known) => *known = member.clone(),
            None => {
                self.0.truncate(2 * MAX_MEMBERS);
                self.0.push_front(member.clone());
            }
        }
    }

    pub(super) fn find<'a>(&'a self, core: &'a Core, id: NodeId) -> Option<&'a Member> {
        let heard = self.0.iter().find(|known| known.id == id).map(Arc::as_ref);
        heard.or_else(|| core.membership().seat(id).map(|seat| &seat.member))
    }
}

/// What the parts of a serving replica share.
pub(super) struct Parts<'a> {
    pub(super) core: &'a mut Core,
    pub(super) out: &'a mut Outbox,
    addresses: &'a Addresses,
}

impl Parts<'_> {
    pub(super) fn send(&mut self, to: NodeId, content: Content) {
        if let Some(member) = self.addresses.find(self.core, to) {
            self.out.send(member, content);
        }
    }
}

macro_rules! parts {
    ($serving:expr, $out:expr) => {
        &mut Parts { core: &mut $serving.core, out: $out, addresses: &$serving.addresses }
    };
}

impl Serving {
    pub(super) fn new(
        config: &Config,
        spec: Spec,
        charter: &Charter,
        core: Core,
        at: Checkpoint,
        archive: Archive,
    ) -> Serving {
        Serving {
            core,
            desk: Desk::new(config, spec, charter.epoch, at.last.index),
            queue: ApplyQueue::new(charter, at, config.tuning.apply_queue_bytes),
            archive,
            went_back: false,
            is_retired: false,
            tuning: config.tuning,
            download: None,
            steward: Steward::new(config.tuning.raft),
            addresses: Addresses::default(),
            committed: None,
            is_handing_over: false,
            give_way_at: Moment::default(),
        }
    }

    pub(super) fn member<'a>(&'a self, id: NodeId, out: &'a Outbox) -> Option<&'a Member> {
        if id == out.me.id { Some(&out.me) } else { self.addresses.find(&self.core, id) }
    }

    pub(super) fn name_of(&self, id: NodeId, out: &Outbox) -> Option<Arc<str>> {
        self.member(id, out).map(|member| member.name.clone())
    }

    pub(super) fn handle_request(&mut self, out: &mut Outbox, caller: Caller, request: Request) {
        self.desk.handle_local(parts!(self, out), caller, request);
    }

    pub(super) fn handle_content(&mut self, out: &mut Outbox, from: Arc<Member>, content: Content) {
        self.addresses.note(&from);
        let parts = parts!(self, out);
        match content {
            Content::Raft(message) => parts.core.handle_message(from.id, message),
            Content::Forward { term, ticket, request } => self.desk.handle_forward(parts, from, term, ticket, request),
            Content::Answer { ticket, response } => self.desk.handle_answer(parts.out, ticket, response),
            Content::Fetch { file, offset, length } => self.archive.handle_fetch(parts, from.id, file, offset, length),
            Content::Chunk { file, offset, data, checksum } => {
                if let Some(download) = &mut self.download {
                    download.handle_chunk(parts.out, from.id, file, offset, data, checksum);
                }
            }
            Content::Hello { .. } | Content::Greeting { .. } | Content::Propose { .. } | Content::Call(_) => {}
        }
    }

    /// What to tell the sender of a hello, if there is more to tell than who the members are.
    pub(super) fn judge_hello(&mut self, out: &mut Outbox, from: &Arc<Member>) -> Option<Report> {
        if self.core.committed_membership().retired.contains(&from.id) {
            return Some(Report::Retired);
        }
        if self.core.membership().seat(from.id).is_some() {
            self.addresses.note(from);
            return None;
        }
        self.steward.judge_claim(parts!(self, out), from)
    }

    pub(super) fn handle_synced(&mut self, out: &mut Outbox, write: IssuedWrite) {
        if let Some(snapshot) = write.snapshot {
            if snapshot.checkpoint.last.index > self.queue.queued().last.index {
                self.archive.begin_restore();
                self.queue.restore(out, snapshot.clone());
            }
            self.archive.make_current(out.now, snapshot);
        }
        if let Some(number) = write.core_number {
            self.core.handle_synced(number);
        }
    }

    pub(super) fn handle_done(&mut self, out: &mut Outbox, done: Done) {
        match done {
            Done::Applied { through, responses, batches, due } => {
                self.queue.note_applied(through, due);
                self.desk.handle_applied(out, responses);
                // Subscribers follow this cluster only, and not the replay of what it took over.
                self.desk.record_history(out, through, batches.filter(|_| self.queue.era_of(through).is_none()));
            }
            Done::Answered(id, response) => self.desk.handle_answered(out, id, response),
            Done::Captured(save) => out.emit(Effect::Save(save)),
            Done::Failed(_) => unreachable!("a failure stops the replica"),
        }
    }

    pub(super) fn handle_file_done(&mut self, out: &mut Outbox, done: FileDone) {
        match done {
            FileDone::Read { peer, file, offset, chunk } => {
                self.archive.handle_read(parts!(self, out), peer, file, offset, chunk)
            }
            FileDone::Verified(file, is_whole) => self.archive.handle_verified(out, file, is_whole),
            FileDone::Settled(through) => self.archive.handle_settled(through),
            FileDone::Saved(snapshot) => self.archive.handle_saved(out, snapshot),
            FileDone::Staged(number, bytes) => {
                if let Some(download) = &mut self.download {
                    download.handle_staged(out.now, number, bytes);
                }
            }
            FileDone::Finished(file) => {
                let Some(download) = self.download.take_if(|download| download.local() == file.number) else { return };
                match download.into_snapshot(file) {
                    Some(snapshot) if self.core.install(&snapshot.checkpoint) => {
                        note!(info, out, at = %snapshot.checkpoint.last, bytes = file.length, "installing a snapshot");
                        self.archive.record(out, snapshot);
                    }
                    _ => out.emit(Effect::File(FileJob::Remove(file.number))),
                }
            }
            FileDone::Removed => {}
            FileDone::Failed(_) => unreachable!("a failure stops the replica"),
        }
    }

    pub(super) fn absorb(&mut self, out: &mut Outbox) {
        while let Some(effect) = self.core.poll_effect() {
            match effect {
                CoreEffect::Send { to, message } => parts!(self, out).send(to, Content::Raft(message)),
                CoreEffect::Write(number, write) => out.issue(Some(number), write),
                CoreEffect::Load(load) => out.emit(Effect::Load(load)),
                CoreEffect::ReadReady { id, index } => self.desk.handle_read_ready(out, id, index),
                CoreEffect::WantsSnapshot(peer) => self.archive.offer(parts!(self, out), peer),
                CoreEffect::Offered { from, snapshot } => self.handle_offer(out, from, *snapshot),
                CoreEffect::Changed(transition) => self.handle_transition(out, transition),
                CoreEffect::WentBack { .. } => self.went_back = true,
            }
        }
        if !self.committed.as_ref().is_some_and(|known| Arc::ptr_eq(known, self.core.committed_membership())) {
            self.handle_new_membership(out);
        }
    }

    fn handle_transition(&mut self, out: &mut Outbox, transition: Transition) {
        let Transition { role, term, leader, reason } = transition;
        let leader = leader.and_then(|id| self.name_of(id, out));
        note!(info, out, %term, leader = leader.as_deref(), "now {role}: {reason}");
        self.desk.handle_transition(out);
        self.steward.forget_claims();
        if role == RoleKind::Leader {
            // Declined only if the office is lost already.
            let _ = self.core.propose(Record::Limits(self.tuning.sessions).encode());
        }
        out.emit(Effect::Changed(transition));
    }

    fn handle_new_membership(&mut self, out: &mut Outbox) {
        let new = self.core.committed_membership().clone();
        self.is_retired = new.retired.contains(&out.me.id);
        let Some(old) = self.committed.replace(new.clone()) else { return };
        note!(info, out, "members: {}", super::change::describe(&new));
        for Member { id, address, .. } in old.seats.iter().map(|seat| &seat.member) {
            match new.seat(*id) {
                Some(seat) if seat.member.address != *address => self.addresses.0.retain(|known| known.id != *id),
                None if self.core.is_leader() && *id != out.me.id && new.retired.contains(id) => {
                    out.send_to(
                        address.clone(),
                        Some(*id),
                        Content::Greeting { ticket: None, report: Box::new(Report::Retired) },
                    );
                }
                _ => {}
            }
        }
    }

    fn handle_offer(&mut self, out: &mut Outbox, from: NodeId, snapshot: Snapshot) {
        let term = self.core.hard_state().term;
        if self.download.as_mut().is_some_and(|download| download.outranks(out.now, from, term, &snapshot)) {
            return;
        }
        note!(info, out, at = %snapshot.checkpoint.last, bytes = snapshot.file.length, "fetching a snapshot");
        let download = Download::new(&self.tuning, out.now, from, term, snapshot, self.archive.new_file());
        if let Some(abandoned) = self.download.replace(download) {
            out.emit(Effect::File(FileJob::Remove(abandoned.local())));
        }
    }

    pub(super) fn flush(&mut self, out: &mut Outbox) {
        self.steward.review_heirs(parts!(self, out));
        self.give_way_while_restoring(out.now);
        let is_idle = self.queue.applied() == self.core.last().index;
        if self.core.is_leader() && is_idle && self.queue.due().is_some_and(|due| due <= self.core.logged_now()) {
            // Declined only during a handover, and then the next leader's first entry moves the time on.
            let _ = self.core.propose(Record::Tick.encode());
        }
        self.queue.fill(out, &mut self.core, &mut self.archive);
        self.archive.flush(parts!(self, out), &self.queue);
        self.core.flush();
        self.absorb(out);
        self.desk.flush(parts!(self, out), self.queue.queued().last.index);
        if let Some(abandoned) = self.download.take_if(|download| download.is_pointless(out.now, &self.core)) {
            out.emit(Effect::File(FileJob::Remove(abandoned.local())));
        }
        if let Some(download) = &mut self.download {
            download.fetch(parts!(self, out));
        }
    }

    /// A leader answers writes as it applies them, so one that is restoring a large snapshot would hold them all up.
    fn give_way_while_restoring(&mut self, now: Moment) {
        if self.queue.is_restoring()
            && self.core.is_established()
            && now >= self.give_way_at
            && let Some(successor) = self.core.best_successor().filter(|&id| self.core.is_caught_up(id))
        {
            // The successor may be restoring too, and hand back.
            self.give_way_at = now + self.tuning.raft.stall_timeout;
            // Declined only while another handover is under way, which serves as well.
            let _ = self.core.transfer(successor);
        }
    }

    pub(super) fn next_deadline(&self) -> Moment {
        let download_at = self.download.as_ref().map_or(Moment::NEVER, Download::next_deadline);
        self.core.next_deadline().min(self.desk.next_deadline()).min(download_at)
    }

    pub(super) fn begin_handover(&mut self) {
        if let Some(successor) = self.core.best_successor().filter(|&id| self.core.is_live(id)) {
            // Declined only while another handover is under way, which serves as well.
            let _ = self.core.transfer(successor);
            self.is_handing_over = true;
        }
    }

    /// Whether the successor may still need this node's entries or its vote.
    pub(super) fn is_handing_over(&self) -> bool {
        let has_successor = self.core.leader().is_some() && !self.core.is_leader();
        let is_done = has_successor || (self.is_retired && !self.core.is_leader());
        self.is_handing_over && !is_done
    }
}
