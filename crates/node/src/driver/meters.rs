//! What a node reports through the `metrics` facade. Nothing here is done for each command.
//!
//! The handles are made once, so a recorder must be installed before the node starts. Without one, each is empty.

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use regnal_core::{Moment, RoleKind, Transition};
use regnal_replica::{Replica, Request, Response, Role, Status, Usage};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

/// How often the gauges are read, if the driver is awake. They never wake it.
const SAMPLE_PAUSE: Duration = Duration::from_millis(100);

const ROLES: [Role; 5] = [Role::Leader, Role::Follower, Role::Candidate, Role::Learner, Role::Joining];

type Reading = fn(&Status, &Usage) -> u64;

#[rustfmt::skip]
const GAUGES: [(&str, &str, Reading); 12] = [
    ("regnal_term", "The current term", |it, _| it.term.0),
    ("regnal_has_leader", "1 if the node knows a leader", |it, _| it.leader.is_some().into()),
    ("regnal_commit_index", "The last entry known to be committed", |it, _| it.commit.0),
    ("regnal_applied_index", "The last entry applied", |it, _| it.applied.0),
    ("regnal_snapshot_index", "The last entry that the saved state covers", |it, _| it.snapshot.0),
    ("regnal_commit_lag_entries", "Entries in the log and not yet committed", |it, _| it.last.0.saturating_sub(it.commit.0)),
    ("regnal_apply_lag_entries", "Entries committed and not yet applied", |it, _| it.commit.0.saturating_sub(it.applied.0)),
    ("regnal_pending_bytes", "Requests that are owed a response", |_, it| it.pending_bytes as u64),
    ("regnal_apply_queue_bytes", "Entries that wait for the state machine", |_, it| it.apply_queue_bytes as u64),
    ("regnal_log_tail_bytes", "Log entries in memory", |_, it| it.tail_bytes as u64),
    ("regnal_snapshot_fetch_size_bytes", "The snapshot being fetched, or 0", |_, it| it.fetching_bytes),
    ("regnal_snapshot_fetch_done_bytes", "How much of that snapshot is on disk", |_, it| it.fetched_bytes),
];

pub(crate) struct Meters {
    name: Arc<str>,
    now: Moment,
    sample_at: Moment,
    gauges: [Gauge; GAUGES.len()],
    roles: [Gauge; ROLES.len()],
    follower_lags: BTreeMap<Arc<str>, Gauge>,
    elections: Counter,
    writes: Histogram,
}

/// When a batch of writes arrived. Other requests are not timed.
pub(super) struct Stopwatch(Option<Moment>);

/// For each write to the log, with its sync.
pub(super) fn sync_histogram(name: &str) -> Histogram {
    let node = [("node", name.to_owned())];
    histogram!(description: "How long a write to the log took, with its sync", "regnal_sync_duration_seconds", &node)
}

impl Meters {
    pub(super) fn new(name: Arc<str>) -> Meters {
        let node = [("node", name.to_string())];
        let role = |role: Role| {
            let labels = [node[0].clone(), ("role", role.to_string())];
            gauge!(description: "1 for the role that the node has", "regnal_role", &labels)
        };
        Meters {
            name,
            now: Moment(0),
            sample_at: Moment(0),
            gauges: GAUGES.map(|(name, meaning, _)| gauge!(description: meaning, name, &node)),
            roles: ROLES.map(role),
            follower_lags: BTreeMap::new(),
            elections: counter!(description: "Elections that the node has stood in", "regnal_elections_total", &node),
            writes: histogram!(description: "How long a batch of writes took", "regnal_write_duration_seconds", &node),
        }
    }

    #[inline]
    pub(super) fn set_time(&mut self, now: Moment, replica: &Replica) {
        self.now = now;
        if now >= self.sample_at {
            self.sample(replica);
        }
    }

    #[inline]
    pub(super) fn start(&self, request: &Request) -> Stopwatch {
        Stopwatch(matches!(request, Request::Write(_)).then_some(self.now))
    }

    #[inline]
    pub(super) fn stop(&self, stopwatch: Stopwatch, response: &Response) {
        if let (Stopwatch(Some(began)), Response::Replies(_)) = (stopwatch, response) {
            self.writes.record(self.now.since(began));
        }
    }

    pub(super) fn note_transition(&mut self, transition: Transition) {
        self.elections.increment((transition.role == RoleKind::Candidate).into());
        self.sample_at = self.now;
    }

    #[cold]
    fn sample(&mut self, replica: &Replica) {
        self.sample_at = self.now + SAMPLE_PAUSE;
        let (status, usage) = (replica.status(), replica.usage());
        self.gauges.iter().zip(GAUGES).for_each(|(gauge, (.., read))| gauge.set(read(&status, &usage) as f64));
        self.roles.iter().zip(ROLES).for_each(|(gauge, role)| gauge.set(u8::from(role == status.role)));
        let mut former = std::mem::take(&mut self.follower_lags);
        for follower in &status.followers {
            let Some(name) = status.membership.seat(follower.id).map(|seat| &seat.member.name) else { continue };
            let gauge = former.remove(name).unwrap_or_else(|| {
                let labels = [("node", self.name.to_string()), ("peer", name.to_string())];
                gauge!(description: "On a leader, entries that a follower lacks", "regnal_follower_lag_entries", &labels)
            });
            gauge.set(status.last.0.saturating_sub(follower.matched.0) as f64);
            self.follower_lags.insert(name.clone(), gauge);
        }
        // The facade cannot take a series back.
        former.values().for_each(|gauge| gauge.set(0));
    }
}
