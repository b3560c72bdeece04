//! Where callers leave their calls. All that arrive before the driver looks share one batch, one
//! allocation and one wake-up.

use super::CallLimits;
use parking_lot::Mutex;
use regnal_replica::{Batch, BatchBuilder, Cause, Freshness, Operation, Response};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// A batch takes no more beyond this, so that large loads are pipelined.
pub const FULL_BATCH_BYTES: usize = 256 << 10;
/// What a call counts for beyond its bytes.
const CALL_OVERHEAD: usize = 32;
/// The outcome of a command whose batch ended before it, because the results had grown too large.
static CUT_OFF: Response = Response::Refused(Cause::Overloaded);
/// How many of the newest batches are searched for one to join.
const JOINABLE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Write,
    KeyedWrite,
    Read,
    StaleRead,
    /// Shares no batch.
    Alone,
}

impl Kind {
    pub(super) const COUNT: usize = 5;
}

#[derive(Debug)]
pub(super) struct Intake {
    pub(super) limits: CallLimits,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    drafts: Vec<Draft>,
    pending_bytes: usize,
    /// The size of the last batch, which is the best guess at the next one's.
    last_size: (usize, usize),
    driver: Option<Waker>,
    has_news: bool,
    is_closed: bool,
}

/// A batch that is being gathered.
#[derive(Debug)]
pub(super) struct Draft {
    timeout: Duration,
    items: BatchBuilder,
    keys: BatchBuilder,
    alone: Option<Operation>,
    is_full: bool,
    waiters: Waiters,
}

/// The callers of one batch.
#[derive(Debug)]
pub(super) struct Waiters {
    pub(super) kind: Kind,
    weight: usize,
    wakers: Vec<Waker>,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    outcome: OnceLock<Outcome>,
    /// Of callers that were polled again while they waited, by place.
    newer_wakers: Mutex<BTreeMap<usize, Waker>>,
}

#[derive(Debug)]
struct Outcome {
    response: Response,
    /// Where each caller's result lies in the response's batch.
    ranges: Vec<Range<usize>>,
}

/// How the intake stood after a take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Left {
    pub(super) has_drafts: bool,
    pub(super) is_closed: bool,
}

/// One caller's place in a batch.
#[derive(Debug)]
pub(super) struct Place {
    shared: Arc<Shared>,
    place: usize,
}

impl Intake {
    pub(super) fn new(limits: CallLimits) -> Intake {
        Intake { limits, state: Mutex::default() }
    }

    /// Adds a command or query to a batch. `waker` is woken when the batch has its outcome.
    #[inline]
    pub(super) fn add(
        &self,
        kind: Kind,
        timeout: Duration,
        item: &[u8],
        key: &[u8],
        waker: &Waker,
    ) -> Result<Place, Cause> {
        let size = item.len() + key.len();
        self.join(kind, timeout, size, waker, |draft| {
            draft.items.push(item);
            if kind == Kind::KeyedWrite {
                draft.keys.push(key);
            }
            draft.is_full = draft.items.size() + draft.keys.size() >= FULL_BATCH_BYTES;
        })
    }

    pub(super) fn add_alone(&self, operation: Operation, timeout: Duration, waker: &Waker) -> Result<Place, Cause> {
        self.join(Kind::Alone, timeout, 1024, waker, |draft| (draft.alone, draft.is_full) = (Some(operation), true))
    }

    #[inline]
    fn join(
        &self,
        kind: Kind,
        timeout: Duration,
        size: usize,
        waker: &Waker,
        fill: impl FnOnce(&mut Draft),
    ) -> Result<Place, Cause> {
        let (state, weight) = (&mut *self.state.lock(), size + CALL_OVERHEAD);
        if state.is_closed {
            return Err(Cause::Stopped);
        }
        if state.pending_bytes > 0 && state.pending_bytes + weight > self.limits.max_pending_bytes {
            return Err(Cause::Overloaded);
        }
        state.pending_bytes += weight;
        let fits = |draft: &&mut Draft| {
            (draft.waiters.kind, draft.timeout) == (kind, timeout) && !draft.is_full && size <= FULL_BATCH_BYTES
        };
        let draft = match state.drafts.iter_mut().rev().take(JOINABLE).find(fits) {
            Some(draft) => draft,
            None => state.begin_draft(kind, timeout),
        };
        fill(draft);
        draft.waiters.weight += weight;
        draft.waiters.wakers.push(waker.clone());
        Ok(Place { shared: draft.waiters.shared.clone(), place: draft.waiters.wakers.len() - 1 })
    }

