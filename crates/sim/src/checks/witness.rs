//! Linearizability with no search: the committed log says in which order calls took effect.
//!
//! A call takes effect at the first entry that carries it and that the replicas do not refuse. The witness
//! keeps no session table. If a replica applies a retry again, or applies what it says that it refused, its
//! replies part from those of the replay.

use super::Ledger;
use super::replay::Replay;
use crate::failure::{Checked, broken, require};
use crate::subject::Workload;
use crate::{Branch, Report, trace};
use regnal_core::{Entry, Index, LogPosition, Payload};
use regnal_replica::machine::{Context, Machine, Position};
use regnal_replica::wire::Wire;
use regnal_replica::{
    Batch, Cause, Epoch, Freshness, Operation, Page, Record, Response, SealedBatch, Sequence, SessionId,
};
use std::collections::BTreeMap;

/// Numbers the calls of all clients, in the order in which they began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallNumber(usize);

pub(crate) struct Witness {
    replay: Replay,
    calls: Vec<Call>,
    seals: BTreeMap<(SessionId, Sequence), CallNumber>,
    /// The first replica's response to each entry that has been applied.
    responses: Vec<Option<Response>>,
    /// The call that took effect at each index.
    effects: BTreeMap<Index, CallNumber>,
    /// The highest index that a finished call has shown its caller.
    seen: Index,
    heaviest_call: usize,
}

struct Call {
    operation: Operation,
    /// What had been seen when it began.
    floor: Index,
    effect: Option<(Index, Batch)>,
    outcome: Option<Response>,
}

impl Witness {
    pub(crate) fn new(machine: Box<dyn Machine>) -> Witness {
        let replay = Replay::new(machine);
        Witness {
            replay,
            calls: Vec::new(),
            seals: BTreeMap::new(),
            responses: Vec::new(),
            effects: BTreeMap::new(),
            seen: Index(0),
            heaviest_call: 0,
        }
    }

    /// The number that the next call will have.
    pub(crate) fn next_call(&self) -> CallNumber {
        CallNumber(self.calls.len())
    }

    /// The most bytes that one call has carried.
    pub(crate) fn heaviest_call(&self) -> usize {
        self.heaviest_call
    }

    pub(crate) fn begin(&mut self, operation: Operation) -> CallNumber {
        self.heaviest_call = self.heaviest_call.max(match &operation {
            Operation::Write { commands, keys } => commands.bytes().len() + keys.bytes().len(),
            Operation::Read(queries, _) => queries.bytes().len(),
            _ => 0,
        });
        let number = self.next_call();
        self.calls.push(Call { operation, floor: self.seen, effect: None, outcome: None });
        number
    }

    pub(crate) fn is_stale_read(&self, call: CallNumber) -> bool {
        matches!(self.calls[call.0].operation, Operation::Read(_, Freshness::Stale))
    }

    pub(crate) fn note_attempt(&mut self, call: CallNumber, batch: &SealedBatch) -> Checked {
        let first = *self.seals.entry((batch.session, batch.sequence)).or_insert(call);
        require!(first == call, AtMostOnce, "calls {} and {} have the same session and number", first.0, call.0);
        Ok(())
    }

    /// A replica has applied the entries from `first` through `last`.
    pub(crate) fn note_applied(
        &mut self,
        (first, last): (Index, Index),
        responses: &[(LogPosition, Response)],
        ledger: &Ledger,
        report: &mut Report,
    ) -> Checked {
        let mut responses = responses.iter().peekable();
        for index in (first.0..=last.0).map(Index) {
            let response = responses.next_if(|(position, _)| position.index == index).map(|(_, response)| response);
            if let Some(known) = self.responses.get(index.0 as usize - 1) {
                let [one, other] = [known.as_ref(), response].map(|response| move || response.map(trace::response));
                require!(known.as_ref() == response, Agreement, "entry {index} gave {:?} and {:?}", one(), other());
            } else {
                let (entry, charter) = ledger.committed_entry(index).zip(ledger.charter()).expect("it is committed");
                self.judge(charter.epoch, entry, response, report)?;
                self.responses.push(response.cloned());
            }
        }
        Ok(())
    }

    fn judge(&mut self, epoch: Epoch, entry: &Entry, response: Option<&Response>, report: &mut Report) -> Checked {
        let (Payload::Data(data), LogPosition { term, index }) = (&entry.payload, entry.position) else {
            return Ok(());
        };
        match (Record::decode(data.clone()), response) {
            (Ok(Record::Limits(limits)), _) => self.replay.key_lifetime = limits.key_lifetime,
            (Ok(Record::Tick), _) => report.reach(Branch::Ticked),
            (Ok(Record::Write(batch)), Some(Response::Replies(replies))) => {
                let context = Context { position: Position { epoch, term, index, offset: 0 }, time: entry.time };
                return self.judge_write(context, &batch, replies, report);
            }
            (Ok(Record::Write(_)), Some(Response::Refused(cause))) => {
                report.reach_if(*cause == Cause::SessionExpired, Branch::SessionGone);
            }
            (Ok(Record::Write(_)) | Err(_), _) => broken!(Linearizability, "entry {index} gave {response:?}"),
            (Ok(_), _) => {}
        }
        Ok(())
    }

