//! From an operator's settings to a replica's.

use super::{Config, missing};
use crate::{ByteSize, ConfigError, Peer, Peers, Tuning};
use regnal_node::calls::FULL_BATCH_BYTES;
use regnal_replica::MAX_COMMAND_BYTES;

impl Config {
    /// The timeouts and limits, with defaults for those that are not set. Contradictory ones are refused.
    pub fn tuning(&self) -> Result<Tuning, ConfigError> {
        let mut tuning = Tuning::default();
        let (raft, sessions) = (&mut tuning.raft, &mut tuning.sessions);
        let size = |size: Option<ByteSize>| size.map(|size| size.0.try_into().unwrap_or(usize::MAX));
        set(&mut raft.heartbeat, self.heartbeat);
        set(&mut raft.election_timeout, self.election_timeout);
        // These must outlast an election, so their defaults give way to a long one.
        let election = raft.election_timeout.saturating_mul(2);
        raft.stall_timeout = self.stall_timeout.unwrap_or(raft.stall_timeout.max(election));
        tuning.catch_up_patience = self.catch_up_patience.unwrap_or(tuning.catch_up_patience.max(election));
        set(&mut raft.window_bytes, size(self.window_bytes));
        set(&mut sessions.session_lifetime, self.session_lifetime);
        set(&mut sessions.key_lifetime, self.key_lifetime);
        set(&mut sessions.max_sessions, self.max_sessions);
        set(&mut sessions.max_reply_bytes, size(self.max_reply_bytes));
        set(&mut sessions.max_key_bytes, size(self.max_key_bytes));
        set(&mut tuning.call_timeout, self.call_timeout);
        set(&mut tuning.max_command_bytes, size(self.max_command_bytes));
        set(&mut tuning.max_pending_bytes, size(self.max_pending_bytes));
        set(&mut tuning.snapshot_log_bytes, self.snapshot_log_bytes.map(|size| size.0));
        set(&mut tuning.max_retained_bytes, self.max_retained_bytes.map(|size| size.0));
        set(&mut tuning.history_bytes, size(self.history_bytes));
        // A remote client batches smaller commands, and one over the limit would get its neighbours refused.
        if !(FULL_BATCH_BYTES..=MAX_COMMAND_BYTES).contains(&tuning.max_command_bytes) {
            return Err(ConfigError("max_command_bytes must be from 256 KiB to 16 MiB".into()));
        }
        tuning.validate()?;
        if tuning.max_pending_bytes < tuning.max_command_bytes {
            return Err(ConfigError("max_pending_bytes must be at least max_command_bytes".into()));
        }
        Ok(tuning)
    }

    /// This node's own entry in the peer list, whose address is where a transport of your own should listen.
    pub fn me(&self) -> Result<Peer, ConfigError> {
        Ok(self.clone().load()?.resolve()?.me().clone())
    }

    pub(crate) fn resolve(&self) -> Result<regnal_replica::Config, ConfigError> {
        let peers = self.peers.clone().ok_or_else(|| missing("peers"))?;
        let mut config = match &self.name {
            Some(name) => regnal_replica::Config::new(name, peers)?,
            None => named_after_host(&gethostname::gethostname().to_string_lossy(), peers)?,
        };
        (config.cluster_id, config.tuning) = (self.cluster_id, self.tuning()?);
        Ok(config)
    }
}

fn set<T>(slot: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *slot = value;
    }
}

/// Some systems' host names include the domain, and a peer list may have it or not.
fn named_after_host(host: &str, peers: Peers) -> Result<regnal_replica::Config, ConfigError> {
    let mut names = [host].into_iter().chain(host.split('.').next());
    names.find_map(|name| regnal_replica::Config::new(name, peers.clone()).ok()).ok_or_else(|| {
        ConfigError(format!("`name` is not set, and the host name, {host}, is not in the peer list {peers}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_is_found_with_or_without_its_domain() {
        let name = |host| named_after_host(host, "a=a:1,b.example=b:1".parse().unwrap()).map(|it| it.me().name.clone());
        for (host, expected) in [("A", "a"), ("a.example", "a"), ("b.example", "b.example")] {
            assert_eq!(&*name(host).unwrap(), expected);
        }
        assert!(name("c").unwrap_err().0.starts_with("`name` is not set, and the host name, c,"));
    }
}