    /// Whether a batch was begun since the last take. If not, the task is woken when one is.
    pub(super) fn poll_news(&self, context: &mut Context<'_>) -> bool {
        let mut state = self.state.lock();
        if !state.has_news && !state.driver.as_ref().is_some_and(|driver| driver.will_wake(context.waker())) {
            state.driver = Some(context.waker().clone());
        }
        state.has_news
    }

    /// Moves the batches that are full, or that `is_wanted`, to `taken`.
    pub(super) fn take(&self, taken: &mut Vec<Draft>, is_wanted: impl Fn(Kind) -> bool) -> Left {
        let state = &mut *self.state.lock();
        state.has_news = false;
        taken.extend(state.drafts.extract_if(.., |draft| draft.is_full || is_wanted(draft.waiters.kind)));
        if let Some(last) = taken.last() {
            state.last_size = (last.items.size().min(FULL_BATCH_BYTES), last.waiters.wakers.len());
        }
        Left { has_drafts: !state.drafts.is_empty(), is_closed: state.is_closed }
    }

    /// Refuses all later calls, and wakes the driver.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.tell_driver();
    }

    /// Gives every caller of a batch its outcome. They have yet to be woken.
    pub(super) fn resolve(&self, mut waiters: Waiters, response: Response) -> Vec<Waker> {
        self.state.lock().pending_bytes -= waiters.weight;
        let ranges = results(&response).map_or_else(Vec::new, |batch| {
            let mut ranges = Vec::with_capacity(batch.len());
            let start_of = |item: &[u8]| item.as_ptr().addr() - batch.bytes().as_ptr().addr();
            ranges.extend(batch.iter().map(|item| start_of(item)..start_of(item) + item.len()));
            ranges
        });
        waiters.shared.outcome.set(Outcome { response, ranges }).expect("a batch has one outcome");
        let newer = std::mem::take(&mut *waiters.shared.newer_wakers.lock());
        waiters.wakers.extend(newer.into_values());
        waiters.wakers
    }
}

fn results(response: &Response) -> Option<&Batch> {
    match response {
        Response::Replies(batch) | Response::Answers { answers: batch, .. } => Some(batch),
        _ => None,
    }
}

impl State {
    #[cold]
    fn begin_draft(&mut self, kind: Kind, timeout: Duration) -> &mut Draft {
        self.tell_driver();
        let (bytes, callers) = std::mem::take(&mut self.last_size);
        let waiters = Waiters { kind, weight: 0, wakers: Vec::with_capacity(callers), shared: Arc::default() };
        let (items, keys) = (BatchBuilder::with_capacity(bytes), BatchBuilder::default());
        self.drafts.push_mut(Draft { timeout, items, keys, alone: None, is_full: false, waiters })
    }

    fn tell_driver(&mut self) {
        if !std::mem::replace(&mut self.has_news, true)
            && let Some(driver) = &self.driver
        {
            driver.wake_by_ref();
        }
    }
}

impl Draft {
    pub(super) fn seal(self) -> (Operation, Duration, Waiters) {
        let operation = self.alone.unwrap_or_else(|| match self.waiters.kind {
            Kind::Read => Operation::Read(self.items.finish(), Freshness::Linearizable),
            Kind::StaleRead => Operation::Read(self.items.finish(), Freshness::Stale),
            _ => Operation::Write { commands: self.items.finish(), keys: self.keys.finish() },
        });
        (operation, self.timeout, self.waiters)
    }
}

impl Place {
    /// This caller's result, or else the response about the whole batch.
    #[inline]
    pub(super) fn poll(&self, context: &mut Context<'_>) -> Poll<Result<&[u8], &Response>> {
        let Some(outcome) = self.shared.outcome.get().or_else(|| self.wait_again(context)) else {
            return Poll::Pending;
        };
        Poll::Ready(match results(&outcome.response) {
            Some(batch) if !batch.is_empty() => {
                outcome.ranges.get(self.place).map(|range| &batch.bytes()[range.clone()]).ok_or(&CUT_OFF)
            }
            _ => Err(&outcome.response),
        })
    }

    #[cold]
    fn wait_again(&self, context: &mut Context<'_>) -> Option<&Outcome> {
        self.shared.newer_wakers.lock().insert(self.place, context.waker().clone());
        self.shared.outcome.get()
    }
}
