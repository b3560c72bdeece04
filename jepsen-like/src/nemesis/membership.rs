//! The `membership` fault. It ends with five voters again, though not always the same.

use super::{Blow, Nemesis, progress::Stalled, strike::Cure, strike::Strike};
use crate::cluster::{Slot, Slots, names};
use crate::node::Exit;
use anyhow::Result;
use regnal::{AnyMachine, Cause, Change, Client, Peer, WriteError};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;

const CHANGE_TIMEOUT: Duration = Duration::from_millis(1500);

/// The steps that are left, and who is to be gone after them.
#[derive(Debug)]
pub(super) struct Plan {
    steps: VecDeque<Step>,
    leaver: Option<Slot>,
}

#[derive(Clone, Debug, Default)]
struct Step {
    add: Option<Slot>,
    promote: Vec<Slot>,
    demote: Vec<Slot>,
    remove: Option<Slot>,
}

impl Step {
    fn voters_after(&self, voters: &Slots) -> Slots {
        let stays = |slot: &Slot| !self.demote.contains(slot) && self.remove != Some(*slot);
        voters.iter().chain(&self.promote).copied().filter(stays).collect()
    }
}

impl Nemesis<'_> {
    pub(super) async fn change_members(&mut self, mut blow: Blow) -> Result<Option<Strike>> {
        let form = blow.turn % 3;
        let victims = self.pick(if form == 0 { 2 } else { 1 }, &mut blow.rng).await;
        let Some(&victim) = victims.first() else { return Ok(None) };
        let spare = Slot::all().find(|slot| !self.cluster.members.contains(slot)).expect("one slot is spare");
        let add = Step { add: Some(spare), ..Step::default() };
        let promote = |promote| Step { promote, ..Step::default() };
        let (what, now, later) = match form {
            0 => {
                let demote = Step { demote: victims.clone(), ..Step::default() };
                (format!("demote {}, then promote again", names(&victims)), vec![demote], vec![promote(victims)])
            }
            1 => {
                let swap = Step { remove: Some(victim), ..promote(vec![spare]) };
                (format!("swap {victim} for {spare} in one change"), vec![add, swap], vec![])
            }
            _ => {
                let remove = Step { remove: Some(victim), ..Step::default() };
                (format!("remove {victim}, then add {spare}"), vec![remove], vec![add, promote(vec![spare])])
            }
        };
        let mut plan = Plan { steps: now.into(), leaver: (form != 0).then_some(victim) };
        while let Some(step) = plan.steps.front()
            && self.try_step(step).await?.is_ok()
        {
            plan.steps.pop_front();
        }
        plan.steps.extend(later);
        Ok(Some(Strike { what, cure: Cure::Finish(plan) }))
    }

    pub(super) async fn finish_change(&mut self, plan: Plan) -> Result<()> {
        let deadline = Instant::now() + self.patience;
        for step in &plan.steps {
            while let Err(error) = self.try_step(step).await? {
                if Instant::now() > deadline {
                    return Err(Stalled(format!("a change of membership was not made: {error}")).into());
                }
                self.wait(Duration::from_millis(100)).await?;
            }
        }
        self.cluster.members = self.scene.electorates[0].clone();
        let Some(leaver) = plan.leaver else { return Ok(()) };
        while self.cluster[leaver].is_running() {
            if Instant::now() > deadline {
                return Err(Stalled(format!("{leaver} was removed, and did not stop")).into());
            }
            self.wait(Duration::from_millis(20)).await?;
        }
        self.cluster[leaver].move_store_aside()
    }

    async fn try_step(&mut self, step: &Step) -> Result<Result<(), WriteError>> {
        let name = |slot: &Slot| Arc::from(slot.to_string());
        let peer = |slot: &Slot| Peer { name: name(slot), address: self.cluster.network.address(*slot).into() };
        let change = Change {
            add: step.add.iter().map(peer).collect(),
            promote: step.promote.iter().map(name).collect(),
            demote: step.demote.iter().map(name).collect(),
            remove: step.remove.iter().map(name).collect(),
            ..Change::default()
        };
        let after = step.voters_after(&self.scene.electorates[0]);
        self.scene.electorates.push(after.clone());
        if let Some(leaver) = step.remove {
            self.cluster[leaver].excuse = Some(Exit::Retired);
        }
        let endpoints: Vec<_> = Slot::all().map(|slot| self.cluster.network.address(slot)).collect();
        let client = Client::<AnyMachine>::new(&endpoints.join(","))?.with_timeout(CHANGE_TIMEOUT);
        let is_gone = |why: &str| step.remove.is_some_and(|slot| why == format!("there is no member called {slot}"));
        match client.change_members(change).await {
            Ok(()) => {}
            // An earlier try, whose outcome was unknown, made it.
            Err(WriteError::NotApplied(Cause::Invalid(why))) if is_gone(&why) => {}
            Err(error) => return Ok(Err(error)),
        }
        self.scene.electorates = vec![after];
        step.add.map_or(Ok(()), |newcomer| self.cluster.start(newcomer)).map(Ok)
    }
}
