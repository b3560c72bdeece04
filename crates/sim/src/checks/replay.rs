//! Replays the committed commands on a fresh machine, to learn what each reply and answer should be.

use crate::failure::{Checked, require};
use crate::subject::{Workload, apply, ask};
use crate::trace::hex;
use crate::{Branch, Report};
use regnal_core::{Index, LoggedTime};
use regnal_replica::machine::{Context, Machine};
use regnal_replica::{Batch, KeyVerdict, SealedBatch};
use std::{collections::BTreeMap, time::Duration};

pub(super) struct Replay {
    machine: Box<dyn Machine>,
    /// Each command that took effect, with its reply.
    applied: Vec<(Context, Vec<u8>, Vec<u8>)>,
    /// The latest place in `applied` of each request key.
    keys: BTreeMap<Vec<u8>, usize>,
    pub(super) key_lifetime: Duration,
    /// Queries with their answers, and the index at which they were served.
    reads: Vec<(Index, Batch, Batch)>,
}

impl Replay {
    pub(super) fn new(machine: Box<dyn Machine>) -> Replay {
        Replay { machine, applied: Vec::new(), keys: BTreeMap::new(), key_lifetime: Duration::ZERO, reads: Vec::new() }
    }

    /// Checks the replies to a batch that takes effect at `context`.
    pub(super) fn write(
        &mut self,
        mut context: Context,
        batch: &SealedBatch,
        replies: &Batch,
        report: &mut Report,
    ) -> Checked {
        require!(replies.len() == batch.commands.len(), Linearizability, "{} lacks replies", context.position);
        let mut keys = batch.keys.iter();
        for (command, reply) in batch.commands.iter().zip(replies.iter()) {
            match keys.next() {
                None => self.command(context, command, reply)?,
                Some(key) => self.keyed_command(context, key, command, reply, report)?,
            }
            context.position.offset += 1;
        }
        Ok(())
    }

    fn command(&mut self, context: Context, command: &[u8], reply: &[u8]) -> Checked {
        let expected = apply(&mut *self.machine, &context, command)?;
        require!(
            reply == expected,
            Linearizability,
            "the reply at {} is {}, and a fresh machine that replays the log gives {}",
            context.position,
            hex(reply),
            hex(&expected)
        );
        self.applied.push((context, command.to_vec(), expected));
        Ok(())
    }

    fn keyed_command(
        &mut self,
        context: Context,
        key: &[u8],
        command: &[u8],
        reply: &[u8],
        report: &mut Report,
    ) -> Checked {
        let is_live = |since: LoggedTime| context.time.since(since) < self.key_lifetime;
        let earlier = self.keys.get(key).map(|&place| &self.applied[place]);
        let (is, rest) =
            (|verdict: KeyVerdict| reply.first() == Some(&(verdict as u8)), reply.get(1..).unwrap_or_default());
        let (is_right, branch) = match earlier.filter(|(first, ..)| is_live(first.time)) {
            Some((_, first, known)) if first == command => {
                (is(KeyVerdict::Repeated) && rest == known, Branch::KeyRepeated)
            }
            Some(_) => (is(KeyVerdict::Reused), Branch::KeyReused),
            None if is(KeyVerdict::Applied) => {
                report.reach_if(earlier.is_some(), Branch::KeyExpired);
                self.keys.insert(key.to_vec(), self.applied.len());
                return self.command(context, command, rest);
            }
            None => (is(KeyVerdict::TableFull), Branch::KeyTableFull),
        };
        require!(is_right, AtMostOnce, "at {} {branch}, but the reply is {}", context.position, hex(reply));
        report.reach(branch);
        Ok(())
    }

    /// Keeps answers for [`check_reads`](Self::check_reads), since the machine may be past `at` by now.
    pub(super) fn read(&mut self, at: Index, queries: Batch, answers: Batch) {
        self.reads.push((at, queries, answers));
    }

    /// Replays once more, and stops wherever a read was served.
    pub(super) fn check_reads(&mut self, workload: &Workload) -> Checked {
        let (mut machine, mut applied) = (workload.machine(), self.applied.iter().peekable());
        self.reads.sort_by_key(|(at, ..)| *at);
        for (at, queries, answers) in &self.reads {
            while let Some((context, command, _)) = applied.next_if(|(context, ..)| context.position.index <= *at) {
                apply(&mut *machine, context, command)?;
            }
            require!(answers.len() == queries.len(), Linearizability, "a read at {at} lacks answers");
            for (query, answer) in queries.iter().zip(answers.iter()) {
                let expected = ask(&*machine, query)?;
                require!(
                    answer == expected,
                    Linearizability,
                    "the answer to {} at {at} was {}, and a fresh machine that replays the log gives {}",
                    workload.describe_query(query),
                    hex(answer),
                    hex(&expected)
                );
            }
        }
        Ok(())
    }
}
