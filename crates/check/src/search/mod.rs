//! A depth-first search for an order of one key's operations, which can pause after any move.
//!
//! It is Wing and Gong's search with Lowe's memory of dead ends. Operations of unknown outcome wait in pools,
//! and are drawn only when no required operation leads anywhere.

mod dead_ends;
mod frontier;
mod moves;
mod plan;
mod restarts;

pub(crate) use plan::Plan;

use crate::Model;
use dead_ends::{DeadEnds, Position};
use frontier::Frontier;
use restarts::Restarts;

/// What a move costs besides the operations that it weighs, so that steps keep roughly in line with time.
const STEPS_PER_MOVE: u64 = 10;
/// How much longer than any exact run of unknown operations a relaxed one may grow before the search gives up.
const RELAXED_RUN_SLACK: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// An unknown operation takes effect at most once.
    Exact,
    /// It may take effect any number of times. This can only refute, but it does so without trying every choice
    /// of which unknown operation explains what.
    Relaxed,
}

pub(crate) enum Status {
    Searching,
    /// There is no order.
    Exhausted,
    /// An order was found, or the relaxed search gave up.
    NotRefuted,
}

#[derive(Clone, Copy)]
enum Move {
    /// Places this required operation.
    Required(u32),
    /// Places the next operation of this pool.
    Unknown(u32),
}

/// Which of a frame's moves are to be offered next.
#[derive(Clone, Copy)]
enum Stage {
    Required,
    Unknown,
    Done,
}

/// A position on the current path.
struct Frame<S> {
    state: S,
    arrived_by: Option<Move>,
    admitted_before: u32,
    /// How many unknown operations in a row led here.
    unknown_run: u32,
    /// Whether the move here is yet to be committed to, and left behind a state that no longer matters.
    left_spent_state: bool,
    stage: Stage,
    /// Where this frame's untried moves start in [`Search::moves`].
    first_move: usize,
    /// The pools that ran dry below this frame, sorted.
    dry_pools: Vec<u32>,
}

impl<S> Frame<S> {
    fn follows_unknown(&self) -> bool {
        self.unknown_run > 0
    }
}

pub(crate) struct Search<M: Model> {
    mode: Mode,
    frontier: Frontier,
    frames: Vec<Frame<M::State>>,
    moves: Vec<Move>,
    /// How many operations of each pool are placed. The relaxed search leaves it at zero.
    used: Vec<u32>,
    unknown_count: usize,
    dead_ends: DeadEnds<M::State>,
    restarts: Restarts,
    pub(crate) steps: u64,
    pub(crate) retreats: usize,
    /// Some path has placed every operation acknowledged before this line.
    pub(crate) furthest_deadline: usize,
}

impl<M: Model> Search<M> {
    pub(crate) fn new(plan: &Plan<M>, mode: Mode) -> Self {
        let root = Frame {
            state: plan.model.initial(),
            arrived_by: None,
            admitted_before: 0,
            unknown_run: 0,
            left_spent_state: false,
            stage: Stage::Required,
            first_move: 0,
            dry_pools: Vec::new(),
        };
        Self {
            mode,
            frontier: Frontier::new(plan),
            frames: vec![root],
            moves: Vec::new(),
            used: vec![0; plan.pools.len()],
            unknown_count: plan.pools.iter().map(|pool| pool.invoked.len()).sum(),
            dead_ends: DeadEnds::new(),
            restarts: Restarts::new(plan.pools.len(), plan.required.len()),
            steps: 0,
            retreats: 0,
            furthest_deadline: 0,
        }
    }

    /// Does a little work, remembering at most `memory` dead ends.
    pub(crate) fn advance(&mut self, plan: &Plan<M>, memory: usize) -> Status {
        let Some(frame) = self.frames.last() else { return Status::Exhausted };
        // With reuse, a run of unknown operations can go on for ever.
        if self.frontier.open.is_empty() || frame.unknown_run as usize > self.unknown_count + RELAXED_RUN_SLACK {
            return Status::NotRefuted;
        }
        self.steps += STEPS_PER_MOVE;
        if self.moves.len() > frame.first_move
            && let Some(next) = self.moves.pop()
        {
            self.try_move(plan, next, memory);
            return Status::Searching;
        }
        match frame.stage {
            Stage::Required => self.top_mut().stage = self.offer_required(plan),
            Stage::Unknown => {
                self.offer_unknown(plan);
                self.top_mut().stage = Stage::Done;
            }
            Stage::Done => self.retreat_from_dead_end(plan, memory),
        }
        Status::Searching
    }

