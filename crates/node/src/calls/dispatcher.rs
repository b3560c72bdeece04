use super::intake::{Draft, Intake, Kind, Waiters};
use regnal_core::Moment;
use regnal_replica::{Attempt, CallId, Cause, Request, Response, Session};
use std::collections::{BTreeMap, VecDeque};
use std::task::{Context, Waker};
use std::{sync::Arc, time::Duration, vec};

/// With this many batches of a kind under way, the next one goes on gathering.
const BATCHES_IN_FLIGHT: usize = 8;
/// But not for longer than this, so that its callers' time starts to run.
const LONGEST_GATHERING: Duration = Duration::from_millis(10);
/// Thousands of callers that are woken together come back together, and the disk idles while they run. Woken in
/// groups, one group's batch is on its way while the next group runs.
const CALLERS_PER_TURN: usize = 2048;
/// Running this many takes longer than sending a packet.
const MANY_CALLERS: usize = 256;
/// How long closing the session may take. If it fails, the session expires by itself.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

/// The far end of a [`Caller`](super::Caller): gives requests to send, and takes their responses.
///
/// Call [`flush`](Self::flush) when [`poll_news`](Self::poll_news) says so, after responses, and by
/// [`next_deadline`](Self::next_deadline), and then [`wake_callers`](Self::wake_callers). Dropping it fails
/// every call that is under way.
#[derive(Debug)]
pub struct Dispatcher {
    intake: Arc<Intake>,
    session: Session,
    waiters: BTreeMap<CallId, Waiters>,
    in_flight: [usize; Kind::COUNT],
    /// When to take the batches that are still gathering.
    take_all_at: Moment,
    taken: Vec<Draft>,
    /// Callers that have their outcomes, batch by batch.
    unwoken: VecDeque<vec::IntoIter<Waker>>,
    is_closed: bool,
}

impl Dispatcher {
    pub(super) fn new(intake: Arc<Intake>, attempt_timeout: Duration) -> Dispatcher {
        Dispatcher {
            intake,
            session: Session::new(attempt_timeout),
            waiters: BTreeMap::new(),
            in_flight: [0; Kind::COUNT],
            take_all_at: Moment::NEVER,
            taken: Vec::new(),
            unwoken: VecDeque::new(),
            is_closed: false,
        }
    }

    /// Whether callers have left something new. If not, the task is woken when they do.
    pub fn poll_news(&self, context: &mut Context<'_>) -> bool {
        self.intake.poll_news(context)
    }

    /// Takes new calls, ends those that are out of time, and readies the requests that are due.
    pub fn flush(&mut self, now: Moment) {
        self.session.set_time(now);
        let takes_all = now >= self.take_all_at;
        let has_room = |kind: Kind| takes_all || self.in_flight[kind as usize] < BATCHES_IN_FLIGHT;
        let left = self.intake.take(&mut self.taken, has_room);
        self.is_closed = left.is_closed;
        self.take_all_at = if left.has_drafts { self.take_all_at.min(now + LONGEST_GATHERING) } else { Moment::NEVER };
        for draft in self.taken.drain(..) {
            let (operation, timeout, waiters) = draft.seal();
            self.in_flight[waiters.kind as usize] += 1;
            self.waiters.insert(self.session.submit(operation, now + timeout), waiters);
        }
        if self.is_closed {
            self.session.stop_following();
        }
        self.session.flush();
        self.resolve_ended();
        if self.is_closed && self.waiters.is_empty() && !left.has_drafts {
            self.session.close(now + CLOSE_TIMEOUT);
            self.session.flush();
        }
    }

    /// The next request to send. It must reach a node at most once.
    pub fn poll_request(&mut self) -> Option<(Attempt, Request)> {
        self.session.poll_request()
    }

    /// Wakes some of the callers whose calls have ended. If it says that more are left, yield, flush and call it again.
    pub fn wake_callers(&mut self) -> bool {
        let mut room = CALLERS_PER_TURN;
        while let Some(wakers) = self.unwoken.front_mut() {
            let count = wakers.len().min(room);
            wakers.take(count).for_each(Waker::wake);
            if wakers.len() > 0 {
                return true;
            }
            room -= count;
            self.unwoken.pop_front();
        }
        false
    }

    pub(crate) fn has_many_unwoken(&self) -> bool {
        self.unwoken.iter().map(ExactSizeIterator::len).sum::<usize>() >= MANY_CALLERS
    }

    pub(crate) fn has_unwoken(&self) -> bool {
        !self.unwoken.is_empty()
    }

    /// Takes the response to a request.
    pub fn handle_response(&mut self, attempt: Attempt, response: Response) {
        self.session.handle_response(attempt, response);
        self.resolve_ended();
    }

    /// Something changed, such as the leader, so calls that are pausing need not wait.
    pub fn wake(&mut self) {
        self.session.wake();
    }

    /// When to flush again, if nothing happens sooner.
    pub fn next_deadline(&self) -> Moment {
        self.session.next_deadline().min(self.take_all_at)
    }

    /// Whether, as of the last flush, the callers were closed or gone.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether it is closed and has nothing more to do.
    pub fn is_finished(&self) -> bool {
        self.is_closed && self.session.is_idle() && self.take_all_at == Moment::NEVER
    }

    fn resolve_ended(&mut self) {
        while let Some((call, outcome)) = self.session.poll_outcome() {
            let waiters = self.waiters.remove(&call).expect("each call ends once");
            self.in_flight[waiters.kind as usize] -= 1;
            self.unwoken.push_back(self.intake.resolve(waiters, outcome).into_iter());
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.intake.close();
        self.session.abandon(&Cause::Stopped);
        self.resolve_ended();
        self.intake.take(&mut self.taken, |_| true);
        for draft in self.taken.drain(..) {
            self.unwoken.push_back(self.intake.resolve(draft.seal().2, Response::Refused(Cause::Stopped)).into_iter());
        }
        while self.wake_callers() {}
    }
}
