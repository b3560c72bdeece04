//! Replicas driven by hand: changes, backups, recoveries, nodes that lag, and input that no honest node would send.

mod changes;
mod hostile;
mod laggards;
mod machines;
mod properties;
mod rescue;
#[path = "../wire/values.rs"]
mod values;
mod world;
