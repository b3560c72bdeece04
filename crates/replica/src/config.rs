use crate::{ClusterId, MAX_COMMAND_BYTES, SessionLimits};
use regnal_core::{MAX_MEMBERS, Membership, Peer};
use std::{fmt, str::FromStr, sync::Arc, time::Duration};

/// The longest name or address.
pub const MAX_NAME_BYTES: usize = 255;

/// Who a node is, and whom it looks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    me: Peer,
    peers: Peers,
    /// The cluster to belong to. A node that is given one never founds another.
    pub cluster_id: Option<ClusterId>,
    /// Timeouts and limits.
    pub tuning: Tuning,
}

/// Timeouts and limits. No value weakens a guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Those of the protocol.
    pub raft: regnal_core::Config,
    /// How long a call may take.
    pub call_timeout: Duration,
    /// The largest encoded command or query, up to [`MAX_COMMAND_BYTES`].
    pub max_command_bytes: usize,
    /// The most bytes of requests that may wait at a node. More are refused.
    pub max_pending_bytes: usize,
    /// The most bytes of committed entries that may wait in memory for the state machine.
    pub apply_queue_bytes: usize,
    /// A snapshot is taken when the log has grown by this, or by the last snapshot's size if that is more.
    pub snapshot_log_bytes: u64,
    /// The most log that is kept for a follower that is behind, unless a snapshot is larger.
    pub max_retained_bytes: u64,
    /// How long log and snapshot are kept for a follower that has gone silent.
    pub catch_up_patience: Duration,
    /// The most bytes of applied commands and their replies that are kept in memory for subscribers.
    pub history_bytes: usize,
    /// How many readings of the Lamport clock one write reserves.
    pub clock_block: u64,
    /// What the cluster remembers in order to apply each write once. The leader's values hold.
    pub sessions: SessionLimits,
}

/// Nodes by name, in order of name. Written as `a=10.0.0.1:7001,b=10.0.0.2:7001`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peers(Vec<Peer>);

/// A setting makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning {
            raft: regnal_core::Config::default(),
            call_timeout: Duration::from_secs(5),
            max_command_bytes: 1 << 20,
            max_pending_bytes: 64 << 20,
            apply_queue_bytes: 8 << 20,
            snapshot_log_bytes: 32 << 20,
            max_retained_bytes: 1 << 30,
            catch_up_patience: Duration::from_secs(30),
            history_bytes: 8 << 20,
            clock_block: 1 << 24,
            sessions: SessionLimits::default(),
        }
    }
}

impl Tuning {
    /// Refuses values that contradict each other, or with which nothing could work.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let (raft, hour) = (&self.raft, Duration::from_secs(3600));
        let rules = [
            (raft.heartbeat >= Duration::from_millis(1), "heartbeat must be at least 1ms"),
            (raft.election_timeout / 2 >= raft.heartbeat, "election_timeout must be at least twice the heartbeat"),
            (raft.election_timeout <= hour, "election_timeout must be at most 1h"),
            (raft.stall_timeout >= raft.election_timeout, "stall_timeout must be at least the election_timeout"),
            ((1..=MAX_COMMAND_BYTES).contains(&raft.append_bytes), "append_bytes must be from 1 B to 16 MiB"),
            ((1..=1 << 30).contains(&raft.window_bytes), "window_bytes must be from 1 B to 1 GiB"),
            (!self.call_timeout.is_zero(), "call_timeout must not be zero"),
            ((1..=MAX_COMMAND_BYTES).contains(&self.max_command_bytes), "max_command_bytes must be from 1 B to 16 MiB"),
            (self.apply_queue_bytes > 0, "apply_queue_bytes must not be zero"),
            (self.snapshot_log_bytes > 0, "snapshot_log_bytes must not be zero"),
            (
                self.catch_up_patience >= raft.election_timeout,
                "catch_up_patience must be at least the election_timeout",
            ),
            ((16..=1 << 32).contains(&self.clock_block), "clock_block must be from 16 to 2^32"),
            (self.sessions.max_sessions > 0, "max_sessions must not be zero"),
            (!self.sessions.session_lifetime.is_zero(), "session_lifetime must not be zero"),
            (!self.sessions.key_lifetime.is_zero(), "key_lifetime must not be zero"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(ConfigError(rule.to_string())))
    }
}

