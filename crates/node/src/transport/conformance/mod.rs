//! Checks that a [`Transport`] keeps its contract. Run it in a test of your own transport:
//!
//! ```
//! use regnal_node::transport::{MemoryNetwork, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let (network, mut count) = (MemoryNetwork::default(), 0);
//! // For a transport on sockets: bind `address.unwrap_or("127.0.0.1:0")`, and give the local address.
//! let listen = |address: Option<&str>| {
//!     count += 1;
//!     let address = address.map_or_else(|| count.to_string(), str::to_owned);
//!     Ok((network.transport(&address), address))
//! };
//! conformance::check(listen).await.unwrap();
//! # }
//! ```
//!
//! A transport may lose packets, so the suite sends each again until it arrives. It cannot slow or
//! silence a link, so test yourself that bulk traffic does not delay control traffic, and that a
//! connection which has gone silent is replaced.

mod packets;
mod rules;
#[cfg(test)]
mod tests;
mod trial;

use super::Transport;
use rules::Rule;
use std::{error::Error, fmt, time::Duration};
use trial::Trial;

/// How long anything may take. It is only ever used up by a transport that is wrong.
const PATIENCE: Duration = Duration::from_secs(60);

/// A transport broke its contract.
#[derive(thiserror::Error)]
#[error("the transport breaks the rule that {rule}: {detail}")]
pub struct Violation {
    /// The rule that was being checked.
    pub rule: &'static str,
    /// What the transport did.
    pub detail: String,
}

/// As `Display`, since `unwrap` prints this one.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Runs the whole suite, and stops at the first violation.
///
/// `listen` makes a transport and gives the address at which it is reached: a new one for `None`, or
/// else the given one, which an earlier transport has left.
pub async fn check<T: Transport>(
    listen: impl FnMut(Option<&str>) -> Result<(T, String), Box<dyn Error + Send + Sync>>,
) -> Result<(), Violation> {
    check_rules(&Rule::ALL, PATIENCE, listen).await
}

async fn check_rules<T: Transport>(
    rules: &[Rule],
    patience: Duration,
    mut listen: impl FnMut(Option<&str>) -> Result<(T, String), Box<dyn Error + Send + Sync>>,
) -> Result<(), Violation> {
    let mut listen = |address: Option<&str>| match listen(address) {
        Ok((transport, address)) => Ok((Box::new(transport) as Box<dyn Transport>, address)),
        Err(error) => Err(format!("it cannot listen on {}: {error}", address.unwrap_or("a new address"))),
    };
    let mut trial = Trial { listen: &mut listen, patience };
    for rule in rules {
        rule.check(&mut trial).await.map_err(|detail| Violation { rule: rule.text(), detail })?;
    }
    Ok(())
}
