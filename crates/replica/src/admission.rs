//! What a request must pass before it may come near the log.

use crate::config::parse_peer;
use crate::machine::Spec;
use crate::{Batch, Cause, Change, MAX_BATCH_BYTES, MAX_KEY_BYTES, Request, SealedBatch, parse_name};
use regnal_core::{MAX_MEMBERS, Peer};
use std::{collections::BTreeSet, sync::Arc};

/// Refuses a command or query of `size` bytes that is over `limit`.
#[inline]
pub fn check_size(size: usize, limit: usize) -> Result<(), Cause> {
    if size <= limit { Ok(()) } else { Err(Cause::TooLarge { size: size as u64, limit: limit as u64 }) }
}

/// Refuses a request key that is empty or too long.
pub fn check_key(key: &[u8]) -> Result<(), Cause> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        Ok(())
    } else {
        Err(Cause::Invalid(format!("a request key must have from 1 to {MAX_KEY_BYTES} bytes, not {}", key.len())))
    }
}

fn check_sizes(batch: &Batch, limit: usize) -> Result<(), Cause> {
    check_size(batch.bytes().len(), MAX_BATCH_BYTES)?;
    batch.iter().try_for_each(|item| check_size(item.len(), limit))
}

impl Request {
    /// Refuses what is too large or makes no sense. Above all, a command that cannot be decoded: in the
    /// log, it would stop every replica.
    pub fn check(&self, spec: &Spec, max_command_bytes: usize) -> Result<(), Cause> {
        match self {
            Request::Write(SealedBatch { commands, keys, .. }) => {
                check_sizes(commands, max_command_bytes)?;
                check_size(keys.bytes().len(), MAX_BATCH_BYTES)?;
                if !keys.is_empty() && keys.len() != commands.len() {
                    return Err(Cause::Invalid("a batch must have a key for each command, or none".into()));
                }
                keys.iter().try_for_each(check_key)?;
                let decoded = commands.iter().try_for_each(spec.check_command);
                decoded.map_err(|error| Cause::Invalid(format!("a command cannot be decoded: {error}")))
            }
            Request::Read { queries, .. } => check_sizes(queries, max_command_bytes),
            Request::Change { change, .. } if change.normalized()? != **change => {
                Err(Cause::Invalid("names must be in lower case, with no spaces around them".into()))
            }
            _ => Ok(()),
        }
    }
}

impl Change {
    /// The same change with each name in its one spelling, if it makes sense.
    pub fn normalized(&self) -> Result<Change, Cause> {
        let invalid = |error: crate::ConfigError| Cause::Invalid(error.0);
        let names =
            |names: &[Arc<str>]| names.iter().map(|name| parse_name(name).map_err(invalid)).collect::<Result<_, _>>();
        let peers = |peers: &[Peer]| {
            peers.iter().map(|peer| parse_peer(&peer.name, &peer.address).map_err(invalid)).collect::<Result<_, _>>()
        };
        let change = Change {
            add: peers(&self.add)?,
            promote: names(&self.promote)?,
            demote: names(&self.demote)?,
            remove: names(&self.remove)?,
            readdress: peers(&self.readdress)?,
        };
        let addressed = change.add.iter().chain(&change.readdress).map(|peer| &peer.name);
        let mut seen = BTreeSet::new();
        for name in addressed.chain(&change.promote).chain(&change.demote).chain(&change.remove) {
            if !seen.insert(name) {
                return Err(Cause::Invalid(format!("one change can do only one thing to {name}")));
            }
        }
        if seen.len() > MAX_MEMBERS {
            return Err(Cause::Invalid(format!("one change can name at most {MAX_MEMBERS} nodes")));
        }
        Ok(change)
    }
}
