//! Recent history, and the subscribers that wait for more. They pull, so a slow one holds up nothing.

use super::{Desk, Pending};
use crate::replica::outbox::Outbox;
use crate::replica::serving::Parts;
use crate::{AppliedBatch, Cause, Epoch, Page, Response};
use regnal_core::{Index, Moment};
use std::{collections::VecDeque, time::Duration};

/// A page ends with the batch that takes it past this.
const PAGE_BYTES: usize = 1 << 20;
/// The longest that a subscriber goes without an answer. It must not take a quiet node for a dead one.
const LONGEST_SILENCE: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct History {
    pub(super) epoch: Epoch,
    /// Every batch applied from `first` up to, but not including, `next`.
    batches: VecDeque<AppliedBatch>,
    bytes: usize,
    first: Index,
    next: Index,
    /// In order of deadline.
    pub(super) waiting: VecDeque<(Index, Moment, Pending)>,
}

impl History {
    pub(super) fn new(epoch: Epoch, applied: Index) -> History {
        let (first, next) = (applied.next(), applied.next());
        History { epoch, batches: VecDeque::new(), bytes: 0, first, next, waiting: VecDeque::new() }
    }

    fn page(&self, first: Index) -> Response {
        if first < self.first {
            return Response::Refused(Cause::Compacted { oldest: self.first });
        }
        let (mut page, mut bytes) = (Page { epoch: self.epoch, batches: Vec::new(), next: self.next.max(first) }, 0);
        for batch in self.batches.range(self.batches.partition_point(|batch| batch.entry.index < first)..) {
            if bytes >= PAGE_BYTES {
                page.next = batch.entry.index;
                break;
            }
            bytes += batch.weight();
            page.batches.push(batch.clone());
        }
        Response::History(page)
    }

    fn has_news(&self, first: Index) -> bool {
        first < self.first || self.batches.back().is_some_and(|last| last.entry.index >= first)
    }
}

impl Desk {
    pub(super) fn follow(&mut self, out: &mut Outbox, pending: Pending, epoch: Option<Epoch>, first: Index) {
        if epoch.is_some_and(|epoch| epoch != self.history.epoch) {
            let why = "that position is from another cluster, or from before this one was restored";
            self.budget.respond(out, pending, Response::Refused(Cause::Invalid(why.into())));
        } else if self.history.has_news(first) {
            self.budget.respond(out, pending, self.history.page(first));
        } else {
            let until = out.now + self.tuning.raft.election_timeout.min(LONGEST_SILENCE);
            self.history.waiting.push_back((first, until, pending));
        }
    }

    /// The applier has reached `through`, by way of `batches`, or with `None`, by way of a snapshot.
    pub(in crate::replica) fn record_history(
        &mut self,
        out: &mut Outbox,
        through: Index,
        batches: Option<Vec<AppliedBatch>>,
    ) {
        let history = &mut self.history;
        history.next = through.next();
        match batches {
            None => (history.batches, history.bytes, history.first) = (VecDeque::new(), 0, history.next),
            Some(batches) => {
                history.bytes += batches.iter().map(AppliedBatch::weight).sum::<usize>();
                history.batches.extend(batches);
            }
        }
        for _ in 0..history.waiting.len() {
            match history.waiting.pop_front() {
                Some((first, _, pending)) if history.has_news(first) => {
                    self.budget.respond(out, pending, history.page(first))
                }
                still_waiting => history.waiting.extend(still_waiting),
            }
        }
        while history.bytes > self.tuning.history_bytes
            && let Some(oldest) = history.batches.pop_front()
        {
            (history.bytes, history.first) = (history.bytes - oldest.weight(), oldest.entry.index.next());
        }
    }

    /// Tells subscribers that there is no news, or if this node could not know, to ask elsewhere.
    pub(super) fn expire_follows(&mut self, parts: &mut Parts) {
        let Parts { core, out, .. } = parts;
        while let Some((first, _, pending)) = self.history.waiting.pop_front_if(|(_, until, _)| *until <= out.now) {
            let response = match core.leader() {
                None => Response::Refused(Cause::NoLeader),
                Some(_) if core.heard_commit() >= self.history.next.max(first) => {
                    Response::Refused(Cause::NotReady("the node is behind the leader".into()))
                }
                Some(_) => self.history.page(first),
            };
            self.budget.respond(out, pending, response);
        }
    }
}
