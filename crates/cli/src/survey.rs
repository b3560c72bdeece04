//! Asking nodes for their status.

use futures_util::stream::{FuturesUnordered, StreamExt};
use regnal::cli::{ClientArgs, Failure};
use regnal::grpc::{Tls, fetch_status_with};
use regnal::{Cause, NodeId, Role, Status};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// How long to wait before asking a node again.
pub(crate) const PAUSE: Duration = Duration::from_millis(50);

/// The leader's status, by way of whichever endpoint leads to it first.
pub(crate) async fn find_leader(cluster: &ClientArgs, deadline: Instant) -> Result<Status, Failure> {
    let mut asking: FuturesUnordered<_> =
        cluster.endpoints.iter().map(|it| keep_asking(it, cluster.tls(), deadline)).collect();
    let mut obstacles = Vec::new();
    while let Some(answer) = asking.next().await {
        match answer {
            Ok(leader) => return Ok(leader),
            Err(obstacle) => obstacles.push(format!("\n  {obstacle}")),
        }
    }
    obstacles.sort();
    Err(Failure::new(format!("no leader was found:{}", obstacles.concat())))
}

async fn keep_asking(endpoint: &str, tls: Option<&Tls>, deadline: Instant) -> Result<Status, String> {
    let mut obstacle = format!("{endpoint}: {}", Cause::TimedOut);
    let asking = async {
        loop {
            match leader_by_way_of(endpoint, tls).await {
                Ok(leader) => return leader,
                Err(why) => obstacle = format!("{endpoint}: {why}"),
            }
            sleep(PAUSE).await;
        }
    };
    timeout_at(deadline, asking).await.map_err(|_| obstacle)
}

/// The caller bounds its time.
async fn leader_by_way_of(endpoint: &str, tls: Option<&Tls>) -> Result<Status, String> {
    let mut status = fetch_status_with(endpoint, Duration::MAX, tls).await.map_err(|error| error.cause)?;
    let is_leader = |seat: &&regnal::Seat| Some(&seat.member.name) == status.leader.as_ref();
    if status.role != Role::Leader
        && let Some(seat) = status.membership.seats.iter().find(is_leader)
    {
        let address = seat.member.address.clone();
        status = fetch_status_with(&address, Duration::MAX, tls)
            .await
            .map_err(|error| format!("its leader gave {error}"))?;
    }
    match status.role {
        Role::Leader => Ok(status),
        Role::Joining => Err(Cause::NotJoined.to_string()),
        _ => Err(Cause::NoLeader.to_string()),
    }
}

/// How a member is doing, as its leader sees it.
pub(crate) struct Progress {
    /// How many of the leader's entries it is not known to have synced.
    pub(crate) lag: u64,
    /// How long ago it last answered, if it has in this term.
    pub(crate) silent_for: Option<Duration>,
}

pub(crate) fn progress(leader: &Status, id: NodeId) -> Option<Progress> {
    if id == leader.id {
        return Some(Progress { lag: 0, silent_for: Some(Duration::ZERO) });
    }
    let follower = leader.followers.iter().find(|follower| follower.id == id)?;
    Some(Progress { lag: leader.last.0.saturating_sub(follower.matched.0), silent_for: follower.silent_for })
}
