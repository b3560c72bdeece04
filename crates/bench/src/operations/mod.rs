//! What an operator does to a cluster, and how long it takes.

pub(crate) mod backup;
pub(crate) mod catch_up;
pub(crate) mod endurance;
pub(crate) mod large_state;
pub(crate) mod rolling_restart;
