//! The counter as real processes, on loopback.

mod commands;
mod crashes;
mod demo;
mod generated;
mod load;
mod membership;
mod service;
mod support;
