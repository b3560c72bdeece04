//! The standard gRPC health service.

use regnal_node::RawNode;
use regnal_replica::{Request, Response, Role, Status};
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tonic_health::ServingStatus::{NotServing, Serving};
use tonic_health::server::HealthReporter;

/// A node that finds no leader for this long has nobody to catch up with. The others may not be started until it
/// says that it is ready, so it does.
const LONELY_AFTER: Duration = Duration::from_secs(3);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq)]
struct Health {
    is_live: bool,
    is_ready: bool,
    has_leader: bool,
}

const STARTING: Health = Health { is_live: true, is_ready: false, has_leader: false };

pub(super) async fn report_starting(reporter: &HealthReporter) {
    publish(reporter, STARTING).await;
}

/// Keeps `reporter` up to date until the node closes.
pub(super) async fn report(node: RawNode, reporter: HealthReporter, closing: CancellationToken) {
    closing.run_until_cancelled(watch(&node, &reporter)).await;
    publish(&reporter, Health::default()).await;
}

async fn watch(node: &RawNode, reporter: &HealthReporter) {
    let (statuses, mut health, mut led_at) = (node.watch_status(), STARTING, Instant::now());
    let (mut goal, mut has_caught_up) = (None, false);
    loop {
        sleep(LOOK_INTERVAL).await;
        let has_leader = statuses.borrow().leader.is_some();
        if has_leader {
            led_at = Instant::now();
            // A follower's own commit index says nothing of how far behind it is.
            if goal.is_none()
                && let Response::ReadIndex(index) = node.attempt(Request::ReadIndex).await
            {
                goal = Some(index);
            }
            let status = statuses.borrow();
            has_caught_up |= goal.is_some_and(|goal| status.applied >= goal) && has_its_seat(&status);
        }
        let now = Health { is_live: true, is_ready: has_caught_up || led_at.elapsed() >= LONELY_AFTER, has_leader };
        if std::mem::replace(&mut health, now) != now {
            publish(reporter, now).await;
        }
    }
}

/// One that lost its disk has not, until it has replaced its former self.
fn has_its_seat(status: &Status) -> bool {
    let is_settled = status.membership.seat(status.id).is_some_and(|seat| seat.replaces.is_none());
    is_settled && (status.role != Role::Learner || !status.membership.is_joint())
}

async fn publish(reporter: &HealthReporter, Health { is_live, is_ready, has_leader }: Health) {
    for (name, holds) in [("", is_ready), ("readiness", is_ready), ("liveness", is_live), ("quorum", has_leader)] {
        reporter.set_service_status(name, if holds { Serving } else { NotServing }).await;
    }
}
