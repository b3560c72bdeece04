//! The rules. They see only what crosses the edge of the shipped code, and share none of its logic.

mod ledger;
mod machine;
mod replay;
mod shadow;
mod witness;

pub(crate) use ledger::{Ledger, is_quorum};
pub(crate) use machine::vet_machine;
pub(crate) use shadow::Shadow;
pub(crate) use witness::{CallNumber, Witness};
