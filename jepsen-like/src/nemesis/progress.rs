//! Waits for what the cluster owes. A fault stays in force meanwhile, so a slow machine makes a run longer, and only
//! a cluster that is stuck makes it fail.

use super::Nemesis;
use crate::cluster::{Slot, Slots, leader, names};
use anyhow::Result;
use futures_util::future::join_all;
use regnal::{Standing, Status};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

/// The cluster did not do in time what it promises.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Stalled(pub(crate) String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// There is a leader, and writes commit through every sound node that reaches it.
    Progress,
    /// That, and the members are all voters, with no other seat left.
    Whole,
}

impl Nemesis<'_> {
    /// Also waits for a write by the workload's own clients that began after `since`, if that is given.
    pub(super) async fn expect(&mut self, goal: Goal, since: Option<Duration>, when: &str) -> Result<()> {
        let (deadline, mut written_through) = (Instant::now() + self.patience, Slots::new());
        loop {
            self.cluster.tend()?;
            let lack = match self.find_lack(goal, &mut written_through).await {
                Some(lack) => lack,
                None if since.is_none_or(|since| self.recorder.has_write_since(since)) => return Ok(()),
                None => "no client's write succeeded".into(),
            };
            if Instant::now() > deadline {
                let patience = humantime::format_duration(self.patience);
                return Err(Stalled(format!("{when}, for {patience}: {lack}")).into());
            }
            self.wait(Duration::from_millis(50)).await?;
        }
    }

    async fn find_lack(&self, goal: Goal, written_through: &mut Slots) -> Option<String> {
        let statuses = self.cluster.statuses().await;
        let Some(leader) = leader(&statuses) else { return Some("there was no leader".into()) };
        if goal == Goal::Whole && !self.is_whole(&statuses, leader) {
            let seats = statuses[&leader].membership.seats.iter();
            let seats: Vec<_> = seats.map(|seat| format!("{} ({})", seat.member.name, seat.standing)).collect();
            return Some(format!("the cluster was not whole, with the members {}", seats.join(", ")));
        }
        let owing: Slots = self.scene.sound.iter().copied().filter(|&it| self.scene.are_linked(it, leader)).collect();
        if owing.is_empty() {
            return Some(format!("the only leader, {leader}, was cut off"));
        }
        let probe = async |&slot: &Slot| (self.probe)(self.cluster.network.address(slot)).await.then_some(slot);
        let probed = join_all(owing.difference(written_through).map(probe)).await;
        written_through.extend(probed.into_iter().flatten());
        let stuck = &owing - written_through;
        (!stuck.is_empty()).then(|| format!("{leader} led, and no write committed through {}", names(&stuck)))
    }

    fn is_whole(&self, statuses: &BTreeMap<Slot, Status>, leader: Slot) -> bool {
        let membership = &statuses[&leader].membership;
        let seat = |slot| membership.seat(statuses.get(slot)?.id);
        membership.seats.len() == self.cluster.members.len()
            && self.cluster.members.iter().all(|slot| seat(slot).is_some_and(|seat| seat.standing == Standing::Voter))
    }
}
