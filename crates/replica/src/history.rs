//! Applied commands, as subscribers get them.

use crate::machine::{Context, Position};
use crate::{Batch, Epoch, KeyVerdict};
use regnal_core::{Index, LogPosition, LoggedTime};

/// The commands that one entry applied. A retry that was recognised is in none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppliedBatch {
    /// The entry.
    pub entry: LogPosition,
    /// Its time.
    pub time: LoggedTime,
    /// The encoded commands.
    pub commands: Batch,
    /// A reply for each command.
    pub replies: Batch,
    /// Each reply starts with a [`KeyVerdict`], which says whether its command was applied here.
    pub is_keyed: bool,
}

/// A stretch of history with no gap in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// The cluster's epoch.
    pub epoch: Epoch,
    /// Every batch that was applied from the index that was asked for up to `next`.
    pub batches: Vec<AppliedBatch>,
    /// The index to ask for next.
    pub next: Index,
}

impl AppliedBatch {
    /// The bytes that it counts for in a queue.
    pub fn weight(&self) -> usize {
        256 + self.commands.bytes().len() + self.replies.bytes().len()
    }

    /// Each command that took effect here, with its context and its reply.
    pub fn commands(&self, epoch: Epoch) -> impl Iterator<Item = (Context, &[u8], &[u8])> {
        let LogPosition { term, index } = self.entry;
        (0..).zip(self.commands.iter().zip(self.replies.iter())).filter_map(move |(offset, (command, reply))| {
            let reply = if self.is_keyed { reply.strip_prefix(&[KeyVerdict::Applied as u8])? } else { reply };
            Some((Context { position: Position { epoch, term, index, offset }, time: self.time }, command, reply))
        })
    }
}
