//! A process's threads. Each takes its jobs in order, at its own pace.

use super::host::{HostId, Process, Run};
use super::{Event, World};
use crate::Branch;
use crate::failure::{Checked, broken, require};
use regnal_core::{Load, LogStart, Moment, WriteNumber};
use regnal_replica::store::{LogStore, SnapshotStore, Table, Write};
use regnal_replica::{Applier, Done, FileDone, FileJob, Files, Input, Job, Save};
use std::{collections::VecDeque, io, sync::Arc, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    Disk,
    Apply,
    Files,
    Save,
}

impl Task {
    const ALL: [Task; 4] = [Task::Disk, Task::Apply, Task::Files, Task::Save];
}

pub(super) struct Workers {
    pub(super) applier: Applier,
    files: Files,
    writes: Vec<Write>,
    last_write: WriteNumber,
    loads: Vec<Load>,
    apply_jobs: VecDeque<Job>,
    file_jobs: VecDeque<FileJob>,
    saves: VecDeque<Box<Save>>,
    /// The writes in the sync that is under way, and the last one's number. Later ones share the next.
    syncing: (usize, WriteNumber),
    threads: [Thread; Task::ALL.len()],
    pub(super) is_disk_failing: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Thread {
    is_busy: bool,
    pub(super) slow_until: Moment,
    pub(super) hung_until: Moment,
}

impl Workers {
    pub(super) fn new(applier: Applier, snapshots: Arc<dyn SnapshotStore>) -> Workers {
        Workers {
            applier,
            files: Files::new(snapshots),
            writes: Vec::new(),
            last_write: WriteNumber::default(),
            loads: Vec::new(),
            apply_jobs: VecDeque::new(),
            file_jobs: VecDeque::new(),
            saves: VecDeque::new(),
            syncing: Default::default(),
            threads: Default::default(),
            is_disk_failing: false,
        }
    }

    pub(super) fn write(&mut self, number: WriteNumber, write: Write) {
        self.last_write = number;
        self.writes.push(write);
    }

    pub(super) fn load(&mut self, load: Load) {
        self.loads.push(load);
    }

    pub(super) fn apply(&mut self, job: Job) {
        self.apply_jobs.push_back(job);
    }

    pub(super) fn run_on_files(&mut self, job: FileJob) {
        self.file_jobs.push_back(job);
    }

    pub(super) fn save(&mut self, save: Box<Save>) {
        self.saves.push_back(save);
    }

    pub(super) fn thread(&mut self, task: Task) -> &mut Thread {
        &mut self.threads[task as usize]
    }

    fn has_work(&self, task: Task) -> bool {
        match task {
            Task::Disk => !self.writes.is_empty() || !self.loads.is_empty(),
            Task::Apply => !self.apply_jobs.is_empty(),
            Task::Files => !self.file_jobs.is_empty(),
            Task::Save => !self.saves.is_empty(),
        }
    }
}

impl World<'_> {
    /// Sets each idle thread that has a job to work.
    pub(super) fn start_workers(&mut self, process: &mut Process) {
        let workers = &mut process.workers;
        for task in Task::ALL {
            if !workers.has_work(task) || std::mem::replace(&mut workers.thread(task).is_busy, true) {
                continue;
            }
            if task == Task::Disk {
                workers.syncing = (workers.writes.len(), workers.last_write);
            }
            let span = self.span_of(task, self.now < workers.thread(task).slow_until);
            self.schedule(span, Event::Work(process.run, task));
        }
    }

    fn span_of(&mut self, task: Task, is_slow: bool) -> Duration {
        self.dice.around(match task {
            _ if is_slow => self.plan.timeout() / 2,
            Task::Disk => self.plan.pace.disk,
            Task::Apply => self.plan.pace.apply,
            Task::Files => self.plan.pace.disk / 4,
            Task::Save => self.plan.pace.disk * 4,
        })
    }

    /// A thread finishes its job. A crash here comes after the work, and before the replica hears of it.
    pub(super) fn work(&mut self, run: Run, task: Task) -> Checked {
        let at = run.host;
        let Some(mut process) = self.hosts[at].process.take_if(|process| process.run == run) else { return Ok(()) };
        let hung_until = process.workers.thread(task).hung_until;
        if self.now < hung_until {
            self.agenda.push(hung_until, Event::Work(run, task));
            self.hosts[at].process = Some(process);
            return Ok(());
        }
        process.workers.thread(task).is_busy = false;
        let step = match task {
            Task::Disk => self.work_on_disk(&mut process),
            Task::Apply => self.work_on_machine(&mut process),
            Task::Files | Task::Save => Ok(self.work_on_files(&mut process, task)),
        }?;
        self.start_workers(&mut process);
        self.hosts[at].process = Some(process);
        if step.is_some_and(|step| self.ambush(at, step)) { self.strike_down(at) } else { self.wake(at) }
    }

