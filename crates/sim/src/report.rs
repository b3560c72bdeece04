use std::{fmt, time::Duration};

macro_rules! branches {
    ($($name:ident: $text:literal,)*) => {
        /// Something rare that runs should reach. One that is never reached is never tested.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Branch {
            $(#[doc = $text] $name,)*
        }

        impl Branch {
            /// Every branch.
            pub const ALL: &[Branch] = &[$(Branch::$name,)*];
        }

        impl fmt::Display for Branch {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Branch::$name => $text,)*
                })
            }
        }
    };
}

branches! {
    PacketLost: "a packet was lost",
    PacketRepeated: "a packet was repeated",
    PacketLate: "a packet came very late",
    LinkClosed: "a leader's link closed",
    NodePaused: "a node was paused",
    DiskHung: "a disk hung",
    DiskFailed: "a failed disk stopped a node",
    ClockJumped: "a clock jumped",
    UnsyncedLost: "a crash dropped unsynced writes",
    Wiped: "a member's disk was wiped",
    WipedWhileFounding: "a disk was wiped during founding",
    Moved: "a member moved to another address",
    CrashAtPromise: "crash: a founder's promise is on its way to the disk",
    CrashAtCharter: "crash: the charter is on its way to the disk",
    CrashAtIdentitySync: "crash: a promise or charter was just synced",
    CrashAtVote: "crash: a vote was just sent",
    CrashAtElection: "crash: just elected",
    CrashAtAppend: "crash: entries were just sent",
    CrashAtAcknowledgement: "crash: entries were just acknowledged",
    CrashAtReply: "crash: a write was just answered",
    CrashAtChange: "crash: a membership is on its way to the disk",
    CrashAtSave: "crash: a snapshot was saved, and not yet recorded",
    CrashAtCompaction: "crash: a compaction is on its way to the disk",
    CrashAtStage: "crash: a snapshot is partly fetched",
    CrashAtFinish: "crash: a snapshot is fetched, and not yet installed",
    CrashAtInstall: "crash: an install is on its way to the disk",
    CrashAtInstallSync: "crash: an install is synced, and not yet restored",
    CrashAtRestore: "crash: a snapshot was just restored",
    CrashAtRemoval: "crash: an old snapshot was just removed",
    Refounded: "a cluster was founded again, after its only charter was wiped",
    VoteLost: "a candidate was refused",
    NoQuorum: "a leader stepped down for lack of a majority",
    DiskStalled: "a leader stepped down for its disk",
    ReplicationStalled: "a leader stepped down for stalled replication",
    HandedOver: "leadership was handed over",
    Truncated: "a conflicting tail was replaced",
    MembershipUndone: "a membership was appended and never committed",
    LoadedForFollower: "entries were loaded for a follower",
    Compacted: "a log was compacted",
    Installed: "a snapshot was installed",
    InstalledOverConflict: "a snapshot replaced a longer, conflicting log",
    DamageRepaired: "a leader found its snapshot damaged",
    DamageRefused: "a damaged snapshot stopped a node",
    JointCommitted: "a joint membership was committed",
    LeaderLeft: "a leader committed the loss of its own vote",
    HeirSeated: "a new disk took over a lost one's vote",
    Retired: "a removed node stopped",
    NameTaken: "a second process under a live name was refused",
    ShutDown: "a node shut down gracefully",
    Overloaded: "a request was refused as one too many",
    GaveUp: "a caller gave up its session",
    OutcomeUnknown: "a write ended as unknown",
    UnknownApplied: "an unknown write was applied",
    OutcomeRefused: "a write ended as not applied",
    Deduplicated: "a retry was answered from the session table",
    HistoryServed: "a subscriber got a page of history",
    HistoryGone: "a subscriber fell behind the history",
    SessionGone: "a write met an expired or evicted session",
    KeyRepeated: "a request key was answered from the table",
    KeyReused: "a request key came with another command",
    KeyExpired: "an expired request key was applied again",
    KeyTableFull: "the table of request keys was full",
    Ticked: "an idle leader logged a tick",
}

/// What passing runs did, added up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The runs.
    pub seeds: u64,
    /// Inputs, jobs and timers that a replica, an applier or a session handled.
    pub events: u64,
    /// The virtual time that passed.
    pub simulated: Duration,
    /// Writes and reads that were acknowledged.
    pub acknowledged: u64,
    /// Elections that were won, beyond the first of each run.
    pub leader_changes: u64,
    /// Runs that lost a majority of their disks, and so were checked for safety alone.
    pub excused: u64,
    /// A hash of every event's time and every packet's stamp. The order of the runs does not matter.
    pub digest: u64,
    reached: [u64; Branch::ALL.len()],
}

impl Default for Report {
    fn default() -> Report {
        let (simulated, reached) = (Duration::ZERO, [0; Branch::ALL.len()]);
        Report { seeds: 0, events: 0, simulated, acknowledged: 0, leader_changes: 0, excused: 0, digest: 0, reached }
    }
}

impl Report {
    /// How often a branch was reached.
    pub fn reached(&self, branch: Branch) -> u64 {
        self.reached[branch as usize]
    }

    /// Adds other runs to these.
    pub fn add(&mut self, other: &Report) {
        self.seeds += other.seeds;
        self.events += other.events;
        self.simulated += other.simulated;
        self.acknowledged += other.acknowledged;
        self.leader_changes += other.leader_changes;
        self.excused += other.excused;
        self.digest = self.digest.wrapping_add(other.digest);
        self.reached.iter_mut().zip(other.reached).for_each(|(ours, theirs)| *ours += theirs);
    }

    pub(crate) fn reach(&mut self, branch: Branch) {
        self.reach_if(true, branch);
    }

    pub(crate) fn reach_if(&mut self, is_reached: bool, branch: Branch) {
        self.reached[branch as usize] += u64::from(is_reached);
    }
}
