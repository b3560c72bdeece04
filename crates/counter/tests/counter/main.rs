//! The counter as real processes, on loopback.

mod commands;
mod crashes;
mod demo;
mod generated;
mod load;
mod membership;
mod operations;
mod restore;
mod service;
mod support;
