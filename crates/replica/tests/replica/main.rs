//! Replicas driven by hand: backups and recoveries, and input that no honest node would send.

mod hostile;
mod machines;
mod properties;
mod rescue;
#[path = "../wire/values.rs"]
mod values;
mod world;
