//! Operations, as clients saw them.

use serde_json::Value;
use std::{fmt, io, sync::Arc};

/// The operations of one run. Line numbers stand for time, since events are recorded in real-time order.
#[derive(Clone, Debug, Default)]
pub struct History {
    operations: Vec<Operation>,
}

/// An invocation, paired with its completion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// The client that called.
    pub process: Arc<str>,
    /// The key, if the history has keys.
    pub key: Option<Arc<str>>,
    /// The function called, such as `read`.
    pub f: Arc<str>,
    /// The invocation's value.
    pub input: Value,
    /// What the client learned.
    pub outcome: Outcome,
    /// The invocation's line, counted from 1.
    pub invoked: usize,
    /// The line of the `ok`, `fail` or `info` event, unless the operation was left open.
    pub completed: Option<usize>,
}

/// What a client learned of its operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It took effect, and returned this.
    Ok(Value),
    /// It had no effect.
    Failed,
    /// It may take effect at any time after its invocation, or never.
    Unknown,
}

/// Why a history could not be checked.
#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    /// The input could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A line is not an event, or makes no sense where it stands or to the model.
    #[error("line {line}: {reason}")]
    Malformed {
        /// The line, counted from 1.
        line: usize,
        /// What is wrong with it.
        reason: String,
    },
}

impl History {
    /// Reads JSON Lines, one event a line. Skips blank lines, nemesis events and fields that it has no use for.
    pub fn read(input: impl io::BufRead) -> Result<Self, HistoryError> {
        crate::reader::read_operations(input).map(|operations| Self { operations })
    }

    /// Every operation, in order of invocation.
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }
}

impl Operation {
    /// The line and value of the `ok` event, if there is one.
    pub fn acknowledgement(&self) -> Option<(usize, &Value)> {
        match &self.outcome {
            Outcome::Ok(output) => Some((self.completed?, output)),
            Outcome::Failed | Outcome::Unknown => None,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.completed {
            Some(completed) => write!(f, "lines {}-{completed}", self.invoked)?,
            None => write!(f, "line {}", self.invoked)?,
        }
        write!(f, ": process {} {}", self.process, self.f)?;
        if !self.input.is_null() {
            write!(f, " {}", self.input)?;
        }
        match &self.outcome {
            Outcome::Ok(output) => write!(f, " -> ok {output}"),
            Outcome::Failed => write!(f, " -> failed"),
            Outcome::Unknown => write!(f, " -> unknown"),
        }
    }
}
