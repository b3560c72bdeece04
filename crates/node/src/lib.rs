//! Runs a Regnal replica on tokio.

pub mod transport;
