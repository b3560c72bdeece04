//! A caller's side of "at most once": numbering, retrying, and saying truthfully what happened.

use crate::applier::SESSION_WINDOW;
use crate::{Batch, Cause, Change, Epoch, Freshness, Request, Response, SealedBatch, Sequence, SessionId};
use regnal_core::{Index, Moment, Revision};
use std::collections::{BTreeMap, VecDeque};
use std::{sync::Arc, time::Duration};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// Each node keeps its own history, so one that has lost it does not speak for the rest.
const TRIES_FOR_HISTORY: u32 = 16;
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// What a caller wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Apply commands, each at most once.
    Write {
        /// The encoded commands.
        commands: Batch,
        /// Empty, or a request key for each command.
        keys: Batch,
    },
    /// Answer encoded queries.
    Read(Batch, Freshness),
    /// Give a page of history from this index on, in this epoch if it is known.
    Follow(Option<Epoch>, Index),
    /// Change the membership.
    Change(Box<Change>),
    /// Hand leadership to the voter of this name.
    Transfer(Arc<str>),
}

/// Names a submitted operation. Later ones are higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// Names one try at a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attempt {
    /// The call.
    pub call: CallId,
    /// Counts its tries.
    pub number: u32,
    /// Which node to ask, modulo their number. It moves on when one fails.
    pub route: usize,
}

/// Turns operations into attempts, and responses into one outcome for each.
///
/// An outcome is a [`Response`] about the whole call: [`Refused`](Response::Refused) means that it had
/// no effect and never will, and [`Lost`](Response::Lost) that nobody can tell.
#[derive(Debug)]
pub struct Session {
    attempt_timeout: Duration,
    now: Moment,
    /// The session in the cluster, and its next number.
    open: Option<(SessionId, Sequence)>,
    opening: Option<CallId>,
    calls: BTreeMap<CallId, Call>,
    next_call: CallId,
    route: usize,
    requests: VecDeque<(Attempt, Request)>,
    outcomes: VecDeque<(CallId, Response)>,
}

#[derive(Debug)]
struct Call {
    task: Task,
    deadline: Moment,
    tries: u32,
    route: usize,
    /// How often it was told that the history is gone.
    misses: u32,
    /// The latest attempt has had no response.
    is_out: bool,
    /// When to make the next attempt.
    try_at: Moment,
    /// An earlier attempt may have taken effect. No later refusal changes that.
    is_in_doubt: bool,
    cause: Cause,
}

#[derive(Debug)]
enum Task {
    Open,
    Close(SessionId),
    Write {
        commands: Batch,
        keys: Batch,
        seal: Option<(SessionId, Sequence)>,
    },
    /// Attempts up to `stale_tries` asked for more than the `rest`.
    Read {
        rest: Batch,
        freshness: Freshness,
        answered: Vec<Batch>,
        stale_tries: u32,
    },
    Follow(Option<Epoch>, Index),
    /// Until it has a revision, its attempts only ask for one.
    Change(Box<Change>, Option<Revision>),
    Transfer(Arc<str>),
}

impl Session {
    /// An attempt with no response after `attempt_timeout` is made again by another route.
    pub fn new(attempt_timeout: Duration) -> Session {
        Session {
            attempt_timeout,
            now: Moment::default(),
            open: None,
            opening: None,
            calls: BTreeMap::new(),
            next_call: CallId(0),
            route: 0,
            requests: VecDeque::new(),
            outcomes: VecDeque::new(),
        }
    }

    /// Moves the clock on.
    pub fn set_time(&mut self, now: Moment) {
        self.now = self.now.max(now);
    }

    /// Starts a call, which has an outcome by `deadline`.
    pub fn submit(&mut self, operation: Operation, deadline: Moment) -> CallId {
        let task = match operation {
            Operation::Write { commands, keys } => Task::Write { commands, keys, seal: None },
            Operation::Read(rest, freshness) => Task::Read { rest, freshness, answered: Vec::new(), stale_tries: 0 },
            Operation::Follow(epoch, first) => Task::Follow(epoch, first),
            Operation::Change(change) => Task::Change(change, None),
            Operation::Transfer(name) => Task::Transfer(name),
        };
        self.start(task, deadline)
    }

    /// Asks the cluster to forget the session now, and not when it expires. It has no outcome.
    pub fn close(&mut self, deadline: Moment) {
        if let Some((id, _)) = self.open.take() {
            self.start(Task::Close(id), deadline);
        }
    }

    /// Ends every call at once.
    pub fn abandon(&mut self, cause: &Cause) {
        for (id, call) in std::mem::take(&mut self.calls) {
            self.finish(id, call.failure(cause.clone()), call.task);
        }
    }

    /// Ends the calls that only wait for history.
    pub fn stop_following(&mut self) {
        for (id, _) in self.calls.extract_if(.., |_, call| matches!(call.task, Task::Follow(..))) {
            self.outcomes.push_back((id, Response::Refused(Cause::Stopped)));
        }
    }

