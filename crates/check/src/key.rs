//! Decides one key, with an exact search and a relaxed one side by side.

use crate::search::{Mode, Plan, Search, Status};
use crate::{Call, Model, Operation};

pub(crate) enum Progress {
    Linearizable,
    Violated,
    Unfinished,
}

pub(crate) struct KeyCheck<M: Model> {
    /// `None` if the calls were refuted without a search.
    searches: Option<Searches<M>>,
}

struct Searches<M: Model> {
    plan: Plan<M>,
    exact: Search<M>,
    relaxed: Option<Search<M>>,
    relaxed_is_owed: bool,
}

impl<M: Model> KeyCheck<M> {
    /// Checks the history as it stood at `last_line`, when later outcomes were still unknown.
    pub(crate) fn new(operations: &[&Operation], last_line: usize) -> Self {
        let calls: Vec<_> = (operations.iter())
            .take_while(|operation| operation.invoked <= last_line)
            .map(|operation| {
                let (acknowledged, output) = operation.acknowledgement().filter(|&(line, _)| line <= last_line).unzip();
                let request = M::parse(&operation.f, &operation.input, output).expect("it has been parsed before");
                Call { request, invoked: operation.invoked, acknowledged }
            })
            .collect();
        let searches = Plan::new(&calls).map(|plan| Searches {
            exact: Search::new(&plan, Mode::Exact),
            relaxed: None,
            relaxed_is_owed: !plan.pools.is_empty(),
            plan,
        });
        Self { searches }
    }

    /// Takes about `slice` steps out of `steps_left`, remembering at most `memory` dead ends.
    pub(crate) fn run(&mut self, slice: u64, steps_left: &mut u64, memory: usize) -> Progress {
        let Some(searches) = &mut self.searches else { return Progress::Violated };
        let stop_at = steps_left.saturating_sub(slice);
        while *steps_left > stop_at {
            match searches.advance(steps_left, memory / 2) {
                Progress::Unfinished => {}
                decided => return decided,
            }
        }
        Progress::Unfinished
    }

    /// The history is linearizable if cut anywhere before this line.
    pub(crate) fn sound_before(&self) -> usize {
        self.searches.as_ref().map_or(0, |searches| searches.exact.furthest_deadline)
    }
}

impl<M: Model> Searches<M> {
    /// Makes one move in whichever search has had fewer steps.
    fn advance(&mut self, steps_left: &mut u64, memory: usize) -> Progress {
        // Most exact searches finish alone, having retreated less than once for each operation.
        if self.relaxed_is_owed && self.exact.retreats > self.plan.required.len() {
            self.relaxed_is_owed = false;
            self.relaxed = Some(Search::new(&self.plan, Mode::Relaxed));
        }
        let (search, mode) = match &mut self.relaxed {
            Some(relaxed) if relaxed.steps < self.exact.steps => (relaxed, Mode::Relaxed),
            _ => (&mut self.exact, Mode::Exact),
        };
        let steps_before = search.steps;
        let status = search.advance(&self.plan, memory);
        *steps_left = steps_left.saturating_sub(search.steps - steps_before);
        match (status, mode) {
            (Status::Searching, _) => Progress::Unfinished,
            (Status::Exhausted, _) => Progress::Violated,
            (Status::NotRefuted, Mode::Exact) => Progress::Linearizable,
            (Status::NotRefuted, Mode::Relaxed) => {
                self.relaxed = None;
                Progress::Unfinished
            }
        }
    }
}