    fn try_move(&mut self, plan: &Plan<M>, next: Move, memory: usize) {
        let admitted_before = self.frontier.admitted;
        let (kind, unknown_run) = match next {
            Move::Required(operation) => {
                self.frontier.place(plan, operation);
                let deadline = self.frontier.deadline(plan);
                self.furthest_deadline = self.furthest_deadline.max(deadline);
                self.restarts.note_deadline(deadline);
                (plan.kind_of(operation), 0)
            }
            Move::Unknown(pool) => {
                self.used[pool as usize] += u32::from(self.mode == Mode::Exact);
                (&plan.kinds[plan.pools[pool as usize].kind], self.top().unknown_run + 1)
            }
        };
        let before = &self.top().state;
        let state = plan.model.step(before, &kind.action).expect("only moves that apply are offered");
        let before_id = kind.needs.or_else(|| plan.state_ids.get(before).copied());
        let strands = state != *before && before_id.is_some_and(|id| self.frontier.is_stranded(plan, id));
        let is_spent = |id: Option<_>| id.is_some_and(|id| self.frontier.is_spent(plan, id));
        let left_spent_state =
            unknown_run == 0 && (kind.is_read_only || (kind.leaves.is_some() && is_spent(before_id)));
        let ends_episode = left_spent_state && is_spent(kind.leaves.or(before_id));

        let mut steps = 0;
        let is_viable = !strands && self.keeps_open_reachable(plan, &state, &mut steps);
        self.steps += steps as u64;
        self.frames.push(Frame {
            state,
            arrived_by: Some(next),
            admitted_before,
            unknown_run,
            left_spent_state,
            stage: Stage::Required,
            first_move: self.moves.len(),
            dry_pools: Vec::new(),
        });
        if !is_viable {
            return self.retreat(plan);
        }
        if ends_episode {
            self.commit_to_episode();
        }
        let position = self.position();
        if let Some(dry_pools) = self.dead_ends.find(&position, &self.used, &mut self.steps) {
            self.blame(dry_pools);
            self.retreat(plan);
        } else if self.mode == Mode::Relaxed {
            // Marked on entry, since its moves can go in circles.
            self.dead_ends.insert(position, &[], &self.used, memory);
        }
    }

    /// The latest moves passed only through states that nothing else needs. Any complete order stays valid with
    /// them moved to its front, so their alternatives need never be tried.
    fn commit_to_episode(&mut self) {
        let top = self.frames.len() - 1;
        let start = self.frames.iter().rposition(|frame| !frame.left_spent_state).expect("the root left no state");
        let first_move = self.frames[start].first_move;
        self.moves.truncate(first_move);
        for frame in &mut self.frames[start..top] {
            frame.stage = Stage::Done;
        }
        for frame in &mut self.frames[start + 1..] {
            (frame.first_move, frame.left_spent_state) = (first_move, false);
        }
    }

    fn retreat_from_dead_end(&mut self, plan: &Plan<M>, memory: usize) {
        let mut dry_pools = std::mem::take(&mut self.top_mut().dry_pools);
        // A pool that is still full here would run dry on any path through this position.
        dry_pools.retain(|&pool| self.used[pool as usize] > 0);
        // Within a run of unknown operations, the moves offered depend on the path as well.
        if self.mode == Mode::Exact && !self.top().follows_unknown() {
            self.dead_ends.insert(self.position(), &dry_pools, &self.used, memory);
        }
        self.top_mut().dry_pools = dry_pools;
        self.retreat(plan);
        if self.mode == Mode::Exact && !self.frames.is_empty() && self.restarts.is_due() {
            self.start_over(plan);
        }
    }

    /// The dead ends found so far stay dead.
    fn start_over(&mut self, plan: &Plan<M>) {
        while self.frames.len() > 1 {
            self.top_mut().dry_pools.clear();
            self.retreat(plan);
        }
        self.moves.clear();
        self.top_mut().stage = Stage::Required;
    }

    fn retreat(&mut self, plan: &Plan<M>) {
        self.retreats += 1;
        let frame = self.frames.pop().expect("the path is not empty");
        match frame.arrived_by {
            Some(Move::Required(operation)) => self.frontier.take_back(plan, operation, frame.admitted_before),
            Some(Move::Unknown(pool)) => self.used[pool as usize] -= u32::from(self.mode == Mode::Exact),
            None => return,
        }
        self.blame(frame.dry_pools);
    }

    fn blame(&mut self, mut pools: Vec<u32>) {
        if !pools.is_empty() {
            let known = &mut self.top_mut().dry_pools;
            known.append(&mut pools);
            known.sort();
            known.dedup();
            self.steps += known.len() as u64;
        }
    }

    fn position(&self) -> Position<M::State> {
        let frame = self.top();
        Position {
            placed: self.frontier.fingerprint,
            state: frame.state.clone(),
            follows_unknown: frame.follows_unknown(),
        }
    }

    fn top(&self) -> &Frame<M::State> {
        self.frames.last().expect("the path is not empty")
    }

    fn top_mut(&mut self) -> &mut Frame<M::State> {
        self.frames.last_mut().expect("the path is not empty")
    }
}
