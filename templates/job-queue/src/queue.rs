//! The state machine.

use regnal::{Context, LoggedTime, Postcard, StateMachine, Whole};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

/// The jobs that are not complete, by their numbers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Queue {
    submitted: u64,
    jobs: BTreeMap<u64, Job>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Job {
    task: String,
    attempts: u64,
    leased_until: Option<LoggedTime>,
}

/// Old logs hold these, so new kinds go at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Submit(String),
    /// Takes the oldest job that nobody holds, for this long.
    Lease(Duration),
    Complete {
        job: u64,
        attempt: u64,
    },
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Submitted { job: u64 },
    Leased { job: u64, attempt: u64, task: String },
    NothingFree,
    Completed,
    NotHeld,
}

impl StateMachine for Queue {
    const NAME: &str = "job-queue";
    type Command = Command;
    type Reply = Reply;
    type Query = ();
    type Answer = usize;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, context: &Context, command: Command) -> Reply {
        match command {
            Command::Submit(task) => self.submit(task),
            // Logged time is the same on every replica, as no clock is.
            Command::Lease(span) => self.lease(context.time, span),
            Command::Complete { job, attempt } => self.complete(job, attempt),
        }
    }

    fn query(&self, (): ()) -> usize {
        self.jobs.len()
    }
}

impl Queue {
    fn submit(&mut self, task: String) -> Reply {
        self.submitted += 1;
        self.jobs.insert(self.submitted, Job { task, attempts: 0, leased_until: None });
        Reply::Submitted { job: self.submitted }
    }

    fn lease(&mut self, now: LoggedTime, span: Duration) -> Reply {
        let free = self.jobs.iter_mut().find(|(_, job)| job.leased_until.is_none_or(|until| until <= now));
        let Some((&number, job)) = free else { return Reply::NothingFree };
        job.attempts += 1;
        job.leased_until = Some(now + span);
        Reply::Leased { job: number, attempt: job.attempts, task: job.task.clone() }
    }

    /// A worker that is late still succeeds, unless the job has gone to another.
    fn complete(&mut self, number: u64, attempt: u64) -> Reply {
        if !self.jobs.get(&number).is_some_and(|job| job.leased_until.is_some() && job.attempts == attempt) {
            return Reply::NotHeld;
        }
        self.jobs.remove(&number);
        Reply::Completed
    }
}
