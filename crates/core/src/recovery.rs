use crate::log::Log;
use crate::{BrokenRun, Checkpoint, Entry, HardState, Index, LogPosition, Term};

/// Reads a stored log back, an entry at a time, and checks that it is whole.
#[derive(Debug)]
pub struct Recovery {
    hard_state: HardState,
    checkpoint: LogPosition,
    log: Log,
}

/// A log that passed its checks, from which a [`Core`](crate::Core) can start.
#[derive(Debug)]
pub struct Recovered {
    pub(crate) hard_state: HardState,
    pub(crate) applied: Index,
    pub(crate) log: Log,
}

/// A stored log contradicts itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BrokenLog {
    /// It has a gap, or a term that falls.
    #[error(transparent)]
    Gap(#[from] BrokenRun),
    /// It does not hold the snapshot's last entry.
    #[error("the log does not join the snapshot at {0}")]
    Detached(LogPosition),
    /// It ends before the saved commit index.
    #[error("the log ends before its commit index {0}")]
    ShortOfCommit(Index),
    /// It has an entry from after the saved term.
    #[error("the log has entries from after the saved term {0}")]
    AheadOfTerm(Term),
}

impl Recovery {
    /// Starts on a log whose entries follow `base`, for a machine whose state is at `checkpoint`.
    pub fn new(hard_state: HardState, base: LogPosition, checkpoint: &Checkpoint) -> Recovery {
        Recovery { hard_state, checkpoint: checkpoint.last, log: Log::new(base, checkpoint) }
    }

    /// Takes the next entry.
    pub fn push(&mut self, entry: &Entry) -> Result<(), BrokenLog> {
        self.log.last().check_next(entry.position)?;
        self.log.note(entry);
        Ok(())
    }

    /// Checks the log as a whole.
    pub fn finish(self) -> Result<Recovered, BrokenLog> {
        let Recovery { mut hard_state, checkpoint, mut log } = self;
        if !log.contains(checkpoint) {
            return Err(BrokenLog::Detached(checkpoint));
        }
        if hard_state.commit > log.last().index {
            return Err(BrokenLog::ShortOfCommit(hard_state.commit));
        }
        if log.last().term > hard_state.term {
            return Err(BrokenLog::AheadOfTerm(hard_state.term));
        }
        hard_state.commit = hard_state.commit.max(checkpoint.index);
        log.note_commit(hard_state.commit);
        Ok(Recovered { hard_state, applied: checkpoint.index, log })
    }
}
