//! Whatever can block runs on a thread of its own, and posts its result to the driver.

use super::eager::Eagerness;
use super::mailbox::{Event, Mailbox};
use super::meters;
use crate::backup::{Piece, PieceWriter};
use metrics::Histogram;
use parking_lot::Mutex;
use regnal_core::{Entry, FileNumber, Load, WriteNumber};
use regnal_replica::rescue::{BackupLabel, Export};
use regnal_replica::store::{LogStore, SnapshotSink, SnapshotStore, Write};
use regnal_replica::{Applier, Fault, FileJob, Files, Input, Job, Save};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};
use tokio_util::sync::CancellationToken;

/// How long a node that stops waits for its threads.
const STOP_PATIENCE: Duration = Duration::from_secs(20);

/// Beyond this even a quick machine is left to the apply thread. A backlog of millions of its commands would hold
/// up heartbeats for long enough to start an election.
const MAX_INLINE_BYTES: usize = 512 << 10;
/// The same, for a driver that has better things to do than wait for the result.
const MAX_BUSY_INLINE_BYTES: usize = 8 << 10;

pub(super) enum DiskJob {
    Write(WriteNumber, Box<Write>),
    Load(Load),
}

enum ApplyJob {
    Run(Job),
    Export(BackupLabel, tokio::sync::mpsc::Sender<Piece>),
}

enum Disk {
    Inline(Box<dyn LogStore>),
    Thread(mpsc::Sender<DiskJob>),
}

pub(crate) struct Workers {
    disk: Disk,
    applier: Arc<Mutex<Applier>>,
    is_quick: bool,
    apply_jobs: mpsc::Sender<ApplyJob>,
    /// Jobs that the apply thread has not yet reported on. A quick job must not overtake them.
    apply_backlog: usize,
    file_jobs: mpsc::Sender<FileJob>,
    snapshots: Arc<dyn SnapshotStore>,
    /// Last, since its threads end only once their queues are closed.
    threads: Threads,
}

struct Threads {
    mailbox: Arc<Mailbox>,
    running: Vec<thread::JoinHandle<()>>,
    stop: CancellationToken,
}

impl Threads {
    fn spawn(
        &mut self,
        name: &str,
        work: impl FnOnce(&Mailbox, &CancellationToken) + Send + 'static,
    ) -> Result<(), Fault> {
        let (mailbox, stop, lost) = (self.mailbox.clone(), self.stop.clone(), format!("its {name} thread panicked"));
        let guarded = move || {
            if catch_unwind(AssertUnwindSafe(|| work(&mailbox, &stop))).is_err() {
                mailbox.post_input(Input::Failed(Fault::Interrupted(lost)));
            }
        };
        let thread = thread::Builder::new().name(format!("regnal-{name}")).spawn(guarded);
        self.running.retain(|thread| !thread.is_finished());
        self.running.push(thread.map_err(|error| Fault::Interrupted(format!("a thread cannot start: {error}")))?);
        Ok(())
    }

    /// Starts a thread that runs jobs one by one, until the node stops.
    fn serve<J: Send + 'static>(
        &mut self,
        name: &str,
        mut run: impl FnMut(J, &Mailbox) + Send + 'static,
    ) -> Result<mpsc::Sender<J>, Fault> {
        let (sender, jobs) = mpsc::channel();
        self.spawn(name, move |mailbox, stop| {
            Eagerness::new().jobs(&jobs).take_while(|_| !stop.is_cancelled()).for_each(|job| run(job, mailbox));
        })?;
        Ok(sender)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop.cancel();
        // When a runtime is dropped its process may be ending, and RocksDB aborts if it is closed during the exit.
        let _ = join(std::mem::take(&mut self.running));
    }
}

fn join(threads: Vec<thread::JoinHandle<()>>) -> Result<(), Fault> {
    if threads.is_empty() {
        return Ok(());
    }
    let (joined, all_joined) = mpsc::channel();
    thread::Builder::new().name("regnal-stop".into()).spawn(move || {
        threads.into_iter().for_each(|thread| drop(thread.join()));
        joined.send(())
    })?;
    let hung = "its disk or its state machine does not respond, so its store may still be locked";
    all_joined.recv_timeout(STOP_PATIENCE).map_err(|_| Fault::Interrupted(hung.into()))
}

