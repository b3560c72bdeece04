use crate::Line;
use std::fmt;

/// What a run must keep to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// The same commands give the same results.
    Determinism,
    /// A restored machine behaves like the one that was captured.
    Snapshot,
    /// Nodes found one cluster.
    OneCluster,
    /// A term has one leader.
    OneLeader,
    /// Logs that share a position are equal up to it.
    LogMatching,
    /// Every later leader has each committed entry.
    LeaderCompleteness,
    /// Replicas commit the same entries, with the same results.
    Agreement,
    /// Terms, votes, commits and stamps never go back.
    NoGoingBack,
    /// Nothing is sent or committed ahead of its sync.
    SyncFirst,
    /// Membership changes one step at a time, after a commit in the leader's own term.
    OneChange,
    /// Replies and answers fit the log's order, which fits real time.
    Linearizability,
    /// Applied means once, not applied never, and unknown at most once.
    AtMostOnce,
    /// Queues stay within their limits.
    Bounds,
    /// A connected majority makes progress, and an idle cluster comes to rest.
    Liveness,
    /// A node stops only for a cause that is real, and nothing panics.
    NoFailure,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Rule::Determinism => "the same commands give the same results",
            Rule::Snapshot => "a restored machine behaves like the one that was captured",
            Rule::OneCluster => "nodes found one cluster",
            Rule::OneLeader => "a term has one leader",
            Rule::LogMatching => "logs that share a position are equal up to it",
            Rule::LeaderCompleteness => "every later leader has each committed entry",
            Rule::Agreement => "replicas commit the same entries, with the same results",
            Rule::NoGoingBack => "terms, votes, commits and stamps never go back",
            Rule::SyncFirst => "nothing is sent or committed ahead of its sync",
            Rule::OneChange => "membership changes one step at a time, after a commit in the leader's own term",
            Rule::Linearizability => "replies and answers fit the log's order, which fits real time",
            Rule::AtMostOnce => "applied means once, not applied never, and unknown at most once",
            Rule::Bounds => "queues stay within their limits",
            Rule::Liveness => "a connected majority makes progress, and an idle cluster comes to rest",
            Rule::NoFailure => "a node stops only for a cause that is real, and nothing panics",
        })
    }
}

#[derive(Debug)]
pub(crate) struct Violation {
    pub(crate) rule: Rule,
    pub(crate) detail: String,
}

pub(crate) type Checked<T = ()> = Result<T, Box<Violation>>;

/// Returns a violation of the rule.
macro_rules! broken {
    ($rule:ident, $($detail:tt)+) => {
        return Err(Box::new($crate::failure::Violation { rule: $crate::Rule::$rule, detail: format!($($detail)+) }))
    };
}

/// Returns a violation of the rule unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::failure::broken!($rule, $($detail)+);
        }
    };
}
pub(crate) use {broken, require};

/// A seed broke a rule. `Debug` prints the same as `Display`, so that `?` in a test tells the whole story.
#[derive(Clone)]
pub struct Failure {
    /// The seed.
    pub seed: u64,
    /// The rule.
    pub rule: Rule,
    /// How it was broken.
    pub detail: String,
    /// The last events, in Lamport order. There are none if the machine failed before a cluster began.
    pub events: Vec<Line>,
    /// Whether a second run of the seed broke the same rule in the same way.
    pub replays: bool,
    pub(crate) machine: &'static str,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { seed, rule, detail, .. } = self;
        writeln!(f, "seed {seed} broke the rule that {rule}:\n  {detail}")?;
        if !self.events.is_empty() {
            writeln!(f, "the last events, in Lamport order:")?;
            self.events.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        }
        if !self.replays {
            writeln!(f, "a second run of this seed went differently, so the machine is not deterministic")?;
        }
        if self.machine == <crate::Chain as regnal_replica::machine::StateMachine>::NAME {
            write!(f, "to replay it: regnal-sim --replay {seed}")
        } else {
            write!(f, "to replay it: call .replay({seed}, |line| println!(\"{{line}}\")) in place of .run_seeds(..)")
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
