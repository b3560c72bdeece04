//! What the checker needs to know about a data type.

use serde_json::Value;
use std::hash::Hash;

/// The sequential behaviour of one key.
///
/// The required items define it. The provided ones only speed the search up, and their defaults are always right;
/// an override that breaks its contract gives wrong verdicts.
///
/// ```
/// use regnal_check::{Budget, Call, History, Model, Verdict, check};
/// use serde_json::Value;
///
/// /// An action is the state that it leaves the lock in.
/// struct Lock;
///
/// impl Model for Lock {
///     type Request<'a> = bool;
///     type Action = bool;
///     type State = bool;
///
///     fn parse(f: &str, _: &Value, _: Option<&Value>) -> Result<bool, String> {
///         match f {
///             "acquire" => Ok(true),
///             "release" => Ok(false),
///             _ => Err(format!("a lock has no `{f}`")),
///         }
///     }
///     fn prepare(calls: &[Call<bool>]) -> Option<(Self, Vec<bool>)> {
///         Some((Lock, calls.iter().map(|call| call.request).collect()))
///     }
///     fn initial(&self) -> bool {
///         false
///     }
///     fn step(&self, held: &bool, hold: &bool) -> Option<bool> {
///         (held != hold).then_some(*hold)
///     }
/// }
///
/// let acquire = r#"{"process":0,"type":"invoke","f":"acquire"}
///                  {"process":0,"type":"ok","f":"acquire"}
/// "#;
/// let verdict = |events: &str| check::<Lock>(&History::read(events.as_bytes())?, Budget::default());
/// assert_eq!(verdict(acquire)?, Verdict::Linearizable);
/// assert!(matches!(verdict(&acquire.repeat(2))?, Verdict::Violation(_)));
/// # Ok::<(), regnal_check::HistoryError>(())
/// ```
pub trait Model: Sized {
    /// An operation as parsed. It may borrow from the history.
    type Request<'a>;
    /// An operation and its result, as the search uses it. Equal actions are interchangeable.
    type Action: Eq + Hash;
    /// The key's state. The search clones and hashes it often.
    type State: Clone + Eq + Hash;

    /// Whether actions of unknown outcome always apply, and give the same state in any order.
    const UNKNOWNS_COMMUTE: bool = false;

    /// Parses an operation, or says what is wrong with it. `output` is `None` if the outcome is unknown.
    fn parse<'a>(f: &str, input: &'a Value, output: Option<&'a Value>) -> Result<Self::Request<'a>, String>;

    /// Builds the model for one key's calls, given in order of invocation, with one action for each.
    /// Returns `None` if it is already plain that no order can explain them.
    fn prepare(calls: &[Call<Self::Request<'_>>]) -> Option<(Self, Vec<Self::Action>)>;

    /// The state before any operation.
    fn initial(&self) -> Self::State;

    /// The state after `action`, or `None` if it could not have had its result in `state`.
    fn step(&self, state: &Self::State, action: &Self::Action) -> Option<Self::State>;

    /// What `action` needs and leaves. It must agree with [`step`](Self::step).
    fn footprint(&self, _action: &Self::Action) -> Footprint<Self::State> {
        Footprint::Other
    }

    /// Returns `false` only if no sequence of actions leads from `state` to one where `action` applies.
    fn can_reach(&self, _state: &Self::State, _action: &Self::Action) -> bool {
        true
    }

    /// Whether footprints tell the whole story of `state`: actions with the footprint `Other` or `Observes` apply
    /// in every state, never lead from `state` towards one that an action needs, and never enter `state` if an
    /// action needs it.
    fn is_isolated(&self, _state: &Self::State) -> bool {
        false
    }
}

/// An operation that took effect, or may have.
#[derive(Clone, Debug)]
pub struct Call<R> {
    /// What [`Model::parse`] made of it.
    pub request: R,
    /// The line of its invocation.
    pub invoked: usize,
    /// The line of its `ok`, or `None` if the outcome is unknown.
    pub acknowledged: Option<usize>,
}

/// How an action depends on the state and changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Footprint<S> {
    /// Applies in this state alone, and keeps it.
    Reads(S),
    /// Applies in every state, and leaves this one.
    Writes(S),
    /// Applies in the first state alone, and leaves the second.
    Swaps(S, S),
    /// Never changes the state.
    Observes,
    /// Anything else.
    Other,
}