    fn work_on_disk(&mut self, process: &mut Process) -> Checked<Option<Branch>> {
        let (at, workers) = (process.run.host, &mut process.workers);
        let (count, last) = workers.syncing;
        if workers.is_disk_failing {
            // The thread ends. What became of its writes is settled when the process does.
            workers.thread(Task::Disk).is_busy = true;
            process.mailbox.push(Input::Failed(io::Error::other("the disk failed").into()));
            return Ok(None);
        }
        let step = workers.writes[..count].iter().find_map(|write| match write.log.start {
            Some(LogStart::Reset(_)) => Some(Branch::CrashAtInstallSync),
            _ => write.identity.as_ref().map(|_| Branch::CrashAtIdentitySync),
        });
        self.sync(at, &workers.writes[..count])?;
        workers.writes.drain(..count);
        process.mailbox.extend((count > 0).then_some(Input::Synced(last)));
        for load in workers.loads.drain(..) {
            self.report.reach_if(load.peer.is_some(), Branch::LoadedForFollower);
            let entries = self.hosts[at].disk.store.entries(load.first, load.last, load.max_bytes);
            process
                .mailbox
                .push(entries.map_or_else(|error| Input::Failed(error.into()), |all| Input::Loaded(load, all)));
        }
        Ok(step)
    }

    fn sync(&mut self, at: HostId, writes: &[Write]) -> Checked {
        let disk = &mut self.hosts[at].disk;
        writes.iter().try_for_each(|write| disk.synced.apply(write, disk.settled))?;
        if let Err(error) = disk.store.write(writes) {
            broken!(NoFailure, "the store refused a write: {error}");
        }
        for charter in writes.iter().filter_map(|write| write.identity.as_ref()?.allegiance.charter()) {
            let is_rival_held =
                self.hosts.iter().filter_map(|host| host.disk.synced.charter()).any(|held| held != charter);
            self.ledger.note_charter(charter, is_rival_held, &mut self.report)?;
        }
        Ok(())
    }

    /// The power goes. Some of the first unsynced writes may have reached the disk, and the rest are gone.
    pub(super) fn cut_power(&mut self, process: &Process) -> Checked {
        let writes = &process.workers.writes;
        let landed = if self.dice.one_in(2) { 0 } else { self.dice.below(writes.len() + 1) };
        self.report.reach_if(landed < writes.len(), Branch::UnsyncedLost);
        if process.workers.applier.spec().is_on_disk {
            self.cut_tables_power(process);
        }
        self.sync(process.run.host, &writes[..landed])
    }

    /// A table keeps its writes up to some point. A restore that was under way leaves it with no state at all.
    fn cut_tables_power(&mut self, process: &Process) {
        let table = self.hosts[process.run.host].disk.store.rows();
        if matches!(process.workers.apply_jobs.front(), Some(Job::Restore(_))) && self.dice.one_in(2) {
            table.clear().and_then(|()| table.sync()).expect("a table in memory does not fail");
        }
        if !self.dice.one_in(4) {
            table.lose_unsynced();
        }
    }

    fn work_on_machine(&mut self, process: &mut Process) -> Checked<Option<Branch>> {
        let job = process.workers.apply_jobs.pop_front().expect("the thread had a job");
        let step = matches!(job, Job::Restore(_)).then_some(Branch::CrashAtRestore);
        let mut span = None;
        if let Job::Apply(_, entries) = &job {
            for entry in entries {
                let is_committed = self.ledger.committed_entry(entry.position.index) == Some(entry);
                require!(is_committed, Agreement, "{} is applied, and is not the committed entry", entry.position);
            }
            span = entries.first().zip(entries.last()).map(|(first, last)| (first.position.index, last.position.index));
        }
        self.report.events += 1;
        let done = process.workers.applier.run(job);
        if let (Some(span), Done::Applied { responses, .. }) = (span, &done) {
            self.witness.note_applied(span, responses, &self.ledger, &mut self.report)?;
        }
        if process.workers.applier.spec().is_on_disk && self.dice.one_in(16) {
            // A real table flushes whenever it likes.
            self.hosts[process.run.host].disk.store.rows().sync().expect("a table in memory does not fail");
        }
        process.mailbox.push(Input::Done(done));
        Ok(step)
    }

    fn work_on_files(&mut self, process: &mut Process, task: Task) -> Option<Branch> {
        let workers = &mut process.workers;
        let done = match task {
            Task::Save => workers.saves.pop_front()?.run(self.hosts[process.run.host].disk.store.files()),
            _ => workers.files.run(workers.file_jobs.pop_front()?),
        };
        self.report.reach_if(matches!(done, FileDone::Verified(_, false)), Branch::DamageRepaired);
        if let FileDone::Settled(through) = done {
            let settled = &mut self.hosts[process.run.host].disk.settled;
            *settled = through.max(*settled);
        }
        let step = match done {
            FileDone::Saved(_) | FileDone::Settled(_) => Some(Branch::CrashAtSave),
            FileDone::Staged(..) => Some(Branch::CrashAtStage),
            FileDone::Finished(_) => Some(Branch::CrashAtFinish),
            FileDone::Removed => Some(Branch::CrashAtRemoval),
            _ => None,
        };
        process.mailbox.push(Input::FileDone(done));
        step
    }
}
