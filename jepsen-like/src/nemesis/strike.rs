//! How each fault strikes, how it is healed, and how to tell that it took hold.

use super::{Blow, Nemesis, damage, links::Flapper, membership::Plan};
use crate::cluster::{Cuts, Slot, VOTERS, names};
use crate::{node::Exit, settings::FaultKind};
use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use regnal_loop_disk::LoopDisk;
use std::{fs, time::Duration};
use tokio::time::{Instant, sleep_until};

/// Damage to the last second's writes may go unnoticed if it comes with a power cut, so the two are kept apart.
const SPARED_AFTER_POWER_CUT: Duration = Duration::from_secs(2);
/// A node may have room for a while in the files that it reuses.
const FULL_DISK_PATIENCE: Duration = Duration::from_secs(5);

/// A fault that is in force.
#[derive(Debug)]
pub(super) struct Strike {
    pub(super) what: String,
    pub(super) cure: Cure,
}

#[derive(Debug)]
pub(super) enum Cure {
    Mend {
        harmed_before: u64,
        flapper: Option<Flapper>,
    },
    Quicken {
        harmed_before: u64,
    },
    Restart(Vec<Slot>),
    Resume(Vec<Slot>),
    Finish(Plan),
    /// The nodes are running again, and the cluster has to heal them.
    Leave,
    RestorePower(Vec<Slot>),
    Thaw(Vec<Slot>),
    MakeRoom(Vec<Slot>),
}