    /// Whether no call is under way.
    pub fn is_idle(&self) -> bool {
        self.calls.is_empty()
    }

    /// Something changed, such as the leader, so calls that are pausing need not wait.
    pub fn wake(&mut self) {
        self.calls.values_mut().filter(|call| !call.is_out).for_each(|call| call.try_at = self.now);
    }

    /// Takes the response to an attempt.
    pub fn handle_response(&mut self, attempt: Attempt, response: Response) {
        let Some(call) = self.calls.get_mut(&attempt.call) else { return };
        let is_latest = call.is_out && attempt.number == call.tries;
        match (&mut call.task, response) {
            (Task::Open, Response::Opened(id)) => {
                self.open = Some((id, Sequence::default()));
                self.end(attempt.call, Response::Done);
            }
            // Any attempt's success will do, since all of them carried the same thing.
            (Task::Write { commands, .. }, Response::Replies(replies))
                if (commands.len().min(1)..=commands.len()).contains(&replies.len()) =>
            {
                self.end(attempt.call, Response::Replies(replies));
            }
            (Task::Close(_) | Task::Change(..) | Task::Transfer(_), Response::Done) => {
                self.end(attempt.call, Response::Done)
            }
            (Task::Follow(_, first), Response::History(page)) if page.next >= *first => {
                self.end(attempt.call, Response::History(page))
            }
            (Task::Read { stale_tries, .. }, _) if attempt.number <= *stale_tries => {}
            (Task::Read { rest, answered, .. }, Response::Answers { at, answers }) if answers.len() == rest.len() => {
                let answers = match &answered[..] {
                    [] => answers,
                    earlier => earlier.iter().chain([&answers]).flat_map(Batch::iter).collect(),
                };
                self.end(attempt.call, Response::Answers { at, answers });
            }
            (Task::Read { rest, answered, stale_tries, .. }, Response::Answers { answers, .. })
                if (1..rest.len()).contains(&answers.len()) =>
            {
                *rest = rest.iter().skip(answers.len()).collect();
                answered.push(answers);
                *stale_tries = call.tries;
                (call.is_out, call.try_at) = (false, self.now);
            }
            _ if !is_latest => {}
            // Under a new revision, a change that an attempt in doubt had made would be made again.
            (Task::Change(_, revision), Response::Refused(Cause::Outdated(latest)))
                if revision.is_none() || !call.is_in_doubt =>
            {
                *revision = Some(latest);
                (call.is_in_doubt, call.is_out, call.try_at) = (false, false, self.now);
            }
            (_, Response::Refused(cause)) => self.fail_attempt(attempt, cause, false),
            (_, Response::Lost(cause)) => self.fail_attempt(attempt, cause, true),
            _ => self.fail_attempt(attempt, Cause::Unreachable("its response does not fit the request".into()), true),
        }
    }

    /// Ends the calls that are out of time, and makes the attempts that are due.
    pub fn flush(&mut self) {
        while let Some((&id, call)) = self.calls.iter().find(|(_, call)| self.now >= call.deadline) {
            let waits_for_session = matches!(call.task, Task::Write { seal: None, .. });
            let blocker = self.opening.filter(|_| waits_for_session).map_or(call, |opening| &self.calls[&opening]);
            self.end(id, call.failure(blocker.cause.clone()));
        }
        self.seal_writes();
        let mut next = CallId(0);
        while let Some((&id, _)) = self.calls.range(next..).find(|(_, call)| self.now >= call.next_try()) {
            self.attempt(id);
            next = CallId(id.0 + 1);
        }
    }

    /// The next request to send.
    pub fn poll_request(&mut self) -> Option<(Attempt, Request)> {
        self.requests.pop_front()
    }

    /// The next call that has ended.
    pub fn poll_outcome(&mut self) -> Option<(CallId, Response)> {
        self.outcomes.pop_front()
    }

    /// When to flush again, if nothing happens sooner.
    pub fn next_deadline(&self) -> Moment {
        self.calls.values().map(|call| call.deadline.min(call.next_try())).min().unwrap_or(Moment::NEVER)
    }

    fn start(&mut self, task: Task, deadline: Moment) -> CallId {
        let (id, cause) = (self.next_call, Cause::TimedOut);
        self.next_call.0 += 1;
        self.calls.insert(
            id,
            Call {
                task,
                deadline,
                tries: 0,
                misses: 0,
                route: self.route,
                is_out: false,
                try_at: self.now,
                is_in_doubt: false,
                cause,
            },
        );
        id
    }

    fn end(&mut self, id: CallId, outcome: Response) {
        if let Some(call) = self.calls.remove(&id) {
            self.finish(id, outcome, call.task);
        }
    }

    fn finish(&mut self, id: CallId, outcome: Response, task: Task) {
        match task {
            Task::Open => self.opening = None,
            Task::Close(_) => {}
            _ => self.outcomes.push_back((id, outcome)),
        }
    }

