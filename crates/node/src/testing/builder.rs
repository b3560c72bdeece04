use super::{Cluster, Disk, Network, Plan};
use crate::transport::{Faults, MemoryNetwork};
use regnal_replica::Tuning;
use regnal_replica::machine::{Interface, Machine};
use regnal_replica::store::MemoryStore;
use std::{collections::BTreeMap, marker::PhantomData, time::Duration};

const PATIENCE: Duration = Duration::from_secs(60);

/// Says how a [`Cluster`] is to be made.
#[must_use]
pub struct ClusterBuilder<M, D = MemoryStore> {
    plan: Plan<M>,
    disk: PhantomData<D>,
}

impl<M> Cluster<M> {
    /// A cluster in memory, with the default tuning but for calls, which may take a minute. `machine`
    /// gives the machine in its first state, each time that a node starts.
    pub fn builder(machine: impl Fn() -> M + Send + Sync + 'static) -> ClusterBuilder<M> {
        let plan = Plan {
            machine: Box::new(machine),
            network: Box::new(MemoryNetwork::default()),
            faults: Faults::default(),
            tuning: Tuning { call_timeout: PATIENCE, ..Tuning::default() },
            patience: PATIENCE,
        };
        ClusterBuilder { plan, disk: PhantomData }
    }
}

impl<M, D> ClusterBuilder<M, D> {
    /// Changes every node's timeouts and limits.
    pub fn tune(mut self, change: impl FnOnce(&mut Tuning)) -> Self {
        change(&mut self.plan.tuning);
        self
    }

    /// Runs on another network.
    pub fn network(mut self, network: impl Network) -> Self {
        self.plan.network = Box::new(network);
        self
    }

    /// Runs on disks of another kind.
    pub fn disks<Other: Disk>(self) -> ClusterBuilder<M, Other> {
        ClusterBuilder { plan: self.plan, disk: PhantomData }
    }

    /// Takes faults with another seed, or with rules that hold from the start.
    pub fn faults(mut self, faults: Faults) -> Self {
        self.plan.faults = faults;
        self
    }

    /// How long the cluster's methods wait before they panic.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.plan.patience = patience;
        self
    }
}

impl<M: Interface + Machine, D: Disk> ClusterBuilder<M, D> {
    /// Starts `size` nodes, and waits until they have founded a cluster and all follow its leader.
    pub async fn start(self, size: usize) -> Cluster<M, D> {
        let mut cluster = Cluster { plan: self.plan, slots: BTreeMap::new() };
        cluster.create(size).await;
        cluster.converge().await;
        cluster
    }
}
