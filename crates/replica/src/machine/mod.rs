//! The trait that a user writes, and the form in which the library runs it.

mod codec;
mod disk;
mod erased;
mod position;
mod snapshot;
mod transaction;

pub use codec::{Codec, CodecError, Postcard, Prost};
pub use disk::{DiskMachine, OnDisk};
pub use erased::{Machine, Spec};
pub use position::{Fenced, Position, StaleToken};
pub use snapshot::{Capture, Snapshotter, Whole};
pub(crate) use transaction::Space;
pub use transaction::Transaction;

use regnal_core::LoggedTime;

/// State that is replicated, and kept in memory.
///
/// Every replica applies the same commands in the same order, and must reach the same state. So
/// [`apply`](Self::apply) may depend only on the state, the command and its [`Context`]: not on a clock, a
/// random number, a file or the order of a `HashMap`.
pub trait StateMachine: Send + Sized + 'static {
    /// Kept on disk and checked between nodes, so that one machine never decodes another's bytes.
    const NAME: &'static str;
    /// Set this if every command and query takes microseconds. They then run on the node's own task,
    /// which saves a hop to another thread, except for large batches. A slow one there delays heartbeats.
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

/// What a caller needs to know of a machine. Every [`StateMachine`] has one, and so has [`OnDisk`].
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
