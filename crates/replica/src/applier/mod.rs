//! Applies the log to a machine, each command at most once.

mod export;
mod keys;
mod rows;
mod sessions;

use crate::files::{self, Save};
use crate::machine::{Context, Machine, Position, Spec};
use crate::store::SnapshotStore;
use crate::wire::Wire;
use crate::{AppliedBatch, Batch, Cause, Epoch, Fault, KeyVerdict, MAX_BATCH_BYTES, Record, Response, SealedBatch};
use crate::{SessionId, SessionLimits, SessionState, SnapshotHeader};
use keys::Keys;
use regnal_core::{Checkpoint, Entry, FileNumber, Index, LogPosition, LoggedTime, Payload, ReadId, Snapshot};
use sessions::Sessions;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) use rows::table_checkpoint;
pub(crate) use sessions::SESSION_WINDOW;

/// A machine on disk commits between entries once it has written this much. Until then its changes stay in the
/// transaction, where each write to a key replaces the last.
const COMMIT_BYTES: usize = 512 << 10;

/// A batch ends early once its replies and writes come to this. Replicas must agree on it, so it is part of the
/// log's format.
const MAX_RESULT_BYTES: usize = 16 << 20;

/// Work for the [`Applier`]. Jobs must run in the order in which the replica gave them.
#[derive(Clone, Debug)]
pub enum Job {
    /// The log begins at this checkpoint, with the machine in its first state.
    Begin(Checkpoint),
    /// Apply the next committed entries.
    Apply(Epoch, Vec<Entry>),
    /// Answer queries.
    Query(ReadId, Batch),
    /// Fix the state, which is at this checkpoint, to be saved as this file.
    Capture(Checkpoint, FileNumber),
    /// Make a machine on disk durable as far as it has got.
    Settle,
    /// Replace the state.
    Restore(Snapshot),
}

/// The result of a [`Job`], for the replica.
#[derive(Debug)]
pub enum Done {
    /// Entries were applied, or a snapshot was restored.
    Applied {
        /// The last entry that the state covers.
        through: Index,
        /// The response to each entry that a caller may be waiting for.
        responses: Vec<(LogPosition, Response)>,
        /// What the entries applied, or `None` after a restore.
        batches: Option<Vec<AppliedBatch>>,
        /// When something next expires.
        due: Option<LoggedTime>,
    },
    /// Queries were answered.
    Answered(ReadId, Response),
    /// The state was fixed, or is ready to be synced.
    Captured(Box<Save>),
    /// The applier can do no more.
    Failed(Fault),
}

/// A machine, with the tables that keep a retry from being applied twice.
pub struct Applier {
    machine: Box<dyn Machine>,
    spec: Spec,
    files: Arc<dyn SnapshotStore>,
    /// Of the command being applied, or the last one.
    context: Context,
    /// Of the last entry that was applied.
    checkpoint: Option<Checkpoint>,
    limits: SessionLimits,
    sessions: Sessions,
    keys: Keys,
    failure: Option<Fault>,
}

impl Applier {
    /// Takes a machine in its first state, and the place where its snapshots are.
    pub fn new(machine: Box<dyn Machine>, files: Arc<dyn SnapshotStore>) -> Applier {
        let spec = machine.spec();
        Applier {
            spec,
            checkpoint: None,
            machine,
            files,
            context: Context::default(),
            limits: SessionLimits::default(),
            sessions: Sessions::new(Vec::new(), spec.is_on_disk),
            keys: Keys::new(Vec::new(), spec.is_on_disk),
            failure: None,
        }
    }

    /// What can be known of the machine without its state.
    pub fn spec(&self) -> Spec {
        self.spec
    }

    /// The machine.
    pub fn machine(&self) -> &dyn Machine {
        &*self.machine
    }