impl Workers {
    pub(crate) fn start(
        name: &str,
        mailbox: Arc<Mailbox>,
        store: Box<dyn LogStore>,
        applier: Applier,
    ) -> Result<Workers, Fault> {
        let mut threads = Threads { mailbox, running: Vec::new(), stop: CancellationToken::new() };
        let (snapshots, is_quick) = (store.snapshots(), applier.spec().quick);
        let applier = Arc::new(Mutex::new(applier));
        let shared_applier = applier.clone();
        let apply_jobs = threads.serve("apply", move |job, mailbox| {
            let event = match job {
                ApplyJob::Run(job) => Event::Input(Input::Done(shared_applier.lock().run(job))),
                ApplyJob::Export(label, pieces) => {
                    Event::Exported(shared_applier.lock().export(label).map_err(io::Error::other).into(), pieces)
                }
            };
            mailbox.post(event);
        })?;
        let mut files = Files::new(snapshots.clone());
        let file_jobs =
            threads.serve("files", move |job, mailbox| mailbox.post_input(Input::FileDone(files.run(job))))?;
        let disk = if store.blocks() {
            let (sender, jobs) = mpsc::channel();
            let syncs = meters::sync_histogram(name);
            threads.spawn("disk", move |mailbox, stop| run_disk(store, &jobs, &syncs, mailbox, stop))?;
            Disk::Thread(sender)
        } else {
            Disk::Inline(store)
        };
        Ok(Workers { threads, disk, applier, is_quick, apply_jobs, apply_backlog: 0, file_jobs, snapshots })
    }

    pub(super) fn has_disk_thread(&self) -> bool {
        matches!(self.disk, Disk::Thread(_))
    }

    /// Gives the result if the job ran at once. A send fails only if its thread has posted a failure.
    pub(super) fn run_on_disk(&mut self, job: DiskJob) -> Option<Input> {
        match (&mut self.disk, job) {
            (Disk::Inline(store), DiskJob::Write(number, write)) => {
                Some(sync(&mut **store, number, std::slice::from_ref(&write)))
            }
            (Disk::Inline(store), DiskJob::Load(request)) => Some(load(&mut **store, request)),
            (Disk::Thread(jobs), job) => jobs.send(job).ok().and(None),
        }
    }

    pub(super) fn may_hold_up_driver(&self, job: &Job) -> bool {
        self.is_quick && matches!(job, Job::Apply(_, entries) if weight_of(entries) > MAX_BUSY_INLINE_BYTES)
    }

    /// Gives the result if the job ran at once.
    pub(super) fn apply(&mut self, job: Job, is_waiting: bool) -> Option<Input> {
        let limit = if is_waiting { MAX_INLINE_BYTES } else { MAX_BUSY_INLINE_BYTES };
        let is_short = match &job {
            Job::Begin(_) | Job::Query(..) => true,
            Job::Apply(_, entries) => weight_of(entries) <= limit,
            _ => false,
        };
        if self.is_quick && self.apply_backlog == 0 && is_short {
            return Some(Input::Done(self.applier.lock().run(job)));
        }
        self.apply_backlog += 1;
        self.apply_jobs.send(ApplyJob::Run(job)).ok().and(None)
    }

    /// Has the apply thread fix the state for a backup.
    pub(super) fn export(&mut self, label: BackupLabel, pieces: tokio::sync::mpsc::Sender<Piece>) {
        self.apply_backlog += 1;
        let _ = self.apply_jobs.send(ApplyJob::Export(label, pieces));
    }

    /// A backup that fails stops nothing else. If its thread cannot start, its reader finds it cut short.
    pub(super) fn send_backup(&mut self, export: io::Result<Export>, pieces: tokio::sync::mpsc::Sender<Piece>) {
        self.note_applied();
        let writer =
            PieceWriter { pieces, runtime: tokio::runtime::Handle::current(), stop: self.threads.stop.clone() };
        let _ = self.threads.spawn("backup", move |_, _| writer.write_export(export));
    }

