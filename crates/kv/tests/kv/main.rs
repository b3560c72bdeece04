//! The store as real processes on loopback, and its machine by itself.

mod commands;
mod crashes;
mod locks;
mod machine;
mod support;