    /// Runs a job. After one has failed, the state is not to be trusted, and every job fails.
    pub fn run(&mut self, job: Job) -> Done {
        if let Some(fault) = &self.failure {
            return Done::Failed(fault.clone());
        }
        let result = catch_unwind(AssertUnwindSafe(|| match job {
            Job::Begin(checkpoint) => {
                self.begin(checkpoint);
                Ok(self.applied(Vec::new(), None))
            }
            Job::Settle => Ok(Done::Captured(Box::new(self.settle()?))),
            Job::Apply(epoch, entries) => self.apply(epoch, entries),
            Job::Query(id, queries) => Ok(Done::Answered(id, self.answer(&queries))),
            Job::Capture(checkpoint, file) => Ok(Done::Captured(Box::new(self.capture(checkpoint, file)))),
            Job::Restore(snapshot) => self.restore(&snapshot),
        }));
        let result = result.unwrap_or_else(|panic| Err(Fault::of_panic(self.context.position, &*panic)));
        // A read that failed explains whatever the machine did next.
        let read = self.machine.transaction().map_or(Ok(()), |state| state.check());
        read.map_err(Fault::from).and(result).unwrap_or_else(|fault| Done::Failed(self.failure.insert(fault).clone()))
    }

    fn begin(&mut self, checkpoint: Checkpoint) {
        let Checkpoint { last: LogPosition { term, index }, time, .. } = checkpoint;
        self.context = Context { position: Position { term, index, offset: 0, ..self.context.position }, time };
        self.checkpoint = Some(checkpoint);
    }

    fn apply(&mut self, epoch: Epoch, entries: Vec<Entry>) -> Result<Done, Fault> {
        let (mut responses, mut batches) = (Vec::with_capacity(entries.len()), Vec::with_capacity(entries.len()));
        self.sessions.close_before(epoch);
        for entry in entries {
            if self.changed_bytes() >= COMMIT_BYTES {
                self.commit()?;
            }
            if let Some(checkpoint) = &mut self.checkpoint {
                checkpoint.advance(&entry);
            }
            let Entry { position, time, payload } = entry;
            let LogPosition { term, index } = position;
            assert_eq!(index, self.context.position.index.next(), "entries are applied in order");
            self.context = Context { position: Position { epoch, term, index, offset: 0 }, time };
            self.sessions.expire(time, &self.limits);
            self.keys.expire(time, &self.limits);
            let Payload::Data(data) = payload else { continue };
            let record = Record::decode(data).map_err(|error| self.undecodable(error))?;
            responses.extend(self.apply_record(record, &mut batches)?.map(|response| (position, response)));
        }
        // Request keys that have expired are freed only by a commit.
        if self.keys.has_changes() {
            self.commit()?;
        }
        Ok(self.applied(responses, Some(batches)))
    }

    fn applied(&self, responses: Vec<(LogPosition, Response)>, batches: Option<Vec<AppliedBatch>>) -> Done {
        let due = [self.sessions.next_expiry(&self.limits), self.keys.next_expiry(&self.limits)];
        Done::Applied { through: self.context.position.index, responses, batches, due: due.into_iter().flatten().min() }
    }

    fn apply_record(&mut self, record: Record, batches: &mut Vec<AppliedBatch>) -> Result<Option<Response>, Fault> {
        let Context { position: Position { epoch, term, index, .. }, time } = self.context;
        Ok(match record {
            Record::Tick => None,
            Record::Limits(limits) => {
                self.limits = limits;
                None
            }
            Record::Open => {
                let id = SessionId { epoch, index };
                self.sessions.open(id, time, &self.limits);
                Some(Response::Opened(id))
            }
            Record::Close(id) => {
                self.sessions.close(id);
                Some(Response::Done)
            }
            Record::Write(batch) => Some(match self.sessions.settled_response(&batch, time) {
                Some(response) => response,
                None => {
                    let replies = self.apply_commands(&batch)?;
                    self.sessions.remember(&batch, replies.clone(), &self.limits);
                    let (entry, is_keyed) = (LogPosition { term, index }, !batch.keys.is_empty());
                    batches.push(AppliedBatch {
                        entry,
                        time,
                        commands: batch.commands.first(replies.len()),
                        replies: replies.clone(),
                        is_keyed,
                    });
                    Response::Replies(replies)
                }
            }),
        })
    }