    /// The lowest number of `session` that a call still waits for.
    fn floor(&self, session: SessionId) -> Option<Sequence> {
        let sequence_of = |call: &Call| match call.task {
            Task::Write { seal: Some((id, sequence)), .. } if id == session => Some(sequence),
            _ => None,
        };
        self.calls.values().filter_map(sequence_of).min()
    }

    /// Gives waiting writes their numbers, opening a session first if there is none.
    fn seal_writes(&mut self) {
        let is_unsealed = |call: &Call| matches!(call.task, Task::Write { seal: None, .. });
        let any_waits = self.calls.values().any(is_unsealed);
        match (self.open, self.opening) {
            (None, None) if any_waits => self.opening = Some(self.start(Task::Open, Moment::NEVER)),
            (None, Some(opening)) if !any_waits => self.end(opening, Response::Done),
            (Some((session, mut next)), _) if any_waits => {
                let limit = self.floor(session).unwrap_or(next).0 + SESSION_WINDOW;
                for call in self.calls.values_mut() {
                    if let Task::Write { seal: seal @ None, .. } = &mut call.task
                        && next.0 < limit
                    {
                        *seal = Some((session, next));
                        next.0 += 1;
                    }
                }
                self.open = Some((session, next));
            }
            _ => {}
        }
    }

    fn attempt(&mut self, id: CallId) {
        let call = &self.calls[&id];
        let is_in_doubt = call.is_in_doubt || call.is_out;
        let request = match &call.task {
            Task::Open => Request::Open,
            Task::Close(session) => Request::Close(*session),
            Task::Write { seal: None, .. } => return,
            &Task::Write { ref commands, ref keys, seal: Some((session, sequence)) } => {
                let floor = self.floor(session).unwrap_or(sequence);
                Request::Write(SealedBatch { session, sequence, floor, commands: commands.clone(), keys: keys.clone() })
            }
            Task::Read { rest, freshness, .. } => Request::Read { queries: rest.clone(), freshness: *freshness },
            &Task::Follow(epoch, first) => Request::Follow { epoch, first },
            &Task::Change(ref change, revision) => {
                Request::Change { change: change.clone(), revision, repeated: is_in_doubt }
            }
            Task::Transfer(name) => Request::Transfer(name.clone()),
        };
        let call = self.calls.get_mut(&id).expect("it was just read");
        if call.is_out {
            call.cause = Cause::TimedOut;
            self.route += usize::from(call.route == self.route);
        }
        (call.is_in_doubt, call.is_out, call.route) = (is_in_doubt, true, self.route);
        (call.tries, call.try_at) = (call.tries + 1, self.now + self.attempt_timeout);
        self.requests.push_back((Attempt { call: id, number: call.tries, route: self.route }, request));
    }

    fn fail_attempt(&mut self, attempt: Attempt, cause: Cause, may_take_effect: bool) {
        let Some(call) = self.calls.get_mut(&attempt.call) else { return };
        call.is_out = false;
        call.is_in_doubt |= may_take_effect;
        call.try_at = self.now + LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (call.tries - 1).min(8)));
        // What a live node said explains a failure better than that some other node is down.
        if !matches!(
            (&cause, &call.cause),
            (Cause::Unreachable(_), Cause::NoLeader | Cause::NotReady(_) | Cause::NotJoined)
        ) {
            call.cause = cause.clone();
        }
        call.misses += u32::from(matches!(cause, Cause::Compacted { .. }));
        let mut is_final = !cause.may_pass() || call.misses >= TRIES_FOR_HISTORY;
        if let (Cause::SessionExpired, Task::Write { seal, .. }) = (&cause, &mut call.task) {
            self.open.take_if(|(open, _)| seal.is_some_and(|(expired, _)| expired == *open));
            // Under a new session, a batch that the old one had applied would be applied again.
            is_final = call.is_in_doubt;
            if !is_final {
                *seal = None;
            }
        } else if !is_final {
            // Many calls fail together when a node does, and they must move on by only one.
            self.route += usize::from(attempt.route == self.route);
        }
        if is_final {
            let failure = call.failure(cause.clone());
            if matches!(call.task, Task::Open) {
                self.fail_unsealed_writes(&cause);
            }
            self.end(attempt.call, failure);
        }
    }

    fn fail_unsealed_writes(&mut self, cause: &Cause) {
        for (id, _) in self.calls.extract_if(.., |_, call| matches!(call.task, Task::Write { seal: None, .. })) {
            self.outcomes.push_back((id, Response::Refused(cause.clone())));
        }
    }
}

impl Call {
    fn next_try(&self) -> Moment {
        if matches!(self.task, Task::Write { seal: None, .. }) { Moment::NEVER } else { self.try_at }
    }

    fn failure(&self, cause: Cause) -> Response {
        let has_effects = !matches!(self.task, Task::Read { .. } | Task::Follow(..) | Task::Change(_, None));
        if has_effects && (self.is_in_doubt || self.is_out) { Response::Lost(cause) } else { Response::Refused(cause) }
    }
}