impl Config {
    /// The node called `name`, which must be one of `peers`. Every node takes the same list.
    pub fn new(name: &str, peers: Peers) -> Result<Config, ConfigError> {
        let name = parse_name(name)?;
        let me = peers.0.iter().find(|peer| peer.name == name).cloned();
        let me = me.ok_or_else(|| ConfigError(format!("this node's name, {name}, is not in the peer list {peers}")))?;
        Ok(Config { me, peers, cluster_id: None, tuning: Tuning::default() })
    }

    /// This node's name, and the address at which the others reach it.
    pub fn me(&self) -> &Peer {
        &self.me
    }

    /// The peer list, this node included.
    pub fn peers(&self) -> &[Peer] {
        &self.peers.0
    }

    pub(crate) fn lists(&self, name: &str) -> bool {
        self.peers().iter().any(|peer| *peer.name == *name)
    }

    pub(crate) fn founders(&self) -> Founders {
        Founders(self.cluster_id.is_none().then_some(self.peers().len()))
    }
}

/// How many nodes would found a new cluster if they all lost their disks, unless they never would.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Founders(Option<usize>);

impl Founders {
    /// Whether they are so few that a cluster of `members` should outlive the loss.
    pub(crate) fn could_split(self, members: &Membership) -> bool {
        match self.0 {
            None => false,
            Some(1) => members.seats.len() + members.invited.len() > 1,
            Some(count) => 2 * count <= members.incoming().count(),
        }
    }
}

/// A node's name in its one spelling: trimmed, and in lower case.
pub fn parse_name(text: &str) -> Result<Arc<str>, ConfigError> {
    let name = text.trim().to_ascii_lowercase();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        Ok(name.into())
    } else {
        Err(ConfigError(format!(
            "{text:?} is not a node name: use 1 to {MAX_NAME_BYTES} letters, digits, '.', '_' or '-'"
        )))
    }
}

/// A name and an address in their one spelling.
pub(crate) fn parse_peer(name: &str, address: &str) -> Result<Peer, ConfigError> {
    let (name, address) = (parse_name(name)?, address.trim());
    let is_plain = !address.contains(|c: char| c.is_whitespace() || c.is_control() || c == '=' || c == ',');
    if is_plain && (1..=MAX_NAME_BYTES).contains(&address.len()) {
        Ok(Peer { name, address: address.into() })
    } else {
        Err(ConfigError(format!(
            "{address:?} is not an address for {name}: write NAME=HOST:PORT, with commas between peers"
        )))
    }
}

impl Peers {
    /// Checks that there is a peer, and that no name or address is used twice.
    pub fn new(peers: impl IntoIterator<Item = Peer>) -> Result<Peers, ConfigError> {
        let peers = peers.into_iter().take(MAX_MEMBERS + 1).map(|peer| parse_peer(&peer.name, &peer.address));
        let mut peers = peers.collect::<Result<Vec<_>, _>>()?;
        if !(1..=MAX_MEMBERS).contains(&peers.len()) {
            return Err(ConfigError(format!("a peer list must have from 1 to {MAX_MEMBERS} peers")));
        }
        peers.sort();
        for (place, Peer { name, address }) in peers.iter().enumerate() {
            if peers[..place].iter().any(|earlier| earlier.name == *name) {
                return Err(ConfigError(format!("the peer list names {name} twice")));
            }
            if let Some(earlier) = peers[..place].iter().find(|earlier| earlier.address.eq_ignore_ascii_case(address)) {
                return Err(ConfigError(format!("{} and {name} have the same address, {address}", earlier.name)));
            }
        }
        Ok(Peers(peers))
    }

    /// The peers, in order of name.
    pub fn into_vec(self) -> Vec<Peer> {
        self.0
    }
}

impl FromStr for Peers {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Peers, ConfigError> {
        let parse = |item: &str| match item.split_once('=') {
            Some((name, address)) => parse_peer(name, address),
            None => Err(ConfigError(format!("{item:?} is not a peer: write NAME=HOST:PORT"))),
        };
        let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
        Peers::new(items.take(MAX_MEMBERS + 1).map(parse).collect::<Result<Vec<_>, _>>()?)
    }
}

impl fmt::Display for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().map(|peer| format!("{}={}", peer.name, peer.address)).collect();
        f.write_str(&items.join(","))
    }
}

impl FromStr for ClusterId {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<ClusterId, ConfigError> {
        let id = u64::from_str_radix(text.trim(), 16).map(ClusterId);
        id.map_err(|_| {
            ConfigError(format!("{text:?} is not a cluster id: give the 16 hex digits that the status shows"))
        })
    }
}
