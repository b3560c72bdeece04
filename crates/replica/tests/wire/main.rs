//! The wire and disk formats.

mod properties;
mod refusals;
mod values;
