//! `regnal can-stop`.

use crate::survey::{PAUSE, find_leader};
use regnal::cli::{self, ClientArgs, Failure, plain};
use regnal::{Index, NodeId, Status};
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub(crate) async fn run(name: &str, cluster: &ClientArgs) -> Result<(), Failure> {
    let (began, deadline) = (Instant::now(), Instant::now() + cluster.timeout);
    let mut leader = find_leader(cluster, deadline).await?;
    let (committed, mut window) = (leader.commit, Duration::ZERO);
    loop {
        let members = &leader.membership;
        let invited = members.invited.iter().map(|peer| &peer.name);
        if !members.seats.iter().map(|seat| &seat.member.name).chain(invited).any(|known| **known == *name) {
            return Err(Failure::new(format!("there is no member called {name}")));
        }
        let stays = |id| members.seat(id).is_some_and(|seat| *seat.member.name != *name);
        if !members.has_quorum(stays) {
            return Err(Failure::new(format!("{name} cannot stop: there is no majority of the voters without it")));
        }
        let is_fit = |id| is_fit(&leader, id, committed, window);
        let voters = |fit| {
            let seats = members.seats.iter().map(|seat| &seat.member);
            let chosen = seats.filter(|it| members.is_voter(it.id) && stays(it.id) && is_fit(it.id) == fit);
            chosen.map(|member| plain(&member.name)).collect::<Vec<_>>().join(", ")
        };
        if members.has_quorum(|id| stays(id) && is_fit(id)) {
            return cli::print(format_args!("{name} can stop: a majority is up and caught up ({})", voters(true)));
        }
        let refusal =
            format!("{name} cannot stop: the rest are no majority without {} (down or behind)", voters(false));
        sleep(PAUSE).await;
        window = began.elapsed();
        let later = find_leader(cluster, deadline).await.ok().filter(|_| Instant::now() < deadline);
        leader = later.ok_or(Failure::Failed(refusal))?;
    }
}

/// Whether a member has all that was `committed` when this command began, and has answered since. A node that was
/// stopped a moment before is thereby never counted, whatever the cluster's timeouts are.
fn is_fit(leader: &Status, id: NodeId, committed: Index, window: Duration) -> bool {
    let follower = leader.followers.iter().find(|follower| follower.id == id);
    id == leader.id || follower.is_some_and(|it| it.matched >= committed && it.silent_for.is_some_and(|it| it < window))
}
