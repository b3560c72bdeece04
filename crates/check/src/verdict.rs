//! What a check finds.

use crate::Operation;
use std::{fmt, sync::Arc};

/// How many of the operations that finished before a misplaced one began are shown with it.
const PRECEDING_SHOWN: usize = 5;
/// Unknown operations stay open for good, so a long run has too many to show.
const UNKNOWN_SHOWN: usize = 5;

/// The result of a check. Only `Linearizable` is a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Every key has an order that respects real time and the model.
    Linearizable,
    /// Some key has no such order.
    Violation(Box<Violation>),
    /// The budget ran out before a violation was found or ruled out.
    Undecided {
        /// The keys still being searched. `None` stands for the operations without a key.
        keys: Vec<Option<Arc<str>>>,
    },
}

/// An operation that cannot be placed, and those around it on the same key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The key's history, cut after this operation's `ok`, is not linearizable.
    pub operation: Operation,
    /// Whether every earlier cut was shown to be linearizable. It is `false` if the budget did not stretch to that.
    pub is_first: bool,
    /// The last few that were acknowledged before it began, in order of acknowledgement.
    pub preceding: Vec<Operation>,
    /// The acknowledged ones that overlap it, in order of invocation.
    pub concurrent: Vec<Operation>,
    /// The last few of unknown outcome that began before it ended, in order of invocation.
    pub unknown: Vec<Operation>,
}

impl Violation {
    /// `others` are the key's operations that did not fail, in order of invocation.
    pub(crate) fn new(operation: &Operation, is_first: bool, others: &[&Operation]) -> Self {
        let (mut preceding, mut concurrent, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for &other in others.iter().take_while(|other| Some(other.invoked) < operation.completed) {
            match other.acknowledgement() {
                None => unknown.push(other),
                Some((line, _)) if line < operation.invoked => preceding.push(other),
                Some(_) if other.invoked != operation.invoked => concurrent.push(other.clone()),
                Some(_) => {}
            }
        }
        preceding.sort_unstable_by_key(|other| other.completed);
        Self {
            operation: operation.clone(),
            is_first,
            preceding: last(&preceding, PRECEDING_SHOWN),
            concurrent,
            unknown: last(&unknown, UNKNOWN_SHOWN),
        }
    }
}

fn last(operations: &[&Operation], count: usize) -> Vec<Operation> {
    operations[operations.len().saturating_sub(count)..].iter().copied().cloned().collect()
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linearizable => write!(f, "linearizable"),
            Self::Violation(violation) => violation.fmt(f),
            Self::Undecided { keys } => {
                write!(f, "undecided: the step budget ran out")?;
                keys.iter().flatten().try_for_each(|key| write!(f, "\n  on key {key:?}"))
            }
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "violation")?;
        if let Some(key) = &self.operation.key {
            write!(f, " on key {key:?}")?;
        }
        if self.is_first {
            write!(f, "\nfirst operation that cannot be placed:")?;
        } else {
            write!(f, "\noperation by which no order is left (a larger budget may find an earlier one):")?;
        }
        write!(f, "\n  {}", self.operation)?;
        let groups = [
            ("last finished before it", &self.preceding),
            ("concurrent with it", &self.concurrent),
            ("latest of unknown outcome", &self.unknown),
        ];
        for (title, operations) in groups.into_iter().filter(|(_, operations)| !operations.is_empty()) {
            write!(f, "\n{title}:")?;
            operations.iter().try_for_each(|operation| write!(f, "\n  {operation}"))?;
        }
        Ok(())
    }
}
