//! Splits a history by key, and shares the budget between the keys.

use crate::key::{KeyCheck, Progress};
use crate::{History, HistoryError, Model, Operation, Outcome, Verdict, Violation};
use foldhash::HashMap;
use std::collections::VecDeque;

/// The steps that a key may take before the next has its turn.
const SLICE: u64 = 100_000;
/// How many dead ends all the keys together may remember. This bounds the memory of a long search.
const MEMORY: usize = 3_000_000;
/// Locating a violation takes several checks, so one hard one must not use up the whole budget.
const SHARES_FOR_LOCATING: u64 = 8;

/// How long a check may search. Steps, unlike seconds, give the same verdict on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// The limit for all keys together, where a step weighs one operation against one state.
    /// Locating a violation, once one is certain, may take as many again.
    pub steps: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { steps: 2_000_000_000 }
    }
}

/// Checks every key of `history` against `M`.
///
/// Keys take turns, so a violation on one is found even if another would outlast the budget.
/// Fails if the model cannot parse an operation.
pub fn check<M: Model>(history: &History, budget: Budget) -> Result<Verdict, HistoryError> {
    let keys = split_by_key::<M>(history)?;
    // A key's search is built at its first turn, and most end in it, so few are in memory at once.
    let mut turns: VecDeque<_> = keys.iter().map(|operations| (operations, None)).collect();
    let mut steps_left = budget.steps;
    let mut begun = 0;
    while steps_left > 0 {
        let Some((operations, search)) = turns.pop_front() else { break };
        let mut search = search.unwrap_or_else(|| {
            begun += 1;
            Box::new(KeyCheck::<M>::new(operations, usize::MAX))
        });
        match search.run(SLICE, &mut steps_left, MEMORY / begun) {
            Progress::Linearizable => begun -= 1,
            Progress::Unfinished => turns.push_back((operations, Some(search))),
            Progress::Violated => {
                let sound_before = search.sound_before();
                drop((search, turns));
                return Ok(Verdict::Violation(Box::new(locate::<M>(operations, sound_before, budget))));
            }
        }
    }
    let keys: Vec<_> = turns.iter().map(|(operations, _)| operations[0].key.clone()).collect();
    Ok(if keys.is_empty() { Verdict::Linearizable } else { Verdict::Undecided { keys } })
}

/// Groups the operations that did not fail, and makes sure that the model understands them all.
fn split_by_key<M: Model>(history: &History) -> Result<Vec<Vec<&Operation>>, HistoryError> {
    let mut keys: Vec<Vec<&Operation>> = Vec::new();
    let mut index_of = HashMap::default();
    for operation in history.operations() {
        let validate = |line, output| {
            M::parse(&operation.f, &operation.input, output).map_err(|reason| HistoryError::Malformed { line, reason })
        };
        validate(operation.invoked, None)?;
        if let Some((line, output)) = operation.acknowledgement() {
            validate(line, Some(output))?;
        }
        if operation.outcome != Outcome::Failed {
            let index = *index_of.entry(&operation.key).or_insert_with(|| {
                keys.push(Vec::new());
                keys.len() - 1
            });
            keys[index].push(operation);
        }
    }
    Ok(keys)
}

/// Finds the earliest `ok` after which a key's history is not linearizable.
///
/// The search looks ahead, so where it stuck is only a lower bound. This gallops from there, then bisects.
fn locate<M: Model>(operations: &[&Operation], sound_before: usize, budget: Budget) -> Violation {
    let mut cuts: Vec<_> =
        operations.iter().filter_map(|&operation| Some((operation.acknowledgement()?.0, operation))).collect();
    cuts.sort_unstable_by_key(|&(line, _)| line);
    let mut violated = cuts.len().checked_sub(1).expect("unknown operations alone violate nothing");
    let mut proven = cuts.partition_point(|&(line, _)| line < sound_before);
    let (mut low, mut stride, mut steps_left) = (proven, 0, budget.steps);
    while low < violated && steps_left > 0 {
        let probe = low + stride.min((violated - low) / 2);
        stride = (stride * 4 + 1).min(cuts.len());
        let mut search = KeyCheck::<M>::new(operations, cuts[probe].0);
        match search.run(budget.steps.div_ceil(SHARES_FOR_LOCATING), &mut steps_left, MEMORY) {
            Progress::Violated => violated = probe,
            Progress::Linearizable => (low, proven) = (probe + 1, probe + 1),
            Progress::Unfinished => low = probe + 1,
        }
    }
    Violation::new(cuts[violated].1, proven == violated, operations)
}
