//! The `regnal` command, against nodes in this process.

mod member;
mod status;
mod support;
