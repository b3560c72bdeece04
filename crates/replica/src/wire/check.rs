//! Checks of single fields.

use super::{Convert, WireError};
use crate::{Batch, MAX_BATCH_BYTES, MAX_NAME_BYTES};
use bytes::Bytes;
use regnal_core::Index;
use std::{sync::Arc, time::Duration};

pub(super) fn version(what: &'static str, found: u32, known: u32) -> Result<(), WireError> {
    if found == known { Ok(()) } else { Err(WireError::UnknownVersion { what, found, known }) }
}

pub(super) fn present<T>(what: &'static str, field: Option<T>) -> Result<T, WireError> {
    field.ok_or(WireError::Missing(what))
}

pub(super) fn required<T: Convert>(what: &'static str, field: Option<T::Proto>) -> Result<T, WireError> {
    T::from_proto(present(what, field)?)
}

pub(super) fn length(what: &'static str, length: usize, limit: usize) -> Result<(), WireError> {
    if length <= limit { Ok(()) } else { Err(WireError::OverLimit { what, limit: limit as u64 }) }
}

/// A number that the logic may add to without overflow.
pub(super) fn number(what: &'static str, number: u64) -> Result<u64, WireError> {
    let limit = Index::LIMIT.0;
    if number <= limit { Ok(number) } else { Err(WireError::OverLimit { what, limit }) }
}

pub(super) fn index(index: u64) -> Result<Index, WireError> {
    number("index", index).map(Index)
}

pub(super) fn name(name: String) -> Result<Arc<str>, WireError> {
    length("length of a name", name.len(), MAX_NAME_BYTES).map(|()| name.into())
}

pub(super) fn address(address: String) -> Result<Arc<str>, WireError> {
    length("length of an address", address.len(), MAX_NAME_BYTES).map(|()| address.into())
}

/// A batch that a caller built.
pub(super) fn request_batch(bytes: Bytes) -> Result<Batch, WireError> {
    length("size of a batch", bytes.len(), MAX_BATCH_BYTES)?;
    Ok(Batch::checked(bytes)?)
}

/// Saturates at 584 years.
pub(super) fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}
