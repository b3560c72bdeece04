//! What a seed decides before its run begins. Each run gets a few kinds of fault and not all, since one
//! kind often hides another.

use crate::Branch;
use crate::dice::{Dice, OneIn};
use crate::world::Mishap;
use regnal_replica::{SessionLimits, Tuning};
use std::time::Duration;

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) founders: usize,
    pub(crate) tuning: Tuning,
    /// How long the first, stormy stage lasts.
    pub(crate) storm: Duration,
    pub(crate) pace: Pace,
    pub(crate) noise: Noise,
    pub(crate) load: Load,
    /// The mean time between mishaps.
    pub(crate) lull: Duration,
    /// Those that may happen. The likelier ones are listed more often.
    pub(crate) mishaps: Vec<Mishap>,
    /// The steps at which a node may be struck, with the odds.
    pub(crate) ambushes: Vec<(Branch, OneIn)>,
    /// The odds of a wipe in place of a crash, before there has been a leader.
    pub(crate) founding_wipes: OneIn,
}

/// How long things usually take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub(crate) network: Duration,
    pub(crate) disk: Duration,
    pub(crate) apply: Duration,
    /// What arrives during one turn of a node is handled together in the next.
    pub(crate) turn: Duration,
}

/// What any packet may suffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Noise {
    pub(crate) loss: OneIn,
    pub(crate) repeat: OneIn,
    pub(crate) late: OneIn,
    pub(crate) reorder: OneIn,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub(crate) clients: usize,
    /// The mean time between one client's bursts.
    pub(crate) think: Duration,
    pub(crate) longest_burst: usize,
    pub(crate) reads: OneIn,
    pub(crate) keys: OneIn,
    pub(crate) giving_up: OneIn,
}

const FOUNDING_AMBUSHES: [(Branch, OneIn); 3] =
    [(Branch::CrashAtPromise, 6), (Branch::CrashAtCharter, 3), (Branch::CrashAtIdentitySync, 5)];

/// Each step, with odds that suit how often it comes.
const AMBUSHES: [(Branch, OneIn); 14] = [
    (Branch::CrashAtVote, 5),
    (Branch::CrashAtElection, 3),
    (Branch::CrashAtAppend, 300),
    (Branch::CrashAtAcknowledgement, 300),
    (Branch::CrashAtReply, 80),
    (Branch::CrashAtChange, 6),
    (Branch::CrashAtSave, 50),
    (Branch::CrashAtCompaction, 80),
    (Branch::CrashAtStage, 20),
    (Branch::CrashAtFinish, 3),
    (Branch::CrashAtInstall, 3),
    (Branch::CrashAtInstallSync, 3),
    (Branch::CrashAtRestore, 3),
    (Branch::CrashAtRemoval, 50),
];

impl Plan {
    pub(crate) fn draw(dice: &mut Dice) -> Plan {
        let tuning = draw_tuning(dice);
        let timeout = tuning.raft.election_timeout;
        let (clients, longest_burst) = (dice.pick(&[1, 2, 3, 5]), dice.pick(&[1, 2, 4, 12]));
        let founding_wipes = dice.pick(&[0, 0, 0, 3, 2]);
        let calls_per_timeout = dice.pick(&[4, 12, 20, 40]);
        Plan {
            founders: dice.pick(&[1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 5, 6, 7]),
            tuning,
            storm: timeout * dice.pick(&[40, 80, 120]),
            pace: Pace {
                network: timeout / dice.pick(&[3000, 300, 100, 30]),
                disk: timeout / dice.pick(&[u32::MAX, 1000, 100, 40, 15]),
                apply: timeout / dice.pick(&[u32::MAX, u32::MAX, 3000, 200]),
                turn: timeout / dice.pick(&[100_000, 10_000, 500]),
            },
            noise: Noise {
                loss: dice.pick(&[0, 0, 300, 40, 12]),
                repeat: dice.pick(&[0, 0, 100, 15]),
                late: dice.pick(&[0, 0, 500, 50]),
                reorder: dice.pick(&[0, 0, 30, 3]),
            },
            load: Load {
                clients,
                think: timeout * (clients * (longest_burst + 1)) as u32 / (2 * calls_per_timeout),
                longest_burst,
                reads: dice.pick(&[2, 2, 3, 10]),
                keys: dice.pick(&[0, 10, 3]),
                giving_up: dice.pick(&[0, 200, 30]),
            },
            lull: timeout * dice.pick(&[1, 2, 3, 6]),
            mishaps: Mishap::KINDS.iter().flat_map(|&kind| vec![kind; dice.pick(&[0, 0, 0, 1, 1, 4])]).collect(),
            ambushes: FOUNDING_AMBUSHES
                .into_iter()
                .filter(|_| founding_wipes > 0)
                .chain(AMBUSHES.into_iter().filter(|_| dice.one_in(4)))
                .collect(),
            founding_wipes,
        }
    }

    /// Whether some limit lets only a few entries move at a time.
    pub(crate) fn has_tiny_batches(&self) -> bool {
        let Tuning { raft, apply_queue_bytes, .. } = self.tuning;
        raft.append_bytes.min(raft.window_bytes).min(apply_queue_bytes) < 10_000
    }

    /// The election timeout, by which the length of every fault is measured.
    pub(crate) fn timeout(&self) -> Duration {
        self.tuning.raft.election_timeout
    }
}

fn draw_tuning(dice: &mut Dice) -> Tuning {
    let (usual, heartbeat) = (Tuning::default(), Duration::from_millis(dice.pick(&[10, 50, 50])));
    let election_timeout = heartbeat * dice.pick(&[2, 4, 6, 6]);
    Tuning {
        raft: regnal_core::Config {
            heartbeat,
            election_timeout,
            stall_timeout: election_timeout * dice.pick(&[2, 4, 10]),
            append_bytes: dice.pick(&[64, 400, 4000, usual.raft.append_bytes]),
            window_bytes: dice.pick(&[600, 4000, usual.raft.window_bytes]),
            tail_bytes: dice.pick(&[0, 2000, usual.raft.tail_bytes]),
            follower_rest: dice.pick(&[Duration::ZERO, usual.raft.follower_rest, heartbeat]),
        },
        max_pending_bytes: dice.pick(&[1500, 10_000, usual.max_pending_bytes, usual.max_pending_bytes]),
        history_bytes: dice.pick(&[2000, usual.history_bytes]),
        apply_queue_bytes: dice.pick(&[1, 2000, usual.apply_queue_bytes]),
        snapshot_log_bytes: dice.pick(&[1, 1500, 6000, 20_000, usual.snapshot_log_bytes]),
        max_retained_bytes: dice.pick(&[0, 10_000, usual.max_retained_bytes]),
        catch_up_patience: election_timeout * dice.pick(&[1, 4, 20]),
        clock_block: dice.pick(&[256, 4096, usual.clock_block, usual.clock_block]),
        sessions: SessionLimits {
            session_lifetime: election_timeout * dice.pick(&[2, 10, 2000]),
            max_sessions: dice.pick(&[3, 8, usual.sessions.max_sessions]),
            max_reply_bytes: dice.pick(&[1500, usual.sessions.max_reply_bytes]),
            key_lifetime: election_timeout * dice.pick(&[1, 8, 2000]),
            max_key_bytes: dice.pick(&[1000, 10_000]),
        },
        ..usual
    }
}
