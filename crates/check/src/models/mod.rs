//! The models that the command knows.

mod counter;
mod kv;
mod kv_text;
mod kv_trace;
mod register;

pub use counter::Counter;
pub use kv::Kv;
pub use register::Register;

use crate::{Budget, History, HistoryError, Verdict, check};

/// A built-in model, chosen at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Builtin {
    /// read, write and cas of any JSON value; starts as null
    Register,
    /// get, put and append of strings; starts empty
    Kv,
    /// read and add of integers; starts at 0
    Counter,
}

impl Builtin {
    /// Runs [`check`] with this model.
    pub fn check(self, history: &History, budget: Budget) -> Result<Verdict, HistoryError> {
        match self {
            Self::Register => check::<Register>(history, budget),
            Self::Kv => check::<Kv>(history, budget),
            Self::Counter => check::<Counter>(history, budget),
        }
    }
}