    /// The apply thread's result for a job has reached the driver.
    pub(super) fn note_applied(&mut self) {
        self.apply_backlog -= 1;
    }

    pub(super) fn run_on_files(&mut self, job: FileJob) {
        let _ = self.file_jobs.send(job);
    }

    pub(super) fn save(&mut self, save: Box<Save>) -> Result<(), Fault> {
        let store = Stoppable { inner: self.snapshots.clone(), stop: self.threads.stop.clone() };
        self.threads.spawn("save", move |mailbox, _| mailbox.post_input(Input::FileDone(save.run(&store))))
    }

    /// Blocks until every thread has ended and the store is closed, unless a disk or a machine hangs.
    pub(super) fn finish(mut self) -> Result<(), Fault> {
        let running = std::mem::take(&mut self.threads.running);
        drop(self);
        join(running)
    }
}

fn weight_of(entries: &[Entry]) -> usize {
    entries.iter().map(Entry::weight).sum()
}

fn sync(store: &mut dyn LogStore, last: WriteNumber, writes: &[Write]) -> Input {
    store.write(writes).map_or_else(|error| Input::Failed(error.into()), |()| Input::Synced(last))
}

fn load(store: &mut dyn LogStore, load: Load) -> Input {
    let entries = store.entries(load.first, load.last, load.max_bytes);
    entries.map_or_else(|error| Input::Failed(error.into()), |entries| Input::Loaded(load, entries))
}

/// A larger sync is hardly cheaper by the byte, and a store holds several copies of it in memory.
const FULL_SYNC_BYTES: usize = 2 << 20;

/// Group commit: the writes that queued up during one sync share the next.
fn run_disk(
    mut store: Box<dyn LogStore>,
    jobs: &mpsc::Receiver<DiskJob>,
    syncs: &Histogram,
    mailbox: &Mailbox,
    stop: &CancellationToken,
) {
    let (mut writes, mut loads) = (Vec::new(), Vec::new());
    for first in Eagerness::new().jobs(jobs).take_while(|_| !stop.is_cancelled()) {
        let (mut last, mut bytes) = (None, 0);
        for job in std::iter::once(first).chain(jobs.try_iter()) {
            match job {
                DiskJob::Load(request) => loads.push(request),
                DiskJob::Write(number, write) => {
                    last = Some(number);
                    bytes += weight_of(&write.log.entries);
                    writes.push(*write);
                }
            }
            if bytes >= FULL_SYNC_BYTES {
                break;
            }
        }
        if let Some(last) = last {
            let began = Instant::now();
            let result = sync(&mut *store, last, &writes);
            let has_failed = matches!(result, Input::Failed(_));
            mailbox.post_input(result);
            syncs.record(began.elapsed());
            if has_failed {
                // A later write could succeed, and would be taken to cover this one.
                return;
            }
            writes.clear();
        }
        loads.drain(..).for_each(|request| mailbox.post_input(load(&mut *store, request)));
    }
}

/// Fails a long save once the node stops, so that stopping need not wait for it.
struct Stoppable<T> {
    inner: T,
    stop: CancellationToken,
}

impl SnapshotStore for Stoppable<Arc<dyn SnapshotStore>> {
    fn create(&self, number: FileNumber) -> io::Result<Box<dyn SnapshotSink>> {
        Ok(Box::new(Stoppable { inner: self.inner.create(number)?, stop: self.stop.clone() }))
    }

    fn open(&self, number: FileNumber, offset: u64) -> io::Result<Box<dyn io::Read + Send>> {
        self.inner.open(number, offset)
    }

    fn remove(&self, number: FileNumber) -> io::Result<()> {
        self.inner.remove(number)
    }

    fn list(&self) -> io::Result<Vec<FileNumber>> {
        self.inner.list()
    }
}

impl io::Write for Stoppable<Box<dyn SnapshotSink>> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() { Err(io::Error::other("the node stopped")) } else { self.inner.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl SnapshotSink for Stoppable<Box<dyn SnapshotSink>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.inner.finish()
    }
}
