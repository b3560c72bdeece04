//! The settings and the builder, as an embedder uses them.

mod builder;
mod config;
