//! The trait that a user writes, and the form in which the library runs it.

mod codec;
mod erased;
mod snapshot;

pub use codec::{Codec, CodecError, Postcard, Prost};
pub use erased::{Machine, Spec};
pub use snapshot::{Capture, Snapshotter, Whole};

use crate::Epoch;
use regnal_core::{Index, LoggedTime, Term};
use std::fmt;

/// State that is replicated, and kept in memory.
///
/// Every replica applies the same commands in the same order, and must reach the same state. So
/// [`apply`](Self::apply) may depend only on the state, the command and its [`Context`]: not on a clock, a
/// random number, a file or the order of a `HashMap`.
pub trait StateMachine: Send + Sized + 'static {
    /// Kept on disk and checked between nodes, so that one machine never decodes another's bytes.
    const NAME: &'static str;
    /// Set this if every command and query takes microseconds. They then run on the node's own task,
    /// which saves a hop to another thread. A slow one there delays heartbeats.
    const QUICK: bool = false;

    /// Changes the state.
    type Command;
    /// What a command gives back. A command that is rejected says so here.
    type Reply;
    /// Reads the state.
    type Query;
    /// What a query gives back.
    type Answer;
    /// How those four become bytes: [`Postcard`], or [`Prost`] for schemas that will change.
    type Codec: Codec<Self::Command> + Codec<Self::Reply> + Codec<Self::Query> + Codec<Self::Answer>;
    /// How the state is saved: [`Whole`], or your own [`Snapshotter`] for a large state.
    type Snapshot: Snapshotter<Self>;

    /// Applies a committed command.
    fn apply(&mut self, context: &Context, command: Self::Command) -> Self::Reply;

    /// Answers a query.
    fn query(&self, query: Self::Query) -> Self::Answer;
}

/// What a caller needs to know of a machine. Every [`StateMachine`] has one.
pub trait Interface: 'static {
    /// The machine's name.
    const MACHINE: &'static str;
    /// Changes the state.
    type Command;
    /// What a command gives back.
    type Reply;
    /// Reads the state.
    type Query;
    /// What a query gives back.
    type Answer;
    /// How those four become bytes.
    type Codec: Codec<Self::Command> + Codec<Self::Reply> + Codec<Self::Query> + Codec<Self::Answer>;
}

impl<M: StateMachine> Interface for M {
    const MACHINE: &'static str = M::NAME;
    type Command = M::Command;
    type Reply = M::Reply;
    type Query = M::Query;
    type Answer = M::Answer;
    type Codec = M::Codec;
}

/// Where and when a command is applied. It is the same on every replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    /// The command's place in the one order of commands.
    pub position: Position,
    /// When the leader logged it.
    pub time: LoggedTime,
}

/// A command's place in the one order of commands. It rises strictly, so it serves as a fencing token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The cluster's epoch.
    pub epoch: Epoch,
    /// The term of the command's entry.
    pub term: Term,
    /// The index of its entry.
    pub index: Index,
    /// Its place within the entry.
    pub offset: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.epoch.0, self.term, self.index, self.offset)
    }
}
