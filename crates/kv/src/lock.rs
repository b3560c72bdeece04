//! The client's side of a lock: queueing, waiting and renewing.

use crate::{Answer, Command, Guard, Kv, Outcome, Query, Refusal};
use bytes::Bytes;
use regnal::{Client, Position, ReadError, WriteError};
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Only a command sees that a holder has lapsed, so a waiter renews at least this often.
const LONGEST_WATCH: Duration = Duration::from_secs(1);
const LONGEST_LEASE: Duration = Duration::from_secs(365 * 24 * 3600);

/// A claim on a lock: [`join`](Self::join), wait until it is [`granted`](Self::granted), [`keep`](Self::keep) it beside
/// your work, and [`release`](Self::release) it. One that is dropped lapses after its lease.
///
/// A holder can be paused past its lease and not know. So have each write's destination check the token, by
/// [`Command::guarded`] or [`regnal::Fenced`].
#[derive(Debug)]
pub struct Lock {
    client: Client<Kv>,
    guard: Guard,
    lease: Duration,
    is_granted: bool,
    /// When the last renewal that succeeded was sent, and so before its lease began.
    renewed_at: Instant,
}

/// A lock was not had, or is no longer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LockError {
    /// The claim has lapsed, or is about to.
    #[error("the lock's lease could not be renewed in time")]
    Lapsed,
    /// The store would not queue the claim.
    #[error(transparent)]
    Refused(Refusal),
    /// A write failed. Any claim that it left will lapse.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// A read failed.
    #[error(transparent)]
    Read(#[from] ReadError),
}

impl Lock {
    /// Joins the queue for the lock called `name`. A lease of over a year counts as a year.
    pub async fn join(client: &Client<Kv>, name: impl Into<Bytes>, lease: Duration) -> Result<Lock, LockError> {
        let (guard, lease) = (Guard { lock: name.into(), token: Position::default() }, lease.min(LONGEST_LEASE));
        let mut lock = Lock { client: client.clone(), guard, lease, is_granted: false, renewed_at: Instant::now() };
        lock.send(Command::Join(lock.guard.lock.clone(), lease)).await.map(|()| lock)
    }

    /// Waits until it holds the lock, with most of its lease left. If it lapses meanwhile, it joins the queue again.
    /// It fails with [`LockError::Lapsed`] if the lease is too short for how long calls take.
    pub async fn granted(&mut self) -> Result<Guard, LockError> {
        let (mut pause, mut was_late) = (FIRST_PAUSE, false);
        while !self.is_granted || self.is_due() {
            if self.renewed_at.elapsed() < LONGEST_WATCH.min(self.lease / 3) && !self.is_first().await? {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
                continue;
            }
            let has_lapsed = match self.renew().await {
                Err(LockError::Lapsed) => true,
                renewed => renewed.map(|()| false)?,
            };
            // A holder whose renewals all come back late would go on renewing, and keep the lock from everyone.
            let is_late = has_lapsed || (self.is_granted && self.is_due());
            if std::mem::replace(&mut was_late, is_late) && is_late {
                return Err(LockError::Lapsed);
            }
            if has_lapsed {
                self.send(Command::Join(self.guard.lock.clone(), self.lease)).await?;
            }
        }
        Ok(self.guard.clone())
    }

    /// Renews the lease for as long as it is polled. It ends if a renewal is refused, or if none has succeeded by the
    /// last quarter of the lease, which is left for the work to stop in.
    pub async fn keep(&mut self) -> LockError {
        let mut renew_at = self.renewed_at + self.lease / 3;
        loop {
            let give_up_at = self.safe_until() - self.lease / 4;
            sleep_until(renew_at.min(give_up_at)).await;
            renew_at = match timeout_at(give_up_at, self.renew()).await {
                Ok(Ok(())) => self.renewed_at + self.lease / 3,
                Ok(Err(LockError::Write(_))) if Instant::now() < give_up_at => Instant::now() + LONGEST_PAUSE,
                Ok(Err(_)) | Err(_) => return LockError::Lapsed,
            };
        }
    }

    /// Until when the lease lasts at least, if this machine's clock keeps pace with the leaders'.
    pub fn safe_until(&self) -> Instant {
        self.renewed_at + self.lease
    }

    /// Gives up the lock, or the place in its queue. It fails with [`LockError::Lapsed`] if that had gone already.
    pub async fn release(self) -> Result<(), LockError> {
        match self.client.write(Command::Release(self.guard)).await? {
            Ok(Outcome::Done) => Ok(()),
            _ => Err(LockError::Lapsed),
        }
    }

    fn is_due(&self) -> bool {
        self.renewed_at.elapsed() >= self.lease / 3
    }

    async fn is_first(&self) -> Result<bool, LockError> {
        Ok(self.client.read(Query::Ahead(self.guard.clone())).await? == Answer::Ahead(0))
    }

    async fn renew(&mut self) -> Result<(), LockError> {
        self.send(Command::Renew(self.guard.clone())).await
    }

    async fn send(&mut self, command: Command) -> Result<(), LockError> {
        let sent_at = Instant::now();
        (self.is_granted, self.guard.token) = match self.client.write(command).await? {
            Ok(Outcome::Granted(token)) => (true, token),
            Ok(Outcome::Waiting(token)) => (false, token),
            Ok(Outcome::Done | Outcome::Absent) | Err(Refusal::NotHeld) => return Err(LockError::Lapsed),
            Err(refusal) => return Err(LockError::Refused(refusal)),
        };
        self.renewed_at = sent_at;
        Ok(())
    }
}