    /// Applies the batch, or as much of it as it takes to reach the limit on results. Every replica stops at the same command.
    fn apply_commands(&mut self, batch: &SealedBatch) -> Result<Batch, Fault> {
        if batch.keys.is_empty() && !self.spec.is_on_disk {
            let replies = self.machine.apply_all(&mut self.context, &batch.commands, MAX_RESULT_BYTES);
            return replies.map_err(|error| self.undecodable(error));
        }
        let (mut keys, changed_before) = (batch.keys.iter(), self.changed_bytes());
        batch.commands.reply_to_each(MAX_RESULT_BYTES, |offset, command, reply| {
            self.context.position.offset = offset;
            match keys.next() {
                None => self.apply_command(command, reply)?,
                Some(key) => self.apply_keyed_command(key, command, reply)?,
            }
            Ok(self.changed_bytes() - changed_before)
        })
    }

    #[inline]
    fn changed_bytes(&mut self) -> usize {
        if self.spec.is_on_disk { self.machine.transaction().map_or(0, |state| state.changed_bytes()) } else { 0 }
    }

    #[inline]
    fn apply_command(&mut self, command: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        self.machine.apply_bytes(&self.context, command, out).map_err(|error| self.undecodable(error))
    }

    fn apply_keyed_command(&mut self, key: &[u8], command: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let checksum = crc32c::crc32c(command);
        match self.keys.get(key) {
            Some(known) if known.command_checksum == checksum => {
                out.push(KeyVerdict::Repeated as u8);
                out.extend_from_slice(&known.reply);
            }
            Some(_) => out.push(KeyVerdict::Reused as u8),
            // Forgetting an older key early would let its retry be applied twice.
            None if self.keys.is_full(&self.limits) => out.push(KeyVerdict::TableFull as u8),
            None => {
                out.push(KeyVerdict::Applied as u8);
                let start = out.len();
                self.apply_command(command, out)?;
                self.keys.remember(key, checksum, self.context.time, &out[start..]);
            }
        }
        Ok(())
    }

    #[cold]
    fn undecodable(&self, cause: impl ToString) -> Fault {
        Fault::Undecodable { index: self.context.position.index, cause: cause.to_string() }
    }

    fn answer(&self, queries: &Batch) -> Response {
        let answer = |_, query: &[u8], out: &mut Vec<u8>| self.machine.query_bytes(query, out).map(|()| 0);
        match queries.reply_to_each(MAX_BATCH_BYTES, answer) {
            Ok(answers) => Response::Answers { at: self.context.position.index, answers },
            Err(error) => Response::Refused(Cause::Invalid(format!("a query cannot be decoded: {error}"))),
        }
    }

    fn capture(&self, checkpoint: Checkpoint, file: FileNumber) -> Save {
        assert_eq!(checkpoint.last.index, self.context.position.index, "a snapshot's label fits its contents");
        let header = self.header(checkpoint, self.sessions.states());
        Save::snapshot(file, header, self.machine.capture(), self.context.position)
    }

    fn header(&self, checkpoint: Checkpoint, sessions: Vec<SessionState>) -> SnapshotHeader {
        let (machine, limits, keys) = (self.spec.id(), self.limits, self.keys.replies());
        SnapshotHeader { machine, checkpoint, limits, sessions, keys }
    }

    fn settle(&mut self) -> Result<Save, Fault> {
        self.commit()?;
        let state = self.machine.transaction().expect("only a machine on disk is told to settle");
        Ok(Save::table(state.table().clone(), self.context.position))
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<Done, Fault> {
        let (header, mut body) = files::open_snapshot(&*self.files, snapshot)?;
        self.adopt(header)?;
        self.machine.restore(&mut body).map_err(|error| Fault::Machine {
            at: self.context.position,
            cause: format!("its snapshot cannot be restored: {error}"),
        })?;
        self.commit()?;
        Ok(self.applied(Vec::new(), None))
    }
}