impl Nemesis<'_> {
    /// Gives `None` if the round's other fault has left it no node to strike.
    pub(super) async fn strike(&mut self, mut blow: Blow) -> Result<Option<Strike>> {
        let count = match blow.kind {
            FaultKind::Partition => return self.partition(blow).await.map(Some),
            FaultKind::Slow => return Ok(Some(self.slow(blow).await)),
            FaultKind::Membership => return self.change_members(blow).await,
            FaultKind::Kill => [1, 2, VOTERS, 1, 3][blow.turn % 5],
            FaultKind::Pause => [1, 2, 1, 3][blow.turn % 4],
            FaultKind::Power => [VOTERS, 1][blow.turn % 2],
            // Every round starts with a whole cluster, so the damaged stay a minority, even of three voters.
            FaultKind::Wipe | FaultKind::Corrupt if !blow.is_alone => 1,
            FaultKind::Wipe | FaultKind::Corrupt | FaultKind::DiskHang | FaultKind::DiskFull => 1 + blow.turn % 2,
        };
        let victims = self.pick(count, &mut blow.rng).await;
        if victims.is_empty() {
            return Ok(None);
        }
        let mut what = names(&victims);
        let cure = match blow.kind {
            FaultKind::Kill => self.cluster.kill(&victims).await.map(|()| Cure::Restart(victims))?,
            FaultKind::Pause => {
                victims.iter().try_for_each(|&slot| self.cluster[slot].set_paused(true))?;
                Cure::Resume(victims)
            }
            FaultKind::Wipe => self.wipe(&victims).await.map(|()| Cure::Leave)?,
            FaultKind::Corrupt => {
                what = self.corrupt(&victims, blow).await?;
                Cure::Leave
            }
            FaultKind::Power => self.cut_power(&victims).await.map(|()| Cure::RestorePower(victims))?,
            FaultKind::DiskHang => {
                for &slot in &victims {
                    self.cluster[slot].hang = Some(self.cluster[slot].on_disk(LoopDisk::hang).await?);
                }
                Cure::Thaw(victims)
            }
            FaultKind::DiskFull => {
                victims.iter().for_each(|&slot| self.cluster[slot].excuse = Some(Exit::DiskFull));
                self.on_disks(&victims, LoopDisk::fill).await.map(|()| Cure::MakeRoom(victims))?
            }
            FaultKind::Partition | FaultKind::Slow | FaultKind::Membership => unreachable!("they returned above"),
        };
        Ok(Some(Strike { what, cure }))
    }

    /// Says whether the fault took hold. One that acts at once has done so, or it would have been an error.
    pub(super) async fn heal(&mut self, cure: Cure) -> Result<bool> {
        match cure {
            Cure::Mend { harmed_before, flapper } => {
                if let Some(flapper) = flapper {
                    flapper.stop().await?;
                }
                self.cluster.network.cut(&Cuts::new()).await?;
                Ok(self.cluster.network.harmed() > harmed_before)
            }
            Cure::Quicken { harmed_before } => {
                self.cluster.network.disturb(Vec::new());
                Ok(self.cluster.network.harmed() > harmed_before)
            }
            Cure::Restart(victims) => self.start(&victims).map(|()| true),
            Cure::Resume(victims) => {
                let asked = join_all(victims.iter().map(|&slot| self.cluster.status(slot)));
                let answers = tokio::time::timeout(Duration::from_millis(200), asked).await.unwrap_or_default();
                victims.iter().try_for_each(|&slot| self.cluster[slot].set_paused(false))?;
                Ok(answers.iter().all(Option::is_none))
            }
            Cure::Finish(plan) => self.finish_change(plan).await.map(|()| true),
            Cure::Leave => Ok(true),
            Cure::RestorePower(victims) => {
                self.on_disks(&victims, LoopDisk::restore_power).await?;
                victims.iter().for_each(|&slot| self.cluster[slot].power_restored_at = Some(Instant::now()));
                self.start(&victims).map(|()| true)
            }
            Cure::Thaw(victims) => self.thaw(&victims).await,
            Cure::MakeRoom(victims) => self.make_room(&victims).await,
        }
    }

    pub(super) fn start(&mut self, slots: &[Slot]) -> Result<()> {
        slots.iter().try_for_each(|&slot| self.cluster.start(slot))
    }

    async fn on_disks(&self, victims: &[Slot], job: fn(&LoopDisk) -> std::io::Result<()>) -> Result<()> {
        try_join_all(victims.iter().map(|&slot| self.cluster[slot].on_disk(job))).await.map(drop)
    }

    async fn wipe(&mut self, victims: &[Slot]) -> Result<()> {
        self.cluster.kill(victims).await?;
        victims.iter().try_for_each(|&slot| fs::remove_dir_all(self.cluster[slot].data()))?;
        self.start(victims)
    }

    async fn corrupt(&mut self, victims: &[Slot], mut blow: Blow) -> Result<String> {
        if let Some(restored) = victims.iter().filter_map(|&slot| self.cluster[slot].power_restored_at).max() {
            sleep_until(restored + SPARED_AFTER_POWER_CUT).await;
        }
        self.cluster.kill(victims).await?;
        let mut deeds = Vec::new();
        for &slot in victims {
            deeds.push(format!("{slot}: {}", damage::inflict(&self.cluster[slot].data(), &mut blow.rng)?));
            self.cluster[slot].excuse = Some(Exit::StoreRefused);
        }
        self.start(victims).map(|()| deeds.join("; "))
    }

    async fn cut_power(&mut self, victims: &[Slot]) -> Result<()> {
        // A sync that overlaps the cut can report anything, and on a real machine nobody would hear it.
        victims.iter().try_for_each(|&slot| self.cluster[slot].begin_kill())?;
        self.on_disks(victims, LoopDisk::cut_power).await?;
        for &slot in victims {
            self.cluster[slot].finish_kill("lost power").await?;
        }
        Ok(())
    }

    /// A node applies only what it has synced, so one whose disk hangs stands still while the others go on.
    async fn thaw(&mut self, victims: &[Slot]) -> Result<bool> {
        let before = self.cluster.statuses().await;
        self.wait(Duration::from_millis(200)).await?;
        let after = self.cluster.statuses().await;
        let commit = before.values().map(|status| status.commit).max();
        let is_behind = |slot| after.get(slot).is_some_and(|status| Some(status.applied) < commit);
        let took_hold = victims.iter().any(is_behind);
        let hangs: Vec<_> = victims.iter().map(|&slot| self.cluster[slot].hang.take()).collect();
        tokio::task::spawn_blocking(|| drop(hangs)).await?;
        Ok(took_hold)
    }

    /// A node that runs out of space must stop, and must start again from the same store.
    async fn make_room(&mut self, victims: &[Slot]) -> Result<bool> {
        let deadline = Instant::now() + FULL_DISK_PATIENCE;
        let has_writes = self.scene.has_connected_majority();
        while has_writes && Instant::now() < deadline && victims.iter().all(|&slot| self.cluster[slot].is_running()) {
            self.on_disks(victims, LoopDisk::fill).await?;
            self.wait(Duration::from_millis(200)).await?;
        }
        let running: Vec<_> = victims.iter().copied().filter(|&slot| self.cluster[slot].is_running()).collect();
        // One of these may have met the error in the background, and would stop at some later write.
        self.cluster.kill(&running).await?;
        self.on_disks(victims, LoopDisk::make_room).await?;
        victims.iter().for_each(|&slot| self.cluster[slot].excuse = None);
        self.start(victims).map(|()| running.len() < victims.len())
    }
}
