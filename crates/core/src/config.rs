use std::time::Duration;

/// The core's timeouts and limits. None of them bears on safety.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// How often a leader shows that it is alive.
    pub heartbeat: Duration,
    /// How long a follower stays loyal to a silent leader. It campaigns after one to two times this.
    pub election_timeout: Duration,
    /// How long a leader waits for its own disk, or for a majority's, before it steps down.
    pub stall_timeout: Duration,
    /// The most bytes in one append, unless one entry is larger.
    pub append_bytes: usize,
    /// The most unacknowledged bytes on their way to one follower, but for the last append.
    pub window_bytes: usize,
    /// The most bytes of synced entries that are kept in memory.
    pub tail_bytes: usize,
    /// How long entries gather for a follower that the quorum can do without, up to a tenth of the heartbeat.
    pub follower_rest: Duration,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            heartbeat: Duration::from_millis(50),
            election_timeout: Duration::from_millis(300),
            stall_timeout: Duration::from_secs(3),
            append_bytes: 1 << 20,
            window_bytes: 8 << 20,
            tail_bytes: 16 << 20,
            follower_rest: Duration::from_millis(4),
        }
    }
}

impl Config {
    /// How long a member may be silent before it counts as down.
    pub fn silence_limit(&self) -> Duration {
        self.election_timeout * 2
    }

    /// How long news of a commit waits for an append to carry it.
    pub(crate) fn commit_notice_delay(&self) -> Duration {
        self.heartbeat / 10
    }

    pub(crate) fn rest(&self) -> Duration {
        self.follower_rest.min(self.commit_notice_delay())
    }

    /// How long a commit index that moved alone waits for a write to carry it.
    pub(crate) fn commit_save_delay(&self) -> Duration {
        self.heartbeat * 20
    }

    /// How far apart the followers of a dead leader start their pre-votes.
    pub(crate) fn stagger(&self) -> Duration {
        self.heartbeat / 5
    }
}
