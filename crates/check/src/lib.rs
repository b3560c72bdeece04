//! Decides whether a recorded history is linearizable.
//!
//! Read a [`History`], then [`check`] it against a [`Model`]: [`Register`], [`Kv`], [`Counter`] or your own.
//!
//! ```
//! use regnal_check::{Budget, History, Register, Verdict, check};
//!
//! let events = r#"
//! {"process":0,"type":"invoke","f":"write","value":1}
//! {"process":0,"type":"ok","f":"write","value":1}
//! {"process":1,"type":"invoke","f":"read","value":null}
//! {"process":1,"type":"ok","f":"read","value":null}
//! "#;
//! let history = History::read(events.as_bytes())?;
//! let Verdict::Violation(violation) = check::<Register>(&history, Budget::default())? else {
//!     panic!("the read missed a finished write");
//! };
//! assert_eq!(&*violation.operation.f, "read");
//! # Ok::<(), regnal_check::HistoryError>(())
//! ```

mod checker;
mod history;
mod key;
mod model;
mod models;
mod reader;
mod search;
mod verdict;

pub use checker::{Budget, check};
pub use history::{History, HistoryError, Operation, Outcome};
pub use model::{Call, Footprint, Model};
pub use models::{Builtin, Counter, Kv, Register};
pub use verdict::{Verdict, Violation};
