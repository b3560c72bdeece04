//! Faults of the network: `partition` and `slow`.

use super::{Blow, Nemesis, strike::Cure, strike::Strike};
use crate::cluster::{Cuts, Network, Slot, names};
use anyhow::Result;
use fastrand::Rng;
use regnal::transport::Rule;
use std::{sync::Arc, time::Duration};
use tokio::{sync::oneshot, task::JoinHandle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Halves,
    LeaderAlone,
    Bridge,
    OverlappingMajorities,
    OneWay,
    Flapping,
}

const SHAPES: [Shape; 6] =
    [Shape::Halves, Shape::Bridge, Shape::LeaderAlone, Shape::OverlappingMajorities, Shape::OneWay, Shape::Flapping];

/// Cuts and mends links over and over.
#[derive(Debug)]
pub(super) struct Flapper {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

fn one_way(from: &[Slot], to: &[Slot]) -> Cuts {
    from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to))).collect()
}

fn both_ways(left: &[Slot], right: &[Slot]) -> Cuts {
    &one_way(left, right) | &one_way(right, left)
}

impl Shape {
    /// `nodes` are the five members, with the leader first.
    fn draw(self, nodes: &[Slot], rng: &mut Rng) -> (String, Cuts) {
        let (leader, rest) = nodes.split_at(1);
        match self {
            Shape::Halves => {
                let (left, right) = nodes.split_at(if rng.u8(..4) == 0 { 3 } else { 2 });
                (format!("halves: {} | {}", names(left), names(right)), both_ways(left, right))
            }
            Shape::LeaderAlone => (format!("leader alone: {}", names(leader)), both_ways(leader, rest)),
            Shape::Bridge => {
                let (left, right) = (&nodes[..2], &nodes[3..]);
                (format!("bridge: {} | {} | {}", names(left), nodes[2], names(right)), both_ways(left, right))
            }
            Shape::OverlappingMajorities => {
                let across = |place: usize| both_ways(&[nodes[place]], &[nodes[(place + 2) % nodes.len()]]);
                let ring: Vec<_> = nodes.iter().map(Slot::to_string).collect();
                (
                    format!("overlapping majorities: ring {}", ring.join("-")),
                    (0..nodes.len()).flat_map(across).collect(),
                )
            }
            Shape::OneWay if rng.bool() => (format!("one-way: {} hears nobody", names(leader)), one_way(rest, leader)),
            Shape::OneWay => (format!("one-way: nobody hears {}", names(leader)), one_way(leader, rest)),
            Shape::Flapping => (format!("flapping: {}", names(leader)), both_ways(leader, rest)),
        }
    }
}

impl Flapper {
    fn start(network: Arc<Network>, cuts: Cuts, mut rng: Rng) -> Flapper {
        let (stop, mut stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            for cuts in [&cuts, &Cuts::new()].into_iter().cycle() {
                network.cut(cuts).await?;
                // Both shorter and longer than an election timeout.
                if tokio::time::timeout(Duration::from_millis(rng.u64(100..600)), &mut stopped).await.is_ok() {
                    break;
                }
            }
            Ok(())
        });
        Flapper { stop, task }
    }

    pub(super) async fn stop(self) -> Result<()> {
        drop(self.stop);
        self.task.await?
    }
}

impl Nemesis<'_> {
    pub(super) async fn partition(&mut self, mut blow: Blow) -> Result<Strike> {
        let (shape, nodes) = (SHAPES[blow.turn % SHAPES.len()], self.line_up(&mut blow.rng).await);
        let (what, cuts) = shape.draw(&nodes, &mut blow.rng);
        let (network, mut flapper) = (self.cluster.network.clone(), None);
        let harmed_before = network.harmed();
        if shape == Shape::Flapping {
            self.scene.sound.remove(&nodes[0]);
            flapper = Some(Flapper::start(network, cuts, blow.rng));
        } else {
            network.cut(&cuts).await?;
            self.scene.cuts = cuts;
        }
        Ok(Strike { what, cure: Cure::Mend { harmed_before, flapper } })
    }

    pub(super) async fn slow(&mut self, mut blow: Blow) -> Strike {
        let delay = |least, jitter| Rule::delay(Duration::from_millis(least), Duration::from_millis(jitter));
        let (what, rules) = match blow.turn % 3 {
            0 => ("every packet takes 20 to 80 ms".into(), vec![delay(20, 60)]),
            1 => {
                let what = "5% of packets are lost, 10% come twice, and all are reordered".into();
                (what, vec![Rule::lose(5), Rule::repeat(10), delay(0, 20)])
            }
            _ => {
                let leader = self.line_up(&mut blow.rng).await[0];
                // Much slower, and it could go on leading while every call ran out of time.
                let rules = vec![delay(30, 70).from(&leader.to_string()), delay(30, 70).to(&leader.to_string())];
                (format!("packets to and from {leader} take 30 to 100 ms"), rules)
            }
        };
        let harmed_before = self.cluster.network.harmed();
        self.cluster.network.disturb(rules);
        Strike { what, cure: Cure::Quicken { harmed_before } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cluster::VOTERS, nemesis::scene::Scene};

    fn scene(shape: Shape) -> Scene {
        let nodes: Vec<_> = Slot::all().take(VOTERS).collect();
        Scene { cuts: shape.draw(&nodes, &mut Rng::with_seed(0)).1, ..Scene::calm(&nodes.into_iter().collect()) }
    }

    #[test]
    fn only_the_ring_leaves_no_connected_majority() {
        for shape in SHAPES {
            assert_eq!(scene(shape).has_connected_majority(), shape != Shape::OverlappingMajorities, "{shape:?}");
        }
    }

    #[test]
    fn a_majority_is_of_sound_nodes_and_of_every_electorate() {
        let mut scene = scene(Shape::LeaderAlone);
        scene.sound.remove(&Slot(1));
        assert!(scene.has_connected_majority());
        scene.electorates.push([Slot(0), Slot(1), Slot(2)].into());
        assert!(!scene.has_connected_majority());
    }
}
