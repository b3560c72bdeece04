use crate::{ConfigError, Epoch};
use regnal_core::{Index, Term};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// A command's place in the one order of commands. It rises strictly, so it serves as a fencing token.
///
/// As text it is its four numbers with dots between them. Compare positions, not their text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Numbers", into = "Numbers")]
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

type Numbers = (u64, u64, u64, u32);

impl From<Numbers> for Position {
    fn from((epoch, term, index, offset): Numbers) -> Position {
        Position { epoch: Epoch(epoch), term: Term(term), index: Index(index), offset }
    }
}

impl From<Position> for Numbers {
    fn from(position: Position) -> Numbers {
        (position.epoch.0, position.term.0, position.index.0, position.offset)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.epoch.0, self.term, self.index, self.offset)
    }
}

impl FromStr for Position {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Position, ConfigError> {
        let numbers: Result<Vec<u64>, _> = text.trim().splitn(4, '.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[epoch, term, index, offset]) if let Ok(offset) = offset.try_into() => {
                Ok((epoch, term, index, offset).into())
            }
            _ => Err(ConfigError(format!("{text:?} is not a position: write EPOCH.TERM.INDEX.OFFSET"))),
        }
    }
}

/// Guards a resource outside the cluster against a holder whose lock or leadership has passed.
///
/// The check and the access are one step, because a holder can pause between any two. If the resource
/// outlives its process, save this with it.
///
/// ```
/// use regnal_replica::machine::{Fenced, Position};
///
/// let (old, new): (Position, Position) = ("1.1.7.0".parse()?, "1.2.9.0".parse()?);
/// let mut file = Fenced::new(String::new());
/// file.access(new)?.push_str("from the new holder");
/// assert!(file.access(old).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fenced<T> {
    highest: Position,
    resource: T,
}

/// A token was refused, because a later one has been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("the token {token} is older than {highest}, which has been seen")]
pub struct StaleToken {
    /// The token that was refused.
    pub token: Position,
    /// The highest that has been seen.
    pub highest: Position,
}

impl<T> Fenced<T> {
    /// A resource that has seen no token.
    pub fn new(resource: T) -> Fenced<T> {
        Fenced { highest: Position::default(), resource }
    }

    /// The resource, unless a higher token has had it. A holder should read through this too, so that
    /// its predecessor cannot write between its read and its write.
    pub fn access(&mut self, token: Position) -> Result<&mut T, StaleToken> {
        if token < self.highest {
            return Err(StaleToken { token, highest: self.highest });
        }
        self.highest = token;
        Ok(&mut self.resource)
    }

    /// A look at the resource that shuts nobody out.
    pub fn peek(&self) -> &T {
        &self.resource
    }
}
