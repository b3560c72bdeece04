//! Strikes the cluster in rounds, and holds it to its promise of progress during and after each.

mod damage;
mod links;
mod membership;
mod progress;
mod scene;
mod schedule;
mod strike;

pub(crate) use progress::Stalled;

use crate::cluster::{Cluster, Slot, leader};
use crate::{Settings, recorder::Recorder};
use anyhow::Result;
use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use progress::Goal;
use scene::Scene;
use schedule::{Blow, Round, Schedule};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Long enough that there is something to lose, and that each store has synced its mark.
const FIRST_CALM: Duration = Duration::from_millis(1500);
/// How soon a node that has stopped is noticed.
const TEND_PERIOD: Duration = Duration::from_millis(50);

/// Tries a write that changes nothing through the node at an address, and says whether it committed.
pub(crate) type Probe = fn(String) -> LocalBoxFuture<'static, bool>;

pub(crate) struct Nemesis<'a> {
    cluster: &'a mut Cluster,
    recorder: &'a Recorder,
    probe: Probe,
    patience: Duration,
    scene: Scene,
}

impl<'a> Nemesis<'a> {
    pub(crate) fn new(cluster: &'a mut Cluster, recorder: &'a Recorder, probe: Probe, patience: Duration) -> Self {
        Nemesis { scene: Scene::calm(&cluster.members), cluster, recorder, probe, patience }
    }

    /// Starts the nodes, and waits until they are a cluster.
    pub(crate) async fn found(&mut self) -> Result<()> {
        self.start(&Vec::from_iter(self.cluster.members.clone()))?;
        self.expect(Goal::Whole, None, "at the start").await?;
        self.cluster.peers = Slot::all().collect();
        Ok(())
    }

    /// Leaves the cluster whole.
    pub(crate) async fn run(&mut self, settings: &Settings) -> Result<()> {
        let (mut schedule, end) = (Schedule::new(&settings.faults, settings.seed), Instant::now() + settings.time);
        self.wait(FIRST_CALM).await?;
        while Instant::now() < end || !schedule.has_tried_all() {
            self.play(schedule.next_round()).await?;
        }
        Ok(())
    }

    async fn play(&mut self, round: Round) -> Result<()> {
        let (mut cures, mut descriptions) = (Vec::new(), Vec::new());
        for mut blow in round.blows {
            if !cures.is_empty() {
                // Often into the middle of the election that the first one caused.
                self.wait(Duration::from_millis(blow.rng.u64(..700))).await?;
            }
            let (kind, began) = (blow.kind, self.recorder.now());
            if let Some(strike) = self.strike(blow).await? {
                descriptions.push(format!("{kind} ({})", strike.what));
                cures.push((self.recorder.begin_fault(kind, strike.what, began), strike.cure));
            }
        }
        let faults = if cures.is_empty() { "no fault".into() } else { descriptions.join(" and ") };
        self.wait(round.hold / 2).await?;
        let well_in = self.recorder.now();
        self.wait(round.hold / 2).await?;
        let owes_progress = self.scene.has_connected_majority();
        if owes_progress {
            self.expect(Goal::Progress, Some(well_in), &format!("during {faults}")).await?;
        }
        for (span, cure) in cures {
            let took_hold = self.heal(cure).await?;
            self.recorder.end_fault(span, took_hold, owes_progress);
        }
        self.scene = Scene::calm(&self.cluster.members);
        self.expect(Goal::Whole, Some(self.recorder.now()), &format!("after {faults}")).await?;
        Slot::all().for_each(|slot| self.cluster[slot].excuse = None);
        self.wait(round.calm).await
    }

    /// Lets time pass, and looks after the nodes meanwhile.
    async fn wait(&mut self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while Instant::now() < end {
            sleep_until(end.min(Instant::now() + TEND_PERIOD)).await;
            self.cluster.tend()?;
        }
        Ok(())
    }

    /// The members in random order, but with the leader first if there is one.
    async fn line_up(&self, rng: &mut Rng) -> Vec<Slot> {
        let (mut members, leader) =
            (Vec::from_iter(self.cluster.members.clone()), leader(&self.cluster.statuses().await));
        rng.shuffle(&mut members);
        members.sort_by_key(|&slot| Some(slot) != leader);
        members
    }

    /// Up to `count` sound nodes, which are sound no longer. The leader is among them more often than not.
    async fn pick(&mut self, count: usize, rng: &mut Rng) -> Vec<Slot> {
        let mut victims = self.line_up(rng).await;
        victims.rotate_left(usize::from(rng.u8(..3) == 0));
        victims.into_iter().filter(|slot| self.scene.sound.remove(slot)).take(count).collect()
    }
}
