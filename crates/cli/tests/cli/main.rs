//! The `regnal` command, against nodes in this process.

mod certs;
mod member;
mod rescue;
mod status;
mod support;