    fn judge_write(&mut self, context: Context, batch: &SealedBatch, replies: &Batch, report: &mut Report) -> Checked {
        let index = context.position.index;
        let Some(&CallNumber(number)) = self.seals.get(&(batch.session, batch.sequence)) else {
            broken!(Linearizability, "no caller sent the write at {index}");
        };
        let call = &mut self.calls[number];
        let is_same = matches!(&call.operation, Operation::Write { commands, keys } if (commands, keys) == (&batch.commands, &batch.keys));
        require!(is_same, Linearizability, "the write at {index} is not what call {number} sent");
        if let Some((first, known)) = &call.effect {
            require!(known == replies, AtMostOnce, "call {number} was applied at {first}, and again at {index}");
            report.reach(Branch::Deduplicated);
            return Ok(());
        }
        require!(
            index > call.floor,
            Linearizability,
            "call {number} is at {index}, but began after {} was seen",
            call.floor
        );
        call.effect = Some((index, replies.clone()));
        self.effects.insert(index, CallNumber(number));
        call.check_outcome(number, report)?;
        self.replay.write(context, batch, replies, report)
    }

    /// A caller has learned the outcome of its call.
    pub(crate) fn end(&mut self, CallNumber(number): CallNumber, outcome: Response, report: &mut Report) -> Checked {
        if let (&Operation::Follow(_, first), Response::History(page)) = (&self.calls[number].operation, &outcome) {
            self.check_page(first, page)?;
            report.reach_if(!page.batches.is_empty(), Branch::HistoryServed);
        }
        let call = &mut self.calls[number];
        match (&call.operation, &outcome) {
            (Operation::Follow(..), Response::Refused(Cause::Compacted { .. })) => report.reach(Branch::HistoryGone),
            (Operation::Read(queries, freshness), Response::Answers { at, answers }) => {
                if *freshness == Freshness::Linearizable {
                    let floor = call.floor;
                    require!(
                        *at >= floor,
                        Linearizability,
                        "call {number} read at {at}, but began after {floor} was seen"
                    );
                    self.seen = self.seen.max(*at);
                }
                self.replay.read(*at, queries.clone(), answers.clone());
                report.acknowledged += 1;
            }
            (Operation::Write { .. }, Response::Replies(_)) => {
                self.seen = call.effect.as_ref().map_or(self.seen, |(index, _)| self.seen.max(*index));
                report.acknowledged += 1;
            }
            (Operation::Write { .. }, Response::Lost(_)) => report.reach(Branch::OutcomeUnknown),
            (Operation::Write { .. }, _) => report.reach(Branch::OutcomeRefused),
            _ => {}
        }
        call.outcome = Some(outcome);
        call.check_outcome(number, report)
    }

    /// A page has the calls that took effect in its stretch of the log: all of them, in order, and no retry.
    fn check_page(&self, first: Index, page: &Page) -> Checked {
        let expected = self.effects.range(first..page.next).filter_map(|(_, call)| match &self.calls[call.0] {
            Call { operation: Operation::Write { commands, .. }, effect: Some((index, replies)), .. } => {
                Some((*index, commands, replies))
            }
            _ => None,
        });
        let given = page.batches.iter().map(|batch| (batch.entry.index, &batch.commands, &batch.replies));
        require!(given.eq(expected), Agreement, "the history from {first} to {} is not what was applied", page.next);
        Ok(())
    }

    /// The highest index that a caller has been shown.
    pub(crate) fn seen(&self) -> Index {
        self.seen
    }

    /// A replica's machine was asked directly.
    pub(crate) fn note_answers(&mut self, at: Index, queries: Batch, answers: Batch) {
        self.replay.read(at, queries, answers);
    }

    pub(crate) fn finish(&mut self, workload: &Workload) -> Checked {
        self.replay.check_reads(workload)
    }
}

impl Call {
    fn check_outcome(&self, number: usize, report: &mut Report) -> Checked {
        match (&self.outcome, &self.effect) {
            (Some(Response::Replies(told)), Some((index, replies))) => {
                require!(
                    told == replies,
                    Linearizability,
                    "call {number} was told other replies than those at {index}"
                );
            }
            (Some(Response::Replies(_)), None) => {
                broken!(AtMostOnce, "call {number} was acknowledged, and never applied")
            }
            (Some(Response::Refused(cause)), Some((index, _))) => {
                broken!(
                    AtMostOnce,
                    "call {number} was applied at {index}, and its caller was told that it was not: {cause}"
                );
            }
            (Some(Response::Lost(_)), Some(_)) => report.reach(Branch::UnknownApplied),
            _ => {}
        }
        Ok(())
    }
}

impl std::fmt::Display for CallNumber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "call {}", self.0)
    }
}
