//! One key's calls, arranged for the search.

use crate::{Call, Footprint, Model};
use foldhash::HashMap;

/// An index into [`Plan::states`].
pub(super) type StateId = u32;

/// A distinct action, and its footprint.
pub(super) struct Kind<M: Model> {
    pub(super) action: M::Action,
    pub(super) needs: Option<StateId>,
    /// Set only by actions that change the state.
    pub(super) leaves: Option<StateId>,
    pub(super) is_read_only: bool,
}

impl<M: Model> Kind<M> {
    pub(super) fn overwrites(&self) -> bool {
        self.needs.is_none() && self.leaves.is_some()
    }
}

/// An operation that must be placed between two lines.
#[derive(Clone, Copy)]
pub(crate) struct Required {
    pub(super) kind: usize,
    pub(super) invoked: usize,
    pub(super) deadline: usize,
}

/// Operations of unknown outcome with one action. They never expire, so only how many are used matters.
pub(crate) struct Pool {
    pub(super) kind: usize,
    pub(super) invoked: Vec<usize>,
}

/// What is known of a state that some footprint names.
#[derive(Clone, Copy, Default)]
pub(super) struct StateFacts {
    /// Only required operations and overwrites lead on from here.
    pub(super) has_known_exits: bool,
    /// Only required operations lead here.
    pub(super) has_known_entries: bool,
}

pub(crate) struct Plan<M: Model> {
    pub(super) model: M,
    pub(super) kinds: Vec<Kind<M>>,
    /// In order of invocation.
    pub(crate) required: Vec<Required>,
    pub(crate) pools: Vec<Pool>,
    pub(super) states: Vec<StateFacts>,
    pub(super) state_ids: HashMap<M::State, StateId>,
}

const INITIAL: StateId = 0;
const NO_DEADLINE: usize = usize::MAX;

impl<M: Model> Plan<M> {
    /// Returns `None` if the calls are plainly not linearizable.
    pub(crate) fn new(calls: &[Call<M::Request<'_>>]) -> Option<Self> {
        let (model, actions) = M::prepare(calls)?;
        assert_eq!(actions.len(), calls.len(), "a model must prepare one action for each call");
        let state_ids = HashMap::from_iter([(model.initial(), INITIAL)]);
        let mut plan =
            Self { model, kinds: Vec::new(), required: Vec::new(), pools: Vec::new(), states: Vec::new(), state_ids };

        let mut operations: Vec<_> = (plan.add_kinds(actions).into_iter().zip(calls))
            .map(|(kind, call)| Required {
                kind,
                invoked: call.invoked,
                deadline: call.acknowledged.unwrap_or(NO_DEADLINE),
            })
            .collect();
        plan.states = vec![StateFacts::default(); plan.state_ids.len()];
        for (state, &id) in &plan.state_ids {
            let is_isolated = plan.model.is_isolated(state);
            plan.states[id as usize] = StateFacts { has_known_exits: is_isolated, has_known_entries: is_isolated };
        }
        plan.require_witnessed(&mut operations)?;

        let unknown = operations.extract_if(.., |operation| operation.deadline == NO_DEADLINE).collect();
        plan.required = operations;
        plan.add_pools(unknown);
        Some(plan)
    }

    /// Returns each action's kind.
    fn add_kinds(&mut self, actions: Vec<M::Action>) -> Vec<usize> {
        let mut kind_of = HashMap::default();
        let mut number = |action| {
            let next = kind_of.len();
            *kind_of.entry(action).or_insert(next)
        };
        let kinds: Vec<usize> = actions.iter().map(&mut number).collect();
        drop(kind_of);
        for (action, &kind) in actions.into_iter().zip(&kinds) {
            if kind == self.kinds.len() {
                self.add_kind(action);
            }
        }
        kinds
    }

    fn add_kind(&mut self, action: M::Action) {
        let mut id = |state| {
            let next = self.state_ids.len() as StateId;
            Some(*self.state_ids.entry(state).or_insert(next))
        };
        let (needs, leaves, is_read_only) = match self.model.footprint(&action) {
            Footprint::Reads(state) => (id(state), None, true),
            Footprint::Writes(state) => (None, id(state), false),
            Footprint::Swaps(old, new) if old == new => (id(old), None, true),
            Footprint::Swaps(old, new) => (id(old), id(new), false),
            Footprint::Observes => (None, None, true),
            Footprint::Other => (None, None, false),
        };
        self.kinds.push(Kind { action, needs, leaves, is_read_only });
    }

    /// If a required operation needs a state that only one other leaves, that one took effect, and did so first.
    fn require_witnessed(&self, operations: &mut [Required]) -> Option<()> {
        let mut producers = vec![(0_usize, 0); self.states.len()];
        for (index, operation) in operations.iter().enumerate() {
            if let Some(state) = self.kinds[operation.kind].leaves {
                producers[state as usize] = (producers[state as usize].0 + 1, index);
            }
        }
        let mut witnesses: Vec<_> = operations.iter().copied().filter(|it| it.deadline != NO_DEADLINE).collect();
        // Earliest first, so that each deadline is tightened once.
        witnesses.sort_unstable_by_key(|witness| witness.deadline);
        for Required { mut kind, deadline, .. } in witnesses {
            while let Some(state) = self.kinds[kind].needs
                && state != INITIAL
                && self.states[state as usize].has_known_entries
            {
                let producer = match producers[state as usize] {
                    (0, _) => return None,
                    (1, index) if operations[index].deadline > deadline => &mut operations[index],
                    _ => break,
                };
                if producer.invoked > deadline {
                    return None;
                }
                producer.deadline = deadline;
                kind = producer.kind;
            }
        }
        Some(())
    }

    /// Keeps only the unknown operations that could help to explain a required one.
    fn add_pools(&mut self, mut unknown: Vec<Required>) {
        let mut is_wanted: Vec<bool> = self.states.iter().map(|facts| !facts.has_known_exits).collect();
        let (mut useful, mut needing) = (Vec::new(), &self.required[..]);
        while !needing.is_empty() {
            for state in needing.iter().filter_map(|operation| self.kinds[operation.kind].needs) {
                is_wanted[state as usize] = true;
            }
            let known = useful.len();
            useful.extend(unknown.extract_if(.., |operation| {
                let kind = &self.kinds[operation.kind];
                !kind.is_read_only && kind.leaves.is_none_or(|state| is_wanted[state as usize])
            }));
            needing = &useful[known..];
        }

        useful.sort_unstable_by_key(|operation| (operation.kind, operation.invoked));
        for alike in useful.chunk_by(|a, b| a.kind == b.kind) {
            let kind = alike[0].kind;
            if let Some(state) = self.kinds[kind].needs {
                self.states[state as usize].has_known_exits = false;
            }
            if let Some(state) = self.kinds[kind].leaves {
                self.states[state as usize].has_known_entries = false;
            }
            self.pools.push(Pool { kind, invoked: alike.iter().map(|operation| operation.invoked).collect() });
        }
    }

    pub(super) fn kind_of(&self, required: u32) -> &Kind<M> {
        &self.kinds[self.required[required as usize].kind]
    }
}
